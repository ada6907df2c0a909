package batch

import (
	"encoding/binary"
	"math/bits"
	"strconv"
	"time"

	"github.com/millrace-io/millrace/internal/schema"
)

// Common numbers and dates are formatted one 64-bit word at a time, which is several times faster
// than strconv and time. Other values fall back to those packages.

const asciiZeros = 0x3030303030303030

// unpackDigits converts n, which must be below 10^8, to one decimal digit per byte, with the most
// significant digit in the lowest byte.
func unpackDigits(n uint64) uint64 {
	fours := n/10000 | n%10000<<32
	hundreds := fours * 10486 >> 20 & 0x0000007F0000007F
	return splitPairs(hundreds | (fours-100*hundreds)<<16)
}

// splitPairs converts four 16-bit numbers below 100 to two digits each.
func splitPairs(pairs uint64) uint64 {
	tens := pairs * 103 >> 10 & 0x000F000F000F000F
	return tens | (pairs-10*tens)<<8
}

// appendWord appends the first size bytes of w. It may overwrite the spare capacity after them.
func appendWord(dst []byte, w uint64, size int) []byte {
	return binary.LittleEndian.AppendUint64(dst, w)[:len(dst)+size]
}

func appendSmallUint(dst []byte, n uint64) []byte {
	digits := unpackDigits(n)
	zeros := bits.TrailingZeros64(digits|1<<56) >> 3
	return appendWord(dst, (digits|asciiZeros)>>(8*zeros&63), 8-zeros)
}

func appendInt(dst []byte, value int64) []byte {
	if uint64(value) < 1e8 {
		return appendSmallUint(dst, uint64(value))
	}
	return strconv.AppendInt(dst, value, 10)
}

func appendMillionths(dst []byte, negative bool, millionths uint64) []byte {
	if negative {
		dst = append(dst, '-')
	}
	return appendFraction(appendSmallUint(dst, millionths/1e6), millionths%1e6)
}

// appendFraction appends a decimal point and one to six digits.
func appendFraction(dst []byte, millionths uint64) []byte {
	fraction := unpackDigits(millionths) >> 16
	digits := (bits.Len64(fraction|1) + 7) >> 3
	return appendWord(dst, (fraction|asciiZeros)<<8|'.', 1+digits)
}

// The range of the years 1 to 9999, in days since the Unix epoch.
const minDay, maxDay = -719162, 2932896

func appendDate(dst []byte, day int64) []byte {
	timestamp := time.Unix(day*secondsPerDay, 0).UTC()
	if day < minDay || day > maxDay {
		return timestamp.AppendFormat(dst, time.DateOnly)
	}
	y, m, d := timestamp.Date()
	w := splitPairs(uint64(y)/100|uint64(y)%100<<16|uint64(m)<<32|uint64(d)<<48) | asciiZeros
	dst = appendWord(dst, w&0xFFFFFFFF|'-'<<32|w>>32&0xFFFF<<40|'-'<<56, 8)
	return append(dst, byte(w>>48), byte(w>>56))
}

func appendTimestamp(dst []byte, valueType schema.Type, value int64) []byte {
	timestamp := valueType.Time(value)
	secondsSinceMin := uint64(timestamp.Unix() - minDay*secondsPerDay)
	day := int64(secondsSinceMin/secondsPerDay) + minDay
	second := secondsSinceMin % secondsPerDay
	nanos := uint64(timestamp.Nanosecond())
	if day > maxDay || nanos%1000 != 0 {
		return timestamp.AppendFormat(dst, time.RFC3339Nano)
	}
	w := splitPairs(second/3600|second/60%60<<16|second%60<<32) | asciiZeros
	dst = append(appendDate(dst, day), 'T')
	dst = appendWord(dst, w&0xFFFF|':'<<16|w>>16&0xFFFF<<24|':'<<40|w>>32<<48, 8)
	if nanos != 0 {
		dst = appendFraction(dst, nanos/1000)
	}
	return append(dst, 'Z')
}
