package export

import (
	"slices"
	"testing"
)

func drawSample(sampleSize, total int64, seed uint64, step int64) (selected []int64) {
	s := newSampler(sampleSize, total, seed)
	for offset := int64(0); offset < total; offset += step {
		s.advance(min(step, total-offset), func(index int64) { selected = append(selected, offset+index) })
	}
	return selected
}

func TestSampler_UniformOverSubsets(t *testing.T) {
	const draws, subsets = 70_000, 35 // 3 of 7
	seen := map[[3]int64]float64{}
	for seed := range uint64(draws) {
		selected := drawSample(3, 7, seed, 7)
		if len(selected) != 3 || !slices.Equal(selected, drawSample(3, 7, seed, 2)) {
			t.Fatalf("seed %d selected %v in one step and %v in steps of 2, expected the same 3 rows", seed, selected, drawSample(3, 7, seed, 2))
		}
		seen[[3]int64(selected)]++
	}
	chiSquared := 0.0
	for _, count := range seen {
		deviation := count - draws/subsets
		chiSquared += deviation * deviation / (draws / subsets)
	}
	if len(seen) != subsets || chiSquared > 65 { // The 99.9th percentile for 34 degrees of freedom.
		t.Errorf("%d subsets, with a chi squared of %.1f", len(seen), chiSquared)
	}
}
