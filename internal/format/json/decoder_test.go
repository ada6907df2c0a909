package json

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format"
)

// table collects what a decoder emits. A row is formatted as `line: a="text" b=literal`.
type table struct {
	names        []string
	rows         []string
	rejects      []batch.Reject
	unterminated int
	firstLine    int64
}

func (t *table) add(b *batch.Batch) error {
	t.names = t.names[:0]
	for i, field := range b.Fields {
		t.names = append(t.names, field.Name)
		if column := b.Columns[i]; column.Len() != b.Rows || cap(column.Data)-len(column.Data) < batch.Padding {
			return fmt.Errorf("column %q breaks the batch's contract", field.Name)
		}
	}
	for row := range b.Rows {
		text := fmt.Sprintf("%d:", t.firstLine+b.Origin.Line(row))
		for i, field := range b.Fields {
			switch column := &b.Columns[i]; {
			case column.IsNull(row):
				if column.Spans[row] != (batch.Span{}) {
					return errors.New("a null has a value")
				}
			case column.IsLiteral(row):
				text += fmt.Sprintf(" %s=%s", field.Name, column.Bytes(row))
			default:
				text += fmt.Sprintf(" %s=%q", field.Name, column.Bytes(row))
			}
		}
		t.rows = append(t.rows, text)
	}
	for _, reject := range b.Rejects {
		reject.Line += t.firstLine
		t.rejects = append(t.rejects, reject)
	}
	if b.Unterminated {
		t.unterminated += b.Rows + len(b.Rejects)
	}
	return nil
}

func newFile(name, text string, byteRange format.Range) *format.File {
	file := &format.File{Name: name, Options: &config.ReadOptions{}, Range: byteRange}
	file.Random = io.NewSectionReader(strings.NewReader(text), 0, int64(len(text)))
	if byteRange.From == 0 {
		file.Stream = iotest.DataErrReader(strings.NewReader(text))
	}
	return file
}

// sharedDecoder is used by every test, which exposes state that leaks between files.
var sharedDecoder = Input.NewDecoder()

func decode(name, text string) (table, format.Extent, error) {
	var actual table
	extent, err := sharedDecoder.Decode(newFile(name, text, format.Range{}), actual.add)
	return actual, extent, err
}

func TestDecode_Layouts(t *testing.T) {
	for _, c := range []struct{ name, text, expected string }{
		{"empty.json", "", ""},
		{"blank.json", " \r\n", ""},
		{"no elements.json", "[ ]", ""},
		{"literals.json", `{"a":12345678901234567890,"b":1.10,"c":-0E+1,"d":"007","e":true,"f":null}`,
			`1: a=12345678901234567890 b=1.10 c=-0E+1 d="007" e=true`},
		{"escapes.json", `{"\u00e9":"a\n\"\/\ud83d\ude00\\","b":""}`, `1: é="a\n\"/😀\\" b=""`},
		{"nested.json", `{"a": [1, {"b c": "d \" e"}], "b": {}}`, `1: a=[1,{"b c":"d \" e"}] b={}`},
		{"sparse keys.json", "{\"a\":1}\n{\"b\":2}\r\n\n{}\n {\"b\":3 , \"a\" : 4}\n", `1: a=1|2: b=2|4:|5: a=4 b=3`},
		{"spacing changes.json", "{\"a\":1}\n{\"a\": 2}\n{\"a\":3}\n", `1: a=1|2: a=2|3: a=3`},
		{"case.json", "{\"Name\":1}\n{\" name \":2}\n", `1: Name=1|2: name=2`},
		{"case apart.json", "{\"e\":1,\"E\":2}\n{\"E\":3,\"e\":4}\n{\"E\":5}\n", `1: e=1 E=2|2: e=4 E=3|3: E=5`},
		{"case apart later.json", "{\"E\":1}\n{\"e\":2,\"E\":3}\n", `1: E=1|2: E=3 e=2`},
		{"repeats.json", `{"a":null,"a":2,"":3,"a_2":4}`, `1: a_2=2 column_3=3 a_2_2=4`},
		{"inner BOM.jsonl", "{\"a\":1}\n\uFEFF{\"a\":2}\n", `1: a=1|2: a=2`},
		{"array.jsonl", "[\n{\"a\":1},\n\n{\"a\":\n2}]\n", `2: a=1|4: a=2`},
		{"array on one line.json", `[{"a":1},{"a":2}]` + "\n", `1: a=1|2: a=2`},
		{"arrays.json", "[{\"a\":1}]\n[{\"a\":2}]", `1: a=1|2: a=2`},
		{"concatenated.jsonl", `{"a":1}{"a":2}`, `1: a=1|2: a=2`},
		{"bare CR.jsonl", "{\"a\":1}\r{\"a\":2}\r", `1: a=1|2: a=2`},
		{"pretty.jsonl", "{\n \"a\": [\n1\n]\n}\n{\n \"a\": 2\n}\n", `1: a=[1]|6: a=2`},
		{"wrapped.json", `{"people":[{"a":1},{"a":2}]}`, `1: a=1|2: a=2`},
		{"page.json", `{"total_count":1,"items":[{"a":1}],"links":[{"rel":"next"}]}`, `1: a=1`},
		{"empty page.json", `{"count":0,"results":[]}`, ``},
		{"features.json", `{"type":"FeatureCollection","features":[{"a":1}]}`, `1: a=1`},
		{"order.json", `{"id":7,"items":[{"a":1}]}`, `1: id=7 items=[{"a":1}]`},
		{"no tags.json", `{"status":"new","tags":[]}`, `1: status="new" tags=[]`},
		{"two arrays.json", `{"data":[{"a":1}],"more":[{"a":2}]}`, `1: data=[{"a":1}] more=[{"a":2}]`},
		{"objects.json", `{"home":{"city":"a"},"work":{"city":"b"}}`, `1: home={"city":"a"} work={"city":"b"}`},
		{"uneven lists.json", `{"a":[1,2],"b":[ ],"c":[1,2]}`, `1: a=[1,2] b=[] c=[1,2]`},
		{"frame as a row.jsonl", `{"a":{"0":1}}`, `1: a={"0":1}`},
		{"one line.jsonl", `{"data":[{"a":1}]}`, `1: data=[{"a":1}]`},
		{"two pages.json", "{\"data\":[{}]}\n{\"data\":[{}]}", `1: data=[{}]|2: data=[{}]`},
	} {
		actual, extent, err := decode(c.name, c.text)
		if rows := strings.Join(actual.rows, "|"); err != nil || rows != c.expected || len(actual.rejects) > 0 || extent.End != int64(len(c.text)) {
			t.Errorf("%s: actual %s, %v, %+v, %v; expected %s", c.name, rows, actual.rejects, extent, err, c.expected)
		}
	}
}

