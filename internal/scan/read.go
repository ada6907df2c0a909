package scan

import (
	"context"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/format/parquet"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

// ReadPart emits a part's rows, projected to fields. It returns emit's error unchanged.
func (s *Scan) ReadPart(ctx context.Context, part *ledger.Part, fields []schema.Field, emit format.Emit) error {
	blob, err := s.OpenPart(ctx, part)
	if err != nil {
		return err
	}
	defer blob.Close()
	tableFormat := s.Snapshot.Format
	// Parquet pages have their own checksums, so only the projected pages are read.
	if tableFormat.Output.Extension != parquet.Output.Extension {
		if err := table.CheckPart(blob.SectionReader, part); err != nil {
			return s.WrapPartError(part, err)
		}
	}
	stored := s.Snapshot.PartFields(part)
	projector, err := tableFormat.NewProjector(part.Partition(), stored, fields)
	if err != nil {
		return s.WrapPartError(part, err)
	}
	var (
		abortErr error
		view     batch.Batch
		cursor   = table.NewRangeCursor(part.RowRanges)
	)
	err = tableFormat.Output.ReadPart(blob.SectionReader, stored, projector.Projection, func(rows *batch.Batch) error {
		if abortErr = ctx.Err(); abortErr != nil {
			return abortErr
		}
		return cursor.Walk(rows.Rows, s.includesRange, func(start, end int) error {
			view.Slice(rows, start, end)
			projected, err := projector.Project(&view)
			if err != nil {
				return err
			}
			abortErr = emit(projected)
			return abortErr
		})
	})
	if abortErr != nil {
		return abortErr
	}
	if err == nil {
		err = cursor.End()
	}
	if err != nil {
		return s.WrapPartError(part, err)
	}
	return nil
}
