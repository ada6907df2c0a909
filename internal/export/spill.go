package export

import (
	"context"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"unsafe"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
)

// spillBuffer is an on-disk queue of the rows that are not yet in an output file. It
// stores one file per chunk, and keeps none open.
type spillBuffer struct {
	directory string
	fields    []schema.Field
	rowCount  int64

	chunkRowCounts   []int // rows per chunk
	firstChunkNumber int   // in the first chunk's file name
	firstChunkOffset int   // rows already discarded from the first chunk
	buffer           []byte
}

func (b *spillBuffer) getChunkPath(index int) string {
	return filepath.Join(b.directory, "rows-"+strconv.Itoa(b.firstChunkNumber+index))
}

func (b *spillBuffer) push(c *chunk) error {
	defer c.release()
	if c.Rows == 0 {
		return nil
	}
	b.buffer = appendColumns(b.buffer[:0], c.Columns)
	b.chunkRowCounts = append(b.chunkRowCounts, c.Rows)
	b.rowCount += int64(c.Rows)
	return os.WriteFile(b.getChunkPath(len(b.chunkRowCounts)-1), b.buffer, 0o600)
}

func (b *spillBuffer) loadChunk(index int) (*chunk, error) {
	file, err := os.Open(b.getChunkPath(index))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	b.buffer = batch.Resize(b.buffer, int(info.Size()))
	if _, err := file.ReadAt(b.buffer, 0); err != nil {
		return nil, err
	}
	c := newChunk(b.fields)
	c.Rows = b.chunkRowCounts[index]
	c.byteCount = len(b.buffer)
	readColumns(b.buffer, c.Columns)
	return c, nil
}

func appendColumns(data []byte, columns []batch.Column) []byte {
	for _, column := range columns {
		data = appendSlice(appendSlice(appendSlice(data, column.Data), column.Spans), column.Ints)
		data = appendSlice(appendSlice(appendSlice(data, column.Floats), column.Nulls), column.Literals)
		data = appendColumns(data, column.Children)
	}
	return data
}

// readColumns is the inverse of appendColumns. columns must already have their Children.
func readColumns(data []byte, columns []batch.Column) (rest []byte) {
	for i := range columns {
		column := &columns[i]
		data = readSlice(readSlice(readSlice(data, &column.Data), &column.Spans), &column.Ints)
		data = readSlice(readSlice(readSlice(data, &column.Floats), &column.Nulls), &column.Literals)
		column.Data = slices.Grow(column.Data, batch.Padding)
		data = readColumns(data, column.Children)
	}
	return data
}

// peekRows returns a source of the oldest rows, without removing them.
func (b *spillBuffer) peekRows(rows int64) chunkSource {
	return func(_ context.Context, consume func(*chunk) error) error {
		for index, start, remaining := 0, b.firstChunkOffset, rows; remaining > 0; index, start = index+1, 0 {
			c, err := b.loadChunk(index)
			if err != nil {
				return err
			}
			if end := int(min(int64(c.Rows), int64(start)+remaining)); end-start < c.Rows {
				c.Slice(&c.Batch, start, end)
			}
			remaining -= int64(c.Rows)
			if err := consume(c); err != nil {
				return err
			}
		}
		return nil
	}
}

func (b *spillBuffer) discardRows(rows int64) error {
	b.rowCount -= rows
	rows += int64(b.firstChunkOffset)
	for len(b.chunkRowCounts) > 0 && rows >= int64(b.chunkRowCounts[0]) {
		if err := os.Remove(b.getChunkPath(0)); err != nil {
			return err
		}
		rows -= int64(b.chunkRowCounts[0])
		b.chunkRowCounts = b.chunkRowCounts[1:]
		b.firstChunkNumber++
	}
	b.firstChunkOffset = int(rows)
	return nil
}

// pointerFree lists the element types that contain no pointers, and so can be copied as
// bytes.
type pointerFree interface {
	byte | bool | int64 | float64 | batch.Span
}

func asBytes[T pointerFree](values []T) []byte {
	var element T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(element)))
}

func appendSlice[T pointerFree](data []byte, values []T) []byte {
	return append(binary.AppendUvarint(data, uint64(len(values))), asBytes(values)...)
}

func readSlice[T pointerFree](data []byte, values *[]T) (rest []byte) {
	count, width := binary.Uvarint(data)
	*values = batch.Resize(*values, int(count))
	return data[width+copy(asBytes(*values), data[width:]):]
}
