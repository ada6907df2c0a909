package partition

import (
	"fmt"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform/cast"
)

// Restorer adds the plain key columns to batches read from one partition's parts. It is
// not safe for concurrent use.
type Restorer struct {
	table  []schema.Field
	values map[int]*batch.Column // one row each, by index in table

	source        []schema.Field
	sourceIndices []int // per column of out, its index in source or, complemented, in table
	zeros         []int32
	out           batch.Batch
}

// NewRestorer parses the key values from partitionPath.
func (s *Scheme) NewRestorer(table []schema.Field, partitionPath string) (*Restorer, error) {
	values, err := s.ParsePath(partitionPath)
	if err != nil {
		return nil, err
	}
	r := &Restorer{table: table, values: map[int]*batch.Column{}}
	for index, field := range table {
		level := s.findPlainKey(field.Name)
		if level < 0 {
			continue
		}
		var column batch.Column
		if values[level] == nil {
			column.FillNulls(field.Type, 1)
		} else if column, _ = cast.New(schema.Type{}, field.Type, cast.Syntax{IsOwnText: true}).Convert(cast.NewTextColumn(*values[level])); column.IsNull(0) {
			return nil, fmt.Errorf("partition %q: %q is not of type %s", partitionPath, *values[level], field.Type)
		}
		r.values[index] = &column
	}
	return r, nil
}

// Restore returns the keys, typed, and those of b's columns that the table has,
// in the table's order. The result is valid until the next call.
func (r *Restorer) Restore(b *batch.Batch) *batch.Batch {
	if r.sourceIndices == nil || !schema.EqualFields(r.source, b.Fields) {
		r.mapColumns(b.Fields)
	}
	r.zeros = batch.Resize(r.zeros, b.Rows)
	r.out.Rows = b.Rows
	for i, from := range r.sourceIndices {
		if from >= 0 {
			r.out.Columns[i] = b.Columns[from]
		} else {
			r.out.Columns[i].Take(r.values[^from], r.zeros)
		}
	}
	return &r.out
}

func (r *Restorer) mapColumns(source []schema.Field) {
	indexByName := schema.IndexByKey(source)
	r.source = source
	r.sourceIndices = nil
	r.out.Fields = nil
	for i, field := range r.table {
		if r.values[i] != nil {
			r.sourceIndices = append(r.sourceIndices, ^i)
			r.out.Fields = append(r.out.Fields, field)
		} else if index, found := indexByName[schema.NormalizeName(field.Name)]; found {
			r.sourceIndices = append(r.sourceIndices, index)
			r.out.Fields = append(r.out.Fields, source[index])
		}
	}
	r.out.Columns = make([]batch.Column, len(r.sourceIndices))
}
