package export

import (
	"context"
	"slices"
	"sync"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
)

// targetChunkBytes is large enough to amortize the cost of passing a chunk between
// goroutines.
const targetChunkBytes = 512 << 10

// chunk is a batch that owns its memory, so that it can be passed to another goroutine.
type chunk struct {
	batch.Batch
	byteCount int
	// filterErrorOffsets holds, for each row on which the filter failed, the number of the
	// chunk's rows that precede it. firstFilterError describes the first failure.
	filterErrorOffsets []int32
	firstFilterError   string
}

// chunkSource passes chunks to consume in order. consume owns each chunk.
type chunkSource func(ctx context.Context, consume func(*chunk) error) error

var chunkPool = sync.Pool{New: func() any { return new(chunk) }}

func newChunk(fields []schema.Field) *chunk {
	c := chunkPool.Get().(*chunk)
	*c = chunk{Fields: fields, Columns: batch.Resize(c.Columns, len(fields))}
	for i := range c.Columns {
		c.Columns[i].ResetAs(fields[i].Type)
	}
	return c
}

func (c *chunk) release() {
	if c.byteCount <= 8*targetChunkBytes {
		chunkPool.Put(c)
	}
}

func (c *chunk) isFull() bool { return c.byteCount+4*len(c.filterErrorOffsets) >= targetChunkBytes }

// appendRows copies rows, ignoring the columns beyond the chunk's own.
func (c *chunk) appendRows(rows *batch.Batch) {
	c.byteCount = 0
	for i := range c.Columns {
		dst, src := &c.Columns[i], &rows.Columns[i]
		if valueType := c.Fields[i].Type; valueType.IsNested() {
			for row := range rows.Rows {
				dst.AppendRow(src, valueType, row)
			}
		} else {
			appendSpans(dst, src)
			dst.Ints = append(dst.Ints, src.Ints...)
			dst.Floats = append(dst.Floats, src.Floats...)
			dst.Nulls = appendFlags(dst.Nulls, c.Rows, src.Nulls, rows.Rows)
			dst.Literals = appendFlags(dst.Literals, c.Rows, src.Literals, rows.Rows)
		}
		c.byteCount += countBytes(dst)
	}
	c.Rows += rows.Rows
}

func countBytes(column *batch.Column) int {
	byteCount := len(column.Data) + 8*column.Len()
	for i := range column.Children {
		byteCount += countBytes(&column.Children[i])
	}
	return byteCount
}

func appendSpans(dst, src *batch.Column) {
	if len(src.Spans) == 0 {
		return
	}
	const fixedCopyBytes = 32 // A fixed-size copy is faster for short values.
	total := 0
	for _, span := range src.Spans {
		total += int(span.Len)
	}
	offset := uint32(len(dst.Data))
	first := len(dst.Spans)
	dst.Data = slices.Grow(dst.Data, total+batch.Padding)
	dst.Spans = batch.Resize(dst.Spans, first+len(src.Spans))
	in, out := src.Data[:cap(src.Data)], dst.Data[:cap(dst.Data)]
	spans := dst.Spans[first:]
	for row, span := range src.Spans {
		if value := in[span.Start:]; span.Len <= fixedCopyBytes && len(value) >= fixedCopyBytes {
			block := [fixedCopyBytes]byte(value)
			*(*[fixedCopyBytes]byte)(out[offset:]) = block
		} else {
			copy(out[offset:], value[:span.Len])
		}
		spans[row] = batch.Span{Start: offset, Len: span.Len}
		offset += span.Len
	}
	dst.Data = out[:offset]
}

// appendFlags concatenates two flag slices. An empty slice means all false.
func appendFlags(dst []bool, dstRows int, src []bool, srcRows int) []bool {
	if len(dst)+len(src) == 0 {
		return dst
	}
	dst = append(append(dst, make([]bool, dstRows-len(dst))...), src...)
	return append(dst, make([]bool, srcRows-len(src))...)
}
