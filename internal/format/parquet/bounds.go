package parquet

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"unicode/utf8"
	"unsafe"

	"github.com/parquet-go/bitpack/unsafecast"
	meta "github.com/parquet-go/parquet-go/format"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
)

const (
	// maxBoundBytes is the length at which a minimum or maximum is truncated.
	maxBoundBytes = 64
	// minSkippedPrefix is the common prefix length at which a sortKey no longer distinguishes values.
	minSkippedPrefix = 13
)

// bounds tracks the minimum and maximum of a column's values.
type bounds struct {
	hasValues          bool
	minInt, maxInt     int64
	minFloat, maxFloat float64 // NaN if any value was NaN
	minBytes, maxBytes []byte  // a length of maxBoundBytes+1 indicates truncation
}

func (b *bounds) update(dataType columnType, v *valueBlock) {
	if v.len() == 0 {
		return
	}
	switch {
	case dataType.UsesSpans() && dataType.Kind == schema.Decimal:
		b.updateDecimals(v)
	case dataType.UsesSpans():
		b.updateStrings(v)
	case dataType.Kind == schema.Float:
		b.minFloat, b.maxFloat = extendRange(b.hasValues, b.minFloat, b.maxFloat, unsafecast.Slice[float64](v.numbers))
	case dataType.Unsigned:
		low, high := extendRange(b.hasValues, uint64(b.minInt), uint64(b.maxInt), v.numbers)
		b.minInt, b.maxInt = int64(low), int64(high)
	default:
		b.minInt, b.maxInt = extendRange(b.hasValues, b.minInt, b.maxInt, unsafecast.Slice[int64](v.numbers))
	}
	b.hasValues = true
}

func extendRange[T int64 | uint64 | float64](seen bool, low, high T, numbers []T) (T, T) {
	if !seen {
		low, high = numbers[0], numbers[0]
	}
	for _, number := range numbers {
		if inside := number >= low && number <= high; !inside { // true of NaN too
			low, high = min(low, number), max(high, number)
		}
	}
	return low, high
}

func (b *bounds) updateDecimals(v *valueBlock) {
	less := func(a, b []byte) bool {
		return int8(a[0]) < int8(b[0]) || a[0] == b[0] && bytes.Compare(a, b) < 0
	}
	for _, span := range v.spans {
		value := v.bytes(span)
		if !b.hasValues || less(value, b.minBytes) {
			b.minBytes = append(b.minBytes[:0], value...)
		}
		if !b.hasValues || less(b.maxBytes, value) {
			b.maxBytes = append(b.maxBytes[:0], value...)
		}
		b.hasValues = true
	}
}

// sortKey orders strings by their first 16 bytes.
type sortKey struct{ high, low uint64 }

func newSortKey(text []byte) sortKey {
	var padded [16]byte
	copy(padded[:], text)
	return sortKey{binary.BigEndian.Uint64(padded[:]), binary.BigEndian.Uint64(padded[8:])}
}

func loadSortKey(from unsafe.Pointer, span batch.Span) sortKey {
	first, second := loadPrefix(from, span)
	return sortKey{bits.ReverseBytes64(first), bits.ReverseBytes64(second)}
}

// lessBit returns 1 if r is less than other, and 0 otherwise.
func (r sortKey) lessBit(other sortKey) uint64 {
	_, borrow := bits.Sub64(r.low, other.low, 0)
	_, borrow = bits.Sub64(r.high, other.high, borrow)
	return borrow
}

func (b *bounds) updateStrings(v *valueBlock) {
	low, high := b.minBytes, b.maxBytes
	if !b.hasValues {
		low, high = v.bytes(v.spans[0]), v.bytes(v.spans[0])
	}
	// Checking the last value first avoids updating a bound for every value of sorted input.
	if last := v.bytes(v.spans[len(v.spans)-1]); bytes.Compare(last, high) > 0 {
		high = last
	} else if bytes.Compare(last, low) < 0 {
		low = last
	}
	spans := v.spans
	if prefix := getCommonPrefix(low, high); len(prefix) >= minSkippedPrefix {
		spans, low, high = extendAfterPrefix(v, prefix, low, high)
	}
	lowKey, highKey := newSortKey(low), newSortKey(high)
	for ; ; spans = spans[1:] {
		skipped, next := skipBetween(v.data, spans, lowKey, highKey)
		if spans = spans[skipped:]; len(spans) == 0 {
			break
		}
		value := v.bytes(spans[0])
		if highKey.lessBit(next) == 1 || next == highKey && bytes.Compare(value, high) > 0 {
			high, highKey = value, next
		} else if next.lessBit(lowKey) == 1 || next == lowKey && bytes.Compare(value, low) < 0 {
			low, lowKey = value, next
		}
	}
	b.minBytes = append(b.minBytes[:0], low[:min(len(low), maxBoundBytes+1)]...)
	b.maxBytes = append(b.maxBytes[:0], high[:min(len(high), maxBoundBytes+1)]...)
}

