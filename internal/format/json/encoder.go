package json

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"io"
	"math/bits"
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
)

const (
	flushSize = 128 << 10
	// valueChunkBytes is how much of a large value is encoded at a time, since escapes can expand it
	// sixfold. It is a multiple of 3, so that chunks of a binary value need no base64 padding.
	valueChunkBytes = 48 << 10
)

type encoder struct {
	frame     framing
	dst       io.Writer
	fields    []schema.Field
	prefixes  []string // per field, the text before its value
	separator string   // the text before the next record
	columns   []stringColumn
	out       []byte
	rows      int

	elided       bool
	list         []byte // the encoded prefix list, if elided is true
	elidedPerRow int    // bytes elided per record
}

// The parser finds this interface by type assertion.
var _ format.KeyElider = (*encoder)(nil)

// Begin implements format.Encoder.
func (e *encoder) Begin(dst io.Writer, fields []schema.Field) error {
	if !schema.EqualFields(e.fields, fields) {
		e.setFields(fields)
	}
	e.dst = dst
	e.separator = e.frame.first
	e.out = append(e.out[:0], e.list...)
	e.rows = 0
	return nil
}

func (e *encoder) setFields(fields []schema.Field) {
	e.fields, e.prefixes = fields, e.prefixes[:0]
	for i, field := range fields {
		prefix := `,"` + escapeString(field.Name) + `":`
		if i == 0 {
			prefix = prefix[1:]
		}
		e.prefixes = append(e.prefixes, prefix)
	}
	if e.elided {
		e.list = encodePrefixList(e.prefixes)
		e.elidedPerRow = 0
		for i, prefix := range e.prefixes {
			e.prefixes[i] = string(keyMarker)
			e.elidedPerRow += len(prefix) - 1
		}
	}
}

// ElidedBytes implements format.KeyElider.
func (e *encoder) ElidedBytes() int64 {
	return int64(e.rows)*int64(e.elidedPerRow) - int64(len(e.list))
}

// escapeString returns text as it is written between quotes.
func escapeString(text string) string {
	var column batch.Column
	column.AppendBytes([]byte(text))
	return string(appendEscaped(nil, column.Bytes(0)))
}

// Append implements format.Encoder.
func (e *encoder) Append(b *batch.Batch) error {
	allStrings := hasKernels && e.prepareStringColumns(b)
	defer e.releaseStringColumns()
	for row := 0; row < b.Rows; row++ {
		if err := e.appendRow(b, row); err != nil {
			return err
		}
		if len(e.out) >= flushSize {
			if err := e.flush(); err != nil {
				return err
			}
		}
		if allStrings {
			e.out = slices.Grow(e.out, flushSize+batch.Padding-len(e.out))
			written, next := encodeStringRows(e.out[len(e.out):flushSize+batch.Padding], e.columns, row+1, b.Rows)
			e.out, row = e.out[:len(e.out)+written], next-1
		}
	}
	e.rows += b.Rows
	return nil
}

func (e *encoder) appendRow(b *batch.Batch, row int) error {
	out := append(append(e.out, e.separator...), '{')
	for i, prefix := range e.prefixes {
		column := &b.Columns[i]
		valueType := e.fields[i].Type
		out = append(out, prefix...)
		switch {
		case column.IsNull(row):
			out = append(out, "null"...)
		case valueType.IsNested():
			if err := column.CheckTextSize(e.fields[i], row); err != nil {
				return err
			}
			out = column.AppendJSON(out, valueType, row)
		case row < len(column.Spans) && (column.Spans[row].Len > valueChunkBytes || len(out) > 2*flushSize):
			e.out = out
			if err := e.appendInChunks(column, valueType, row); err != nil {
				return err
			}
			out = e.out
		case valueType.Kind == schema.JSON:
			out = append(out, bytes.TrimSpace(column.Bytes(row))...)
		case valueType.Kind != schema.String:
			out = column.AppendJSON(out, valueType, row)
		case column.IsLiteral(row):
			out = append(out, column.Bytes(row)...)
		default:
			out = append(appendEscaped(append(out, '"'), column.Bytes(row)), '"')
		}
	}
	out = append(out, '}')
	e.out = out
	e.separator = e.frame.between
	return nil
}

// appendInChunks appends a value of a large row, and flushes so that e.out stays small.
func (e *encoder) appendInChunks(column *batch.Column, valueType schema.Type, row int) error {
	value := column.Bytes(row)
	quote := ""
	appendChunk := func(out, chunk []byte) []byte { return append(out, chunk...) }
	switch {
	case valueType.Kind == schema.JSON:
		value = bytes.TrimSpace(value)
	case valueType.Kind == schema.Binary:
		quote = `"`
		appendChunk = base64.StdEncoding.AppendEncode
	case valueType.Kind != schema.String:
		e.out = column.AppendJSON(e.out, valueType, row)
		return nil
	case !column.IsLiteral(row):
		quote = `"`
		appendChunk = appendEscaped
	}
	e.out = append(e.out, quote...)
	// slices.Chunk would clip the padding that appendEscaped needs.
	for len(value) > 0 {
		size := min(len(value), valueChunkBytes)
		e.out = appendChunk(e.out, value[:size])
		value = value[size:]
		if len(e.out) >= flushSize {
			if err := e.flush(); err != nil {
				return err
			}
		}
	}
	e.out = append(e.out, quote...)
	return nil
}

// End implements format.Encoder.
func (e *encoder) End() error {
	e.out = append(e.out, e.frame.end(e.rows > 0)...)
	return e.flush()
}

func (e *encoder) flush() error {
	_, err := e.dst.Write(e.out)
	e.out = e.out[:0]
	return err
}

// escapes maps each byte that specialMask finds to its escape sequence.
var escapes = func() (sequences ['\\' + 1]string) {
	const hex = "0123456789abcdef"
	for c := range ' ' {
		sequences[c] = `\u00` + string(hex[c>>4]) + string(hex[c&15])
	}
	for letter, c := range unescaped {
		if c != 0 {
			sequences[c] = `\` + string(rune(letter))
		}
	}
	return sequences
}()

// appendEscaped escapes value, which must be followed by batch.Padding. It copies whole
// words while it searches for special bytes.
func appendEscaped(out, value []byte) []byte {
	for {
		out = slices.Grow(out, len(value)+batch.Padding)
		plain := copyUntilSpecial(out[len(out):cap(out)], value)
		out = out[:len(out)+plain]
		if plain == len(value) {
			return out
		}
		out = append(out, escapes[value[plain]]...)
		value = value[plain+1:]
	}
}

func copyUntilSpecial(dst, value []byte) int {
	for at := 0; at < len(value); at += 8 {
		word := binary.LittleEndian.Uint64(value[at : at+8])
		binary.LittleEndian.PutUint64(dst[at:at+8], word)
		if found := specialMask(word); found != 0 {
			return min(at+bits.TrailingZeros64(found)>>3, len(value))
		}
	}
	return len(value)
}
