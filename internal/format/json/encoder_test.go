package json

import (
	"bytes"
	"encoding/base64"
	stdjson "encoding/json"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
)

func newStringColumn(values ...string) (column batch.Column) {
	for _, value := range values {
		column.AppendBytes([]byte(value))
	}
	return column
}

func newAllTypesBatch() *batch.Batch {
	b := &batch.Batch{Rows: 2}
	add := func(name string, valueType schema.Type, column batch.Column) {
		b.Fields = append(b.Fields, schema.Field{Name: name, Type: valueType})
		b.Columns = append(b.Columns, column)
	}
	mixed := newStringColumn("1.10", "1.10")
	mixed.Literals = []bool{true, false}
	add("t\"é\n", schema.Type{}, newStringColumn("a\"\\/\x00\x1f\t<é", ""))
	add("m", schema.Type{}, mixed)
	add("j", schema.Type{Kind: schema.JSON}, newStringColumn(` {"a": 1} `, `"\u00e9"`))
	add("x", schema.Type{Kind: schema.Binary}, newStringColumn("\xff", ""))
	add("i", schema.Type{Kind: schema.Int}, batch.Column{Ints: []int64{math.MinInt64, 0}, Nulls: []bool{false, true}})
	add("f", schema.Type{Kind: schema.Float}, batch.Column{Floats: []float64{2, math.NaN()}})
	add("g", schema.Type{Kind: schema.Float}, batch.Column{Floats: []float64{1e300, math.Inf(-1)}})
	add("b", schema.Type{Kind: schema.Bool}, batch.Column{Ints: []int64{1, 0}})
	add("d", schema.Type{Kind: schema.Date}, batch.Column{Ints: []int64{0, -1}})
	add("s", schema.Type{Kind: schema.Timestamp}, batch.Column{Ints: []int64{1, 0}})
	add("n", schema.Type{Kind: schema.Decimal, Precision: 5, Scale: 2}, batch.Column{Ints: []int64{-5, 110}})
	return b
}

const (
	firstRecord = `{"t\"é\n":"a\"\\/\u0000\u001f\t<é","m":1.10,"j":{"a": 1},"x":"/w==","i":-9223372036854775808,"f":2.0,` +
		`"g":1e+300,"b":true,"d":"1970-01-01","s":"1970-01-01T00:00:00.000001Z","n":-0.05}`
	secondRecord = `{"t\"é\n":"","m":"1.10","j":"\u00e9","x":"","i":null,"f":"NaN",` +
		`"g":"-Inf","b":false,"d":"1969-12-31","s":"1970-01-01T00:00:00Z","n":1.10}`
)

