package partition

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
)

// nestedCodec converts a nested column to and from bytes, which rowCodec packs like text.
// A value is a varint, which is 0 for null and else its span's length plus 1, and then its
// bytes, its number, or its items child by child.
type nestedCodec struct {
	index            int // of the column
	valueType        schema.Type
	encoded, decoded batch.Column
}

// encode returns a column that is valid until the next call.
func (c *nestedCodec) encode(in *batch.Column) batch.Column {
	c.encoded.Reset()
	for row := range in.Spans {
		start := len(c.encoded.Data)
		c.encoded.Data = encodeValue(c.encoded.Data, in, c.valueType, row)
		c.encoded.Spans = append(c.encoded.Spans, batch.Span{Start: uint32(start), Len: uint32(len(c.encoded.Data) - start)})
	}
	return c.encoded
}

func encodeValue(dst []byte, column *batch.Column, valueType schema.Type, row int) []byte {
	switch {
	case column.IsNull(row):
		return append(dst, 0)
	case len(column.Floats) > 0:
		return binary.LittleEndian.AppendUint64(append(dst, 1), math.Float64bits(column.Floats[row]))
	case len(column.Ints) > 0:
		return binary.LittleEndian.AppendUint64(append(dst, 1), uint64(column.Ints[row]))
	}
	span := column.Spans[row]
	if dst = binary.AppendUvarint(dst, uint64(span.Len)+1); !valueType.IsNested() {
		return append(dst, column.Bytes(row)...)
	}
	for i, field := range valueType.Children() {
		for item := range span.Len {
			dst = encodeValue(dst, &column.Children[i], field.Type, int(span.Start+item))
		}
	}
	return dst
}

// decode returns a column that is valid until the next call.
func (c *nestedCodec) decode(encoded *batch.Column) batch.Column {
	c.decoded.ResetAs(c.valueType)
	for row := range encoded.Spans {
		decodeValue(encoded.Bytes(row), &c.decoded, c.valueType)
	}
	dropUnusedNulls(&c.decoded)
	return c.decoded
}

// decodeValue appends the first value of data to column.
func decodeValue(data []byte, column *batch.Column, valueType schema.Type) (rest []byte) {
	header, headerSize := binary.Uvarint(data)
	length := header - 1
	switch data = data[headerSize:]; {
	case header == 0:
		column.AppendNull(valueType)
		return data
	case valueType.IsNested():
		column.Spans = append(column.Spans, batch.Span{Start: uint32(column.Children[0].Len()), Len: uint32(length)})
		for i, field := range valueType.Children() {
			for range length {
				data = decodeValue(data, &column.Children[i], field.Type)
			}
		}
	case valueType.UsesSpans():
		column.AppendBytes(data[:length])
		data = data[length:]
	case valueType.Kind == schema.Float:
		column.Floats, data = append(column.Floats, math.Float64frombits(binary.LittleEndian.Uint64(data))), data[8:]
	default:
		column.Ints, data = append(column.Ints, int64(binary.LittleEndian.Uint64(data))), data[8:]
	}
	column.Nulls = append(column.Nulls, false)
	return data
}

func dropUnusedNulls(column *batch.Column) {
	if !slices.Contains(column.Nulls, true) {
		column.Nulls = column.Nulls[:0]
	}
	for i := range column.Children {
		dropUnusedNulls(&column.Children[i])
	}
}
