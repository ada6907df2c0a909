package csv

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing/iotest"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format"
)

const null = "∅"

// table collects what a decoder emits, over any number of ranges.
type table struct {
	names        []string
	rows         []map[string]string // without nulls
	lines        []int64
	raws         []string
	rejects      []batch.Reject
	unterminated int
	linesBefore  int64
	extent       format.Extent
}

func (t *table) add(b *batch.Batch) error {
	for _, field := range b.Fields {
		if !slices.Contains(t.names, field.Name) {
			t.names = append(t.names, field.Name)
		}
	}
	for row := range b.Rows {
		values := map[string]string{}
		for i := range b.Columns {
			switch column := &b.Columns[i]; {
			case column.Len() != b.Rows, cap(column.Data) < int(column.Spans[row].Start+column.Spans[row].Len)+batch.Padding:
				panic("the column breaks the batch's contract")
			case !column.IsNull(row):
				values[b.Fields[i].Name] = string(column.Bytes(row))
			case column.Spans[row] != batch.Span{}:
				panic("a null has a value")
			}
		}
		t.rows = append(t.rows, values)
		if b.Origin != nil {
			t.lines = append(t.lines, t.linesBefore+b.Origin.Line(row))
			t.raws = append(t.raws, b.Origin.Raw(row))
		}
	}
	for _, reject := range b.Rejects {
		reject.Line += t.linesBefore
		t.rejects = append(t.rejects, reject)
	}
	if b.Unterminated {
		t.unterminated += b.Rows + len(b.Rejects)
	}
	return nil
}

// String formats the names and rows as a|b / 1|2, followed by each rejected line as !3.
func (t *table) String() string {
	parts := []string{strings.Join(t.names, "|")}
	for _, row := range t.rows {
		var cells []string
		for _, name := range t.names {
			value, found := row[name]
			if !found {
				value = null
			}
			cells = append(cells, value)
		}
		parts = append(parts, strings.Join(cells, "|"))
	}
	for _, reject := range t.rejects {
		parts = append(parts, fmt.Sprintf("!%d", reject.Line))
	}
	return strings.Join(parts, " / ")
}

// snapshot formats everything that must not depend on how a file is split.
func (t *table) snapshot() string {
	return fmt.Sprintf("%q %q %v %q %+v %d %d",
		slices.Sorted(slices.Values(t.names)), t.rows, t.lines, t.raws, t.rejects, t.unterminated, t.linesBefore)
}

func newSection(text string) *io.SectionReader {
	return io.NewSectionReader(strings.NewReader(text), 0, int64(len(text)))
}

func (t *table) read(d format.Decoder, text string, settings config.ReadOptions, span format.Range) (err error) {
	file := &format.File{Name: "x.csv", Options: &settings, Random: newSection(text), Range: span}
	if span.From == 0 {
		file.Stream = iotest.DataErrReader(strings.NewReader(text))
	}
	t.extent, err = d.Decode(file, t.add)
	t.linesBefore += t.extent.Lines
	return err
}

func decode(d format.Decoder, text string, settings config.ReadOptions) (*table, error) {
	t := &table{}
	return t, t.read(d, text, settings, format.Range{})
}

// decodeInRanges reads ranges of the given size, and reports whether they were contiguous.
func decodeInRanges(d format.Decoder, text string, settings config.ReadOptions, size int) (*table, bool) {
	t := &table{}
	for from := 0; from < len(text); from += size {
		end := t.extent.End
		if err := t.read(d, text, settings, format.Range{From: int64(from), To: int64(from + size)}); err != nil || t.extent.Start != end {
			return t, false
		}
	}
	return t, t.extent.End == int64(len(text))
}
