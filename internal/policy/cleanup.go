package policy

import (
	"slices"
	"time"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
)

// MayCleanUp reports whether record's file is wholly in the table, and still in its source.
// An empty file may be one that is about to be written. record may be nil.
func MayCleanUp(record *ledger.File) bool {
	return record.IsIngested() && record.State == ledger.Done && !record.CleanedUp && record.Counts.Rejected == 0 &&
		record.Size > 0 && record.HasValidator() && record.Details().Reingest == nil
}

// NewDeletedRecord returns record after clean-up has deleted its file, or found it missing.
func NewDeletedRecord(record *ledger.File, missing bool) *ledger.File {
	deleted := *record
	deleted.CleanedUp, deleted.Deleting, deleted.Stat = true, false, messages.Stat{Size: record.Size}
	if missing {
		deleted.Inode = record.Inode // It may have been renamed.
	}
	return &deleted
}

// GetCleanupTime returns when record's file is due, if it stays in its source for the duration
// after. allowed is false if it must stay: a file with an unread sheet or member may only be archived.
func GetCleanupTime(record *ledger.File, after time.Duration, archives bool) (dueAt time.Time, allowed bool) {
	switch {
	case !MayCleanUp(record) || !archives && slices.ContainsFunc(record.Details().Notes, format.IsUnreadNote):
		return dueAt, false
	case after == 0 || record.Deleting:
		return dueAt, true
	}
	return time.Unix(record.At+1, 0).Add(after), true // At is rounded down.
}

// isDeletedByCleanup reports whether clean-up has deleted the ingested file, so that the listed one is another.
func (in *Input) isDeletedByCleanup() bool {
	record := in.Record
	if !record.IsIngested() || !record.CleanedUp && !record.Deleting {
		return false
	}
	ingested := record.GetVersion().Stat
	if record.CleanedUp {
		return !ingested.HasValidator() // An archived file has one.
	}
	return !ingested.Matches(in.Listing.Stat) && (ingested.Inode <= 0 || ingested.Inode != in.Listing.Inode)
}

// isNextDelivery is isDeletedByCleanup, unless a rebuild, a repair or a command may be reading a restored copy.
func (in *Input) isNextDelivery() bool {
	if !in.isDeletedByCleanup() || in.Settings.Rebuild || in.Settings.LocateOnly {
		return false
	}
	command := in.GetCommand()
	if command == nil {
		return in.Record.TotalLostRows() == 0
	}
	return command.OnChange != config.Replace && command.OnChange != config.Ignore && (!command.Reprocess || in.Record.State != ledger.Done)
}
