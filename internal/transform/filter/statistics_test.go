package filter

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform/cast"
)

// generateColumn returns 4 values between 8 and 11, as numbers or as text, and their statistics.
func generateColumn(random *rand.Rand, valueType schema.Type) (column batch.Column, statistics Statistics) {
	low := 8 + random.IntN(4)
	values := make([]int, 4)
	for row := range values {
		values[row] = low + random.IntN(12-low)
	}
	if valueType == textType {
		slices.SortFunc(values, func(a, b int) int { return slices.Compare([]byte(strconv.Itoa(a)), []byte(strconv.Itoa(b))) })
	} else {
		slices.Sort(values)
	}
	for _, value := range values {
		if valueType == textType {
			column.AppendBytes([]byte(strconv.Itoa(value)))
		} else {
			column.Ints = append(column.Ints, int64(value))
		}
	}
	statistics = Statistics{BoundsType: valueType, NoNulls: random.IntN(3) > 0}
	statistics.Bounds.Take(&column, []int32{0, 3})
	if statistics.Constant = statistics.NoNulls && values[0] == values[3]; !statistics.NoNulls {
		column.SetNull(1)
	}
	return column, statistics
}

func TestPredictResults_ContainsEveryResult(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, text := range []string{
		`n < 10`, `10 <= n`, `n > 9.5`, `n == 9`, `n != "9"`, `n in [8, 11]`, `n not in 9..10`, `n is null`, `null != n`, `n % 2 == 0`,
		`s < "9"`, `"10" < s`, `s < 10`, `s == "8"`, `s in ["10", "11"]`, `s < "2024-01-01"`, `s startsWith "1"`,
		`n < 10 and s != "9"`, `not (n >= 10 or s > "8")`, `n < s`,
	} {
		expression := parseOrFail(t, text)
		var types []schema.Type
		for _, name := range expression.Columns {
			types = append(types, map[string]schema.Type{"n": {Kind: schema.Int}, "s": textType}[name])
		}
		bound, err := expression.Bind(types, cast.Syntax{})
		if err != nil {
			t.Fatal(err)
		}
		exactCount := 0
		for range 200 {
			columns, statistics := make([]batch.Column, len(types)), make([]Statistics, len(types))
			for i := range types {
				columns[i], statistics[i] = generateColumn(random, types[i])
			}
			predicted := expression.PredictResults(types, statistics)
			results := bound.Run(columns, 4)
			if slices.ContainsFunc(results, func(result Result) bool { return !predicted.Contains(result) }) {
				t.Fatalf("%s: results %v, predicted %04b for %+v", text, results, predicted, statistics)
			}
			if predicted.IsOnly(results[0]) {
				exactCount++
			}
		}
		if exactCount == 0 {
			t.Errorf("%s: no prediction was exact", text)
		}
	}
}
