//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// MATCHES sets a bit of mask for each byte of Y0:Y1 that equals pattern.
#define MATCHES(pattern, mask) \
	VPCMPEQB  Y0, pattern, Y2; \
	VPCMPEQB  Y1, pattern, Y3; \
	VPMOVMSKB Y2, mask;        \
	VPMOVMSKB Y3, AX;          \
	SHLQ      $32, AX;         \
	ORQ       AX, mask

// FIELD stores the offset of the lowest bit of R10, and clears that bit.
#define FIELD(at) \
	TZCNTQ R10, AX; \
	BLSRQ  R10, R10; \
	ADDL   R8, AX;  \
	MOVL   AX, at(DX)

// COUNT stores the number of fields that end up to the lowest bit of mask, and
// clears that bit.
#define COUNT(mask, at) \
	BLSMSKQ mask, AX;   \
	ANDQ    R10, AX;    \
	POPCNTQ AX, AX;     \
	ADDL    R9, AX;     \
	MOVL    AX, at(DX); \
	BLSRQ   mask, mask

// RESERVE points DX at the end of a list, and lengthens it by the bits of mask.
#define RESERVE(list, mask) \
	MOVQ    list(BX), DX;   \
	MOVQ    list+8(BX), CX; \
	LEAQ    (DX)(CX*4), DX; \
	POPCNTQ mask, AX;       \
	ADDQ    AX, CX;         \
	MOVQ    CX, list+8(BX)

// func scanAVX2(x *index, chunks []byte)
TEXT ·scanAVX2(SB), NOSPLIT, $0-32
	MOVQ x+0(FP), BX
	MOVQ chunks_base+8(FP), SI
	MOVQ chunks_len+16(FP), DI
	ADDQ SI, DI
	MOVQ index_offset(BX), R8
	MOVQ index_ends+8(BX), R9

	// R14 is 0 if the block has had at most two fields per chunk, as with free text.
	MOVQ R9, AX
	SHLQ $5, AX
	CMPQ R8, AX
	SBBQ R14, R14

	VPBROADCASTB index_dialect+dialect_delimiter(BX), Y4
	VPBROADCASTB index_dialect+dialect_quote(BX), Y5
	MOVL         $10, AX
	VMOVD        AX, X6
	VPBROADCASTB X6, Y6
	MOVL         $13, AX
	VMOVD        AX, X7
	VPBROADCASTB X7, Y7
	VPCMPEQB     X8, X8, X8
	JMP          more

chunk:
	VMOVDQU (SI), Y0
	VMOVDQU 32(SI), Y1
	MATCHES(Y4, R10) // delimiters
	MATCHES(Y6, R11) // line feeds
	MATCHES(Y7, CX)  // carriage returns
	MATCHES(Y5, R12) // quotes

	// R13 = separators, R11 = line breaks.
	MOVQ    R10, R13
	ORQ     R11, R13
	ORQ     CX, R13
	LEAQ    (CX)(CX*1), AX
	ORQ     index_afterCR(BX), AX
	ANDNQ   R11, AX, R11
	ORQ     CX, R11
	SHRQ    $63, CX
	MOVQ    CX, index_afterCR(BX)
	POPCNTQ R11, AX
	ADDQ    AX, index_breaks(BX)

pair:
	// DX = inside quotes: a carry-less product with all ones is a running XOR.
	VMOVQ      R12, X2
	VPCLMULQDQ $0, X8, X2, X2
	VMOVQ      X2, DX
	XORQ       index_inQuote(BX), DX
	MOVQ       R13, CX
	ORQ        R12, CX
	LEAQ       (CX)(CX*1), AX
	ORQ        index_mayOpen(BX), AX
	ANDNQ      R12, AX, AX
	ANDQ       DX, AX
	JNZ        stray
	SHRQ       $63, CX
	MOVQ       CX, index_mayOpen(BX)

	// R10 = ends of fields, R11 = ends of records, R13 = irregular bytes.
	ORQ   R11, R10
	ANDNQ R10, DX, R10
	ANDNQ R11, DX, R11
	ANDNQ R12, DX, R12
	SARQ  $63, DX
	MOVQ  DX, index_inQuote(BX)
	LEAQ  (R12)(R12*1), AX
	ORQ   index_afterClose(BX), AX
	SHRQ  $63, R12
	MOVQ  R12, index_afterClose(BX)
	ANDNQ AX, R13, R13
	JNZ   irregular

records:
	// Writing a few entries too many is cheaper than a branch for each.
	RESERVE(index_records, R11)

fourRecords:
	COUNT(R11, 0)
	COUNT(R11, 4)
	MOVQ R14, AX
	ORQ  R11, AX
	JZ   fields
	COUNT(R11, 8)
	COUNT(R11, 12)
	LEAQ 16(DX), DX
	JNZ  fourRecords

fields:
	MOVQ    index_ends(BX), DX
	LEAQ    (DX)(R9*4), DX
	POPCNTQ R10, AX
	ADDQ    AX, R9

twelveFields:
	FIELD(0)
	FIELD(4)
	FIELD(8)
	FIELD(12)
	FIELD(16)
	MOVQ R14, AX
	ORQ  R10, AX
	JZ   next
	FIELD(20)
	FIELD(24)
	FIELD(28)
	FIELD(32)
	FIELD(36)
	FIELD(40)
	FIELD(44)
	ADDQ  $48, DX
	TESTQ R10, R10
	JNZ   twelveFields

next:
	ADDQ $64, SI
	ADDQ $64, R8

more:
	CMPQ SI, DI
	JB   chunk
	MOVQ R8, index_offset(BX)
	MOVQ R9, index_ends+8(BX)
	VZEROUPPER
	RET

stray:
	// The first quote that opens in the middle of a field is a literal character.
	BLSIQ AX, AX
	XORQ  AX, R12
	JMP   pair

irregular:
	RESERVE(index_irregular, R13)

nextIrregular:
	COUNT(R13, 0)
	LEAQ 4(DX), DX
	JNZ  nextIrregular
	JMP  records
