package parquet

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
)

func compareCells(dataType schema.Type) func(a, b any) int {
	return func(a, b any) int {
		switch {
		case dataType.Kind == schema.Float:
			return cmp.Compare(a.(float64), b.(float64))
		case dataType.Unsigned:
			return cmp.Compare(uint64(a.(int64)), uint64(b.(int64)))
		case !dataType.UsesSpans():
			return cmp.Compare(a.(int64), b.(int64))
		case dataType.Kind == schema.Decimal:
			return batch.ParseUnscaled([]byte(a.(string))).Cmp(batch.ParseUnscaled([]byte(b.(string))))
		default:
			return cmp.Compare(a.(string), b.(string))
		}
	}
}

// assertSummary requires exact bounds, or enclosing ones for long values.
func assertSummary(t *testing.T, file []byte, expected cells) {
	t.Helper()
	summary, err := Summarize(newSectionReader(file))
	requireNoError(t, err)
	if len(summary.Columns) != len(expected) || summary.Rows != int64(len(expected[0])) {
		t.Fatalf("actual %d columns and %d rows", len(summary.Columns), summary.Rows)
	}
	for i, column := range summary.Columns {
		if column.Field.Type.IsNested() {
			if column.Nulls != UnknownNulls || column.Bounds.Len() > 0 {
				t.Fatalf("%s: actual %d nulls and %d bounds, expected no statistics", column.Field.Name, column.Nulls, column.Bounds.Len())
			}
			continue
		}
		present := slices.DeleteFunc(slices.Clone(expected[i]), func(value any) bool { return value == nil })
		if column.Nulls != int64(len(expected[i])-len(present)) || column.Bounds.Len() != 2*min(len(present), 1) {
			t.Fatalf("%s: actual %d nulls and %d bounds for %d values", column.Field.Name, column.Nulls, column.Bounds.Len(), len(present))
		}
		if len(present) == 0 {
			continue
		}
		compare := compareCells(column.Field.Type)
		for row, extreme := range []any{slices.MinFunc(present, compare), slices.MaxFunc(present, compare)} {
			bound := getCell(&column.Bounds, column.Field.Type, row)
			text, _ := bound.(string)
			if order := compare(bound, extreme); order != 0 && (order != 2*row-1 || len(text) < maxBoundBytes/2) {
				t.Fatalf("%s: the bound of %#v is %#v", column.Field.Name, extreme, bound)
			}
		}
	}
}

func TestStatistics_StringBounds(t *testing.T) {
	top, prefix := "\U0010FFFF", strings.Repeat("a", 60)
	for _, c := range []struct{ values, expected []string }{
		{[]string{"b", "", "é"}, []string{"", "é"}},
		{[]string{""}, []string{"", ""}},
		{[]string{"0123456789abcdef2", "0123456789abcdef3", "0123456789abcdef1"}, []string{"0123456789abcdef1", "0123456789abcdef3"}},
		{[]string{prefix + "한글"}, []string{prefix + "한", prefix + "핝"}},
		{[]string{prefix + top + "x"}, []string{prefix + top, prefix[1:] + "b"}},
		{[]string{strings.Repeat(top, 20)}, nil},
	} {
		file := encode(t, newStringBatch(len(c.values), 1, func(row, _ int) string { return c.values[row] }))
		footer := openWithLibrary(t, file).Metadata()
		var actual []string
		if declared := footer.RowGroups[0].Columns[0].MetaData.Statistics; declared.MinValue != nil && declared.MaxValue != nil {
			actual = []string{string(declared.MinValue), string(declared.MaxValue)}
		}
		if !slices.Equal(actual, c.expected) || len(footer.ColumnOrders) != 1 {
			t.Errorf("%q: actual %q, expected %q", c.values, actual, c.expected)
		}
	}
}

func TestStatistics_FloatBounds(t *testing.T) {
	minusZero, infinity := math.Copysign(0, -1), math.Inf(1)
	for _, c := range []struct{ values, expected []float64 }{
		{[]float64{1, math.NaN(), 2}, nil},
		{[]float64{math.NaN(), 1}, nil},
		{[]float64{0}, []float64{minusZero, 0}},
		{[]float64{minusZero}, []float64{minusZero, 0}},
		{[]float64{1, infinity, -infinity}, []float64{-infinity, infinity}},
	} {
		b := &batch.Batch{Fields: parseFields(t, "x:float"), Rows: len(c.values), Columns: []batch.Column{{Floats: c.values}}}
		summary, err := Summarize(newSectionReader(encode(t, b)))
		requireNoError(t, err)
		sameBits := func(a, b float64) bool { return math.Float64bits(a) == math.Float64bits(b) }
		if actual := summary.Columns[0].Bounds.Floats; !slices.EqualFunc(actual, c.expected, sameBits) {
			t.Errorf("%v: actual %v, expected %v", c.values, actual, c.expected)
		}
	}
}
