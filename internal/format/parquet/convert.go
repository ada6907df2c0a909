package parquet

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/big"

	"github.com/parquet-go/bitpack/unsafecast"
	fastutf8 "github.com/segmentio/asm/utf8"

	"github.com/millrace-io/millrace/internal/batch"
)

const (
	errNotUTF8       = unsupportedError("a string value is not valid UTF-8")
	errNotJSON       = unsupportedError("a JSON value is not valid JSON")
	errOverflow      = unsupportedError("a value is out of range for the column type")
	errValueTooLarge = unsupportedError("a value is over the limit of 16 MiB")
)

func validateUTF8(column *batch.Column, isZeroSeparated bool) error {
	if isZeroSeparated {
		if !fastutf8.Valid(column.Data) {
			return errNotUTF8
		}
		return nil
	}
	for row := range column.Spans {
		if !fastutf8.Valid(column.Bytes(row)) {
			return errNotUTF8
		}
	}
	return nil
}

// normalizeJSON validates each value and replaces its line breaks, which in valid JSON can only be
// white space, with spaces.
func normalizeJSON(column *batch.Column, isZeroSeparated bool) error {
	for row := range column.Spans {
		value := column.Bytes(row)
		if !json.Valid(value) {
			return errNotJSON
		}
		for i, b := range value {
			if b == '\n' || b == '\r' {
				value[i] = ' '
			}
		}
	}
	return validateUTF8(column, isZeroSeparated)
}

// convertNumbers converts physical values to the logical type, in place.
func (t *leafType) convertNumbers(numbers []int64) (batch.Column, error) {
	switch t.conversion {
	case fromUint32:
		for i, number := range numbers {
			numbers[i] = int64(uint32(number))
		}
	case fromSmallInt:
		offset, usedBits := int64(boolToBit(!t.Unsigned))<<(t.Bits-1), int64(0)
		for _, number := range numbers {
			usedBits |= number + offset
		}
		if usedBits>>t.Bits != 0 {
			return batch.Column{}, errOverflow
		}
	case fromFloat32:
		floats := unsafecast.Slice[float64](numbers)
		for i, number := range numbers {
			floats[i] = float64(math.Float32frombits(uint32(number)))
		}
		return batch.Column{Floats: floats}, nil
	}
	return batch.Column{Ints: numbers}, nil
}

// convertByteArrays appends the values of physical to out, converted to the logical type.
func (t *leafType) convertByteArrays(out, physical *batch.Column) error {
	var buffer [64]byte
	for row := range physical.Spans {
		if t.conversion == fromInt96 {
			timestamp, err := convertInt96(physical.Bytes(row), t.Unit)
			if err != nil {
				return err
			}
			out.Ints = append(out.Ints, timestamp)
		} else if !t.convertBytes(out, physical.Bytes(row), buffer[:0]) {
			return errOverflow
		}
	}
	return nil
}

func (t *leafType) convertBytes(out *batch.Column, value, buffer []byte) bool {
	switch t.conversion {
	case fromFloat16:
		out.Floats = append(out.Floats, decodeFloat16(binary.LittleEndian.Uint16(value)))
	case fromInterval:
		months, days, millis := binary.LittleEndian.Uint32(value), binary.LittleEndian.Uint32(value[4:]), binary.LittleEndian.Uint32(value[8:])
		out.AppendBytes(fmt.Appendf(buffer, "P%dM%dDT%d.%03dS", months, days, millis/1000, millis%1000))
	case fromTextDecimal:
		if len(value) > maxTextDecimalDigits {
			return false
		}
		unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(t.scale)), nil)
		out.AppendBytes(append(buffer, new(big.Rat).SetFrac(batch.ParseUnscaled(value), unit).FloatString(t.scale)...))
	default:
		if t.UsesSpans() {
			out.AppendBytes(buffer[:longDecimalBytes])
			return resizeInteger(out.Bytes(out.Len()-1), value)
		}
		fits := resizeInteger(buffer[:8], value)
		out.Ints = append(out.Ints, int64(binary.BigEndian.Uint64(buffer[:8])))
		return fits
	}
	return true
}

// resizeInteger copies a big-endian two's complement integer, and reports whether it fits.
func resizeInteger(dst, src []byte) bool {
	var sign byte
	if len(src) > 0 && src[0] >= 0x80 {
		sign = 0xff
	}
	for len(src) > len(dst) && src[0] == sign && src[1]>>7 == sign>>7 {
		src = src[1:]
	}
	if len(src) > len(dst) {
		return false
	}
	fill(dst, sign)
	copy(dst[len(dst)-len(src):], src)
	return true
}

func decodeFloat16(bits uint16) float64 {
	exponent, fraction := int(bits>>10&0x1f), float64(bits&0x3ff)
	size := math.Ldexp(1024+fraction, exponent-25)
	switch {
	case exponent == 0:
		size = math.Ldexp(fraction, -24)
	case exponent == 0x1f && fraction == 0:
		size = math.Inf(1)
	case exponent == 0x1f:
		return math.NaN()
	}
	return math.Copysign(size, float64(int16(bits)))
}
