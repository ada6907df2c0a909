package policy

import (
	"fmt"
	"math"
	"slices"

	"github.com/millrace-io/millrace/internal/shell"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
)

// These functions keep the rows that the delete command removed from returning.

// NewTombstone returns what must be remembered of record once its rows are gone, so
// that its deleted rows do not return with the file. It returns nil if there are none.
func NewTombstone(record *ledger.File) *ledger.File {
	tombstone := &ledger.File{Path: record.Path, CleanedUp: record.CleanedUp}
	tombstone.SetDetails(ledger.Detail{Previous: DropVersions(record.Details().Previous)})
	if record.IsIngested() && !record.GetDeletedRows().IsZero() {
		tombstone.SetVersion(dropVersion(record.GetVersion()))
		tombstone.Inode = record.GetVersion().Stat.Inode
	} else if tombstone.Detail == nil {
		return nil
	}
	return tombstone
}

// DropVersions returns what must be remembered of versions once their rows are gone.
func DropVersions(versions []ledger.FileVersion) (dropped []ledger.FileVersion) {
	for _, version := range versions {
		if !version.Deleted.IsZero() {
			dropped = append(dropped, dropVersion(version))
		}
	}
	return dropped
}

// KeepReplacedVersion returns the Previous of a record whose new content replaces old's, and whether that
// has gained a version. Rows that were deleted from the old content must not return if it does.
func KeepReplacedVersion(previous []ledger.FileVersion, old *ledger.File) (_ []ledger.FileVersion, kept bool) {
	version := old.GetVersion()
	if version.Deleted.Records == 0 && !slices.ContainsFunc(version.Deleted.Filters, func(scope messages.FilterScope) bool { return !scope.Unmatched }) {
		return previous, false
	}
	version.Displaced = true
	return append(slices.Clip(previous), dropVersion(version)), true
}

func dropVersion(version ledger.FileVersion) ledger.FileVersion {
	if isWhollyDeleted(version.Counts) {
		return version
	}
	return ledger.FileVersion{
		ID: version.ID, Counts: messages.Counts{Read: version.Counts.Deleted, Deleted: version.Counts.Deleted}, Stat: version.Stat, Content: version.Content,
		FirstPath: version.FirstPath, Deleted: version.Deleted, Members: version.Members, Displaced: version.Displaced, Dropped: true,
	}
}

func isWhollyDeleted(counts messages.Counts) bool {
	return counts.Deleted > 0 && counts.Deleted >= counts.Read && counts.Written == 0
}

// ExtendFilters returns what deleted selects in other content: whatever its filters match.
func ExtendFilters(deleted messages.DeletedRows) (extended messages.DeletedRows) {
	for _, scope := range deleted.Filters {
		extended.Filters = append(extended.Filters, messages.FilterScope{ID: scope.ID, Records: math.MaxInt64, Unmatched: true})
	}
	return extended
}

// LimitFilters returns deleted for a content of recordCount records, so that it selects none that are appended later.
func LimitFilters(deleted messages.DeletedRows, recordCount int64) messages.DeletedRows {
	deleted.Filters = slices.Clone(deleted.Filters)
	for i := range deleted.Filters {
		deleted.Filters[i].Records = min(deleted.Filters[i].Records, recordCount)
	}
	return deleted
}

// CheckDeletedRows holds a file if reparsed, a new parse of its ingested content, has rows that were deleted.
func CheckDeletedRows(in *Input, reparsed *ledger.File) (hold Decision, restores bool) {
	if !in.Record.IsIngested() || in.Comparison == messages.Rewritten {
		return hold, false
	}
	// A deleted last record that has since been completed may no longer match.
	expected := in.Record.Counts.Deleted
	if in.Comparison == messages.Appended {
		expected -= in.Record.Details().PartialRecord.Read
	}
	if reparsed.Counts.Deleted >= min(expected, reparsed.Counts.Read) {
		return hold, false
	}
	return Hold(fmt.Sprintf("%d of its rows were deleted, but the current settings identify only %d, so the others would return; restore its path and read options, or delete all its rows: %s",
		in.Record.Counts.Deleted, reparsed.Counts.Deleted, shell.Command("millrace", "delete", in.Settings.Output, in.Path))), true
}
