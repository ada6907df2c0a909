package csv

import (
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
)

type workload struct {
	name          string
	columns, size int
	end           string
	value         func(random *rand.Rand, column int) string
}

func randomHex(random *rand.Rand, count int) string {
	return fmt.Sprintf("%016x%016x", random.Uint64(), random.Uint64())[:count]
}

func shortValue(random *rand.Rand, _ int) string { return randomHex(random, 3+random.IntN(6)) }

func tripValue(random *rand.Rand, column int) string {
	return randomHex(random, []int{31, 31, 2, 18, 18, 0, 3, 3, 9, 8, 0, 3, 3, 4}[column]+random.IntN(2))
}

func reviewValue(random *rand.Rand, column int) string {
	if column < 3 {
		return shortValue(random, column)
	}
	words := append(strings.SplitAfter(strings.Repeat("some plain words ", 40), " "), proseTokens...)
	text := randomText(random, words, 50)
	if needsQuotes([]byte(text)) {
		return string(appendQuoted(nil, []byte(text)))
	}
	return text
}

var workloads = []workload{
	{"narrow", 3, 8 << 20, "\n", shortValue},
	{"crlf", 3, 8 << 20, "\r\n", shortValue},
	{"trips", 14, 8 << 20, "\n", tripValue},
	{"quoted", 14, 8 << 20, "\n", func(random *rand.Rand, column int) string { return `"` + tripValue(random, column) + `"` }},
	{"prose", 4, 8 << 20, "\n", reviewValue},
	{"wide", 200, 8 << 20, "\n", shortValue},
	{"small", 3, 2 << 10, "\n", shortValue},
}

func (s workload) text() string {
	var text strings.Builder
	random := rand.New(rand.NewPCG(7, 7))
	row := make([]string, s.columns)
	for i := range row {
		row[i] = fmt.Sprint("c", i)
	}
	for text.Len() < s.size {
		text.WriteString(strings.Join(row, ",") + s.end)
		for i := range row {
			row[i] = s.value(random, i)
		}
	}
	return text.String()
}

func benchmark(b *testing.B, emit format.Emit) {
	for _, s := range workloads {
		b.Run(s.name, func(b *testing.B) {
			text, d := s.text(), newDecoder()
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				if _, err := d.Decode(&format.File{Stream: strings.NewReader(text)}, emit); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkDecode(b *testing.B) { benchmark(b, func(*batch.Batch) error { return nil }) }

func BenchmarkDecodeAndEncode(b *testing.B) {
	e := &encoder{}
	benchmark(b, func(rows *batch.Batch) error {
		if !schema.EqualFields(e.fields, rows.Fields) {
			if err := e.Begin(io.Discard, rows.Fields); err != nil {
				return err
			}
		}
		return e.Append(rows)
	})
}
