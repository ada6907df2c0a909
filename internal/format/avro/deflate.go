package avro

import (
	"bytes"
	"compress/flate"
	"errors"
	"io"

	"github.com/twmb/avro/ocf"
)

// deflateCodec replaces the library's decompression, which allocates twice the size of a block,
// and does so before it detects that the block is over the limit.
type deflateCodec struct {
	ocf.Codec
	input  bytes.Reader
	reader io.ReadCloser
	buffer bytes.Buffer
}

// DecompressBounded implements ocf.BoundedDecompressor. The result is valid until the next call.
// A large block is decompressed twice: first to measure it, then to store it.
func (c *deflateCodec) DecompressBounded(src []byte, maxBytes int64) ([]byte, error) {
	if err := c.reset(src); err != nil {
		return nil, err
	}
	c.buffer.Reset()
	size, err := c.buffer.ReadFrom(io.LimitReader(c.reader, maxRetainedBytes/2))
	if err != nil || size < maxRetainedBytes/2 {
		return c.buffer.Bytes(), err
	}
	restSize, err := io.Copy(io.Discard, io.LimitReader(c.reader, maxBytes+1-size))
	if size += restSize; size > maxBytes {
		return nil, errOverLimit
	}
	if err := errors.Join(err, c.reset(src)); err != nil {
		return nil, err
	}
	block := make([]byte, size)
	_, err = io.ReadFull(c.reader, block)
	c.input.Reset(nil)
	return block, err
}

func (c *deflateCodec) reset(src []byte) error {
	c.input.Reset(src)
	if c.reader == nil {
		c.reader = flate.NewReader(&c.input)
		return nil
	}
	return c.reader.(flate.Resetter).Reset(&c.input, nil)
}
