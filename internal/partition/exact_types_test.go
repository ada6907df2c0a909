package partition

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/batch/batchtest"
	"github.com/millrace-io/millrace/internal/schema"
)

func generateBatch(random *rand.Rand, fields []schema.Field) *batch.Batch {
	b := &batch.Batch{Fields: fields, Rows: 20}
	for _, field := range fields {
		b.Columns = append(b.Columns, *batchtest.GenerateColumn(random, field.Type, b.Rows))
	}
	return b
}

func TestBuffer_PreservesEveryType(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 100 {
		var fields []schema.Field
		for _, name := range []string{"a", "b", "c", "d"} {
			fields = append(fields, schema.Field{Name: name, Type: batchtest.GenerateType(random, 3)})
		}
		fields[1].Type = schema.Type{} // drainInto checks its padding.
		buffer := NewBuffer(fields, 1<<20)
		actual, expected := map[int32][]string{}, map[int32][]string{}
		for source := range 2 {
			b := generateBatch(random, fields)
			groups := make([]int32, b.Rows)
			for row := range groups {
				groups[row] = random.Int32N(3)
				expected[groups[row]] = append(expected[groups[row]], formatRow(b, row, source))
			}
			buffer.Add(b, groups, source)
		}
		if drainInto(t, buffer, actual); !reflect.DeepEqual(actual, expected) {
			t.Fatalf("%v: actual %v, expected %v", fields, actual, expected)
		}
	}
}

func TestRestore_InvertsSplitForEveryKeyType(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 300 {
		keyType := batchtest.GenerateType(random, random.IntN(2))
		b := generateBatch(random, []schema.Field{{Name: "k", Type: keyType}, {Name: "v"}})
		scheme, paths, err := splitPaths(b, "k")
		if keyType.IsNested() || keyType.Kind == schema.JSON || keyType.Kind == schema.Binary {
			if err == nil || !strings.Contains(err.Error(), `column "k" is of type`) {
				t.Fatalf("%s: actual error %v", keyType, err)
			}
			continue
		}
		if err != nil {
			t.Fatal(err)
		}
		for row, path := range paths {
			restorer, err := scheme.NewRestorer(b.Fields, path)
			if err != nil {
				t.Fatal(err)
			}
			if actual, expected := formatCell(restorer.Restore(&batch.Batch{Rows: 1}), 0, 0), formatCell(b, 0, row); actual != expected {
				t.Fatalf("%s in %s: actual %s, expected %s", keyType, path, actual, expected)
			}
		}
	}
}

func TestSplit_DayOfMillisecondsAndNulls(t *testing.T) {
	_, days, err := splitPaths(newKeyBatch(t, "timestamp_ms", "1970-01-01", "1969-12-31 23:59:59.999", "1970-01-02"), "day(k)")
	if expected := []string{"k_day=1970-01-01", "k_day=1969-12-31", "k_day=1970-01-02"}; err != nil || !slices.Equal(days, expected) {
		t.Errorf("actual %q, error %v", days, err)
	}
	if _, days, err = splitPaths(newKeyBatch(t, "null", null), "day(k)"); err != nil || days[0] != "k_day="+nullValue {
		t.Errorf("actual %q, error %v", days, err)
	}
}
