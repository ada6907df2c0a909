package parser

import (
	"fmt"
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/deletion"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/transform"
	"github.com/millrace-io/millrace/pkg/messages"
)

// matcherCache compiles the plan's delete filters on first use.
type matcherCache struct {
	filters  []messages.DeleteFilter
	matchers map[int64]*deletion.Matcher
}

func (c *matcherCache) get(id int64) (matcher *deletion.Matcher, err error) {
	if matcher = c.matchers[id]; matcher != nil {
		return matcher, nil
	}
	index := slices.IndexFunc(c.filters, func(filter messages.DeleteFilter) bool { return filter.ID == id })
	if index < 0 {
		return nil, fmt.Errorf("the table has no delete filter %d", id)
	}
	if matcher, err = deletion.NewMatcher(&c.filters[index]); err != nil {
		return nil, fmt.Errorf("delete filter %d: %w", id, err)
	}
	if c.matchers == nil {
		c.matchers = map[int64]*deletion.Matcher{}
	}
	c.matchers[id] = matcher
	return matcher, nil
}

// scopedMatcher is a filter that applies to a file's leading records.
type scopedMatcher struct {
	*deletion.Matcher
	records      int64
	unmatched    bool // see messages.FilterScope
	matchCount   int
	absentColumn string
}

// deletedRowDropper removes the deleted records from the batches of one file.
type deletedRowDropper struct {
	leadingRecords int64
	scopes         []*scopedMatcher
	// position is the ordinal of the current batch's first record.
	position int64

	marks         []bool
	before, after keptRows // the transform
}

// keptRows has the buffers for a batch without its deleted rows.
type keptRows struct {
	indices []int32
	subset  transform.Subset
}

func newDeletedRowsError(cause error) error {
	return fmt.Errorf("cannot identify its deleted rows, which must not return: %w", cause)
}

func newDeletedRowDropper(deleted messages.DeletedRows, matchers *matcherCache, file *transform.File) (*deletedRowDropper, error) {
	d := &deletedRowDropper{leadingRecords: deleted.Records}
	for _, scope := range deleted.Filters {
		matcher, err := matchers.get(scope.ID)
		if err == nil && matcher.Filter.AfterTransform && !file.Masked {
			err = fmt.Errorf("delete filter %d tests the output of a Go transform, which this pipeline lacks", scope.ID)
		}
		if err == nil {
			err = matcher.Begin(*file, scope)
		}
		if err != nil {
			return nil, newDeletedRowsError(err)
		}
		d.scopes = append(d.scopes, &scopedMatcher{Matcher: matcher, records: scope.Records, unmatched: scope.Unmatched})
	}
	return d, nil
}

// splitAtScopes returns an Emit that passes batches to emit, divided so that each is
// entirely inside or outside of every scope.
func (d *deletedRowDropper) splitAtScopes(emit format.Emit) format.Emit {
	boundaries := []int64{d.leadingRecords}
	for _, scope := range d.scopes {
		boundaries = append(boundaries, scope.records)
	}
	slices.Sort(boundaries)
	return func(in *batch.Batch) error {
		end := d.position + int64(in.Rows+len(in.Rejects))
		for _, boundary := range boundaries {
			if boundary <= d.position || boundary >= end {
				continue
			}
			head, tail := splitRecords(in, boundary-d.position)
			if err := emit(head); err != nil {
				return err
			}
			d.position, in = boundary, tail
		}
		err := emit(in)
		d.position = end
		return err
	}
}

// splitRecords divides in after count records.
func splitRecords(in *batch.Batch, count int64) (head, tail *batch.Batch) {
	row, reject := countLeadingRecords(in, count)
	indices := make([]int32, in.Rows)
	for i := range indices {
		indices[i] = int32(i)
	}
	return new(transform.Subset).Take(in, indices[:row], in.Rejects[:reject]), new(transform.Subset).Take(in, indices[row:], in.Rejects[reject:])
}

// dropsBatch reports whether all records of the current batch are deleted. d may be nil.
func (d *deletedRowDropper) dropsBatch() bool { return d != nil && d.position < d.leadingRecords }

// dropRows returns the current batch, or the transform's output for it, without the
// rows that a filter matches, and their number. d may be nil.
func (d *deletedRowDropper) dropRows(in *batch.Batch, afterTransform bool) (out *batch.Batch, dropped int64, err error) {
	if d == nil || in.Rows == 0 {
		return in, 0, nil
	}
	d.marks = batch.Resize(d.marks, in.Rows)
	clear(d.marks)
	for _, scope := range d.scopes {
		if d.position >= scope.records || scope.Filter.AfterTransform != afterTransform {
			continue
		}
		count, err := scope.MarkMatches(in, d.marks)
		if err != nil {
			return nil, 0, newDeletedRowsError(err)
		}
		scope.matchCount += count
		scope.absentColumn = scope.FindAbsentColumn()
	}
	kept := &d.before
	if afterTransform {
		kept = &d.after
	}
	kept.indices = kept.indices[:0]
	for row, isDeleted := range d.marks {
		if !isDeleted {
			kept.indices = append(kept.indices, int32(row))
		}
	}
	if len(kept.indices) == in.Rows {
		return in, 0, nil
	}
	return kept.subset.Take(in, kept.indices, in.Rejects), int64(in.Rows - len(kept.indices)), nil
}

// redactRejects keeps values that were purged from returning in the current batch's rejects. d may be nil.
func (d *deletedRowDropper) redactRejects(rejects []batch.Reject) {
	if d == nil || !slices.ContainsFunc(d.scopes, func(scope *scopedMatcher) bool { return d.position < scope.records && scope.Filter.RedactRejects }) {
		return
	}
	for i := range rejects {
		transform.StripValues(&rejects[i])
	}
}

// checkColumns fails if a filter that has deleted rows of this content now matches none, and
// lacks a column. An absent column alone is no error: it was null in the table. d may be nil.
func (d *deletedRowDropper) checkColumns() error {
	if d == nil {
		return nil
	}
	for _, scope := range d.scopes {
		hasDeletedRows := !scope.unmatched && !scope.Filter.RedactRejects && d.leadingRecords == 0
		if hasDeletedRows && scope.matchCount == 0 && scope.absentColumn != "" {
			return newDeletedRowsError(fmt.Errorf("it no longer has the column %q: restore the read options, the glob or the transform that gave it", scope.absentColumn))
		}
	}
	return nil
}
