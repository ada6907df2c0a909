package parquet

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	parquetgo "github.com/parquet-go/parquet-go"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/test/long"
)

func newNestedFields(t testing.TB) []schema.Field {
	return parseFields(t, "id:int", "doc:json", "tags:list<string>", "grid:list<list<int16>>", "empty:map<null,null>",
		"user:struct<doc:string,Doc:json,geo:struct<lat:float32,none:null>,flags:list<bool>>",
		"events:list<struct<after:duration_ms,attributes:map<string,json>>>", "keyed:map<struct<a:int,b:uuid>,list<decimal(38,2)>>")
}

func newRandomType(random *rand.Rand, leaves []schema.Field, depth int) schema.Type {
	switch choice := random.IntN(4); {
	case depth == 0 || choice == 0:
		return leaves[random.IntN(len(leaves))].Type
	case choice == 1:
		return schema.NewList(newRandomType(random, leaves, depth-1))
	case choice == 2:
		return schema.NewMap(newRandomType(random, leaves[:len(leaves)-1], random.IntN(depth)), newRandomType(random, leaves, depth-1))
	default:
		return schema.NewStruct(newRandomFields(random, leaves, depth-1))
	}
}

func newRandomFields(random *rand.Rand, leaves []schema.Field, depth int) (fields []schema.Field) {
	for i := range 1 + random.IntN(3) {
		fields = append(fields, schema.Field{Name: fmt.Sprint("f", i), Type: newRandomType(random, leaves, depth)})
	}
	return fields
}

func assertRoundTrip(t *testing.T, file []byte, fields []schema.Field, expected cells) {
	t.Helper()
	var decoded, readBack cells
	_, err := decode(file, format.Range{}, func(b *batch.Batch) error {
		if !slices.Equal(b.Fields, fields) {
			return fmt.Errorf("actual fields %v, expected %v", b.Fields, fields)
		}
		return decoded.add(b)
	})
	requireNoError(t, err)
	assertCells(t, decoded, expected)
	requireNoError(t, Output.ReadPart(newSectionReader(file), fields, nil, readBack.add))
	assertCells(t, readBack, expected)
	assertSummary(t, file, expected)
}

func TestRoundTrip_RandomNestedSchemas(t *testing.T) {
	for seed := range long.Select[uint64](30, 300) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 1))
			fields := newRandomFields(random, newAllTypeFields(t), 4)
			if seed < 3 {
				fields = newNestedFields(t)
			}
			source := newRandomBatch(random, fields, 1+random.IntN(1<<random.IntN(12)))
			// Take and Slice share the children, so the spans are unordered, repeated and incomplete.
			rows, taken, sliced := make([]int32, source.Rows), &batch.Batch{}, &batch.Batch{}
			for i := range rows {
				rows[i] = random.Int32N(int32(source.Rows))
			}
			taken.Take(source, rows)
			sliced.Slice(source, source.Rows/2, source.Rows)
			nulls := batch.NewAligner(fields).Align(&batch.Batch{Rows: random.IntN(1 << random.IntN(12))})
			encoder := Output.NewEncoder(format.EncoderOptions{Memory: []int{0, 1, 100 << 10}[seed%3]})
			batches := []*batch.Batch{source, nulls, taken, sliced}
			assertRoundTrip(t, encodeWith(t, encoder, fields, batches...), fields, collectCells(batches...))
		})
	}
}

func TestEncoder_NestedColumnsMatchLibrary(t *testing.T) {
	expected := slices.Repeat(nestedRows[1:], 3000)
	for i := range expected {
		expected[i].Path = []point{{X: float64(i), Tags: slices.Repeat([]string{fmt.Sprint(i)}, 1+i%9)}}
	}
	var file bytes.Buffer
	encoder := Output.NewEncoder(format.EncoderOptions{Memory: 1 << 20})
	_, err := decode(writeWithLibrary(t, 1, expected), format.Range{}, func(b *batch.Batch) (err error) {
		if file.Len() == 0 {
			err = encoder.Begin(&file, b.Fields)
		}
		return errors.Join(err, encoder.Append(b))
	})
	requireNoError(t, errors.Join(err, encoder.End()))
	reader := parquetgo.NewReader(openWithLibrary(t, file.Bytes()))
	for i := range expected {
		actual := map[string]any{}
		requireNoError(t, reader.Read(&actual))
		path := []any{map[string]any{"x": float64(i), "note": nil, "tags": slices.Repeat([]any{fmt.Sprint(i)}, 1+i%9)}}
		if !reflect.DeepEqual(actual["path"], path) || fmt.Sprint(actual["grid"]) != "[[1] [] [2 3]]" {
			t.Fatalf("row %d: actual %v", i, actual)
		}
	}
}

// newListBatch returns one list<int> column with the given lengths, whose items are distinct.
func newListBatch(t *testing.T, lengths ...int) *batch.Batch {
	column := batch.Column{Children: make([]batch.Column, 1)}
	items := &column.Children[0]
	for _, length := range lengths {
		column.Spans = append(column.Spans, batch.Span{Start: uint32(items.Len()), Len: uint32(length)})
		for range length {
			items.Ints = append(items.Ints, int64(items.Len()))
		}
	}
	return &batch.Batch{Fields: parseFields(t, "c0:list<int>"), Columns: []batch.Column{column}, Rows: len(lengths)}
}

func TestRoundTrip_ListsLongerThanPageAndDictionary(t *testing.T) {
	b := newListBatch(t, 3, 5000, 0, maxEntries+1, 1, 200_000, 2)
	assertRoundTrip(t, encode(t, b), b.Fields, collectCells(b))
}

