package table

import (
	"bufio"
	"context"
	"errors"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/partition"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/internal/transform"
)

// conversionBufferSize is how many bytes of rows are grouped by partition at a time.
const conversionBufferSize = 48 << 20

// converter turns consecutive parts into segments with other columns, or in another format.
type converter struct {
	before      *Snapshot
	format      *Format
	fields      []schema.Field
	staging     *storage.Staging // nil if the rows are only checked
	transformer *transform.Transformer
	splitter    *partition.Splitter // nil without partitions
	buffer      *partition.Buffer

	// rowRanges are those of all parts so far. The next row is at offset in the one at index.
	rowRanges []ledger.RowRange
	index     int
	offset    int64

	encoder  format.Encoder
	segments []Segment
	spool    *storage.Spool // nil between flushes
	writer   *bufio.Writer
	// start is the offset in spool of the last segment, which is open while spool is not nil.
	start int64
}

func (c *converter) convertParts(ctx context.Context, parts []*ledger.Part) (err error) {
	for _, part := range parts {
		c.rowRanges = append(c.rowRanges, filterKeptRanges(part.RowRanges)...)
		if in := c.before.newPartInput(part, part.RowRanges); part.RowCount() > 0 && err == nil {
			err = c.before.Format.readTypedRows(ctx, &in, part.Partition(), c.before.Fields, c.convertRows)
		}
	}
	if err == nil {
		err = c.flush()
	}
	if c.spool != nil {
		err = errors.Join(err, c.spool.Close())
	}
	return err
}

func (c *converter) convertRows(stored *batch.Batch) error {
	rows, _, err := c.transformer.Apply(stored)
	if err == nil && len(rows.Rejects) > 0 {
		err = errors.New(rows.Rejects[0].Reason)
	}
	var groups []int32
	if err == nil && c.format.Partitions != nil {
		groups, err = c.splitRows(rows)
	}
	switch {
	case err != nil:
		return newConversionError(err)
	case c.staging == nil:
		return nil
	}
	var view batch.Batch
	rowRanges, start := c.takeRanges(rows.Rows), 0
	if c.buffer == nil {
		if err := c.encode("", rows, rowRanges); err != nil || c.spool.Size < partSize/2 {
			return err
		}
		return c.flush()
	}
	for _, rowRange := range rowRanges {
		view.Slice(rows, start, start+rowRange.Rows)
		c.buffer.Add(&view, groups[start:start+rowRange.Rows], rowRange.Source)
		start += rowRange.Rows
	}
	if c.buffer.IsFull() {
		return c.flush()
	}
	return nil
}

func (c *converter) splitRows(rows *batch.Batch) (_ []int32, err error) {
	if c.splitter == nil {
		if c.splitter, err = c.format.Partitions.NewSplitter(c.fields); err != nil {
			return nil, err
		}
		c.buffer = partition.NewBuffer(c.format.Partitions.StoredFields(c.fields), conversionBufferSize)
	}
	return c.splitter.Split(rows)
}

// takeRanges divides the next rowCount rows by their index in c.rowRanges.
func (c *converter) takeRanges(rowCount int) (rowRanges []partition.RowRange) {
	for rowCount > 0 {
		count := min(int64(rowCount), c.rowRanges[c.index].Rows-c.offset)
		rowRanges = append(rowRanges, partition.RowRange{Source: c.index, Rows: int(count)})
		if rowCount, c.offset = rowCount-int(count), c.offset+count; c.offset == c.rowRanges[c.index].Rows {
			c.index, c.offset = c.index+1, 0
		}
	}
	return rowRanges
}

func (c *converter) encode(partitionPath string, rows *batch.Batch, rowRanges []partition.RowRange) error {
	if c.spool == nil || c.segments[len(c.segments)-1].Partition != partitionPath {
		if err := c.beginSegment(partitionPath); err != nil {
			return err
		}
	}
	segment := &c.segments[len(c.segments)-1]
	for _, rowRange := range rowRanges {
		original := c.rowRanges[rowRange.Source]
		original.Rows = int64(rowRange.Rows)
		segment.RowRanges = appendRowRanges(segment.RowRanges, []ledger.RowRange{original})
	}
	return c.encoder.Append(rows)
}

func (c *converter) beginSegment(partitionPath string) (err error) {
	if c.spool != nil {
		err = c.endSegment()
	} else if c.spool, err = c.staging.Create(); err == nil {
		c.writer = bufio.NewWriterSize(c.spool, spoolBufferSize)
	}
	if err != nil {
		return err
	}
	c.start = c.spool.Size
	c.segments = append(c.segments, Segment{Data: SpoolSection{Spool: c.spool}, Fields: c.fields, Partition: partitionPath})
	return c.encoder.Begin(c.writer, c.format.StoredFields(c.fields, partitionPath))
}

func (c *converter) endSegment() error {
	err := errors.Join(c.encoder.End(), c.writer.Flush())
	c.segments[len(c.segments)-1].Data = SpoolSection{Spool: c.spool, Offset: c.start, Length: c.spool.Size - c.start}
	return err
}

// flush completes the buffered rows' segments, and their spool.
func (c *converter) flush() (err error) {
	if c.buffer != nil {
		err = c.buffer.Drain(func(group int32, rows *batch.Batch, rowRanges []partition.RowRange) error {
			return c.encode(c.splitter.Path(group), rows, rowRanges)
		})
	}
	if err != nil || c.spool == nil {
		return err
	}
	err = errors.Join(c.endSegment(), c.spool.Close())
	c.spool = nil
	return err
}
