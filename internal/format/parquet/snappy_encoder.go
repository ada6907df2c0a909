package parquet

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/millrace-io/millrace/internal/batch"
)

const (
	// A candidate compares compareBytes bytes from its position. The match is the run of equal bytes
	// around the anchor, which is anchorOffset bytes after the position.
	anchorOffset = 8
	compareBytes = 32

	maxCandidates = 1024
	// candidateCapacity lets a kernel write beyond the last candidate.
	candidateCapacity = maxCandidates + 16
	matchTableBits    = 14

	tagCopy1 = 1
	tagCopy2 = 2
	// maxShortLiteral is the longest literal whose length fits in its tag.
	maxShortLiteral = 60
)

// snappyEncoder encodes Snappy blocks without searching every offset. The structure of the page
// determines where matches can start, and each such position has one candidate. With
// s2.EncodeSnappy instead, a run on prose takes up to 1.31 times as long; see docs/performance.md.
type snappyEncoder struct {
	// table maps a hash to the low 16 bits of the last position that had it.
	table                     [1 << matchTableBits]uint16
	positions, distances      [candidateCapacity]uint32
	equalMasks, literalStarts [candidateCapacity]uint32 //nolint:unused // The assembly uses them.
	encodedEnd                int                       // bytes of the page that are encoded
}

type snappyKernels struct {
	// findWordCandidates adds a candidate for each word whose position is in the whole blocks of
	// [start, end).
	findWordCandidates func(m *snappyEncoder, page unsafe.Pointer, start, end int) (count int)
	// encode appends a copy for each matching candidate, preceded by its literal.
	encode func(m *snappyEncoder, dst, page []byte, count int) []byte
}

var (
	portableKernels = &snappyKernels{findWordCandidatesPortable, encodePortable}
	fastestKernels  = chooseKernels()
)

func (m *snappyEncoder) begin(dst, page []byte) []byte {
	clear(m.table[:])
	m.encodedEnd = 0
	return binary.AppendUvarint(slices.Grow(dst[:0], len(page)+len(page)/4+2*batch.Padding), uint64(len(page)))
}

// addCandidate pairs position with the last position that had the same hash. Any distance within
// the page is safe to dereference.
func (m *snappyEncoder) addCandidate(i int, position uint32, hash uint64) {
	slot := &m.table[hash>>(64-matchTableBits)]
	m.positions[uint(i)%maxCandidates], m.distances[uint(i)%maxCandidates] = position, min(uint32(uint16(position)-*slot), position)
	*slot = uint16(position)
}

func encodePortable(m *snappyEncoder, dst, page []byte, count int) []byte {
	from, encodedEnd := getPointer(page), m.encodedEnd
	for i, position := range m.positions[:count] {
		distance := int(m.distances[i])
		current, previous := unsafe.Add(from, position), unsafe.Add(from, int(position)-distance)
		end := int(position) + anchorOffset + countEqualBytes(unsafe.Add(current, anchorOffset), unsafe.Add(previous, anchorOffset))
		start := max(int(position)+anchorOffset-bits.LeadingZeros64(loadUint64(current, 0)^loadUint64(previous, 0))>>3, encodedEnd)
		if end-start < 4 || distance == 0 {
			continue
		}
		if literal := start - encodedEnd; literal > 32 {
			dst = appendLiteral(dst, page[encodedEnd:start])
		} else {
			to := unsafe.Add(getPointer(dst), len(dst))
			*(*byte)(to) = byte(literal-1) << 2
			copy32(unsafe.Add(to, 1), unsafe.Add(from, encodedEnd))
			dst = dst[:len(dst)+literal+int(boolToBit(literal > 0))]
		}
		dst, encodedEnd = appendCopy(dst, end-start, distance), end
	}
	m.encodedEnd = encodedEnd
	return dst
}

// countEqualBytes returns the length, up to 24, of the common prefix of a and b.
func countEqualBytes(a, b unsafe.Pointer) int {
	first := bits.TrailingZeros64(loadUint64(a, 0) ^ loadUint64(b, 0))
	second := bits.TrailingZeros64(loadUint64(a, 8) ^ loadUint64(b, 8))
	third := bits.TrailingZeros64(loadUint64(a, 16) ^ loadUint64(b, 16))
	return (first + (second+third&-(second>>6))&-(first>>6)) >> 3
}

// appendLiteral appends data as a Snappy literal.
func appendLiteral(dst, data []byte) []byte {
	switch n := len(data); {
	case n == 0:
	case n <= maxShortLiteral:
		dst = append(dst, byte(n-1)<<2)
	case n <= 256:
		dst = append(dst, 60<<2, byte(n-1))
	default:
		dst = binary.LittleEndian.AppendUint32(append(dst, 63<<2), uint32(n-1))
	}
	return append(dst, data...)
}

// appendCopy has no branch, because the form that fits is hard to predict.
func appendCopy(dst []byte, length, distance int) []byte {
	short := int(boolToBit((length-4)|distance>>8 < 8))
	tag := (length-1)<<2 + tagCopy2 + (distance>>8<<5-3<<2-tagCopy2+tagCopy1)&-short
	return binary.LittleEndian.AppendUint32(dst, uint32(tag|distance<<8))[:len(dst)+3-short]
}
