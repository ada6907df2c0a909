//go:build !purego

#include "go_asm.h"
#include "textflag.h"

#define SPLAT(value, register) \
	MOVL         $value, AX; \
	VMOVD        AX, register; \
	VPBROADCASTD register, register

// func scanNumbersAVX2(data []byte, spans []batch.Span, values []int64, scales []uint8, table *[16][32]numberPattern, mark byte)
TEXT ·scanNumbersAVX2(SB), NOSPLIT, $0-105
	MOVQ data_base+0(FP), R12
	MOVQ data_len+8(FP), R14
	SUBQ $const_maxLoadBytes, R14       // the last start that is safe to load from
	MOVQ spans_base+24(FP), SI
	MOVQ spans_len+32(FP), R15
	MOVQ values_base+48(FP), DI
	MOVQ scales_base+72(FP), R11
	MOVQ table+96(FP), R13

	MOVBLZX      mark+104(FP), AX
	VMOVD        AX, X8
	VPBROADCASTB X8, X8
	SPLAT(0x30303030, X9)  // '0'
	SPLAT(0x76767676, X10) // sets the top bit of each byte above 9
	SPLAT(0x010A010A, X11) // 10, 1
	SPLAT(0x00010064, X12) // 100, 1
	SPLAT(0x00012710, X13) // 10000, 1
	XORL CX, CX
	JMP  more

cell:
	MOVL  (SI)(CX*8), AX
	MOVL  4(SI)(CX*8), BX
	CMPQ  AX, R14
	JGT   unparsed
	ADDQ  R12, AX
	XORL  DX, DX
	CMPB  (AX), $0x2D
	SETEQ DX              // 1 after a minus
	ADDQ  DX, AX
	SUBQ  DX, BX          // the length without it
	LEAQ  -1(BX), R10
	CMPQ  R10, $15
	JHI   unparsed

	// All but one decimal mark must be digits.
	VMOVDQU   (AX), X0
	VPCMPEQB  X8, X0, X2
	VPSUBB    X9, X0, X0
	VPADDUSB  X10, X0, X1
	VPMOVMSKB X1, R8
	VPMOVMSKB X2, R9
	BZHIL     BX, R8, R8
	ANDNL     R8, R9, R9
	JNE       unparsed
	BLSRL     R8, R9
	JNE       unparsed
	BTSL      BX, R8
	TZCNTL    R8, R8      // digits before the mark

	// A leading zero may mark an identifier such as 007: leave it to the parser.
	MOVBLZX (AX), R9
	CMPL    R8, $2
	ADCL    $-0x30, R9
	JEQ     unparsed

	SHLL       $5, R10
	ADDL       R8, R10
	SHLL       $5, R10
	VPSHUFB    numberPattern_shuffle(R13)(R10*1), X0, X0
	VPMADDUBSW X11, X0, X0
	VPMADDWD   X12, X0, X0
	VPACKUSDW  X0, X0, X0
	VPMADDWD   X13, X0, X0
	VMOVQ      X0, AX     // two halves of eight digits
	MOVL       AX, BX
	SHRQ       $32, AX
	IMUL3Q     $100000000, BX, BX
	ADDQ       BX, AX

	// Apply the sign. -0 is left to the parser.
	SUBQ    DX, AX
	JCS     unparsed
	NEGQ    DX
	XORQ    DX, AX
	MOVQ    AX, (DI)(CX*8)
	MOVBLZX numberPattern_scale(R13)(R10*1), AX
	MOVB    AX, (R11)(CX*1)

next:
	INCQ CX

more:
	CMPQ CX, R15
	JLT  cell
	RET

unparsed:
	MOVB $const_unparsedScale, (R11)(CX*1)
	JMP  next
