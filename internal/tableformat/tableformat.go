// Package tableformat is the interface to how readers find a table's parts: by
// listing a directory, or through a log of versions.
package tableformat

import (
	"context"
	"fmt"

	"github.com/millrace-io/millrace/internal/partition"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

// Format is a table format. It has no state: its log, if any, follows the ledger.
type Format interface {
	Capabilities() Capabilities
	// GetReaderPath returns the path or glob to give a reader of the table at location.
	GetReaderPath(location, extension string, partitioned bool) string
	// ComputeStatistics returns the Part.Statistics of a new part.
	ComputeStatistics(content *storage.Spool) (string, error)
	// PrepareCommit sets the LogState and LogRecord of the entry that follows
	// table.State, if readers need a new version. With forceCheckpoint there always
	// is one, and it is readable without the earlier ones.
	PrepareCommit(ctx context.Context, table Table, entry *ledger.Entry, forceCheckpoint bool) error
	// Publish makes the pending LogRecord visible. It is idempotent, and any
	// process may call it at any later time.
	Publish(ctx context.Context, table Table, staging *storage.Staging) error
	// PurgeLog deletes the log's versions before its newest checkpoint.
	PurgeLog(ctx context.Context, table Table) error
	// ListLog returns the names of the log's files.
	ListLog(ctx context.Context, table Table) ([]string, error)
	// CheckLog reports whether the files of ListLog lead a reader to the newest
	// version. It fails with an *ExternalCommitError if they have a later one.
	CheckLog(table Table, names []string) (current bool, err error)
}

// Capabilities are the differences between formats that the commit path acts on.
type Capabilities struct {
	// Versioned is true if readers open snapshots. Removed parts are then retained
	// for earlier versions, and a compaction does not disturb readers.
	Versioned bool
	// StoresSchema is true if the schema is stored apart from the parts. A new
	// column then rewrites no part, and a table without rows needs none.
	StoresSchema bool
}

// Table is the table that a Format operates on.
type Table struct {
	Store      storage.Store
	State      *ledger.State
	Fields     []schema.Field    // for PrepareCommit, those after the entry
	Partitions *partition.Scheme // likewise; nil if there are none
}

// ExternalCommitError reports a version in the log that the ledger does not have.
type ExternalCommitError struct{ Output, Name string }

func (e *ExternalCommitError) Error() string {
	return fmt.Sprintf("%s of %s was written by another program, and only Millrace may change this table: "+
		"move that version and all later ones out of the output, which undoes them, or ingest the sources into a new, empty output", e.Name, e.Output)
}
