//go:build !purego

package parquet

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

func chooseKernels() *snappyKernels {
	if !cpu.X86.HasAVX2 || !cpu.X86.HasBMI1 || !cpu.X86.HasPOPCNT {
		return portableKernels
	}
	return &snappyKernels{findWordCandidatesAVX2, func(m *snappyEncoder, dst, page []byte, count int) []byte {
		if count == 0 {
			return dst
		}
		// The kernel processes groups of eight. Pad with distance 0, which never matches.
		*(*[8]uint32)(m.positions[count:]), *(*[8]uint32)(m.distances[count:]) = [8]uint32{}, [8]uint32{}
		return dst[:len(dst)+encodeAVX2(m, unsafe.Add(getPointer(dst), len(dst)), getPointer(page), count)]
	}}
}

//go:noescape
func findWordCandidatesAVX2(m *snappyEncoder, page unsafe.Pointer, start, end int) (count int)

// encodeAVX2 produces the same output as encodePortable, without branching on whether a candidate
// matches.
//
//go:noescape
func encodeAVX2(m *snappyEncoder, to, page unsafe.Pointer, count int) (written int)
