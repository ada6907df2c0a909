package parquet

import (
	"math/bits"
	"unsafe"
)

const (
	wordBlockBytes = 64
	// wordBatchBytes contains at most maxCandidates words, because a word and its separator are at
	// least two bytes.
	wordBatchBytes = 2 * maxCandidates
	// wordHash has no low bits, so that only a word's first five bytes count.
	wordHash = 0x9e3779b97f4a7c15 << 24 & (1<<64 - 1)
)

// compressWords encodes a page of prose, which has batch.Padding, as a Snappy block. It tries one
// match at the start of each word. On English text the output is up to 9% larger than that of a
// full search, at several times the speed.
func (m *snappyEncoder) compressWords(dst, page []byte, kernels *snappyKernels) []byte {
	dst = m.begin(dst, page)
	end := max(len(page)-compareBytes, 0) &^ (wordBlockBytes - 1)
	for start := 0; start < end; start += wordBatchBytes {
		dst = kernels.encode(m, dst, page, kernels.findWordCandidates(m, getPointer(page), start, min(start+wordBatchBytes, end)))
	}
	return appendLiteral(dst, page[m.encodedEnd:])
}

func findWordCandidatesPortable(m *snappyEncoder, page unsafe.Pointer, start, end int) (count int) {
	carry := findSeparators(unsafe.Add(page, start)) >> (anchorOffset - 1) & 1
	for block := start; block < end; block += wordBlockBytes {
		separators := findSeparators(unsafe.Add(page, block+anchorOffset))
		for starts := (separators<<1 | carry) &^ separators; starts != 0; starts &= starts - 1 {
			position := uint32(block + bits.TrailingZeros64(starts))
			m.addCandidate(count, position, loadUint64(page, position+anchorOffset)*wordHash)
			count++
		}
		carry = separators >> 63
	}
	return count
}

// findSeparators returns a bit mask of the spaces and control characters in a block.
func findSeparators(block unsafe.Pointer) (separators uint64) {
	const ones = 0x0101010101010101
	for offset := uint32(0); offset < wordBlockBytes; offset += 8 {
		word := loadUint64(block, offset)
		above := (word&(0x7f*ones) + (0x7f-' ')*ones | word) >> 7
		separators |= (^above & ones) * 0x0102040810204080 >> 56 << offset
	}
	return separators
}
