package parquet

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestBounds_StringsWithCommonPrefix(t *testing.T) {
	random := rand.New(rand.NewPCG(13, 13))
	for range 500 {
		prefix := bytes.Repeat([]byte{1}, random.IntN(maxBoundBytes+20))
		var all [][]byte
		var seen bounds
		for range 1 + random.IntN(4) {
			block := make([][]byte, 1+random.IntN(50))
			for i := range block {
				if block[i] = slices.Clone(prefix); random.IntN(100) == 0 {
					block[i] = block[i][:random.IntN(len(prefix)+1)]
				}
				for range random.IntN(24) {
					block[i] = append(block[i], byte(random.IntN(12)/5))
				}
			}
			seen.updateStrings(newStringValues(block))
			seen.hasValues, all = true, append(all, block...)
		}
		low, high := slices.MinFunc(all, bytes.Compare), slices.MaxFunc(all, bytes.Compare)
		low, high = low[:min(len(low), maxBoundBytes+1)], high[:min(len(high), maxBoundBytes+1)]
		if !bytes.Equal(seen.minBytes, low) || !bytes.Equal(seen.maxBytes, high) {
			t.Fatalf("the bounds are %x and %x, expected %x and %x", seen.minBytes, seen.maxBytes, low, high)
		}
	}
}
