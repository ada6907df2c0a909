package parquet

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/parquet-go/parquet-go/encoding/rle"
)

func TestAppendIndices_LibraryRoundTrip(t *testing.T) {
	random, s := rand.New(rand.NewPCG(9, 9)), new(scratch)
	for iteration := range 2000 {
		width, maxLength := 1+iteration%16, 1<<random.IntN(8)
		var indices []uint16
		for range random.IntN(60) {
			indices = append(indices, slices.Repeat([]uint16{uint16(random.IntN(1 << width))}, 1+random.IntN(maxLength))...)
		}
		encoded, err := s.appendIndices(nil, indices, width)
		requireNoError(t, err)
		decoded, err := (&rle.Encoding{BitWidth: width}).DecodeInt32(nil, encoded)
		if err != nil || !slices.Equal(decoded, s.widenIndices(indices)) {
			t.Fatalf("%v was decoded as %v: %v", indices, decoded, err)
		}
	}
}

func TestAppendIndices_KeepsWholeRuns(t *testing.T) {
	indices := slices.Concat(slices.Repeat([]uint16{1}, 13), slices.Repeat([]uint16{300}, 23), slices.Repeat([]uint16{2}, 8))
	actual, err := new(scratch).appendIndices(nil, indices, 9)
	if expected := []byte{13 << 1, 1, 0, 23 << 1, 44, 1, 8 << 1, 2, 0}; err != nil || !bytes.Equal(actual, expected) {
		t.Errorf("actual %v, %v", actual, err)
	}
}
