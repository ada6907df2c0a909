package policy

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
)

// NewUpdatedRecord returns the file's record after decision, which is an Update.
func NewUpdatedRecord(in *Input, decision Decision) *ledger.File {
	record := &ledger.File{Path: in.Path}
	if in.Listing.Error != "" && in.Record != nil {
		in = new(*in)
		in.Listing.Stat = in.Record.Stat // A decision about that version outlives a failed stat.
	}
	if in.Record != nil && !in.Settings.Rebuild {
		*record = *in.Record
	} else if in.Record != nil {
		record = cmp.Or(NewTombstone(in.Record), record)
	}
	if record.Deleting && in.isDeletedByCleanup() {
		record = NewDeletedRecord(record, false)
	}
	record.Deleting = record.Deleting && (decision.State == ledger.Done || in.Listing.Error != "")
	detail := record.Details()
	detail.IngestedStat = messages.Stat{}
	if decision.State != ledger.Done && record.IsIngested() {
		detail.IngestedStat = record.GetVersion().Stat
	}
	if in.Comparison == messages.Same && in.Digest != nil && record.IsIngested() {
		record.Content, detail.Members = refreshContent(record.Content, in.Digest), in.Digest.Members
	}
	if !in.isSameVersion() || decision.State == ledger.Done {
		detail.Listed = messages.Content{}
	}
	if in.Comparison == messages.Rewritten && in.Digest != nil && decision.State != ledger.Done && !record.CleanedUp {
		detail.Listed = in.Digest.Content
	}
	record.State = decision.State
	record.CleanedUp = record.CleanedUp && (in.Listing.Missing || decision.State != ledger.Done)
	record.Stat = in.Listing.Stat
	if in.Listing.Missing {
		// Without a validator, any file that appears at this path is compared by content.
		record.Stat = messages.Stat{Size: record.Content.Size, Inode: in.Record.Inode}
	}
	detail.Duplicate = decision.Duplicate
	if decision.State == ledger.Failed && decision.Recheck {
		detail.Duplicate = in.getKnownDuplicate()
	}
	if decision.State != ledger.Pending {
		detail.Tail = 0
	}
	detail.Reason = decision.Reason
	detail.SettingsFingerprint = ""
	detail.Reingest = nil
	switch {
	case decision.State == ledger.Failed && decision.Recheck || decision.State == ledger.Pending:
		detail.Reingest = in.GetCommand() // A command outlives a transient error.
	case decision.State != ledger.Done && !decision.Recheck:
		detail.SettingsFingerprint = in.Settings.Fingerprint
	}
	record.SetDetails(detail)
	ResolveLostRows(in, record)
	return record
}

// refreshContent completes the record of an older release, which has no Head and may be Packed.
func refreshContent(content messages.Content, digest *messages.Digest) messages.Content {
	refreshed := digest.Content
	refreshed.Resume, refreshed.Lines = content.Resume, content.Lines
	return refreshed
}

// ResolveLostRows keeps a new record that has lost rows in the Failed state,
// unless the command accepts the loss with on_change ignore.
func ResolveLostRows(in *Input, record *ledger.File) {
	lostRows := record.TotalLostRows()
	if lostRows == 0 || record.State == ledger.Failed || record.State == ledger.Held {
		return
	}
	detail := record.Details()
	if command := in.GetCommand(); command == nil || command.OnChange != config.Ignore {
		record.State = ledger.Failed
		detail.Reason = fmt.Sprintf("%d of its rows were in a missing part, and the source no longer has them; restore the file as it was, or accept the loss: %s",
			lostRows, in.FormatRetry("--on-change", config.Ignore))
		detail.SettingsFingerprint = in.Settings.Fingerprint
		record.SetDetails(detail)
		return
	}
	record.Counts.Read -= detail.LostRows
	detail.LostRows = 0
	detail.Previous = slices.Clone(detail.Previous)
	for i := range detail.Previous {
		previous := &detail.Previous[i]
		previous.Counts.Read -= previous.LostRows
		previous.LostRows = 0
	}
	detail.Notes = append(slices.Clip(detail.Notes), fmt.Sprintf("%d of its rows were lost with a missing part", lostRows))
	record.SetDetails(detail)
}

// MergeCommand returns the command to store in record, which may be nil, or nil
// if record's pending command stays. A bare retry does not cancel a decision.
func MergeCommand(record *ledger.File, command *ledger.Reingest) *ledger.Reingest {
	if *command == (ledger.Reingest{}) && record.Details().Reingest != nil {
		return nil
	}
	return command
}
