package storagetest

import (
	"runtime/debug"
	"testing"
)

// RunWithLazyGC runs the tests with a GC that starts only near 512 MiB. Crash
// sweeps allocate many short-lived buffers on a tiny heap, where the default
// pacing spends about half of the CPU time on collection.
func RunWithLazyGC(m *testing.M) {
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(512 << 20)
	m.Run()
}
