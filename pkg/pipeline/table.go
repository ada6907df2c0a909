package pipeline

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/scan"
	"github.com/millrace-io/millrace/internal/storage"
	storageregistry "github.com/millrace-io/millrace/internal/storage/registry"
	"github.com/millrace-io/millrace/internal/table"
)

// ErrReplaced means that rows have been removed since a commit, so the rows
// added since are not the whole difference. Read all rows instead.
var ErrReplaced = errors.New("rows have been replaced since that commit")

var errBreak = errors.New("the loop has ended")

// Table is a committed table, for reading. It needs no broker, changes nothing,
// and is not safe for concurrent use.
type Table struct{ snapshot *table.Snapshot }

// Open returns a table as of its newest commit.
func Open(ctx context.Context, output Output) (*Table, error) {
	store, err := storageregistry.OpenStore(output.toInternal())
	if err != nil {
		return nil, err
	}
	return open(ctx, store)
}

func open(ctx context.Context, store storage.Store) (*Table, error) {
	snapshot, err := table.ReadSnapshot(ctx, store)
	if err != nil {
		return nil, err
	}
	return &Table{snapshot}, nil
}

// Commit is the number of the commit that the Table shows. If a writer removes
// a part before a loop's first row, the Table advances to the newest commit, so
// call it after the loop to get the argument for the next RowsSince.
func (t *Table) Commit() int64 { return t.snapshot.State.Commit }

// Columns lists the table's columns.
func (t *Table) Columns() []Column { return slices.Clone(t.snapshot.State.Columns) }

// Rows yields every row of one commit. An error ends the loop.
func (t *Table) Rows(ctx context.Context) iter.Seq2[Row, error] { return t.RowsSince(ctx, 0) }

// RowsSince yields the rows that were added after a commit, or else ErrReplaced.
func (t *Table) RowsSince(ctx context.Context, commit int64) iter.Seq2[Row, error] {
	check := func() error {
		if commit > t.Commit() {
			return errors.New("the table has not reached that commit")
		}
		if commit > 0 && t.snapshot.State.LastReplaced > commit {
			return ErrReplaced
		}
		return nil
	}
	return func(yield func(Row, error) bool) {
		var view Batch
		err := scan.ReadTable(ctx, t.snapshot, scan.Options{SinceCommit: commit}, func(rows *batch.Batch) error {
			if err := check(); err != nil {
				return err
			}
			view.setRows(rows)
			for row := range view.Rows() {
				if !yield(row, nil) {
					return errBreak
				}
				if view.err != nil {
					return view.err
				}
			}
			return nil
		})
		if err == nil {
			err = check()
		}
		if err != nil && !errors.Is(err, errBreak) {
			yield(Row{}, err)
		}
	}
}
