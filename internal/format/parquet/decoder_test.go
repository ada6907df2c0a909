package parquet

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/test/long"
)

func TestDecode_RangesAreContiguous(t *testing.T) {
	random := rand.New(rand.NewPCG(8, 8))
	b := newRandomBatch(random, newAllTypeFields(t), 7000)
	file := encodeWith(t, Output.NewEncoder(format.EncoderOptions{Memory: 1}), b.Fields, b)
	size := int64(len(file))
	for _, step := range []int64{size / 2, size / 7, size / 40} {
		var actual cells
		var end, lines int64
		for from := int64(0); from < size; from += step {
			byteRange := format.Range{From: from, To: (from + step) * int64(boolToBit(from+step < size))}
			extent, err := decode(file, byteRange, func(b *batch.Batch) error {
				if err := actual.add(b); err != nil || b.Rows == 0 {
					return err
				}
				if line := lines + b.Origin.Line(b.Rows-1); line != int64(len(actual[0])) {
					return fmt.Errorf("record %d is numbered %d", len(actual[0]), line)
				}
				return nil
			})
			requireNoError(t, err)
			if extent.Start != end || extent.Start < from || extent.Resume != 0 {
				t.Fatalf("%+v returned %+v after %d", byteRange, extent, end)
			}
			end, lines = extent.End, lines+extent.Lines
		}
		if end != size {
			t.Fatalf("the ranges end at %d of %d", end, size)
		}
		assertCells(t, actual, collectCells(b))
	}
}

// countingFile counts reads, and fails read number failAt.
type countingFile struct {
	data                 []byte
	reads, bytes, failAt int
}

var errNetwork = errors.New("connection reset")

func (f *countingFile) ReadAt(p []byte, offset int64) (int, error) {
	if f.reads++; f.reads == f.failAt {
		return 0, errNetwork
	}
	f.bytes += len(p)
	return bytes.NewReader(f.data).ReadAt(p, offset)
}

func (f *countingFile) section() *io.SectionReader {
	return io.NewSectionReader(f, 0, int64(len(f.data)))
}

func TestDecode_CoalescesReads(t *testing.T) {
	long.SkipUnlessEnabled(t)
	b := newStringBatch(10_000, 8, func(row, column int) string { return strings.Repeat("0", 392) + strconv.Itoa(1e7+row*(column+1)) })
	expected := collectCells(b)
	for name, memory := range map[string]int{"small row groups": 1, "one row group over the window": 1 << 30} {
		data := encodeWith(t, Output.NewEncoder(format.EncoderOptions{Compression: "none", Memory: memory}), b.Fields, b)
		file := &countingFile{data: data}
		var actual cells
		_, err := Input.NewDecoder().Decode(&format.File{Random: file.section()}, actual.add)
		requireNoError(t, err)
		assertCells(t, actual, expected)
		if file.reads > 20 || file.bytes > len(data)+tailBytes {
			t.Errorf("%s: %d reads fetched %d of %d bytes", name, file.reads, file.bytes, len(data))
		}
		for _, failAt := range []int{1, 2, file.reads} {
			failing := &countingFile{data: data, failAt: failAt}
			if _, err := Input.NewDecoder().Decode(&format.File{Random: failing.section()}, discardBatch); !errors.Is(err, errNetwork) {
				t.Errorf("%s: read %d failed with %v", name, failAt, err)
			}
		}

		file, actual = &countingFile{data: data}, nil
		requireNoError(t, Output.ReadPart(file.section(), b.Fields, []bool{3: true, 7: false}, actual.add))
		assertCells(t, actual[3:4], expected[3:4])
		if file.bytes > len(data)/6 {
			t.Errorf("%s: one column in eight fetched %d of %d bytes", name, file.bytes, len(data))
		}
	}
}

func TestDecode_LimitsBatchOfRepeatedLongValues(t *testing.T) {
	b := newStringBatch(1, 1, func(int, int) string { return strings.Repeat("x", 1<<20) })
	b.Take(newStringBatch(1, 1, func(int, int) string { return string(b.Columns[0].Data) }), make([]int32, 50))
	_, err := decode(encode(t, b), format.Range{}, func(b *batch.Batch) error {
		if b.Rows<<20 > maxBatchBytes {
			return fmt.Errorf("a batch has %d rows of 1 MiB", b.Rows)
		}
		return nil
	})
	requireNoError(t, err)
}

