package parquet

import (
	"encoding/binary"
	"math"
	"slices"
	"unsafe"

	"github.com/parquet-go/bitpack/unsafecast"
	meta "github.com/parquet-go/parquet-go/format"

	"github.com/millrace-io/millrace/internal/batch"
)

// valueBlock is a sequence of non-null values: spans of data, which has batch.Padding, or the bits
// of numbers.
type valueBlock struct {
	data    []byte
	spans   []batch.Span
	numbers []uint64
}

func sliceValues(column *batch.Column, start, end int) valueBlock {
	switch {
	case len(column.Spans) > 0:
		return valueBlock{data: column.Data, spans: column.Spans[start:end]}
	case len(column.Floats) > 0:
		return valueBlock{numbers: unsafecast.Slice[uint64](column.Floats[start:end])}
	default:
		return valueBlock{numbers: unsafecast.Slice[uint64](column.Ints[start:end])}
	}
}

func (v *valueBlock) len() int { return len(v.spans) + len(v.numbers) }

func (v *valueBlock) bytes(span batch.Span) []byte { return v.data[span.Start:][:span.Len] }

// dropNulls leaves out the values that nulls marks.
func (v *valueBlock) dropNulls(nulls []bool, s *scratch) {
	if len(v.spans) > 0 {
		v.spans = filterNulls(&s.spans, v.spans, nulls)
	} else {
		v.numbers = filterNulls(&s.numbers, v.numbers, nulls)
	}
}

func filterNulls[T any](dst *[blockRows]T, src []T, nulls []bool) []T {
	n := uint(0)
	for i, null := range nulls[:len(src)] {
		dst[n%blockRows] = src[i]
		n += boolToBit(!null)
	}
	return dst[:n]
}

// boolToBit compiles to branch-free code.
func boolToBit(set bool) uint {
	if set {
		return 1
	}
	return 0
}

// getPlainSize returns the size of v as appendPlain encodes it.
func (s columnType) getPlainSize(v *valueBlock) int {
	return v.len()*s.getFixedSize() + sumLengths(v.spans)
}

// appendPlain appends v in the PLAIN encoding, but with one byte per boolean. size must be at
// least getPlainSize(v).
func (s columnType) appendPlain(dst []byte, v *valueBlock, size int) []byte {
	dst = slices.Grow(dst, size+batch.Padding)
	switch s.physical {
	case meta.ByteArray:
		return appendByteArrays(dst, v)
	case meta.FixedLenByteArray:
		for _, span := range v.spans {
			dst = append(dst, v.bytes(span)...)
		}
	case meta.Boolean:
		for _, word := range v.numbers {
			dst = append(dst, byte(word))
		}
	case meta.Int32:
		for _, word := range v.numbers {
			dst = binary.LittleEndian.AppendUint32(dst, uint32(word))
		}
	case meta.Float:
		for _, word := range v.numbers {
			dst = binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(math.Float64frombits(word))))
		}
	default:
		for _, word := range v.numbers {
			dst = binary.LittleEndian.AppendUint64(dst, word)
		}
	}
	return dst
}

// appendByteArrays appends each value with a length prefix. dst must have the capacity, plus
// batch.Padding.
func appendByteArrays(dst []byte, v *valueBlock) []byte {
	from, to, offset := getPointer(v.data), getPointer(dst), len(dst)
	for _, span := range v.spans {
		binary.LittleEndian.PutUint32((*[4]byte)(unsafe.Add(to, offset))[:], span.Len)
		offset += 4
		if span.Len <= 32 {
			copy32(unsafe.Add(to, offset), unsafe.Add(from, span.Start))
		} else {
			copy(dst[offset:cap(dst)], v.bytes(span))
		}
		offset += int(span.Len)
	}
	return dst[:offset]
}

// getPointer returns the address of data, for loadUint64.
func getPointer(data []byte) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(data)) }

// loadUint64 reads a little-endian word without a bounds check, relying on batch.Padding.
func loadUint64(from unsafe.Pointer, offset uint32) uint64 {
	return binary.LittleEndian.Uint64((*[8]byte)(unsafe.Add(from, offset))[:])
}

// copy32 copies in halves, as the compiler would call a function for the whole.
func copy32(to, from unsafe.Pointer) {
	*(*[16]byte)(to) = *(*[16]byte)(from)
	*(*[16]byte)(unsafe.Add(to, 16)) = *(*[16]byte)(unsafe.Add(from, 16))
}

// prefixMasks[n] selects the first n bytes, up to 16, of two little-endian words.
var prefixMasks = func() (masks [17][2]uint64) {
	for n := range masks {
		masks[n] = [2]uint64{1<<(8*n) - 1, 1<<(8*max(n-8, 0)) - 1}
	}
	return masks
}()

// loadPrefix returns the first 16 bytes of a value, padded with zeros.
func loadPrefix(from unsafe.Pointer, span batch.Span) (first, second uint64) {
	masks := &prefixMasks[min(span.Len, 16)]
	return loadUint64(from, span.Start) & masks[0], loadUint64(from, span.Start+8) & masks[1]
}
