//go:build !purego

package csv

import "golang.org/x/sys/cpu"

func fastestKernel() kernel {
	if cpu.X86.HasAVX2 && cpu.X86.HasPCLMULQDQ && cpu.X86.HasBMI1 && cpu.X86.HasPOPCNT {
		return scanAVX2
	}
	return scanPortable
}

// scanAVX2 implements the same algorithm as scanPortable.
//
//go:noescape
func scanAVX2(x *index, chunks []byte)
