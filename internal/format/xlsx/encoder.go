package xlsx

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/klauspost/compress/zip"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
)

// Excel's limits.
const (
	maxRows     = 1 << 20
	maxColumns  = 1 << 14
	maxCellText = 1<<15 - 1 // in UTF-16 code units
	maxDigits   = 15
)

const flushSize = 64 << 10

var errCellTooLong = fmt.Errorf("a cell holds at most %d characters: leave the column out with --columns, or export to CSV", maxCellText)

// escapeStart matches text that a reader could mistake for the start of an escape.
var escapeStart = regexp.MustCompile(`^_x[0-9A-Fa-f]{4}`)

type encoder struct {
	archive     *zip.Writer
	sheet       io.Writer
	fields      []schema.Field
	columnNames []string // per field, its column's name in references
	rows        int64
	out         []byte
	text        []byte
}

// Begin implements format.Encoder.
func (e *encoder) Begin(dst io.Writer, fields []schema.Field) (err error) {
	if len(fields) > maxColumns {
		return fmt.Errorf("a sheet holds at most %d columns, not %d: choose some with --columns", maxColumns, len(fields))
	}
	*e = encoder{archive: zip.NewWriter(dst), fields: fields}
	for _, part := range templateParts {
		if e.sheet, err = e.archive.Create(part.name); err != nil {
			return err
		}
		if _, err := io.WriteString(e.sheet, declaration+part.content); err != nil {
			return err
		}
	}
	names := batch.Batch{Rows: 1, Columns: make([]batch.Column, len(fields)), Fields: make([]schema.Field, len(fields))}
	for i, field := range fields {
		names.Columns[i].AppendBytes([]byte(field.Name))
		e.columnNames = append(e.columnNames, formatColumnName(i))
	}
	return e.Append(&names)
}

func formatColumnName(column int) string {
	last := string(rune('A' + column%26))
	if column < 26 {
		return last
	}
	return formatColumnName(column/26-1) + last
}

// Append implements format.Encoder.
func (e *encoder) Append(b *batch.Batch) error {
	if e.rows+int64(b.Rows) > maxRows {
		return fmt.Errorf("a sheet holds at most %d rows below its header: use --limit, --sample or --where, or export to CSV", maxRows-1)
	}
	for row := range b.Rows {
		e.rows++
		number := strconv.FormatInt(e.rows, 10)
		e.write(`<row r="`, number, `">`)
		for i, field := range b.Fields {
			column := &b.Columns[i]
			if column.IsNull(row) {
				continue
			}
			e.write(`<c r="`, e.columnNames[i], number, `"`)
			if err := e.writeValue(column, field.Type, row); err != nil {
				return fmt.Errorf("row %d, column %q: %w", e.rows, e.fields[i].Name, err)
			}
			if err := e.flushIfFull(); err != nil {
				return err
			}
		}
		e.write("</row>")
		if err := e.flushIfFull(); err != nil {
			return err
		}
	}
	return nil
}

// writeValue completes the open cell.
func (e *encoder) writeValue(column *batch.Column, valueType schema.Type, row int) error {
	// The estimate is less than 8 times too high, so this text would not fit.
	if valueType.IsNested() && column.EstimateTextSize(valueType, row) > 8*maxCellText {
		return errCellTooLong
	}
	e.text = column.AppendText(e.text[:0], valueType, row)
	attributes, value := e.formatNative(column, valueType, row)
	if value == "" {
		return e.writeText()
	}
	e.write(attributes, "><v>", value, "</v></c>")
	return nil
}

// formatNative returns a value as an Excel number, or "" if the conversion would be lossy.
func (e *encoder) formatNative(column *batch.Column, valueType schema.Type, row int) (attributes, value string) {
	switch valueType.Kind {
	case schema.Bool:
		return ` t="b"`, strconv.FormatInt(column.Ints[row], 10)
	case schema.Float:
		if number := column.Floats[row]; !math.IsNaN(number) && !math.IsInf(number, 0) {
			return "", string(e.text)
		}
	case schema.Int, schema.Decimal:
		digits := bytes.TrimLeft(e.text, "-0.")
		if bytes.IndexByte(digits, '.') >= 0 {
			digits = bytes.Replace(bytes.TrimRight(digits, "0"), []byte("."), nil, 1)
		}
		if len(digits) <= maxDigits {
			return "", string(e.text)
		}
	case schema.Date:
		return dateStyle, formatSerial(valueType.Time(column.Ints[row]))
	case schema.Timestamp:
		return timestampStyle, formatSerial(valueType.Time(column.Ints[row]))
	}
	return "", ""
}

func formatSerial(timestamp time.Time) string {
	serial := float64(timestamp.UnixMilli()+unixSerial*millisPerDay) / millisPerDay
	if serial < firstAccurateSerial || serial >= endSerial || timestamp.Nanosecond()%int(time.Millisecond) != 0 {
		return ""
	}
	return strconv.FormatFloat(serial, 'f', -1, 64)
}

func (e *encoder) writeText() error {
	e.write(textStyle, ` t="inlineStr"><is><t xml:space="preserve">`)
	units := 0
	for rest := e.text; len(rest) > 0; {
		char, size := utf8.DecodeRune(rest)
		switch {
		case char == '<', char == '>', char == '&', char == '\r':
			e.out = fmt.Appendf(e.out, "&#%d;", char)
		case char < ' ' && char != '\t' && char != '\n', char == 0xFFFE, char == 0xFFFF,
			char == '_' && bytes.HasPrefix(rest, []byte("_x")) && escapeStart.Match(rest):
			e.out = fmt.Appendf(e.out, "_x%04X_", char)
		default:
			e.out = append(e.out, rest[:size]...)
		}
		if rest, units = rest[size:], units+utf16.RuneLen(char); units > maxCellText {
			return errCellTooLong
		}
	}
	e.write("</t></is></c>")
	return nil
}

func (e *encoder) write(pieces ...string) {
	for _, piece := range pieces {
		e.out = append(e.out, piece...)
	}
}

func (e *encoder) flushIfFull() error {
	if len(e.out) < flushSize {
		return nil
	}
	return e.flush()
}

func (e *encoder) flush() error {
	_, err := e.sheet.Write(e.out)
	e.out = e.out[:0]
	return err
}

// End implements format.Encoder.
func (e *encoder) End() error {
	e.write(sheetEnd)
	if err := e.flush(); err != nil {
		return err
	}
	return e.archive.Close()
}
