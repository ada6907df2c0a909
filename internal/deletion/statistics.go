package deletion

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format/parquet"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform/filter"
)

// periods are the derived partition keys, by the suffix of their names.
var periods = map[string]struct {
	layout              string
	years, months, days int
}{"_day": {"2006-01-02", 0, 0, 1}, "_month": {"2006-01", 0, 1, 0}, "_year": {"2006", 1, 0, 0}}

func newConstantStatistics(values *batch.Column, valueType schema.Type) filter.Statistics {
	statistics := filter.Statistics{BoundsType: valueType, NoNulls: !values.IsNull(0), Constant: true}
	statistics.Bounds.Take(values, []int32{0, 0})
	return statistics
}

func newNullStatistics(valueType schema.Type) filter.Statistics {
	var nulls batch.Column
	nulls.FillNulls(valueType, 1)
	return newConstantStatistics(&nulls, valueType)
}

// addPartitionStatistics sets the statistics that the part's name and its ledger record imply.
func (s *partSearch) addPartitionStatistics(_ context.Context, statistics []filter.Statistics) error {
	snapshot, fields, partitionPath := s.reader.Snapshot, s.condition.Fields, s.part.Partition()
	for i, field := range fields {
		if slices.Index(snapshot.Fields, field) >= s.part.ColumnCount {
			statistics[i] = newNullStatistics(field.Type)
		}
	}
	if partitionPath == "" {
		return nil
	}
	scheme := snapshot.Format.Partitions
	restorer, err := scheme.NewRestorer(fields, partitionPath)
	if err != nil {
		return err
	}
	keys, err := scheme.KeyFields(snapshot.Fields)
	if err != nil {
		return err
	}
	values, _ := scheme.ParsePath(partitionPath) // NewRestorer has parsed it.
	for level, key := range keys {
		if values[level] == nil || slices.Contains(snapshot.Fields, key) {
			continue
		}
		for i, field := range fields {
			for suffix, period := range periods {
				if start, err := time.Parse(period.layout, *values[level]); err == nil && key.Name == field.Name+suffix {
					statistics[i] = newPeriodStatistics(field.Type, start, start.AddDate(period.years, period.months, period.days))
				}
			}
		}
	}
	plainKeys := restorer.Restore(&batch.Batch{Rows: 1})
	for i, key := range plainKeys.Fields {
		statistics[slices.Index(fields, key)] = newConstantStatistics(&plainKeys.Columns[i], key.Type)
	}
	return nil
}

// newPeriodStatistics describes a column whose values are in [start, end).
func newPeriodStatistics(columnType schema.Type, start, end time.Time) filter.Statistics {
	const secondsPerDay = 24 * 60 * 60
	statistics := filter.Statistics{BoundsType: columnType, NoNulls: true}
	switch {
	case columnType.Kind == schema.Date:
		statistics.Bounds.Ints = []int64{start.Unix() / secondsPerDay, end.Unix()/secondsPerDay - 1}
	case columnType.Unit == schema.Millis:
		statistics.Bounds.Ints = []int64{start.UnixMilli(), end.UnixMilli() - 1}
	case columnType.Unit != schema.Nanos:
		statistics.BoundsType.Kind = schema.Timestamp // also for text
		statistics.Bounds.Ints = []int64{start.UnixMicro(), end.UnixMicro() - 1}
	case time.Unix(0, start.UnixNano()).Equal(start) && time.Unix(0, end.UnixNano()).Equal(end): // Neither overflows.
		statistics.Bounds.Ints = []int64{start.UnixNano(), end.UnixNano() - 1}
	}
	return statistics
}

// addFooterStatistics replaces statistics with those of a Parquet part's footer.
func (s *partSearch) addFooterStatistics(ctx context.Context, statistics []filter.Statistics) error {
	if s.reader.Snapshot.Format.Output.Extension != parquet.Output.Extension {
		return nil
	}
	blob, err := s.reader.OpenPart(ctx, s.part)
	if err != nil {
		return err
	}
	defer blob.Close()
	summary, err := parquet.Summarize(blob.SectionReader)
	if err == nil && summary.Rows != s.part.RowCount() {
		err = fmt.Errorf("it has %d rows, but the ledger says %d", summary.Rows, s.part.RowCount())
	}
	if err != nil {
		return s.reader.WrapPartError(s.part, err)
	}
	for _, column := range summary.Columns {
		// This omits the columns that Delta stores in another type.
		index, columnType := slices.Index(s.condition.Fields, column.Field), column.Field.Type
		switch {
		case index < 0:
		case column.Nulls == summary.Rows:
			statistics[index] = newNullStatistics(columnType)
		case column.Nulls == 0 && isSingleValue(&column.Bounds, columnType):
			statistics[index] = newConstantStatistics(&column.Bounds, columnType)
		case statistics[index].Bounds.Len() == 0 || statistics[index].BoundsType == columnType: // Dates order text better than bytes do.
			statistics[index] = filter.Statistics{Bounds: column.Bounds, BoundsType: columnType, NoNulls: column.Nulls == 0}
		}
	}
	return nil
}

// isSingleValue reports whether bounds allow only one value. Those of a float do not tell 0 from -0.
func isSingleValue(bounds *batch.Column, valueType schema.Type) bool {
	return bounds.Len() == 2 && (valueType.Kind != schema.Float || bounds.Floats[0] != 0) &&
		bytes.Equal(bounds.AppendText(nil, valueType, 0), bounds.AppendText(nil, valueType, 1))
}
