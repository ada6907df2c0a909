package csv

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

const (
	eachByte = 0x0101010101010101
	lowBits  = 0x7F * eachByte
)

// zeroByteMask sets the top bit of each byte of word that is zero, and no other.
func zeroByteMask(word uint64) uint64 { return ^((word&lowBits + lowBits) | word | lowBits) }

// matchMask returns a mask with a bit set for each byte of chunk that equals c.
func matchMask(chunk *[chunkSize]byte, c byte) uint64 {
	pattern := uint64(c) * eachByte
	found := func(at int) uint64 { return zeroByteMask(binary.LittleEndian.Uint64(chunk[at:]) ^ pattern) }
	grid := found(0)>>7 | found(8)>>6 | found(16)>>5 | found(24)>>4 | found(32)>>3 | found(40)>>2 | found(48)>>1 | found(56)
	// Bit 8*b+w represents byte b of word w, so transpose the 8 by 8 bit matrix.
	swap := (grid ^ grid>>7) & 0x00AA00AA00AA00AA
	grid ^= swap ^ swap<<7
	swap = (grid ^ grid>>14) & 0x0000CCCC0000CCCC
	grid ^= swap ^ swap<<14
	swap = (grid ^ grid>>28) & 0x00000000F0F0F0F0
	return grid ^ swap ^ swap<<28
}

// scanPortable is the kernel for any CPU. It compares eight bytes at a time.
func scanPortable(x *index, chunks []byte) {
	hasQuote := bytes.IndexByte(chunks, x.dialect.quote) >= 0
	hasCR := bytes.IndexByte(chunks, '\r') >= 0
	for ; len(chunks) >= chunkSize; chunks = chunks[chunkSize:] {
		chunk := (*[chunkSize]byte)(chunks)
		delimiters := matchMask(chunk, x.dialect.delimiter)
		lineFeeds := matchMask(chunk, '\n')
		var quotes, returns uint64
		if hasQuote {
			quotes = matchMask(chunk, x.dialect.quote)
		}
		if hasCR {
			returns = matchMask(chunk, '\r')
		}
		separators := delimiters | lineFeeds | returns
		breaks := returns | lineFeeds&^(returns<<1|x.afterCR)
		x.afterCR = returns >> 63
		x.breaks += int64(bits.OnesCount64(breaks))

		inside := x.inQuote
		if quotes != 0 {
			quotes, inside = x.pairQuotes(quotes, separators)
		}
		closes := quotes &^ inside
		irregular := (closes<<1 | x.afterClose) &^ separators
		x.inQuote = uint64(int64(inside) >> 63)
		x.mayOpen = (separators | quotes) >> 63
		x.afterClose = closes >> 63
		x.appendChunk((delimiters|breaks)&^inside, breaks&^inside, irregular)
	}
}

// pairQuotes removes literal quotes from the mask. inside has the bits from each opening quote up
// to, but excluding, its closing quote.
func (x *index) pairQuotes(quotes, separators uint64) (paired, inside uint64) {
	for {
		inside = quotes ^ quotes<<1
		inside ^= inside << 2
		inside ^= inside << 4
		inside ^= inside << 8
		inside ^= inside << 16
		inside ^= inside<<32 ^ x.inQuote
		stray := quotes & inside &^ ((separators|quotes)<<1 | x.mayOpen)
		if stray == 0 {
			return quotes, inside
		}
		quotes ^= stray & -stray
	}
}

func (x *index) appendChunk(fieldEnds, recordEnds, irregular uint64) {
	fields, offset := len(x.ends), uint32(x.offset)
	x.offset += chunkSize
	for ; irregular != 0; irregular &= irregular - 1 {
		x.irregular = append(x.irregular, uint32(fields+bits.OnesCount64(fieldEnds&(irregular^(irregular-1)))))
	}
	for ; recordEnds != 0; recordEnds &= recordEnds - 1 {
		x.records = append(x.records, uint32(fields+bits.OnesCount64(fieldEnds&(recordEnds^(recordEnds-1)))))
	}
	x.ends = x.ends[:fields+bits.OnesCount64(fieldEnds)]
	// Writing a few entries too many is cheaper than a branch for each.
	for ; fieldEnds != 0; fields += 4 {
		next := x.ends[fields : fields+4]
		next[0] = offset + uint32(bits.TrailingZeros64(fieldEnds))
		fieldEnds &= fieldEnds - 1
		next[1] = offset + uint32(bits.TrailingZeros64(fieldEnds))
		fieldEnds &= fieldEnds - 1
		next[2] = offset + uint32(bits.TrailingZeros64(fieldEnds))
		fieldEnds &= fieldEnds - 1
		next[3] = offset + uint32(bits.TrailingZeros64(fieldEnds))
		fieldEnds &= fieldEnds - 1
	}
}
