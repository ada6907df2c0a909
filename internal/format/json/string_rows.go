package json

import (
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
)

// stringColumn is one string column of a batch, in the layout that encodeStringRows reads.
type stringColumn struct {
	prefix []byte // followed by batch.Padding
	data   []byte
	spans  []batch.Span
	nulls  []bool
}

// prepareStringColumns fills e.columns, and reports whether every value of b is a string or null.
func (e *encoder) prepareStringColumns(b *batch.Batch) bool {
	e.columns = batch.Resize(e.columns, len(e.fields))
	for i, field := range e.fields {
		column, cell := &b.Columns[i], &e.columns[i]
		if field.Type.Kind != schema.String || len(column.Literals) > 0 {
			return false
		}
		if cell.prefix = cell.prefix[:0]; i == 0 {
			cell.prefix = append(append(cell.prefix, e.frame.between...), '{')
		}
		cell.prefix = slices.Grow(append(cell.prefix, e.prefixes[i]...), batch.Padding)
		cell.data = column.Data
		cell.spans = column.Spans
		cell.nulls = column.Nulls
	}
	return len(e.columns) > 0
}

// releaseStringColumns drops the references to the batch, whose buffers may be large.
func (e *encoder) releaseStringColumns() {
	for i := range e.columns {
		e.columns[i] = stringColumn{prefix: e.columns[i].prefix}
	}
}
