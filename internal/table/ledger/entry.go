// Package ledger records, inside the output, which source files are in which
// parts. It is a sequence of numbered write-once entries, and a checkpoint that
// replaces the older ones. docs/ledger.md describes the format.
package ledger

import (
	"cmp"
	"path"
	"strings"
	"time"

	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/pkg/messages"
)

// Kind is the reason for an entry.
type Kind string

// The kinds.
const (
	Fence    Kind = "fence" // a writer took over; the entry's number is its epoch
	Ingest   Kind = "ingest"
	Rebuild  Kind = "snapshot" // replaces all files and parts
	Compact  Kind = "compact"
	Convert  Kind = "convert" // rewrites all parts for other settings
	Delete   Kind = "delete"
	Admin    Kind = "admin"    // settings, sources or commands changed
	Rollback Kind = "rollback" // restates the table as it was before an entry that could not be published
)

// ReplacesAll reports whether an entry of this kind lists all files and parts.
func (k Kind) ReplacesAll() bool { return k == Rebuild || k == Rollback }

// Entry is one commit.
type Entry struct {
	Commit int64     `json:"commit"`
	Kind   Kind      `json:"kind"`
	At     time.Time `json:"at"`
	// Metadata and LogState are set when they change.
	Metadata *TableMetadata `json:"metadata,omitempty"`
	LogState *TableLogState `json:"log_state,omitempty"`
	// Replaces is true if the entry removes rows from the table.
	Replaces    bool     `json:"replaces,omitempty"`
	Moves       []Move   `json:"moves,omitempty"`
	RemoveFiles []string `json:"remove_files,omitempty"` // paths
	RemoveParts []string `json:"remove_parts,omitempty"` // names
	// DeleteFilters are added to the table's or, in a Rollback, replace them.
	DeleteFilters []messages.DeleteFilter `json:"delete_filters,omitempty"`
	// Retain keeps RemoveParts in the output for readers of earlier versions.
	// Release is how many of the oldest retained parts are deleted.
	Retain  bool `json:"retain,omitempty"`
	Release int  `json:"release,omitempty"`
	// Retained is the whole list of retained parts, in a Rollback.
	Retained []RetainedPart `json:"retained,omitempty"`
	PublishActions

	Parts []*Part `json:"-"`
	Files []*File `json:"-"`
}

// PublishActions are the idempotent changes to the output that follow an entry,
// in this order.
type PublishActions struct {
	Remove []string         `json:"remove,omitempty"`
	Staged []storage.Staged `json:"staged,omitempty"`
	// LogRecord is the content of the table log's newest version.
	LogRecord string `json:"log_record,omitempty"`
}

// TableLogState is the position of the table log, in a table format that has one.
type TableLogState struct {
	Open       bool     `json:"open,omitempty"`       // the table has a log now
	Versions   int64    `json:"versions"`             // the number of the next version
	First      int64    `json:"first,omitempty"`      // the version that opened the log
	Checkpoint int64    `json:"checkpoint,omitempty"` // the newest version that needs no earlier one
	Schema     string   `json:"schema,omitempty"`     // a fingerprint
	Features   []string `json:"features,omitempty"`   // that readers must support
}

// RetainedPart is a removed part that earlier versions of the table log reference.
type RetainedPart struct {
	Name  string `json:"name"`
	Since int64  `json:"since"` // milliseconds since 1970
}

// Move renames every file below a directory.
type Move struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// Part is one data file of the table.
type Part struct {
	Name     string   `json:"name"`
	Sequence Sequence `json:"sequence"`
	Size     int64    `json:"size"`
	Checksum uint64   `json:"checksum,string"` // XXH3-64
	// ColumnCount is how many columns the table had when the part was written.
	ColumnCount int        `json:"columns"`
	RowRanges   []RowRange `json:"row_ranges,omitempty"`
	// At, in milliseconds since 1970, and Statistics are set only for a table log.
	At         int64  `json:"at,omitempty"`
	Statistics string `json:"statistics,omitempty"`
}

// Sequence orders the parts of a partition by their rows. A rewritten part keeps it.
type Sequence struct {
	Commit int64 `json:"commit"`
	Index  int   `json:"index"`
}

// RowRange is consecutive rows of a part that came from one file in one commit.
type RowRange struct {
	FileID int64 `json:"file_id"`
	Rows   int64 `json:"rows"`
	Commit int64 `json:"commit"`
}

// RowCount returns the number of rows in the part.
func (p *Part) RowCount() int64 {
	var rows int64
	for _, rowRange := range p.RowRanges {
		rows += rowRange.Rows
	}
	return rows
}

// Partition returns the part's directory, or "" for the output's root.
func (p *Part) Partition() string {
	dir, _ := path.Split(p.Name)
	return strings.TrimSuffix(dir, "/")
}

func compareParts(a, b *Part) int {
	return cmp.Or(cmp.Compare(a.Partition(), b.Partition()), cmp.Compare(a.Sequence.Commit, b.Sequence.Commit), cmp.Compare(a.Sequence.Index, b.Sequence.Index))
}
