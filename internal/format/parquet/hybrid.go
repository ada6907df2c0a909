package parquet

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/parquet-go/bitpack"
)

var errTruncatedPage = errors.New("page contains fewer values than its header declares")

// hybridReader incrementally decodes the RLE/bit-packed hybrid encoding, so memory use does not
// depend on the declared run length.
type hybridReader struct {
	data         []byte // with batch.Padding
	bitWidth     uint
	runLength    int // remaining repetitions of value
	value        int32
	packedGroups int // remaining groups of eight bit-packed values
	buffer       [8]int32
	buffered     int // unread values at the end of buffer
}

func (r *hybridReader) readRunHeader() error {
	header, n := binary.Uvarint(r.data)
	if n <= 0 || header>>1 > math.MaxInt32 || r.bitWidth > 32 {
		return errTruncatedPage
	}
	r.data = r.data[n:]
	if header&1 == 1 {
		r.packedGroups = int(header >> 1)
		return nil
	}
	size := bitpack.ByteCount(r.bitWidth)
	if size > len(r.data) {
		return errTruncatedPage
	}
	r.runLength, r.value = int(header>>1), int32(binary.LittleEndian.Uint64(r.data[:8])&(1<<(8*size)-1))
	r.data = r.data[size:]
	return nil
}

// skipRun skips the next n values if they are all in one run of value, and reports whether it did.
func (r *hybridReader) skipRun(n int, value int32) bool {
	if r.runLength+r.packedGroups+r.buffered == 0 && r.readRunHeader() != nil || r.runLength < n || r.value != value {
		return false
	}
	r.runLength -= n
	return true
}

func (r *hybridReader) read(dst []int32) (err error) {
	var n int
	for ; len(dst) > 0 && err == nil; dst = dst[n:] {
		switch {
		case r.buffered > 0:
			n = copy(dst, r.buffer[len(r.buffer)-r.buffered:])
			r.buffered -= n
		case r.runLength > 0:
			n = min(r.runLength, len(dst))
			fill(dst[:n], r.value)
			r.runLength -= n
		case r.packedGroups > 0 && len(dst) >= len(r.buffer):
			n = 8 * min(r.packedGroups, len(dst)/8)
			err = r.unpack(dst[:n])
		case r.packedGroups > 0:
			n, err = 0, r.fillBuffer()
		default:
			n, err = 0, r.readRunHeader()
		}
	}
	return err
}

// fillBuffer unpacks one group. Some writers omit the padding of the last group.
func (r *hybridReader) fillBuffer() error {
	r.buffered = len(r.buffer)
	if r.bitWidth > 0 {
		r.buffered = min(r.buffered, 8*len(r.data)/int(r.bitWidth))
	}
	if r.buffered == 0 {
		return errTruncatedPage
	}
	return r.unpack(r.buffer[len(r.buffer)-r.buffered:])
}

func (r *hybridReader) unpack(dst []int32) error {
	size := bitpack.ByteCount(r.bitWidth * uint(len(dst)))
	if size > len(r.data) {
		return errTruncatedPage
	}
	if r.bitWidth == 0 {
		clear(dst)
	} else {
		bitpack.Unpack(dst, r.data[:size+bitpack.PaddingInt32], r.bitWidth)
	}
	r.data, r.packedGroups = r.data[size:], r.packedGroups-(len(dst)+7)/8
	return nil
}

// countEqual counts how many of the next n values equal value, without advancing r.
func (r hybridReader) countEqual(n int, value int32, buffer []int32) (int, error) {
	if r.skipRun(n, value) {
		return n, nil
	}
	count := uint(0)
	for ; n > 0; n -= len(buffer) {
		buffer = buffer[:min(n, len(buffer))]
		if err := r.read(buffer); err != nil {
			return 0, err
		}
		for _, number := range buffer {
			count += boolToBit(number == value)
		}
	}
	return int(count), nil
}

func fill[T any](dst []T, value T) {
	for i := range dst {
		dst[i] = value
	}
}
