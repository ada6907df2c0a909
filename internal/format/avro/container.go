package avro

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/twmb/avro/ocf"

	"github.com/millrace-io/millrace/internal/batch"
)

const syncSize = 16

// containerReader reads a file's compressed blocks, which the library's reader does not expose.
type containerReader struct {
	src        *bufio.Reader
	fileSize   int64 // no block can be longer than the file
	metadata   map[string][]byte
	syncMarker string
	buffer     []byte
}

func (c *containerReader) open(file *io.SectionReader, maxHeaderSize int64) error {
	if c.src == nil {
		c.src = bufio.NewReaderSize(nil, 64<<10)
	}
	c.src.Reset(io.NewSectionReader(file, 0, file.Size()))
	c.fileSize, c.metadata = file.Size(), map[string][]byte{}
	if magic, err := c.readBytes(4, maxBlockBytes); err != nil {
		return err
	} else if string(magic) != "Obj\x01" {
		return errors.New("the file is not an Avro object container")
	}
	if err := c.readMetadata(maxHeaderSize); errors.Is(err, errOverLimit) {
		return fmt.Errorf("the Avro header is over the limit of %d MiB", maxHeaderSize>>20)
	} else if err != nil {
		return err
	}
	sync, err := c.readBytes(syncSize, maxBlockBytes)
	c.syncMarker = string(sync)
	return err
}

func (c *containerReader) readMetadata(maxBytes int64) error {
	for remaining := maxBytes; ; {
		count, err := c.readLong()
		if count < 0 {
			count = -count
			_, err = c.readLong()
		}
		if err != nil || count == 0 {
			return err
		}
		for range count {
			var pair [2]string
			for i := range pair {
				text, err := c.readSized(remaining)
				if err != nil {
					return err
				}
				pair[i], remaining = string(text), remaining-int64(len(text))-syncSize
			}
			c.metadata[pair[0]] = []byte(pair[1])
		}
	}
}

// readBlock returns the next compressed block, valid until the next call, or io.EOF.
func (c *containerReader) readBlock(limit int64) (records int64, stored []byte, err error) {
	if _, err := c.src.Peek(1); err != nil {
		return 0, nil, err
	}
	if records, err = c.readLong(); err != nil {
		return 0, nil, err
	}
	size, err := c.readLong()
	if err != nil {
		return 0, nil, err
	}
	if records < 0 || size < 0 || size > c.fileSize {
		return 0, nil, errCorrupt
	}
	if stored, err = c.readBytes(size+syncSize, limit+syncSize); errors.Is(err, errOverLimit) {
		return 0, nil, fmt.Errorf("an Avro block of %d bytes is over the limit of %d MiB", size, limit>>20)
	} else if err != nil {
		return 0, nil, err
	}
	if string(stored[size:]) != c.syncMarker {
		return 0, nil, errCorrupt
	}
	return records, stored[:size], nil
}

var (
	errCorrupt   = errors.New("the Avro file is corrupt or truncated")
	errOverLimit = errors.New("size is over the limit")
)

// releaseBuffer frees the buffer of the last block if it is too large to keep.
func (c *containerReader) releaseBuffer() {
	if cap(c.buffer) > maxRetainedBytes {
		c.buffer = nil
	}
}

func (c *containerReader) readLong() (int64, error) {
	value, err := binary.ReadVarint(c.src)
	return value, convertEOF(err)
}

func (c *containerReader) readSized(limit int64) ([]byte, error) {
	size, err := c.readLong()
	if err != nil {
		return nil, err
	}
	return c.readBytes(size, limit)
}

func (c *containerReader) readBytes(size, limit int64) ([]byte, error) {
	if size < 0 || size > c.fileSize {
		return nil, errCorrupt
	}
	if size > limit {
		return nil, errOverLimit
	}
	c.buffer = batch.Resize(c.buffer, int(size))
	_, err := io.ReadFull(c.src, c.buffer)
	return c.buffer, convertEOF(err)
}

func convertEOF(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errCorrupt
	}
	return err
}

func (c *containerReader) getCodecName() string { return string(c.metadata["avro.codec"]) }

func decompress(codec ocf.Codec, stored []byte, limit int64) ([]byte, error) {
	if codec == nil {
		return stored, nil
	}
	block, err := codec.(ocf.BoundedDecompressor).DecompressBounded(stored, limit)
	if err != nil {
		return nil, fmt.Errorf("an Avro block is corrupt, or over the limit of %d MiB: %s", limit>>20, err.Error())
	}
	return block, nil
}