func TestDecode_ReportsWrapperSiblings(t *testing.T) {
	_, extent, err := decode("a.json", `{"next":"x","data":[{"a":1}],"owner":3}`)
	if err != nil || len(extent.Notes) != 1 || !strings.Contains(extent.Notes[0], `"next", "owner"`) {
		t.Errorf("actual %v, %v", extent.Notes, err)
	}
}

func TestDecode_RejectsInvalidLines(t *testing.T) {
	for bad, reason := range map[string]string{
		`{"new":1,"a":`:        "expected a value, found the end of the line",
		`{"a":NaN}`:            "expected a value, found another character at byte 6 of the record",
		`{"a":01}`:             "a comma",
		`{"a":1.}`:             "a digit",
		`{"a":1,}`:             "a key",
		`{'a':1}`:              "a key",
		`{"a" 1}`:              "a colon",
		`{"a":"\x"}`:           "an escape",
		"{\"a\":\"\t\"}":       "a closing quote",
		`{"new":1} x`:          "the end of the line",
		`{"a":"\ud800"}`:       "surrogate",
		`{"\udc00\udc00":"a"}`: "surrogate",
		`[1]`:                  "not a JSON object",
		`null`:                 "not a JSON object",
		`[INFO] started`:       "a value",
	} {
		for line, text := range []string{bad + "\r\n{\"a\":1}\n{\"a\":2}\n", "{\"a\":1}\n" + bad + "\n{\"a\":2}\n"} {
			actual, _, err := decode("a.jsonl", text)
			if err != nil || len(actual.rows) != 2 || len(actual.rejects) != 1 || !slices.Equal(actual.names, []string{"a"}) {
				t.Errorf("%q: actual %+v, %v", text, actual, err)
			} else if r := actual.rejects[0]; r.Line != int64(line+1) || r.Raw != bad || !strings.Contains(r.Reason, reason) {
				t.Errorf("%q: actual %+v, expected %q", text, r, reason)
			}
		}
	}
}

func TestDecode_RejectsNonObjectElements(t *testing.T) {
	actual, _, err := decode("a.json", `[{"a":1},[2],{"a":3}]`)
	expected := []batch.Reject{{Line: 2, Reason: "the record is not a JSON object", Raw: "[2]"}}
	if err != nil || len(actual.rows) != 2 || !reflect.DeepEqual(actual.rejects, expected) {
		t.Errorf("actual %+v, %v", actual, err)
	}
}

func generateKeys(count int, separator string) string {
	keys := make([]string, count)
	for i := range keys {
		keys[i] = fmt.Sprintf(`"k%d":%d`, i, i)
	}
	return "{" + strings.Join(keys, separator) + "}\n"
}

