package xlsx

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"strings"
	"testing"

	"github.com/xuri/excelize/v2"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
)

func newStringColumn(values ...string) (column batch.Column) {
	for _, value := range values {
		column.AppendBytes([]byte(value))
	}
	return column
}

func encodeColumn(valueType schema.Type, column batch.Column) ([]byte, error) {
	var out bytes.Buffer
	b := &batch.Batch{Fields: []schema.Field{{Name: "a", Type: valueType}}, Columns: []batch.Column{column}, Rows: column.Len()}
	encoder := Output.NewEncoder(format.EncoderOptions{})
	if err := encoder.Begin(&out, b.Fields); err != nil {
		return nil, err
	}
	if err := encoder.Append(b); err != nil {
		return nil, err
	}
	err := encoder.End()
	return out.Bytes(), err
}

func TestEncode_PreservesValues(t *testing.T) {
	ints := func(value int64) batch.Column { return batch.Column{Ints: []int64{value}} }
	const text, number = excelize.CellTypeInlineString, excelize.CellTypeUnset
	for _, c := range []struct {
		valueType string
		column    batch.Column
		kind      excelize.CellType
		expected  string
	}{
		{"string", newStringColumn("007"), text, "007"},
		{"string", newStringColumn("=1+1"), text, "=1+1"},
		{"string", newStringColumn(" <&>\r\n\x01_x0041_x0042_😀 "), text, " <&>\r\n\x01_x0041_x0042_😀 "},
		{"string", newStringColumn("_x0041\x01"), text, "_x0041\x01"},
		{"int", ints(-999999999999999), number, "-999999999999999"},
		{"int", ints(1234567890123456), text, "1234567890123456"},
		{"decimal(18,17)", ints(15e16), number, "1.5"},
		{"decimal(18,17)", ints(15e16 + 1), text, "1.50000000000000001"},
		{"float", batch.Column{Floats: []float64{0.1}}, number, "0.1"},
		{"float", batch.Column{Floats: []float64{math.NaN()}}, text, "NaN"},
		{"float32", batch.Column{Floats: []float64{float64(float32(0.1))}}, number, "0.1"},
		{"uint8", ints(255), number, "255"},
		{"uint64", ints(-1), text, "18446744073709551615"},
		{"time_ns", ints(1), text, "00:00:00.000000001"},
		{"duration_s", ints(-90), text, "-PT90S"},
		{"timestamp_ntz_ms", ints(1704164645_000), number, "2024-01-02T03:04:05"},
		{"uuid", newStringColumn("0123456789abcdef"), text, "30313233-3435-3637-3839-616263646566"},
		{"list<string>", batch.Column{Spans: []batch.Span{{Start: 1, Len: 2}}, Children: []batch.Column{newStringColumn("x", "=1", "<")}}, text, `["=1","<"]`},
		{"bool", ints(1), excelize.CellTypeBool, "true"},
		{"date", ints(19724), number, "2024-01-02"},
		{"date", ints(-30000), text, "1887-11-12"},
		{"timestamp", ints(1704164645_000000), number, "2024-01-02T03:04:05"},
		{"timestamp", ints(1704164645_000001), text, "2024-01-02T03:04:05.000001Z"},
	} {
		valueType, err := schema.ParseType(c.valueType)
		requireNoError(t, err)
		content, err := encodeColumn(valueType, c.column)
		requireNoError(t, err)
		if actual, _, err := decodeToString(content, config.ReadOptions{}); err != nil || actual != "a / 2:"+c.expected {
			t.Errorf("actual %q, %v; expected %q", actual, err, c.expected)
		}
		book, err := excelize.OpenReader(bytes.NewReader(content))
		requireNoError(t, err)
		kind, _ := book.GetCellType("Sheet1", "A2")
		displayed, _ := book.GetCellValue("Sheet1", "A2")
		if kind != c.kind || !strings.EqualFold(displayed, c.expected) && displayed != strings.Replace(c.expected, "T", " ", 1) {
			t.Errorf("%q: excelize reads %q of type %d", c.expected, displayed, kind)
		}
		requireNoError(t, book.Close())
	}
}

func TestEncode_LongSheetRoundTrip(t *testing.T) {
	var column batch.Column
	var expected strings.Builder
	for i := range 30_000 {
		column.Ints = append(column.Ints, int64(i))
		column.Nulls = append(column.Nulls, i%100 == 0)
		if !column.Nulls[i] && i < 29_998 {
			fmt.Fprintf(&expected, " / %d:%d", i+2, i)
		}
	}
	content, err := encodeColumn(schema.Type{Kind: schema.Int}, column)
	requireNoError(t, err)
	if actual, _, err := decodeToString(content, config.ReadOptions{SkipFooter: 2}); err != nil || actual != "a"+expected.String() {
		t.Errorf("actual %.80q, %v", actual, err)
	}
}

func TestEncode_EnforcesExcelLimits(t *testing.T) {
	_, longest := encodeColumn(schema.Type{}, newStringColumn(strings.Repeat("é", maxCellText)))
	requireNoError(t, longest)
	_, long := encodeColumn(schema.Type{}, newStringColumn(strings.Repeat("😀", maxCellText/2+1)))
	_, tooManyRows := encodeColumn(schema.Type{Kind: schema.Int}, batch.Column{Ints: make([]int64, maxRows)})
	wide := Output.NewEncoder(format.EncoderOptions{}).Begin(io.Discard, make([]schema.Field, maxColumns+1))
	for expected, err := range map[string]error{"32767 characters": long, "1048575 rows": tooManyRows, "16384 columns": wide} {
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("actual %v, expected %q", err, expected)
		}
	}
}

func TestColumnName_MatchesExcelize(t *testing.T) {
	for column := range format.MaxColumns {
		if expected, _ := excelize.ColumnNumberToName(column + 1); formatColumnName(column) != expected || parseColumnIndex(expected+"7") != column {
			t.Fatalf("column %d: actual %s, expected %s", column, formatColumnName(column), expected)
		}
	}
}
