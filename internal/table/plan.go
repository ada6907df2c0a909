package table

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

const (
	// A segment of standaloneSize becomes a part of its own, which saves a copy.
	standaloneSize = 8 << 20
	partSize       = 128 << 20
	// maxConcatenatedFiles bounds the footers that are in memory for one part.
	maxConcatenatedFiles = 512
	// A concatenation keeps about chunkOverhead bytes for each column of each input. If that
	// outweighs the rows and exceeds minReencodedOverhead, the inputs are encoded again.
	chunkOverhead, minReencodedOverhead = 100, 256 << 10
)

// partPlan determines which parts a commit removes, and what the new ones contain.
type partPlan struct {
	before *Snapshot
	format *Format
	fields []schema.Field
	entry  *ledger.Entry
	parts  []*partSpec
}

// partSpec describes a part to build.
type partSpec struct {
	name     string
	sequence ledger.Sequence
	fields   []schema.Field
	inputs   []partInput
	size     int64
	// reencode forces a pass through the encoder, which merges row groups.
	reencode bool
}

// partInput is a segment or an old part that rows are copied from.
type partInput struct {
	open      func(context.Context) (*storage.Blob, error)
	size      int64
	fields    []schema.Field
	rowRanges []ledger.RowRange // rows with a FileID of 0 are left out
	spool     *storage.Spool    // set for a segment that fills a spool
	part      *ledger.Part      // set for an old part
	deleted   RowSet            // rows of part that are left out, and that rowRanges does not count
}

func (in *partInput) dropsRows() bool {
	return in.deleted != nil || slices.ContainsFunc(in.rowRanges, func(rowRange ledger.RowRange) bool { return rowRange.FileID == 0 })
}

func filterKeptRanges(rowRanges []ledger.RowRange) []ledger.RowRange {
	return slices.DeleteFunc(slices.Clone(rowRanges), func(rowRange ledger.RowRange) bool { return rowRange.FileID == 0 || rowRange.Rows == 0 })
}

func (p *partPlan) planChange(change *Change) {
	if change.Kind == ledger.Rebuild || change.Kind == ledger.Convert {
		p.entry.Replaces = change.Kind == ledger.Rebuild && p.before.State.Totals.Rows.Written > 0
		for _, part := range p.before.State.Parts {
			p.removePart(part)
		}
	} else {
		p.planRewrites(change)
	}
	p.planMerges(change.mergeGroups)
	p.planSegments(change.Segments)
	if !p.format.TableFormat.Capabilities().StoresSchema {
		p.ensureSchemaPart()
	}
}

func (p *partPlan) removePart(part *ledger.Part) {
	p.entry.RemoveParts = append(p.entry.RemoveParts, part.Name)
}

// planRewrites rewrites the parts that lose rows, lack a new column or have an earlier type.
func (p *partPlan) planRewrites(change *Change) {
	widened := len(p.fields) > len(p.before.Fields) && !p.format.TableFormat.Capabilities().StoresSchema ||
		!schema.EqualFields(p.fields[:len(p.before.Fields)], p.before.Fields)
	if len(change.Removals)+len(change.Deletions)+len(change.missingParts) == 0 && !widened {
		return
	}
	remaining := make(map[int64]Removal, len(change.Removals))
	for id, removal := range change.Removals {
		remaining[id] = Removal{LastRows: maps.Clone(removal.LastRows)}
	}
	for _, part := range slices.Backward(p.before.State.Parts) {
		rowRanges, losesRows := markRemovedRows(part, remaining)
		deleted, hasDeletions := change.Deletions[part]
		if hasDeletions {
			rowRanges, losesRows = deleted.subtractFrom(part.RowRanges), true
		}
		missing := change.missingParts[part.Name]
		p.entry.Replaces = p.entry.Replaces || losesRows || missing
		if !losesRows && !widened && !missing {
			continue
		}
		p.removePart(part)
		if !missing && len(filterKeptRanges(rowRanges)) > 0 {
			input := p.before.newPartInput(part, rowRanges)
			input.deleted = deleted
			p.addPart(part.Partition(), part.Sequence).inputs = []partInput{input}
		}
	}
}

