// Package batch defines the in-memory representation of rows: a columnar block that is small
// enough for the CPU cache.
package batch

import "github.com/millrace-io/millrace/internal/schema"

// Batch is a block of rows. The producer owns its memory and reuses it after the call that
// received the batch returns. Receivers must not modify it.
type Batch struct {
	// Fields describes Columns. The slice is immutable, and a producer passes the same slice while
	// the columns are unchanged, which makes schema.EqualFields cheap. A later batch may have
	// additional columns.
	Fields  []schema.Field
	Columns []Column
	Rows    int

	// Origin maps rows to their source file. It is nil for rows read from a table.
	Origin Origin
	// Rejects are records that were read but are not among the rows.
	Rejects []Reject
	// Unterminated marks a batch that contains only the file's last record, when no line break
	// follows that record: an append may still complete it.
	Unterminated bool
}

// Origin locates a row in its source file. Calls are cheapest in ascending row order.
type Origin interface {
	// Line returns the line on which the row starts, counted from 1 at the start of the decoded
	// range. In a file without lines it returns the record number.
	Line(row int) int64
	// Raw returns the record's source text.
	Raw(row int) string
}

// Reject is a record that was left out, and why.
type Reject struct {
	Line int64 `json:"line"`
	// A decoder that quotes input in Reason puts it last, in double quotes or
	// backquotes, so that package transform can redact it.
	Reason string `json:"reason"`
	// Raw is the record's text. It is empty if the table may not hold all of it.
	Raw string `json:"raw"`
	// Values holds, if Raw is withheld, the non-null source text of the columns
	// that the table may hold, by their names in the table.
	Values map[string]string `json:"values,omitempty"`
	// Member is the zip member in which Line counts.
	Member string `json:"member,omitempty"`
}

// Take sets b to the rows of source at the given indices, in that order. It shares source's Data.
func (b *Batch) Take(source *Batch, rows []int32) {
	b.Fields, b.Rows = source.Fields, len(rows)
	b.Columns = Resize(b.Columns, len(source.Columns))
	for i := range source.Columns {
		b.Columns[i].Take(&source.Columns[i], rows)
	}
}

// Slice sets b to a view of the rows of source in [start, end).
func (b *Batch) Slice(source *Batch, start, end int) {
	b.Fields, b.Rows = source.Fields, end-start
	b.Columns = Resize(b.Columns, len(source.Columns))
	for i := range source.Columns {
		b.Columns[i] = source.Columns[i].slice(start, end)
	}
}

// Resize returns s with length n. It keeps the contents, and reallocates only if n exceeds cap(s).
func Resize[T any](s []T, n int) []T {
	if n <= cap(s) {
		return s[:n]
	}
	return append(s[:cap(s)], make([]T, n-cap(s))...)
}
