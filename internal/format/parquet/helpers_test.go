package parquet

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	parquetgo "github.com/parquet-go/parquet-go"
	meta "github.com/parquet-go/parquet-go/format"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
)

func parseFields(t testing.TB, specs ...string) []schema.Field {
	t.Helper()
	fields := make([]schema.Field, len(specs))
	for i, spec := range specs {
		name, typeName, _ := strings.Cut(spec, ":")
		parsed, err := schema.ParseType(typeName)
		requireNoError(t, err)
		fields[i] = schema.Field{Name: name, Type: parsed}
	}
	return fields
}

func newAllTypeFields(t testing.TB) []schema.Field {
	return parseFields(t, "z.text:string", "이름:string", "doc:json", "blob:binary", "count:int", "ratio:float", "flag:bool",
		"day:date", "at:timestamp", "at ns:timestamp_ns", "local:timestamp_ntz", "local_ns:timestamp_ntz_ns",
		"price:decimal(7,2)", "total:decimal(18,4)", "vast:decimal(38,10)",
		"i8:int8", "i16:int16", "i32:int32", "u8:uint8", "u16:uint16", "u32:uint32", "u64:uint64", "f32:float32", "at_ms:timestamp_ms",
		"t_ms:time_ms", "t:time", "t_ns:time_ns", "d_s:duration_s", "d_ns:duration_ns", "id:uuid", "code:binary(3)", "hash:binary(20)", "none:null")
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newRandomBatch varies the cardinality, value length and null fraction by column.
func newRandomBatch(random *rand.Rand, fields []schema.Field, rows int) *batch.Batch {
	b := &batch.Batch{Fields: fields, Rows: rows, Columns: make([]batch.Column, len(fields))}
	for i, field := range fields {
		distinct := []uint64{1, 5, 300, 40_000, math.MaxUint64}[random.IntN(5)]
		length := []int{2, 7, 12, 30, 150}[random.IntN(5)]
		nullShare := []float64{0, 0, 0.001, 0.4, 1}[random.IntN(5)]
		if field.Type.Kind == schema.Null {
			nullShare = 1
		}
		column, source := &b.Columns[i], rand.NewPCG(0, 0)
		column.ResetAs(field.Type)
		var nulls []int
		for row := range rows {
			source.Seed(random.Uint64N(distinct), uint64(i))
			null := random.Float64() < nullShare
			if null {
				nulls = append(nulls, row)
			}
			appendRandom(column, field.Type, rand.New(source), length, null)
		}
		for _, row := range nulls {
			column.SetNull(row)
		}
	}
	return b
}

func appendRandom(column *batch.Column, dataType schema.Type, random *rand.Rand, length int, null bool) {
	number := int64(random.Uint64()) * int64(boolToBit(!null))
	switch {
	case dataType.IsNested():
		appendRandomNested(column, dataType, random, length, null)
	case dataType.UsesSpans() && null:
		column.AppendBytes(nil)
	case dataType.Kind == schema.UUID || dataType.Length > 0:
		value := make([]byte, newColumnType(dataType).getByteLength())
		for i := range value {
			value[i] = byte(random.Uint32())
		}
		column.AppendBytes(value)
	case dataType.Kind == schema.Int && dataType.Unsigned:
		column.Ints = append(column.Ints, int64(uint64(number)>>(64-dataType.BitWidth())))
	case dataType.Kind == schema.Int:
		column.Ints = append(column.Ints, number>>(64-dataType.BitWidth()))
	case dataType.Kind == schema.Time:
		column.Ints = append(column.Ints, int64(uint64(number)%uint64(24*time.Hour/dataType.Unit.Duration())))
	case dataType.Kind == schema.Float && dataType.Bits == 32:
		column.Floats = append(column.Floats, float64(float32(number>>20)/1000))
	case dataType.Kind == schema.Decimal && dataType.UsesSpans():
		column.AppendBytes(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(number>>8)), random.Uint64()))
	case dataType.Kind == schema.JSON:
		column.AppendBytes(fmt.Appendf(nil, `{"n":%d}`, number>>(64-min(length, 60))))
	case dataType.UsesSpans():
		alphabet := []string{"0", "1", "2", "a", "\x00", "é", "한", "\xff"}
		var text []byte
		for n := random.IntN(length + 1); len(text) < n; {
			text = append(text, alphabet[random.IntN(min(length+2, 7+int(boolToBit(dataType.Kind == schema.Binary))))]...)
		}
		column.AppendBytes(text)
	case dataType.Kind == schema.Float:
		column.Floats = append(column.Floats, float64(number>>20)/1000)
	case dataType.Kind == schema.Bool:
		column.Ints = append(column.Ints, number&1)
	case dataType.Kind == schema.Date || dataType.Kind == schema.Decimal && dataType.Precision <= maxInt32Digits:
		column.Ints = append(column.Ints, number>>45)
	default:
		column.Ints = append(column.Ints, number>>10)
	}
}

