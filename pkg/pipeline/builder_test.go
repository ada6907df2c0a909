package pipeline

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
	"uuid"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/batch/batchtest"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform/cast"
)

// applyToColumn transforms a batch whose only column is named v, and returns the rows as JSON.
func applyToColumn(valueType schema.Type, column *batch.Column, apply func(Row, *Builder)) ([]string, error) {
	transform := &Transform{Apply: func(in *Batch, out *Builder) error {
		for row := range in.Rows() {
			apply(row, out)
		}
		return nil
	}}
	out, err := transform.newStepFactory(nil)()(&batch.Batch{Fields: []schema.Field{{Name: "v", Type: valueType}}, Columns: []batch.Column{*column}, Rows: column.Len()})
	if err != nil {
		return nil, err
	}
	return batchtest.FormatRows(&out.Columns[0], valueType), nil
}

func TestBuilder_CopiesAndSetsEveryType(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 600 {
		valueType := batchtest.GenerateType(random, random.IntN(4))
		column := batchtest.GenerateColumn(random, valueType, 8)
		actual, err := applyToColumn(valueType, column, func(row Row, out *Builder) {
			if random.IntN(2) == 0 {
				out.Copy(row)
			} else {
				out.Add().Set("v", row.Value("v"))
			}
		})
		if expected := batchtest.FormatRows(column, valueType); err != nil || !slices.Equal(actual, expected) {
			t.Fatalf("%s: actual %q, error %v, expected %q", valueType, actual, err, expected)
		}
	}
}

func TestRow_ReadsAndSetsExactTypes(t *testing.T) {
	type trip struct {
		Name string        `json:"name"`
		Wait time.Duration `json:"wait"`
	}
	for _, test := range []struct {
		typeName, input string
		getValue        func(Row) any
		expected        string // JSON, or "!" and a part of the error
	}{
		{"int8", "-5", func(row Row) any { return row.Int("v") * 2 }, "-10"},
		{"int8", "-5", func(row Row) any { return row.Uint("v") }, "!is negative"},
		{"int8", "100", func(row Row) any { return row.Int("v") * 2 }, "!does not fit"},
		{"uint64", "18446744073709551615", func(row Row) any { return row.Uint("v") - 1 }, "18446744073709551614"},
		{"uint64", "18446744073709551615", func(row Row) any { return row.Int("v") }, "!read it with Uint"},
		{"float32", "0.1", func(row Row) any { return map[float64]int{0.1: 1}[row.Float("v")] }, "1.0"},
		{"time_ms", "01:00", func(row Row) any { return row.Duration("v") + time.Minute }, `"01:01:00"`},
		{"time_ms", "23:00", func(row Row) any { return row.Duration("v") * 2 }, "!does not fit"},
		{"duration_s", "90", func(row Row) any { return row.Duration("v") + time.Second }, `"PT91S"`},
		{"duration_s", "90", func(row Row) any { return row.Int("v") + 1 }, `"PT91S"`},
		{"duration_s", "9223372036854775807", func(row Row) any { return row.Duration("v") }, "!exceeds"},
		{"timestamp_ms", "2024-01-02", func(row Row) any { return row.Time("v").Add(1500 * time.Microsecond) }, `"2024-01-02T00:00:00.001Z"`},
		{"uuid", "", func(Row) any { return uuid.Max() }, `"ffffffff-ffff-ffff-ffff-ffffffffffff"`},
		{"binary(2)", "", func(Row) any { return []byte("abc") }, "!does not fit"},
		{"null", "", func(row Row) any { return map[int64]any{1: 1}[row.Int("v")] }, "null"},
		{"list<struct<name:string,wait:duration_s>>", "", func(Row) any { return []trip{{"a", time.Minute}} }, `[{"name":"a","wait":"PT60S"}]`},
		{"map<int,binary>", "", func(Row) any { return map[int][]byte{2: []byte("hi"), 1: {}} }, `{"1":"","2":"aGk="}`},
		{"list<int>", "", func(Row) any { return []float64{1.5} }, "!does not fit"},
	} {
		valueType, err := schema.ParseType(test.typeName)
		if err != nil {
			t.Fatal(err)
		}
		column, _ := cast.New(schema.Type{}, valueType, cast.Syntax{}).Convert(cast.NewTextColumn(test.input))
		actual, err := applyToColumn(valueType, &column, func(row Row, out *Builder) { out.Copy(row).Set("v", test.getValue(row)) })
		if part, expectsError := strings.CutPrefix(test.expected, "!"); expectsError != (err != nil) || err != nil && !strings.Contains(err.Error(), part) || err == nil && actual[0] != part {
			t.Errorf("%s %q: actual %q, error %v, expected %s", test.typeName, test.input, actual, err, test.expected)
		}
	}
}
