package partition

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
)

var mixedFields = []schema.Field{{Name: "n", Type: schema.Type{Kind: schema.Int}}, {Name: "s"}, {Name: "x", Type: schema.Type{Kind: schema.Float}}, {Name: "t"}}

func newMixedBatch(random *rand.Rand) *batch.Batch {
	b := &batch.Batch{Fields: mixedFields, Columns: make([]batch.Column, len(mixedFields)), Rows: random.IntN(600)}
	for i, field := range b.Fields {
		column := &b.Columns[i]
		for range b.Rows {
			isNull := i < 3 && random.IntN(9) == 0
			value := random.Int64() * int64(1-flagIf(isNull, 1))
			switch column.Nulls = append(column.Nulls, isNull); field.Type.Kind {
			case schema.Int:
				column.Ints = append(column.Ints, -value)
			case schema.Float:
				column.Floats = append(column.Floats, float64(value)/7)
			default:
				size := value % 80
				if value%3000 == 1 {
					size = 2 * maxPageSize
				}
				column.AppendBytes([]byte(strings.Repeat(fmt.Sprint(value), int(size))[:size]))
				column.Literals = append(column.Literals, value%5 == 1)
			}
		}
	}
	return b
}

func formatRow(b *batch.Batch, row, source int) string {
	return fmt.Sprint(source, "|", formatCell(b, 0, row), formatCell(b, 1, row), formatCell(b, 2, row), formatCell(b, 3, row))
}

func drainInto(t *testing.T, buffer *Buffer, actual map[int32][]string) {
	t.Helper()
	last := int32(0)
	err := buffer.Drain(func(group int32, b *batch.Batch, ranges []RowRange) error {
		row := 0
		for _, rowRange := range ranges {
			for end := row + rowRange.Rows; row < end; row++ {
				actual[group] = append(actual[group], formatRow(b, row, rowRange.Source))
			}
		}
		if data := b.Columns[1].Data; group < last || row != b.Rows || row == 0 || cap(data)-len(data) < batch.Padding {
			return fmt.Errorf("group %d after %d has %d rows, and %d in ranges", group, last, b.Rows, row)
		}
		last = group
		return nil
	})
	if err != nil || buffer.Size() != 0 {
		t.Fatalf("%v, with %d bytes left", err, buffer.Size())
	}
}

func TestBuffer_PreservesRowsAndOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	buffer := NewBuffer(mixedFields, 2<<20)
	for _, groupCount := range []int{1, 7, 1000} {
		actual, expected := map[int32][]string{}, map[int32][]string{}
		for i := range 70 {
			b, source := newMixedBatch(random), i/3%5
			groups := make([]int32, b.Rows)
			for row := range groups {
				groups[row] = int32(random.IntN(groupCount))
				expected[groups[row]] = append(expected[groups[row]], formatRow(b, row, source))
			}
			if buffer.Add(b, groups, source); buffer.IsFull() {
				drainInto(t, buffer, actual)
			}
		}
		if len(actual) == 0 || len(buffer.slabs) > 3 {
			t.Errorf("%d groups: the budget was exceeded, with %d slabs", groupCount, len(buffer.slabs))
		}
		if drainInto(t, buffer, actual); !reflect.DeepEqual(actual, expected) {
			t.Errorf("%d groups: the rows differ", groupCount)
		}
	}
}

func TestDrain_StopsAtError(t *testing.T) {
	b := newKeyBatch(t, "int", "1", "2")
	buffer := NewBuffer(b.Fields[1:], 1<<20)
	buffer.Add(b, []int32{0, 1}, 0)
	full, calls := errors.New("full"), 0
	if err := buffer.Drain(func(int32, *batch.Batch, []RowRange) error { calls++; return full }); !errors.Is(err, full) || calls != 1 || buffer.Size() != 0 {
		t.Errorf("actual %v after %d calls", err, calls)
	}
}

// BenchmarkPartition splits, buffers and drains rows of 150 bytes in 14 cells.
func BenchmarkPartition(b *testing.B) {
	for _, values := range []int{10, 1000} {
		b.Run(fmt.Sprint(values), func(b *testing.B) {
			random := rand.New(rand.NewPCG(1, 2))
			sizes := []int{32, 32, 19, 19, 1, 4, 4, 10, 9, 3, 4, 4, 5}
			in := &batch.Batch{Fields: []schema.Field{{Name: "k"}}, Columns: make([]batch.Column, 1+len(sizes)), Rows: 2048}
			for i, size := range sizes {
				in.Fields = append(in.Fields, schema.Field{Name: fmt.Sprint(i)})
				for range in.Rows {
					in.Columns[1+i].AppendBytes(slices.Repeat([]byte("x"), size))
				}
			}
			for range in.Rows {
				in.Columns[0].AppendBytes(fmt.Append(nil, "city", random.IntN(values)))
			}
			scheme, _ := Parse([]string{"k"})
			splitter, _ := scheme.NewSplitter(in.Fields)
			buffer := NewBuffer(scheme.StoredFields(in.Fields), 64<<20)
			for b.Loop() {
				for !buffer.IsFull() {
					groups, err := splitter.Split(in)
					if err != nil {
						b.Fatal(err)
					}
					buffer.Add(in, groups, 0)
				}
				rows := 0
				_ = buffer.Drain(func(_ int32, out *batch.Batch, _ []RowRange) error { rows += out.Rows; return nil })
				b.SetBytes(int64(rows) * 150)
			}
		})
	}
}
