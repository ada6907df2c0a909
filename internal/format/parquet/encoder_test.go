package parquet

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	meta "github.com/parquet-go/parquet-go/format"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/test/long"
)

// newStringBatch returns a batch of string columns named c0, c1 and so on.
func newStringBatch(rows, columns int, value func(row, column int) string) *batch.Batch {
	b := &batch.Batch{Rows: rows, Columns: make([]batch.Column, columns)}
	for i := range columns {
		b.Fields = append(b.Fields, schema.Field{Name: fmt.Sprint("c", i)})
		for row := range rows {
			b.Columns[i].AppendBytes([]byte(value(row, i)))
		}
	}
	return b
}

func TestEncoder_SelectsEncodingByCardinality(t *testing.T) {
	const rows = 100_000
	b := newStringBatch(rows, 4, func(row, column int) string {
		switch column {
		case 0:
			return strconv.Itoa(row % 5)
		case 1:
			return fmt.Sprintf("%032d", row%9000)
		case 2:
			return strconv.Itoa(row)
		default:
			return strconv.Itoa(max(row, rows/4)) // fills its dictionary late
		}
	})
	file := encode(t, b)
	assertCells(t, readWithLibrary(t, file), collectCells(b))
	for i, expected := range []bool{true, true, false, true} {
		chunk := openWithLibrary(t, file).Metadata().RowGroups[0].Columns[i].MetaData
		if actual := slices.Contains(chunk.Encoding, meta.RLEDictionary); actual != expected || (chunk.DictionaryPageOffset > 0) != expected {
			t.Errorf("column %d: dictionary is %v, expected %v", i, actual, expected)
		}
	}
}

func TestEncoder_HashCollision(t *testing.T) {
	original := seeds
	t.Cleanup(func() { seeds = original })
	seeds[0] = 0x6161616161616161 // cancels "aaaaaaaa", and with it the next 8 bytes
	b := newStringBatch(5000, 1, func(row, _ int) string { return fmt.Sprint("aaaaaaaa", row/3000) })
	assertCells(t, readWithLibrary(t, encode(t, b)), collectCells(b))
}

func TestEncoder_ValuesLargerThanPage(t *testing.T) {
	b := newStringBatch(40, 2, func(row, column int) string { return strings.Repeat(fmt.Sprint(row%(3+40*column)), 100_000) })
	assertCells(t, readWithLibrary(t, encode(t, b)), collectCells(b))
}

func TestEncoder_EmptyFileHasSchema(t *testing.T) {
	fields := newAllTypeFields(t)
	file := encodeWith(t, Output.NewEncoder(format.EncoderOptions{}), fields)
	if actual := len(openWithLibrary(t, file).Schema().Fields()); actual != len(fields) {
		t.Fatalf("actual %d columns", actual)
	}
	var actual []schema.Field
	_, err := decode(file, format.Range{}, func(b *batch.Batch) error { actual = b.Fields; return nil })
	if err != nil || !slices.Equal(actual, fields) {
		t.Fatalf("actual %v, %v", actual, err)
	}
}

func TestEncoder_BeginDiscardsUnfinishedFile(t *testing.T) {
	random, fields := rand.New(rand.NewPCG(1, 1)), newAllTypeFields(t)
	encoder := Output.NewEncoder(format.EncoderOptions{Memory: 1 << 20})
	requireNoError(t, encoder.Begin(io.Discard, fields))
	requireNoError(t, encoder.Append(newRandomBatch(random, fields, 20_000)))
	b := newRandomBatch(random, fields, 100)
	assertCells(t, readWithLibrary(t, encodeWith(t, encoder, fields, b)), collectCells(b))
}

func TestEncoder_UsesRequestedCodec(t *testing.T) {
	b := newStringBatch(10, 1, func(int, int) string { return "x" })
	for name, expected := range map[string]meta.CompressionCodec{"": meta.Snappy, "zstd": meta.Zstd, "gzip": meta.Gzip, "none": meta.Uncompressed} {
		file := encodeWith(t, Output.NewEncoder(format.EncoderOptions{Compression: name}), b.Fields, b)
		if actual := openWithLibrary(t, file).Metadata().RowGroups[0].Columns[0].MetaData.Codec; actual != expected {
			t.Errorf("%q: actual %s", name, actual)
		}
	}
	if err := Output.NewEncoder(format.EncoderOptions{Compression: "lzo"}).Begin(io.Discard, b.Fields); err == nil {
		t.Error("an unknown compression was accepted")
	}
}

// limitedWriter fails after remaining bytes.
type limitedWriter struct{ remaining int }

func (d *limitedWriter) Write(p []byte) (int, error) {
	if d.remaining -= len(p); d.remaining < 0 {
		return 0, io.ErrShortWrite
	}
	return len(p), nil
}

func TestEncoder_ReturnsWriteErrors(t *testing.T) {
	b := newRandomBatch(rand.New(rand.NewPCG(2, 2)), newAllTypeFields(t), 20)
	file := encode(t, b)
	for capacity := 0; capacity < len(file); capacity += 37 {
		encoder := Output.NewEncoder(format.EncoderOptions{})
		err := encoder.Begin(&limitedWriter{capacity}, b.Fields)
		if err == nil {
			err = errors.Join(encoder.Append(b), encoder.End())
		}
		joinErr := Output.Concatenate(&limitedWriter{capacity}, b.Fields, []*io.SectionReader{newSectionReader(file)})
		if !errors.Is(err, io.ErrShortWrite) || !errors.Is(joinErr, io.ErrShortWrite) {
			t.Fatalf("capacity of %d bytes: actual %v and %v", capacity, err, joinErr)
		}
	}
}

func measureLiveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestEncoder_MemoryLimit(t *testing.T) {
	long.SkipUnlessEnabled(t)
	for _, c := range []struct{ columns, rows, batches, memory int }{{10_000, 8, 60, defaultMemory}, {20, 500, 200, 1 << 20}} {
		random := rand.New(rand.NewPCG(3, 3))
		b := newStringBatch(c.rows, c.columns, func(int, int) string { return "0123456789ab" })
		before := measureLiveHeap()
		encoder := Output.NewEncoder(format.EncoderOptions{Memory: c.memory})
		requireNoError(t, encoder.Begin(io.Discard, b.Fields))
		for iteration := range c.batches {
			for i := range b.Columns {
				var bits uint64
				for at := range b.Columns[i].Data {
					if bits >>= 7; at%9 == 0 {
						bits = random.Uint64()
					}
					b.Columns[i].Data[at] = byte(bits & 0x7f)
				}
			}
			requireNoError(t, encoder.Append(b))
			if iteration%10 != 9 {
				continue
			}
			if retained := measureLiveHeap() - before; retained > c.memory/2*3 {
				t.Fatalf("%d columns: %d bytes retained, limit is %d", c.columns, retained, c.memory)
			}
		}
		requireNoError(t, encoder.End())
	}
}

// encodeSparseTable writes columnCount batches of one row, each with a value in a column of its own.
func encodeSparseTable(t testing.TB, dst io.Writer, columnCount int) {
	values := newStringBatch(1, columnCount, func(_, column int) string { return fmt.Sprint(column) })
	b := batch.NewAligner(values.Fields).Align(&batch.Batch{Rows: 1})
	encoder := Output.NewEncoder(format.EncoderOptions{})
	requireNoError(t, encoder.Begin(dst, b.Fields))
	for i, null := range slices.Clone(b.Columns) {
		b.Columns[i] = values.Columns[i]
		requireNoError(t, encoder.Append(b))
		b.Columns[i] = null
	}
	requireNoError(t, encoder.End())
}

func TestEncoder_SparseTable(t *testing.T) {
	const columnCount = 1000
	var file bytes.Buffer
	allocated := measureAllocation(func() { encodeSparseTable(t, &file, columnCount) })
	// The race detector makes sync.Pool drop a quarter of its items, which costs about 30 MiB.
	if allocated > 56<<20 || file.Len() > 200*columnCount {
		t.Errorf("allocated %d bytes for a file of %d", allocated, file.Len())
	}
	expected := make(cells, columnCount)
	for i := range expected {
		expected[i] = make([]any, columnCount)
		expected[i][i] = fmt.Sprint(i)
	}
	assertCells(t, readWithLibrary(t, file.Bytes()), expected)
}

func BenchmarkSparseTable(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		encodeSparseTable(b, io.Discard, 3000)
	}
}

func measureAllocation(work func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func newBenchmarkBatches() map[string]*batch.Batch {
	random := rand.New(rand.NewPCG(5, 5))
	words := rand.NewZipf(random, 1.2, 1, 8000)
	shapes := map[string]func(int, int) string{
		"labels":  func(int, int) string { return []string{"red", "green", "blue"}[random.IntN(3)] },
		"hashes":  func(int, int) string { return fmt.Sprintf("%032x", random.Uint64N(20_000)*0x9e3779b97f4a7c15) },
		"ids":     func(int, int) string { return fmt.Sprintf("%09d", random.IntN(1e8)) },
		"numbers": func(int, int) string { return fmt.Sprintf("%.2f", random.NormFloat64()*5) },
		"prose": func(int, int) (text string) {
			for range 12 {
				text += fmt.Sprintf("%x ", words.Uint64()*2654435761>>8)
			}
			return text
		},
	}
	batches := map[string]*batch.Batch{}
	for name, value := range shapes {
		batches[name] = newStringBatch(200_000, 1, value)
	}
	return batches
}

func BenchmarkParquet(b *testing.B) {
	for name, rows := range newBenchmarkBatches() {
		encoder, decoder := Output.NewEncoder(format.EncoderOptions{}), Input.NewDecoder()
		file := encode(b, rows)
		var out bytes.Buffer
		for step, work := range map[string]func() error{
			"encode": func() error {
				return errors.Join(encoder.Begin(&out, rows.Fields), encoder.Append(rows), encoder.End())
			},
			"join": func() error {
				return Output.Concatenate(&out, rows.Fields, []*io.SectionReader{newSectionReader(file)})
			},
			"decode": func() error {
				_, err := decoder.Decode(&format.File{Random: newSectionReader(file)}, discardBatch)
				return err
			},
		} {
			b.Run(step+"/"+name, func(b *testing.B) {
				b.SetBytes(int64(len(rows.Columns[0].Data)))
				b.ReportAllocs()
				for b.Loop() {
					out.Reset()
					requireNoError(b, work())
				}
			})
		}
	}
}
