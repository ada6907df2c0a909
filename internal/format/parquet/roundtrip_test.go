package parquet

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/test/long"
)

func TestRoundTrip(t *testing.T) {
	fields := newAllTypeFields(t)
	for seed := range long.Select[uint64](4, 12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			encoder := Output.NewEncoder(format.EncoderOptions{
				Compression: []string{"snappy", "zstd", "", "gzip", "snappy", "none"}[seed%6],
				Memory:      []int{0, 1, 200 << 10, 2 << 20, 0}[seed%5],
			})
			for range 2 {
				var batches []*batch.Batch
				for range 1 + random.IntN(4) {
					batches = append(batches, newRandomBatch(random, fields, 1+random.IntN(1<<random.IntN(15))))
				}
				file, expected := encodeWith(t, encoder, fields, batches...), collectCells(batches...)
				assertCells(t, readWithLibrary(t, file), expected)
				assertSummary(t, file, expected)

				var decoded, readBack cells
				_, err := decode(file, format.Range{}, decoded.add)
				requireNoError(t, err)
				assertCells(t, decoded, expected)
				requireNoError(t, Output.ReadPart(newSectionReader(file), fields, nil, readBack.add))
				assertCells(t, readBack, expected)
			}
		})
	}
}
