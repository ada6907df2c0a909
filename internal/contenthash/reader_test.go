package contenthash

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/zeebo/xxh3"

	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/pkg/messages"
)

func computeReferenceHash(data []byte) (sum messages.Hash) {
	index := uint64(0)
	for block := range slices.Chunk(data, messages.HashBlockSize) {
		sum, index = sum.Plus(messages.Hash(xxh3.Hash128Seed(block, index))), index+1
	}
	return sum
}

func newReader(data []byte, size int64, part *messages.Range) *Reader {
	d := &Reader{}
	d.Reset(bytes.NewReader(data), size, part, func(int) {})
	return d
}

func randomBytes(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestReader_HashIndependentOfRangesAndReads(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		data := randomBytes(1 + random.IntN(5*messages.HashBlockSize))
		size := int64(len(data))
		var sum messages.Hash
		for from := int64(0); from < size; {
			to := min(size, from+1+random.Int64N(2*messages.HashBlockSize))
			d := newReader(data, size, &messages.Range{From: from, To: to})
			for range random.IntN(5) {
				_, _ = d.ReadAt(make([]byte, random.IntN(2*messages.HashBlockSize)), []int64{0, from, d.GetOffset(), random.Int64N(size)}[random.IntN(4)])
			}
			digest, err := d.Finish()
			if err != nil {
				t.Fatal(err)
			}
			sum, from = sum.Plus(digest.Content.Hash), to
		}
		if sum != computeReferenceHash(data) {
			t.Fatalf("%d bytes have the wrong hash", size)
		}
	}
}

func TestReaderCompare(t *testing.T) {
	for _, oldSize := range []int{0, 10, messages.HashBlockSize, messages.HashBlockSize + 10} {
		old := randomBytes(oldSize)
		prior := &messages.Content{Size: int64(oldSize), Hash: computeReferenceHash(old)}
		cases := map[messages.Comparison][][]byte{messages.Same: {old}, messages.Appended: {randomBytes(oldSize + 1), randomBytes(oldSize + 100_000)}}
		if oldSize > 0 {
			cases[messages.Rewritten] = [][]byte{old[:oldSize-1], append([]byte{^old[0]}, old[1:]...), append([]byte{0}, old...)}
		}
		for expected, versions := range cases {
			for _, data := range versions {
				for _, size := range []int64{int64(len(data)), storage.UnknownSize} {
					d := newReader(data, size, nil)
					actual, err := d.Compare(*prior)
					digest, contentErr := d.Finish()
					if actual != expected || errors.Join(err, contentErr) != nil || digest.Content.Hash != computeReferenceHash(data) || digest.Content.Size != int64(len(data)) {
						t.Errorf("%d then %d bytes (listed as %d): actual %s, expected %s; %+v, %v", oldSize, len(data), size, actual, expected, digest, err)
					}
				}
			}
		}
	}
}

func TestReader_FileShorterThanListed(t *testing.T) {
	if _, err := newReader(randomBytes(10), 11, nil).Finish(); !errors.Is(err, storage.ErrChanged) {
		t.Fatal(err)
	}
}
