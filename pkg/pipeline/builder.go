package pipeline

import (
	"fmt"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform/cast"
)

// Builder gathers the rows that a Transform gives for one Batch.
type Builder struct {
	in    *Batch
	index columnIndex
	// from has, for each row, the input row that it copies, or fresh.
	from  []int32
	whole bool // from is all the input's rows, in order
	edits []edits
	out   batch.Batch
}

const fresh = -1

// edits are the values that were set in one column, kept as text until one cast
// converts them all by the rules that files' values go by.
type edits struct {
	rows   []int32
	text   batch.Column
	caster *cast.Caster
	cells  batch.Column
	spare  []byte
}

// NewRow is a row of a Builder.
type NewRow struct {
	builder *Builder
	index   int
}

func (b *Builder) begin(in *Batch, fields []schema.Field) {
	if !schema.EqualFields(b.index.fields, fields) {
		b.edits = make([]edits, len(fields))
	}
	b.index.follow(fields)
	b.in, b.from, b.whole = in, b.from[:0], false
	for i := range b.edits {
		b.edits[i].rows = b.edits[i].rows[:0]
		b.edits[i].text.Reset()
	}
}

// Copy adds a row that has an input row's values in the columns of the same
// names, and null in the others.
func (b *Builder) Copy(row Row) NewRow { return b.add(int32(row.index)) }

// Add adds a row of nulls.
func (b *Builder) Add() NewRow { return b.add(fresh) }

func (b *Builder) add(from int32) NewRow {
	b.from, b.whole = append(b.from, from), false
	return NewRow{b, len(b.from) - 1}
}

// CopyAll is Copy for every input row. Columns in which nothing is set then
// pass through at no cost.
func (b *Builder) CopyAll() {
	start := len(b.from)
	b.from, b.whole = batch.Resize(b.from, start+b.in.Len()), start == 0
	for i := range b.from[start:] {
		b.from[start+i] = int32(i)
	}
}

// Row is a row that has been added, by its index from 0.
func (b *Builder) Row(index int) NewRow {
	_ = b.from[index]
	return NewRow{b, index}
}

// Set gives the row a value: nil, its text as a string, a number, a bool, a time.Time, a
// time.Duration, a []byte, a UUID as a [16]byte or, for a nested or json column, a slice, a
// map or a struct. One that the column's type cannot hold exactly fails the file, except that a
// float32 column rounds a number, and a timestamp column truncates a time.Time to its unit.
func (r NewRow) Set(column string, value any) NewRow {
	b := r.builder
	position := b.index.find(column)
	if position < 0 {
		b.in.failf("%q is not among the transform's Columns", column)
		return r
	}
	e := &b.edits[position]
	var ok bool
	if e.spare, ok = appendValue(e.spare[:0], value, b.index.fields[position].Type); !ok {
		b.in.failf("the column %q cannot hold this %T", column, value)
		return r
	}
	e.text.AppendBytes(e.spare)
	e.rows, e.text.Nulls = append(e.rows, int32(r.index)), append(e.text.Nulls, value == nil)
	return r
}

func (b *Builder) finish() (*batch.Batch, error) {
	fields := b.index.fields
	b.out.Fields, b.out.Rows, b.out.Columns = fields, len(b.from), batch.Resize(b.out.Columns, len(fields))
	b.out.Origin = (*copiedOrigin)(b)
	for i, field := range fields {
		var err error
		if b.out.Columns[i], err = b.column(field, &b.edits[i]); err != nil {
			return nil, fmt.Errorf("the column %q: %w", field.Name, err)
		}
	}
	return &b.out, nil
}

// copiedOrigin finds a row by the one that it copies.
type copiedOrigin Builder

func (o *copiedOrigin) Line(row int) int64 {
	if o.from[row] == fresh {
		return 0
	}
	return o.in.rows.Origin.Line(int(o.from[row]))
}

func (o *copiedOrigin) Raw(row int) string {
	if o.from[row] == fresh {
		return ""
	}
	return o.in.rows.Origin.Raw(int(o.from[row]))
}

func (b *Builder) column(field schema.Field, e *edits) (batch.Column, error) {
	var input *batch.Column
	position := b.in.index.find(field.Name)
	if position >= 0 && b.in.rows.Fields[position].Type == field.Type {
		if input = &b.in.rows.Columns[position]; b.whole && len(e.rows) == 0 {
			return *input, nil
		}
	}
	values, err := e.convert(field.Type)
	if err != nil {
		return batch.Column{}, err
	}
	cells := &e.cells
	cells.FillNulls(field.Type, len(b.from))
	for row, from := range b.from {
		switch {
		case from == fresh || position < 0:
		case input != nil:
			copyCell(cells, row, input, int(from), field.Type)
		case !b.in.rows.Columns[position].IsNull(int(from)):
			cells.Nulls[row] = false // It must be set, which the check below sees to.
		}
	}
	for i, row := range e.rows {
		copyCell(cells, int(row), &values, i, field.Type)
	}
	if input == nil && position >= 0 && !e.cover(cells) {
		return batch.Column{}, fmt.Errorf("it comes as %s, so it must be set to a %s in every row", b.in.rows.Fields[position].Type, field.Type)
	}
	return *cells, nil
}

func (e *edits) convert(to schema.Type) (batch.Column, error) {
	if len(e.rows) == 0 || to.Kind == schema.String {
		return e.text, nil
	}
	if e.caster == nil {
		var from schema.Type
		if to.Kind == schema.Binary {
			from.Kind = schema.Binary // e.text has the bytes, not their base64.
		}
		e.caster = cast.New(from, to, cast.Syntax{IsOwnText: true})
	}
	values, bad := e.caster.Convert(&e.text)
	if len(bad) > 0 {
		return values, fmt.Errorf("%s does not fit its type, %s", cast.Quote(e.text.Bytes(int(bad[0]))), to)
	}
	return values, nil
}

// cover reports whether every row that is not null was set.
func (e *edits) cover(cells *batch.Column) bool {
	set := make([]bool, cells.Len())
	for _, row := range e.rows {
		set[row] = true
	}
	for row, null := range cells.Nulls {
		if !null && !set[row] {
			return false
		}
	}
	return true
}

func copyCell(to *batch.Column, row int, from *batch.Column, at int, valueType schema.Type) {
	to.Nulls[row] = from.IsNull(at)
	if len(to.Literals) == 0 && from.IsLiteral(at) {
		to.Literals = append(to.Literals, make([]bool, to.Len())...)
	}
	if len(to.Literals) > 0 {
		to.Literals[row] = from.IsLiteral(at)
	}
	switch {
	case len(to.Ints) > 0:
		to.Ints[row] = from.Ints[at]
	case len(to.Floats) > 0:
		to.Floats[row] = from.Floats[at]
	default:
		last := to.Len()
		to.AppendRow(from, valueType, at)
		to.Spans[row], to.Spans, to.Nulls = to.Spans[last], to.Spans[:last], to.Nulls[:last]
	}
}
