package table

import (
	"context"
	"io"

	"github.com/millrace-io/millrace/internal/policy"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
)

// Change is the content of one commit. Commit takes ownership of its segments and spools.
type Change struct {
	Kind ledger.Kind
	// Settings, Sources and Schema replace the table's unless they are nil. Except in a
	// rebuild or a conversion, columns may only widen, and be added at the end.
	Settings *ledger.Settings
	Sources  []ledger.Source
	Schema   *schema.Schema

	Moves       []ledger.Move
	Files       []*ledger.File
	RemoveFiles []string
	// Removals has, by file ID, the rows to remove. A rebuild needs one for every
	// file that has rows.
	Removals map[int64]Removal
	// Deletions has the rows that a ledger.Delete removes from parts. A nil RowSet
	// is the whole part. Removals must not select rows of the same parts.
	Deletions     map[*ledger.Part]RowSet
	DeleteFilters []messages.DeleteFilter // to add
	// Purge has a ledger.Delete remove the retained parts and the table log's earlier versions.
	Purge bool
	// Segments are the new rows, in order.
	Segments []Segment
	// Rejects has the content of each span of Files that has no Name yet.
	Rejects map[*ledger.RejectSpan]*storage.Spool
	// Partial is true for a compaction that leaves more parts to merge.
	Partial bool

	// renamedFields are the table's fields under their names in Schema.
	renamedFields   []schema.Field
	missingParts    map[string]bool
	mergeGroups     [][]*ledger.Part
	forceCheckpoint bool
	releaseRetained bool
}

// Removal selects rows of one file.
type Removal struct {
	Reason policy.RemovalReason
	// LastRows has, by partition, how many of the file's last rows to remove.
	// If it is nil, all rows are removed.
	LastRows map[string]int64
}

// Segment is a complete file in the table's format.
type Segment struct {
	Data      SegmentData
	Fields    []schema.Field // including those that Partition encodes
	Partition string
	RowRanges []ledger.RowRange // rows with a FileID of 0 are left out; a Commit of 0 is the change's
}

// SegmentData is where a segment's bytes are stored.
type SegmentData interface {
	Size() int64
	Open(ctx context.Context) (*storage.Blob, error)
	// AsSpool returns a spool of exactly these bytes, which can become a part
	// without a copy, or nil.
	AsSpool() *storage.Spool
	// Discard frees the storage, which other segments of the change may share.
	Discard()
}

// SpoolSection is SegmentData within a local spool.
type SpoolSection struct {
	Spool          *storage.Spool
	Offset, Length int64
}

// Size implements SegmentData.
func (s SpoolSection) Size() int64 { return s.Length }

// Open implements SegmentData.
func (s SpoolSection) Open(context.Context) (*storage.Blob, error) {
	blob, err := s.Spool.Open()
	if err == nil {
		blob.SectionReader = io.NewSectionReader(blob.SectionReader, s.Offset, s.Length)
	}
	return blob, err
}

// AsSpool implements SegmentData.
func (s SpoolSection) AsSpool() *storage.Spool {
	if s.Length != s.Spool.Size {
		return nil
	}
	return s.Spool
}

// Discard implements SegmentData.
func (s SpoolSection) Discard() { s.Spool.Discard() }

func (c *Change) getAuthorization() policy.Authorization {
	reasons := make(map[int64]policy.RemovalReason, len(c.Removals))
	for id, removal := range c.Removals {
		reasons[id] = removal.Reason
	}
	for part := range c.Deletions {
		for _, rowRange := range part.RowRanges {
			reasons[rowRange.FileID] = policy.Deleted
		}
	}
	return policy.Authorization{Reasons: reasons, MissingParts: c.missingParts}
}

// discardExcept frees the change's storage and created, apart from staged.
func (c *Change) discardExcept(created, staged []*storage.Spool) {
	keep := make(map[*storage.Spool]bool, len(staged))
	for _, spool := range staged {
		keep[spool] = true
	}
	for _, segment := range c.Segments {
		if !keep[segment.Data.AsSpool()] {
			segment.Data.Discard()
		}
	}
	for _, spool := range c.Rejects {
		created = append(created, spool)
	}
	for _, spool := range created {
		if !keep[spool] {
			spool.Discard()
		}
	}
}
