package avro

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
)

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newSectionReader(content []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content)))
}

// table stores each row as formatted values, with ~ for null.
type table struct {
	fields []schema.Field
	rows   []string
}

func (t *table) add(b *batch.Batch) error {
	t.fields = b.Fields
	for row := range b.Rows {
		cells := make([]string, len(b.Fields))
		for i, field := range b.Fields {
			if cells[i] = "~"; !b.Columns[i].IsNull(row) {
				cells[i] = string(b.Columns[i].AppendText(nil, field.Type, row))
			}
		}
		t.rows = append(t.rows, strings.Join(cells, "|"))
	}
	return nil
}

var sharedDecoder = Input.NewDecoder()

func decodeFile(content []byte) (actual table, err error) {
	_, err = sharedDecoder.Decode(&format.File{Random: newSectionReader(content)}, actual.add)
	return actual, err
}

// newAllTypesBatch returns one row of values and one row of nulls.
func newAllTypesBatch(t testing.TB) *batch.Batch {
	b := &batch.Batch{Rows: 2}
	for _, c := range []struct {
		name, dataType string
		value          any
	}{
		{"a b", "string", "서울"}, {"a_b", "json", `{"a": 1}`}, {"이름", "binary", "\xff"}, {"1st", "int", int64(math.MinInt64)},
		{"f", "float", math.Inf(1)}, {"b", "bool", int64(1)}, {"d", "date", int64(-1)}, {"t", "timestamp", int64(1)},
		{"tn", "timestamp_ns", int64(1)}, {"l", "timestamp_ntz", int64(1)}, {"ln", "timestamp_ntz_ns", int64(1)},
		{"n", "decimal(5,2)", int64(128)}, {"w", "decimal(38,1)", "\xff\xff\xff\xff\xff\xff\x7f" + strings.Repeat("\x00", 9)},
	} {
		dataType, err := schema.ParseType(c.dataType)
		requireNoError(t, err)
		var column batch.Column
		switch value := c.value.(type) {
		case string:
			column.AppendBytes([]byte(value))
			column.Spans = append(column.Spans, batch.Span{})
		case int64:
			column.Ints = []int64{value, 0}
		case float64:
			column.Floats = []float64{value, 0}
		}
		column.SetNull(1)
		b.Fields, b.Columns = append(b.Fields, schema.Field{Name: c.name, Type: dataType}), append(b.Columns, column)
	}
	return b
}

func encode(t testing.TB, compression string, b *batch.Batch, repeatCount int) []byte {
	var out bytes.Buffer
	encoder := Output.NewEncoder(format.EncoderOptions{Compression: compression})
	requireNoError(t, encoder.Begin(io.Discard, b.Fields))
	requireNoError(t, encoder.Append(b)) // abandoned
	requireNoError(t, encoder.Begin(&out, b.Fields))
	for range repeatCount {
		requireNoError(t, encoder.Append(b))
	}
	requireNoError(t, encoder.End())
	return out.Bytes()
}

func TestConcatenate_RoundTrip(t *testing.T) {
	b := newAllTypesBatch(t)
	var once table
	requireNoError(t, once.add(b))
	for first := range Output.Compressions {
		var parts []*io.SectionReader
		for i, repeatCount := range []int{0, 2000, 1, 1, 1} {
			parts = append(parts, newSectionReader(encode(t, Output.Compressions[(first+i)%len(Output.Compressions)], b, repeatCount)))
		}
		for count, repeatCount := range map[int]int{0: 0, 1: 0, len(parts): 2003} {
			var joined bytes.Buffer
			requireNoError(t, Output.Concatenate(&joined, b.Fields, parts[:count]))
			var back table
			requireNoError(t, Output.ReadPart(newSectionReader(joined.Bytes()), b.Fields, nil, back.add))
			source, err := decodeFile(joined.Bytes())
			for _, actual := range []table{back, source} {
				if err != nil || !slices.Equal(actual.fields, b.Fields) || !slices.Equal(actual.rows, slices.Repeat(once.rows, repeatCount)) {
					t.Fatalf("%d parts: actual %v and %d rows, %v", count, actual.fields, len(actual.rows), err)
				}
			}
		}
	}
}

