package batch

import (
	"slices"

	"github.com/millrace-io/millrace/internal/schema"
)

// Aligner projects batches onto one list of fields. Columns are matched by schema.NormalizeName,
// missing columns are null, and extra columns are dropped. It converts no types.
type Aligner struct {
	source        []schema.Field
	sourceIndices []int // per field, the source column index or -1
	indexByKey    map[string]int
	nulls         []*Column // per field, shared by those of one type
	out           Batch
}

// NewAligner returns an Aligner that projects batches onto fields.
func NewAligner(fields []schema.Field) *Aligner {
	return &Aligner{out: Batch{Fields: fields, Columns: make([]Column, len(fields))}}
}

// Align returns a view of b, valid until the next call.
func (a *Aligner) Align(b *Batch) *Batch {
	if a.sourceIndices == nil || !schema.EqualFields(a.source, b.Fields) {
		a.matchFields(b.Fields)
	}
	a.out.Rows = b.Rows
	for i, sourceIndex := range a.sourceIndices {
		if sourceIndex >= 0 {
			a.out.Columns[i] = b.Columns[sourceIndex]
		} else {
			a.out.Columns[i] = a.getNulls(i, b.Rows)
		}
	}
	return &a.out
}

func (a *Aligner) matchFields(source []schema.Field) {
	if a.indexByKey == nil {
		a.indexByKey = schema.IndexByKey(a.out.Fields)
	}
	a.source = source
	a.sourceIndices = slices.Repeat([]int{-1}, len(a.out.Fields))
	for sourceIndex, field := range source {
		if index, found := a.indexByKey[schema.NormalizeName(field.Name)]; found {
			a.sourceIndices[index] = sourceIndex
		}
	}
}

func (a *Aligner) getNulls(index, rows int) Column {
	if a.nulls == nil {
		byType := map[schema.Type]*Column{}
		for _, field := range a.out.Fields {
			if byType[field.Type] == nil {
				byType[field.Type] = &Column{}
			}
			a.nulls = append(a.nulls, byType[field.Type])
		}
	}
	column := a.nulls[index]
	if column.Len() < max(rows, 1) {
		column.FillNulls(a.out.Fields[index].Type, max(rows, 1))
	}
	return column.slice(0, rows)
}
