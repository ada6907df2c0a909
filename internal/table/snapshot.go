package table

import (
	"context"
	"fmt"

	"github.com/millrace-io/millrace/internal/result"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/internal/tableformat"
	"github.com/millrace-io/millrace/pkg/messages"
)

// Snapshot is a table as of one commit. Reading one changes nothing.
type Snapshot struct {
	Store  storage.Store
	State  *ledger.State
	Format *Format
	// Schema is immutable, and Fields are its fields.
	Schema *schema.Schema
	Fields []schema.Field
}

// ReadSnapshot returns the newest snapshot of a table. It fails if another program
// has committed to the table log, because the ledger then misdescribes the table.
func ReadSnapshot(ctx context.Context, store storage.Store) (*Snapshot, error) {
	snapshot, err := ReadLedgerSnapshot(ctx, store)
	if err != nil {
		return nil, err
	}
	tableFormat := snapshot.Format.TableFormat
	logNames, err := tableFormat.ListLog(ctx, snapshot.getFormatTable())
	if err != nil {
		return nil, err
	}
	if _, err = tableFormat.CheckLog(snapshot.getFormatTable(), logNames); err == nil {
		return snapshot, nil
	}
	// A live writer may have committed between the two reads.
	if snapshot, err = ReadLedgerSnapshot(ctx, store); err != nil {
		return nil, err
	}
	if _, err = tableFormat.CheckLog(snapshot.getFormatTable(), logNames); err != nil {
		return nil, wrapExternalCommit(err)
	}
	return snapshot, nil
}

// ReadLedgerSnapshot is ReadSnapshot without the check of the table log.
func ReadLedgerSnapshot(ctx context.Context, store storage.Store) (*Snapshot, error) {
	state, _, err := ledger.Load(ctx, store)
	if err != nil {
		return nil, err
	}
	if state.Commit == 0 {
		return nil, NewNotATableError(store)
	}
	return NewSnapshot(store, state)
}

// NewNotATableError returns the error for an output that has no ledger.
func NewNotATableError(store storage.Store) error {
	return fmt.Errorf("%s is not a Millrace output: it has no ledger in %s/", store.Location(), storage.MetadataDir)
}

// NewSnapshot returns the snapshot of state.
func NewSnapshot(store storage.Store, state *ledger.State) (snapshot *Snapshot, err error) {
	snapshot = &Snapshot{Store: store, State: state}
	if snapshot.Format, err = NewFormat(state.Settings); err != nil {
		return nil, err
	}
	snapshot.Schema, err = state.ParseSchema()
	snapshot.Fields = snapshot.Schema.Fields()
	return snapshot, err
}

// Describe sets the fields of summary that describe the whole table.
func (s *Snapshot) Describe(summary *result.Summary) {
	state := s.State
	summary.Output, summary.Format, summary.Commit = s.Store.Location(), state.Settings.Content.Format, state.Commit
	summary.Glob = s.Format.Glob(summary.Output)
	summary.Table = result.TableTotals{Rows: state.Totals.Rows.Written, Parts: len(state.Parts), Bytes: state.Totals.PartBytes, Columns: append([]messages.Column{}, state.Columns...)}
}

// PartFields returns the fields that part was written with.
func (s *Snapshot) PartFields(part *ledger.Part) []schema.Field {
	return s.Format.StoredFields(s.Fields[:part.ColumnCount], part.Partition())
}

func (s *Snapshot) getFormatTable() tableformat.Table {
	return tableformat.Table{Store: s.Store, State: s.State, Fields: s.Fields, Partitions: s.Format.Partitions}
}
