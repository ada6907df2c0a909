package format_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"runtime"
	"runtime/metrics"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/format/csv"
	"github.com/millrace-io/millrace/internal/format/json"
	"github.com/millrace-io/millrace/internal/format/registry"
	"github.com/millrace-io/millrace/internal/format/xlsx"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/test/long"
)

const (
	mebibyte = 1 << 20
	// largeValueBytes leaves a few bytes of the record limit for other fields.
	largeValueBytes = format.MaxRecordBytes - 64
	// maxRetainedMiB bounds the heap that a decoder or an encoder keeps after a file.
	maxRetainedMiB = 8
)

// heapMonitor samples the heap growth since its creation at every read and write.
type heapMonitor struct {
	source   io.ReaderAt
	baseline int64
	peakLive int64 // after a collection
	peak     int64 // including garbage
}

func newHeapMonitor(source io.ReaderAt) *heapMonitor {
	runtime.GC()
	return &heapMonitor{source: source, baseline: readHeapBytes()}
}

func readHeapBytes() int64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}

func (m *heapMonitor) sample() {
	size := readHeapBytes() - m.baseline
	m.peak = max(m.peak, size)
	if size > m.peakLive+4*mebibyte {
		runtime.GC()
		m.peakLive = max(m.peakLive, readHeapBytes()-m.baseline)
	}
}

func (m *heapMonitor) ReadAt(p []byte, offset int64) (int, error) {
	m.sample()
	return m.source.ReadAt(p, offset)
}

func (m *heapMonitor) Write(p []byte) (int, error) {
	m.sample()
	return len(p), nil
}

// check compares the peak and the remaining heap with their limits. The objects in keepAlive count
// as remaining.
func (m *heapMonitor) check(t *testing.T, maxLiveMiB int64, keepAlive ...any) {
	t.Helper()
	runtime.GC()
	retained := (readHeapBytes() - m.baseline) / mebibyte
	runtime.KeepAlive(keepAlive)
	t.Logf("MiB: live %d, with garbage %d, retained %d", m.peakLive/mebibyte, m.peak/mebibyte, retained)
	if m.peakLive > maxLiveMiB*mebibyte || retained > maxRetainedMiB {
		t.Errorf("expected at most %d MiB live and %d MiB retained", maxLiveMiB, maxRetainedMiB)
	}
}

func repeatIndexed(count int, generate func(i int) string) string {
	var text strings.Builder
	for i := range count {
		text.WriteString(generate(i))
	}
	return text.String()
}

func fillRecord(unit string) string { return strings.Repeat(unit, largeValueBytes/len(unit)) }