// appendRandomNested adds a value whose lists have up to length items at the top level, and fewer below.
func appendRandomNested(column *batch.Column, dataType schema.Type, random *rand.Rand, length int, null bool) {
	itemCount, fields := random.IntN(1+random.IntN(length+1)), dataType.Children()
	if null || dataType.Kind == schema.Map && fields[0].Type.Kind == schema.Null {
		itemCount = 0
	} else if dataType.Kind == schema.Struct {
		itemCount = 1
	}
	column.Spans = append(column.Spans, batch.Span{Start: uint32(column.Children[0].Len()), Len: uint32(itemCount)})
	for i, field := range fields {
		child, isKey := &column.Children[i], dataType.Kind == schema.Map && i == 0
		for range itemCount {
			isNull := field.Type.Kind == schema.Null || !isKey && random.IntN(5) == 0
			appendRandom(child, field.Type, random, 2+length/16, isNull)
			child.Nulls = append(child.Nulls, isNull)
		}
	}
}

func encodeWith(t testing.TB, encoder format.Encoder, fields []schema.Field, batches ...*batch.Batch) []byte {
	t.Helper()
	var file bytes.Buffer
	requireNoError(t, encoder.Begin(&file, fields))
	for _, b := range batches {
		requireNoError(t, encoder.Append(b))
	}
	requireNoError(t, encoder.End())
	return file.Bytes()
}

func encode(t testing.TB, batches ...*batch.Batch) []byte {
	t.Helper()
	return encodeWith(t, Output.NewEncoder(format.EncoderOptions{}), batches[0].Fields, batches...)
}

func newSectionReader(file []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(file), 0, int64(len(file)))
}

// cells holds values by column: nil, int64, float64 or string. A nested value is its JSON text.
type cells [][]any

func (c *cells) add(b *batch.Batch) error {
	*c = batch.Resize(*c, len(b.Fields))
	for i := range b.Columns {
		for row := range b.Rows {
			(*c)[i] = append((*c)[i], getCell(&b.Columns[i], b.Fields[i].Type, row))
		}
	}
	return nil
}

func getCell(column *batch.Column, dataType schema.Type, row int) any {
	switch {
	case column.IsNull(row):
		return nil
	case dataType.IsNested():
		return string(column.AppendJSON(nil, dataType, row))
	case len(column.Spans) > 0:
		return string(column.Bytes(row))
	case len(column.Floats) > 0:
		return column.Floats[row]
	default:
		return column.Ints[row]
	}
}

func collectCells(batches ...*batch.Batch) (c cells) {
	for _, b := range batches {
		_ = c.add(b)
	}
	return c
}

func assertCells(t testing.TB, actual, expected cells) {
	t.Helper()
	if len(actual) != len(expected) {
		t.Fatalf("actual %d columns, expected %d", len(actual), len(expected))
	}
	for i := range expected {
		if len(actual[i]) != len(expected[i]) {
			t.Fatalf("column %d: actual %d rows, expected %d", i, len(actual[i]), len(expected[i]))
		}
		for row := range expected[i] {
			if actual[i][row] != expected[i][row] {
				t.Fatalf("column %d, row %d: actual %#v, expected %#v", i, row, actual[i][row], expected[i][row])
			}
		}
	}
}

