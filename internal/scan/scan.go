// Package scan reads the rows of a committed table. It is read-only, and safe with a
// concurrent writer: part names are never reused, so reading a snapshot's parts yields
// either that snapshot or an error.
package scan

import (
	"context"
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/suggest"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

// Options selects the columns and rows to read. The zero value selects the whole table.
type Options struct {
	Columns []string
	// SinceCommit excludes the rows that this commit and earlier ones added.
	SinceCommit int64
}

// ReadTable emits the rows in part order, with the fields that SelectFields returns. It never
// emits an empty batch. If a writer retires a part before the first row is emitted, it
// replaces *snapshot with a newer one and reads that.
func ReadTable(ctx context.Context, snapshot *table.Snapshot, options Options, emit format.Emit) error {
	return RetryOnMissingPart(ctx, snapshot, func() error {
		fields, err := SelectFields(snapshot.Fields, options.Columns)
		if err != nil {
			return err
		}
		scan, err := Open(ctx, snapshot, options.SinceCommit)
		if err != nil {
			return err
		}
		defer scan.Close()
		emitted := false
		for _, part := range scan.Parts {
			err := scan.ReadPart(ctx, part, fields, func(rows *batch.Batch) error {
				emitted = true
				return emit(rows)
			})
			if err != nil && emitted {
				return MarkFinal(err)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// SelectFields returns the fields that columns names, or all fields if columns is empty.
func SelectFields(fields []schema.Field, columns []string) ([]schema.Field, error) {
	if len(columns) == 0 {
		return fields, nil
	}
	indexByKey := schema.IndexByKey(fields)
	var selected []schema.Field
	for _, name := range columns {
		index, found := indexByKey[schema.NormalizeName(name)]
		switch {
		case len(fields) == 0:
			return nil, config.Errorf("the table has no column %q: it has no columns yet", name)
		case !found:
			return nil, config.Errorf("the table has no column %q: %s", name, suggest.FormatColumnHint(name, fields))
		case slices.Contains(selected, fields[index]):
			return nil, config.Errorf("the column %q is selected twice", name)
		}
		selected = append(selected, fields[index])
	}
	return selected, nil
}

// Scan reads a snapshot whose parts were all visible when it was opened. It is safe for
// concurrent use.
type Scan struct {
	Snapshot *table.Snapshot
	// Parts lists the parts that contain rows to read, in order.
	Parts []*ledger.Part

	sinceCommit int64
	pinned      map[*ledger.Part]*storage.Blob
}

// Open prepares to read the rows that were added after sinceCommit. Call it within
// RetryOnMissingPart.
func Open(ctx context.Context, snapshot *table.Snapshot, sinceCommit int64) (*Scan, error) {
	if sinceCommit < 0 || sinceCommit > snapshot.State.Commit {
		return nil, config.Errorf("%s has no commit %d: its newest is %d", snapshot.Store.Location(), sinceCommit, snapshot.State.Commit)
	}
	s := &Scan{Snapshot: snapshot, sinceCommit: sinceCommit}
	for _, part := range snapshot.State.Parts {
		if s.CountRows(part) > 0 {
			s.Parts = append(s.Parts, part)
		}
	}
	if err := s.pinParts(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// CountRows returns the number of rows that ReadPart emits for part.
func (s *Scan) CountRows(part *ledger.Part) (rows int64) {
	for _, rowRange := range part.RowRanges {
		if s.includesRange(rowRange) {
			rows += rowRange.Rows
		}
	}
	return rows
}

func (s *Scan) includesRange(rowRange ledger.RowRange) bool { return rowRange.Commit > s.sinceCommit }

// Close closes the pinned parts.
func (s *Scan) Close() {
	for _, blob := range s.pinned {
		_ = blob.Close()
	}
}