func compressZstdWithWindow(text string, windowBytes int) string {
	var out bytes.Buffer
	writer, _ := zstd.NewWriter(&out, zstd.WithWindowSize(windowBytes), zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	_, _ = io.WriteString(writer, text)
	_ = writer.Close()
	return out.String()
}

func TestRead_BoundsMemory(t *testing.T) {
	long.SkipUnlessEnabled(t)
	const narrowRow = `<row><c><v>1</v></c></row>`
	largeRows := func() string { return "a,b\n" + "1," + fillRecord("x") + "\n" }
	wideHeader := repeatIndexed(format.MaxColumns-1, func(i int) string { return fmt.Sprint("c", i, ",") }) + "z\n"
	for _, test := range []struct {
		name       string
		maxLiveMiB int64
		options    config.ReadOptions
		errorText  string
		generate   func() string
	}{
		{name: "large.csv", maxLiveMiB: 48, generate: largeRows},
		{name: "window.csv.zst", maxLiveMiB: 116, generate: func() string { return compressZstdWithWindow(largeRows(), 64*mebibyte) }},
		{name: "quotes.csv", maxLiveMiB: 48, generate: func() string { return "a,b\n1,2\n3,4\n1,\"" + fillRecord(`""`) + "\"\n" }},
		{name: "other delimiter.csv", maxLiveMiB: 48, generate: func() string { return "title\n\na,b\n1," + fillRecord(";") + "\n" }},
		{name: "large reject.csv", maxLiveMiB: 64, generate: func() string { return "a,b\n1,2\n3,4\n" + fillRecord("x") + "\n" }},
		{name: "tiny rejects.csv", maxLiveMiB: 56, generate: func() string {
			return "a,b\n1,2\n3,4\n1," + strings.Repeat("x", 10*mebibyte) + "\n" + strings.Repeat("1\n", 300_000)
		}},
		{name: "tiny rows.csv", maxLiveMiB: 64, generate: func() string {
			return "a\n1\n2\n" + strings.Repeat("x", 10*mebibyte) + "\n" + strings.Repeat("1\n", 3_000_000)
		}},
		{name: "wide.csv", maxLiveMiB: 16, generate: func() string {
			return wideHeader + strings.Repeat("1"+strings.Repeat(",", format.MaxColumns-1)+"\n", 100)
		}},
		{name: "escapes.jsonl", maxLiveMiB: 48, generate: func() string { return `{"a":"` + fillRecord(strings.Repeat("x", 62)+`\n`) + "\"}\n" }},
		{name: "large rejects.jsonl", maxLiveMiB: 64, generate: func() string {
			return "{}\n" + repeatIndexed(2, func(i int) string { return strings.Repeat("1\n", 2*(2-i)) + fillRecord("x") + "\n" })
		}},
		{name: "tiny rejects.jsonl", maxLiveMiB: 8, generate: func() string { return "{}\n" + strings.Repeat("x\n", 20_000) }},
		{name: "sparse keys.jsonl", maxLiveMiB: 16, generate: func() string {
			return repeatIndexed(format.MaxColumns, func(i int) string { return fmt.Sprintf("{\"k%d\":1}\n", i) })
		}},
		{name: "long keys.jsonl", maxLiveMiB: 24, errorText: "4 MiB", generate: func() string {
			return repeatIndexed(100, func(i int) string { return fmt.Sprintf("{\"%d%s\":1}\n", i, strings.Repeat("K", 256<<10)) })
		}},
		{name: "large rows.xlsx", maxLiveMiB: 56, generate: func() string {
			return createWorkbook(repeatIndexed(20, func(i int) string {
				return "<row>" + strings.Repeat("<c/>", i) + `<c t="s"><v>0</v></c></row>`
			}), "<si><t>"+strings.Repeat("x", 4*mebibyte)+"</t></si>")
		}, options: config.ReadOptions{NoHeader: true}},
		{name: "sparse.xlsx", maxLiveMiB: 16, options: config.ReadOptions{SkipRows: new(0)}, generate: func() string {
			return createWorkbook(strings.Repeat(`<row><c r="NAA"><v>1</v></c></row>`, 200), "")
		}},
		{name: "late wide row.xlsx", maxLiveMiB: 16, generate: func() string {
			return createWorkbook(strings.Repeat(narrowRow, 1000)+"<row>"+strings.Repeat("<c><v>1</v></c>", format.MaxColumns)+"</row>", "")
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			content := test.generate()
			reader := registry.Inputs().NewReader()
			monitor := newHeapMonitor(strings.NewReader(content))
			_, err := reader.Read(test.name, monitor, int64(len(content)), &test.options, format.Range{}, func(*batch.Batch) error {
				monitor.sample()
				return nil
			})
			if (err != nil) != (test.errorText != "") || err != nil && !strings.Contains(err.Error(), test.errorText) {
				t.Errorf("actual error %v, expected %q", err, test.errorText)
			}
			monitor.check(t, test.maxLiveMiB, reader, content)
		})
	}
}

// newRepeatedBatch returns a batch in which every cell for which isSet is true contains value.
func newRepeatedBatch(kind schema.Kind, value string, columnCount, rowCount int, isSet func(column, row int) bool) *batch.Batch {
	var source batch.Column
	source.AppendBytes([]byte(value))
	b := &batch.Batch{Rows: rowCount}
	for i := range columnCount {
		column := batch.Column{Data: source.Data, Spans: make([]batch.Span, rowCount)}
		for row := range rowCount {
			if isSet(i, row) {
				column.Spans[row] = source.Spans[0]
			} else {
				column.SetNull(row)
			}
		}
		b.Fields = append(b.Fields, schema.Field{Name: fmt.Sprint("c", i), Type: schema.Type{Kind: kind}})
		b.Columns = append(b.Columns, column)
	}
	return b
}

func TestEncode_BoundsMemory(t *testing.T) {
	long.SkipUnlessEnabled(t)
	const maxLiveMiB = 8
	all := func(int, int) bool { return true }
	diagonal := func(column, row int) bool { return column == row }
	for _, test := range []struct {
		name    string
		outputs []format.Output
		rows    *batch.Batch
	}{
		{"escapes", []format.Output{csv.Output, json.Lines}, newRepeatedBatch(schema.String, fillRecord("\x01xxxxxx\""), 2, 1, diagonal)},
		{"binary", []format.Output{csv.Output, json.Lines}, newRepeatedBatch(schema.Binary, fillRecord("x"), 1, 1, all)},
		{"json", []format.Output{csv.Output, json.Lines}, newRepeatedBatch(schema.JSON, `"`+fillRecord("x")+`"`, 1, 1, all)},
		{"wide", []format.Output{csv.Output, json.Lines, xlsx.Output}, newRepeatedBatch(schema.String, strings.Repeat("\x01xxxxxx,", 200), format.MaxColumns, 1, all)},
		{"diagonal", []format.Output{csv.Output, json.Lines}, newRepeatedBatch(schema.String, strings.Repeat("x", 200<<10)+",", 200, 200, diagonal)},
	} {
		for _, output := range test.outputs {
			t.Run(test.name+output.Extension, func(t *testing.T) {
				encoder := output.NewEncoder(format.EncoderOptions{})
				monitor := newHeapMonitor(nil)
				if err := errors.Join(encoder.Begin(monitor, test.rows.Fields), encoder.Append(test.rows), encoder.End()); err != nil {
					t.Fatal(err)
				}
				monitor.check(t, maxLiveMiB, encoder, test.rows)
			})
		}
	}
}
