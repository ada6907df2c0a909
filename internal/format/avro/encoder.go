package avro

import (
	"cmp"
	"encoding/binary"
	"io"
	"math"

	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
)

// codecNames holds the compressions that a header names differently.
var codecNames = map[string]string{"": "snappy", "zstd": "zstandard", "none": "null"}

type encoder struct {
	compression string
	codecs      codecCache
	fields      []schema.Field
	avroSchema  *avro.Schema
	writer      *ocf.Writer
	record      []byte
}

// Begin implements format.Encoder.
func (e *encoder) Begin(dst io.Writer, fields []schema.Field) error {
	codec, err := e.codecs.get(cmp.Or(codecNames[e.compression], e.compression))
	if err != nil {
		return err
	}
	if e.avroSchema == nil || !schema.EqualFields(e.fields, fields) {
		if e.avroSchema, err = buildSchema(fields); err != nil {
			return err
		}
	}
	e.fields = fields
	e.writer, err = ocf.NewWriter(dst, e.avroSchema, ocf.WithCodec(codec))
	return err
}

// Append implements format.Encoder.
func (e *encoder) Append(b *batch.Batch) error {
	for row := range b.Rows {
		record := e.record[:0]
		for i := range e.fields {
			record = appendValue(record, &b.Columns[i], &e.fields[i].Type, row, true)
		}
		e.record = record
		if _, err := e.writer.Write(record); err != nil {
			return err
		}
	}
	return nil
}

// End implements format.Encoder.
func (e *encoder) End() error { return e.writer.Close() }

// appendValue starts with the index of the union's branch if the value isNullable.
func appendValue(dst []byte, column *batch.Column, dataType *schema.Type, row int, isNullable bool) []byte {
	const nullBranch, valueBranch = 0, 2 // 0 and 1 in zigzag encoding
	switch {
	case dataType.Kind == schema.Null: // Its Avro type is not a union.
		return dst
	case column.IsNull(row):
		return append(dst, nullBranch)
	case isNullable:
		dst = append(dst, valueBranch)
	}
	switch dataType.Kind {
	case schema.String, schema.JSON, schema.Binary:
		if dataType.Length > 0 {
			return append(dst, column.Bytes(row)...)
		}
		return appendBytes(dst, column.Bytes(row))
	case schema.UUID:
		const textBytes = 36
		return column.AppendText(binary.AppendVarint(dst, textBytes), *dataType, row)
	case schema.Decimal:
		if dataType.UsesSpans() {
			return appendBytes(dst, trimSignExtension(column.Bytes(row)))
		}
		return appendUnscaled(dst, byte(column.Ints[row]>>63), column.Ints[row])
	case schema.Float:
		if dataType.Bits == 32 {
			return binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(column.Floats[row])))
		}
		return binary.LittleEndian.AppendUint64(dst, math.Float64bits(column.Floats[row]))
	case schema.Bool:
		return append(dst, byte(column.Ints[row]))
	case schema.List, schema.Struct, schema.Map:
		return appendNested(dst, column, *dataType, row)
	}
	if dataType.Unsigned && dataType.Bits == 0 {
		return appendUnscaled(dst, 0, column.Ints[row])
	}
	return binary.AppendVarint(dst, column.Ints[row])
}

// appendNested writes a list or a map as one block of items. A map has the same encoding as an
// array of key and value records.
func appendNested(dst []byte, column *batch.Column, dataType schema.Type, row int) []byte {
	span, children, hasBlock := column.Spans[row], dataType.Children(), dataType.Kind != schema.Struct
	if hasBlock && span.Len > 0 {
		dst = binary.AppendVarint(dst, int64(span.Len))
	}
	for index := range span.Len {
		for i := range children {
			isKey := dataType.Kind == schema.Map && i == 0
			dst = appendValue(dst, &column.Children[i], &children[i].Type, int(span.Start+index), !isKey)
		}
	}
	if hasBlock {
		dst = binary.AppendVarint(dst, 0)
	}
	return dst
}

// appendUnscaled writes the decimal whose two's complement is signByte followed by bits.
func appendUnscaled(dst []byte, signByte byte, bits int64) []byte {
	value := [9]byte{signByte}
	binary.BigEndian.PutUint64(value[1:], uint64(bits))
	return appendBytes(dst, trimSignExtension(value[:]))
}

func appendBytes(dst, value []byte) []byte {
	return append(binary.AppendVarint(dst, int64(len(value))), value...)
}

// trimSignExtension removes the redundant leading bytes of a two's complement number.
func trimSignExtension(number []byte) []byte {
	for len(number) > 1 && number[0] == getSignByte(number[1:]) {
		number = number[1:]
	}
	return number
}

func getSignByte(number []byte) byte {
	if len(number) == 0 {
		return 0
	}
	return byte(int8(number[0]) >> 7)
}
