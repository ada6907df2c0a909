package messages

import "time"

// FileStatus is one version of a source file. Published on Notices, it has
// the file ingested at once; then only Path is needed, and Source if there are several.
type FileStatus struct {
	// Source is the source's name or, if it has none, its root location.
	Source   string    `json:"source,omitempty"`
	Path     string    `json:"path"` // relative to the source's root, with forward slashes
	Size     int64     `json:"size"` // -1 if unknown
	Modified time.Time `json:"modified,omitzero"`
	ETag     string    `json:"etag,omitempty"`
	// SequentialOnly is true if the file can only be read from its start.
	SequentialOnly bool `json:"sequential_only,omitempty"`
}

// Task is work for one parser: several whole files, or one range of one file.
// Replay reads only the Source and Path of Files, whose keys are the same in
// every version.
type Task struct {
	// Session identifies the output, the writer's epoch and its settings. A task
	// of any other than the current session is dropped.
	Session string `json:"session"`
	// PlanVersion is the minimum Plan.Version with which to parse the files.
	PlanVersion int        `json:"plan_version,omitempty"`
	Files       []TaskFile `json:"files"`
	Range       *Range     `json:"range,omitempty"`
}

// TaskFile is a file that the writer has granted.
type TaskFile struct {
	FileStatus
	IngestOptions
}

// IngestOptions are the writer's instructions for one file.
type IngestOptions struct {
	Token uint64 `json:"token"`
	// NoSplit forbids ranges, and Isolated forbids sharing a task with other files.
	NoSplit  bool `json:"no_split,omitempty"`
	Isolated bool `json:"isolated,omitempty"`
	// AllRejects forbids FileResult.RejectsTruncated.
	AllRejects bool `json:"all_rejects,omitempty"`
	// Prior is the content to compare the file with.
	Prior *Prior `json:"prior,omitempty"`
	// Skip lists the comparisons with Prior after which no rows are needed.
	Skip    []Comparison         `json:"skip,omitempty"`
	Deleted *DeletedByComparison `json:"deleted,omitempty"`
	// DigestOnly asks for no rows.
	DigestOnly bool   `json:"digest_only,omitempty"`
	Probe      *Probe `json:"probe,omitempty"`
	// Growing asks for the complete lines within the listed size, even if the file
	// with this Inode has grown since.
	Growing bool  `json:"growing,omitempty"`
	Inode   int64 `json:"inode,omitempty"`
}

// Prior is the content from which the table has rows.
type Prior struct {
	Content
	// Resumable allows an Appended file to be parsed from the end of Content on.
	Resumable bool `json:"resumable,omitempty"`
	// Records were read from Content. The last PartialRecords of them were
	// unterminated, and are read again on resuming.
	Records        int64 `json:"records,omitempty"`
	PartialRecords int64 `json:"partial_records,omitempty"`
	// Tail, if set, is Digest.Tail. A file that matches it is taken to start with Content.
	Tail uint32 `json:"tail,omitempty"`
}

// Range selects the records whose first byte is in [From, To).
type Range struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// Column is one column of a table.
type Column struct {
	Name string `json:"name"`
	// Type has the syntax of a pipeline file: "string", "int", "decimal(10,2)".
	Type string `json:"type"`
}
