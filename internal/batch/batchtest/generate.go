// Package batchtest generates random types and columns for property tests.
package batchtest

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
)

var scalarNames = strings.Fields(`string json binary binary(3) int8 int16 int32 int uint8 uint16 uint32 uint64 float32 float bool date
	timestamp_ms timestamp timestamp_ns timestamp_ntz_ms timestamp_ntz timestamp_ntz_ns decimal(5,0) decimal(6,3) decimal(25,0) decimal(38,20)
	time_ms time time_ns duration_s duration_ms duration duration_ns uuid null`)

func pickItem[T any](random *rand.Rand, items ...T) T { return items[random.IntN(len(items))] }

// GenerateType returns a type that is nested up to maxDepth levels.
func GenerateType(random *rand.Rand, maxDepth int) schema.Type {
	if maxDepth == 0 || random.IntN(4) == 0 {
		scalar, _ := schema.ParseType(pickItem(random, scalarNames...))
		return scalar
	}
	switch random.IntN(3) {
	case 0:
		return schema.NewList(GenerateType(random, maxDepth-1))
	case 1:
		if key := GenerateType(random, maxDepth/2); key.Kind != schema.Null {
			return schema.NewMap(key, GenerateType(random, maxDepth-1))
		}
	}
	var fields []schema.Field
	for _, name := range []string{"e", "E", `a "b".c`}[:1+random.IntN(3)] {
		fields = append(fields, schema.Field{Name: name, Type: GenerateType(random, maxDepth-1)})
	}
	return schema.NewStruct(fields)
}

// GenerateColumn returns rowCount values, some of them null. They select their children out of
// order, and leave some out.
func GenerateColumn(random *rand.Rand, valueType schema.Type, rowCount int) *batch.Column {
	var all, selected batch.Column
	all.ResetAs(valueType)
	indices := make([]int32, rowCount)
	for row := range indices {
		appendValue(random, &all, valueType, true)
		indices[row] = random.Int32N(int32(rowCount))
	}
	selected.Take(&all, indices)
	return &selected
}

func appendValue(random *rand.Rand, column *batch.Column, valueType schema.Type, isNullable bool) {
	switch {
	case valueType.Kind == schema.Null || isNullable && random.IntN(6) == 0:
		column.AppendNull(valueType)
		return
	case valueType.IsNested():
		count := 1
		if valueType.Kind != schema.Struct {
			count = random.IntN(4)
		}
		column.Spans = append(column.Spans, batch.Span{Start: uint32(column.Children[0].Len()), Len: uint32(count)})
		for i, field := range valueType.Children() {
			for range count {
				appendValue(random, &column.Children[i], field.Type, valueType.Kind != schema.Map || i > 0)
			}
		}
	case valueType.UsesSpans():
		column.AppendBytes(generateBytes(random, valueType))
	case valueType.Kind == schema.Float:
		anyFloat := math.Float64frombits(random.Uint64())
		number := pickItem(random, anyFloat, random.NormFloat64(), float64(random.IntN(9999))/1000, math.Copysign(0, -1), math.Inf(1), math.NaN())
		if valueType.Bits == 32 {
			number = float64(float32(number))
		}
		column.Floats = append(column.Floats, number)
	default:
		column.Ints = append(column.Ints, generateInt(random, valueType))
	}
	column.Nulls = append(column.Nulls, false)
}

func generateBytes(random *rand.Rand, valueType schema.Type) []byte {
	noise := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, random.Uint64()), random.Uint64())
	switch {
	case valueType.Kind == schema.String:
		return []byte(pickItem(random, "", " ", "null", "1", "[1]", "a\"\\\n\x00<é😀", fmt.Sprintf("%x", noise)))
	case valueType.Kind == schema.JSON:
		return []byte(pickItem(random, `""`, `"\u0041"`, "1.50", "true", `{"a": [null]}`))
	case valueType.Kind == schema.UUID:
		return noise
	case valueType.Kind == schema.Decimal:
		high := random.Int64() >> pickItem(random, 48, 63) * pickItem[int64](random, 1, -1)
		binary.BigEndian.PutUint64(noise, uint64(high))
		return noise
	case valueType.Length > 0:
		return noise[:valueType.Length]
	}
	return noise[:random.IntN(5)]
}

func generateInt(random *rand.Rand, valueType schema.Type) int64 {
	number := pickItem(random, int64(random.Uint64())>>random.IntN(64), random.Int64N(1000), math.MinInt64, math.MaxInt64)
	switch valueType.Kind {
	case schema.Bool:
		return number & 1
	case schema.Date:
		return int64(int32(number))
	case schema.Decimal:
		return number % int64(math.Pow10(int(valueType.Precision)))
	case schema.Time:
		return int64(uint64(number) % uint64(24*time.Hour/valueType.Unit.Duration()+1))
	}
	unusedBits := 64 - valueType.BitWidth()
	if valueType.Unsigned {
		return int64(uint64(number) << unusedBits >> unusedBits)
	}
	return number << unusedBits >> unusedBits
}

// FormatRows returns each row as JSON.
func FormatRows(column *batch.Column, valueType schema.Type) []string {
	rows := make([]string, column.Len())
	for row := range rows {
		rows[row] = string(column.AppendJSON(nil, valueType, row))
	}
	return rows
}
