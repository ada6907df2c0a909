package parquet

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/klauspost/compress/snappy"

	"github.com/millrace-io/millrace/internal/batch"
)

const snappyWindow = 64 << 10

func assertWordsRoundTrip(t *testing.T, page []byte) (size int) {
	t.Helper()
	page = slices.Grow(slices.Clone(page), batch.Padding)
	var m snappyEncoder
	fast := m.compressWords(nil, page, fastestKernels)
	if !bytes.Equal(fast, m.compressWords(nil, page, portableKernels)) {
		t.Fatalf("the kernels differ on %d bytes", len(page))
	}
	if back, err := snappy.DecodeStrict(nil, fast); err != nil || !bytes.Equal(back, page) {
		t.Fatalf("%d bytes do not round-trip: %v", len(page), err)
	}
	return len(fast)
}

func generateProse(random *rand.Rand, size, vocabulary, maxWordLength int) []byte {
	words := make([][]byte, vocabulary)
	for i := range words {
		for range random.IntN(maxWordLength) {
			words[i] = append(words[i], byte(0x21+random.IntN(0xdf)))
		}
		words[i] = append(words[i], " \x00\n"[random.IntN(9)/7*random.IntN(3)])
	}
	var page []byte
	for len(page) < size {
		page = append(page, words[random.IntN(1+random.IntN(vocabulary))]...)
	}
	return page[:size]
}

func TestCompressWords_RoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for size := range 300 {
		assertWordsRoundTrip(t, generateProse(random, size, 5, 8))
	}
	for _, vocabulary := range []int{1, 3, 200, 20_000} {
		for _, maxWordLength := range []int{2, 12, 70, 600} {
			assertWordsRoundTrip(t, generateProse(random, 200_000, vocabulary, maxWordLength))
		}
	}
	// The maximum number of words per wordBatchBytes, and no words.
	assertWordsRoundTrip(t, bytes.Repeat([]byte("a b c d e f g "), 1000))
	assertWordsRoundTrip(t, bytes.Repeat([]byte(" "), 10_000))
	// A word that repeats exactly one window later exceeds the maximum distance.
	assertWordsRoundTrip(t, bytes.Repeat(append([]byte(" same word "), bytes.Repeat([]byte{'x'}, snappyWindow-11)...), 3))
	if size := assertWordsRoundTrip(t, generateProse(random, 100_000, 500, 16)); size > 50_000 {
		t.Errorf("prose shrank only to %d of 100,000 bytes", size)
	}
}

func FuzzWords(f *testing.F) {
	f.Add(generateProse(rand.New(rand.NewPCG(1, 1)), 500, 20, 9))
	f.Fuzz(func(t *testing.T, page []byte) { assertWordsRoundTrip(t, page) })
}