func TestDecode_RecordLimitCountsItems(t *testing.T) {
	const maxItems = format.MaxRecordBytes / itemBytes
	_, err := decode(encode(t, newListBatch(t, 1, maxItems)), format.Range{}, discardBatch)
	requireNoError(t, err)

	repeated := newListBatch(t, 1, 17)
	repeated.Fields = parseFields(t, "c0:list<string>")
	repeated.Columns[0].Children[0].Take(&newStringBatch(1, 1, func(int, int) string { return strings.Repeat("x", 1<<20) }).Columns[0], make([]int32, 18))
	for _, b := range []*batch.Batch{newListBatch(t, 1, maxItems+1), repeated} {
		file := encode(t, b)
		if _, err := decode(file, format.Range{}, discardBatch); err == nil || !strings.HasPrefix(err.Error(), "line 2: a record is over") {
			t.Errorf("%s: actual error %v, expected the record limit at line 2", b.Fields[0].Type, err)
		}
		requireNoError(t, Output.ReadPart(newSectionReader(file), b.Fields, nil, discardBatch))
	}
}

func TestRoundTrip_MaximumDepth(t *testing.T) {
	const depth = maxDefinitionLevel / 2
	fields := parseFields(t, "c0:"+strings.Repeat("list<", depth)+"int"+strings.Repeat(">", depth))
	column := batch.Column{Ints: []int64{7}}
	for range depth {
		column = batch.Column{Spans: []batch.Span{{Len: 1}}, Children: []batch.Column{column}}
	}
	b := &batch.Batch{Fields: fields, Columns: []batch.Column{column}, Rows: 1}
	assertRoundTrip(t, encode(t, b), fields, collectCells(b))

	deeper := []schema.Field{{Name: "c0", Type: schema.NewList(fields[0].Type)}}
	if err := Output.NewEncoder(format.EncoderOptions{}).Begin(io.Discard, deeper); err == nil {
		t.Error("a type with too many definition levels was accepted")
	}
}

func TestReadPart_MoreLeavesThanInputLimit(t *testing.T) {
	wide := schema.NewStruct(newStringBatch(0, format.MaxColumns, nil).Fields)
	fields := []schema.Field{{Name: "a", Type: wide}, {Name: "b", Type: schema.NewList(wide)}}
	b := batch.NewAligner(fields).Align(&batch.Batch{Rows: 2})
	var actual cells
	requireNoError(t, Output.ReadPart(newSectionReader(encode(t, b)), fields, nil, actual.add))
	assertCells(t, actual, collectCells(b))
}

func TestDecode_RejectsDuplicateStructFields(t *testing.T) {
	file := encodeWith(t, Output.NewEncoder(format.EncoderOptions{}), parseFields(t, "c0:struct<first:int,other:int>"))
	_, err := decode(bytes.ReplaceAll(file, []byte("other"), []byte("first")), format.Range{}, discardBatch)
	if err == nil || !strings.Contains(err.Error(), `two fields named "first"`) {
		t.Errorf("actual error %v", err)
	}
}

// mapGroup annotates a group as a map. Unlike parquetgo.Map, it allows optional keys.
type mapGroup struct{ parquetgo.Group }

func (mapGroup) Type() parquetgo.Type {
	return parquetgo.Map(parquetgo.String(), parquetgo.String()).Type()
}

func TestNullMapKeyIsRejected(t *testing.T) {
	b := newListBatch(t, 1)
	b.Fields, b.Columns[0].Children = parseFields(t, "c0:map<int,int>"), []batch.Column{{Ints: []int64{0}, Nulls: []bool{true}}, {Ints: []int64{1}}}
	encoder := Output.NewEncoder(format.EncoderOptions{})
	if err := errors.Join(encoder.Begin(io.Discard, b.Fields), encoder.Append(b)); !errors.Is(err, errNullKey) {
		t.Errorf("actual encoder error %v, expected %v", err, errNullKey)
	}
	entry := parquetgo.Group{"key": parquetgo.Optional(parquetgo.Int(64)), "value": parquetgo.Int(64)}
	entries := parquetgo.NewSchema("", parquetgo.Group{"c0": mapGroup{parquetgo.Group{"key_value": parquetgo.Repeated(entry)}}})
	var file bytes.Buffer
	writer := parquetgo.NewWriter(&file, entries)
	_, err := writer.WriteRows([]parquetgo.Row{{parquetgo.NullValue().Level(0, 1, 0), parquetgo.Int64Value(1).Level(0, 1, 1)}})
	requireNoError(t, errors.Join(err, writer.Close()))
	if _, err := decode(file.Bytes(), format.Range{}, discardBatch); !errors.Is(err, errNullKey) {
		t.Errorf("actual decoder error %v, expected %v", err, errNullKey)
	}
}

func TestConcatenate_FillsNestedColumnsWithNulls(t *testing.T) {
	random, fields := rand.New(rand.NewPCG(11, 11)), newNestedFields(t)
	var files []*io.SectionReader
	var expected cells
	for _, fileFields := range [][]schema.Field{fields[:1], fields, {fields[6], fields[2]}} {
		b := newRandomBatch(random, fileFields, 300)
		files = append(files, newSectionReader(encode(t, b)))
		requireNoError(t, expected.add(batch.NewAligner(fields).Align(b)))
	}
	var concatenated bytes.Buffer
	requireNoError(t, Output.Concatenate(&concatenated, fields, files))
	assertRoundTrip(t, concatenated.Bytes(), fields, expected)
}
