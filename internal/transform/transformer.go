package transform

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform/cast"
	"github.com/millrace-io/millrace/internal/transform/filter"
)

// Transformer applies a Plan to one file after another, and keeps its buffers
// between them. It is not safe for concurrent use.
type Transformer struct {
	fileState
	binding *binding
	// bindingUsed is true once binding has transformed a batch of the current file.
	bindingUsed bool
	seen        FileColumns // by earlier bindings
	mismatch    typeMismatch

	filterInputs       []batch.Column
	rows, validIndices []int32
	rowErrors          []rowError
	origin             subsetOrigin
	out, valid         batch.Batch

	input     *batch.Batch // of the last Apply
	rejects   []batch.Reject
	unchanged batch.Batch // a pass-through batch with redacted rejects
}

// rowError is the reason for rejecting a row of the input batch.
type rowError struct {
	row          int32
	reason       string
	passedFilter bool
}

// typeMismatch is the first value of a batch that its column's undeclared type cannot hold.
type typeMismatch struct {
	rowError
	column *outputColumn // nil if there is none
}

// NewTransformer returns a Transformer. Call Begin before Apply.
func (p *Plan) NewTransformer() *Transformer {
	return &Transformer{plan: p}
}

// Begin starts a file, and abandons an unfinished one.
func (s *Transformer) Begin(file *File) {
	if !s.begin(file) || s.binding != nil && s.binding.isFileSpecific {
		s.binding = nil
	}
	s.bindingUsed, s.seen = false, FileColumns{}
}

// Apply transforms a batch. Every row of in is in out, in out.Rejects (along with
// in.Rejects), or counted as filtered. out.Rejects holds only values that the table may
// hold. out is valid as long as in is, and until the next call. An error fails the file.
func (s *Transformer) Apply(in *batch.Batch) (out *batch.Batch, filtered int, err error) {
	if s.err != nil {
		return nil, 0, s.err
	}
	s.input = in
	s.load(in)
	for isCurrent := s.isBindingCurrent(in.Fields); ; isCurrent = false {
		if !isCurrent {
			if err := s.rebind(in.Fields); err != nil {
				return nil, 0, err
			}
		}
		if err := s.checkBatch(); err != nil {
			return nil, 0, err
		}
		if out, filtered = s.transformBatch(in); s.mismatch.column == nil {
			return out, filtered, nil
		}
		if err := s.widenToFit(); err != nil {
			return nil, 0, err
		}
	}
}

// checkBatch notes which outputs have values, and fails if the binding cannot transform the batch.
func (s *Transformer) checkBatch() error {
	b := s.binding
	if b.missingErr != nil && s.formatKind != jsonFormat && s.formatKind != archiveFormat {
		return b.missingErr
	}
	for _, column := range b.outputs {
		column.hadValues = column.hadValues && s.bindingUsed || s.hasValues(b.columnMapping, column)
		if s.file.Exact {
			if err := s.checkExact(column); err != nil {
				return fmt.Errorf("column %q: %w", column.field.Name, err)
			}
		}
	}
	s.bindingUsed = true
	return nil
}

// checkExact fails if a stored value of column would be dropped, or may have meant two things.
func (s *Transformer) checkExact(column *outputColumn) error {
	if len(column.sources) > 1 && findOverlap(s.columns, column.sources) >= 0 {
		return errors.New("a row has values under several of its names, and --force keeps only the first")
	}
	from, to := column.sourceType.Kind, column.field.Type.Kind
	if len(column.sources) != 1 || from == to || max(from, to) != schema.JSON {
		return nil
	}
	values := &s.columns[column.sources[0]]
	for row := range values.Spans {
		if text := values.Bytes(row); len(text) > 0 && (text[0] == '"' || from == schema.String && text[0] != '{' && text[0] != '[') {
			return fmt.Errorf("%s converts differently if its file had it as a JSON string: use --rebuild, or --force to keep the text as it is", cast.Quote(text))
		}
	}
	return nil
}

func (s *Transformer) transformBatch(in *batch.Batch) (out *batch.Batch, filtered int) {
	b := s.binding
	s.rowErrors, s.mismatch = s.rowErrors[:0], typeMismatch{}
	if b.passThrough {
		if len(in.Rejects) == 0 {
			return in, 0
		}
		s.unchanged = *in
		s.unchanged.Rejects = s.collectRejects()
		return &s.unchanged, 0
	}
	s.out = batch.Batch{Fields: b.outputFields, Columns: s.out.Columns, Rows: in.Rows}
	var rows []int32
	if b.filter != nil {
		rows = s.applyFilter(in.Rows)
	}
	out, rows = s.convertColumns(rows)
	s.attachOrigin(in, out, rows)
	out.Rejects = s.collectRejects()
	return out, in.Rows - out.Rows - len(s.rowErrors)
}

