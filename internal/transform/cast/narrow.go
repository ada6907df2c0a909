package cast

import (
	"math"
	"slices"

	"github.com/millrace-io/millrace/internal/schema"
)

// The fast paths produce 64-bit numbers and microseconds. These functions adapt their results
// to narrower types, and leave each row that does not fit to the parser.

func (c *Caster) narrowInts() {
	if c.to.Bits == 0 && !c.to.Unsigned {
		return
	}
	low, high := getIntRange(c.to)
	c.narrowRows(func(row int) bool {
		number := c.out.Ints[row]
		return number >= low && (number < 0 || uint64(number) <= high)
	})
}

func getIntRange(t schema.Type) (low int64, high uint64) {
	high = math.MaxUint64 >> (64 - t.BitWidth())
	if t.Unsigned {
		return 0, high
	}
	return -1 - int64(high/2), high / 2
}

// narrowFloats rounds a second time, which is correct unless the first result is halfway
// between two float32 values.
func (c *Caster) narrowFloats() {
	const droppedBits = 52 - 23
	if c.to.Bits == 32 {
		c.narrowRows(func(row int) bool {
			number := c.out.Floats[row]
			c.out.Floats[row] = float64(float32(number))
			return math.Float64bits(number)%(1<<droppedBits) != 1<<(droppedBits-1)
		})
	}
}

func (c *Caster) narrowTimestamps() {
	if c.to.Unit == schema.Millis {
		c.narrowRows(func(row int) bool {
			micros := c.out.Ints[row]
			c.out.Ints[row] = micros / 1000
			return micros%1000 == 0
		})
	}
}

// narrowRows adds the rows for which narrowRow returns false to c.slowRows.
func (c *Caster) narrowRows(narrowRow func(row int) bool) {
	for row := range c.out.Len() {
		if !narrowRow(row) {
			c.slowRows = append(c.slowRows, int32(row))
		}
	}
	slices.Sort(c.slowRows)
	c.slowRows = slices.Compact(c.slowRows)
}
