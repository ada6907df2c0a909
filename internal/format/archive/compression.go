// Package archive implements the compressions and archives that can contain an input file.
package archive

import (
	"bufio"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/millrace-io/millrace/internal/filename"
	"github.com/millrace-io/millrace/internal/format"
)

const (
	inputBufferBytes = 64 << 10
	// maxZstdWindow bounds the history that a zstd decoder must keep.
	maxZstdWindow = 64 << 20
	// maxRetainedZstdWindow is the largest history that is kept for the next file.
	maxRetainedZstdWindow = 8 << 20
)

// The supported compressions. Each accepts concatenated streams.
var (
	Gzip  = newCompression("gzip", (*decompressor).openGzip, filename.Gzip)
	Zstd  = newCompression("zstd", (*decompressor).openZstd, filename.Zstd)
	Bzip2 = newCompression("bzip2", (*decompressor).openBzip2, filename.Bzip2)
)

func newCompression(codec string, open func(*decompressor) (io.Reader, error), extensions []string) format.Compression {
	return format.Compression{
		Extensions: extensions,
		NewDecompressor: func() format.Decompressor {
			return &decompressor{codec: codec, openCodec: open, input: bufio.NewReaderSize(nil, inputBufferBytes)}
		},
	}
}

// decompressor keeps one codec's tables and buffers between files.
type decompressor struct {
	codec       string
	openCodec   func(*decompressor) (io.Reader, error)
	input       *bufio.Reader
	gzip        gzip.Reader
	zstd        *zstd.Decoder
	largeWindow bool // the first zstd frame may need more than maxRetainedZstdWindow
}

// Open implements format.Decompressor.
func (d *decompressor) Open(src io.Reader) (io.Reader, error) {
	d.input.Reset(src)
	if _, err := d.input.Peek(1); errors.Is(err, io.EOF) {
		return d.input, nil
	} else if err != nil {
		return nil, err
	}
	content, err := d.openCodec(d)
	if err != nil {
		return nil, wrapCodecError(d.codec, err)
	}
	return &errorWrappingReader{content, d.codec}, nil
}

// Release implements format.Decompressor.
func (d *decompressor) Release() {
	d.input.Reset(nil)
	if d.largeWindow {
		d.zstd = nil
	}
}

func (d *decompressor) openGzip() (io.Reader, error) { return &d.gzip, d.gzip.Reset(d.input) }

func (d *decompressor) openBzip2() (io.Reader, error) { return bzip2.NewReader(d.input), nil }

func (d *decompressor) openZstd() (_ io.Reader, err error) {
	if d.zstd == nil {
		// With a concurrency of 1 the decoder starts no goroutine, and needs no Close.
		d.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxZstdWindow))
		if err != nil {
			return nil, err
		}
	}
	var header zstd.Header
	head, _ := d.input.Peek(zstd.HeaderMaxSize) // the decoder reports a short or failed read
	d.largeWindow = header.Decode(head) != nil || header.Skippable || header.WindowSize > maxRetainedZstdWindow ||
		header.SingleSegment && header.FrameContentSize > maxRetainedZstdWindow
	return d.zstd, d.zstd.Reset(d.input)
}

// errorWrappingReader converts a codec's errors to messages for the user. That also prevents a
// decoder from treating io.ErrUnexpectedEOF as the end of the file.
type errorWrappingReader struct {
	io.Reader
	codec string
}

func (r *errorWrappingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = wrapCodecError(r.codec, err)
	}
	return n, err
}

func wrapCodecError(codec string, err error) error {
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return fmt.Errorf("the %s data is truncated: fetch the file again", codec)
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return fmt.Errorf("the zstd window is over the limit of %d MiB: compress the file again without --long or --ultra", maxZstdWindow>>20)
	default:
		return fmt.Errorf("the file is corrupt, or is not %s data: %w", codec, err)
	}
}
