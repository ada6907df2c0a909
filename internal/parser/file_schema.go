package parser

import (
	"fmt"
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform"
	"github.com/millrace-io/millrace/pkg/messages"
)

// fileSchema is the union of the columns of one file's batches.
type fileSchema struct {
	fields    []schema.Field
	hasValues []bool // parallel to fields
	// batchFields are the last batch's, and indices locates them in fields.
	batchFields []schema.Field
	indices     []int
}

func (f *fileSchema) reset() {
	*f = fileSchema{hasValues: f.hasValues[:0], indices: f.indices[:0]}
}

// add takes the types of rows, because a column's type only widens within a file.
func (f *fileSchema) add(rows *batch.Batch) error {
	if !schema.EqualFields(rows.Fields, f.batchFields) {
		if f.fields, f.indices = mergeFields(f.fields, rows.Fields, f.indices[:0]); len(f.fields) > format.MaxColumns {
			return fmt.Errorf("the table would have %d columns, over the limit of %d", len(f.fields), format.MaxColumns)
		}
		f.hasValues = append(f.hasValues, make([]bool, len(f.fields)-len(f.hasValues))...)
	}
	f.batchFields = rows.Fields
	for i, index := range f.indices {
		f.hasValues[index] = f.hasValues[index] || rows.Rows > 0 && rows.Columns[i].HasValues()
	}
	return nil
}

// mergeFields returns base with the types of fields, followed by those of fields that it
// lacks. It appends the index of each of fields in the result to indices.
func mergeFields(base, fields []schema.Field, indices []int) ([]schema.Field, []int) {
	if len(base) == 0 {
		for i := range fields {
			indices = append(indices, i)
		}
		return fields, indices
	}
	merged, indexByKey := slices.Clone(base), schema.IndexByKey(base)
	for _, field := range fields {
		index, found := indexByKey[schema.NormalizeName(field.Name)]
		if !found {
			index, merged = len(merged), append(merged, field)
		}
		merged[index].Type, indices = field.Type, append(indices, index)
	}
	return merged, indices
}

// listFields returns the fields, ending with the last syntheticCount of the last batch.
func (f *fileSchema) listFields(syntheticCount int) []schema.Field {
	if schema.EqualFields(f.fields, f.batchFields) {
		return f.fields
	}
	synthetic := f.batchFields[len(f.batchFields)-syntheticCount:]
	own := slices.DeleteFunc(slices.Clone(f.fields), func(field schema.Field) bool { return slices.Contains(synthetic, field) })
	return slices.Concat(own, synthetic)
}

// getProvenance adds which columns are empty to what the transformer has found.
func (f *fileSchema) getProvenance(columns *transform.FileColumns) messages.Provenance {
	provenance := messages.Provenance{Traits: columns.Traits, Omitted: columns.Omitted}
	for i, field := range f.fields {
		if f.hasValues[i] {
			continue
		}
		traits := provenance.Traits[field.Name]
		if traits.Empty = true; provenance.Traits == nil {
			provenance.Traits = map[string]messages.ColumnTraits{}
		}
		provenance.Traits[field.Name] = traits
	}
	return provenance
}
