// Package policy decides what happens to a file and to the rows that the table
// already has from it. Its functions are pure. The writer calls them for run,
// retry, replay and rebuild, and the dry run calls the same ones.
package policy

import (
	"cmp"
	"fmt"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/filename"
	"github.com/millrace-io/millrace/internal/shell"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
)

// Input is everything that a Decision depends on.
type Input struct {
	Path    string
	Record  *ledger.File // nil if the ledger has none
	Listing messages.OfferedFile
	// Comparison relates the listed content to Record.Content. It is empty until
	// the file has been read.
	Comparison messages.Comparison
	// Digest describes the listed content, once that has been read and is not Record's.
	Digest *messages.Digest
	// Omitted is true if a reliable listing did not have the file.
	Omitted bool
	// Command is set while the sender of a retry or replay waits for this file.
	// Otherwise the command stored in Record applies.
	Command  *ledger.Reingest
	Settings *Settings
}

// Settings are the inputs that the files of one source share.
type Settings struct {
	Output        string // the table's location, for recommended commands
	OnChange      string
	OnDuplicate   string
	DeleteMissing bool // on_delete is delete
	// LocateOnly is true while the ledger only follows moves, before a rebuild or a backfill.
	LocateOnly bool
	// Fingerprint covers every setting that can fail, hold or skip a file.
	Fingerprint    string
	Partitioned    bool
	Rebuild, Force bool
	// PreserveRows is true in a rebuild that must not apply a newer filter to old
	// rows, because on_change started it and the user did not.
	PreserveRows bool
}

// Action is what the writer does with a file.
type Action int

// The actions. Only Extend, Replace, Remove and Prune remove rows.
const (
	Keep         Action = iota // the record is unchanged
	Compare                    // read the file, and decide again with the Comparison
	Ingest                     // add the rows of a file that has none in the table
	Extend                     // add the rows after the ingested content
	Append                     // add all rows, and keep the old ones as a previous version
	Replace                    // add all rows, and remove the old ones
	Update                     // change the record's state; the rows stay
	Forget                     // delete a record that has no rows
	StartRebuild               // rebuild the table
	Move                       // take a version from another path; see ApplyMove
	Remove                     // remove the rows of a deleted file
	Prune                      // remove the rows of displaced versions
)

// AddsRows reports whether the action needs the file's rows.
func (a Action) AddsRows() bool { return a == Ingest || a == Extend || a == Append || a == Replace }

// Decision is the result of Decide.
type Decision struct {
	Action Action
	// Removal authorizes the removal of the old rows by Replace, or by an Extend
	// that cannot resume and so parses the whole file.
	Removal RemovalReason

	// State, Reason and Note are those of an Update.
	State  ledger.FileState
	Reason string
	Note   string
	// Recheck has the next listing evaluate the file again, even if it is unchanged.
	Recheck bool
	// Missing is true if a command asked to reprocess content that the source no longer has.
	Missing bool
	// Wait delays the action until the other listed files are decided, because the
	// ingested content may have moved to one of them.
	Wait bool
	// Duplicate is why an Update holds or skips the file.
	Duplicate *ledger.Duplicate
	// Displaces is true for an Append whose old content was not overwritten, but left the path.
	Displaces bool
	// Origin is what a Move takes. With Reprocess the new path gives other column values.
	Origin    *Candidate
	Reprocess bool
}

