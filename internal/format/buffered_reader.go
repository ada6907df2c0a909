package format

import (
	"errors"
	"fmt"
	"io"

	"github.com/millrace-io/millrace/internal/storage"
)

const (
	windowSize = 64 << 10
	// Reads of at least this size bypass the window.
	minDirectReadBytes = 16 << 10
)

// bufferedReaderAt adds a read-ahead window to a file, so that a small file costs one read, and
// short forward seeks remain sequential reads.
type bufferedReaderAt struct {
	data   io.ReaderAt
	size   int64 // negative until the end is known
	window []byte
	offset int64 // of window
	err    error // the first error of data
}

func (b *bufferedReaderAt) reset(data io.ReaderAt, size int64) {
	*b = bufferedReaderAt{data: data, size: size, window: b.window[:0]}
}

// ReadAt implements io.ReaderAt, but is not safe for concurrent use.
func (b *bufferedReaderAt) ReadAt(p []byte, offset int64) (int, error) {
	copied := 0
	for copied < len(p) {
		position := offset + int64(copied)
		switch {
		case position >= b.offset && position < b.offset+int64(len(b.window)):
			copied += copy(p[copied:], b.window[position-b.offset:])
		case b.err != nil:
			return copied, b.err
		case b.size >= 0 && position >= b.size:
			return copied, io.EOF
		case b.size >= 0 && b.size <= windowSize:
			b.fillWindow(0)
		case len(p)-copied >= minDirectReadBytes:
			copied += b.fetch(p[copied:], position)
		default:
			b.fillWindow(position)
		}
	}
	return copied, nil
}

func (b *bufferedReaderAt) fillWindow(offset int64) {
	if b.window == nil {
		b.window = make([]byte, windowSize)
	}
	b.window = b.window[:b.fetch(b.window[:windowSize], offset)]
	b.offset = offset
}

// fetch fills p, or else records the file's size or an error.
func (b *bufferedReaderAt) fetch(p []byte, offset int64) int {
	if b.size >= 0 {
		p = p[:min(int64(len(p)), b.size-offset)]
	}
	n, err := b.data.ReadAt(p, offset)
	switch {
	case n == len(p) && (err == nil || errors.Is(err, io.EOF)):
	case err != nil && err != io.EOF: // a wrapped EOF is a broken connection, not the file's end
		b.err = err
	case b.size < 0:
		b.size = offset + int64(n)
	default:
		b.err = fmt.Errorf("%w: it ends before the %d bytes that were listed", storage.ErrChanged, b.size)
	}
	return n
}