func TestEncoder_OutputReadableByLibrary(t *testing.T) {
	reader, err := ocf.NewReader(bytes.NewReader(encode(t, "", newAllTypesBatch(t), 1)))
	requireNoError(t, err)
	defer reader.Close()
	var actual map[string]any
	requireNoError(t, reader.Decode(&actual))
	for name, expected := range map[string]string{
		"a_b_2": "서울", "a_b": `{"a": 1}`, "column_3": "[255]", "_1st": "-9223372036854775808", "b": "true",
		"d": "1969-12-31 00:00:00 +0000 UTC", "tn": "1970-01-01 00:00:00.000000001 +0000 UTC", "n": "32/25",
	} {
		if fmt.Sprint(actual[name]) != expected {
			t.Errorf("%s: actual %v, expected %s", name, actual[name], expected)
		}
	}
}

func TestOutput_RejectsSchemaMismatch(t *testing.T) {
	b := newAllTypesBatch(t)
	part := newSectionReader(encode(t, "", b, 1))
	if !errors.Is(Output.Concatenate(io.Discard, b.Fields[1:], []*io.SectionReader{part}), errSchemaMismatch) ||
		!errors.Is(Output.ReadPart(part, b.Fields[1:], nil, new(table).add), errSchemaMismatch) {
		t.Error("expected errSchemaMismatch")
	}
}

// writeWithLibrary writes a file of one record with one field. A raw value is written as is.
func writeWithLibrary(t testing.TB, fieldType string, value any) []byte {
	var out bytes.Buffer
	writer, err := ocf.NewWriter(&out, avro.MustParse(`{"type":"record","name":"R","namespace":"n","fields":[{"name":"a","type":`+fieldType+`}]}`))
	requireNoError(t, err)
	if stored, isRaw := value.(raw); isRaw {
		_, err = writer.Write([]byte(stored))
	} else {
		err = writer.Encode(map[string]any{"a": value})
	}
	requireNoError(t, errors.Join(err, writer.Close()))
	return out.Bytes()
}

type raw string

