package transform

import (
	"bytes"
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform/cast"
)

// outputColumn computes one column of the table, or one that only the filter reads.
type outputColumn struct {
	field      schema.Field
	rule       *columnRule // nil if neither columns nor types lists the column
	sources    []int       // indices of input columns; the first non-null value is used
	spellings  []string    // see messages.ColumnTraits
	filterOnly bool
	known      *schema.Column // nil if the table lacks it

	isText bool // see fileState.isText
	// mustFit is true if a value that cannot be cast is a conflict, and not a rejected row.
	mustFit bool
	// awaitsValues is true if the type is provisional, because the sources have been null so far.
	awaitsValues bool
	hadValues    bool // in the current file

	sourceType   schema.Type
	formatters   []*cast.Caster // convert sources of different types to sourceType
	caster       *cast.Caster
	defaultValue *batch.Column // one row, or nil
	dropLiterals bool

	// computed is true if value holds every row of the current batch.
	computed bool
	value    batch.Column

	merged, selected, nulled, filled, castInput batch.Column
}

func (s *outputColumn) hasDeclaredType() bool { return s.rule != nil && s.rule.Type != "" }

// getSourceName returns the name by which the types setting refers to s.
func (s *outputColumn) getSourceName() string {
	switch {
	case s.rule != nil:
		return s.rule.Name
	case len(s.spellings) > 0:
		return s.spellings[0]
	}
	return s.field.Name
}

// mergeSources returns the first non-null source value of each row, before casting.
func (s *outputColumn) mergeSources(inputs []batch.Column) batch.Column {
	if len(s.sources) == 1 {
		return inputs[s.sources[0]]
	}
	columns := make([]batch.Column, len(s.sources))
	for i, index := range s.sources {
		if columns[i] = inputs[index]; s.formatters != nil && s.formatters[i] != nil {
			columns[i], _ = s.formatters[i].Convert(&inputs[index])
		}
	}
	merged := columns[0]
	for i := range columns[1:] {
		var next batch.Column
		coalesce(&next, &merged, &columns[1+i], s.sourceType, -1)
		merged = next
	}
	return merged
}

// compute returns the given rows, or all rows if rows is nil, cast to the table's type.
// invalid holds the indices, in the result, of values that cannot be cast.
func (s *outputColumn) compute(inputs []batch.Column, rows []int32, count int, nulls []string) (column batch.Column, invalid []int32) {
	if len(s.sources) == 0 || s.awaitsValues {
		s.merged.FillNulls(s.field.Type, count)
		column = s.merged
	} else {
		if column = s.mergeSources(inputs); rows != nil {
			s.selected.Take(&column, rows)
			column = s.selected
		}
		if len(nulls) > 0 && s.sourceType.Kind == schema.String {
			column = s.replaceNullValues(column, nulls, s.caster != nil)
		}
		if s.caster != nil {
			s.castInput = column
			column, invalid = s.caster.Convert(&s.castInput)
		}
	}
	if s.dropLiterals {
		column.Literals = nil
	}
	if s.defaultValue != nil && slices.Contains(column.Nulls, true) {
		coalesce(&s.filled, &column, s.defaultValue, s.field.Type, 0)
		column = s.filled
	}
	return column, invalid
}

// replaceNullValues returns column with each value in nullValues replaced by null.
func (s *outputColumn) replaceNullValues(column batch.Column, nullValues []string, trim bool) batch.Column {
	var lengthMask uint64
	for _, nullValue := range nullValues {
		lengthMask |= 1 << (len(nullValue) & 63)
	}
	out := &s.nulled
	copied := false
	for row := range column.Spans {
		text := column.Bytes(row)
		if trim && len(text) > 0 && (text[0]-'!' > '~'-'!' || text[len(text)-1]-'!' > '~'-'!') && !slices.Contains(nullValues, string(text)) {
			text = bytes.TrimSpace(text)
		}
		if lengthMask>>(len(text)&63)&1 == 0 || !slices.Contains(nullValues, string(text)) {
			continue
		}
		if !copied {
			out.Data = column.Data
			out.Spans = append(out.Spans[:0], column.Spans...)
			out.Nulls = append(out.Nulls[:0], column.Nulls...)
			out.Literals = append(out.Literals[:0], column.Literals...)
			copied = true
		}
		out.Spans[row] = batch.Span{}
		out.SetNull(row)
		if len(out.Literals) > 0 {
			out.Literals[row] = false
		}
	}
	if copied {
		return *out
	}
	return column
}

// coalesce sets out to first, with nulls filled from second. mask is applied to second's
// row index: -1 selects the same row, and 0 always selects row 0.
func coalesce(out, first, second *batch.Column, valueType schema.Type, mask int) {
	out.ResetAs(valueType)
	for row := range first.Len() {
		from, sourceRow := first, row
		if first.IsNull(row) {
			from, sourceRow = second, row&mask
		}
		out.AppendRow(from, valueType, sourceRow)
		if len(first.Literals)+len(second.Literals) > 0 {
			out.Literals = append(out.Literals, from.IsLiteral(sourceRow))
		}
	}
	if !slices.Contains(out.Nulls, true) {
		out.Nulls = out.Nulls[:0]
	}
}
