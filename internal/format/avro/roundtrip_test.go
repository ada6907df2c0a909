package avro

import (
	"errors"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/twmb/avro/ocf"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/format/formattest"
	"github.com/millrace-io/millrace/internal/schema"
)

func TestDecode_RestoresAllTypesFromOutput(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		fields := formattest.NewFields(random, 10)
		if seed == 0 {
			fields = []schema.Field{{Name: "zero_bytes", Type: schema.Type{Kind: schema.Null}}}
		}
		expected := formattest.NewBatch(random, fields, 20)
		file := formattest.Encode(t, Output, expected)
		var actual []string
		_, err := sharedDecoder.Decode(&format.File{Random: file}, func(b *batch.Batch) error {
			actual = append(actual, formattest.FormatCells(b)...)
			return nil
		})
		requireNoError(t, err)
		formattest.RequireEqualCells(t, actual, formattest.FormatCells(expected))

		reader, err := ocf.NewReader(file)
		requireNoError(t, err)
		var record any
		for range expected.Rows {
			requireNoError(t, reader.Decode(&record))
		}
		if err := reader.Decode(&record); !errors.Is(err, io.EOF) {
			t.Errorf("seed %d: the library read %v after the last record", seed, err)
		}
		requireNoError(t, reader.Close())
	}
}
