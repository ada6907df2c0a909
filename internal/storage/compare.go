package storage

import (
	"bytes"
	"context"
	"errors"
	"io"
)

const compareBufferSize = 128 << 10

// HasEqualContent reports whether two files have the same bytes.
func HasEqualContent(ctx context.Context, file, other io.ReaderAt) (bool, error) {
	buffer, otherBuffer := make([]byte, compareBufferSize), make([]byte, compareBufferSize)
	for offset := int64(0); ctx.Err() == nil; offset += compareBufferSize {
		n, err := file.ReadAt(buffer, offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return false, err
		}
		otherN, err := other.ReadAt(otherBuffer, offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return false, err
		}
		if isEqual := bytes.Equal(buffer[:n], otherBuffer[:otherN]); !isEqual || n < compareBufferSize {
			return isEqual, nil
		}
	}
	return false, ctx.Err()
}
