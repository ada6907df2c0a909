//go:build !purego

#include "textflag.h"

// func prefetch(from unsafe.Pointer, offsets []uint32)
TEXT ·prefetch(SB), NOSPLIT, $0-32
	MOVQ from+0(FP), SI
	MOVQ offsets_base+8(FP), DI
	MOVQ offsets_len+16(FP), CX
	LEAQ (DI)(CX*4), CX
	JMP  more

next:
	MOVL       (DI), AX
	PREFETCHT0 (SI)(AX*1)
	ADDQ       $4, DI

more:
	CMPQ DI, CX
	JB   next
	RET
