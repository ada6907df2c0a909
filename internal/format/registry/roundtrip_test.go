package registry

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/format/csv"
	"github.com/millrace-io/millrace/internal/format/formattest"
	"github.com/millrace-io/millrace/internal/format/json"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform/cast"
)

// readCells reads a part, and casts the text of an untyped format to fields.
func readCells(t *testing.T, output format.Output, part *io.SectionReader, fields []schema.Field) (cells []string) {
	t.Helper()
	err := output.ReadPart(part, fields, nil, func(b *batch.Batch) error {
		typed := batch.Batch{Fields: fields, Columns: slices.Clone(b.Columns), Rows: b.Rows}
		for i, field := range fields {
			if b.Fields[i].Type == field.Type {
				continue
			} else if !output.Untyped {
				return fmt.Errorf("actual type %s, expected %s", b.Fields[i].Type, field.Type)
			}
			caster := cast.New(schema.Type{}, field.Type, cast.Syntax{FromJSON: output.Name != csv.Output.Name})
			var invalidRows []int32
			if typed.Columns[i], invalidRows = caster.Convert(&b.Columns[i]); len(invalidRows) > 0 {
				return fmt.Errorf("%s is not of type %s", caster.Text(int(invalidRows[0])), field.Type)
			}
		}
		cells = append(cells, formattest.FormatCells(&typed)...)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return cells
}

func TestOutputs_RoundTripAllTypes(t *testing.T) {
	for _, output := range Outputs() {
		t.Run(output.Name, func(t *testing.T) {
			for seed := range uint64(30) {
				random := rand.New(rand.NewPCG(seed, 0))
				fields := formattest.NewFields(random, 10)
				var parts []*io.SectionReader
				var expected []string
				for _, rowCount := range []int{15, 0, 1} {
					b := formattest.NewBatch(random, fields, rowCount)
					parts, expected = append(parts, formattest.Encode(t, output, b)), append(expected, formattest.FormatCells(b)...)
				}
				var joined bytes.Buffer
				if err := output.Concatenate(&joined, fields, parts); err != nil {
					t.Fatal(err)
				}
				formattest.RequireEqualCells(t, readCells(t, output, io.NewSectionReader(bytes.NewReader(joined.Bytes()), 0, int64(joined.Len())), fields), expected)
			}
		})
	}
}

func TestKeyElision_PreservesAllTypes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	b := formattest.NewBatch(random, formattest.NewFields(random, 30), 100)
	for _, output := range []format.Output{json.Lines, json.Array} {
		var actual bytes.Buffer
		expander, encoder := output.NewKeyExpander(&actual), output.NewEncoder(format.EncoderOptions{ElideKeys: true})
		err := errors.Join(encoder.Begin(expander, b.Fields), encoder.Append(b), encoder.End(), expander.Close())
		if expected, _ := io.ReadAll(formattest.Encode(t, output, b)); err != nil || !bytes.Equal(actual.Bytes(), expected) {
			t.Errorf("%s: the expanded file differs, with error %v", output.Name, err)
		}
	}
}

// newLongListBatch returns one list of structs, whose text repeats a field name of 1 KiB.
func newLongListBatch(elementCount int) *batch.Batch {
	listType := schema.NewList(schema.NewStruct([]schema.Field{{Name: strings.Repeat("n", 1<<10), Type: schema.Type{Kind: schema.Int}}}))
	elements := batch.Column{Spans: slices.Repeat([]batch.Span{{Len: 1}}, elementCount), Children: []batch.Column{{Ints: []int64{7}}}}
	list := batch.Column{Spans: []batch.Span{{Len: uint32(elementCount)}}, Children: []batch.Column{elements}}
	return &batch.Batch{Fields: []schema.Field{{Name: "a", Type: listType}}, Columns: []batch.Column{list}, Rows: 1}
}

func TestTextOutputs_LargeNestedValue(t *testing.T) {
	large, oversized := newLongListBatch(1<<10), newLongListBatch(1<<16)
	for _, output := range []format.Output{csv.Output, json.Lines} {
		formattest.RequireEqualCells(t, readCells(t, output, formattest.Encode(t, output, large), large.Fields), formattest.FormatCells(large))
		encoder := output.NewEncoder(format.EncoderOptions{})
		if err := errors.Join(encoder.Begin(io.Discard, oversized.Fields), encoder.Append(oversized)); err == nil || !strings.Contains(err.Error(), "64 MiB") {
			t.Errorf("%s: actual error %v, expected the limit", output.Name, err)
		}
	}
}
