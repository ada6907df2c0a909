//go:build !purego

#include "go_asm.h"
#include "textflag.h"

#define FROM SI
#define TO DI
#define BLOCK R8
#define LAST_BLOCK R9
#define LIMIT R10
#define PREFIX R11
#define FIRST_PREFIX R12
#define PREFIXES_END R13
#define MARKERS R14
#define SLICE_SIZE 24

// The text before the next marker, or before the end of the block, fits in two vectors.
#define COPY_TEXT \
	VMOVDQU (FROM), Y0;   \
	VMOVDQU 32(FROM), Y1; \
	VMOVDQU Y0, (TO);     \
	VMOVDQU Y1, 32(TO)

// func expandKeysAVX2(dst, text []byte, prefixes [][]byte, prefix int) (written, read, next int)
TEXT ·expandKeysAVX2(SB), NOSPLIT, $0-104
	MOVQ         dst_base+0(FP), TO
	MOVQ         dst_len+8(FP), LIMIT
	LEAQ         -128(TO)(LIMIT*1), LIMIT // for the text before a prefix, and the prefix's last vector
	MOVQ         text_base+24(FP), FROM
	MOVQ         text_len+32(FP), LAST_BLOCK
	LEAQ         -128(FROM)(LAST_BLOCK*1), LAST_BLOCK
	MOVQ         prefixes_base+48(FP), FIRST_PREFIX
	MOVQ         prefixes_len+56(FP), PREFIXES_END
	IMULQ        $SLICE_SIZE, PREFIXES_END
	ADDQ         FIRST_PREFIX, PREFIXES_END
	MOVQ         prefix+72(FP), PREFIX
	IMULQ        $SLICE_SIZE, PREFIX
	ADDQ         FIRST_PREFIX, PREFIX
	MOVL         $const_keyMarker, AX
	VMOVD        AX, X2
	VPBROADCASTB X2, Y2

block:
	MOVQ      FROM, BLOCK
	CMPQ      BLOCK, LAST_BLOCK
	JGT       done
	VPCMPEQB  (BLOCK), Y2, Y0
	VPCMPEQB  32(BLOCK), Y2, Y1
	VPMOVMSKB Y0, MARKERS
	VPMOVMSKB Y1, AX
	SHLQ      $32, AX
	ORQ       AX, MARKERS
	JZ        tail

marker:
	MOVQ   8(PREFIX), BX
	LEAQ   (TO)(BX*1), AX
	CMPQ   AX, LIMIT
	JGT    done
	COPY_TEXT
	TZCNTQ MARKERS, DX
	ADDQ   BLOCK, DX
	MOVQ   DX, AX
	SUBQ   FROM, AX
	ADDQ   AX, TO
	LEAQ   1(DX), FROM
	MOVQ   (PREFIX), AX
	XORL   CX, CX

prefix:
	VMOVDQU (AX)(CX*1), Y0
	VMOVDQU Y0, (TO)(CX*1)
	ADDQ    $32, CX
	CMPQ    CX, BX
	JLT     prefix
	ADDQ    BX, TO
	ADDQ    $SLICE_SIZE, PREFIX
	CMPQ    PREFIX, PREFIXES_END
	CMOVQEQ FIRST_PREFIX, PREFIX
	BLSRQ   MARKERS, MARKERS
	JNZ     marker

tail:
	CMPQ TO, LIMIT
	JGT  done
	COPY_TEXT
	SUBQ FROM, TO
	LEAQ 64(BLOCK), FROM
	ADDQ FROM, TO
	JMP  block

done:
	VZEROUPPER
	SUBQ dst_base+0(FP), TO
	MOVQ TO, written+80(FP)
	SUBQ text_base+24(FP), FROM
	MOVQ FROM, read+88(FP)
	SUBQ FIRST_PREFIX, PREFIX
	MOVQ PREFIX, AX
	XORL DX, DX
	MOVL $SLICE_SIZE, CX
	DIVQ CX
	MOVQ AX, next+96(FP)
	RET
