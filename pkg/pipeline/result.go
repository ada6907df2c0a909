package pipeline

import (
	"github.com/millrace-io/millrace/internal/result"
	"github.com/millrace-io/millrace/pkg/messages"
)

// Column is a name and a type, such as "int" or "decimal(10,2)".
type Column = messages.Column

// Result is what one run, retry, replay or compaction did. Its JSON form is that of --json.
type Result struct {
	Output string `json:"output"`
	Format string `json:"format"`
	// Glob is the path or glob to give a reader of the table.
	Glob   string `json:"glob"`
	DryRun bool   `json:"dry_run,omitempty"`
	Commit int64  `json:"commit"` // the newest

	Files FileCounts      `json:"files"`
	Bytes int64           `json:"bytes"` // of the ingested files
	Rows  messages.Counts `json:"rows"`
	// Removed is the number of earlier rows that were replaced or deleted.
	Removed      int64    `json:"rows_removed,omitempty"`
	PartsWritten int      `json:"parts_written"`
	PartsRetired int      `json:"parts_retired,omitempty"`
	NewColumns   []string `json:"new_columns,omitempty"` // of a table that had some
	Rebuilt      bool     `json:"rebuilt,omitempty"`

	// Problems are the failed, held and missing files, and Planned those that a dry
	// run would ingest. Each list has at most 1,000 elements.
	Problems []FileNote `json:"problems,omitempty"`
	Skipped  []FileNote `json:"skipped,omitempty"`
	Notes    []FileNote `json:"notes,omitempty"`
	Planned  []FileNote `json:"planned,omitempty"`

	Table   TableTotals `json:"table"`
	Seconds float64     `json:"seconds"`
}

// FileCounts counts the listed or selected files by outcome.
type FileCounts struct {
	Done      int `json:"done"` // ingested now or, in a dry run, to be ingested
	Unchanged int `json:"unchanged"`
	Failed    int `json:"failed"`
	Held      int `json:"held"`
	Skipped   int `json:"skipped"`
	// Missing were selected by Retry or Replay, but their content is no longer available.
	Missing int `json:"missing"`
	// Moved were renamed or compressed, and have no new rows.
	Moved int `json:"moved,omitempty"`
	// Pending are still being written. Any complete lines of theirs are ingested.
	Pending int `json:"pending,omitempty"`
	// Deleted lost rows to Delete or to Config.OnDelete.
	Deleted int `json:"deleted,omitempty"`
	// CleanedUp were archived, or deleted from their source.
	CleanedUp int `json:"cleaned_up,omitempty"`
}

// FileNote is a message about a file or, if Path is empty, about the command.
type FileNote struct {
	Path   string `json:"path,omitempty"`
	State  string `json:"state,omitempty"`
	Reason string `json:"reason"`
}

// TableTotals describe the whole table.
type TableTotals struct {
	Rows    int64    `json:"rows"`
	Parts   int      `json:"parts"`
	Bytes   int64    `json:"bytes"`
	Columns []Column `json:"columns"`
}

// Progress is the state of a running command.
type Progress struct {
	Bytes, TotalBytes int64 // of source files: read, and found so far
	Rows              int64
}

// Clean reports whether no row was rejected and no file is failed, held or missing.
func (r *Result) Clean() bool {
	return (&result.Summary{Files: result.FileCounts(r.Files), Rows: r.Rows}).Clean()
}
