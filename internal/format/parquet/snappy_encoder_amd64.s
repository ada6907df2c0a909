//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// Candidates pass through a sequence of short loops, because the CPU pipelines those better than
// one long dependency chain per candidate.

#define SRC SI
#define DST DI
#define ENCODER R8
#define BLOCK R9
#define ENCODED_END R10
#define STARTS R11
#define HASH R12
#define WRITTEN R13
#define CARRY R14
#define OFFSET BX
#define COUNT DX

// The arrays have 4 bytes per candidate. OFFSET and COUNT are in bytes.
#define POSITION(k) (snappyEncoder_positions+4*k)(ENCODER)(OFFSET*1)
#define DISTANCE(k) (snappyEncoder_distances+4*k)(ENCODER)(OFFSET*1)
// Later steps reuse them.
#define START(k) POSITION(k)
#define LITERAL_SIZE(k) POSITION(k)
#define COPY(k) DISTANCE(k)
#define EQUAL(k) (snappyEncoder_equalMasks+4*k)(ENCODER)(OFFSET*1)
#define MATCH_END(k) EQUAL(k)
#define COPY_SIZE(k) EQUAL(k)
#define LITERAL_START(k) (snappyEncoder_literalStarts+4*k)(ENCODER)(OFFSET*1)

#define BROADCAST(value, x, y) \
	MOVL         $value, AX; \
	VMOVD        AX, x;      \
	VPBROADCASTD x, y

#define UNROLL8(STEP) STEP(0); STEP(1); STEP(2); STEP(3); STEP(4); STEP(5); STEP(6); STEP(7)

#define REPEAT(size, label) \
	ADDQ $size, OFFSET; \
	CMPQ OFFSET, COUNT; \
	JLT  label;     \
	XORL OFFSET, OFFSET

#define RECORD(k) \
	TZCNTQ STARTS, AX;  \
	ADDL   BLOCK, AX;   \
	MOVL   AX, POSITION(k); \
	BLSRQ  STARTS, STARTS

#define LOOK_UP(k) \
	MOVL    POSITION(k), AX;        \
	MOVQ    8(SRC)(AX*1), CX;  \
	IMULQ   HASH, CX;           \
	SHRQ    $50, CX;            \
	MOVWLZX snappyEncoder_table(ENCODER)(CX*2), R15; \
	MOVW    AX, snappyEncoder_table(ENCODER)(CX*2);  \
	SUBL    R15, AX;            \
	MOVWLZX AX, AX;             \
	MOVL    AX, DISTANCE(k)

// One comparison covers the bytes before and after the anchor.
#define COMPARE(k) \
	MOVL      POSITION(k), AX;          \
	VMOVDQU   (SRC)(AX*1), Y0;     \
	SUBL      DISTANCE(k), AX;      \
	VPCMPEQB  (SRC)(AX*1), Y0, Y0; \
	VPMOVMSKB Y0, AX;               \
	MOVL      AX, EQUAL(k)

// A match is selected if it extends at least 4 bytes beyond the previous one.
#define CHOOSE(k) \
	MOVL    ENCODED_END, LITERAL_START(k); \
	MOVL    MATCH_END(k), AX;  \
	LEAL    -4(AX), CX;        \
	CMPL    CX, ENCODED_END;        \
	CMOVLGE AX, ENCODED_END

// func findWordCandidatesAVX2(m *snappyEncoder, page unsafe.Pointer, start, end int) (count int)
TEXT ·findWordCandidatesAVX2(SB), NOSPLIT, $0-40
	MOVQ  m+0(FP), ENCODER
	MOVQ  page+8(FP), SRC
	MOVQ  start+16(FP), BLOCK
	MOVQ  end+24(FP), R15
	MOVQ  $0xb97f4a7c15000000, HASH
	BROADCAST(0x20202020, X14, Y14)
	XORL  OFFSET, OFFSET
	XORL  CARRY, CARRY
	CMPB  7(SRC)(BLOCK*1), $0x20
	SETLS CARRY

block:
	VPMAXUB   8(SRC)(BLOCK*1), Y14, Y0
	VPMAXUB   40(SRC)(BLOCK*1), Y14, Y1
	VPCMPEQB  Y0, Y14, Y0
	VPCMPEQB  Y1, Y14, Y1
	VPMOVMSKB Y0, AX
	VPMOVMSKB Y1, CX
	SHLQ      $32, CX
	ORQ       CX, AX
	LEAQ      (CARRY)(AX*2), CX
	MOVQ      AX, CARRY
	SHRQ      $63, CARRY
	ANDNQ     CX, AX, STARTS
	POPCNTQ   STARTS, CX
	LEAQ      (OFFSET)(CX*4), COUNT

	// Few blocks have more than 14 words. Positions recorded beyond the last word are overwritten.
record:
	UNROLL8(RECORD)
	RECORD(8); RECORD(9); RECORD(10); RECORD(11); RECORD(12); RECORD(13)
	LEAQ 56(OFFSET), OFFSET
	JNZ  record
	MOVQ COUNT, OFFSET
	ADDQ $64, BLOCK
	CMPQ BLOCK, R15
	JLT  block

	// Pad the last group of eight with the last word: a repeated lookup has no effect.
	TESTQ        COUNT, COUNT
	JZ           done
	VPBROADCASTD POSITION(-1), Y0
	VMOVDQU      Y0, POSITION(0)
	XORL         OFFSET, OFFSET

lookUp:
	UNROLL8(LOOK_UP)
	REPEAT(32, lookUp)

done:
	VZEROUPPER
	SHRQ $2, COUNT
	MOVQ COUNT, count+32(FP)
	RET

