package filter

import (
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform/cast"
)

// parseColumn takes "type=value|value".
func parseColumn(t *testing.T, text string) (schema.Type, batch.Column) {
	t.Helper()
	typeName, values, _ := strings.Cut(text, "=")
	valueType, err := schema.ParseType(typeName)
	if err != nil {
		t.Fatal(err)
	}
	var column batch.Column
	for value := range strings.SplitSeq(values, "|") {
		column.AppendBytes([]byte(value))
	}
	typed, invalid := cast.New(schema.Type{}, valueType, cast.Syntax{}).Convert(&column)
	if len(invalid) > 0 {
		t.Fatalf("%s has invalid rows %v", text, invalid)
	}
	return valueType, typed
}

func TestRun_ExactTypes(t *testing.T) {
	const uuids = "uuid=0a000000-0000-0000-0000-000000000001|fa000000-0000-0000-0000-000000000002"
	const longIDs = "uint64=1|18446744073709551614|18446744073709551615"
	// expected has the initial of each row's Result, or is "error". The values of a ascend.
	for _, test := range []struct{ where, a, b, expected string }{
		{"a < 1000", "int8=-128|127", "", "TT"},
		{"a > 1", longIDs, "", "FTT"},
		{"a == 18446744073709551615", longIDs, "", "FFT"},
		{`a in [1, "18446744073709551614"]`, longIDs, "", "TTF"},
		{"a + 1 > 2", longIDs, "", "FTT"},
		{"a == b", longIDs, "int=1|-2|-1", "TFF"},
		{"a < 1.12345678901234567890123", "int=1|2", "", "TF"},
		{"a == 0.1", "float32=0.1|0.2", "", "TF"},
		{"a <= 0.1", "float32=0.1|0.2", "", "TF"},
		{"a * 1 == 0.1", "float32=0.1|0.2", "", "TF"},
		{"a != b", "float32=0.1|0.2", "float32=0.1|NaN", "FT"},
		{`a > "2024-01-01T00:00:00.0005Z"`, "timestamp_ms=2024-01-01|2024-01-01 00:00:00.001", "", "FT"},
		{"a == b", "timestamp_ms=2024-01-01|2024-01-02", "timestamp_ns=2024-01-01|2024-01-02 00:00:00.000000001", "TF"},
		{"a == b", "timestamp_ntz_ms=2024-01-01|2024-01-02 01:00", "date=2024-01-01|2024-01-02", "TF"},
		{`a >= "9:00 AM"`, "time_ms=08:59:59.999|09:00|23:59", "", "FTT"},
		{"a == b", "time_ms=01:00|02:00", "time=01:00|02:00:00.000001", "TF"},
		{`a > "PT1M"`, "duration_s=60|100", "", "FT"},
		{`a > duration("60.5s")`, "duration_s=60|100", "", "FT"},
		{"a > 60", "duration_s=60|100", "", "FT"},
		{"a / 60 > 1", "duration_s=60|100", "", "FT"},
		{"a == b", "duration_s=1|2", "duration_ms=1000|2", "TF"},
		{`a == "0A000000-0000-0000-0000-000000000001"`, uuids, "", "TF"},
		{`a > "b"`, uuids, "", "FT"},
		{`upper(a) startsWith "FA"`, uuids, "", "FT"},
		{`a > 1 or a == "x" or a or a < "2024-01-01" or len(a) > 0 or a contains "x"`, "null=|", "", "NN"},
		{"a is null", "null=|", "", "TT"},
		{"a < b", "null=|", "time=01:00|", "NN"},
		{`b == "[1,2]" and a > 0`, "int=1|2|3", "list<int>=[1, 2]|[]|", "TFN"},
		{`a > 0 and lower(b) contains '"x":"y"'`, "int=1|2", `struct<x:string>={"x":"Y"}|{}`, "TF"},
		{"a == b", "date=2024-01-01", "time=01:00", "error"},
		{"a == b", "timestamp=2024-01-01", "duration=1", "error"},
		{"a > 1", "time=01:00", "", "error"},
	} {
		expression := parseOrFail(t, test.where)
		types, columns := make([]schema.Type, len(expression.Columns)), make([]batch.Column, len(expression.Columns))
		for i, name := range expression.Columns {
			types[i], columns[i] = parseColumn(t, map[string]string{"a": test.a, "b": test.b}[name])
		}
		bound, err := expression.Bind(types, cast.Syntax{})
		if (err != nil) != (test.expected == "error") {
			t.Errorf("%+v: actual error %v", test, err)
		}
		if err != nil {
			continue
		}
		rowCount := columns[0].Len()
		statistics := make([]Statistics, len(types))
		if len(types) == 1 && types[0].Kind != schema.Null {
			statistics[0] = Statistics{BoundsType: types[0], NoNulls: true}
			statistics[0].Bounds.Take(&columns[0], []int32{0, int32(rowCount - 1)})
		}
		predicted := expression.PredictResults(types, statistics)
		for row, result := range bound.Run(columns, rowCount) {
			if "FTNI"[result] != test.expected[row] || !predicted.Contains(result) {
				t.Errorf("%+v: row %d is %c, predicted %04b", test, row, "FTNI"[result], predicted)
			}
		}
	}
}

func TestSplitBounds_KeepsLongInteger(t *testing.T) {
	bounds, keyIndices := parseOrFail(t, "a > 18446744073709551614").SplitBounds()
	valueType, column := parseColumn(t, "uint64=18446744073709551614|18446744073709551615")
	bound, err := parseOrFail(t, bounds).Bind([]schema.Type{valueType}, cast.Syntax{})
	if err != nil {
		t.Fatal(err)
	}
	if results := bound.Run([]batch.Column{column}, 2); len(keyIndices) > 0 || results[0] != False || results[1] != True {
		t.Errorf("%s: actual results %v, key indices %v", bounds, results, keyIndices)
	}
}
