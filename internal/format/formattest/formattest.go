// Package formattest generates random batches of all types, for the tests of formats.
package formattest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
)

var scalarTypes = strings.Fields(`string json binary binary(3) int int8 int16 int32 uint8 uint16 uint32 uint64 float float32 bool date
	timestamp timestamp_ms timestamp_ns timestamp_ntz timestamp_ntz_ms timestamp_ntz_ns time time_ms time_ns
	duration duration_s duration_ms duration_ns decimal(9,2) decimal(38,5) uuid null`)

// NewFields returns a field of each scalar type, and nestedCount fields of random nested types.
func NewFields(random *rand.Rand, nestedCount int) (fields []schema.Field) {
	for i := range len(scalarTypes) + nestedCount {
		field := schema.Field{Name: fmt.Sprint("c", i)}
		if i < len(scalarTypes) {
			field.Type, _ = schema.ParseType(scalarTypes[i])
		} else {
			field.Type = newNestedType(random, 3)
		}
		fields = append(fields, field)
	}
	return fields
}

func pickValue[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func newType(random *rand.Rand, maxDepth int) schema.Type {
	if maxDepth > 0 && random.IntN(2) == 0 {
		return newNestedType(random, maxDepth)
	}
	scalar, _ := schema.ParseType(pickValue(random, scalarTypes...))
	return scalar
}

func newNestedType(random *rand.Rand, maxDepth int) schema.Type {
	switch random.IntN(3) {
	case 0:
		return schema.NewList(newType(random, maxDepth-1))
	case 1:
		return schema.NewMap(pickValue(random, schema.Type{}, newType(random, maxDepth-1)), newType(random, maxDepth-1))
	}
	names := []string{"e", "E", "e_2", "a b", "a_b", "이름", "\"\x01,"}
	fields := make([]schema.Field, 1+random.IntN(4))
	for i, nameIndex := range random.Perm(len(names))[:len(fields)] {
		fields[i] = schema.Field{Name: names[nameIndex], Type: newType(random, maxDepth-1)}
	}
	return schema.NewStruct(fields)
}

// NewBatch returns random rows. Its nested columns use their children out of order, and not all of them.
func NewBatch(random *rand.Rand, fields []schema.Field, rowCount int) *batch.Batch {
	source := batch.Batch{Fields: fields, Columns: make([]batch.Column, len(fields))}
	for i, field := range fields {
		source.Columns[i].ResetAs(field.Type)
		for range rowCount + 2 {
			appendValue(random, &source.Columns[i], field.Type, random.IntN(5) == 0)
		}
	}
	rows := make([]int32, rowCount)
	for i, row := range random.Perm(rowCount + 2)[:rowCount] {
		rows[i] = int32(row)
	}
	selected := &batch.Batch{}
	selected.Take(&source, rows)
	return selected
}

func appendValue(random *rand.Rand, column *batch.Column, valueType schema.Type, isNull bool) {
	switch {
	case isNull || valueType.Kind == schema.Null:
		column.AppendNull(valueType)
		return
	case valueType.IsNested():
		appendNested(random, column, valueType)
	case valueType.UsesSpans():
		column.AppendBytes(newBytes(random, valueType))
	case valueType.Kind == schema.Float:
		value := pickValue(random, random.NormFloat64(), 0.1, 1e30, math.Inf(-1), math.NaN())
		if valueType.Bits == 32 {
			value = float64(float32(value))
		}
		column.Floats = append(column.Floats, value)
	default:
		low, high := getRange(valueType)
		column.Ints = append(column.Ints, pickValue(random, low, high, random.Int64N(high)))
	}
	column.Nulls = append(column.Nulls, false)
}

func appendNested(random *rand.Rand, column *batch.Column, valueType schema.Type) {
	children, count := valueType.Children(), random.IntN(4)
	if valueType.Kind == schema.Struct {
		count = 1
	} else if valueType.Kind == schema.Map && children[0].Type.Kind == schema.Null {
		count = 0
	}
	column.Spans = append(column.Spans, batch.Span{Start: uint32(column.Children[0].Len()), Len: uint32(count)})
	for i, child := range children {
		isKey := valueType.Kind == schema.Map && i == 0
		for range count {
			appendValue(random, &column.Children[i], child.Type, !isKey && random.IntN(5) == 0)
		}
	}
}

func newBytes(random *rand.Rand, valueType schema.Type) []byte {
	switch valueType.Kind {
	case schema.String:
		return []byte(pickValue(random, "", "null", "007", "a,b", "say \"hi\"\r\n", "\x01\x02\\", "서울", " x "))
	case schema.JSON:
		return []byte(pickValue(random, `{"a":[1,null]}`, `"x"`, `1.10`, `[]`))
	case schema.Decimal:
		return pickValue(random, bytes.Repeat([]byte{0xff}, 16), new(big.Int).Lsh(big.NewInt(random.Int64()), 60).FillBytes(make([]byte, 16)))
	}
	value := make([]byte, cmp.Or(int(valueType.Length), random.IntN(4)))
	if valueType.Kind == schema.UUID {
		value = make([]byte, 16)
	}
	for i := range value {
		value[i] = byte(random.Uint32())
	}
	return value
}

// getRange returns the extreme values of a type that uses Ints. Dates are in the years 1 to 9999.
func getRange(valueType schema.Type) (low, high int64) {
	const firstDay, lastDay = -719162, 2932896
	unitsPerDay, unusedBits := int64(24*time.Hour/valueType.Unit.Duration()), 64-valueType.BitWidth()
	switch {
	case valueType.Kind == schema.Bool:
		return 0, 1
	case valueType.Kind == schema.Date:
		return firstDay, lastDay
	case valueType.Kind == schema.Time:
		return 0, unitsPerDay - 1
	case valueType.Kind == schema.Timestamp && valueType.Unit != schema.Nanos:
		return firstDay * unitsPerDay, (lastDay+1)*unitsPerDay - 1
	case valueType.Kind == schema.Decimal:
		return -999_999_999, 999_999_999
	case valueType == schema.Uint64:
		return -1, math.MaxInt64
	case valueType.Unsigned:
		return 0, 1<<valueType.BitWidth() - 1
	}
	return math.MinInt64 >> unusedBits, math.MaxInt64 >> unusedBits
}

// Encode returns a file with the rows of b.
func Encode(t testing.TB, output format.Output, b *batch.Batch) *io.SectionReader {
	t.Helper()
	var file bytes.Buffer
	encoder := output.NewEncoder(format.EncoderOptions{})
	if err := errors.Join(encoder.Begin(&file, b.Fields), encoder.Append(b), encoder.End()); err != nil {
		t.Fatal(err)
	}
	return io.NewSectionReader(bytes.NewReader(file.Bytes()), 0, int64(file.Len()))
}

// FormatCells returns the type and the JSON of each cell, row by row.
func FormatCells(b *batch.Batch) (cells []string) {
	for row := range b.Rows {
		for i, field := range b.Fields {
			cells = append(cells, string(b.Columns[i].AppendJSON([]byte(field.Type.String()+" "), field.Type, row)))
		}
	}
	return cells
}

// RequireEqualCells fails the test immediately unless two results of FormatCells are equal.
func RequireEqualCells(t testing.TB, actual, expected []string) {
	t.Helper()
	for i := range min(len(actual), len(expected)) {
		if actual[i] != expected[i] {
			t.Fatalf("cell %d is %s, expected %s", i, actual[i], expected[i])
		}
	}
	if len(actual) != len(expected) {
		t.Fatalf("%d cells, expected %d", len(actual), len(expected))
	}
}
