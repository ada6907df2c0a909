package export

import (
	"bytes"
	"regexp"
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
)

// escapePrefix makes a spreadsheet treat a cell as text.
const escapePrefix = "'"

// formulaStartBytes marks the bytes that a formula can start with.
var formulaStartBytes = [256]bool{'=': true, '+': true, '-': true, '@': true, '\t': true, '\r': true, '\n': true, ' ': true}

// signedNumberPattern accepts a decimal comma and digit grouping.
var signedNumberPattern = regexp.MustCompile(`^[+-][.,]?\d[\d.,]*([eE][+-]?\d+)?%?$`)

// isFormula reports whether a spreadsheet might evaluate cell. Some spreadsheets trim
// white space first.
func isFormula(cell []byte) bool {
	text := bytes.Trim(cell, " \t\r\n")
	if len(text) < 2 || !formulaStartBytes[text[0]] {
		return false
	}
	return !isSimpleNegativeNumber(text) && !signedNumberPattern.Match(text)
}

// isSimpleNegativeNumber is a fast path that avoids signedNumberPattern in the most common
// case.
func isSimpleNegativeNumber(text []byte) bool {
	for _, char := range text[2:] {
		if char-'0' > 9 && char != '.' {
			return false
		}
	}
	return text[0] == '-' && text[1]-'0' <= 9
}

// needsTextConversion reports whether a type must become a string to be escaped: base64 may
// start with a plus sign, and a duration with a minus sign.
func needsTextConversion(columnType schema.Type) bool {
	return columnType.Kind == schema.Binary || columnType.Kind == schema.Duration
}

// escapeFieldNames returns fields with formula-like names escaped, and the number of such
// names. It also applies needsTextConversion.
func escapeFieldNames(fields []schema.Field) (_ []schema.Field, escapedCount int64) {
	fields = slices.Clone(fields)
	for i := range fields {
		if isFormula([]byte(fields[i].Name)) {
			fields[i].Name = escapePrefix + fields[i].Name
			escapedCount++
		}
		if needsTextConversion(fields[i].Type) {
			fields[i].Type = schema.Type{}
		}
	}
	return fields, escapedCount
}

// escapeFormulas escapes the formula cells of c and returns their number. It converts
// columns to strings to match escapeFieldNames.
func escapeFormulas(c *chunk) (escapedCount int64) {
	for i, field := range c.Fields {
		column := &c.Columns[i]
		if needsTextConversion(field.Type) {
			convertToText(column, field.Type)
		} else if field.Type.Kind != schema.String {
			continue
		}
		for row, span := range column.Spans {
			if span.Len < 2 || !formulaStartBytes[column.Data[span.Start]] || !isFormula(column.Bytes(row)) {
				continue
			}
			start := len(column.Data)
			column.Data = append(append(column.Data, escapePrefix...), column.Bytes(row)...)
			column.Spans[row] = batch.Span{Start: uint32(start), Len: uint32(len(column.Data) - start)}
			escapedCount++
		}
		column.Data = slices.Grow(column.Data, batch.Padding)
	}
	return escapedCount
}

func convertToText(column *batch.Column, columnType schema.Type) {
	column.Spans = batch.Resize(column.Spans, column.Len())
	for row := range column.Spans {
		start := len(column.Data)
		if !column.IsNull(row) {
			column.Data = column.AppendText(column.Data, columnType, row)
		}
		column.Spans[row] = batch.Span{Start: uint32(start), Len: uint32(len(column.Data) - start)}
	}
	column.Ints = column.Ints[:0]
}