func TestDecode_PreservesTypes(t *testing.T) {
	timestamp := time.Date(2024, 1, 2, 3, 4, 5, 6e6, time.UTC)
	for _, c := range []struct {
		avroSchema         string
		value              any
		dataType, expected string
	}{
		{`"null"`, nil, "null", "~"},
		{`["int","null"]`, -7, "int32", "-7"},
		{`"float"`, float32(0.1), "float32", "0.1"},
		{`{"type":"enum","name":"E","symbols":["X","Y"]}`, "Y", "string", "Y"},
		{`{"type":"fixed","name":"F","size":2}`, []byte("ab"), "binary(2)", "YWI="},
		{`{"type":"fixed","name":"F","size":16,"logicalType":"uuid"}`, raw("0123456789abcdef"), "uuid", "30313233-3435-3637-3839-616263646566"},
		{`{"type":"fixed","name":"F","size":20,"logicalType":"decimal","precision":9,"scale":2}`, big.NewRat(-3, 2), "decimal(9,2)", "-1.50"},
		{`{"type":"bytes","logicalType":"decimal","precision":77,"scale":3}`, big.NewRat(-3, 2), "string", "-1.500"},
		{`{"type":"long","logicalType":"timestamp-millis"}`, timestamp, "timestamp_ms", "2024-01-02T03:04:05.006Z"},
		{`{"type":"int","logicalType":"time-millis"}`, 90 * time.Minute, "time_ms", "01:30:00"},
		{`{"type":"long","logicalType":"time-micros"}`, time.Microsecond, "time", "00:00:00.000001"},
		{`{"type":"long","logicalType":"local-timestamp-nanos"}`, timestamp, "timestamp_ntz_ns", "2024-01-02T03:04:05.006"},
		{`["null","long"],"logicalType":"timestamp-micros"`, raw("\x02\x02"), "timestamp", "1970-01-01T00:00:00.000001Z"},
		{`{"type":"string","logicalType":"uuid"}`, "30313233-3435-3637-3839-616263646566", "uuid", "30313233-3435-3637-3839-616263646566"},
		{`{"type":"string","logicalType":"date"}`, "today", "string", "today"},
		{`["null","int","string"]`, "<\n", "json", `"<\n"`},
		{`["null","int","string"]`, nil, "json", "~"},
		{`{"type":"array","items":"int"}`, raw("\x01\x02\x02\x02\x04\x00"), "list<int32>", "[1,2]"},
		{`{"type":"map","values":{"type":"array","items":"double"}}`, map[string][]float64{"k": {1, math.NaN()}}, "map<string,list<float>>", `{"k":[1.0,"NaN"]}`},
		{`{"type":"record","name":"S","fields":[]}`, raw(""), "json", "{}"},
		{`{"type":"array","items":["int","string"]}`, raw("\x04\x00\x02\x02\x02x\x00"), "list<json>", `[1,"x"]`},
		{`{"type":"record","name":"S","fields":[{"name":"e","type":"long"},{"name":"E","type":["null","R"]}]}`, raw("\x02\x00"), "struct<e:int,E:json>", `{"e":1,"E":null}`},
		{`["null","R"]`, raw("\x02\x02\x00"), "json", `{"a":{"a":null}}`},
	} {
		actual, err := decodeFile(writeWithLibrary(t, c.avroSchema, c.value))
		if err != nil || actual.fields[0].Type.String() != c.dataType || !slices.Equal(actual.rows, []string{c.expected}) {
			t.Errorf("%s: actual %v, %v; expected %s %s", c.avroSchema, actual, err, c.dataType, c.expected)
		}
	}
}

func TestDecode_RejectsInvalidFile(t *testing.T) {
	for expected, content := range map[string][]byte{
		"not an Avro": []byte("a,b\n1,2\n"),
		"UTF-8":       writeWithLibrary(t, `"string"`, raw("\x02\xff")),
		"corrupt":     writeWithLibrary(t, `"int"`, raw("\x02\x02")),
		"128 levels":  writeWithLibrary(t, `["null","R"]`, raw(strings.Repeat("\x02", format.MaxDepth)+"\x00")),
		"16 MiB":      writeWithLibrary(t, `{"type":"array","items":"null"}`, raw("\xfe\xff\xff\xff\xff\x01\x00")),
		"64 MiB":      writeWithLibrary(t, `"bytes"`, raw(make([]byte, maxBlockBytes+1))),
	} {
		if _, err := decodeFile(content); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("actual %v, expected %q", err, expected)
		}
	}
}

func TestDecode_RejectsTruncatedFile(t *testing.T) {
	b := newAllTypesBatch(t)
	whole, header := encode(t, "", b, 1), encode(t, "", b, 0)
	for size := range len(whole) {
		// Avro has no trailer, so truncation between blocks is undetectable.
		if _, err := decodeFile(whole[:size]); !errors.Is(err, errCorrupt) && size != len(header) {
			t.Errorf("%d of %d bytes: actual %v", size, len(whole), err)
		}
	}
}

func FuzzRecords(f *testing.F) {
	f.Add("\x02\x02\x02k\x02\x04ab\x00\x00")
	f.Fuzz(func(t *testing.T, record string) {
		const avroSchema = `["null",{"type":"array","items":{"type":"map","values":["R","string","float",` +
			`{"type":"bytes","logicalType":"decimal","precision":30,"scale":2}]}}]`
		if actual, err := decodeFile(writeWithLibrary(t, avroSchema, raw(record))); err == nil && actual.rows[0] != "~" && !json.Valid([]byte(actual.rows[0])) {
			t.Errorf("%q is not JSON", actual.rows[0])
		}
	})
}
