package partition

import (
	"encoding/binary"
	"math"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
)

// A packed row holds its text cells, then its numbers. Each cell starts with a byte of
// flags. For text, that byte also holds the length, or longText followed by a four-byte
// length.
const (
	nullFlag, literalFlag = 1, 2
	flagBits              = 2
	longText              = 0xFF >> flagBits
	numberSize            = 1 + 8
	// stride is the fixed number of bytes copied for short text, whatever its length.
	stride = 32
)

// rowCodec packs the rows of a batch, and unpacks them into another.
type rowCodec struct {
	textColumns, numberColumns []int          // column indices
	nested                     []nestedCodec  // for the nested ones among textColumns
	in, unpacked               []batch.Column // with nested values encoded
	flags                      [][]uint8      // per column; empty if no row has any
	maxSizes                   []int
	out                        batch.Batch
}

func newRowCodec(fields []schema.Field) rowCodec {
	c := rowCodec{
		flags:    make([][]uint8, len(fields)),
		unpacked: make([]batch.Column, len(fields)),
		out:      batch.Batch{Fields: fields, Columns: make([]batch.Column, len(fields))},
	}
	for index, field := range fields {
		if field.Type.IsNested() {
			c.nested = append(c.nested, nestedCodec{index: index, valueType: field.Type})
		}
		if isPackedAsText(field.Type) {
			c.textColumns = append(c.textColumns, index)
		} else {
			c.numberColumns = append(c.numberColumns, index)
		}
	}
	return c
}

func isPackedAsText(valueType schema.Type) bool { return valueType.UsesSpans() || valueType.IsNested() }

// load makes b the input, and returns an upper bound on each row's packed size.
func (c *rowCodec) load(b *batch.Batch) []int {
	c.in = append(c.in[:0], b.Columns...)
	for i := range c.nested {
		codec := &c.nested[i]
		c.in[codec.index] = codec.encode(&b.Columns[codec.index])
	}
	c.maxSizes = batch.Resize(c.maxSizes, b.Rows)
	maxSizes := c.maxSizes
	for row := range maxSizes {
		maxSizes[row] = (1+4)*len(c.textColumns) + numberSize*len(c.numberColumns) + stride
	}
	for index := range c.in {
		column := &c.in[index]
		flags := c.flags[index][:0]
		for row, span := range column.Spans {
			maxSizes[row] += int(span.Len)
		}
		if len(column.Nulls)+len(column.Literals) > 0 {
			flags = batch.Resize(flags, b.Rows)
			for row := range flags {
				flags[row] = flagIf(column.IsNull(row), nullFlag) | flagIf(column.IsLiteral(row), literalFlag)
			}
		}
		c.flags[index] = flags
	}
	return maxSizes
}

func flagIf(set bool, flag uint8) uint8 {
	if set {
		return flag
	}
	return 0
}

func (c *rowCodec) getFlags(index, row int) uint8 {
	if flags := c.flags[index]; uint(row) < uint(len(flags)) {
		return flags[row]
	}
	return 0
}

// pack writes a row at dst[offset:], and returns the offset of its end.
func (c *rowCodec) pack(dst []byte, offset, row int) int {
	for _, index := range c.textColumns {
		column := &c.in[index]
		start, size := int(column.Spans[row].Start), int(column.Spans[row].Len)
		if size <= stride && start+stride <= cap(column.Data) {
			cell := (*[1 + stride]byte)(dst[offset : offset+1+stride])
			text := *(*[stride]byte)(column.Data[start : start+stride])
			cell[0], *(*[stride]byte)(cell[1:]) = uint8(size)<<flagBits|c.getFlags(index, row), text
			offset += 1 + size
			continue
		}
		dst[offset] = uint8(min(size, longText))<<flagBits | c.getFlags(index, row)
		if offset++; size >= longText {
			binary.LittleEndian.PutUint32(dst[offset:], uint32(size))
			offset += 4
		}
		offset += copy(dst[offset:], column.Bytes(row))
	}
	for _, index := range c.numberColumns {
		column := &c.in[index]
		cell := (*[numberSize]byte)(dst[offset : offset+numberSize])
		cell[0] = c.getFlags(index, row)
		if len(column.Floats) > 0 {
			binary.LittleEndian.PutUint64(cell[1:], math.Float64bits(column.Floats[row]))
		} else {
			binary.LittleEndian.PutUint64(cell[1:], uint64(column.Ints[row]))
		}
		offset += numberSize
	}
	return offset
}

// unpack returns a batch whose text points into data.
func (c *rowCodec) unpack(data []byte, rows int) *batch.Batch {
	c.prepare(data, rows)
	offset := 0
	for row := range rows {
		for _, index := range c.textColumns {
			column := &c.unpacked[index]
			head := data[offset]
			size := int(head >> flagBits)
			if offset++; size == longText {
				size = int(binary.LittleEndian.Uint32(data[offset:]))
				offset += 4
			}
			column.Spans[row] = batch.Span{Start: uint32(offset), Len: uint32(size)}
			offset += size
			if head&(nullFlag|literalFlag) != 0 {
				applyFlags(column, row, head)
			}
		}
		for _, index := range c.numberColumns {
			column := &c.unpacked[index]
			cell := (*[numberSize]byte)(data[offset : offset+numberSize])
			if value := binary.LittleEndian.Uint64(cell[1:]); len(column.Floats) > 0 {
				column.Floats[row] = math.Float64frombits(value)
			} else {
				column.Ints[row] = int64(value)
			}
			if offset += numberSize; cell[0] != 0 {
				column.SetNull(row)
			}
		}
	}
	copy(c.out.Columns, c.unpacked)
	for i := range c.nested {
		codec := &c.nested[i]
		c.out.Columns[codec.index] = codec.decode(&c.unpacked[codec.index])
	}
	return &c.out
}

func (c *rowCodec) prepare(data []byte, rows int) {
	c.out.Rows = rows
	for index, field := range c.out.Fields {
		column := &c.unpacked[index]
		switch column.Reset(); {
		case isPackedAsText(field.Type):
			column.Data = data
			column.Spans = batch.Resize(column.Spans, rows)
		case field.Type.Kind == schema.Float:
			column.Floats = batch.Resize(column.Floats, rows)
		default:
			column.Ints = batch.Resize(column.Ints, rows)
		}
	}
}

func applyFlags(column *batch.Column, row int, flags uint8) {
	if flags&nullFlag != 0 {
		column.Spans[row] = batch.Span{}
		column.SetNull(row)
		return
	}
	if len(column.Literals) == 0 {
		column.Literals = batch.Resize(column.Literals, len(column.Spans))
		clear(column.Literals)
	}
	column.Literals[row] = true
}
