package delta

import (
	"io"
	"math"
	"slices"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format/formattest"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform/cast"
)

func newField(t *testing.T, typeName string) schema.Field {
	fieldType, err := schema.ParseType(typeName)
	if err != nil {
		t.Fatal(err)
	}
	return schema.Field{Name: "a b", Type: fieldType}
}

func encodePart(t *testing.T, fields []schema.Field, columns ...batch.Column) *io.SectionReader {
	return formattest.Encode(t, Output, &batch.Batch{Fields: fields, Columns: columns, Rows: columns[0].Len()})
}

func TestComputeStatistics_BoundsOfEachType(t *testing.T) {
	for _, test := range []struct{ fieldType, value, delta, low, high string }{
		{"string", "서울", "string", `"서울"`, ""},
		{"json", "[1]", "string", `"[1]"`, ""},
		{"int", "9223372036854775807", "long", "9223372036854775807", ""},
		{"float", "1.5", "double", "1.5", ""},
		{"float32", "0.1", "float", "0.10000000149011612", ""},
		{"int8", "-128", "byte", "-128", ""},
		{"uint8", "255", "short", "255", ""},
		{"uint16", "65535", "integer", "65535", ""},
		{"uint32", "4294967295", "long", "4294967295", ""},
		{"uint64", "18446744073709551615", "decimal(20,0)", "18446744073709551615", ""},
		{"time_ns", "03:04:05.5", "string", `"03:04:05.5"`, ""},
		{"duration_ms", "-PT0.5S", "string", `"-PT0.5S"`, ""},
		{"uuid", "30313233-3435-3637-3839-616263646566", "string", `"30313233-3435-3637-3839-616263646566"`, ""},
		{"timestamp_ms", "2024-01-02T03:04:05.006Z", "timestamp", `"2024-01-02T03:04:05.006Z"`, ""},
		{"bool", "true", "boolean", "true", ""},
		{"date", "1969-12-31", "date", `"1969-12-31"`, ""},
		{"decimal(38,2)", "-12345678901234567890123.45", "decimal(38,2)", "-12345678901234567890123.45", ""},
		{"timestamp", "1969-12-31T23:59:59.999001Z", "timestamp", `"1969-12-31T23:59:59.999Z"`, `"1970-01-01T00:00:00.000Z"`},
		{"timestamp_ntz", "2024-01-02T03:04:05", "timestamp_ntz", `"2024-01-02T03:04:05.000"`, ""},
		{"timestamp_ns", "2024-01-02T03:04:05.123456789Z", "string", `"2024-01-02T03:04:05.123456789Z"`, ""},
		{"timestamp_ntz_ns", "2024-01-02T03:04:05", "string", `"2024-01-02T03:04:05.000000000"`, ""},
	} {
		fields := []schema.Field{newField(t, test.fieldType)}
		fieldType := fields[0].Type
		value, _ := cast.New(schema.Type{}, fieldType, cast.Syntax{}).Convert(cast.NewTextColumn(test.value))
		var column batch.Column
		column.Take(&value, []int32{0, 0})
		column.SetNull(1)
		part := encodePart(t, fields, column)
		if test.high == "" {
			test.high = test.low
		}
		expected := `{"numRecords":2,"minValues":{"a b":` + test.low + `},"maxValues":{"a b":` + test.high + `},"nullCount":{"a b":1}}`
		if actual, err := computeStatistics(part); actual != expected || describeType(getStoredType(fieldType)) != test.delta {
			t.Errorf("%s is %s with %s, %v; expected %s", test.fieldType, describeType(getStoredType(fieldType)), actual, err, expected)
		}
		var back []byte
		err := Output.ReadPart(part, fields, nil, func(b *batch.Batch) error {
			if slices.Equal(b.Fields, fields) && b.Columns[0].IsNull(1) {
				back = b.Columns[0].AppendText(nil, fieldType, 0)
			}
			return nil
		})
		if err != nil || string(back) != test.value {
			t.Errorf("%s was parsed as %q, %v", test.value, back, err)
		}
	}
}

func TestComputeStatistics_UnboundedColumnDropsAllBounds(t *testing.T) {
	fields := []schema.Field{{Name: "i", Type: schema.Type{Kind: schema.Int}}, newField(t, "float")}
	for _, value := range []float64{math.NaN(), math.Inf(1)} {
		actual, err := computeStatistics(encodePart(t, fields, batch.Column{Ints: []int64{1, 2}}, batch.Column{Floats: []float64{1, value}}))
		if actual != `{"numRecords":2,"nullCount":{"a b":0,"i":0}}` {
			t.Errorf("with %v: %s, %v", value, actual, err)
		}
	}
}

func TestAddAction_PartitionValuesAndPaths(t *testing.T) {
	for _, test := range [][3]string{
		{"string", "+Inf", "+Inf"},
		{"float", "+Inf", "Infinity"},
		{"float", "-Inf", "-Infinity"},
		{"timestamp", "2024-01-02T03:04:05.5Z", "2024-01-02T03:04:05.500000Z"},
		{"timestamp_ntz", "2024-01-02T03:04:05", "2024-01-02 03:04:05.000000"},
	} {
		if actual := partitionValue(test[1], newField(t, test[0]).Type); actual != test[2] {
			t.Errorf("%v: actual %s", test, actual)
		}
	}
	if actual := encodeURI("a b+=%2F서/p.parquet"); actual != "a%20b%2B=%252F%EC%84%9C/p.parquet" {
		t.Error(actual)
	}
}
