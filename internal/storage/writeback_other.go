//go:build !linux

package storage

import "io"

// WriteThrough returns f, because only Linux has the necessary page cache controls.
func (f osFile) WriteThrough() io.WriteCloser { return f }
