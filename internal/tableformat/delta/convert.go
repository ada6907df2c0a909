package delta

import (
	"fmt"
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform/cast"
)

// batchConverter converts batches between a table's fields and their stored form, in either direction.
type batchConverter struct {
	converters []convertFunc // per field
	view       batch.Batch
}

func newBatchConverter(from, to []schema.Field) *batchConverter {
	c := &batchConverter{converters: make([]convertFunc, len(from)), view: batch.Batch{Fields: to}}
	for i, field := range from {
		c.converters[i] = newConvertFunc(field.Type, to[i].Type)
		if c.converters[i] != nil && field.Type.IsNested() {
			c.converters[i] = withCompaction(field.Type, c.converters[i])
		}
	}
	return c
}

// convertBatch returns a batch that is valid until the next call.
func (c *batchConverter) convertBatch(b *batch.Batch) (*batch.Batch, error) {
	c.view.Rows, c.view.Columns = b.Rows, append(c.view.Columns[:0], b.Columns...)
	if index, err := convertColumns(c.converters, c.view.Columns); err != nil {
		return nil, fmt.Errorf("column %q: %w", c.view.Fields[index].Name, err)
	}
	return &c.view, nil
}

// convertFunc returns a column that is valid until the next call. It is nil if two types have
// the same representation.
type convertFunc func(column *batch.Column) (batch.Column, error)

// convertColumns replaces the elements of columns.
func convertColumns(converters []convertFunc, columns []batch.Column) (failedIndex int, err error) {
	for i, convert := range converters {
		if convert == nil {
			continue
		}
		if columns[i], err = convert(&columns[i]); err != nil {
			return i, err
		}
	}
	return 0, nil
}

func newConvertFunc(from, to schema.Type) convertFunc {
	switch {
	case from.IsNested():
		return newNestedConvertFunc(from, to)
	case from.Kind == to.Kind && from.Unit == to.Unit, from.Kind == schema.JSON, to.Kind == schema.JSON:
		return nil
	case from.Kind == schema.Timestamp && to.Kind == schema.String:
		return newNanosFormatter(from)
	}
	caster := cast.New(from, to, cast.Syntax{})
	return func(column *batch.Column) (batch.Column, error) {
		converted, invalidRows := caster.Convert(column)
		if len(invalidRows) > 0 {
			return converted, fmt.Errorf("a value of type %s has no equal of type %s", from, to)
		}
		return converted, nil
	}
}

func newNestedConvertFunc(from, to schema.Type) convertFunc {
	var converters []convertFunc
	for i, child := range from.Children() {
		converters = append(converters, newConvertFunc(child.Type, to.Children()[i].Type))
	}
	if !slices.ContainsFunc(converters, func(convert convertFunc) bool { return convert != nil }) {
		return nil
	}
	var children []batch.Column
	return func(column *batch.Column) (batch.Column, error) {
		children = append(children[:0], column.Children...)
		_, err := convertColumns(converters, children)
		return batch.Column{Spans: column.Spans, Nulls: column.Nulls, Children: children}, err
	}
}

// withCompaction drops the children that no row uses, which may be many, or may not convert.
func withCompaction(nestedType schema.Type, convert convertFunc) convertFunc {
	var compacted batch.Column
	return func(column *batch.Column) (batch.Column, error) {
		compacted.ResetAs(nestedType)
		for row := range column.Len() {
			compacted.AppendRow(column, nestedType, row)
		}
		return convert(&compacted)
	}
}

// getNanosLayout returns a layout of fixed width, so that the strings sort in time order.
func getNanosLayout(timestampType schema.Type) string {
	if timestampType.Naive {
		return "2006-01-02T15:04:05.000000000"
	}
	return "2006-01-02T15:04:05.000000000Z"
}

func newNanosFormatter(timestampType schema.Type) convertFunc {
	var formatted batch.Column
	return func(timestamps *batch.Column) (batch.Column, error) {
		formatted.Reset()
		formatted.Nulls = append(formatted.Nulls, timestamps.Nulls...)
		var buffer [40]byte
		for row, nanos := range timestamps.Ints {
			text := buffer[:0]
			if !timestamps.IsNull(row) {
				text = timestampType.Time(nanos).AppendFormat(text, getNanosLayout(timestampType))
			}
			formatted.AppendBytes(text)
		}
		return formatted, nil
	}
}
