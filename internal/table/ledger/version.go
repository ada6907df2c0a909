package ledger

import (
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/millrace-io/millrace/pkg/messages"
)

// FileVersion is one ingested content of a file. A move takes it to another File.
// Its fields are those of File and Detail.
type FileVersion struct {
	ID       int64           `json:"id"`
	Counts   messages.Counts `json:"counts"`
	Rejects  []RejectSpan    `json:"rejects,omitempty"`
	LostRows int64           `json:"lost_rows,omitempty"`

	Stat              messages.Stat        `json:"stat,omitzero"`
	Content           messages.Content     `json:"content,omitzero"`
	FirstPath         int64                `json:"first_path,omitempty"`
	PartialRecord     messages.Counts      `json:"partial_record,omitzero"`
	PartialRecordRows map[string]int64     `json:"partial_record_rows,omitempty"`
	Reordered         bool                 `json:"reordered,omitempty"`
	Deleted           messages.DeletedRows `json:"deleted,omitzero"`
	Truncated         bool                 `json:"truncated,omitempty"`
	Members           []messages.Hash      `json:"members,omitempty"`
	Dropped           bool                 `json:"dropped,omitempty"`
	// Displaced is true if another file has taken its path, and false if on_change: append kept it.
	Displaced bool `json:"displaced,omitempty"`
}

// HashPath returns the File.FirstPath for a location.
func HashPath(location string) int64 { return int64(xxh3.HashString(location) | 1) }

// GetDeletedRows returns the deleted records of the current content. f may be nil.
func (f *File) GetDeletedRows() messages.DeletedRows {
	if deleted := f.Details().Deleted; f == nil || !deleted.IsZero() {
		return deleted
	}
	return messages.DeletedRows{Records: f.Counts.Deleted}
}

// GetVersion returns the current version of an ingested file.
func (f *File) GetVersion() FileVersion {
	detail := f.Details()
	version := FileVersion{
		ID: f.ID, Counts: f.Counts, Rejects: detail.Rejects, LostRows: detail.LostRows, Stat: f.Stat, Content: f.Content, FirstPath: f.FirstPath,
		PartialRecord: detail.PartialRecord, PartialRecordRows: detail.PartialRecordRows, Deleted: f.GetDeletedRows(), Truncated: detail.Truncated, Members: detail.Members,
		Dropped: detail.Dropped, Reordered: detail.Reordered,
	}
	if f.State != Done {
		version.Stat = detail.IngestedStat
	}
	return version
}

// SetVersion replaces the current version, apart from the stat. f must not be in a State.
func (f *File) SetVersion(version FileVersion) {
	f.ID, f.Counts, f.Content, f.FirstPath = version.ID, version.Counts, version.Content, version.FirstPath
	detail := f.Details()
	detail.Rejects, detail.LostRows = version.Rejects, version.LostRows
	detail.PartialRecord, detail.PartialRecordRows = version.PartialRecord, version.PartialRecordRows
	detail.Truncated, detail.Members, detail.Dropped = version.Truncated, version.Members, version.Dropped
	detail.Deleted, detail.Reordered = version.Deleted, version.Reordered
	if len(version.Deleted.Filters) == 0 && version.Deleted.Records == version.Counts.Deleted {
		detail.Deleted = messages.DeletedRows{} // Retention may delete millions of files, which then need no Detail.
	}
	f.SetDetails(detail)
}

// Versions lists the file's ingested contents, oldest first.
func (f *File) Versions() []FileVersion {
	previous := f.Details().Previous
	if !f.IsIngested() {
		return previous
	}
	return append(slices.Clip(previous), f.GetVersion())
}

// TotalCounts returns the sum of the counts of all Versions.
func (f *File) TotalCounts() messages.Counts {
	counts := f.Counts
	if f.Detail != nil {
		for i := range f.Detail.Previous {
			counts = counts.Plus(f.Detail.Previous[i].Counts)
		}
	}
	return counts
}

// TotalLostRows returns the sum of the lost rows of all Versions. f may be nil.
func (f *File) TotalLostRows() int64 {
	if f == nil || f.Detail == nil {
		return 0
	}
	rows := f.Detail.LostRows
	for i := range f.Detail.Previous {
		rows += f.Detail.Previous[i].LostRows
	}
	return rows
}
