package table

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

// reencode is the slow path to a part: it decodes inputs, leaves out the removed
// rows, and encodes the rest with fields.
func (b *partBuilder) reencode(ctx context.Context, fields []schema.Field, inputs []partInput) (*storage.Spool, error) {
	indexByKey := schema.IndexByKey(fields)
	convertsTypes := slices.ContainsFunc(inputs, func(in partInput) bool { return hasOtherTypes(in.fields, fields, indexByKey) })
	if b.format.Output.Untyped && !convertsTypes {
		fields = slices.Clone(fields)
		for i := range fields {
			fields[i].Type = schema.Type{}
		}
	}
	return b.writeSpool(func(state *encoderState) (err error) {
		if state.encoder == nil {
			state.encoder = b.format.Output.NewEncoder(format.EncoderOptions{Compression: b.format.Compression})
		}
		err = state.encoder.Begin(state.buffer, fields)
		aligner := batch.NewAligner(fields)
		for i := 0; i < len(inputs) && err == nil; i++ {
			if convertsTypes {
				err = b.format.readTypedRows(ctx, &inputs[i], "", fields, state.encoder.Append)
			} else {
				err = b.format.readRows(ctx, &inputs[i], nil, func(rows *batch.Batch) error { return state.encoder.Append(aligner.Align(rows)) })
			}
		}
		if err != nil {
			return err
		}
		return state.encoder.End()
	})
}

// readTypedRows is readRows through a Projector.
func (f *Format) readTypedRows(ctx context.Context, in *partInput, partitionPath string, fields []schema.Field, emit format.Emit) error {
	projector, err := f.NewProjector(partitionPath, in.fields, fields)
	if err != nil {
		return err
	}
	return f.readRows(ctx, in, projector.Projection, func(rows *batch.Batch) error {
		rows, err := projector.Project(rows)
		if err != nil {
			return err
		}
		return emit(rows)
	})
}

// readRows emits the rows of in that are not left out.
func (f *Format) readRows(ctx context.Context, in *partInput, projection []bool, emit format.Emit) error {
	blob, err := in.openVerified(ctx)
	if err != nil {
		return err
	}
	defer blob.Close()
	cursor := NewRangeCursor(in.rowRanges)
	var view batch.Batch
	dropper := rowDropper{deleted: in.deleted}
	err = f.Output.ReadPart(blob.SectionReader, in.fields, projection, func(rows *batch.Batch) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		rows = dropper.dropRows(rows)
		return cursor.Walk(rows.Rows, func(rowRange ledger.RowRange) bool { return rowRange.FileID != 0 }, func(start, end int) error {
			if end-start == rows.Rows {
				return emit(rows) // A slice would lose the dictionary indices.
			}
			view.Slice(rows, start, end)
			return emit(&view)
		})
	})
	if err != nil {
		return err
	}
	return cursor.End()
}

// openVerified keeps corruption in an old part from getting a new, valid checksum.
func (in *partInput) openVerified(ctx context.Context) (*storage.Blob, error) {
	blob, err := in.open(ctx)
	if err != nil || in.part == nil {
		return blob, err
	}
	if err := CheckPart(blob.SectionReader, in.part); err != nil {
		_ = blob.Close()
		return nil, err
	}
	return blob, nil
}

// CheckPart compares a part's bytes with its checksum.
func CheckPart(content *io.SectionReader, part *ledger.Part) error {
	hash := xxh3.New()
	buffer := make([]byte, min(content.Size()+1, 256<<10))
	if _, err := io.CopyBuffer(hash, io.NewSectionReader(content, 0, content.Size()), buffer); err != nil {
		return err
	}
	if hash.Sum64() != part.Checksum {
		return fmt.Errorf("%s does not match its checksum: restore it, or delete it and run millrace retry on the output", part.Name)
	}
	return nil
}

// RangeCursor tracks a part's row ranges while its rows are read.
type RangeCursor struct {
	rowRanges []ledger.RowRange
	used      int64 // rows of rowRanges[0]
}

// NewRangeCursor starts at the first row.
func NewRangeCursor(rowRanges []ledger.RowRange) *RangeCursor {
	return &RangeCursor{rowRanges: rowRanges}
}

// Walk advances by rows, and calls visit for each interval of rows that keep accepts.
func (c *RangeCursor) Walk(rows int, keep func(ledger.RowRange) bool, visit func(start, end int) error) error {
	start := 0
	for at := 0; at < rows; {
		if len(c.rowRanges) == 0 {
			return fmt.Errorf("row count exceeds the ledger's by at least %d", rows-at)
		}
		rowRange := c.rowRanges[0]
		step := int(min(int64(rows-at), rowRange.Rows-c.used))
		if c.used += int64(step); c.used == rowRange.Rows {
			c.rowRanges, c.used = c.rowRanges[1:], 0
		}
		if !keep(rowRange) {
			if start < at {
				if err := visit(start, at); err != nil {
					return err
				}
			}
			start = at + step
		}
		at += step
	}
	if start < rows {
		return visit(start, rows)
	}
	return nil
}

// End fails if rows are missing.
func (c *RangeCursor) End() error {
	if missing := (&ledger.Part{RowRanges: c.rowRanges}).RowCount() - c.used; missing > 0 {
		return fmt.Errorf("row count is %d below the ledger's", missing)
	}
	return nil
}