// Decide returns the action for one file.
func Decide(in *Input) Decision {
	command := in.GetCommand()
	switch listing := &in.Listing; {
	case in.Settings.LocateOnly:
		return decideLocate(in)
	case listing.Missing:
		return decideMissing(in, command)
	case listing.Error != "":
		return FailUntilNextListing(listing.Error)
	case listing.SkipReason != "":
		return decideSkipped(in, command)
	case listing.Writing == messages.Changing:
		return DecideStillWritten(in)
	case command == nil && !in.Settings.Rebuild && isRecordCurrent(in):
		return decideCurrent(in)
	case !in.Record.IsIngested():
		return Decision{Action: Ingest}
	case in.Comparison == "":
		return Decision{Action: Compare}
	case in.isNextDelivery():
		return Decision{Action: Append}
	case in.Comparison == messages.Rewritten:
		decision := decideRewritten(in, *cmp.Or(command, &ledger.Reingest{}))
		// After Append the old content can still move, and after Replace it can be read again.
		removesTombstones := decision.Action == Replace && in.Record.Counts.Deleted > 0
		decision.Wait = command == nil && !in.Settings.Rebuild && (!decision.Action.AddsRows() || removesTombstones)
		return decision
	}
	return decideSameOrAppended(in, *cmp.Or(command, &ledger.Reingest{}))
}

// IsStatUnchanged reports whether the listing shows the version of the file that Record has.
func (in *Input) IsStatUnchanged() bool {
	return in.Record != nil && in.Record.Stat == in.Listing.Stat && in.Record.HasValidator()
}

// isSameVersion is IsStatUnchanged, but lets the user's decision about a file outlive a chmod.
func (in *Input) isSameVersion() bool {
	if in.Record == nil {
		return false
	}
	listed := in.Listing.Stat
	listed.Changed = in.Record.Changed
	return in.Record.Matches(listed)
}

// GetCommand returns the command in effect, or nil. Once its sender has gone, a
// decision to replace, append or ignore applies only to the version of the file
// that the record shows, because the user has not seen any later one.
func (in *Input) GetCommand() *ledger.Reingest {
	if in.Command != nil || in.Record == nil || in.Record.Detail == nil {
		return in.Command
	}
	stored := in.Record.Detail.Reingest
	if stored == nil || stored.OnChange == config.Hold || in.isSameVersion() {
		return stored
	}
	return &ledger.Reingest{Reprocess: stored.Reprocess, PreserveRows: stored.PreserveRows}
}

func isRecordCurrent(in *Input) bool {
	switch record := in.Record; {
	case record == nil:
		return false
	case record.State == ledger.Done:
		return in.IsStatUnchanged() && !record.Content.Packed
	case record.State == ledger.Skipped && in.isSameVersion() || record.Matches(in.Listing.Stat):
		return record.Details().SettingsFingerprint == in.Settings.Fingerprint
	}
	return false
}

func decideCurrent(in *Input) Decision {
	if in.Record.Detail != nil {
		if removed, _ := SplitDisplaced(in.Record, in.Settings); len(removed) > 0 {
			return Decision{Action: Prune, Wait: true}
		}
	}
	return Decision{Action: Keep}
}

// decideLocate has a file read if its content may be new at its path.
func decideLocate(in *Input) Decision {
	listing := &in.Listing
	switch {
	case listing.Missing || listing.Error != "" || listing.SkipReason != "" || listing.Writing == messages.Changing:
	case in.Digest != nil || in.Comparison != "":
	case isRecordCurrent(in) && (!in.Settings.Force || in.getKnownDuplicate() == nil):
	default:
		return Decision{Action: Compare}
	}
	return Decision{Action: Keep}
}

// DecideStillWritten returns the decision for a file that is changing, and has nothing to add yet.
func DecideStillWritten(in *Input) Decision {
	if in.Record != nil && in.Record.State != ledger.Done && !in.Settings.Rebuild {
		return Decision{Action: Keep}
	}
	return Decision{Action: Update, State: ledger.Pending, Reason: PendingReason, Recheck: true}
}

// PendingReason is the reason of a file that is still changing.
const PendingReason = "it is still being written"

