package batch

import (
	"fmt"

	"github.com/millrace-io/millrace/internal/schema"
)

// maxNestedTextBytes limits the text of one nested value. The limit on a record's size does not,
// because the text repeats a struct's field names for each element of a list.
const maxNestedTextBytes = 64 << 20

// EstimateTextSize returns the approximate length of AppendText's result, without escapes.
func (c *Column) EstimateTextSize(valueType schema.Type, row int) int {
	const scalarBytes, punctuationBytes = 12, 4
	if valueType.UsesSpans() {
		return int(c.Spans[row].Len) + punctuationBytes
	}
	if !valueType.IsNested() {
		return scalarBytes
	}
	size, span := punctuationBytes, c.Spans[row]
	for i, field := range valueType.Children() {
		if valueType.Kind == schema.Struct {
			size += int(span.Len) * (len(field.Name) + punctuationBytes)
		}
		for index := range span.Len {
			size += c.Children[i].EstimateTextSize(field.Type, int(span.Start+index))
		}
	}
	return size
}

// CheckTextSize fails if the row's value is nested and its text is too long to build in memory.
func (c *Column) CheckTextSize(field schema.Field, row int) error {
	if field.Type.IsNested() && c.EstimateTextSize(field.Type, row) > maxNestedTextBytes {
		return fmt.Errorf("column %q: the JSON text of a nested value is over the limit of %d MiB: use the format parquet or avro", field.Name, maxNestedTextBytes>>20)
	}
	return nil
}
