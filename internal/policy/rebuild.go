package policy

import (
	"fmt"
	"slices"

	"github.com/millrace-io/millrace/internal/table/ledger"
)

// RebuildResult is what a rebuild has found out about the files of the old table.
type RebuildResult struct {
	// Records are the new table's, by path. That of a file whose rows on_delete removes is nil.
	Records map[string]*ledger.File
	// Unreadable has, by path, why a file that exists has no stable content yet.
	Unreadable map[string]string
	// ListingErrors has one message for each source that could not be listed.
	ListingErrors []string
}

// RebuildRefusedError reports that a rebuild would lose rows.
type RebuildRefusedError struct {
	// Temporary is true if a later rebuild may succeed without a decision by the user.
	Temporary bool
	Message   string
}

func (e *RebuildRefusedError) Error() string { return e.Message }

// IsUnreadable reports whether decision is a transient error for a file of the old table.
func IsUnreadable(in *Input, decision Decision) bool {
	return in.Record.IsIngested() && decision.Recheck && (decision.State == ledger.Failed || decision.State == ledger.Pending)
}

// HasRowsToRebuild reports whether record has rows that were read and not deleted.
func HasRowsToRebuild(record *ledger.File) bool {
	return hasRows(ledger.FileVersion{Counts: record.Counts}) || HasPreviousRows(record)
}

// HasPreviousRows is HasRowsToRebuild for the earlier contents of record.
func HasPreviousRows(record *ledger.File) bool {
	return record.Detail != nil && slices.ContainsFunc(record.Detail.Previous, hasRows)
}

func hasRows(version ledger.FileVersion) bool {
	return version.Counts.Read > 0 && !isWhollyDeleted(version.Counts)
}

// CheckRebuild fails if replacing the table old with result would lose rows.
// Force accepts the loss of rows that cannot be read again, but never of rows
// whose file is only unavailable for now.
func CheckRebuild(old *ledger.State, result RebuildResult, settings *Settings) *RebuildRefusedError {
	var losses, unavailable []string
	for path, record := range old.Files {
		if !HasRowsToRebuild(record) {
			continue
		}
		_, kept := SplitDisplaced(record, settings)
		switch rebuilt, decided := result.Records[path]; {
		case rebuilt == nil && decided:
		case rebuilt == nil && result.Unreadable[path] != "":
			unavailable = append(unavailable, path+": "+result.Unreadable[path])
		case rebuilt == nil && len(result.ListingErrors) > 0:
			unavailable = append(unavailable, result.ListingErrors[0])
		case rebuilt == nil:
			losses = append(losses, path+" is no longer in a source")
		case (!rebuilt.IsIngested() || rebuilt.Details().Dropped) && record.IsIngested():
			losses = append(losses, fmt.Sprintf("%s is %s (%s)", path, rebuilt.State, rebuilt.Details().Reason))
		case slices.ContainsFunc(kept, hasRows):
			losses = append(losses, path+" has rows from an earlier content")
		}
	}
	switch {
	case len(unavailable) > 0:
		return &RebuildRefusedError{Temporary: true, Message: fmt.Sprintf(
			"the rebuild cannot read %d file(s) yet: %s; the table is unchanged; run it again later", len(unavailable), slices.Min(unavailable))}
	case len(losses) > 0 && !settings.Force:
		return &RebuildRefusedError{Message: fmt.Sprintf(
			"a rebuild would lose the rows of %d file(s): %s; the table is unchanged; --rebuild --force deletes those rows", len(losses), slices.Min(losses))}
	}
	return nil
}
