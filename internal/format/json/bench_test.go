package json

import (
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
)

func generateTrips(rows int) string {
	random := rand.New(rand.NewPCG(5, 6))
	var text strings.Builder
	for range rows {
		fmt.Fprintf(&text, `{"medallion":"%032X","hack_license":"%032X","vendor_id":"CMT","pickup_datetime":"2013-01-07 10:11:12",`+
			`"dropoff_datetime":"2013-01-07 10:21:12","passenger_count":%d,"trip_time_in_secs":%d,"trip_distance":%g,`+
			`"pickup_longitude":%.6f,"pickup_latitude":%.6f,"payment_type":%s,"fare_amount":%.1f,"tip_amount":%g,"total_amount":%g}`+"\n",
			random.Uint64(), random.Uint64(), random.IntN(7), random.IntN(3600), float64(random.IntN(1200))/100,
			-73-random.Float64(), 40+random.Float64(), []string{`"CRD"`, `"CSH"`, `"NOC"`, `"DIS"`, "null"}[random.IntN(5)],
			random.Float64()*20, float64(random.IntN(500))/100, float64(random.IntN(3000))/100)
	}
	return text.String()
}

func BenchmarkDecode(b *testing.B) {
	text := generateTrips(50_000)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		file := newFile("a.jsonl", text, format.Range{})
		file.Stream = strings.NewReader(text)
		_, err := sharedDecoder.Decode(file, func(*batch.Batch) error { return nil })
		requireNoError(b, err)
	}
}

func BenchmarkEncode(b *testing.B) {
	text := generateTrips(600) // one batch
	_, err := sharedDecoder.Decode(newFile("a.jsonl", text, format.Range{}), func(rows *batch.Batch) error {
		for i := range rows.Columns {
			rows.Columns[i].Literals = nil // as from a CSV file
		}
		b.SetBytes(int64(len(encode(b, Lines, rows.Fields, rows))))
		encoder := Lines.NewEncoder(format.EncoderOptions{})
		requireNoError(b, encoder.Begin(io.Discard, rows.Fields))
		for b.Loop() {
			requireNoError(b, encoder.Append(rows))
		}
		return nil
	})
	requireNoError(b, err)
}
