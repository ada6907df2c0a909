package parquet

import (
	"bytes"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/test/long"
)

func TestConcatenate_ReordersColumnsAndFillsNulls(t *testing.T) {
	fields := newAllTypeFields(t)
	for seed := range long.Select[uint64](2, 6) {
		random := rand.New(rand.NewPCG(seed, 6))
		var files []*io.SectionReader
		var expected cells
		for part := range 4 {
			fileFields := fields
			if part > 0 {
				fileFields = nil
				for _, i := range random.Perm(len(fields))[:1+random.IntN(len(fields))] {
					fileFields = append(fileFields, fields[i])
				}
			}
			b := newRandomBatch(random, fileFields, random.IntN(3000)*(part^2))
			encoder := Output.NewEncoder(format.EncoderOptions{Compression: Output.Compressions[seed%4], Memory: 300 << 10})
			files = append(files, newSectionReader(encodeWith(t, encoder, fileFields, b)))
			requireNoError(t, expected.add(batch.NewAligner(fields).Align(b)))
		}
		var concatenated bytes.Buffer
		requireNoError(t, Output.Concatenate(&concatenated, fields, files))
		assertCells(t, readWithLibrary(t, concatenated.Bytes()), expected)
		assertSummary(t, concatenated.Bytes(), expected)
		var actual cells
		requireNoError(t, Output.ReadPart(newSectionReader(concatenated.Bytes()), fields, nil, actual.add))
		assertCells(t, actual, expected)
	}
}

func TestConcatenate_SingleFileIsUnchanged(t *testing.T) {
	b := newRandomBatch(rand.New(rand.NewPCG(7, 7)), newAllTypeFields(t), 5000)
	file := encode(t, b)
	var concatenated bytes.Buffer
	requireNoError(t, Output.Concatenate(&concatenated, b.Fields, []*io.SectionReader{newSectionReader(file)}))
	if !bytes.Equal(concatenated.Bytes(), file) {
		t.Fatal("the file changed")
	}
}

func TestConcatenate_RejectsMissingOrRetypedColumn(t *testing.T) {
	file := encode(t, newStringBatch(1, 2, func(int, int) string { return "1" }))
	for _, fields := range [][]schema.Field{parseFields(t, "c0:string"), parseFields(t, "c0:string", "c1:int")} {
		err := Output.Concatenate(io.Discard, fields, []*io.SectionReader{newSectionReader(file)})
		if err == nil || !strings.Contains(err.Error(), `"c1"`) {
			t.Errorf("%v: actual %v", fields, err)
		}
	}
}