func decideMissing(in *Input, command *ledger.Reingest) Decision {
	record := in.Record
	missing := command != nil && command.Reprocess && (record == nil || !isWhollyDeleted(record.TotalCounts()) || record.Details().Dropped && command.OnChange == config.Hold)
	switch {
	case in.Omitted && in.Settings.DeleteMissing && record != nil && !record.CleanedUp && HasRowsToRebuild(record):
		return Decision{Action: Remove, Wait: !in.Settings.Rebuild}
	case record == nil || in.Settings.Rebuild:
		return Decision{Action: Keep, Missing: missing && record == nil}
	case len(record.Versions()) == 0:
		return Decision{Action: Forget, Missing: missing}
	case record.State == ledger.Done && command == nil:
		return Decision{Action: Keep}
	case !HasRowsToRebuild(record):
		return Decision{Action: Update, State: ledger.Done, Missing: missing, Wait: command == nil}
	}
	return Decision{Action: Update, State: ledger.Done, Missing: missing, Wait: command == nil, Note: "no longer in its source; its rows stay"}
}

func decideSkipped(in *Input, command *ledger.Reingest) Decision {
	recorded := in.Record.IsIngested() || in.Record.Details().Reason == in.Listing.SkipReason
	if recorded && command == nil && !in.Settings.Rebuild {
		return Decision{Action: Keep}
	}
	missing := in.Record.IsIngested() && command != nil && command.Reprocess
	return Decision{Action: Update, State: ledger.Skipped, Reason: in.Listing.SkipReason, Recheck: true, Missing: missing}
}

func decideSameOrAppended(in *Input, command ledger.Reingest) Decision {
	hasLostRows := in.Record.Details().LostRows > 0
	appended := in.Comparison == messages.Appended
	// The source lacks the last rows of a truncated copy, so only the user may give them up.
	truncated := in.Record.Details().Truncated && !command.Named && !in.Settings.Force
	switch {
	case in.Settings.Rebuild && (in.Settings.PreserveRows || truncated), command.Reprocess && (command.PreserveRows && !in.Settings.Rebuild || truncated):
		return Decision{Action: Replace, Removal: Reread}
	case in.Settings.Rebuild:
		return Decision{Action: Replace, Removal: Reprocessed}
	case appended && command.Named && in.Record.State == ledger.Held && !hasLostRows && !in.Record.Details().Dropped:
		// The command is about the held new rows, not about the old ones.
		return Decision{Action: Extend, Removal: Reprocessed}
	case command.Reprocess:
		return Decision{Action: Replace, Removal: Reprocessed}
	case hasLostRows || in.Record.Details().Dropped:
		return Decision{Action: Replace, Removal: Reread}
	case appended:
		return Decision{Action: Extend, Removal: Reread}
	case in.Listing.Writing == messages.Growing:
		return DecideStillWritten(in)
	}
	return Decision{Action: Update, State: ledger.Done}
}

// resolveOnChange returns the on_change value that applies to a rewritten file, given the command on it.
func resolveOnChange(tableOnChange string, command ledger.Reingest) string {
	switch {
	case !command.Named || command.OnChange != "":
		return cmp.Or(command.OnChange, tableOnChange)
	case tableOnChange == config.Append:
		return config.Hold // The file may be either a correction or new data.
	}
	return config.Replace
}

