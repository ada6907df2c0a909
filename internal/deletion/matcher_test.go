package deletion

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform"
	"github.com/millrace-io/millrace/internal/transform/cast"
	"github.com/millrace-io/millrace/pkg/messages"
)

// newTestBatch takes columns as "name:type=value|value".
func newTestBatch(t *testing.T, columns ...string) *batch.Batch {
	t.Helper()
	rows := &batch.Batch{}
	for _, column := range columns {
		name, rest, _ := strings.Cut(column, ":")
		typeName, values, _ := strings.Cut(rest, "=")
		valueType, err := schema.ParseType(typeName)
		if err != nil {
			t.Fatal(err)
		}
		var text batch.Column
		for value := range strings.SplitSeq(values, "|") {
			text.AppendBytes([]byte(value))
		}
		typed, _ := cast.New(schema.Type{}, valueType, cast.Syntax{}).Convert(&text)
		rows.Fields, rows.Columns, rows.Rows = append(rows.Fields, schema.Field{Name: name, Type: valueType}), append(rows.Columns, typed), text.Len()
	}
	return rows
}

func TestMarkMatches_AcrossTypes(t *testing.T) {
	for _, test := range []struct {
		name, bounds string
		// deleted is a row of the table at the time. Its column k, which comes first, is a key.
		deleted, file []string
		format        string
		expected      []bool
	}{
		{"int to float", "n > 1", []string{"n:int=2"}, []string{"n:string=2|2.5|0.5|x"}, "csv", []bool{true, true, false, false}},
		{"date to timestamp", `n < "2020-01-01"`, []string{"n:date=2019-01-01"}, []string{"n:timestamp_ntz=2019-05-05 10:00|2021-05-05 10:00"}, "parquet", []bool{true, false}},
		{"wider key", "", []string{"k:int8=7"}, []string{"k:float=7|7.5|300"}, "parquet", []bool{true, false, false}},
		{"null key", "n > 1", []string{"k:int=", "n:int8=2"}, []string{"k:float=|0.5|", "n:int=300|300|-300"}, "parquet", []bool{true, false, false}},
		{"long key", "n > 1", []string{"k:uint64=18446744073709551615", "n:int=2"}, []string{"k:uint64=18446744073709551615|1", "n:float=2.5|2.5"}, "parquet", []bool{true, false}},
		{"new struct field", "", []string{`k:struct<a:int>={"a":1}`}, []string{`k:struct<a:int,b:int>={"a":1}|{"a":1,"b":2}`}, "parquet", []bool{true, false}},
		{"nested as JSON", "", []string{`k:json=[0.1]`}, []string{`k:list<float32>=[0.1]|[]`}, "parquet", []bool{true, false}},
		{"duration as int", "", []string{"k:int=1500"}, []string{"k:duration_ms=PT1.5S|PT1S"}, "parquet", []bool{true, false}},
	} {
		deleted := newTestBatch(t, test.deleted...)
		stored := &messages.DeleteFilter{Columns: schema.FormatFields(deleted.Fields), Bounds: test.bounds}
		if deleted.Fields[0].Name == "k" {
			digest, _ := newDigester(nil, []int{0}).computeDigest(deleted, 0)
			stored.Keys, stored.Digests = []string{"k"}, binary.BigEndian.AppendUint64(nil, digest)
		}
		matcher, err := NewMatcher(stored)
		if err == nil {
			err = matcher.Begin(transform.File{Format: test.format}, messages.FilterScope{})
		}
		if err != nil {
			t.Fatal(err)
		}
		rows := newTestBatch(t, test.file...)
		marks := make([]bool, rows.Rows)
		if _, err := matcher.MarkMatches(rows, marks); err != nil || !slices.Equal(marks, test.expected) {
			t.Errorf("%s: actual %v, error %v, expected %v", test.name, marks, err, test.expected)
		}
	}
}

func TestNewPeriodStatistics_UsesColumnUnit(t *testing.T) {
	start := time.Unix(86400, 0)
	statistics := newPeriodStatistics(schema.Type{Kind: schema.Timestamp, Unit: schema.Millis}, start, start.AddDate(0, 0, 1))
	if expected := []int64{86_400_000, 172_799_999}; !slices.Equal(statistics.Bounds.Ints, expected) {
		t.Errorf("actual bounds %v, expected %v", statistics.Bounds.Ints, expected)
	}
}
