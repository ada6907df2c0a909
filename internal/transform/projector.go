package transform

import (
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/pkg/messages"
)

// Projector computes some of the table's columns for every row of a batch, as a
// Transformer would. It filters and rejects no row. It is not safe for concurrent use.
type Projector struct {
	transformer *Transformer
	known       *schema.Schema
	out         batch.Batch
	invalidRows []int32
}

// NewProjector returns a Projector for fields of the table, which have traits. Call Begin before Project.
func (p *Plan) NewProjector(fields []schema.Field, traits map[string]messages.ColumnTraits) *Projector {
	known := schema.New(fields, &messages.Provenance{Traits: traits})
	return &Projector{transformer: p.NewTransformer(), known: known, out: batch.Batch{Fields: fields, Columns: make([]batch.Column, len(fields))}}
}

// GetSourceName returns the name that a column of the table has in files.
func (p *Plan) GetSourceName(tableName string) string {
	if rule := p.findRule(tableName); rule != nil {
		return rule.Name
	}
	return tableName
}

// Begin starts a file. It ignores file.Known.
func (p *Projector) Begin(file File) {
	file.Known, file.FixedTypes = p.known, true
	p.transformer.Begin(&file)
}

// Project returns the columns for in, and the indices of the rows with a value that
// cannot be cast, in any order. Both are valid as long as in is, and until the next call.
func (p *Projector) Project(in *batch.Batch) (out *batch.Batch, invalidRows []int32, err error) {
	s := p.transformer
	if s.err != nil {
		return nil, nil, s.err
	}
	s.load(in)
	if !s.isBindingCurrent(in.Fields) {
		if s.binding, err = p.bind(in.Fields); err != nil {
			return nil, nil, err
		}
	}
	p.out.Rows, p.invalidRows = in.Rows, p.invalidRows[:0]
	for i, column := range s.binding.filterColumns {
		p.out.Columns[i], invalidRows = column.compute(s.columns, nil, in.Rows, s.getNullValues(s.binding.columnMapping, column))
		p.invalidRows = append(p.invalidRows, invalidRows...)
	}
	return &p.out, p.invalidRows, nil
}

// FindAbsentColumn returns the name of a column that the last batch had no source for, or "".
func (p *Projector) FindAbsentColumn() string {
	for i, column := range p.transformer.binding.filterColumns {
		if len(column.sources) == 0 {
			return p.out.Fields[i].Name
		}
	}
	return ""
}

// UsesOnlyFileColumns reports whether the last batch itself had a source for every column.
func (p *Projector) UsesOnlyFileColumns() bool {
	s := p.transformer
	return !slices.ContainsFunc(s.binding.filterColumns, func(column *outputColumn) bool { return !s.binding.isFromFile(column) })
}

func (p *Projector) bind(source []schema.Field) (*binding, error) {
	s := p.transformer
	s.columns = s.columns[:len(source)+len(s.synthetic)]
	m, err := s.mapColumns(source)
	if err != nil {
		return nil, err
	}
	s.loadNestedFields(m)
	m.filterColumns = nil
	b := &binding{columnMapping: m, inputFields: source, batchKind: s.batchKind, isFileSpecific: m.hasSimilarKeys}
	for i, field := range p.out.Fields {
		column := s.findColumn(m, field.Name)
		column.known = new(p.known.Column(i))
		if err := s.prepareColumn(b, column); err != nil {
			return nil, err
		}
		m.filterColumns = append(m.filterColumns, column)
	}
	return b, nil
}
