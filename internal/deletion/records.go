package deletion

import (
	"slices"

	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/internal/transform"
	"github.com/millrace-io/millrace/pkg/messages"
)

// edit is how a delete changes one version of a file.
type edit struct {
	deletesAll                  bool
	deletedRows, deletedRejects int64
	// hasOmittedRecords is true if a purge may match a filtered or rejected record.
	hasOmittedRecords bool
	// movedSpans replaces the reject spans with these indices. They keep their old Name.
	movedSpans map[int]ledger.RejectSpan
}

// editSet has the edits by file ID.
type editSet map[int64]*edit

func (s editSet) get(fileID int64) *edit {
	if s[fileID] == nil {
		s[fileID] = &edit{}
	}
	return s[fileID]
}

func newDeletedCounts(records int64) messages.Counts {
	return messages.Counts{Read: records, Deleted: records}
}

// updateRecords adds the edited records to the change. rejects has the new content of
// rewritten rejects files, by their old names.
func (p *planner) updateRecords(rejects map[string]*storage.Spool) {
	p.change.Rejects = map[*ledger.RejectSpan]*storage.Spool{}
	isEdited := func(version ledger.FileVersion) bool { return p.edits[version.ID] != nil }
	for _, old := range p.snapshot.State.Files {
		// The reason of a failed file may quote a record that was never evaluated.
		redactsReason := p.change.Purge && old.State == ledger.Failed && p.files[old.Path] != nil
		if p.edits[old.ID] == nil && !slices.ContainsFunc(old.Details().Previous, isEdited) && !redactsReason {
			continue
		}
		file := p.editRecord(*old)
		if redactsReason && file.Detail != nil {
			file.Detail.Reason = transform.RedactReason(file.Detail.Reason)
		}
		p.change.Files = append(p.change.Files, file)
		for _, version := range file.Versions() {
			for i, span := range version.Rejects {
				if spool := rejects[span.Name]; spool != nil {
					p.change.Rejects[&version.Rejects[i]] = spool
				}
			}
		}
		before, after := old.TotalCounts(), file.TotalCounts()
		p.summary.Removed += before.Written - after.Written
		if lost := before.Written + before.Rejected - after.Written - after.Rejected; lost > 0 {
			p.summary.Rows.Deleted += lost
			p.summary.Files.Deleted++
		}
	}
}

func (p *planner) editRecord(file ledger.File) *ledger.File {
	detail := file.Details()
	detail.Previous = slices.Clone(detail.Previous)
	for i := range detail.Previous {
		p.editVersion(&detail.Previous[i], file.Path)
	}
	if !file.IsIngested() {
		file.SetDetails(detail)
		return &file
	}
	current := file.GetVersion()
	if p.editVersion(&current, file.Path); current.Counts == newDeletedCounts(current.Counts.Read) {
		detail.Notes = nil // They may name a partition.
	}
	file.Detail = &detail
	file.SetVersion(current)
	return &file
}

func (p *planner) editVersion(version *ledger.FileVersion, location string) {
	e, counts := p.edits[version.ID], &version.Counts
	if e == nil {
		return
	}
	version.Rejects = slices.Clone(version.Rejects)
	for index, span := range e.movedSpans {
		version.Rejects[index] = span
	}
	version.Rejects = slices.DeleteFunc(version.Rejects, func(span ledger.RejectSpan) bool { return span.Count == 0 })
	counts.Written -= e.deletedRows
	counts.Rejected -= e.deletedRejects
	counts.Deleted += e.deletedRows + e.deletedRejects
	switch {
	case !e.deletesAll && e.deletedRows+e.deletedRejects == 0 && !e.hasOmittedRecords:
	case e.deletesAll || len(p.condition.keyIndices) == 0 && counts.Written+counts.Filtered+counts.Rejected+version.LostRows == 0:
		*counts = newDeletedCounts(counts.Read)
		version.Deleted = version.Deleted.Union(messages.DeletedRows{Records: counts.Read})
		version.Rejects, version.LostRows = nil, 0
		version.PartialRecord, version.PartialRecordRows = messages.Counts{}, nil
	default:
		scope := messages.FilterScope{ID: p.condition.stored.ID, Records: counts.Read, Unmatched: e.deletedRows+e.deletedRejects == 0}
		if !p.condition.stored.AfterTransform {
			scope.ReadOptions = int64(1 + findSource(p.snapshot.State.Sources, location))
		}
		version.Deleted = version.Deleted.Union(messages.DeletedRows{Filters: []messages.FilterScope{scope}})
		version.PartialRecordRows = nil // Its keys are partition values, and the file cannot be resumed anyway.
		p.change.DeleteFilters = []messages.DeleteFilter{p.condition.stored}
	}
}
