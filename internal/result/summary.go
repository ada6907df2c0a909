// Package result has the summary that a command returns.
package result

import (
	"slices"
	"strings"

	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
)

// MaxListed bounds each list in a Summary.
const MaxListed = 1000

// Summary is what one run, retry, replay or compaction did.
type Summary struct {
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

	// Problems are the failed, held and missing files, Notes anything else that
	// the user should know, and Planned the files that a dry run would ingest.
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
	// Missing were selected by a retry or replay, but their content is no longer available.
	Missing int `json:"missing"`
	// Moved were renamed or compressed, and have no new rows.
	Moved int `json:"moved,omitempty"`
	// Pending are still being written. Any complete lines of theirs are ingested.
	Pending int `json:"pending,omitempty"`
	// Deleted lost rows to the delete command or to on_delete.
	Deleted int `json:"deleted,omitempty"`
	// CleanedUp were archived, or deleted from their source.
	CleanedUp int `json:"cleaned_up,omitempty"`
}

// FileNote is a message about a file or, if Path is empty, about the run.
type FileNote struct {
	Path   string `json:"path,omitempty"`
	State  string `json:"state,omitempty"`
	Reason string `json:"reason"`
}

// TableTotals describe the whole table.
type TableTotals struct {
	Rows    int64             `json:"rows"`
	Parts   int               `json:"parts"`
	Bytes   int64             `json:"bytes"`
	Columns []messages.Column `json:"columns"`
}

// Clean reports whether no row was rejected and no file is failed, held or missing.
func (r *Summary) Clean() bool {
	return r.Rows.Rejected == 0 && r.Files.Failed == 0 && r.Files.Held == 0 && r.Files.Missing == 0
}

// CountFile counts a file that was not ingested now, by its state.
func (r *Summary) CountFile(file *ledger.File) {
	if file.State == ledger.Done {
		r.Files.Unchanged++
		return
	}
	note := FileNote{file.Path, file.State.String(), file.Details().Reason}
	switch file.State {
	case ledger.Pending:
		r.Files.Pending++
		AppendNote(&r.Notes, note)
	case ledger.Skipped:
		r.Files.Skipped++
		AppendNote(&r.Skipped, note)
	case ledger.Held:
		r.Files.Held++
		AppendNote(&r.Problems, note)
	default:
		r.Files.Failed++
		AppendNote(&r.Problems, note)
	}
}

// CountOutcome counts the file at path, whose record is nil if it has none. A
// failure or hold takes precedence over missing.
func (r *Summary) CountOutcome(path string, record *ledger.File, missing bool) {
	switch {
	case missing && (record == nil || record.State == ledger.Done || record.State == ledger.Skipped):
		r.CountMissing(path, "the ingested content is no longer in its source; any rows that the table has from it are unchanged")
	case record != nil:
		r.CountFile(record)
	}
}

// CountMissing counts a missing file.
func (r *Summary) CountMissing(path, reason string) {
	r.Files.Missing++
	AppendNote(&r.Problems, FileNote{path, "missing", reason})
}

// AddNote adds a note about the file at path or, if path is empty, about the command.
func (r *Summary) AddNote(path, text string) {
	AppendNote(&r.Notes, FileNote{Path: path, Reason: text})
}

// SortLists replaces each list with a copy that is sorted by path.
func (r *Summary) SortLists() {
	for _, list := range []*[]FileNote{&r.Problems, &r.Skipped, &r.Notes, &r.Planned} {
		*list = slices.SortedStableFunc(slices.Values(*list), func(a, b FileNote) int { return strings.Compare(a.Path, b.Path) })
	}
}

// AppendNote appends note to list, unless that has MaxListed elements.
func AppendNote(list *[]FileNote, note FileNote) {
	if len(*list) < MaxListed {
		*list = append(*list, note)
	}
}

// Progress is the state of a running command.
type Progress struct {
	Bytes, TotalBytes int64 // of source files: read, and found so far
	Rows              int64
}
