package parquet

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
)

// Successive dictionaries reuse the same memory, and some values are trimmed or set to null after
// their indices were assigned.
func TestEncoder_SourceIndicesDoNotChangeOutput(t *testing.T) {
	fields := []schema.Field{{Name: "a", Type: schema.Type{Kind: schema.String}}}
	encode := func(withIndices bool) []byte {
		var file bytes.Buffer
		random, encoder := rand.New(rand.NewPCG(1, 2)), newEncoder(format.EncoderOptions{Memory: 1 << 18})
		err := encoder.Begin(&file, fields)
		dictionary := &batch.Column{}
		for iteration := 0; iteration < 200 && err == nil; iteration++ {
			if iteration%5 == 0 {
				dictionary = &batch.Column{Data: dictionary.Data[:0]}
				for range 300 {
					dictionary.AppendBytes(fmt.Appendf(nil, "%0*d", 2+random.IntN(3)*9, random.IntN(400)))
				}
			}
			rows, column := make([]int32, 1+random.IntN(3000)), batch.Column{}
			for i := range rows {
				rows[i] = random.Int32N(300)
			}
			column.Take(dictionary, rows)
			for range iteration % 3 * 20 {
				if row := random.IntN(len(rows)); row%2 == 0 {
					column.SetNull(row)
				} else {
					column.Spans[row].Len /= 2
				}
			}
			if withIndices {
				column.Indices = batch.DictionaryIndices{Dictionary: dictionary, Rows: rows}
			}
			err = encoder.Append(&batch.Batch{Fields: fields, Columns: []batch.Column{column}, Rows: len(rows)})
		}
		if err != nil || encoder.End() != nil {
			t.Fatal("not encoded: ", err)
		}
		return file.Bytes()
	}
	if !bytes.Equal(encode(true), encode(false)) {
		t.Error("the files differ")
	}
}
