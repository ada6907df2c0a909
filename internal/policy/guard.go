package policy

import (
	"cmp"
	"fmt"

	"github.com/millrace-io/millrace/internal/table/ledger"
)

// RemovalReason is why a commit may remove rows of a file.
type RemovalReason string

// The reasons. Each comment gives what CheckCommit requires of the commit.
const (
	Reread      RemovalReason = "reread"      // adds the rows again; see PreservesRows
	Completed   RemovalReason = "completed"   // removes only an unterminated record's rows, and the file has grown
	Reprocessed RemovalReason = "reprocessed" // adds the same or grown content, on the user's command
	Replaced    RemovalReason = "replaced"    // adds new content, under the user's on_change
	Forced      RemovalReason = "forced"      // nothing: the user passed --force
	Dropped     RemovalReason = "dropped"     // has no record of the version, whose file is deleted or displaced
	Deleted     RemovalReason = "deleted"     // is a delete command's, and its record counts exactly these rows less
)

// Authorization lists the removals that a commit intends.
type Authorization struct {
	Reasons map[int64]RemovalReason // by file ID
	// MissingParts are not in the output, so their rows are already lost.
	MissingParts map[string]bool
}

// UnauthorizedRemovalError reports a commit that would delete rows without a
// valid reason. It always indicates a defect in Millrace.
type UnauthorizedRemovalError struct {
	Path   string
	Rows   int64
	Reason RemovalReason
}

func (e *UnauthorizedRemovalError) Error() string {
	return fmt.Sprintf("refused a commit that would remove %d rows of %s without a request (reason %q); the table is unchanged; please report this as a bug",
		e.Rows, e.Path, e.Reason)
}

// CheckCommit enforces that entry, applied to state, deletes no row unrequested.
// It counts the rows in the entry's parts, and so does not rely on the code that
// planned them.
func CheckCommit(state *ledger.State, entry *ledger.Entry, authorization Authorization) error {
	if err := checkVersionsKept(state, entry, authorization); err != nil {
		return err
	}
	if len(entry.RemoveParts) == 0 && !entry.Kind.ReplacesAll() {
		return nil
	}
	removed, added := countRowChanges(state, entry, authorization.MissingParts)
	mixedFilters := cmp.Or(entry.Metadata, &state.TableMetadata).MixedFilters
	successors := map[int64]*ledger.File{}
	for _, record := range entry.Files {
		if old := state.Files[record.Path]; old.IsIngested() && record.IsIngested() {
			successors[old.ID] = record
		}
	}
	writtenChanges := countWrittenChanges(state, entry)
	for id, rows := range removed {
		reason, successor := authorization.Reasons[id], successors[id]
		if (reason == Deleted && entry.Kind == ledger.Delete || reason == Dropped && !entry.Kind.ReplacesAll()) && rows == -writtenChanges[id] {
			continue
		}
		if rows <= 0 || reason == Forced || successor != nil && isRemovalValid(state.Files[successor.Path], successor, reason, rows, added[successor.ID], mixedFilters) {
			continue
		}
		return &UnauthorizedRemovalError{Path: findPath(state, id), Rows: rows, Reason: reason}
	}
	return nil
}

// checkVersionsKept fails if entry leaves rows in the table without a record, as a faulty move would.
func checkVersionsKept(state *ledger.State, entry *ledger.Entry, authorization Authorization) error {
	if entry.Kind.ReplacesAll() {
		return nil
	}
	orphans := map[int64]*UnauthorizedRemovalError{}
	addVersions := func(path string) {
		for _, version := range state.Files[path].Versions() {
			if version.Counts.Written > 0 && authorization.Reasons[version.ID] == "" {
				orphans[version.ID] = &UnauthorizedRemovalError{Path: path, Rows: version.Counts.Written}
			}
		}
	}
	for _, path := range entry.RemoveFiles {
		addVersions(path)
	}
	for _, record := range entry.Files {
		addVersions(record.Path)
	}
	for i := 0; i < len(entry.Files) && len(orphans) > 0; i++ {
		for _, version := range entry.Files[i].Versions() {
			delete(orphans, version.ID)
		}
	}
	for _, err := range orphans {
		return err
	}
	return nil
}

// countWrittenChanges returns, by file ID, how entry changes the records' written rows.
func countWrittenChanges(state *ledger.State, entry *ledger.Entry) map[int64]int64 {
	changes := map[int64]int64{}
	for _, record := range entry.Files {
		for _, version := range record.Versions() {
			changes[version.ID] += version.Counts.Written
		}
		for _, version := range state.Files[record.Path].Versions() {
			changes[version.ID] -= version.Counts.Written
		}
	}
	for _, path := range entry.RemoveFiles {
		for _, version := range state.Files[path].Versions() {
			changes[version.ID] -= version.Counts.Written
		}
	}
	return changes
}

// countRowChanges returns, by file ID, how many old rows entry removes and how many new ones it adds.
func countRowChanges(state *ledger.State, entry *ledger.Entry, missingParts map[string]bool) (removed, added map[int64]int64) {
	removed, added = map[int64]int64{}, map[int64]int64{}
	removedParts := make(map[string]bool, len(entry.RemoveParts))
	for _, name := range entry.RemoveParts {
		removedParts[name] = true
	}
	for _, part := range state.Parts {
		if (removedParts[part.Name] || entry.Kind.ReplacesAll()) && !missingParts[part.Name] {
			for _, rowRange := range part.RowRanges {
				removed[rowRange.FileID] += rowRange.Rows
			}
		}
	}
	for _, part := range entry.Parts {
		for _, rowRange := range part.RowRanges {
			if rowRange.Commit == entry.Commit {
				added[rowRange.FileID] += rowRange.Rows
			} else {
				removed[rowRange.FileID] -= rowRange.Rows
			}
		}
	}
	return removed, added
}

func isRemovalValid(old, successor *ledger.File, reason RemovalReason, removedRows, addedRows int64, mixedFilters bool) bool {
	// The size and hash of a Packed content cannot be compared with those of its successor.
	grown := successor.Content.Size > old.Content.Size || old.Content.Packed
	sameOrGrown := grown || successor.Content.Hash == old.Content.Hash
	addsAllRows := addedRows == successor.Counts.Written
	switch reason {
	case Completed:
		return grown && removedRows <= old.Details().PartialRecord.Written
	case Reread:
		return sameOrGrown && addsAllRows && PreservesRows(old, successor, mixedFilters)
	case Reprocessed:
		return sameOrGrown && addsAllRows
	case Replaced:
		return addsAllRows
	}
	return false
}

// PreservesRows reports whether reread, a new parse of old's content or of a
// longer one, has every row that the table has from old. A newly rejected row may
// be one of them and so, with mixedFilters, may a filtered row.
func PreservesRows(old, reread *ledger.File, mixedFilters bool) bool {
	completeRows := old.Counts.Written - old.Details().PartialRecord.Written
	switch {
	case completeRows == 0:
		return true
	case reread.Counts.Written < completeRows || reread.Counts.Read < old.Counts.Read || reread.Counts.Rejected > old.Counts.Rejected:
		return false
	}
	return !mixedFilters || reread.Counts.Filtered == 0 || reread.Content.Hash == old.Content.Hash && reread.Counts.Filtered == old.Counts.Filtered
}

func findPath(state *ledger.State, id int64) string {
	for path, record := range state.Files {
		for _, version := range record.Versions() {
			if version.ID == id {
				return path
			}
		}
	}
	return fmt.Sprintf("file ID %d", id)
}
