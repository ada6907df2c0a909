package cast

import (
	"encoding/binary"
	"math/bits"

	"github.com/millrace-io/millrace/internal/batch"
)

// The fast paths parse the most common formats eight bytes at a time, and leave every
// other row, including nulls, to the parser.

const (
	eachByte = 0x0101010101010101
	zeroes   = '0' * eachByte
	// maxLoadBytes is how many bytes a fast path may load from the start of a value.
	maxLoadBytes = 40
	// unparsedScale is the scale of a number that was left to the parser.
	unparsedScale = 0xFF
)

var powersOfTen = [...]int64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18}

var floatPowersOfTen = [16]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15}

func loadWord(b []byte) uint64 { return binary.LittleEndian.Uint64(b) }

// findNonDigits sets the top bit of each non-digit in w, whose bytes are XORed with '0'.
// The result is exact up to the first non-digit.
func findNonDigits(w uint64) uint64 { return (w + 0x76*eachByte | w) & (0x80 * eachByte) }

// parseEightDigits parses w, whose bytes are digit values, most significant first in
// memory.
func parseEightDigits(w uint64) uint64 {
	w = w * (10<<8 + 1) >> 8 & 0x00FF00FF00FF00FF
	w = w * (100<<16 + 1) >> 16 & 0x0000FFFF0000FFFF
	return w * (10000<<32 + 1) >> 32
}

func boolToBit(condition bool) uint64 {
	if condition {
		return 1
	}
	return 0
}

// scanNumbersPortable reads numbers of up to 16 digits as values[i] / 10^scales[i].
// Those with a point have at most seven digits before it, and some after it.
func scanNumbersPortable(in *batch.Column, mark byte, values []int64, scales []uint8) {
	data := in.Data[:cap(in.Data)]
	values, scales = values[:len(in.Spans)], scales[:len(in.Spans)]
	for i, span := range in.Spans {
		scales[i] = unparsedScale
		start := int(span.Start)
		if start+maxLoadBytes > len(data) {
			continue
		}
		cell := (*[maxLoadBytes]byte)(data[start : start+maxLoadBytes])
		minus := boolToBit(cell[0] == '-')
		size := uint64(span.Len) - minus
		head := loadWord(cell[minus&1:]) ^ zeroes
		others := findNonDigits(head)
		integer := uint64(bits.TrailingZeros64(others)) >> 3
		point := boolToBit(integer+1 < size) & boolToBit(others != 0) & boolToBit(cell[(minus+integer)&15] == mark)
		digits := size - point
		tail := cell[(minus+point)&3:]
		before := (others&-others)>>7 - 1
		head = head&before | (loadWord(tail)^zeroes)&^before
		// A leading zero may mark an identifier, and -0 is a distinct float.
		if integer == 0 || byte(head) == 0 && integer > 1 && size > 1 {
			continue
		}
		var value uint64
		switch {
		case digits-1 < 8:
			head <<= (64 - 8*digits) & 63
			others, value = findNonDigits(head), parseEightDigits(head)
		case digits-1 < 16:
			rest := (loadWord(tail[8:]) ^ zeroes) << ((128 - 8*digits) & 63)
			others = findNonDigits(head) | findNonDigits(rest)
			value = parseEightDigits(head)*uint64(powersOfTen[digits-8]) + parseEightDigits(rest)
		default:
			continue
		}
		if others == 0 && value >= minus {
			values[i], scales[i] = int64(value^-minus+minus), uint8((digits-integer)&-point)
		}
	}
}

func (c *Caster) scanUnscaled(in *batch.Column, values []int64) []uint8 {
	c.scales = batch.Resize(c.scales, len(values))
	scanNumbers(in, c.parser.decimalMark(), values, c.scales)
	return c.scales
}

func (c *Caster) convertInts(in *batch.Column) {
	for i, scale := range c.scanUnscaled(in, c.out.Ints) {
		if scale != 0 {
			c.slowRows = append(c.slowRows, int32(i))
		}
	}
}

// convertFloats divides one exact float by another, which rounds correctly.
func (c *Caster) convertFloats(in *batch.Column) {
	c.unscaled = batch.Resize(c.unscaled, len(in.Spans))
	values := c.unscaled
	scales, out := c.scanUnscaled(in, values)[:len(values)], c.out.Floats[:len(values)]
	for i, value := range values {
		out[i] = float64(value) / floatPowersOfTen[scales[i]&15]
		if scales[i] == unparsedScale || uint64(value+maxExactFloat) > 2*maxExactFloat {
			c.slowRows = append(c.slowRows, int32(i))
		}
	}
}

func (c *Caster) convertDecimals(in *batch.Column) {
	values := c.out.Ints
	for i, scale := range c.scanUnscaled(in, values) {
		if scale <= c.to.Scale && max(values[i], -values[i]) < powersOfTen[c.to.Precision-(c.to.Scale-scale)] {
			values[i] *= powersOfTen[c.to.Scale-scale]
		} else {
			c.slowRows = append(c.slowRows, int32(i))
		}
	}
}

func (c *Caster) convertBools(in *batch.Column) {
	const (
		lowerCase = 0x20 * eachByte
		yes       = 't' | 'r'<<8 | 'u'<<16 | 'e'<<24 | 4<<56
		no        = 'f' | 'a'<<8 | 'l'<<16 | 's'<<24 | 'e'<<32 | 5<<56
	)
	data := in.Data[:cap(in.Data)]
	for i, span := range in.Spans {
		var w uint64
		if size := uint64(span.Len); size < 8 && int(span.Start)+8 <= len(data) {
			w = (loadWord(data[span.Start:])|lowerCase)&(1<<(8*size)-1) | size<<56
		}
		c.out.Ints[i] = int64(boolToBit(w == yes))
		if boolToBit(w == yes)|boolToBit(w == no) == 0 {
			c.slowRows = append(c.slowRows, int32(i))
		}
	}
}
