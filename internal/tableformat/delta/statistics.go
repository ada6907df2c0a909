package delta

import (
	"encoding/json"
	"io"
	"math"
	"time"

	"github.com/millrace-io/millrace/internal/format/parquet"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/storage"
)

// indexedColumns is how many columns Delta's own writers collect statistics for.
const indexedColumns = 32

type statistics struct {
	NumRecords int64            `json:"numRecords"`
	MinValues  map[string]any   `json:"minValues,omitempty"`
	MaxValues  map[string]any   `json:"maxValues,omitempty"`
	NullCount  map[string]int64 `json:"nullCount"`
}

// ComputeStatistics returns the statistics by which readers skip a part.
func (Log) ComputeStatistics(content *storage.Spool) (string, error) {
	blob, err := content.Open()
	if err != nil {
		return "", err
	}
	defer blob.Close()
	return computeStatistics(blob.SectionReader)
}

func computeStatistics(part *io.SectionReader) (string, error) {
	summary, err := parquet.Summarize(part)
	if err != nil {
		return "", err
	}
	stats := statistics{summary.Rows, map[string]any{}, map[string]any{}, map[string]int64{}}
	bounded := true
	for _, column := range summary.Columns[:min(len(summary.Columns), indexedColumns)] {
		if column.Field.Type.IsNested() {
			continue // Readers accept a nested column without statistics.
		}
		name := column.Field.Name
		stats.NullCount[name] = column.Nulls
		if column.Nulls == summary.Rows || column.Field.Type.Kind == schema.Binary {
			continue
		}
		low, high := getBound(&column, 0), getBound(&column, 1)
		stats.MinValues[name], stats.MaxValues[name] = low, high
		bounded = bounded && low != nil && high != nil
	}
	if !bounded {
		// If other columns have bounds, delta-rs treats a column without bounds as all null.
		stats.MinValues, stats.MaxValues = nil, nil
	}
	text, err := json.Marshal(stats)
	return string(text), err
}

// getBound returns the lower (side 0) or upper (side 1) bound, or nil if Delta cannot represent it.
func getBound(column *parquet.ColumnSummary, side int) any {
	bounds, fieldType := &column.Bounds, column.Field.Type
	if bounds.Len() == 0 {
		return nil
	}
	switch fieldType.Kind {
	case schema.String:
		return string(bounds.Bytes(side))
	case schema.Int:
		return bounds.Ints[side]
	case schema.Bool:
		return bounds.Ints[side] != 0
	case schema.Float:
		if !math.IsInf(bounds.Floats[side], 0) {
			return bounds.Floats[side]
		}
	case schema.Decimal:
		return json.Number(bounds.AppendText(nil, fieldType, side))
	case schema.Date, schema.Timestamp:
		return formatTimestampBound(fieldType.Time(bounds.Ints[side]), fieldType, side)
	}
	return nil
}

// formatTimestampBound rounds outwards, since Delta's statistics count milliseconds.
func formatTimestampBound(timestamp time.Time, fieldType schema.Type, side int) any {
	timestamp = timestamp.Add(time.Duration(side) * (time.Millisecond - 1))
	switch {
	case timestamp.Year() < 1 || timestamp.Year() > 9999:
		return nil
	case fieldType.Kind == schema.Date:
		return timestamp.Format(time.DateOnly)
	case fieldType.Naive:
		return timestamp.Format("2006-01-02T15:04:05.000")
	default:
		return timestamp.Format("2006-01-02T15:04:05.000Z")
	}
}