// markRemovedRows returns part's row ranges, with a FileID of 0 for the rows that
// remaining selects. It subtracts those from LastRows, so call it from the last part to the first.
func markRemovedRows(part *ledger.Part, remaining map[int64]Removal) (marked []ledger.RowRange, losesRows bool) {
	if !slices.ContainsFunc(part.RowRanges, func(rowRange ledger.RowRange) bool { _, found := remaining[rowRange.FileID]; return found }) {
		return part.RowRanges, false
	}
	partitionPath := part.Partition()
	for _, rowRange := range slices.Backward(part.RowRanges) {
		var rows int64
		if removal, found := remaining[rowRange.FileID]; found && removal.LastRows == nil {
			rows = rowRange.Rows
		} else if found {
			rows = min(rowRange.Rows, removal.LastRows[partitionPath])
			removal.LastRows[partitionPath] -= rows
		}
		if rows > 0 {
			losesRows = true
			rowRange.Rows -= rows
			marked = append(marked, ledger.RowRange{Rows: rows})
		}
		if rowRange.Rows > 0 {
			marked = append(marked, rowRange)
		}
	}
	slices.Reverse(marked)
	return marked, losesRows
}

func (p *partPlan) planMerges(groups [][]*ledger.Part) {
	for _, group := range groups {
		merged := p.addPart(group[0].Partition(), group[0].Sequence)
		merged.reencode = !p.format.Output.Untyped
		for _, part := range group {
			p.removePart(part)
			merged.inputs = append(merged.inputs, p.before.newPartInput(part, part.RowRanges))
		}
	}
}

func (p *partPlan) addPart(partitionPath string, sequence ledger.Sequence) *partSpec {
	part := &partSpec{
		name: p.format.formatPartName(partitionPath, sequence, p.entry.Commit), sequence: sequence,
		fields: p.format.StoredFields(p.fields, partitionPath),
	}
	p.parts = append(p.parts, part)
	return part
}

func (s *Snapshot) newPartInput(part *ledger.Part, rowRanges []ledger.RowRange) partInput {
	return partInput{
		open: func(ctx context.Context) (*storage.Blob, error) { return s.Store.Open(ctx, part.Name) },
		size: part.Size, fields: s.PartFields(part), rowRanges: rowRanges, part: part,
	}
}

// planSegments gives each large segment a part, and concatenates adjacent small ones.
func (p *partPlan) planSegments(segments []Segment) {
	openParts := map[string]*partSpec{}
	sequence := ledger.Sequence{Commit: p.entry.Commit}
	for _, segment := range segments {
		if len(filterKeptRanges(segment.RowRanges)) == 0 {
			continue
		}
		for i := range segment.RowRanges {
			segment.RowRanges[i].Commit = cmp.Or(segment.RowRanges[i].Commit, p.entry.Commit)
		}
		in := p.format.newSegmentInput(segment)
		standalone := in.spool != nil && in.size >= standaloneSize
		part := openParts[segment.Partition]
		if part == nil || standalone || part.size+in.size > partSize || len(part.inputs) == maxConcatenatedFiles {
			part = p.addPart(segment.Partition, sequence)
			openParts[segment.Partition] = part
			sequence.Index++
		}
		part.inputs = append(part.inputs, in)
		part.size += in.size
		overhead := int64(len(part.inputs)*len(part.fields)) * chunkOverhead
		part.reencode = p.format.Output.ConcatenateFillsNulls && len(part.inputs) > 1 && overhead > max(part.size/2, minReencodedOverhead)
		if standalone {
			delete(openParts, segment.Partition)
		}
	}
}

func (f *Format) newSegmentInput(segment Segment) partInput {
	return partInput{
		open: segment.Data.Open, size: segment.Data.Size(), spool: segment.Data.AsSpool(),
		fields: f.StoredFields(segment.Fields, segment.Partition), rowRanges: segment.RowRanges,
	}
}

// ensureSchemaPart keeps exactly one empty part in a table that has columns and no rows.
func (p *partPlan) ensureSchemaPart() {
	old := p.before.State.Parts
	if len(p.parts) > 0 && len(old) == 1 && len(old[0].RowRanges) == 0 && len(p.entry.RemoveParts) == 0 {
		p.removePart(old[0])
	}
	if len(p.parts) == 0 && len(p.entry.RemoveParts) == len(old) && len(p.fields) > 0 {
		p.addPart("", ledger.Sequence{Commit: p.entry.Commit})
	}
}
