package messages

// ChunkKind identifies the byte stream that a chunk belongs to.
type ChunkKind string

// The kinds of chunk. Concatenated in order, the chunks of one kind are one document.
const (
	RowsChunk    ChunkKind = "rows"    // the TaskResult's segments
	RejectsChunk ChunkKind = "rejects" // one JSON line per rejected row
	ResultChunk  ChunkKind = "result"  // a TaskResult that continues in the next chunk
	FinalChunk   ChunkKind = "final"   // the end of the TaskResult, and of the attempt
)

// TaskResult describes the rows and rejects of one attempt at a task.
type TaskResult struct {
	Range *Range       `json:"range,omitempty"`
	Files []FileResult `json:"files"`
	// Schemas are referenced by index from Files and Segments. The first is empty.
	Schemas [][]Column `json:"schemas,omitempty"`
	// Provenances are referenced from Files, by 1 plus their index.
	Provenances []Provenance `json:"provenances,omitempty"`
	Segments    []Segment    `json:"segments,omitempty"`
	// The XXH3-64 of the rows and of the rejects, as they were sent.
	RowsChecksum    uint64 `json:"rows_checksum,string"`
	RejectsChecksum uint64 `json:"rejects_checksum,string"`
}

// Segment is a complete file in the output's format.
type Segment struct {
	Size      int64      `json:"size"`   // after expansion, if its keys are elided
	Schema    int        `json:"schema"` // includes the partition columns, which the file lacks
	Partition string     `json:"partition,omitempty"`
	RowRanges []RowRange `json:"row_ranges"`
}

// RowRange is consecutive rows of a Segment that come from one file.
type RowRange struct {
	File int   `json:"file"` // index in TaskResult.Files
	Rows int64 `json:"rows"`
}

// FileResult is the result of parsing one file, or one range.
type FileResult struct {
	Token uint64     `json:"token"`
	Error *FileError `json:"error,omitempty"`
	// Comparison is set if the file had a Prior.
	Comparison Comparison `json:"comparison,omitempty"`
	// Origin is set if the file had a Probe.
	Origin OriginState `json:"origin,omitempty"`
	// Resumed is set if the rows are only those after the Prior's complete records.
	Resumed ResumeMode `json:"resumed,omitempty"`
	// PriorMismatch is true if the Prior's bytes now decode to another number of records.
	PriorMismatch bool `json:"prior_mismatch,omitempty"`
	// Start and End are the offsets of the record boundaries around the rows.
	Start int64 `json:"start,omitempty"`
	End   int64 `json:"end,omitempty"`
	Digest
	Counts Counts `json:"counts,omitzero"`
	// PartialRecord is the share of Counts that comes from an unterminated last
	// record, and PartialRecordRows its written rows by partition.
	PartialRecord     Counts           `json:"partial_record,omitzero"`
	PartialRecordRows map[string]int64 `json:"partial_record_rows,omitempty"`
	// Schema has the file's own columns. The last SyntheticColumnCount of them come
	// from its path, from lineage or from a default. Typed is true if its format declares types.
	Typed                bool `json:"typed,omitempty"`
	Provenance           int  `json:"provenance,omitempty"`
	Schema               int  `json:"schema,omitempty"`
	SyntheticColumnCount int  `json:"synthetic_column_count,omitempty"`
	// RejectBytes is the length of the file's lines in the rejects stream.
	RejectBytes int64      `json:"reject_bytes,omitempty"`
	FirstReject *FileError `json:"first_reject,omitempty"`
	// RejectsTruncated is true if the parser only counted some rejected rows,
	// because the file was likely to fail on them.
	RejectsTruncated bool     `json:"rejects_truncated,omitempty"`
	Notes            []string `json:"notes,omitempty"`
}

// ResumeMode is how a parser skipped the records of a Prior.
type ResumeMode string

// The resume modes.
const (
	ResumedAtOffset ResumeMode = "offset" // lines count from Content.Resume
	ResumedAtRecord ResumeMode = "record" // lines count from the start of the file
)

// FileError is why a file's rows must not be committed.
type FileError struct {
	Kind   ErrorKind `json:"kind"`
	Line   int64     `json:"line,omitempty"` // from 1 at FileResult.Start; 0 if none
	Reason string    `json:"reason"`
}

// ErrorKind tells the writer how to handle a FileError.
type ErrorKind string

// The kinds of FileError.
const (
	InvalidContent ErrorKind = "invalid_content" // failed until the file or the settings change
	SchemaConflict ErrorKind = "schema_conflict" // held until the file or the settings change
	TransientError ErrorKind = "transient"       // failed until the next listing
	FileChanged    ErrorKind = "changed"         // retry
	StillWritten   ErrorKind = "still_written"   // pending: a growing file has no new complete lines
	NotSplittable  ErrorKind = "not_splittable"  // retry with NoSplit
	NeedsIsolation ErrorKind = "needs_isolation" // retry with Isolated: another file may be the cause
)

// Comparison is how a file's content relates to its Prior.
type Comparison string

// The comparisons.
const (
	Same      Comparison = "same"
	Appended  Comparison = "appended" // the Prior is a proper prefix
	Rewritten Comparison = "rewritten"
)

// Content identifies a file's bytes, after decompression.
type Content struct {
	Size int64 `json:"size"`
	Hash Hash  `json:"hash"`
	// Resume is the offset at which parsing continues if the file grows, or 0 if
	// the file can only be decoded from its start.
	Resume int64 `json:"resume,omitempty"`
	Lines  int64 `json:"lines,omitempty"` // line breaks before Resume
	// Head is a hash of the first row, and Anchor is Digest.GetAnchor
	// of Size. Both survive growth, so they find the
	// candidates for a file's earlier content. Head is 0 if it is unknown.
	Head   uint32 `json:"head,omitempty"`
	Anchor uint32 `json:"anchor,omitempty"`
	// PathValues is a hash of the column values that the file's path gives, or 0 if there are none.
	PathValues uint32 `json:"path_values,omitempty"`
	// Packed is true if Size and Hash are those of the compressed bytes, as in
	// records that version 1 of the ledger wrote.
	Packed bool `json:"packed,omitempty"`
}

// Counts account for every row: Read + Added = Written + Filtered + Rejected + Deleted.
type Counts struct {
	Read     int64 `json:"read"`
	Written  int64 `json:"written"`
	Filtered int64 `json:"filtered,omitempty"`
	Rejected int64 `json:"rejected,omitempty"`
	Added    int64 `json:"added,omitempty"`   // by a Go transform
	Deleted  int64 `json:"deleted,omitempty"` // by the delete command
}

// Plus returns c + d.
func (c Counts) Plus(d Counts) Counts {
	return Counts{c.Read + d.Read, c.Written + d.Written, c.Filtered + d.Filtered, c.Rejected + d.Rejected, c.Added + d.Added, c.Deleted + d.Deleted}
}

// Minus returns c - d.
func (c Counts) Minus(d Counts) Counts {
	return c.Plus(Counts{-d.Read, -d.Written, -d.Filtered, -d.Rejected, -d.Added, -d.Deleted})
}

// ExceedsRejectLimit reports whether a file with these counts fails: more than
// half of its rows were rejected.
func (c Counts) ExceedsRejectLimit() bool { return 2*c.Rejected > c.Read }