// func encodeAVX2(m *snappyEncoder, to, page unsafe.Pointer, count int) (written int)
TEXT ·encodeAVX2(SB), NOSPLIT, $0-40
	MOVQ m+0(FP), ENCODER
	MOVQ to+8(FP), DST
	MOVQ page+16(FP), SRC
	MOVQ count+24(FP), COUNT
	SHLQ $2, COUNT
	MOVQ snappyEncoder_encodedEnd(ENCODER), ENCODED_END
	XORL WRITTEN, WRITTEN
	XORL OFFSET, OFFSET
	BROADCAST(0x1ffffff, X13, Y13)
	BROADCAST(0x1ff, X12, Y12)
	BROADCAST(127, X11, Y11)
	BROADCAST(14, X10, Y10)
	BROADCAST(8, X9, Y9)
	BROADCAST(4, X8, Y8)
	BROADCAST(3, X7, Y7)
	BROADCAST(1, X6, Y6)
	VPXOR Y5, Y5, Y5

compare:
	UNROLL8(COMPARE)
	REPEAT(32, compare)

	// A float's exponent, minus 127, is the index of the highest set bit.
measure:
	VMOVDQU   EQUAL(0), Y0
	VPSRLD    $8, Y0, Y1
	VPXOR     Y13, Y1, Y1
	VPSUBD    Y1, Y5, Y2
	VPAND     Y2, Y1, Y1   // the first difference after the anchor, or the end
	VPADDD    Y0, Y0, Y0
	VPANDN    Y12, Y0, Y0  // a bit after each difference before the anchor, and a sentinel bit
	VCVTDQ2PS Y0, Y0
	VCVTDQ2PS Y1, Y1
	VPSRLD    $23, Y0, Y0
	VPSRLD    $23, Y1, Y1
	VMOVDQU   POSITION(0), Y2
	VPSUBD    Y11, Y2, Y2
	VPADDD    Y2, Y0, Y0
	VPADDD    Y9, Y2, Y2
	VPADDD    Y2, Y1, Y1
	VMOVDQU   Y0, START(0)
	VPSUBD    Y0, Y1, Y0
	VPCMPGTD  Y7, Y0, Y0
	VPCMPEQD  DISTANCE(0), Y5, Y2
	VPANDN    Y0, Y2, Y0
	VPAND     Y0, Y1, Y1   // 0 if the match is too short or of itself
	VMOVDQU   Y1, MATCH_END(0)
	REPEAT(32, measure)

choose:
	UNROLL8(CHOOSE)
	ADDQ $32, OFFSET
	CMPQ OFFSET, COUNT
	JLT  choose
	MOVL ENCODED_END, LITERAL_START(0)
	XORL OFFSET, OFFSET

buildTags:
	VMOVDQU   LITERAL_START(0), Y0
	VMOVDQU   LITERAL_START(1), Y1
	VPCMPEQD  Y0, Y1, Y4      // not chosen
	VPMAXSD   START(0), Y0, Y2
	VPSUBD    Y0, Y2, Y0
	VPMINSD   Y6, Y0, Y3
	VPADDD    Y3, Y0, Y0      // an empty literal has no tag
	VPANDN    Y0, Y4, Y0
	VMOVDQU   Y0, LITERAL_SIZE(0)
	VPSUBD    Y2, Y1, Y1
	VPSUBD    Y8, Y1, Y1      // the length, less 4
	VMOVDQU   DISTANCE(0), Y0
	VPSRLD    $8, Y0, Y2
	VPOR      Y1, Y2, Y3
	VPCMPGTD  Y3, Y9, Y3      // fits the short form
	VPSLLD    $5, Y2, Y2
	VPOR      Y6, Y2, Y2
	VPBLENDVB Y3, Y2, Y10, Y2 // the form's own part of the tag
	VPSLLD    $8, Y0, Y0
	VPSLLD    $2, Y1, Y1
	VPADDD    Y1, Y0, Y0
	VPADDD    Y2, Y0, Y0
	VMOVDQU   Y0, COPY(0)
	VPADDD    Y7, Y3, Y3
	VPANDN    Y3, Y4, Y3
	VMOVDQU   Y3, COPY_SIZE(0)
	REPEAT(32, buildTags)

	// Every candidate writes a literal and a copy. The sizes determine which are kept.
write:
	MOVL    LITERAL_SIZE(0), AX
	MOVL    LITERAL_START(0), R15
	LEAL    -8(AX*4), CX
	MOVB    CX, (DST)(WRITTEN*1)
	CMPL    AX, $33
	JHI     long
	VMOVDQU (SRC)(R15*1), Y0
	VMOVDQU Y0, 1(DST)(WRITTEN*1)

copy:
	ADDL AX, WRITTEN
	MOVL COPY(0), AX
	MOVL AX, (DST)(WRITTEN*1)
	ADDL COPY_SIZE(0), WRITTEN
	REPEAT(4, write)

	VZEROUPPER
	MOVQ ENCODED_END, snappyEncoder_encodedEnd(ENCODER)
	MOVQ WRITTEN, written+32(FP)
	RET

long:
	LEAL -2(AX), CX
	CMPL CX, $60
	JLT  tagged
	MOVB $0xf0, (DST)(WRITTEN*1)
	MOVL CX, 1(DST)(WRITTEN*1)
	INCL WRITTEN
	CMPL CX, $256
	JLT  tagged
	MOVB $0xfc, -1(DST)(WRITTEN*1)
	ADDL $3, WRITTEN

tagged:
	ADDQ SRC, R15
	LEAQ 1(DST)(WRITTEN*1), R11
	ANDL $-32, CX

move:
	VMOVDQU (R15)(CX*1), Y0
	VMOVDQU Y0, (R11)(CX*1)
	SUBQ    $32, CX
	JGE     move
	JMP     copy
