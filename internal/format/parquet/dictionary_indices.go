package parquet

import "github.com/millrace-io/millrace/internal/batch"

// unmappedValues are the values of a block whose source indices are not yet mapped to an entry.
type unmappedValues struct {
	rows, indices [blockRows]uint16
	spans         [blockRows]batch.Span
}

// getSourceIndices returns the source dictionary indices of the non-null strings, if they are
// usable.
func (c *columnWriter) getSourceIndices(column *batch.Column, start, end int, nulls []bool) batch.DictionaryIndices {
	from, rows := column.Indices.Dictionary, column.Indices.Rows
	if from == nil || len(rows) != len(column.Spans) || getPointer(from.Data) != getPointer(column.Data) || len(from.Spans) > c.dictionaryBytes/16 {
		return batch.DictionaryIndices{}
	}
	if rows = rows[start:end]; nulls != nil {
		rows = filterNulls(&c.scratch.sourceIndices, rows, nulls)
	}
	return batch.DictionaryIndices{Dictionary: from, Rows: rows}
}

// encodeIndexed is like encode, but looks up each entry of the source dictionary only once.
func (d *dictionary) encodeIndexed(indices []uint16, v *valueBlock, sourceIndices batch.DictionaryIndices, shared *encoderState) bool {
	if sourceIndices.Dictionary == nil {
		return d.encode(indices, v, shared)
	}
	entries := sourceIndices.Dictionary.Spans
	if d.source != sourceIndices.Dictionary {
		d.source, d.remapped = sourceIndices.Dictionary, batch.Resize(d.remapped, len(entries))
		clear(d.remapped)
	}
	unmapped, count, remapped := &shared.scratch.unmapped, uint(0), d.remapped
	for i, code := range sourceIndices.Rows {
		indices[i], unmapped.rows[count%blockRows] = remapped[code]-1, uint16(i)
		// A value that a transform has changed no longer equals its source entry.
		count += boolToBit(remapped[code] == 0) | boolToBit(entries[code] != v.spans[i])
	}
	if count == 0 {
		return true
	}
	for i, row := range unmapped.rows[:count] {
		unmapped.spans[i] = v.spans[row]
	}
	if !d.encode(unmapped.indices[:count], &valueBlock{data: v.data, spans: unmapped.spans[:count]}, shared) {
		return false
	}
	for i, row := range unmapped.rows[:count] {
		indices[row] = unmapped.indices[i]
		if code := sourceIndices.Rows[row]; entries[code] == v.spans[row] {
			remapped[code] = unmapped.indices[i] + 1
		}
	}
	return true
}
