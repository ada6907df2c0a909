package messages

import "time"

// Cleanup is a source's clean-up settings.
type Cleanup struct {
	// Archive is the canonical location of the archive, or empty if files are deleted.
	Archive string        `json:"archive,omitempty"`
	After   time.Duration `json:"after,omitempty"`
}

// CleanupRequest asks a lister to archive or delete one committed version of a file.
// Repeating it is harmless.
type CleanupRequest struct {
	Location string  `json:"location"`
	FileID   int64   `json:"file_id"`
	Stat     Stat    `json:"stat"`
	Content  Content `json:"content"`
	// NameTaken is true if the ledger has another file at its path in the archive.
	NameTaken bool `json:"name_taken,omitempty"`
	// FindOnly changes no file, and only reports one that has been archived.
	FindOnly bool `json:"find_only,omitempty"`
	// Verify changes no file, and only reports whether this version is still in its source.
	Verify bool `json:"verify,omitempty"`
}

// CleanupResult answers a CleanupRequest.
type CleanupResult struct {
	Location string       `json:"location"`
	FileID   int64        `json:"file_id"`
	State    CleanupState `json:"state"`
	// Archived and Stat describe the file in the archive.
	Archived string `json:"archived,omitempty"`
	Stat     Stat   `json:"stat,omitzero"`
	Error    string `json:"error,omitempty"`
}

// CleanupState is the outcome of a CleanupRequest.
type CleanupState string

// The clean-up states.
const (
	CleanupDone     CleanupState = "done"
	CleanupVerified CleanupState = "verified"
	CleanupMissing  CleanupState = "missing" // it is neither in its source nor in the archive
	CleanupSkipped  CleanupState = "skipped" // it has changed, or its source has no clean-up
	CleanupFailed   CleanupState = "failed"
)