func encode(t testing.TB, output format.Output, fields []schema.Field, batches ...*batch.Batch) string {
	var out bytes.Buffer
	encoder := output.NewEncoder(format.EncoderOptions{})
	requireNoError(t, encoder.Begin(&out, fields))
	for _, b := range batches {
		requireNoError(t, encoder.Append(b))
	}
	requireNoError(t, encoder.End())
	return out.String()
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newSection(text string) *io.SectionReader {
	return io.NewSectionReader(strings.NewReader(text), 0, int64(len(text)))
}

func TestEncode_AllTypes(t *testing.T) {
	b := newAllTypesBatch()
	if actual, expected := encode(t, Lines, b.Fields, b), firstRecord+"\n"+secondRecord+"\n"; actual != expected {
		t.Errorf("actual\n%sexpected\n%s", actual, expected)
	}
	actual := encode(t, Array, b.Fields, b)
	if expected := "[\n" + firstRecord + ",\n" + secondRecord + "\n]\n"; actual != expected || !stdjson.Valid([]byte(actual)) {
		t.Errorf("actual\n%sexpected\n%s", actual, expected)
	}
	if lines, array := encode(t, Lines, b.Fields), encode(t, Array, b.Fields); lines != "" || array != "[]\n" {
		t.Errorf("without rows, actual %q and %q", lines, array)
	}
}

func TestEncode_StringsMatchEncodingJSON(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	alphabet := []rune("abcdefgh !#[]\x7f\"\\\n\x01é\u2028😀")
	values := make([]string, 3000)
	for i := range values {
		for range random.IntN(100) {
			values[i] += string(alphabet[random.IntN(1+i%len(alphabet))])
		}
	}
	b := &batch.Batch{Fields: []schema.Field{{Name: "Text"}}, Columns: []batch.Column{newStringColumn(values...)}, Rows: len(values)}
	var actual []struct{ Text string }
	requireNoError(t, stdjson.Unmarshal([]byte(encode(t, Array, b.Fields, b)), &actual))
	for i, expected := range values {
		if actual[i].Text != expected {
			t.Fatalf("actual %q, expected %q", actual[i].Text, expected)
		}
	}
}

func TestReadPart_RoundTrip(t *testing.T) {
	huge := &batch.Batch{
		Fields:  []schema.Field{{Name: "a"}, {Name: "j", Type: schema.Type{Kind: schema.JSON}}},
		Columns: []batch.Column{newStringColumn(strings.Repeat("\x01", 3<<20)), newStringColumn(strings.TrimSpace(nestedRecord(200)))},
		Rows:    1,
	}
	for _, output := range []format.Output{Lines, Array} {
		for _, b := range []*batch.Batch{newAllTypesBatch(), huge} {
			expected := encode(t, output, b.Fields, b)
			var reencoded bytes.Buffer
			encoder := output.NewEncoder(format.EncoderOptions{})
			requireNoError(t, output.ReadPart(newSection(expected), b.Fields, nil, func(b *batch.Batch) error {
				if reencoded.Len() == 0 {
					requireNoError(t, encoder.Begin(&reencoded, b.Fields))
				}
				return encoder.Append(b)
			}))
			requireNoError(t, encoder.End())
			if reencoded.String() != expected {
				t.Errorf("%s: actual\n%.500s\nexpected\n%.500s", output.Name, &reencoded, expected)
			}
		}
	}
}

func TestConcatenate_MatchesSingleFile(t *testing.T) {
	b := newAllTypesBatch()
	for _, output := range []format.Output{Lines, Array} {
		nonEmpty := encode(t, output, b.Fields, b)
		empty := encode(t, output, b.Fields)
		for expected, files := range map[string][]*io.SectionReader{
			encode(t, output, b.Fields, b, b): {newSection(empty), newSection(nonEmpty), newSection(empty), newSection(nonEmpty)},
			empty:                             {newSection(empty), newSection(empty)},
		} {
			var actual bytes.Buffer
			if err := output.Concatenate(&actual, b.Fields, files); err != nil || actual.String() != expected {
				t.Errorf("%s: actual %q, %v", output.Name, &actual, err)
			}
		}
	}
}

func TestReadPart_RejectsCorruptPart(t *testing.T) {
	b := newAllTypesBatch()
	ignore := func(*batch.Batch) error { return nil }
	for _, output := range []format.Output{Lines, Array} {
		whole := encode(t, output, b.Fields, b)
		truncated := newSection(whole[:len(whole)-5])
		if output.Concatenate(io.Discard, b.Fields, []*io.SectionReader{truncated}) == nil || output.ReadPart(truncated, b.Fields, nil, ignore) == nil {
			t.Errorf("%s: a truncated part was accepted", output.Name)
		}
		if output.ReadPart(newSection(whole), b.Fields[1:], nil, ignore) == nil {
			t.Errorf("%s: a part with an unknown column was accepted", output.Name)
		}
	}
}

func TestEncode_LargeValues(t *testing.T) {
	text := strings.Repeat("é\x01\"x", 3*valueChunkBytes+1)
	quoted, err := stdjson.Marshal(text)
	requireNoError(t, err)
	literal := newStringColumn(string(quoted))
	literal.Literals = []bool{true}
	b := &batch.Batch{
		Rows:    1,
		Fields:  []schema.Field{{Name: "s"}, {Name: "l"}, {Name: "j", Type: schema.Type{Kind: schema.JSON}}, {Name: "b", Type: schema.Type{Kind: schema.Binary}}},
		Columns: []batch.Column{newStringColumn(text), literal, newStringColumn(" " + string(quoted) + "\n"), newStringColumn(text)},
	}
	expected := fmt.Sprintf(`{"s":%[1]s,"l":%[1]s,"j":%[1]s,"b":"%s"}`+"\n", quoted, base64.StdEncoding.EncodeToString([]byte(text)))
	if actual := encode(t, Lines, b.Fields, b); actual != expected {
		t.Errorf("output differs: actual %d bytes, expected %d", len(actual), len(expected))
	}
}
