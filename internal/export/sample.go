package export

import "math/rand/v2"

// sampler draws a uniform sample from a stream with a known row count, in constant memory
// (Vitter's Algorithm A). A copy selects the same rows as the original.
type sampler struct {
	random rand.PCG
	// neededRows are still to be selected from the remainingRows that follow the skipped
	// rows.
	neededRows, remainingRows int64
	skipCount                 int64 // rows to skip before the next selected row
}

func newSampler(sampleSize, total int64, seed uint64) sampler {
	s := sampler{neededRows: min(sampleSize, total), remainingRows: total}
	s.random.Seed(seed, 0x9e3779b97f4a7c15)
	s.drawSkipCount()
	return s
}

// drawSkipCount uses only floating-point operations that round identically on all
// platforms.
func (s *sampler) drawSkipCount() {
	s.skipCount = 0
	if s.neededRows == 0 {
		return
	}
	threshold := float64(s.random.Uint64()>>11) / (1 << 53)
	for skipProbability := 1.0; ; s.skipCount, s.remainingRows = s.skipCount+1, s.remainingRows-1 {
		skipProbability *= float64(s.remainingRows-s.neededRows) / float64(s.remainingRows)
		if skipProbability <= threshold {
			return
		}
	}
}

// advance consumes the given number of rows, and calls onSelect with the index of each
// selected row.
func (s *sampler) advance(rows int64, onSelect func(index int64)) {
	offset := int64(0)
	for s.neededRows > 0 && s.skipCount < rows-offset {
		offset += s.skipCount
		onSelect(offset)
		offset++
		s.neededRows--
		s.remainingRows--
		s.drawSkipCount()
	}
	s.skipCount -= rows - offset
}
