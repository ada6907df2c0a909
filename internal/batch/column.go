package batch

import (
	"slices"

	"github.com/millrace-io/millrace/internal/schema"
)

// Padding is the minimum capacity of Column.Data after its last value, in bytes. It lets kernels
// load whole words without bounds checks.
const Padding = 64

// Span locates a value in Column.Data, or the items of a nested value in Column.Children.
type Span struct{ Start, Len uint32 }

// Column stores one value per row in Spans, Ints or Floats, depending on the field's Kind. The
// other two are empty. A null is stored as the zero value.
type Column struct {
	Data   []byte // often the file's own bytes, shared between columns
	Spans  []Span
	Ints   []int64
	Floats []float64
	// Nulls is either empty, when no value is null, or has one entry per row.
	Nulls []bool
	// Literals is either empty or has one entry per row. It marks text that was
	// a number, a boolean, an array or an object in a JSON file.
	Literals []bool
	// Indices is a hint from a dictionary-encoded file. It may be empty or stale.
	Indices DictionaryIndices
	// Children has a column for each of schema.Type.Children, all of one length. Spans may
	// select their rows in any order, and leave some out. A null has a span of length 0, and
	// a struct one of length 1. Like Data, they are shared between columns.
	Children []Column
}

// DictionaryIndices maps each row to the dictionary entry that its value came from.
type DictionaryIndices struct {
	Dictionary *Column // the pointer identifies the dictionary
	Rows       []int32
}

// Len returns the row count.
func (c *Column) Len() int { return len(c.Spans) + len(c.Ints) + len(c.Floats) }

// IsNull reports whether the row has no value.
func (c *Column) IsNull(row int) bool { return len(c.Nulls) > 0 && c.Nulls[row] }

// HasValues reports whether any row is not null.
func (c *Column) HasValues() bool {
	return c.Len() > 0 && (len(c.Nulls) == 0 || slices.Contains(c.Nulls, false))
}

// IsLiteral reports whether the row's text is JSON to be written unquoted.
func (c *Column) IsLiteral(row int) bool { return len(c.Literals) > 0 && c.Literals[row] }

// Bytes returns the row's value. The column must use Spans.
func (c *Column) Bytes(row int) []byte {
	span := c.Spans[row]
	return c.Data[span.Start : span.Start+span.Len]
}

// Reset empties a column that owns its buffers, and keeps their capacity.
func (c *Column) Reset() {
	*c = Column{c.Data[:0], c.Spans[:0], c.Ints[:0], c.Floats[:0], c.Nulls[:0], c.Literals[:0], DictionaryIndices{}, nil}
}

// AppendBytes adds a copy of value to a column that owns its Data.
func (c *Column) AppendBytes(value []byte) {
	c.Spans = append(c.Spans, Span{uint32(len(c.Data)), uint32(len(value))})
	c.Data = append(slices.Grow(c.Data, len(value)+Padding), value...)
}

// SetNull marks a row as null. Call it only after all rows are appended.
func (c *Column) SetNull(row int) {
	if len(c.Nulls) == 0 {
		c.Nulls = resizeZeroed(c.Nulls, c.Len())
	}
	c.Nulls[row] = true
}

// FillNulls sets c to rowCount nulls of the given type.
func (c *Column) FillNulls(valueType schema.Type, rows int) {
	c.Reset()
	switch {
	case valueType.IsNested():
		c.ResetAs(valueType)
		c.Spans = resizeZeroed(c.Spans, rows)
	case valueType.UsesSpans():
		c.Data = slices.Grow(c.Data, Padding)
		c.Spans = resizeZeroed(c.Spans, rows)
	case valueType.Kind == schema.Float:
		c.Floats = resizeZeroed(c.Floats, rows)
	default:
		c.Ints = resizeZeroed(c.Ints, rows)
	}
	c.Nulls = Resize(c.Nulls, rows)
	for i := range c.Nulls {
		c.Nulls[i] = true
	}
}

// Take sets c to the rows of source at the given indices. It shares source's Data and Children.
func (c *Column) Take(source *Column, rows []int32) {
	indices := DictionaryIndices{Rows: c.Indices.Rows[:0]}
	if len(source.Indices.Rows) == len(source.Spans) { // They save an encoder from hashing each value.
		indices = DictionaryIndices{source.Indices.Dictionary, gather(indices.Rows, source.Indices.Rows, rows)}
	}
	*c = Column{
		Indices:  indices,
		Data:     source.Data,
		Children: source.Children,
		Spans:    gather(c.Spans, source.Spans, rows),
		Ints:     gather(c.Ints, source.Ints, rows),
		Floats:   gather(c.Floats, source.Floats, rows),
		Nulls:    gather(c.Nulls, source.Nulls, rows),
		Literals: gather(c.Literals, source.Literals, rows),
	}
}

func (c *Column) slice(start, end int) Column {
	return Column{
		c.Data, subslice(c.Spans, start, end), subslice(c.Ints, start, end), subslice(c.Floats, start, end),
		subslice(c.Nulls, start, end), subslice(c.Literals, start, end), DictionaryIndices{}, c.Children,
	}
}

func subslice[T any](s []T, start, end int) []T {
	if len(s) == 0 {
		return nil
	}
	return s[start:end:end]
}

func gather[T any](dst, src []T, rows []int32) []T {
	if len(src) == 0 {
		return dst[:0]
	}
	dst = Resize(dst, len(rows))
	for i, row := range rows {
		dst[i] = src[row]
	}
	return dst
}

func resizeZeroed[T any](s []T, n int) []T {
	s = Resize(s, n)
	clear(s)
	return s
}
