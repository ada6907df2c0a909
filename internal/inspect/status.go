// Package inspect reports a table's status, the state of each source file, the rejected
// rows, and corruption. It is read-only, and its results share no memory that a commit
// modifies.
package inspect

import (
	"maps"
	"slices"
	"time"

	"github.com/millrace-io/millrace/internal/result"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
)

// Totals summarizes a table.
type Totals struct {
	Output string `json:"output"`
	Format string `json:"format"`
	// Glob is the pattern with which readers select the table's files.
	Glob        string   `json:"glob"`
	PartitionBy []string `json:"partition_by,omitempty"`
	Sources     []string `json:"sources"`

	Commit int64 `json:"commit"` // the newest
	// LastChange is the newest commit that changed files or parts.
	LastChange *ledger.CommitSummary `json:"last_change,omitempty"`
	// LastReplaced is the newest commit that removed rows.
	LastReplaced int64 `json:"last_replaced,omitempty"`

	Files FileCounts      `json:"files"`
	Rows  messages.Counts `json:"rows"`
	// LostRows were in missing parts, and have been neither ingested again nor written off.
	LostRows int64             `json:"lost_rows,omitempty"`
	Parts    int               `json:"parts"`
	Bytes    int64             `json:"bytes"`
	Columns  []messages.Column `json:"columns"`

	// Unresolved lists, by path, the first result.MaxListed files that are failed, held or
	// due for reingestion. UnresolvedCount counts them all.
	Unresolved      []result.FileNote `json:"troubled,omitempty"`
	UnresolvedCount int               `json:"troubled_files"`
	// Pending lists the first files that are still being written.
	Pending []result.FileNote `json:"pending,omitempty"`
	// RemovableParts is the number of parts that compaction would eliminate, or 0 if there
	// are too few to justify it.
	RemovableParts int `json:"compact_saves,omitempty"`
}

// FileCounts counts the known files by state.
type FileCounts struct {
	Done    int `json:"done"`
	Failed  int `json:"failed"`
	Held    int `json:"held"`
	Skipped int `json:"skipped"`
	Pending int `json:"pending,omitempty"`
}

// GetStatus summarizes snapshot. It performs no I/O.
func GetStatus(snapshot *table.Snapshot) *Totals {
	state := snapshot.State
	output := snapshot.Store.Location()
	files := state.Totals.Files
	totals := &Totals{
		Output: output, Format: state.Settings.Content.Format, Glob: snapshot.Format.Glob(output),
		PartitionBy: state.Settings.Content.PartitionBy, Sources: []string{},
		Commit: state.Commit, LastReplaced: state.LastReplaced,
		Files: FileCounts{files[ledger.Done], files[ledger.Failed], files[ledger.Held], files[ledger.Skipped], files[ledger.Pending]},
		Rows:  state.Totals.Rows, LostRows: state.Totals.LostRows, Parts: len(state.Parts), Bytes: state.Totals.PartBytes,
		Columns: append([]messages.Column{}, state.Columns...), UnresolvedCount: len(state.Unresolved) - files[ledger.Pending],
	}
	for _, known := range state.Sources {
		if !slices.Contains(totals.Sources, known.Root) {
			totals.Sources = append(totals.Sources, known.Root)
		}
	}
	if len(state.Recent) > 0 {
		totals.LastChange = new(state.Recent[len(state.Recent)-1])
	}
	for _, path := range slices.Sorted(maps.Keys(state.Unresolved)) {
		file, list := state.Unresolved[path], &totals.Unresolved
		if file.State == ledger.Pending {
			list = &totals.Pending
		}
		result.AppendNote(list, result.FileNote{Path: path, State: file.State.String(), Reason: getReason(file)})
	}
	if removable := snapshot.CountRemovableParts(); removable+1 >= table.MinPartsToCompact {
		totals.RemovableParts = removable
	}
	return totals
}

func getReason(file *ledger.File) string {
	detail := file.Details()
	if detail.Reason == "" && detail.Reingest != nil {
		return "it is to be ingested again"
	}
	return detail.Reason
}

// File is the ingestion status of a source file.
type File struct {
	Path   string    `json:"path"`
	State  string    `json:"state"`
	Reason string    `json:"reason,omitempty"`
	At     time.Time `json:"at"`
	Commit int64     `json:"commit"`
	Size   int64     `json:"size"` // -1 if unknown
	// Rows and Parts cover all of the file's rows in the table. For a failed or held file,
	// those come from an earlier version.
	Rows  messages.Counts `json:"rows"`
	Parts []PartRowCount  `json:"parts"`
	Notes []string        `json:"notes,omitempty"`
}

// PartRowCount is the number of a file's rows in one part.
type PartRowCount struct {
	Part string `json:"part"`
	Rows int64  `json:"rows"`
}

// DescribeFiles returns the status of each of files, which belong to snapshot.
func DescribeFiles(snapshot *table.Snapshot, files []*ledger.File) []File {
	described := make([]File, len(files))
	byID := map[int64]*File{}
	for i, file := range files {
		described[i] = File{
			Path: file.Path, State: file.State.String(), Reason: getReason(file), At: time.Unix(file.At, 0).UTC(),
			Commit: file.Commit, Size: file.Size, Rows: file.TotalCounts(), Parts: []PartRowCount{}, Notes: file.Details().Notes,
		}
		for _, content := range file.Versions() {
			byID[content.ID] = &described[i]
		}
	}
	for _, part := range snapshot.State.Parts {
		for _, rowRange := range part.RowRanges {
			entry := byID[rowRange.FileID]
			if entry == nil {
				continue
			}
			if count := len(entry.Parts); count == 0 || entry.Parts[count-1].Part != part.Name {
				entry.Parts = append(entry.Parts, PartRowCount{Part: part.Name})
			}
			entry.Parts[len(entry.Parts)-1].Rows += rowRange.Rows
		}
	}
	return described
}
