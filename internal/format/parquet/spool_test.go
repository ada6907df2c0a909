package parquet

import (
	"math/rand/v2"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
)

func TestSpool_PreservesValues(t *testing.T) {
	type nestedRow struct {
		ID   int64
		Tags []string
		Note *string
	}
	nested := make([]nestedRow, 9000)
	for i := range nested {
		if nested[i].ID = int64(i); i%3 > 0 {
			nested[i].Tags, nested[i].Note = []string{"a", "b"}[:i%3], new("n")
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for _, file := range [][]byte{
		encode(t, newRandomBatch(random, newAllTypeFields(t), 5000), newRandomBatch(random, newAllTypeFields(t), 4100)),
		encode(t, newRandomBatch(random, newNestedFields(t), 700)),
		encode(t, newListBatch(t, 3, 0, 9000, 1, 200_000, 2)),
		writeWithLibrary(t, 1, nested), writeWithLibrary(t, 2, nested), writeWithLibrary(t, 2, newEncodedRows(9000)),
	} {
		var expected, actual cells
		_, err := decode(file, format.Range{}, expected.add)
		requireNoError(t, err)
		footer, fileSchema, err := readSchema(newSectionReader(file), inputLimits)
		requireNoError(t, err)
		var d decoder
		d.groupReader.open(newSectionReader(file), footer, fileSchema, nil, inputLimits)
		d.groupReader.spoolThreshold = 0
		requireNoError(t, d.readGroups(footer, 0, len(footer.encodedGroups), func(b *batch.Batch) error {
			if chunk := &d.groupReader.chunks[0]; chunk.segments == nil || chunk.dictionaryBytes != nil {
				t.Fatal("rows are read from pages, expected spool segments")
			}
			requireNoError(t, validateBatch(b))
			return actual.add(b)
		}))
		assertCells(t, actual, expected)
	}
}