// applyFilter returns the indices of the rows that pass the filter, or nil if all do.
func (s *Transformer) applyFilter(count int) []int32 {
	b := s.binding
	s.filterInputs = s.filterInputs[:0]
	for _, column := range b.filterColumns {
		var invalid []int32
		column.value, invalid = column.compute(s.columns, nil, count, s.getNullValues(b.columnMapping, column))
		column.computed = true
		s.recordCastErrors(column, invalid, nil, false)
		s.filterInputs = append(s.filterInputs, column.value)
	}
	results := b.filter.Run(s.filterInputs, count)
	for _, rowErr := range s.rowErrors {
		results[rowErr.row] = filter.False
	}
	s.rows = batch.Resize(s.rows, count+1)
	kept := 0
	for row, result := range results {
		s.rows[kept] = int32(row)
		if result == filter.True {
			kept++
		}
		if result == filter.Invalid {
			s.rowErrors = append(s.rowErrors, rowError{row: int32(row), reason: "where: " + b.filter.ExplainRedacted(row)})
		}
	}
	if s.out.Rows = kept; kept == count {
		return nil
	}
	return s.rows[:kept]
}

// convertColumns computes the table's columns for rows. It returns the rows that could
// be cast, and their indices in the input batch.
func (s *Transformer) convertColumns(rows []int32) (*batch.Batch, []int32) {
	before := len(s.rowErrors)
	s.out.Columns = batch.Resize(s.out.Columns, len(s.binding.outputs))
	for i, column := range s.binding.outputs {
		switch {
		case !column.computed:
			var invalid []int32
			s.out.Columns[i], invalid = column.compute(s.columns, rows, s.out.Rows, s.getNullValues(s.binding.columnMapping, column))
			s.recordCastErrors(column, invalid, rows, true)
		case rows == nil:
			s.out.Columns[i] = column.value
		default:
			column.selected.Take(&column.value, rows)
			s.out.Columns[i] = column.selected
		}
	}
	hasCastErrors := len(s.rowErrors) > before
	slices.SortStableFunc(s.rowErrors, func(a, b rowError) int { return cmp.Compare(a.row, b.row) })
	s.rowErrors = slices.CompactFunc(s.rowErrors, func(a, b rowError) bool { return a.row == b.row })
	if !hasCastErrors {
		return &s.out, rows
	}
	s.validIndices = s.validIndices[:0]
	s.rows = batch.Resize(s.rows, s.out.Rows+1)
	rowErrors := s.rowErrors
	for index := range int32(s.out.Rows) {
		row := getInputRow(rows, index)
		for len(rowErrors) > 0 && rowErrors[0].row < row {
			rowErrors = rowErrors[1:]
		}
		if len(rowErrors) == 0 || rowErrors[0].row != row {
			s.rows[len(s.validIndices)] = row
			s.validIndices = append(s.validIndices, index)
		}
	}
	s.valid.Take(&s.out, s.validIndices)
	return &s.valid, s.rows[:len(s.validIndices)]
}

func getInputRow(rows []int32, index int32) int32 {
	if rows == nil {
		return index
	}
	return rows[index]
}

func (s *Transformer) recordCastErrors(column *outputColumn, invalid, rows []int32, passedFilter bool) {
	if len(invalid) == 0 {
		return
	}
	explain := column.caster.ExplainRedacted
	if passedFilter && s.mayStoreColumn(column) {
		explain = column.caster.Explain
	}
	if column.mustFit && s.mismatch.column == nil {
		s.mismatch = typeMismatch{rowError{row: getInputRow(rows, invalid[0]), reason: explain(int(invalid[0]))}, column}
		return
	}
	for _, index := range invalid {
		reason := fmt.Sprintf("column %q: %s", column.field.Name, explain(int(index)))
		s.rowErrors = append(s.rowErrors, rowError{getInputRow(rows, index), reason, passedFilter})
	}
}

// attachOrigin sets the origin of out, whose rows have the given indices in in.
func (s *Transformer) attachOrigin(in, out *batch.Batch, rows []int32) {
	out.Unterminated = in.Unterminated
	out.Origin = in.Origin
	if rows != nil && in.Origin != nil {
		s.origin = subsetOrigin{in.Origin, rows}
		out.Origin = &s.origin
	}
}
