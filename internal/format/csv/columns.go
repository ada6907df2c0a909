package csv

import (
	"bytes"
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
)

// buildColumns transposes the indexed rows into columns.
func (b *block) buildColumns() {
	rows := len(b.rows)
	width := len(b.columns.fields)
	b.spans = batch.Resize(b.spans, rows*width)
	b.nulls = batch.Resize(b.nulls, rows*width)
	b.allColumns = batch.Resize(b.allColumns, width)
	data, _ := b.window.textWithScratch()
	quoted := rows > 0 && bytes.IndexByte(b.text, b.dialect.quote) >= 0
	for i := range b.allColumns {
		column := &b.allColumns[i]
		*column = batch.Column{Data: data, Spans: b.spans[i*rows:][:rows:rows]}
		hasNulls := b.locateFields(column.Spans, i)
		if b.dialect.spaced && i > 0 {
			hasNulls = dropLeadingSpace(column.Spans, data) || hasNulls
		}
		if hasNulls {
			column.Nulls = b.nulls[i*rows:][:rows:rows]
			markNulls(column.Nulls, column.Spans)
		}
		if quoted {
			dropQuotes(column.Spans, data, b.dialect.quote)
		}
	}
	for _, p := range b.patches {
		b.allColumns[p.column].Spans[p.row] = p.value
	}
	b.findRepeatedHeaders()
	b.selectColumns()
}

// locateFields fills spans with a column's fields, including their quotes, and reports whether any
// is empty.
func (b *block) locateFields(spans []batch.Span, column int) bool {
	rows, shortest := b.rows[:len(spans)], int32(1)
	if len(rows) == 0 {
		return false
	}
	if column == 0 {
		ends := b.ends
		for i, r := range rows {
			size := ends[r.firstField] - r.start
			spans[i] = batch.Span{Start: r.start, Len: size}
			shortest = min(shortest, int32(size))
		}
		return shortest <= 0
	}
	ends := b.ends[column:]
	before := b.ends[column-1:][:len(ends)]
	for i, r := range rows {
		start := before[r.firstField] + 1
		size := ends[r.firstField] - start
		spans[i] = batch.Span{Start: start, Len: size}
		shortest = min(shortest, int32(size))
	}
	return shortest <= 0
}

func dropLeadingSpace(spans []batch.Span, data []byte) (emptied bool) {
	for i, span := range spans {
		if int32(span.Len) > 0 && data[span.Start] == ' ' {
			spans[i] = batch.Span{Start: span.Start + 1, Len: span.Len - 1}
			emptied = emptied || span.Len == 1
		}
	}
	return emptied
}

// markNulls marks empty fields as null, and padded fields, whose length is -1.
func markNulls(nulls []bool, spans []batch.Span) {
	nulls = nulls[:len(spans)]
	for i, span := range spans {
		keep := uint32(-int32(span.Len) >> 31) // branchless, because nulls are unpredictable
		spans[i] = batch.Span{Start: span.Start & keep, Len: span.Len & keep}
		nulls[i] = keep == 0
	}
}

func dropQuotes(spans []batch.Span, data []byte, quote byte) {
	for i, span := range spans {
		var quoted uint32
		if data[span.Start] == quote {
			quoted = 1
		}
		quoted &= -span.Len >> 31
		spans[i] = batch.Span{Start: span.Start + quoted, Len: span.Len - 2*quoted}
	}
}

// selectColumns omits the columns that have no name and have had no value yet.
func (b *block) selectColumns() {
	fields := b.columns.fields
	for i, unnamed := range b.columns.unnamed {
		if unnamed && b.nullifyEmptyValues(i) {
			b.hidden[i] = false
		}
	}
	if !slices.Contains(b.hidden, true) {
		b.out.Fields = fields
		b.out.Columns = b.allColumns
		return
	}
	b.visibleFields = b.visibleFields[:0]
	for i, hidden := range b.hidden {
		if !hidden {
			b.allColumns[len(b.visibleFields)], b.visibleFields = b.allColumns[i], append(b.visibleFields, fields[i])
		}
	}
	if !schema.EqualFields(b.visibleFields, b.out.Fields) {
		b.out.Fields = slices.Clone(b.visibleFields)
	}
	b.out.Columns = b.allColumns[:len(b.visibleFields)]
}

// nullifyEmptyValues converts "" to null in an unnamed column, consistent with the rows before the
// column's first value. It reports whether any value remains.
func (b *block) nullifyEmptyValues(i int) bool {
	column, rows := &b.allColumns[i], len(b.rows)
	column.Nulls = b.nulls[i*rows:][:rows:rows]
	markNulls(column.Nulls, column.Spans)
	return slices.Contains(column.Nulls, false)
}
