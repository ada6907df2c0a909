package avro

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
)

// buildFile returns a file of one block, without validating the schema. The record has no name.
func buildFile(fieldType string, records ...string) []byte {
	syncMarker := strings.Repeat("s", syncSize)
	file := appendBytes([]byte("Obj\x01\x02"), []byte("avro.schema"))
	file = appendBytes(file, []byte(`{"type":"record","name":"","fields":[{"name":"a","type":`+fieldType+`}]}`))
	file = binary.AppendVarint(append(file, "\x00"+syncMarker...), int64(len(records)))
	return append(appendBytes(file, []byte(strings.Join(records, ""))), syncMarker...)
}

func TestDecode_IgnoresInvalidAttributes(t *testing.T) {
	for _, test := range []struct{ fieldType, record, expectedType, expected string }{
		{`["null","long"],"default":"x"`, "\x02\x02", "int", "1"},
		{`{"type":"bytes","logicalType":"decimal","precision":2,"scale":3}`, "\x02\x01", "binary", "AQ=="},
		{`{"type":"bytes","logicalType":"decimal"}`, "\x02\x01", "binary", "AQ=="},
		{`{"type":"fixed","name":"F","size":1,"logicalType":"decimal","precision":3}`, "\x01", "binary(1)", "AQ=="},
		{`{"type":"fixed","name":"F","size":1,"logicalType":"uuid"}`, "\x01", "binary(1)", "AQ=="},
		{`{"type":"int","logicalType":"timestamp-millis"}`, "\x02", "int32", "1"},
		{`{"type":"long","logicalType":7}`, "\x02", "int", "1"},
		{`{"type":"string","millrace.type":"int8"}`, "\x02x", "string", "x"},
		{`{"type":"array","items":"int","millrace.type":"map"}`, "\x00", "list<int32>", "[]"},
		{`"array","items":"long"`, "\x00", "list<int>", "[]"},
	} {
		actual, err := decodeFile(buildFile(test.fieldType, test.record))
		if err != nil || actual.fields[0].Type.String() != test.expectedType || !slices.Equal(actual.rows, []string{test.expected}) {
			t.Errorf("%s: actual %v, %v; expected %s %s", test.fieldType, actual, err, test.expectedType, test.expected)
		}
	}
}

func TestDecode_RejectsInvalidSchema(t *testing.T) {
	exponential := `"int"`
	for level := range 60 {
		reference := fmt.Sprintf(`"R%d"`, level-1)
		if level == 0 {
			reference = exponential
		}
		exponential = fmt.Sprintf(`{"type":"record","name":"R%d","fields":[{"name":"a","type":%s},{"name":"b","type":%s}]}`, level, exponential, reference)
	}
	nestArrays := func(depth int) string {
		return strings.Repeat(`{"type":"array","items":`, depth) + `"int"` + strings.Repeat("}", depth)
	}
	for expected, fieldType := range map[string]string{
		"32 MiB":           exponential,
		"128 levels":       nestArrays(schema.MaxDepth + 1),
		"not defined":      `"Missing"`,
		"contains a union": `["null",["int"]]`,
		"no valid size":    `{"type":"fixed","name":"F","size":-1}`,
		"not a string":     `{"type":"array"}`,
	} {
		if _, err := decodeFile(buildFile(fieldType)); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("actual %v, expected %q", err, expected)
		}
	}
	_, err := decodeFile(buildFile(nestArrays(schema.MaxDepth)))
	requireNoError(t, err)
}

func TestDecode_RejectsRecordWithInvalidValue(t *testing.T) {
	const entry = `{"type":"record","name":"E","fields":[{"name":"key","type":["null","int"]},{"name":"value","type":"null"}]}`
	for _, test := range []struct{ fieldType, valid, invalid, expectedRaw string }{
		{`{"type":"int","millrace.type":"uint8"}`, "\xfe\x03", "\x80\x04", `{"a":256}`},
		{`{"type":"int","millrace.type":"int8"}`, "\xff\x01", "\x81\x02", `{"a":-129}`},
		{`{"type":"string","logicalType":"uuid"}`, "\x4830313233-3435-3637-3839-616263646566", "\x02x", `{"a":"x"}`},
		{`{"type":"array","millrace.type":"map","items":` + entry + `}`, "\x02\x02\x02\x00", "\x02\x00\x00", `{"a":[{"key":null,"value":null}]}`},
	} {
		var lines []int64
		var rejects []batch.Reject
		_, err := sharedDecoder.Decode(&format.File{Random: newSectionReader(buildFile(test.fieldType, test.valid, test.invalid, test.valid))}, func(b *batch.Batch) error {
			for row := range b.Columns[0].Len() {
				lines = append(lines, b.Origin.Line(row))
			}
			rejects = append(rejects, b.Rejects...)
			return nil
		})
		if err != nil || !slices.Equal(lines, []int64{1, 3}) || len(rejects) != 1 || rejects[0].Line != 2 || rejects[0].Raw != test.expectedRaw {
			t.Errorf("%s: rows at lines %v, rejects %v, error %v", test.fieldType, lines, rejects, err)
		}
	}
}

func TestBuildSchema_MatchesReleasedVersion(t *testing.T) {
	const expected = `{"fields":[{"default":null,"millrace.name":"a b","name":"a_b_2","type":["null","string"]},` +
		`{"default":null,"millrace.type":"json","name":"a_b","type":["null","string"]},` +
		`{"default":null,"millrace.name":"이름","name":"column_3","type":["null","bytes"]},` +
		`{"default":null,"millrace.name":"1st","name":"_1st","type":["null","long"]},` +
		`{"default":null,"name":"f","type":["null","double"]},` +
		`{"default":null,"name":"b","type":["null","boolean"]},` +
		`{"default":null,"name":"d","type":["null",{"logicalType":"date","type":"int"}]},` +
		`{"default":null,"name":"t","type":["null",{"logicalType":"timestamp-micros","type":"long"}]},` +
		`{"default":null,"name":"tn","type":["null",{"logicalType":"timestamp-nanos","type":"long"}]},` +
		`{"default":null,"name":"l","type":["null",{"logicalType":"local-timestamp-micros","type":"long"}]},` +
		`{"default":null,"name":"ln","type":["null",{"logicalType":"local-timestamp-nanos","type":"long"}]},` +
		`{"default":null,"name":"n","type":["null",{"logicalType":"decimal","precision":5,"scale":2,"type":"bytes"}]},` +
		`{"default":null,"name":"w","type":["null",{"logicalType":"decimal","precision":38,"scale":1,"type":"bytes"}]},` +
		`{"default":null,"name":"UNIT_PRICE","type":["null","string"]},` +
		`{"default":null,"millrace.name":"Unit Price","name":"Unit_Price_2","type":["null","string"]}],"name":"Row","type":"record"}`
	fields := slices.Concat(newAllTypesBatch(t).Fields, []schema.Field{{Name: "UNIT_PRICE"}, {Name: "Unit Price"}})
	actual, err := buildSchema(fields)
	requireNoError(t, err)
	if actual.String() != expected {
		t.Errorf("actual schema %s", actual)
	}
}
