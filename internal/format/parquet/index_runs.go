package parquet

import (
	"encoding/binary"
	"math/bits"

	"github.com/parquet-go/parquet-go/encoding/rle"
)

// indexGroupSize is the number of indices in a bit-packed group, and the minimum run length.
const indexGroupSize = 8

// appendIndices appends indices in the hybrid encoding. The library alone truncates each run to
// whole groups, which makes sorted columns up to twice as large.
func (s *scratch) appendIndices(dst []byte, indices []uint16, width int) (_ []byte, err error) {
	packer := rle.Encoding{BitWidth: width}
	for len(indices) > 0 {
		start, end := findNextRun(indices)
		if start > 0 {
			if s.encoded, err = packer.EncodeInt32(s.encoded, s.widenIndices(indices[:start])); err != nil {
				return nil, err
			}
			dst = append(dst, s.encoded...)
		}
		if end > start {
			dst = binary.LittleEndian.AppendUint16(binary.AppendUvarint(dst, uint64(end-start)<<1), indices[start])
			dst = dst[:len(dst)-int(boolToBit(width <= 8))]
		}
		indices = indices[end:]
	}
	return dst, nil
}

// findNextRun returns the range of the first run that starts with a whole group of equal indices.
// If there is none, both results are len(indices).
func findNextRun(indices []uint16) (start, end int) {
	for ; start+indexGroupSize <= len(indices); start += indexGroupSize {
		group := indices[start : start+indexGroupSize]
		first := loadFourIndices(group)
		if (first^loadFourIndices(group[4:]))|(first^bits.RotateLeft64(first, 16)) != 0 {
			continue
		}
		for end = start + indexGroupSize; end+4 <= len(indices) && loadFourIndices(indices[end:]) == first; {
			end += 4
		}
		for end < len(indices) && indices[end] == group[0] {
			end++
		}
		return start, end
	}
	return len(indices), len(indices)
}

func loadFourIndices(indices []uint16) uint64 {
	_ = indices[3]
	return uint64(indices[0]) | uint64(indices[1])<<16 | uint64(indices[2])<<32 | uint64(indices[3])<<48
}
