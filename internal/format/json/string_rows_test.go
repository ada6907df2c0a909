package json

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
)

func TestEncode_KernelMatchesScalar(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 40 {
		rows := &batch.Batch{Rows: 1 + random.IntN(3000)}
		for range 1 + random.IntN(5) {
			var column batch.Column
			for range rows.Rows {
				value := []byte(strings.Repeat("aé ~\x7f", random.IntN(1+round)))
				if random.IntN(10) == 0 {
					value = append(append(value, "\"\\\x00\x1f\n"[random.IntN(5)]), "tail"[:random.IntN(5)]...)
				}
				column.AppendBytes(value)
			}
			for row, span := range column.Spans {
				if span.Len == 0 && round%2 == 0 && random.IntN(2) == 0 {
					column.SetNull(row)
				}
			}
			name := strings.Repeat("k", len(rows.Fields)*20+1)
			rows.Fields = append(rows.Fields, schema.Field{Name: name})
			rows.Columns = append(rows.Columns, column)
		}
		var whole, single bytes.Buffer
		fast := Array.NewEncoder(format.EncoderOptions{})
		slow := Array.NewEncoder(format.EncoderOptions{}).(*encoder)
		err := errors.Join(fast.Begin(&whole, rows.Fields), fast.Append(rows), fast.End(), slow.Begin(&single, rows.Fields))
		for row := range rows.Rows {
			requireNoError(t, slow.appendRow(rows, row))
			slow.rows++
		}
		if err = errors.Join(err, slow.End()); err != nil || !bytes.Equal(whole.Bytes(), single.Bytes()) {
			t.Fatalf("round %d differs: %v", round, err)
		}
	}
}
