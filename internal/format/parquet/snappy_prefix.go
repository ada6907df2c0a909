package parquet

import (
	"encoding/binary"
	"math/bits"
)

const (
	maxKeyLength = 16
	// maxCommonPrefix leaves space in a comparison for the length prefix and two bytes of the key.
	maxCommonPrefix = compareBytes - 4 - 2
)

// valueKeys selects the bytes of a value that are hashed to find a similar earlier value.
type valueKeys struct {
	// The key follows a prefix that most values share, such as the host of a URL. An empty key finds
	// the last value of the same length, which suits sorted values.
	commonPrefix, keyLength uint32
	// A non-empty suffix has its own candidate.
	suffixLength uint32
}

// measureCommonPrefix returns the length of the common prefix of the first values of a page.
func measureCommonPrefix(values []byte) uint32 {
	var prefix []byte
	for i := 0; i < 16 && len(values) > 0; i++ {
		size := 4 + int(binary.LittleEndian.Uint32(values))
		if i == 0 {
			prefix = values[4:size]
		}
		prefix, values = getCommonPrefix(prefix, values[4:size]), values[size:]
	}
	return uint32(min(len(prefix), maxCommonPrefix))
}

// compressValues encodes a PLAIN page of short strings, such as IDs, timestamps and numbers, as a
// Snappy block. page has batch.Padding, and its values begin at start.
func (m *snappyEncoder) compressValues(dst, page []byte, start int, keys valueKeys, kernels *snappyKernels) []byte {
	dst = m.begin(dst, page)
	for start+compareBytes <= len(page) {
		count, next := m.findValueCandidates(page, uint32(start), keys)
		dst, start = kernels.encode(m, dst, page, count), next
	}
	return appendLiteral(dst, page[m.encodedEnd:])
}

func (m *snappyEncoder) findValueCandidates(page []byte, offset uint32, keys valueKeys) (count, next int) {
	const mixer = 0x9e3779b97f4a7c15
	from, last, skip := getPointer(page), uint32(len(page)-compareBytes), 4+keys.commonPrefix
	// The expected match must extend to the anchor.
	backtrack := anchorOffset - min(skip+keys.keyLength, anchorOffset)
	for count < maxCandidates-1 && offset <= last {
		size := 4 + uint32(loadUint64(from, offset))
		masks := &prefixMasks[min(size-skip, keys.keyLength, maxKeyLength)]
		key := loadUint64(from, offset+skip)&masks[0] ^ bits.RotateLeft64(loadUint64(from, offset+skip+8)&masks[1], 29) + uint64(size)<<56
		m.addCandidate(count, max(offset, backtrack)-backtrack, key*mixer)
		count++
		offset += size
		if keys.suffixLength > 0 && offset <= last && offset >= keys.suffixLength+anchorOffset {
			m.addCandidate(count, offset-keys.suffixLength-anchorOffset, loadUint64(from, offset-8)>>((64-8*keys.suffixLength)&63)*mixer)
			count++
		}
	}
	return count, int(offset)
}
