package ledger

import (
	"fmt"
	"slices"

	"github.com/millrace-io/millrace/pkg/messages"
)

// FileState is the outcome for the newest version of a file.
type FileState uint8

// The states.
const (
	Done FileState = iota
	Failed
	Held
	Skipped
	Pending // still being written; the table may have its complete lines
)

var stateNames = [...]string{"done", "failed", "held", "skipped", "pending"}

func (s FileState) String() string { return stateNames[s] }

// MarshalText returns the state's name.
func (s FileState) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText is the inverse of MarshalText.
func (s *FileState) UnmarshalText(text []byte) error {
	index := slices.Index(stateNames[:], string(text))
	if index < 0 {
		return fmt.Errorf("unknown file state %q", text)
	}
	*s = FileState(index)
	return nil
}

// File is the record of one source file. A File in a State is immutable: an
// entry replaces it with a new one.
type File struct {
	Path  string // the canonical location
	State FileState
	// CleanedUp is true once source clean-up has archived or deleted this version of the file.
	CleanedUp bool
	// Deleting is true once clean-up may have deleted it, and until that is known.
	Deleting bool
	messages.Stat
	Commit int64
	At     int64 // seconds since 1970

	// ID identifies the file's rows in parts, and is 0 if it was never ingested.
	// Content and Counts describe those rows, which may predate Stat.
	ID      int64
	Content messages.Content
	Counts  messages.Counts
	// FirstPath is the HashPath of where the content was ingested, or 0 if it has not moved.
	FirstPath int64

	Detail *Detail
}

// Detail holds the fields that most files do not need, which keeps File small.
type Detail struct {
	Reason string `json:"reason,omitempty"`
	// SettingsFingerprint covers the settings that led to a state other than Done.
	// If it is empty, every listing evaluates the file again.
	SettingsFingerprint string `json:"settings_fingerprint,omitempty"`
	// Reingest is a command that has not been completed yet.
	Reingest *Reingest `json:"reingest,omitempty"`
	// PartialRecord is the share of Counts from an unterminated last record, and
	// PartialRecordRows its written rows by partition.
	PartialRecord     messages.Counts  `json:"partial_record,omitzero"`
	PartialRecordRows map[string]int64 `json:"partial_record_rows,omitempty"`
	// Reordered is true if a conversion may have put other rows of the file after those.
	Reordered bool         `json:"reordered,omitempty"`
	Rejects   []RejectSpan `json:"rejects,omitempty"`
	// LostRows were in parts that went missing. They are not in Counts.Written.
	LostRows int64    `json:"lost_rows,omitempty"`
	Notes    []string `json:"notes,omitempty"`
	// Deleted is set if a filter selects deleted rows.
	// Otherwise the first Counts.Deleted records are deleted.
	Deleted messages.DeletedRows `json:"deleted,omitzero"`
	// Dropped is true if the table has none of Content's rows, and keeps the record only
	// so that the deleted ones do not return with the file. Counts then has only those.
	Dropped bool `json:"dropped,omitempty"`
	// Listed is the content of a rewritten file that is held or skipped.
	Listed messages.Content `json:"listed,omitzero"`
	// IngestedStat is the stat that Content had, if the state is not Done.
	IngestedStat messages.Stat `json:"ingested_stat,omitzero"`
	// Truncated is true if the rows come from a longer content than Content.
	Truncated bool `json:"truncated,omitempty"`
	// Duplicate is set if the file is held or skipped for its content.
	Duplicate *Duplicate `json:"duplicate,omitempty"`
	// Members has the hash of each member with rows, in an archive that has several.
	Members []messages.Hash `json:"members,omitempty"`
	// Tail is messages.Digest.Tail, for a Pending file.
	Tail uint32 `json:"tail,omitempty"`

	// Previous are earlier contents whose rows were kept beside the current ones.
	Previous []FileVersion `json:"previous,omitempty"`
}

// Reingest is a user's command to evaluate a file again. The zero value only
// discards the file's earlier failure.
type Reingest struct {
	// Reprocess replaces the file's rows even if its content is unchanged or has only grown.
	Reprocess bool `json:"reprocess,omitempty"`
	// OnChange, if set, overrides the table's on_change for this file.
	OnChange string `json:"on_change,omitempty"`
	// Named is true if the user named this very file. That accepts its new columns
	// and, unless the table's on_change is append, its rewritten content as a correction.
	Named bool `json:"named,omitempty"`
	// OnDuplicate, if set, overrides the table's on_duplicate for this file.
	OnDuplicate string `json:"on_duplicate,omitempty"`
	// PreserveRows is true if Reprocess is not the user's, and so must lose no row.
	PreserveRows bool `json:"preserve_rows,omitempty"`
}

// Duplicate identifies the ingested content that a file repeats.
type Duplicate struct {
	Path string        `json:"path"`
	Hash messages.Hash `json:"hash"`
	// Relation is how the file relates to that content.
	Relation messages.Comparison `json:"relation"`
	// Dismissed is true if the user has chosen to skip this very file.
	Dismissed bool `json:"dismissed,omitempty"`
}

// RejectSpan locates rejected rows: Count lines from Offset in the file Name.
type RejectSpan struct {
	Name     string `json:"name"`
	Offset   int64  `json:"offset,omitempty"`
	Count    int64  `json:"count"`
	LineBase int64  `json:"line_base,omitempty"` // added to each row's line number
}

// Details returns a shallow copy of Detail, or the zero value. f may be nil.
func (f *File) Details() Detail {
	if f == nil || f.Detail == nil {
		return Detail{}
	}
	return *f.Detail
}

// SetDetails stores detail, or nil if it is empty.
func (f *File) SetDetails(detail Detail) {
	f.Detail = nil
	if detail.Reason != "" || detail.Reingest != nil || detail.PartialRecord.Read > 0 || detail.LostRows > 0 || detail.Truncated || detail.Dropped || !detail.Deleted.IsZero() ||
		len(detail.Rejects)+len(detail.Notes)+len(detail.Previous)+len(detail.Members) > 0 {
		f.Detail = new(detail)
	}
}

// IsIngested reports whether some content of the file is committed. f may be nil.
func (f *File) IsIngested() bool { return f != nil && f.ID != 0 }
