//go:build !amd64 || purego

package parquet

import "unsafe"

func chooseKernels() *snappyKernels { return portableKernels }

func prefetch(unsafe.Pointer, []uint32) {}
