package cast

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/batch/batchtest"
	"github.com/millrace-io/millrace/internal/schema"
)

// describeValue returns a description that is the same for equal values of different types.
func describeValue(column *batch.Column, valueType schema.Type, row int) string {
	if column.IsNull(row) {
		return "null"
	}
	switch valueType.Kind {
	case schema.List, schema.Struct, schema.Map:
		var items []string
		for i, field := range valueType.Children() {
			for index := range column.Spans[row].Len {
				if item := describeValue(&column.Children[i], field.Type, int(column.Spans[row].Start+index)); item != "null" || valueType.Kind != schema.Struct {
					items = append(items, field.Name+"="+item)
				}
			}
		}
		return fmt.Sprint(items)
	case schema.Float:
		if number := column.Floats[row]; math.IsNaN(number) || math.IsInf(number, 0) || number == 0 && math.Signbit(number) {
			return fmt.Sprint(number)
		}
		return new(big.Rat).SetFloat64(column.Floats[row]).String()
	case schema.Int, schema.Decimal:
		exact, _ := new(big.Rat).SetString(string(column.AppendText(nil, valueType, row)))
		return exact.String()
	case schema.Date, schema.Timestamp, schema.Time, schema.Duration:
		unit := valueType.Unit.Duration()
		if valueType.Kind == schema.Date {
			unit = 24 * time.Hour
		}
		return new(big.Int).Mul(big.NewInt(column.Ints[row]), big.NewInt(int64(unit))).String()
	}
	return fmt.Sprintf("%q", column.AppendText(nil, valueType, row))
}

func TestConvert_InvertsAppendText(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	for range 1500 {
		valueType := batchtest.GenerateType(random, 3)
		caster := New(schema.Type{}, valueType, Syntax{IsOwnText: true})
		for range 2 {
			expected := batchtest.GenerateColumn(random, valueType, 6)
			var text batch.Column
			text.ResetAs(schema.Type{})
			for row := range expected.Len() {
				if expected.IsNull(row) {
					text.AppendNull(schema.Type{})
				} else {
					text.AppendBytes(expected.AppendText(nil, valueType, row))
					text.Nulls = append(text.Nulls, false)
				}
			}
			actual, invalid := caster.Convert(&text)
			if len(invalid) > 0 {
				t.Fatalf("%s: %s", valueType, caster.Explain(int(invalid[0])))
			}
			for row := range expected.Len() {
				if describeValue(&actual, valueType, row) != describeValue(expected, valueType, row) {
					t.Fatalf("%s: actual %s, expected %s", valueType, actual.AppendJSON(nil, valueType, row), text.Bytes(row))
				}
			}
		}
	}
}

func generateWiderType(random *rand.Rand, from schema.Type) schema.Type {
	to := from.MapLeaves(func(leaf schema.Type) schema.Type {
		for range 30 {
			if wider, ok := schema.Widen(leaf, batchtest.GenerateType(random, 0)); ok && wider != leaf {
				return wider
			}
		}
		return leaf
	})
	if to.Kind == schema.Struct {
		return schema.NewStruct(slices.Concat([]schema.Field{{Name: "added", Type: batchtest.GenerateType(random, 1)}}, to.Children()))
	}
	return to
}

func TestConvert_WideningKeepsValues(t *testing.T) {
	random := rand.New(rand.NewPCG(9, 10))
	validCount := 0
	for range 2000 {
		from := batchtest.GenerateType(random, random.IntN(4))
		to, in := generateWiderType(random, from), batchtest.GenerateColumn(random, from, 6)
		caster := New(from, to, Syntax{Widening: true})
		out, invalid := caster.Convert(in)
		if len(invalid) > 0 && !schema.MayBeInexact(from, to) {
			t.Fatalf("%s to %s: %s", from, to, caster.Explain(int(invalid[0])))
		}
		for row := range in.Len() {
			expected := "null"
			if !slices.Contains(invalid, int32(row)) {
				expected, validCount = describeValue(in, from, row), validCount+1
			}
			if actual := describeValue(&out, to, row); actual != expected {
				t.Fatalf("%s to %s: actual %s, expected %s", from, to, actual, expected)
			}
		}
	}
	if validCount < 9000 {
		t.Errorf("only %d of 12000 rows were valid", validCount)
	}
}

func TestConvert_AnyPairConvertsOrReportsEachRow(t *testing.T) {
	random := rand.New(rand.NewPCG(11, 12))
	for range 8000 {
		from, to := batchtest.GenerateType(random, random.IntN(3)), batchtest.GenerateType(random, random.IntN(3))
		in, caster := batchtest.GenerateColumn(random, from, 4), New(from, to, Syntax{Strict: random.IntN(2) == 0})
		out, invalid := caster.Convert(in)
		for row, actual := range batchtest.FormatRows(&out, to) {
			isInvalid := slices.Contains(invalid, int32(row))
			if isInvalid && caster.Explain(row) == caster.ExplainRedacted(row) {
				t.Fatalf("%s to %s: the reason names no value: %s", from, to, caster.Explain(row))
			}
			// Blank text and JSON's null are null.
			if expectedNull := isInvalid || in.IsNull(row); out.IsNull(row) != expectedNull && (expectedNull || from.Kind != schema.String) {
				t.Fatalf("%s to %s: %s became %s", from, to, in.AppendJSON(nil, from, row), actual)
			}
		}
		if out.Len() != in.Len() || !slices.IsSorted(invalid) {
			t.Fatalf("%s to %s: %d rows, invalid %v", from, to, out.Len(), invalid)
		}
	}
}
