package parquet

import (
	"encoding/binary"
	"io"
	"math"

	meta "github.com/parquet-go/parquet-go/format"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
)

// Summary is what a file's footer says about its rows.
type Summary struct {
	Rows    int64
	Columns []ColumnSummary
}

// UnknownNulls is the null count of a nested field. A footer counts only the nulls of leaves,
// which include empty lists and null items.
const UnknownNulls = -1

// ColumnSummary describes one top-level field over all row groups.
type ColumnSummary struct {
	Field schema.Field
	Nulls int64 // UnknownNulls for a nested field
	// Bounds has two rows: no value is less than the first or greater than the
	// second. Those of text longer than 64 bytes are not values of the column.
	// It has no rows if all values are null, if one is NaN, if the field is
	// nested, or if it is a binary(n) with n over 64.
	Bounds batch.Column
}

// Summarize reads the footer of a file that Output wrote.
func Summarize(file *io.SectionReader) (Summary, error) {
	footer, part, err := readPartSchema(file)
	if err != nil {
		return Summary{}, err
	}
	fields := part.fields
	summary := Summary{Columns: make([]ColumnSummary, len(fields))}
	tracked, unbounded := make([]bounds, len(fields)), make([]bool, len(fields))
	var declared batch.Column
	for index := range footer.encodedGroups {
		group, err := footer.decodeRowGroup(index, len(part.leaves))
		if err != nil {
			return Summary{}, err
		}
		summary.Rows += group.NumRows
		for i, field := range fields {
			if field.Type.IsNested() {
				continue
			}
			statistics, dataType := &group.Columns[part.nodes[i].firstLeaf].MetaData.Statistics, newColumnType(field.Type)
			summary.Columns[i].Nulls += statistics.NullCount
			declared.Reset()
			if dataType.appendBound(&declared, statistics.MinValue) && dataType.appendBound(&declared, statistics.MaxValue) {
				v := sliceValues(&declared, 0, 2)
				tracked[i].update(dataType, &v)
			} else if statistics.NullCount < group.NumRows {
				unbounded[i] = true
			}
		}
	}
	for i, field := range fields {
		column, dataType := &summary.Columns[i], newColumnType(field.Type)
		if column.Field = field; field.Type.IsNested() {
			column.Nulls = UnknownNulls
		}
		if low, high := tracked[i].encodeStatistics(dataType); low != nil && !unbounded[i] {
			dataType.appendBound(&column.Bounds, low)
			dataType.appendBound(&column.Bounds, high)
		}
	}
	return summary, nil
}

// appendBound adds a footer's minimum or maximum to column, if there is one.
func (s columnType) appendBound(column *batch.Column, bound []byte) bool {
	switch {
	case bound == nil:
		return false
	case s.physical == meta.ByteArray, s.physical == meta.FixedLenByteArray && len(bound) == s.getByteLength():
		column.AppendBytes(bound)
	case s.UsesSpans() || len(bound) != s.getFixedSize():
		return false
	case s.physical == meta.Boolean:
		column.Ints = append(column.Ints, int64(bound[0]))
	case s.physical == meta.Float:
		column.Floats = append(column.Floats, float64(math.Float32frombits(binary.LittleEndian.Uint32(bound))))
	case s.physical == meta.Int32 && s.Unsigned:
		column.Ints = append(column.Ints, int64(binary.LittleEndian.Uint32(bound)))
	case s.physical == meta.Int32:
		column.Ints = append(column.Ints, int64(int32(binary.LittleEndian.Uint32(bound))))
	case s.physical == meta.Double:
		column.Floats = append(column.Floats, math.Float64frombits(binary.LittleEndian.Uint64(bound)))
	default:
		column.Ints = append(column.Ints, int64(binary.LittleEndian.Uint64(bound)))
	}
	return true
}
