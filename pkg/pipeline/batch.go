package pipeline

import (
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
)

// Batch is a block of rows. It and its Rows are valid only during the call, or
// the turn of the loop, that gives them.
//
// Columns are found by name, in any letter case. Asking for one that is not
// there, or as the wrong type, gives a zero value and fails the file that is
// being transformed, or ends the iteration with an error.
type Batch struct {
	rows  *batch.Batch
	index columnIndex
	err   error
}

// columnIndex finds columns by name, and remembers the spellings that it is asked.
type columnIndex struct {
	fields     []schema.Field
	names      *schema.NameIndex
	bySpelling map[string]int
}

func (c *columnIndex) follow(fields []schema.Field) {
	if c.names == nil || !schema.EqualFields(c.fields, fields) {
		*c = columnIndex{fields, schema.NewNameIndex(fields), map[string]int{}}
	}
}

// find gives -1 for a column that is not there.
func (c *columnIndex) find(name string) int {
	position, known := c.bySpelling[name]
	if !known {
		position = c.names.Find(name)
		c.bySpelling[name] = position
	}
	return position
}

func (b *Batch) setRows(rows *batch.Batch) {
	b.rows, b.err = rows, nil
	b.index.follow(rows.Fields)
}

func (b *Batch) failf(format string, args ...any) {
	if b.err == nil {
		b.err = fmt.Errorf(format, args...)
	}
}

// Len is the number of rows.
func (b *Batch) Len() int { return b.rows.Rows }

// Columns lists the columns. They may differ from file to file, unless the
// Config selects them.
func (b *Batch) Columns() []Column { return schema.FormatFields(b.rows.Fields) }

// Has reports whether there is such a column.
func (b *Batch) Has(column string) bool { return b.index.find(column) >= 0 }

// Row is the row with an index, from 0.
func (b *Batch) Row(index int) Row { return Row{b, index} }

// Rows gives the rows in order.
func (b *Batch) Rows() iter.Seq[Row] {
	return func(yield func(Row) bool) {
		for i := range b.rows.Rows {
			if !yield(Row{b, i}) {
				return
			}
		}
	}
}

// Row is one row of a Batch. Its typed getters give the zero value for a null.
type Row struct {
	batch *Batch
	index int
}

// cell gives a nil column for a null, and for a mistake.
func (r Row) cell(name string, kinds ...schema.Kind) (*batch.Column, schema.Type) {
	position := r.batch.index.find(name)
	if position < 0 {
		r.batch.failf("there is no column %q", name)
		return nil, schema.Type{}
	}
	column, of := &r.batch.rows.Columns[position], r.batch.rows.Fields[position].Type
	if len(kinds) > 0 && of.Kind != schema.Null && !slices.Contains(kinds, of.Kind) {
		r.batch.failf("the column %q is %s, not %s: give it that type under types", name, of, schema.Type{Kind: kinds[0]})
		return nil, of
	}
	if column.IsNull(r.index) {
		return nil, of
	}
	return column, of
}

// IsNull reports whether the row has no value in a column.
func (r Row) IsNull(column string) bool {
	cells, _ := r.cell(column)
	return cells == nil
}

// Text gives a value of any type as a CSV output would spell it. A list, a struct or a map is JSON.
func (r Row) Text(column string) string {
	cells, of := r.cell(column)
	switch {
	case cells == nil:
		return ""
	case of.Kind == schema.String:
		return string(cells.Bytes(r.index))
	}
	return string(cells.AppendText(nil, of, r.index))
}

// Int gives the value of an integer column, or a duration as a count of its unit. A uint64
// that exceeds an int64 is an error.
func (r Row) Int(column string) int64 {
	cells, of := r.cell(column, schema.Int, schema.Duration)
	switch {
	case cells == nil:
		return 0
	case of.Unsigned && cells.Ints[r.index] < 0:
		r.batch.failf("a value of the column %q exceeds an int64: read it with Uint", column)
		return 0
	}
	return cells.Ints[r.index]
}

// Uint gives the value of an integer column. A negative value is an error.
func (r Row) Uint(column string) uint64 {
	cells, of := r.cell(column, schema.Int)
	switch {
	case cells == nil:
		return 0
	case !of.Unsigned && cells.Ints[r.index] < 0:
		r.batch.failf("a value of the column %q is negative: read it with Int", column)
		return 0
	}
	return uint64(cells.Ints[r.index])
}

// Float gives the value of a float column, or the float nearest to what Int or Uint gives.
// A float32 gives the float64 with the same shortest text, such as 0.1.
func (r Row) Float(column string) float64 {
	cells, of := r.cell(column, schema.Float, schema.Int, schema.Duration)
	switch {
	case cells == nil:
		return 0
	case of.Unsigned:
		return float64(uint64(cells.Ints[r.index]))
	case of.Kind != schema.Float:
		return float64(cells.Ints[r.index])
	case of.Bits == 32:
		widened, _ := strconv.ParseFloat(r.Text(column), 64)
		return widened
	}
	return cells.Floats[r.index]
}

// Duration gives the value of a duration column, or of a time column as the time since
// midnight. A value that exceeds a time.Duration is an error.
func (r Row) Duration(column string) time.Duration {
	cells, of := r.cell(column, schema.Duration, schema.Time)
	if cells == nil {
		return 0
	}
	count, unit := time.Duration(cells.Ints[r.index]), of.Unit.Duration()
	if count > math.MaxInt64/unit || count < math.MinInt64/unit {
		r.batch.failf("a value of the column %q exceeds a time.Duration: read it with Int", column)
		return 0
	}
	return count * unit
}

// Bool gives the value of a bool column.
func (r Row) Bool(column string) bool {
	cells, _ := r.cell(column, schema.Bool)
	return cells != nil && cells.Ints[r.index] != 0
}

// Time gives the value of a timestamp or date column, in UTC.
func (r Row) Time(column string) time.Time {
	if cells, of := r.cell(column, schema.Timestamp, schema.Date); cells != nil {
		return of.Time(cells.Ints[r.index])
	}
	return time.Time{}
}

// Value gives nil, a []byte, or the result of Int, Float, Bool or Time. For any other type, and
// for a uint64, it gives the result of Text. NewRow.Set accepts each of them.
func (r Row) Value(column string) any {
	cells, of := r.cell(column)
	if cells == nil {
		return nil
	}
	switch of.Kind {
	case schema.Int, schema.Duration:
		if of != schema.Uint64 {
			return r.Int(column)
		}
	case schema.Float:
		return r.Float(column)
	case schema.Bool:
		return r.Bool(column)
	case schema.Date, schema.Timestamp:
		return r.Time(column)
	case schema.Binary:
		return slices.Clone(cells.Bytes(r.index))
	}
	return r.Text(column)
}
