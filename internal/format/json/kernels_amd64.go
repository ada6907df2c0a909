//go:build !purego

package json

import "golang.org/x/sys/cpu"

var hasKernels = cpu.X86.HasAVX2 && cpu.X86.HasBMI1

// encodeStringRows is the vectorized equivalent of appendRow for the rows in [row, end). It stops
// before a row that needs an escape or does not fit in dst.
//
//go:noescape
func encodeStringRows(dst []byte, columns []stringColumn, row, end int) (written, next int)

// expandKeysAVX2 is the vectorized equivalent of expandBlock. It stops shortly before the end of
// dst or text.
//
//go:noescape
func expandKeysAVX2(dst, text []byte, prefixes [][]byte, prefix int) (written, read, next int)