func openWithLibrary(t testing.TB, file []byte) *parquetgo.File {
	t.Helper()
	opened, err := parquetgo.OpenFile(bytes.NewReader(file), int64(len(file)))
	requireNoError(t, err)
	return opened
}

// readWithLibrary reads a flat file through parquet-go's row reader.
func readWithLibrary(t testing.TB, file []byte) cells {
	t.Helper()
	opened := openWithLibrary(t, file)
	c := make(cells, len(opened.Schema().Fields()))
	reader := parquetgo.NewReader(opened)
	defer reader.Close()
	for rows := make([]parquetgo.Row, 256); ; {
		n, err := reader.ReadRows(rows)
		for _, row := range rows[:n] {
			for i, value := range row {
				logical, _ := opened.Metadata().Schema[i+1].LogicalType.Value.(*meta.IntType)
				c[i] = append(c[i], convertLibraryValue(value, logical != nil && !logical.IsSigned))
			}
		}
		if errors.Is(err, io.EOF) {
			return c
		}
		requireNoError(t, err)
	}
}

func convertLibraryValue(value parquetgo.Value, isUnsigned bool) any {
	switch kind := value.Kind(); {
	case value.IsNull():
		return nil
	case kind == parquetgo.Boolean:
		return int64(boolToBit(value.Boolean()))
	case kind == parquetgo.Float:
		return float64(value.Float())
	case kind == parquetgo.Int32 && isUnsigned:
		return int64(value.Uint32())
	case kind == parquetgo.Int32:
		return int64(value.Int32())
	case kind == parquetgo.Int64:
		return value.Int64()
	case kind == parquetgo.Double:
		return value.Double()
	default:
		return string(value.ByteArray())
	}
}

func decode(file []byte, part format.Range, emit format.Emit) (format.Extent, error) {
	return Input.NewDecoder().Decode(&format.File{Random: newSectionReader(file), Range: part}, func(b *batch.Batch) error {
		if err := validateBatch(b); err != nil {
			panic(err)
		}
		return emit(b)
	})
}

// validateBatch checks the invariants of package batch.
func validateBatch(b *batch.Batch) error {
	for i, field := range b.Fields {
		if err := validateColumn(&b.Columns[i], field.Type, b.Rows); err != nil {
			return fmt.Errorf("column %q: %w", field.Name, err)
		}
	}
	return nil
}

func validateColumn(column *batch.Column, dataType schema.Type, rowCount int) error {
	if column.Len() != rowCount || len(column.Nulls) != 0 && len(column.Nulls) != rowCount {
		return fmt.Errorf("actual %d rows, expected %d", column.Len(), rowCount)
	}
	if dataType.IsNested() && rowCount > 0 {
		return validateNested(column, dataType)
	}
	for row, span := range column.Spans {
		value := column.Bytes(row)
		if cap(value) < int(span.Len)+batch.Padding || dataType.Kind < schema.Binary && !utf8.Valid(value) ||
			dataType.Kind == schema.JSON && !column.IsNull(row) && !json.Valid(value) {
			return fmt.Errorf("invalid value %q", value)
		}
	}
	return nil
}

func validateNested(column *batch.Column, dataType schema.Type) (err error) {
	itemCount := column.Children[0].Len()
	for row, span := range column.Spans {
		if int(span.Start+span.Len) > itemCount || column.IsNull(row) && span.Len != 0 || !column.IsNull(row) && dataType.Kind == schema.Struct && span.Len != 1 {
			return fmt.Errorf("invalid span %v", span)
		}
	}
	for i, field := range dataType.Children() {
		err = errors.Join(err, validateColumn(&column.Children[i], field.Type, itemCount))
	}
	return err
}

func discardBatch(*batch.Batch) error { return nil }
