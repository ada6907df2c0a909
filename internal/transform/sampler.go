package transform

import (
	"fmt"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform/cast"
)

// Sampler infers types from batches of several files, whether or not the plan enables
// inference. It ignores the filter and File.Known, and leaves it to the Transformer to
// report errors. It is not safe for concurrent use.
type Sampler struct {
	fileState
	// columns names the samples, which have the same indices.
	columns schema.Schema
	samples []*columnSample
}

type columnSample struct {
	field     schema.Field
	typeKnown bool // declared by the user or by a typed file
	inferred  cast.InferredType
}

// NewSampler returns a Sampler. Call Begin before Add.
func (p *Plan) NewSampler() *Sampler { return &Sampler{plan: p} }

// Begin starts a file.
func (s *Sampler) Begin(file File) {
	file.Known = &s.columns
	s.begin(&file)
}

// Add samples every row of a batch.
func (s *Sampler) Add(in *batch.Batch) {
	if s.err != nil || len(in.Fields) == 0 {
		return
	}
	s.load(in)
	m, err := s.mapColumns(in.Fields)
	if err != nil {
		return
	}
	s.loadNestedFields(m)
	for _, column := range m.outputs {
		m.resolveSourceType(column)
		switch seen := s.getSample(column); {
		case column.hasDeclaredType():
			seen.field.Type, seen.typeKnown = column.field.Type, true
		case !s.isText(m, column):
			if wider, ok := schema.Widen(seen.field.Type, column.sourceType); ok && seen.typeKnown {
				seen.field.Type = wider
			} else if !seen.typeKnown {
				seen.field.Type, seen.typeKnown = column.sourceType, true
			}
		case !seen.typeKnown:
			s.addToInference(&seen.inferred, m, column)
			seen.field.Type = seen.inferred.Type()
		}
	}
}

func (s *Sampler) getSample(column *outputColumn) *columnSample {
	if column.known == nil {
		added := schema.Column{Field: schema.Field{Name: column.field.Name}}
		if column.spellings[0] != added.Name {
			added.Spellings = column.spellings[:1]
		}
		s.columns.Apply(&schema.Update{Added: []schema.Column{added}})
		s.samples = append(s.samples, &columnSample{field: added.Field})
	}
	return s.samples[s.columns.Names().FindExact(column.field.Name)]
}

// Fields returns the table's columns in order of first appearance.
func (s *Sampler) Fields() []schema.Field {
	if len(s.samples) == 0 {
		return s.plan.Declared()
	}
	fields := make([]schema.Field, len(s.samples))
	for i, seen := range s.samples {
		fields[i] = seen.field
	}
	return fields
}

// ListInferred returns the columns whose type the sample's text has shown.
func (s *Sampler) ListInferred() (columns []schema.Column) {
	for i, seen := range s.samples {
		if !seen.typeKnown && seen.inferred.HasValues() {
			columns = append(columns, schema.Column{Field: seen.field, ColumnTraits: s.columns.Column(i).ColumnTraits})
		}
	}
	return columns
}

// Warnings names the columns that stay text only because a setting is missing.
func (s *Sampler) Warnings() (warnings []string) {
	for _, seen := range s.samples {
		if warning := seen.inferred.Warning(); warning != "" && !seen.typeKnown {
			warnings = append(warnings, fmt.Sprintf("column %q stays text: %s", seen.field.Name, warning))
		}
	}
	return warnings
}
