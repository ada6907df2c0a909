package batch

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/millrace-io/millrace/internal/schema"
)

const secondsPerDay = 24 * 60 * 60

// AppendText appends the row's value in the representation of text outputs. The row must not be
// null. It may overwrite dst's spare capacity.
func (c *Column) AppendText(dst []byte, valueType schema.Type, row int) []byte {
	switch valueType.Kind {
	case schema.Binary:
		return base64.StdEncoding.AppendEncode(dst, c.Bytes(row))
	case schema.Int:
		if valueType.Unsigned {
			return strconv.AppendUint(dst, uint64(c.Ints[row]), 10)
		}
		return appendInt(dst, c.Ints[row])
	case schema.Float:
		if valueType.Bits == 32 {
			return appendShortestFloat(dst, c.Floats[row], 32)
		}
		return appendFloat(dst, c.Floats[row])
	case schema.Bool:
		return strconv.AppendBool(dst, c.Ints[row] != 0)
	case schema.Date:
		return appendDate(dst, c.Ints[row])
	case schema.Timestamp:
		dst = appendTimestamp(dst, valueType, c.Ints[row])
		if valueType.Naive {
			return dst[:len(dst)-len("Z")]
		}
		return dst
	case schema.Decimal:
		return c.appendDecimal(dst, valueType, row)
	case schema.Time:
		return appendTime(dst, valueType.Unit, c.Ints[row])
	case schema.Duration:
		return appendDuration(dst, valueType.Unit, c.Ints[row])
	case schema.UUID:
		return append(dst, uuid.UUID(c.Bytes(row)).String()...)
	case schema.List, schema.Struct, schema.Map:
		return c.appendNested(dst, valueType, row)
	default:
		return append(dst, c.Bytes(row)...)
	}
}

// splitSeconds appends the sign of a count of unit to dst, and returns its magnitude.
func splitSeconds(dst []byte, unit schema.Unit, count int64) (_ []byte, seconds, nanos uint64) {
	magnitude, perSecond := uint64(count), uint64(time.Second/unit.Duration())
	if count < 0 {
		dst, magnitude = append(dst, '-'), -magnitude
	}
	return dst, magnitude / perSecond, magnitude % perSecond * uint64(unit.Duration())
}

// appendNanos appends a fraction of a second without trailing zeros.
func appendNanos(dst []byte, nanos uint64) []byte {
	if nanos == 0 {
		return dst
	}
	start := len(dst)
	dst = strconv.AppendUint(dst, 1e9+nanos, 10)
	dst[start] = '.'
	return bytes.TrimRight(dst, "0")
}

// appendTime also writes invalid times, such as 25:00:00, which messages quote.
func appendTime(dst []byte, unit schema.Unit, count int64) []byte {
	dst, seconds, nanos := splitSeconds(dst, unit, count)
	return appendNanos(fmt.Appendf(dst, "%02d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60), nanos)
}

// appendDuration writes seconds in the syntax of ISO 8601, such as PT90S or -PT0.5S.
func appendDuration(dst []byte, unit schema.Unit, count int64) []byte {
	dst, seconds, nanos := splitSeconds(dst, unit, count)
	return append(appendNanos(strconv.AppendUint(append(dst, "PT"...), seconds, 10), nanos), 'S')
}

// appendFloat writes whole numbers with a decimal point, so that readers infer a float.
func appendFloat(dst []byte, value float64) []byte {
	size := math.Abs(value)
	// Decimals of up to 15 digits map to distinct floats, so one that round-trips is the shortest
	// representation.
	if millionths := uint64(int64(size*1e6 + 0.5)); size < 1e8 && float64(int64(millionths))/1e6 == size {
		return appendMillionths(dst, math.Signbit(value), millionths)
	}
	return appendShortestFloat(dst, value, 64)
}

func appendShortestFloat(dst []byte, value float64, bitSize int) []byte {
	if size := math.Abs(value); size != 0 && !(size >= 1e-6 && size < 1e16) {
		return strconv.AppendFloat(dst, value, 'g', -1, bitSize)
	}
	dst = strconv.AppendFloat(dst, value, 'f', -1, bitSize)
	if value == math.Trunc(value) {
		dst = append(dst, ".0"...)
	}
	return dst
}

func (c *Column) appendDecimal(dst []byte, valueType schema.Type, row int) []byte {
	start := len(dst)
	if valueType.UsesSpans() {
		dst = ParseUnscaled(c.Bytes(row)).Append(dst, 10)
	} else {
		dst = appendInt(dst, c.Ints[row])
	}
	if valueType.Scale == 0 {
		return dst
	}
	if dst[start] == '-' {
		start++
	}
	for len(dst)-start <= int(valueType.Scale) {
		dst = slices.Insert(dst, start, '0')
	}
	return slices.Insert(dst, len(dst)-int(valueType.Scale), '.')
}

// ParseUnscaled parses a big-endian two's complement integer.
func ParseUnscaled(value []byte) *big.Int {
	number := new(big.Int).SetBytes(value)
	if len(value) > 0 && value[0] >= 0x80 {
		number.Sub(number, new(big.Int).Lsh(big.NewInt(1), uint(8*len(value))))
	}
	return number
}
