package cast

import (
	"math"
	"math/bits"
)

// maxLongDigits always fit in 64 bits.
const maxLongDigits = 19

// longNumber is ±digits / 10^scale. It covers plain numbers that are too long for
// scanNumbers: 64-bit IDs, and floats at full precision.
type longNumber struct {
	digits   uint64
	scale    int
	negative bool
}

func scanLong(text []byte, mark byte) (n longNumber, ok bool) {
	if n.negative = len(text) > 0 && text[0] == '-'; n.negative {
		text = text[1:]
	}
	integer := n.accumulate(text)
	if integer == 0 || integer > 1 && text[0] == '0' {
		return n, false
	}
	if integer == len(text) {
		return n, integer <= maxLongDigits
	}
	n.scale = n.accumulate(text[integer+1:])
	significant := integer + n.scale - int(boolToBit(text[0] == '0'))
	return n, text[integer] == mark && n.scale > 0 && integer+1+n.scale == len(text) && significant <= maxLongDigits
}

// accumulate appends the digits that text starts with, and counts them.
func (n *longNumber) accumulate(text []byte) (count int) {
	digits := n.digits
	for ; count+8 <= len(text) && findNonDigits(loadWord(text[count:])^zeroes) == 0; count += 8 {
		digits = digits*1e8 + parseEightDigits(loadWord(text[count:])^zeroes)
	}
	for ; count < len(text) && isDigit(text[count]); count++ {
		digits = digits*10 + uint64(text[count]-'0')
	}
	n.digits = digits
	return count
}

// float divides to at least 63 bits and notes any remainder in the last, which
// is enough for the conversion to round correctly. The digits must not be 0.
func (n longNumber) float() float64 {
	divisor := uint64(1)
	if n.scale > 0 {
		divisor = uint64(powersOfTen[n.scale-1]) * 10
	}
	up, down := bits.LeadingZeros64(n.digits), bits.LeadingZeros64(divisor)
	quotient, remainder := bits.Div64(n.digits<<up>>1, n.digits<<up<<63, divisor<<down)
	const bias, mantissaBits = 1023, 52
	factor := math.Float64frombits(boolToBit(n.negative)<<63 | uint64(bias+down-up-63)<<mantissaBits)
	return float64(quotient|boolToBit(remainder != 0)) * factor
}

// convertLongInts and convertLongFloats remove the rows that they convert from
// c.slowRows.
func (c *Caster) convertLongInts() {
	c.convertLong(func(row int32, n longNumber) bool {
		if c.out.Ints[row] = int64(n.digits); n.negative {
			c.out.Ints[row] = -int64(n.digits)
		}
		return n.scale == 0 && n.digits <= math.MaxInt64
	})
}

func (c *Caster) convertLongFloats() {
	c.convertLong(func(row int32, n longNumber) bool {
		if n.digits == 0 || c.parser.Strict && (n.scale == 0 || n.digits >= uint64(powersOfTen[maxFloatDigits])) {
			return false
		}
		c.out.Floats[row] = n.float()
		return true
	})
}

func (c *Caster) convertLong(store func(row int32, n longNumber) bool) {
	remaining := c.slowRows[:0]
	for _, row := range c.slowRows {
		if n, ok := scanLong(c.text.Bytes(int(row)), c.parser.decimalMark()); !ok || !store(row, n) {
			remaining = append(remaining, row)
		}
	}
	c.slowRows = remaining
}
