package csv

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/bits"
	"slices"
	"strings"
	"unsafe"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
)

const (
	maxRenderBytes = 512 << 10 // bytes rendered at a time, so that they stay in the CPU cache
	shortCopyBytes = 32        // short values are copied as this many bytes, which batch.Padding allows
)

// encoder copies string values without inspecting them, and then verifies in one pass over the
// output that none needed quotes. A column that did is formatted value by value for the rest of
// the file.
type encoder struct {
	dst             io.Writer
	fields          []schema.Field
	needsFormatting []bool         // per column
	formatted       []byte         // the formatted fields of all columns
	formattedSpans  [][]batch.Span // per column
	columns         []renderedColumn
	nestedText      []byte // one nested value, before quoting
	text            []byte
}

// renderedColumn is one column's fields, exactly as they are to be written.
type renderedColumn struct {
	data  []byte
	spans []batch.Span
	size  int // of all the fields
}

// Begin implements format.Encoder.
func (e *encoder) Begin(dst io.Writer, fields []schema.Field) error {
	e.dst, e.fields = dst, fields
	e.needsFormatting = batch.Resize(e.needsFormatting, len(fields))
	e.formattedSpans = batch.Resize(e.formattedSpans, len(fields))
	e.columns = batch.Resize(e.columns, len(fields))
	for i, field := range fields {
		e.needsFormatting[i] = field.Type.Kind != schema.String || len(fields) == 1
	}
	e.text = appendHeader(e.text[:0], fields)
	_, err := dst.Write(e.text)
	return err
}

// appendHeader also quotes names that would mislead delimiter detection.
func appendHeader(dst []byte, fields []schema.Field) []byte {
	for i, field := range fields {
		if field.Name == "" || strings.ContainsAny(field.Name, delimiterCandidates+"\"\r\n\uFEFF") {
			dst = appendQuoted(dst, []byte(field.Name))
		} else {
			dst = append(dst, field.Name...)
		}
		if dst = append(dst, ','); i == len(fields)-1 {
			dst[len(dst)-1] = '\n'
		}
	}
	return dst
}

// Append implements format.Encoder.
func (e *encoder) Append(b *batch.Batch) error {
	if b.Rows == 0 || len(e.fields) == 0 {
		return nil
	}
	return e.appendRows(b, 0, b.Rows)
}

// End implements format.Encoder.
func (e *encoder) End() error {
	e.dst = nil
	return nil
}

func (e *encoder) appendRows(b *batch.Batch, start, end int) error {
	if size := e.estimateSize(b, start, end); size > maxRenderBytes {
		if end-start == 1 {
			clear(e.columns)
			return e.writeLargeRow(b, start)
		}
		step := max((end-start)/(2*size/maxRenderBytes+1), 1)
		for ; start < end; start += step {
			if err := e.appendRows(b, start, min(start+step, end)); err != nil {
				return err
			}
		}
		return nil
	}
	if !e.render(b, start, end) {
		e.findSpecialColumns(b, start, end)
		e.render(b, start, end)
	}
	clear(e.columns)
	_, err := e.dst.Write(e.text)
	return err
}

// estimateSize estimates the encoded size of the rows. It also marks the columns that cannot be
// copied verbatim, because they contain an empty string or lack padding.
func (e *encoder) estimateSize(b *batch.Batch, start, end int) (size int) {
	const typedSize = 12
	for i := range e.fields {
		column := &b.Columns[i]
		if valueType := e.fields[i].Type; valueType.IsNested() {
			for row := start; row < end; row++ {
				size += column.EstimateTextSize(valueType, row)
			}
			continue
		} else if !valueType.UsesSpans() {
			size += typedSize * (end - start)
			continue
		}
		total, maxEnd, emptyCount := measureSpans(column.Spans[start:end])
		if emptyCount > 0 && len(column.Nulls) > 0 {
			emptyCount -= countTrue(column.Nulls[start:end])
		}
		e.needsFormatting[i] = e.needsFormatting[i] || emptyCount > 0 || maxEnd+shortCopyBytes > cap(column.Data)
		e.columns[i] = renderedColumn{column.Data, column.Spans[start:end], total}
		size += total + end - start
	}
	return size
}

func measureSpans(spans []batch.Span) (total, maxEnd, emptyCount int) {
	for _, span := range spans {
		size := int(span.Len)
		total += size
		maxEnd = max(maxEnd, int(span.Start)+size)
		emptyCount -= (size - 1) >> 63
	}
	return total, maxEnd, emptyCount
}

func countTrue(flags []bool) int {
	return bytes.Count(unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(flags))), len(flags)), []byte{1})
}

