package policy

import (
	"cmp"
	"slices"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/filename"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
)

// MoveResult is the records after a Move. No row changes.
type MoveResult struct {
	// Moved is the record at the new path. It is Pending if the file must be read.
	Moved *ledger.File
	// Vacated is the record at the old path, or nil if it has no other version.
	Vacated *ledger.File
}

// NeedsDecision reports whether Decide has more to do for the moved file.
func (r MoveResult) NeedsDecision(settings *Settings) bool {
	return r.Moved.State != ledger.Done || NeedsPruning(r.Moved, settings)
}

// NeedsPruning reports whether record has displaced versions whose rows Decide will remove.
func NeedsPruning(record *ledger.File, settings *Settings) bool {
	if record == nil || record.Detail == nil || record.State != ledger.Done || settings.Rebuild {
		return false
	}
	displaced, _ := SplitDisplaced(record, settings)
	return len(displaced) > 0
}

// ApplyMove takes decision.Origin's version from origin to in's path.
func ApplyMove(in *Input, decision Decision, origin *ledger.File) MoveResult {
	candidate := decision.Origin
	records := moveVersion(origin, candidate.Version.ID, in.Record, in.Path, in.Listing.Stat)
	moved, detail := records.Moved, records.Moved.Details()
	if decision.Reprocess {
		detail.Reingest = cmp.Or(detail.Reingest, &ledger.Reingest{Reprocess: true, PreserveRows: true})
	}
	switch movedReason := "it was moved from " + origin.Path + ", and has not been read since"; {
	case candidate.edited:
		detail.IngestedStat = origin.GetVersion().Stat
		moved.State, detail.Reason = ledger.Pending, movedReason
	case candidate.Relation == shorter:
		moved.Content, detail.Truncated = in.Digest.Content, true
		moved.Content.Resume = 0
	case candidate.Relation != messages.Same:
		detail.IngestedStat = candidate.Version.Stat
		fallthrough
	case detail.Reingest != nil || detail.Dropped || in.GetCommand() != nil || moved.TotalLostRows() > 0 || moved.Content.Packed || in.Listing.Writing != "":
		moved.State, detail.Reason = ledger.Pending, movedReason
	}
	moved.SetDetails(detail)
	return records
}

// ApplyArchive returns the records after clean-up has moved origin's file to location.
// target is the record that is there, or nil.
func ApplyArchive(origin, target *ledger.File, location string, stat messages.Stat) MoveResult {
	records := moveVersion(origin, origin.ID, target, location, stat)
	records.Moved.CleanedUp = true
	return records
}

// moveVersion takes the version with this ID from origin, and makes it the current one at
// location. That displaces the one of target, which may be nil.
func moveVersion(origin *ledger.File, id int64, target *ledger.File, location string, stat messages.Stat) MoveResult {
	versions, vacated := origin.Versions(), new(*origin)
	version := versions[slices.IndexFunc(versions, func(version ledger.FileVersion) bool { return version.ID == id })]
	version.FirstPath = cmp.Or(version.FirstPath, ledger.HashPath(origin.Path))
	var detail ledger.Detail
	remaining := origin.Details()
	if id == origin.ID { // The contents that append has kept belong to the file, and move with it.
		detail = ledger.Detail{Notes: remaining.Notes, Reingest: remaining.Reingest}
		vacated, remaining = &ledger.File{Path: origin.Path}, ledger.Detail{}
	} else {
		remaining.Previous = nil
	}
	for _, previous := range origin.Details().Previous {
		if id == origin.ID && !previous.Displaced {
			detail.Previous = append(detail.Previous, previous)
		} else if previous.ID != id {
			remaining.Previous = append(remaining.Previous, previous)
		}
	}
	if vacated.SetDetails(remaining); vacated.State == ledger.Done && vacated.TotalLostRows() > 0 {
		vacated.State = ledger.Failed
		vacated.Detail.Reason = "a part with its rows is missing"
	} else if vacated.State == ledger.Done && len(vacated.Versions()) == 0 {
		vacated = nil
	}
	if origin.Path == location {
		target = vacated
	}
	moved := &ledger.File{Path: location, Stat: stat}
	detail.Previous = slices.Concat(KeepVersions(target, true), detail.Previous)
	moved.SetDetails(detail)
	moved.SetVersion(version)
	return MoveResult{moved, vacated}
}

// KeepVersions returns the Previous of a record that replaces old, which may be nil, and keeps its rows.
func KeepVersions(old *ledger.File, displaced bool) []ledger.FileVersion {
	if !old.IsIngested() || old.Counts.Read == 0 {
		return old.Details().Previous
	}
	versions := old.Versions()
	versions[len(versions)-1].Displaced = displaced
	return versions
}

// ApplyRemoval returns the versions whose rows Remove or Prune removes, and the record after it, which may be nil.
func ApplyRemoval(in *Input, action Action) (dropped []ledger.FileVersion, record *ledger.File) {
	if action == Remove {
		return in.Record.Versions(), NewTombstone(in.Record)
	}
	detail := in.Record.Details()
	dropped, detail.Previous = SplitDisplaced(in.Record, in.Settings)
	detail.Previous = append(DropVersions(dropped), detail.Previous...)
	record = new(*in.Record)
	record.SetDetails(detail)
	return dropped, record
}

// SplitDisplaced separates record's previous versions into those whose rows the
// settings remove, because another file has taken their path, and the others.
func SplitDisplaced(record *ledger.File, settings *Settings) (removed, kept []ledger.FileVersion) {
	for _, version := range record.Details().Previous {
		removes := settings.DeleteMissing || settings.OnChange == config.Replace && !filename.IsRotated(record.Path)
		if removes && version.Displaced && hasRows(version) && !record.CleanedUp {
			removed = append(removed, version)
		} else {
			kept = append(kept, version)
		}
	}
	return removed, kept
}
