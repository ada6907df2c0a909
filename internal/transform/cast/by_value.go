package cast

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
)

// NeedsValidation reports whether a decoded column of type t may hold values that are not of
// that type. A Caster from t to t reports them.
func NeedsValidation(t schema.Type) bool {
	return t.Contains(func(leaf schema.Type) bool { return leaf.Kind == schema.Time })
}

// selectValueConversion returns the conversion between two scalar types that needs no text, or nil.
func selectValueConversion(from, to schema.Type, syntax Syntax) func(*Caster, *batch.Column) {
	isBytes := func(t schema.Type) bool { return t.Kind == schema.Binary || t.Kind == schema.UUID }
	switch {
	case isBytes(from) && isBytes(to):
		return (*Caster).copyBytes
	case !from.WidensTo(to), to.Kind == schema.String, to.Kind == schema.Float && !syntax.Widening:
		return nil
	case from.Kind == schema.Date && !to.Naive && syntax.Zone != nil:
		return nil // Midnight depends on the zone.
	case to.Kind == schema.Int, from.Kind == schema.Float:
		return (*Caster).passThrough
	case to.Kind == schema.Float:
		return (*Caster).widenToFloat
	case to.Kind == schema.Decimal:
		return (*Caster).widenToDecimal
	}
	return (*Caster).convertUnits
}

// convertRows stores the result of convertRow for each row of in that is not null.
func (c *Caster) convertRows(in *batch.Column, convertRow func(row int) (value, error)) {
	c.resizeOutput(in.Len())
	c.out.Nulls = append(c.out.Nulls, in.Nulls...)
	for row := range in.Len() {
		var v value
		var err error
		if !in.IsNull(row) {
			v, err = convertRow(row)
		}
		if err != nil {
			c.invalid, c.failures = append(c.invalid, int32(row)), append(c.failures, failure{row: int32(row), err: err})
			c.out.SetNull(row)
			v = value{}
		}
		c.storeValue(row, &v)
	}
}

func (c *Caster) copyBytes(in *batch.Column) {
	if getFixedLength(c.to) == 0 {
		c.passThrough(in)
		return
	}
	c.convertRows(in, func(row int) (value, error) {
		return value{bytes: in.Bytes(row)}, checkLength(in.Bytes(row), c.to)
	})
}

// getFixedLength returns the size of every value of a Binary or a UUID, or 0.
func getFixedLength(t schema.Type) int {
	if t.Kind == schema.UUID {
		return 16
	}
	return int(t.Length)
}

func checkLength(content []byte, to schema.Type) error {
	if length := getFixedLength(to); length != 0 && len(content) != length {
		return errLength
	}
	return nil
}

// convertUnits converts a Date, a Timestamp, a Time or a Duration to an equal or finer unit.
func (c *Caster) convertUnits(in *batch.Column) {
	const day = 24 * time.Hour
	unit := c.from.Unit.Duration()
	if c.from.Kind == schema.Date {
		unit = day
	}
	factor := int64(unit / c.to.Unit.Duration())
	low, high, rangeErr := math.MinInt64/factor, math.MaxInt64/factor, errRange
	if c.to.Kind == schema.Time {
		low, high, rangeErr = 0, int64(day/unit)-1, errTimeOfDay
	}
	c.convertRows(in, func(row int) (value, error) {
		if in.Ints[row] < low || in.Ints[row] > high {
			return value{}, rangeErr
		}
		return value{int: in.Ints[row] * factor}, nil
	})
}

func (c *Caster) widenToFloat(in *batch.Column) {
	const mantissaBits = 53
	c.convertRows(in, func(row int) (value, error) {
		magnitude, isNegative := loadMagnitude(in, c.from, row)
		if magnitude.countSignificantBits() > mantissaBits {
			return value{}, errLossy
		}
		result := float64(magnitude.high)*(1<<64) + float64(magnitude.low)
		if isNegative {
			result = -result
		}
		return value{float: result}, nil
	})
}

func (c *Caster) widenToDecimal(in *batch.Column) {
	addedDigits := c.to.Scale - c.from.Scale
	factor, limit := widePowersOfTen[addedDigits], widePowersOfTen[c.to.Precision-addedDigits]
	var encoded [16]byte
	c.convertRows(in, func(row int) (value, error) {
		magnitude, isNegative := loadMagnitude(in, c.from, row)
		if !magnitude.isLess(limit) {
			return value{}, errRange
		}
		return magnitude.multiply(factor).toDecimal(isNegative, encoded[:0]), nil
	})
}

// loadMagnitude returns the absolute value of an Int, or of a Decimal's unscaled value.
func loadMagnitude(in *batch.Column, valueType schema.Type, row int) (magnitude uint128, isNegative bool) {
	switch {
	case valueType.UsesSpans():
		magnitude = uint128{binary.BigEndian.Uint64(in.Bytes(row)), binary.BigEndian.Uint64(in.Bytes(row)[8:])}
	case valueType.Unsigned:
		magnitude = uint128{0, uint64(in.Ints[row])}
	default:
		magnitude = uint128{uint64(in.Ints[row] >> 63), uint64(in.Ints[row])}
	}
	if int64(magnitude.high) < 0 {
		return magnitude.negate(), true
	}
	return magnitude, false
}

// formatAsJSON converts a typed value to JSON text.
func (c *Caster) formatAsJSON(in *batch.Column) {
	c.convertRows(in, func(row int) (value, error) {
		c.parser.scratch = in.AppendJSON(c.parser.scratch[:0], c.from, row)
		return value{bytes: c.parser.scratch}, nil
	})
}

type uint128 struct{ high, low uint64 }

var widePowersOfTen = func() []uint128 {
	powers := slices.Repeat([]uint128{{0, 1}}, schema.MaxDecimal+1)
	for i := range schema.MaxDecimal {
		powers[i+1] = powers[i].multiply(uint128{0, 10})
	}
	return powers
}()

func (u uint128) isLess(other uint128) bool {
	return u.high < other.high || u.high == other.high && u.low < other.low
}

func (u uint128) multiply(other uint128) uint128 {
	high, low := bits.Mul64(u.low, other.low)
	return uint128{high + u.high*other.low + u.low*other.high, low}
}

func (u uint128) negate() uint128 {
	low, borrow := bits.Sub64(0, u.low, 0)
	return uint128{-u.high - borrow, low}
}

// countSignificantBits counts from the highest to the lowest set bit. It is not positive for 0.
func (u uint128) countSignificantBits() int {
	switch {
	case u.high == 0:
		return bits.Len64(u.low) - bits.TrailingZeros64(u.low)
	case u.low == 0:
		return bits.Len64(u.high) - bits.TrailingZeros64(u.high)
	}
	return 64 + bits.Len64(u.high) - bits.TrailingZeros64(u.low)
}

// toDecimal returns the value with the unscaled magnitude u. Its bytes are appended to buffer.
func (u uint128) toDecimal(isNegative bool, buffer []byte) value {
	if isNegative {
		u = u.negate()
	}
	return value{int: int64(u.low), bytes: binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(buffer, u.high), u.low)}
}