func decideRewritten(in *Input, command ledger.Reingest) Decision {
	tableOnChange := cmp.Or(in.Settings.OnChange, config.Hold)
	onChange := resolveOnChange(tableOnChange, command)
	rebuild := in.Settings.Rebuild
	// A replay holds every rewritten file, except one that is already ignored.
	replaysIgnored := command.OnChange == config.Hold && (tableOnChange == config.Ignore || in.Record.State == ledger.Skipped)
	hadNoRows := in.Record.Counts.Read == 0
	// decided is true if the user has seen this version of the file, and chosen what it means.
	decided := command.Named || command.OnChange != "" && command.OnChange != config.Hold || rebuild && in.Settings.Force
	keepsOldRows := onChange == config.Ignore || replaysIgnored
	switch chosen := command.OnChange == config.Replace || command.OnChange == config.Ignore; {
	case in.isDeletedByCleanup() && !rebuild && !chosen:
		return Decision{Action: Append}
	case decided || hadNoRows:
	case in.isDeletedByCleanup() && HasRowsToRebuild(in.Record):
		return Hold("it is a new delivery, and clean-up has deleted the earlier one")
	case !rebuild && isNextRotation(in):
		return Decision{Action: Append, Displaces: true}
	case rebuild && in.Settings.DeleteMissing && filename.IsRotationSlot(in.Path):
		return Decision{Action: Replace, Removal: Replaced}
	case keepsOldRows:
	case in.Listing.Size == 0 || in.Digest != nil && in.Digest.Content.Size == 0:
		return Hold("overwritten by an empty file, which may be a failed delivery; to remove its rows: " + in.FormatRetry("--on-change", config.Replace) +
			"; to keep them: " + in.FormatRetry("--on-change", config.Ignore))
	case (onChange == config.Append || onChange == config.Hold) && !rebuild && mayBeOlderCopy(in):
		return Hold("it is shorter than the ingested content and may be an older copy of it; to keep the table's rows: " + in.FormatRetry("--on-change", config.Ignore) +
			"; if it is a correction: " + in.FormatRetry("--on-change", config.Replace) + "; if it is new data: " + in.FormatRetry("--on-change", config.Append))
	}
	switch {
	case in.Record.Details().Dropped && command.OnChange != config.Ignore, isWhollyDeleted(in.Record.Counts) && rebuild:
		return Decision{Action: Replace, Removal: Replaced}
	case isWhollyDeleted(in.Record.Counts) && !keepsOldRows && onChange != config.Replace:
		return Decision{Action: Append} // The table has no row that it could contradict.
	case onChange == config.Replace, rebuild && onChange == config.Rebuild, hadNoRows && (rebuild || onChange != config.Ignore && !replaysIgnored):
		return Decision{Action: Replace, Removal: Replaced}
	case rebuild && in.Settings.Force:
		return Decision{Action: Replace, Removal: Forced}
	case rebuild:
		return Hold("rewritten after ingestion, so its earlier rows cannot be read again; if it is a correction, first run: " + in.FormatRetry("--on-change", config.Replace))
	case onChange == config.Append:
		return Decision{Action: Append}
	case keepsOldRows:
		return Decision{Action: Update, State: ledger.Skipped, Reason: "rewritten after ingestion; the table keeps its earlier rows", Missing: replaysIgnored}
	case onChange == config.Rebuild:
		return Decision{Action: StartRebuild}
	}
	decision := Hold(fmt.Sprintf("rewritten after ingestion; if it is a correction: %s; if it is new data under an old name: %s",
		in.FormatRetry("--on-change", config.Replace), in.FormatRetry("--on-change", config.Append)))
	decision.Recheck = tableOnChange != config.Hold
	return decision
}

// isNextRotation reports whether log rotation has given the path to another file.
func isNextRotation(in *Input) bool {
	record := in.Record
	sameFile := in.Listing.Inode > 0 && in.Listing.Inode == record.GetVersion().Stat.Inode || in.Digest != nil && in.Digest.Content.Head == record.Content.Head
	return filename.IsRotationSlot(in.Path) && !sameFile
}

// mayBeOlderCopy reports whether the listed content may be a prefix of the ingested one.
// A record that has no Head cannot rule that out.
func mayBeOlderCopy(in *Input) bool {
	known := &in.Record.Content
	if in.Digest == nil {
		return false
	}
	return mayBePrefix(in.Digest, known) || known.Head == 0 && !known.Packed && in.Digest.Content.Size < known.Size && in.Settings.OnChange == config.Append
}