func getCommonPrefix(a, b []byte) []byte {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return a[:n]
}

// extendAfterPrefix compares values by the bytes after prefix, because sort keys that include it
// would be equal. It returns the spans from the first value that lacks prefix, and the new bounds.
func extendAfterPrefix(v *valueBlock, prefix, low, high []byte) (_ []batch.Span, _, _ []byte) {
	from, skip := getPointer(v.data), uint32(len(prefix))
	lowKey, highKey := newSortKey(low[skip:]), newSortKey(high[skip:])
	for i, span := range v.spans {
		value := v.bytes(span)
		if !bytes.HasPrefix(value, prefix) {
			return v.spans[i:], low, high
		}
		switch next := loadSortKey(from, batch.Span{Start: span.Start + skip, Len: span.Len - skip}); {
		case lowKey.lessBit(next)&next.lessBit(highKey) == 1:
		case bytes.Compare(value, high) > 0:
			high, highKey = value, next
		case bytes.Compare(value, low) < 0:
			low, lowKey = value, next
		}
	}
	return nil, low, high
}

// skipBetween counts the leading values whose sort keys are strictly between low and high, and
// returns the key of the next value.
func skipBetween(data []byte, spans []batch.Span, low, high sortKey) (int, sortKey) {
	from := getPointer(data)
	for i, span := range spans {
		value := loadSortKey(from, span)
		if low.lessBit(value)&value.lessBit(high) == 0 {
			return i, value
		}
	}
	return len(spans), sortKey{}
}

// encodeStatistics returns the bounds in footer encoding, or nils. b must not be updated
// afterwards. A chunk with a NaN has no bounds: readers disagree on how NaN sorts, and some would
// wrongly skip the chunk.
func (b *bounds) encodeStatistics(dataType columnType) (low, high []byte) {
	if !b.hasValues || dataType.Kind == schema.Float && math.IsNaN(b.minFloat) {
		return nil, nil
	}
	switch dataType.physical {
	case meta.ByteArray:
		return truncateBounds(b.minBytes, b.maxBytes, dataType.Kind != schema.Binary)
	case meta.FixedLenByteArray:
		if dataType.getByteLength() > maxBoundBytes { // A truncated bound would not be a value of the type.
			return nil, nil
		}
		return b.minBytes, b.maxBytes
	case meta.Float, meta.Double:
		// The specification requires a zero bound to cover both -0 and +0.
		if b.minFloat == 0 {
			b.minFloat = math.Copysign(0, -1)
		}
		if b.maxFloat == 0 {
			b.maxFloat = 0
		}
		b.minInt, b.maxInt = int64(math.Float64bits(b.minFloat)), int64(math.Float64bits(b.maxFloat))
		if dataType.physical == meta.Float {
			b.minInt, b.maxInt = int64(math.Float32bits(float32(b.minFloat))), int64(math.Float32bits(float32(b.maxFloat)))
		}
	}
	b.minBytes = binary.LittleEndian.AppendUint64(b.minBytes[:0], uint64(b.minInt))[:dataType.getFixedSize()]
	b.maxBytes = binary.LittleEndian.AppendUint64(b.maxBytes[:0], uint64(b.maxInt))[:dataType.getFixedSize()]
	return b.minBytes, b.maxBytes
}

// truncateBounds shortens long bounds so that they still enclose every value, and strings remain
// valid UTF-8.
func truncateBounds(low, high []byte, text bool) ([]byte, []byte) {
	truncate := func(bound []byte) []byte {
		if len(bound) == 0 {
			return []byte{} // nil would be left out of the footer
		}
		n := min(len(bound), maxBoundBytes)
		for text && n > 0 && n < len(bound) && !utf8.RuneStart(bound[n]) {
			n--
		}
		return bound[:n]
	}
	if len(high) <= maxBoundBytes {
		return truncate(low), truncate(high)
	}
	for high = truncate(high); len(high) > 0; {
		last, size := rune(high[len(high)-1]), 1
		if text {
			last, size = utf8.DecodeLastRune(high)
		}
		high = high[:len(high)-size]
		if text && utf8.ValidRune(last+1) {
			return truncate(low), utf8.AppendRune(high, last+1)
		}
		if !text && last < math.MaxUint8 {
			return truncate(low), append(high, byte(last+1))
		}
	}
	return nil, nil
}
