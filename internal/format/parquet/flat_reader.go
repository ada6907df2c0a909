package parquet

import (
	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
)

// flatReader reads a column that has one value or null per row.
type flatReader struct {
	*chunkReader
	expander nullExpander
}

// emptyData is the padded Data of a column that contains only nulls.
var emptyData = make([]byte, 0, batch.Padding)

// read sets out to the next rows, which the current page must hold.
func (r *flatReader) read(out *batch.Column, rows int) (err error) {
	r.remaining -= rows
	if r.definitions.skipRun(rows, r.leaf.definition) {
		*out, err = r.readValues(rows)
		return err
	}
	levels, present := r.levelBuffer[:rows], uint(0)
	if err := r.definitions.read(levels); err != nil {
		return err
	}
	nulls := r.expander.resizeNulls(rows)
	for i, level := range levels {
		nulls[i] = level != r.leaf.definition
		present += boolToBit(!nulls[i])
	}
	dense, err := r.readValues(int(present))
	if err != nil {
		return err
	}
	*out = r.expander.expand(&dense, nulls, r.leaf.Type)
	return nil
}

// nullExpander inserts nulls between the values of a page.
type nullExpander struct{ buffers batch.Column }

func (e *nullExpander) resizeNulls(rowCount int) []bool {
	e.buffers.Nulls = batch.Resize(e.buffers.Nulls, rowCount)
	return e.buffers.Nulls
}

// expand returns a column that has the values of dense in its non-null rows.
func (e *nullExpander) expand(dense *batch.Column, nulls []bool, valueType schema.Type) batch.Column {
	out, buffers := batch.Column{Nulls: nulls}, &e.buffers
	switch {
	case valueType.UsesSpans():
		buffers.Spans = expandNulls(buffers.Spans, dense.Spans, nulls)
		if out.Data, out.Spans = dense.Data, buffers.Spans; len(dense.Spans) == 0 {
			out.Data = emptyData
		} else if dense.Indices.Dictionary != nil {
			buffers.Indices.Rows = expandNulls(buffers.Indices.Rows, dense.Indices.Rows, nulls)
			out.Indices = batch.DictionaryIndices{Dictionary: dense.Indices.Dictionary, Rows: buffers.Indices.Rows}
		}
	case valueType.Kind == schema.Float:
		buffers.Floats = expandNulls(buffers.Floats, dense.Floats, nulls)
		out.Floats = buffers.Floats
	default:
		buffers.Ints = expandNulls(buffers.Ints, dense.Ints, nulls)
		out.Ints = buffers.Ints
	}
	return out
}

// expandNulls copies the dense values to the non-null rows, and zeroes the null rows.
func expandNulls[T any](dst, dense []T, nulls []bool) []T {
	dst = batch.Resize(dst, len(nulls))
	var choice [2]T // indexed, because a branch on nulls is unpredictable
	next := uint(0)
	for i, null := range nulls {
		if next >= uint(len(dense)) {
			clear(dst[i:])
			break
		}
		choice[0] = dense[next]
		dst[i] = choice[boolToBit(null)]
		next += boolToBit(!null)
	}
	return dst
}
