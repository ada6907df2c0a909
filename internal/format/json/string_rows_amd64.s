//go:build !purego

#include "go_asm.h"
#include "textflag.h"

#define TO DI
#define ROW R8
#define COLUMN R9
#define LAST_COLUMN R10
#define LIMIT R11
#define ROW_START R12
#define LENGTH DX

// func encodeStringRows(dst []byte, columns []stringColumn, row, end int) (written, next int)
TEXT ·encodeStringRows(SB), NOSPLIT, $0-80
	MOVQ         dst_base+0(FP), TO
	MOVQ         dst_len+8(FP), LIMIT
	LEAQ         -48(TO)(LIMIT*1), LIMIT // Whole vectors are written, and some punctuation.
	MOVQ         columns_len+32(FP), LAST_COLUMN
	IMULQ        $stringColumn__size, LAST_COLUMN
	ADDQ         columns_base+24(FP), LAST_COLUMN
	MOVQ         row+48(FP), ROW
	MOVL         $0x22, AX
	VMOVD        AX, X1
	VPBROADCASTB X1, Y1
	MOVL         $0x5c, AX
	VMOVD        AX, X2
	VPBROADCASTB X2, Y2
	MOVL         $0x1f, AX
	VMOVD        AX, X3
	VPBROADCASTB X3, Y3

row:
	MOVQ TO, ROW_START
	CMPQ ROW, end+56(FP)
	JGE  done
	MOVQ columns_base+24(FP), COLUMN

column:
	MOVQ stringColumn_spans(COLUMN), AX
	MOVL (AX)(ROW*8), SI
	MOVL 4(AX)(ROW*8), LENGTH
	ADDQ stringColumn_data(COLUMN), SI
	MOVQ stringColumn_prefix(COLUMN), AX
	MOVQ stringColumn_prefix+8(COLUMN), BX
	LEAQ (TO)(BX*1), R13
	LEAQ (R13)(LENGTH*1), R14
	CMPQ R14, LIMIT
	JHI  done
	XORL CX, CX

prefix:
	VMOVDQU (AX)(CX*1), Y0
	VMOVDQU Y0, (TO)(CX*1)
	ADDQ    $32, CX
	CMPQ    CX, BX
	JLT     prefix
	XORL    CX, CX
	CMPQ    stringColumn_nulls+8(COLUMN), $0
	JEQ     value
	MOVQ    stringColumn_nulls(COLUMN), AX
	CMPB    (AX)(ROW*1), $0
	JNE     null

value:
	VMOVDQU   (SI)(CX*1), Y0
	VMOVDQU   Y0, 1(R13)(CX*1)
	VPCMPEQB  Y0, Y1, Y4
	VPCMPEQB  Y0, Y2, Y5
	VPMAXUB   Y0, Y3, Y0
	VPCMPEQB  Y0, Y3, Y0
	VPOR      Y4, Y5, Y4
	VPOR      Y4, Y0, Y0
	VPMOVMSKB Y0, AX
	TZCNTL    AX, AX
	ADDQ      AX, CX
	CMPQ      CX, LENGTH
	JGE       quoted
	CMPL      AX, $32
	JEQ       value
	JMP       done

null:
	MOVL $0x6c6c756e, (R13)
	LEAQ 4(R13), TO
	JMP  next

quoted:
	MOVB $0x22, (R13)
	MOVB $0x22, 1(R14)
	LEAQ 2(R14), TO

next:
	ADDQ $stringColumn__size, COLUMN
	CMPQ COLUMN, LAST_COLUMN
	JNE  column
	MOVB $0x7d, (TO)
	INCQ TO
	INCQ ROW
	JMP  row

done:
	VZEROUPPER
	SUBQ dst_base+0(FP), ROW_START
	MOVQ ROW_START, written+64(FP)
	MOVQ ROW, next+72(FP)
	RET
