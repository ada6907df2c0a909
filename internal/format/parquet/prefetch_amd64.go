//go:build !purego

package parquet

import "unsafe"

// prefetch issues a non-blocking prefetch of the cache line at each offset.
//
//go:noescape
func prefetch(from unsafe.Pointer, offsets []uint32)
