package batch

import (
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/millrace-io/millrace/internal/schema"
)

func formatInt(valueType schema.Type, value int64) string {
	return string((&Column{Ints: []int64{value}}).AppendText([]byte("x"), valueType, 0))[1:]
}

func formatFloat(value float64) string {
	return string((&Column{Floats: []float64{value}}).AppendText(nil, schema.Type{Kind: schema.Float}, 0))
}

func TestAppendText(t *testing.T) {
	cents := schema.Type{Kind: schema.Decimal, Precision: 9, Scale: 2}
	for _, c := range []struct{ actual, expected string }{
		{formatInt(cents, 5), "0.05"},
		{formatInt(cents, -1234), "-12.34"},
		{formatInt(schema.Type{Kind: schema.Bool}, 1), "true"},
		{formatInt(schema.Type{Kind: schema.Date}, minDay), "0001-01-01"},
		{formatInt(schema.Type{Kind: schema.Date}, maxDay), "9999-12-31"},
		{formatInt(schema.Type{Kind: schema.Date}, maxDay+1), "10000-01-01"},
		{formatInt(schema.Type{Kind: schema.Timestamp, Naive: true}, -1), "1969-12-31T23:59:59.999999"},
		{formatFloat(0), "0.0"},
		{formatFloat(math.Copysign(0, -1)), "-0.0"},
		{formatFloat(1e-6), "0.000001"},
		{formatFloat(1e-7), "1e-07"},
		{formatFloat(99999999.999999), "99999999.999999"},
		{formatFloat(1e8), "100000000.0"},
		{formatFloat(1e16), "1e+16"},
		{formatFloat(math.NaN()), "NaN"},
	} {
		if c.actual != c.expected {
			t.Errorf("actual %s, expected %s", c.actual, c.expected)
		}
	}
}

func TestAppendText_MatchesStandardLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200_000 {
		n := int64(random.Uint64()) >> random.IntN(64)
		round := n - n%int64(math.Pow10(random.IntN(10)))
		float := float64(n>>12) / math.Pow10(random.IntN(7))
		formatted := strconv.FormatFloat(float, 'f', -1, 64)
		if !strings.Contains(formatted, ".") {
			formatted += ".0"
		}
		for _, c := range []struct{ actual, expected string }{
			{formatInt(schema.Type{Kind: schema.Int}, n), strconv.FormatInt(n, 10)},
			{formatFloat(float), formatted},
			{formatInt(schema.Type{Kind: schema.Date}, n>>40), time.Unix(n>>40*secondsPerDay, 0).UTC().Format(time.DateOnly)},
			{formatInt(schema.Type{Kind: schema.Timestamp}, round), time.UnixMicro(round).UTC().Format(time.RFC3339Nano)},
			{formatInt(schema.Type{Kind: schema.Timestamp, Unit: schema.Nanos}, round), time.Unix(0, round).UTC().Format(time.RFC3339Nano)},
		} {
			if c.actual != c.expected {
				t.Fatalf("actual %s, expected %s", c.actual, c.expected)
			}
		}
	}
}

func BenchmarkAppendText(b *testing.B) {
	const rows = 1 << 14
	random := rand.New(rand.NewPCG(1, 2))
	var counts, amounts, timestamps Column
	for range rows {
		counts.Ints = append(counts.Ints, random.Int64N(4000))
		amounts.Floats = append(amounts.Floats, float64(random.IntN(5000))/100)
		timestamps.Ints = append(timestamps.Ints, random.Int64N(2e9)*1e6)
	}
	for kind, column := range map[schema.Kind]*Column{schema.Int: &counts, schema.Float: &amounts, schema.Timestamp: &timestamps} {
		b.Run(schema.Type{Kind: kind}.String(), func(b *testing.B) {
			text := make([]byte, 0, 64)
			for row := 0; b.Loop(); row++ {
				text = column.AppendText(text[:0], schema.Type{Kind: kind}, row%rows)
			}
		})
	}
}