func TestDecode_ReturnsEmitErrorUnchanged(t *testing.T) {
	file := encode(t, newStringBatch(1, 2, func(int, int) string { return `"` }))
	_, err := decode(file, format.Range{}, func(b *batch.Batch) error { return errors.New(b.Origin.Raw(0)) })
	if err == nil || err.Error() != `{"c0":"\"","c1":"\""}` {
		t.Fatalf("actual %v", err)
	}
}

func TestDecode_ErrorsNameCause(t *testing.T) {
	encodeValue := func(dataType, value string) []byte {
		b := newStringBatch(1, 1, func(int, int) string { return value })
		b.Fields = parseFields(t, "c0:"+dataType)
		return encode(t, b)
	}
	encodeInt := func(dataType string, value int64) []byte {
		return encode(t, &batch.Batch{Fields: parseFields(t, "c0:"+dataType), Columns: []batch.Column{{Ints: []int64{value}}}, Rows: 1})
	}
	valid := encodeValue("string", "some text")
	for expected, file := range map[string][]byte{
		"not a Parquet file": []byte("a,b\n1,2\n"),
		"truncated":          valid[:len(valid)-1],
		"encrypted":          []byte("PARE....PARE"),
		"checksum":           bytes.Replace(valid, []byte("some"), []byte("same"), 1),
		`column "c0": a string value is not valid UTF`: encodeValue("string", "caf\xe9"),
		"a value is out of range":                      encodeInt("int8", 128),
		"out of range for the column type":             encodeInt("uint16", -1),
		`"c0": a value is out of range`:                encodeInt("null", 0),
		"not valid JSON":                               encodeValue("json", "{"),
		"limit of 16 MiB":                              encodeValue("binary", strings.Repeat("x", format.MaxRecordBytes+1)),
		"limit of 10000 columns":                       encode(t, newStringBatch(0, format.MaxColumns+1, nil)),
	} {
		if _, err := decode(file, format.Range{}, discardBatch); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("actual %v, expected %q", err, expected)
		}
	}
}

func buildCorruptionSamples(t testing.TB) [][]byte {
	files := [][]byte{encode(t, newRandomBatch(rand.New(rand.NewPCG(9, 9)), newAllTypeFields(t), 12))}
	files = append(files, encode(t, newRandomBatch(rand.New(rand.NewPCG(9, 9)), newNestedFields(t), 3)))
	for _, version := range []int{1, 2} {
		files = append(files, removeChecksums(t, writeWithLibrary(t, version, nestedRows)), removeChecksums(t, writeWithLibrary(t, version, newEncodedRows(40))))
	}
	return files
}

// removeChecksums lets corruption reach the value decoders. It changes the Thrift type of each
// page's checksum field, so that readers skip it.
func removeChecksums(t testing.TB, file []byte) []byte {
	for _, index := range openWithLibrary(t, file).OffsetIndexes() {
		for _, page := range index.PageLocations {
			header := varintReader{data: file[page.Offset:]}
			for range 6 { // the tags and values of the type and the two sizes
				header.readUnsigned()
			}
			header.data[0]++
		}
	}
	return file
}

// readCorruptFile passes file to every reader. Errors are allowed; panics and large allocations
// fail the test.
func readCorruptFile(t *testing.T, file []byte) {
	allocated := measureAllocation(func() {
		rows := 0
		_, _ = decode(file, format.Range{To: int64(len(file))}, func(b *batch.Batch) error {
			if rows += b.Rows; rows > 100_000 {
				return io.EOF
			}
			return nil
		})
		if summary, err := Summarize(newSectionReader(file)); err == nil {
			var fields []schema.Field
			for _, column := range summary.Columns {
				fields = append(fields, column.Field)
			}
			_ = Output.Concatenate(io.Discard, fields, []*io.SectionReader{newSectionReader(file)})
		}
	})
	if allocated > 32<<20 {
		t.Fatalf("%d bytes allocated for a file of %d", allocated, len(file))
	}
}

func TestDecode_CorruptFileDoesNotPanic(t *testing.T) {
	random := rand.New(rand.NewPCG(10, 10))
	for _, file := range buildCorruptionSamples(t) {
		_, err := decode(file, format.Range{}, discardBatch)
		requireNoError(t, err)
		for range 400 {
			corrupt := bytes.Clone(file)
			for range 1 + random.IntN(3) {
				corrupt[random.IntN(len(file))] = []byte{0, 1, 0x7f, 0xff, byte(random.Uint32())}[random.IntN(5)]
			}
			readCorruptFile(t, corrupt)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, file := range buildCorruptionSamples(f) {
		f.Add(file)
	}
	f.Fuzz(readCorruptFile)
}
