package cast

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
)

func randomTimestamps(layout string) func(*rand.Rand) string {
	return func(r *rand.Rand) string { return time.UnixMicro(r.Int64N(2e15)).UTC().Format(layout) }
}

var workloads = []struct {
	name, to string
	value    func(*rand.Rand) string
}{
	{"int", "int", func(r *rand.Rand) string { return fmt.Sprint(60 + r.IntN(3540)) }},
	{"id", "int", func(r *rand.Rand) string { return fmt.Sprint(1e17 + r.Int64N(8e18)) }},
	{"amount", "float", func(r *rand.Rand) string { return fmt.Sprint(float64(r.IntN(3000)) / 100) }},
	{"signed", "float", func(r *rand.Rand) string { return fmt.Sprintf("%.2f", r.NormFloat64()*5) }},
	{"longitude", "float", func(r *rand.Rand) string { return fmt.Sprint(float64(-73e6-r.IntN(1e6)) / 1e6) }},
	{"measurement", "float", func(r *rand.Rand) string { return fmt.Sprint(r.NormFloat64() * 100) }},
	{"decimal", "decimal(10,2)", func(r *rand.Rand) string { return fmt.Sprint(float64(r.IntN(3000)) / 100) }},
	{"bool", "bool", func(r *rand.Rand) string { return fmt.Sprint(r.IntN(2) == 0) }},
	{"date", "date", randomTimestamps(time.DateOnly)},
	{"timestamp", "timestamp", randomTimestamps(time.DateTime)},
	{"rfc3339", "timestamp", randomTimestamps("2006-01-02T15:04:05.000Z")},
	{"free-form", "timestamp", randomTimestamps("2006/1/2 3:04:05 PM")},
}

// generateColumns returns count columns of 2,048 values each.
func generateColumns(count int, value func(*rand.Rand) string) []batch.Column {
	random := rand.New(rand.NewPCG(1, 2))
	columns := make([]batch.Column, count)
	for i := range len(columns) * 2048 {
		columns[i%len(columns)].AppendBytes([]byte(value(random)))
	}
	return columns
}

func TestConvert_DoesNotAllocate(t *testing.T) {
	for _, w := range workloads {
		c, column := New(schema.Type{}, mustParseType(t, w.to), Syntax{}), &generateColumns(1, w.value)[0]
		if _, invalid := c.Convert(column); len(invalid) > 0 {
			t.Errorf("%s: %s", w.name, c.Explain(int(invalid[0])))
		}
		if count := testing.AllocsPerRun(3, func() { c.Convert(column) }); count > 0 {
			t.Errorf("%s: %v allocations", w.name, count)
		}
	}
}

func BenchmarkConvert(b *testing.B) {
	for _, w := range workloads {
		b.Run(w.name, func(b *testing.B) {
			c := New(schema.Type{}, mustParseType(b, w.to), Syntax{})
			columns := generateColumns(32, w.value) // more than a branch predictor can learn
			cells := 0
			for i := 0; b.Loop(); i++ {
				out, _ := c.Convert(&columns[i%len(columns)])
				cells += out.Len()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(cells), "ns/cell")
		})
	}
}
