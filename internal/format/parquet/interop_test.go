package parquet

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"testing"

	parquetgo "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"
	meta "github.com/parquet-go/parquet-go/format"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
)

// writeWithLibrary writes rows with parquet-go.
func writeWithLibrary[T any](t testing.TB, pageVersion int, rows []T, options ...parquetgo.WriterOption) []byte {
	t.Helper()
	var file bytes.Buffer
	options = append(options, parquetgo.DataPageVersion(pageVersion), parquetgo.PageBufferSize(2048))
	requireNoError(t, parquetgo.Write(&file, rows, options...))
	return file.Bytes()
}

// readAsText returns each column as its name and type, followed by its values.
func readAsText(t *testing.T, file []byte) (columns [][]string) {
	t.Helper()
	_, err := decode(file, format.Range{}, func(b *batch.Batch) error {
		for i, field := range b.Fields {
			if i == len(columns) {
				columns = append(columns, []string{field.Name + ":" + field.Type.String()})
			}
			for row := range b.Rows {
				text := "NULL"
				if !b.Columns[i].IsNull(row) {
					text = string(b.Columns[i].AppendText(nil, field.Type, row))
				}
				columns[i] = append(columns[i], text)
			}
		}
		return nil
	})
	requireNoError(t, err)
	return columns
}

func assertColumns(t *testing.T, actual, expected [][]string) {
	t.Helper()
	if len(actual) != len(expected) {
		t.Fatalf("actual %d columns, expected %d", len(actual), len(expected))
	}
	for i := range expected {
		if !slices.Equal(actual[i], expected[i]) {
			t.Errorf("actual  %.300q\nexpected %.300q", actual[i], expected[i])
		}
	}
}

func TestDecode_LogicalTypes(t *testing.T) {
	type row struct {
		Tiny   int8             `parquet:"tiny"`
		Wide   uint32           `parquet:"wide"`
		Vast   uint64           `parquet:"vast"`
		Single float32          `parquet:"single"`
		Millis int64            `parquet:"millis,timestamp(millisecond)"`
		Legacy deprecated.Int96 `parquet:"legacy"`
		ID     [16]byte         `parquet:"id,uuid"`
		Clock  int32            `parquet:"clock,time(millisecond)"`
		Choice string           `parquet:"choice,enum"`
		Short  [5]byte          `parquet:"short,decimal(2:11)"`
		Long   [9]byte          `parquet:"long,decimal(1:20)"`
		Doc    string           `parquet:"doc,json"`
		Again  *bool            `parquet:"tiny "`
	}
	file := writeWithLibrary(t, 1, []row{{
		-8, math.MaxUint32, math.MaxUint64, 0.1, 1500, deprecated.Int96{2001, 0, julianDayOfEpoch + 1}, [16]byte{0: 0xab, 15: 1},
		3_600_250, "yes", [5]byte{255, 255, 255, 255, 251}, [9]byte{0: 1}, "[1,\n2]", nil,
	}})
	assertColumns(t, readAsText(t, file), [][]string{
		{"tiny:int8", "-8"},
		{"wide:uint32", "4294967295"},
		{"vast:uint64", "18446744073709551615"},
		{"single:float32", "0.1"},
		{"millis:timestamp_ms", "1970-01-01T00:00:01.5Z"},
		{"legacy:timestamp_ntz_ns", "1970-01-02T00:00:00.000002001"},
		{"id:uuid", "ab000000-0000-0000-0000-000000000001"},
		{"clock:time_ms", "01:00:00.25"},
		{"choice:string", "yes"},
		{"short:decimal(11,2)", "-0.05"},
		{"long:decimal(20,1)", "1844674407370955161.6"},
		{"doc:json", "[1, 2]"},
		{"tiny_2:bool", "NULL"},
	})
}

type point struct {
	X    float64  `parquet:"x"`
	Note *string  `parquet:"note"`
	Tags []string `parquet:"tags,list"`
}

type nestedRow struct {
	Point  *point           `parquet:"point"`
	Path   []point          `parquet:"path,list"`
	Bare   []int32          `parquet:"bare"`
	Grid   [][]int64        `parquet:"grid,list"`
	Counts map[int32]string `parquet:"counts"`
}

var nestedRows = []nestedRow{
	{},
	{
		Point: &point{1.5, new("a\"\n<"), []string{"한", ""}}, Path: []point{{X: math.NaN()}, {X: 2, Tags: []string{"t"}}},
		Bare: []int32{1, 2}, Grid: [][]int64{{1}, {}, {2, 3}}, Counts: map[int32]string{7: "seven"},
	},
}

func TestDecode_NestedColumns(t *testing.T) {
	const copies = 700 // spans several pages
	expected := [][]string{
		{"point:struct<x:float,note:string,tags:list<string>>", "NULL", `{"x":1.5,"note":"a\"\n<","tags":["한",""]}`},
		{"path:list<struct<x:float,note:string,tags:list<string>>>", "[]", `[{"x":"NaN","note":null,"tags":[]},{"x":2.0,"note":null,"tags":["t"]}]`},
		{"bare:list<int32>", "[]", "[1,2]"},
		{"grid:list<list<int>>", "[]", "[[1],[],[2,3]]"},
		{"counts:map<int32,string>", "{}", `{"7":"seven"}`},
	}
	for i, column := range expected {
		expected[i] = append(column[:1:1], slices.Repeat(column[1:], copies)...)
	}
	for _, version := range []int{1, 2} {
		assertColumns(t, readAsText(t, writeWithLibrary(t, version, slices.Repeat(nestedRows, copies))), expected)
	}
}

type encodedRow struct {
	Delta32  int32   `parquet:"a,delta"`
	Delta64  int64   `parquet:"b,delta"`
	Prefixed string  `parquet:"c,delta"`
	Lengths  string  `parquet:"d"`
	Split    float64 `parquet:"e,split"`
	Indexed  string  `parquet:"f,dict"`
	Flag     bool    `parquet:"g"`
}

func newEncodedRows(n int) (rows []encodedRow) {
	for i := range n {
		rows = append(rows, encodedRow{
			int32(i * 0x61c88647), int64(i*i) * 0x1c886479e3779b9, fmt.Sprint("é", i), fmt.Sprint(i), float64(i) + 0.5, fmt.Sprint(i % 7), i%3 == 0,
		})
	}
	return rows
}

func TestDecode_EncodingsAndCodecs(t *testing.T) {
	rows := newEncodedRows(3001)
	expected := [][]string{{"a:int32"}, {"b:int"}, {"c:string"}, {"d:string"}, {"e:float"}, {"f:string"}, {"g:bool"}}
	for _, row := range rows {
		for i, value := range []any{row.Delta32, row.Delta64, row.Prefixed, row.Lengths, row.Split, row.Indexed, row.Flag} {
			expected[i] = append(expected[i], fmt.Sprint(value))
		}
	}
	for _, codec := range []meta.CompressionCodec{meta.Uncompressed, meta.Snappy, meta.Gzip, meta.Brotli, meta.Zstd, meta.Lz4Raw} {
		for _, version := range []int{1, 2} {
			assertColumns(t, readAsText(t, writeWithLibrary(t, version, rows, parquetgo.Compression(parquetgo.LookupCompressionCodec(codec)))), expected)
		}
	}
}