// DecideNotReproducible returns the Update for a file whose Reread would drop rows
// that the table has.
func DecideNotReproducible(in *Input) Decision {
	reason := "it must be parsed from its start, and the current settings may not reproduce the rows that the table has from it; " +
		"to replace those with what the current settings give: " + in.FormatRetry()
	switch command := in.GetCommand(); {
	case in.Record.Details().LostRows == 0:
		return Hold(reason)
	case command == nil || command.OnChange != config.Ignore:
		return Hold(reason + "; to keep them and accept the loss of the missing part: " + in.FormatRetry("--on-change", config.Ignore))
	case in.Comparison == messages.Appended:
		return Decision{Action: Update, State: ledger.Skipped, Reason: "it has grown; the next run reads its new rows", Recheck: true}
	}
	return Decision{Action: Update, State: ledger.Done}
}

// FormatRetry returns the shell command that retries the file with flags.
func (in *Input) FormatRetry(flags ...string) string {
	return shell.Command(append([]string{"millrace", "retry", in.Settings.Output, in.Path}, flags...)...)
}

// Hold returns the Update that holds a file.
func Hold(reason string) Decision {
	return Decision{Action: Update, State: ledger.Held, Reason: reason}
}

// Fail returns the Update that fails a file until it or the settings change.
func Fail(reason string) Decision {
	return Decision{Action: Update, State: ledger.Failed, Reason: reason}
}

// FailUntilNextListing returns the Update for a transient error.
func FailUntilNextListing(reason string) Decision {
	return Decision{Action: Update, State: ledger.Failed, Reason: reason, Recheck: true}
}

// GetIngestOptions returns what a parser needs for a file whose action is Ingest
// or Compare. Without a Prior the file may be split into ranges, and
// InferComparison compares it afterwards.
func GetIngestOptions(in Input) (options messages.IngestOptions) {
	record := in.Record
	if in.isNextDelivery() {
		return options
	}
	if deleted := record.GetDeletedRows(); !deleted.IsZero() {
		options.Deleted, options.NoSplit = &messages.DeletedByComparison{Rows: deleted}, true
	}
	if in.Settings.LocateOnly {
		options = messages.IngestOptions{DigestOnly: true, NoSplit: true}
	}
	if !record.IsIngested() {
		return options
	}
	actions := map[messages.Comparison]Action{}
	for _, in.Comparison = range []messages.Comparison{messages.Same, messages.Appended, messages.Rewritten} {
		actions[in.Comparison] = Decide(&in).Action
		if !actions[in.Comparison].AddsRows() {
			options.Skip = append(options.Skip, in.Comparison)
		}
	}
	expectsSame := record.State == ledger.Done && in.IsStatUnchanged()
	needsPrior := options.NoSplit || record.Content.Packed || in.Listing.Writing != ""
	if !needsPrior && actions[messages.Same] == Replace && (expectsSame || actions[messages.Appended] == Replace && actions[messages.Rewritten] == Replace) {
		return options
	}
	if actions[messages.Rewritten] == Replace && options.Deleted != nil {
		options.Deleted.IfRewritten = ExtendFilters(options.Deleted.Rows) // A correction does not restore erased rows.
	}
	detail := record.Details()
	// Ledger version 1 does not record the partition of a partial record's row.
	partitionUnknown := (in.Settings.Partitioned || detail.Reordered) && detail.PartialRecord.Written > 0 && detail.PartialRecordRows == nil
	partialMayBeDeleted := record.Counts.Deleted > 0 && detail.PartialRecord.Read > 0
	options.Prior = &messages.Prior{
		Content: record.Content, Records: record.Counts.Read, PartialRecords: detail.PartialRecord.Read,
		Resumable: actions[messages.Appended] == Extend && !partitionUnknown && !partialMayBeDeleted && !detail.Truncated,
	}
	if options.Prior.Resumable && in.Listing.Writing == messages.Growing && record.Inode == in.Listing.Inode {
		options.Prior.Tail = detail.Tail // The whole prefix is verified once the file has settled.
	}
	return options
}

// InferComparison compares content, which was parsed without a Prior, with record's.
func InferComparison(record *ledger.File, content messages.Content) messages.Comparison {
	if record.Content.Size == content.Size && record.Content.Hash == content.Hash {
		return messages.Same
	}
	return messages.Rewritten
}