func nestedRecord(depth int) string {
	return `{"a":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}\n"
}

func recordOfSize(size int) string { return `{"a":"` + strings.Repeat("x", size-8) + `"}` }

func TestDecode_RejectsInvalidFile(t *testing.T) {
	long := recordOfSize(format.MaxRecordBytes + 1)
	for name, c := range map[string]struct {
		text   string
		line   int64
		reason string
	}{
		"truncated array":   {"[\n{\"a\":1},\n{\"a\"", 3, "found the end of the file"},
		"open array":        {"[\n{\"a\":1}", 2, "a comma or a closing bracket"},
		"trailing comma":    {`[{"a":1},]`, 1, "at byte 10"},
		"after array":       {"[\n{\"a\":1}]\nx", 3, "a value"},
		"truncated wrapper": {"{\"data\":[\n{\"a\":1}]", 2, "a comma"},
		"by columns":        {`{"a":{"0":1,"1":2},"b":{"0":"x","1":"y"}}`, 1, `orient="records"`},
		"by index":          {"{\n\"0\": {\"a\":1},\n\"1\": {\"a\":2}}\n", 1, `orient="records"`},
		"split":             {`{"columns":["a"],"index":[0,1],"data":[[1],[2]]}`, 1, `orient="records"`},
		"lists":             {`{"a":[1, 2 ],"b":["x","y"]}`, 1, "--input-format jsonl"},
		"latin1":            {"{\"a\":1}\n{\"a\":\"caf\xe9\"}\n", 2, "--encoding"},
		"utf-16":            {"{\x00}\x00", 1, "--encoding"},
		"deep":              {"{}\n" + nestedRecord(format.MaxDepth+1), 2, "128 levels"},
		"long line":         {"{}\n" + long + "\n", 2, "16 MiB"},
		"long element":      {"[\n" + long + long, 2, "16 MiB"},
		"wide":              {generateKeys(format.MaxColumns+1, ","), 1, "10000 columns"},
		"unique keys":       {generateKeys(format.MaxColumns+1, "}\n{"), format.MaxColumns + 1, "10000 columns"},
		"second array":      {`{"a":[` + strings.Repeat(recordOfSize(1<<20)+",", 17) + `{}],"b":[{}]}`, 1, `both "a" and "b"`},
	} {
		_, err := sharedDecoder.Decode(newFile("a.json", c.text, format.Range{}), func(*batch.Batch) error { return nil })
		if lineErr, found := errors.AsType[*format.LineError](err); !found || lineErr.Line != c.line || !strings.Contains(lineErr.Reason, c.reason) {
			t.Errorf("%s: actual %v, expected line %d and %q", name, err, c.line, c.reason)
		}
	}
}

func TestDecode_InputAtLimits(t *testing.T) {
	for name, text := range map[string]string{
		"deep": nestedRecord(format.MaxDepth),
		"long": recordOfSize(format.MaxRecordBytes) + "\n",
		"wide": generateKeys(format.MaxColumns, ","),
	} {
		rows := 0
		_, err := sharedDecoder.Decode(newFile("a.json", text+text, format.Range{}), func(b *batch.Batch) error {
			rows += b.Rows
			return nil
		})
		if err != nil || rows != 2 {
			t.Errorf("%s: actual %d rows, %v", name, rows, err)
		}
	}
}

func TestDecode_RecordAcrossWindowBoundary(t *testing.T) {
	const record = `{"a": -1.5e3, "b":"x\u00e9é", "c":[true, null]}`
	for _, frame := range [][3]string{{"", "\n", ""}, {"[", ",\n", "]"}, {`{"data":[`, ",\n", `],"next":null}`}} {
		for shift := range len(record) + 3 {
			filler := recordOfSize(windowSize - len(frame[0]) - shift)
			actual, _, err := decode("a.json", frame[0]+"{}"+frame[1]+filler[:6]+filler[10:]+frame[1]+record+frame[1]+record+frame[2])
			if err != nil || len(actual.rows) != 4 || !strings.HasSuffix(actual.rows[2], `: a=-1.5e3 b="xéé" c=[true,null]`) {
				t.Fatalf("%q, shifted by %d: actual %d rows, %v", frame, shift, len(actual.rows), err)
			}
		}
	}
}

func TestDecode_KeepsRowsWhileAddingColumns(t *testing.T) {
	actual, _, err := decode("a.jsonl", generateKeys(700, "}\n{"))
	if err != nil || len(actual.rows) != 700 {
		t.Fatalf("actual %d rows, %v", len(actual.rows), err)
	}
	for i, row := range actual.rows {
		if expected := fmt.Sprintf("%d: k%d=%d", i+1, i, i); row != expected {
			t.Fatalf("actual %s, expected %s", row, expected)
		}
	}
}

func TestDecode_PropagatesEmitError(t *testing.T) {
	for _, text := range []string{"{}\n", "{}", "[{}]"} {
		_, err := sharedDecoder.Decode(newFile("a.json", text, format.Range{}), func(*batch.Batch) error { return io.ErrClosedPipe })
		if !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("%q: actual %v", text, err)
		}
	}
}
