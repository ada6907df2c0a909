package fieldpath

import (
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform/cast"
)

func newColumn(t *testing.T, typeName, rows string) (schema.Type, *batch.Column) {
	t.Helper()
	valueType, err := schema.ParseType(typeName)
	if err != nil {
		t.Fatal(err)
	}
	var text batch.Column
	for row := range strings.SplitSeq(rows, "|") {
		text.AppendBytes([]byte(row))
	}
	column, invalid := cast.New(schema.Type{}, valueType, cast.Syntax{}).Convert(&text)
	if len(invalid) > 0 {
		t.Fatalf("rows %v of %s are not of type %s", invalid, rows, typeName)
	}
	return valueType, &column
}

// formatRows joins the rows as JSON with "|".
func formatRows(column *batch.Column, valueType schema.Type) string {
	rows := make([]string, column.Len())
	for row := range rows {
		if rows[row] = string(column.AppendJSON(nil, valueType, row)); column.IsLiteral(row) {
			rows[row] = string(column.Bytes(row))
		}
	}
	return strings.Join(rows, "|")
}

func TestExtract(t *testing.T) {
	for _, test := range []struct {
		from, rows, path, expectedType, expectedRows string
		expectedFound                                bool
	}{
		{"struct<geo:struct<zip:int16>>", `{"geo":{"zip":7}}|{}|`, "Geo.ZIP", "int16", "7|null|null", true},
		{"struct<a:int>", ``, "a", "int", "null", true},
		{"struct<e:int,E:int>", `{"e":1,"E":2}`, "E", "int", "2", true},
		{"struct<a:int,a.b:list<date>>", `{"a.b":["2024-01-02"]}|{"a":1}`, "a.b", "list<date>", `["2024-01-02"]|null`, true},
		{"struct<a:json>", `{"a":{"b":1}}|{}`, "a.b", "string", "1|null", true},
		{"struct<a:json>", `{"a":{"b":1}}`, "a.c", "string", "null", false},
		{"map<string,struct<n:int>>", `{"x":{"n":1},"k":{"n":2}}|{"K":{"n":3}}|{}`, "k.n", "int", "2|null|null", true},
		{"map<string,int>", `{"x":1}`, "k", "int", "null", false},
		{"map<string,string>", `{"http.method":"GET"}|{"http":"{\"method\":5}"}`, "http.method", "string", `"GET"|5`, true},
		{"json", `{"a":{"b":"x\n"}}|{"a":{"b":[1, 2]}}|{"a":{"b":true}}|{"a":5}|[1]|`, "a.b", "string", `"x\n"|[1, 2]|true|null|null|null`, true},
		{"string", `{"user_id":1,"userId":2}|{"UserID":3}|{"UserID":3,"user id":4}|text|{"userId":1} x`, "userId", "string", "2|null|null|null|null", true},
		{"string", `{"a":null}`, "a", "string", "null", true},
		{"string", `{"a":""}|{"a.b":1}`, "a.b", "string", "null|1", true},
		{"string", `{"\ud800":1,"a":"\ud800"}`, "a", "string", `"\ud800"`, true},
		{"null", ``, "a", "null", "null", false},
	} {
		from, column := newColumn(t, test.from, test.rows)
		extractor, ok := New(from, strings.Split(test.path, "."))
		if !ok {
			t.Fatalf("%s has no path %s", from, test.path)
		}
		for range 2 {
			out, found := extractor.Extract(column)
			if actual := formatRows(&out, extractor.Type()); actual != test.expectedRows || found != test.expectedFound || extractor.Type().String() != test.expectedType {
				t.Errorf("%+v: actual rows %s, type %s, found %v", test, actual, extractor.Type(), found)
			}
		}
	}
}

func TestNew_ImpossiblePath(t *testing.T) {
	for _, typeName := range []string{"int", "list<struct<a:int>>", "map<int,int>", "struct<b:int>", "struct<a:int>"} {
		from, _ := newColumn(t, typeName, "")
		if _, ok := New(from, []string{"a", "b"}); ok {
			t.Errorf("%s has the path a.b", typeName)
		}
	}
}
