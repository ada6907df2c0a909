package parquet

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"

	"github.com/klauspost/compress/zstd"
	meta "github.com/parquet-go/parquet-go/format"
)

const (
	// maxBufferedPageBytes is the compressed size above which a page is decompressed as it is
	// read, so that its compressed and uncompressed forms are not both in memory.
	maxBufferedPageBytes = 8 << 20
	maxZstdWindowBytes   = 16 << 20

	errZstdWindow = unsupportedError("a page over 8 MiB has a zstd window over the limit of 16 MiB: write the file with smaller pages")
)

var errInvalidSnappy = errors.New("invalid Snappy data")

// checksumReader computes the CRC of what it reads. It records I/O errors, which a codec would
// otherwise report as corruption.
type checksumReader struct {
	source io.Reader
	crc    uint32
	err    error
}

func (r *checksumReader) Read(p []byte) (int, error) {
	n, err := r.source.Read(p)
	r.crc = crc32.Update(r.crc, crc32.IEEETable, p[:n])
	if err != nil && !errors.Is(err, io.EOF) {
		r.err = sourceError{err}
	}
	return n, err
}

// isStreamable reports whether streamPage supports codec. LZ4 blocks have no streaming decoder.
func isStreamable(codec meta.CompressionCodec) bool {
	return codec != meta.Lz4 && codec != meta.Lz4Raw
}

// streamPage fills dst from the next storedSize bytes of the chunk, of which the first rawSize
// are not compressed.
func (r *chunkReader) streamPage(dst []byte, storedSize, rawSize int) error {
	stored := checksumReader{source: io.NewSectionReader(r.source.file, r.source.offset, int64(storedSize))}
	r.source.offset += int64(storedSize)
	src := bufio.NewReaderSize(&stored, readAheadBytes)
	_, err := io.ReadFull(src, dst[:rawSize])
	if err == nil && rawSize < storedSize {
		err = r.decompressStream(r.codec, dst[rawSize:], src)
	}
	if err == nil {
		_, err = io.Copy(io.Discard, src)
	}
	return cmp.Or(stored.err, err, r.verifyChecksum(stored.crc))
}

// decompressStream fills dst, which has batch.Padding, with exactly the content of src.
func (d *decompressor) decompressStream(codec meta.CompressionCodec, dst []byte, src *bufio.Reader) error {
	switch codec {
	case meta.Snappy:
		return decodeSnappyStream(dst, src)
	case meta.Zstd:
		decoder, err := zstd.NewReader(src, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindowBytes))
		if err != nil {
			return err
		}
		defer decoder.Close()
		err = readExactly(dst, decoder)
		if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
			return errZstdWindow
		}
		return err
	default:
		return d.decompressReader(codec, dst, src)
	}
}

// decodeSnappyStream decodes one Snappy block of len(dst) bytes. The libraries require the whole
// block in memory.
func decodeSnappyStream(dst []byte, src *bufio.Reader) error {
	if size, err := binary.ReadUvarint(src); err != nil || size != uint64(len(dst)) {
		return errPageSize
	}
	for written := 0; written < len(dst); {
		length, distance, ok := readSnappyTag(src)
		if !ok || length > len(dst)-written || distance > written {
			return errInvalidSnappy
		}
		end := written + length
		if distance == 0 {
			if _, err := io.ReadFull(src, dst[written:end]); err != nil {
				return errInvalidSnappy
			}
			written = end
		}
		for start := written - distance; written < end; { // A copy may overlap its source.
			written += copy(dst[written:end], dst[start:written])
		}
	}
	if _, err := src.Peek(1); err == nil {
		return errInvalidSnappy
	}
	return nil
}

// readSnappyTag reads the header of a copy, or of a literal, for which distance is 0.
func readSnappyTag(src *bufio.Reader) (length, distance int, ok bool) {
	var header [5]byte
	available, _ := src.Peek(len(header)) // Discard detects a truncated header.
	copy(header[:], available)
	tag, operand := int(header[0]), int(binary.LittleEndian.Uint32(header[1:]))
	length = tag>>2 + 1
	headerSize := 1
	switch tag & 3 {
	case 0: // literal
		if extraBytes := length - 60; extraBytes > 0 {
			length, headerSize = operand&(1<<(8*extraBytes)-1)+1, 1+extraBytes
		}
	case 1:
		length, distance, headerSize = tag>>2&7+4, tag>>5<<8|operand&0xff, 2
	case 2:
		distance, headerSize = operand&0xffff, 3
	default:
		distance, headerSize = operand, 5
	}
	_, err := src.Discard(headerSize)
	return length, distance, err == nil && (tag&3 == 0 || distance > 0)
}