// render encodes the rows into e.text. It returns false if a value that was copied verbatim needed
// quotes.
func (e *encoder) render(b *batch.Batch, start, end int) bool {
	rows := end - start
	size := rows * len(e.fields)
	expected := specialCounts{commas: rows * (len(e.fields) - 1), lineFeeds: rows}
	hasVerbatim := slices.Contains(e.needsFormatting, false)
	e.formatted = e.formatted[:0]
	for i := range e.columns {
		if e.needsFormatting[i] {
			offset := len(e.formatted)
			e.columns[i] = e.formatColumn(i, &b.Columns[i], start, end)
			if hasVerbatim {
				expected.add(e.formatted[offset:])
			}
		}
		size += e.columns[i].size
	}
	e.text = slices.Grow(e.text[:0], size+shortCopyBytes)[:size]
	interleave(e.text, e.columns, rows)
	if !hasVerbatim {
		return true
	}
	var found specialCounts
	found.add(e.text)
	return found == expected
}

// specialCounts counts the characters that require quotes.
type specialCounts struct{ commas, lineFeeds, returns, quotes int }

func (s *specialCounts) add(text []byte) {
	s.commas += bytes.Count(text, []byte{','})
	s.lineFeeds += bytes.Count(text, []byte{'\n'})
	s.returns += bytes.Count(text, []byte{'\r'})
	s.quotes += bytes.Count(text, []byte{'"'})
}

func (e *encoder) findSpecialColumns(b *batch.Batch, start, end int) {
	for i := range e.needsFormatting {
		for row := start; row < end && !e.needsFormatting[i]; row++ {
			e.needsFormatting[i] = needsQuotes(b.Columns[i].Bytes(row))
		}
	}
}

// interleave writes rows into text, which has their exact size and shortCopyBytes
// more capacity. Every column has as much capacity after each value.
func interleave(text []byte, columns []renderedColumn, rows int) {
	out := unsafe.Pointer(unsafe.SliceData(text))
	for row := range rows {
		for i := range columns {
			span := columns[i].spans[row]
			in := unsafe.Add(unsafe.Pointer(unsafe.SliceData(columns[i].data)), span.Start)
			if span.Len <= shortCopyBytes {
				*(*[16]byte)(out) = *(*[16]byte)(in)
				*(*[16]byte)(unsafe.Add(out, 16)) = *(*[16]byte)(unsafe.Add(in, 16))
			} else {
				copy(unsafe.Slice((*byte)(out), span.Len), unsafe.Slice((*byte)(in), span.Len))
			}
			*(*byte)(unsafe.Add(out, span.Len)) = ','
			out = unsafe.Add(out, span.Len+1)
		}
		*(*byte)(unsafe.Add(out, -1)) = '\n'
	}
}

// formatColumn appends a column's fields to e.formatted one by one. The columns share that buffer,
// because a buffer per column would each grow to the column's largest value.
func (e *encoder) formatColumn(i int, column *batch.Column, start, end int) renderedColumn {
	valueType := e.fields[i].Type
	data := e.formatted
	spans := batch.Resize(e.formattedSpans[i], end-start)
	for row := start; row < end; row++ {
		at := len(data)
		switch {
		case column.IsNull(row):
		case valueType.Kind == schema.String || valueType.Kind == schema.JSON:
			if value := column.Bytes(row); len(value) == 0 || needsQuotes(value) || e.isBlankLine(value) {
				data = appendQuoted(data, value)
			} else {
				data = append(data, value...)
			}
		case valueType.IsNested():
			e.nestedText = column.AppendText(e.nestedText[:0], valueType, row)
			if needsQuotes(e.nestedText) {
				data = appendQuoted(data, e.nestedText)
			} else {
				data = append(data, e.nestedText...)
			}
		default:
			if data = column.AppendText(data, valueType, row); len(data) == at {
				data = append(data, `""`...)
			}
		}
		spans[row-start] = batch.Span{Start: uint32(at), Len: uint32(len(data) - at)}
	}
	size := len(data) - len(e.formatted)
	e.formatted = slices.Grow(data, shortCopyBytes)
	e.formattedSpans[i] = spans
	return renderedColumn{e.formatted, spans, size}
}

// isBlankLine reports whether the unquoted value would be a line of only spaces, which many
// readers skip.
func (e *encoder) isBlankLine(value []byte) bool {
	return len(e.fields) == 1 && standardDialect.isBlank(value)
}

func needsQuotes(value []byte) bool {
	size := len(value)
	if cap(value) < size+8 {
		return bytes.ContainsAny(value, ",\"\r\n")
	}
	value = value[:size+8]
	for at := 0; at < size; at += 8 {
		word := binary.LittleEndian.Uint64(value[at:])
		found := zeroByteMask(word^','*eachByte) | zeroByteMask(word^'"'*eachByte) | zeroByteMask(word^'\n'*eachByte) | zeroByteMask(word^'\r'*eachByte)
		if found != 0 {
			return at+bits.TrailingZeros64(found)/8 < size
		}
	}
	return false
}

func appendQuoted(dst, value []byte) []byte {
	return append(appendEscaped(append(dst, '"'), value), '"')
}

// appendEscaped appends value with its quotes doubled.
func appendEscaped(dst, value []byte) []byte {
	for {
		at := bytes.IndexByte(value, '"')
		if at < 0 {
			return append(dst, value...)
		}
		dst = append(append(dst, value[:at+1]...), '"')
		value = value[at+1:]
	}
}
