package table

import (
	"math/bits"
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

// RowSet is a bitmap of one part's rows.
type RowSet []uint64

// NewRowSet returns an empty set for part.
func NewRowSet(part *ledger.Part) RowSet { return make(RowSet, part.RowCount()/64+1) }

// Add adds the row with this index.
func (s RowSet) Add(row int64) { s[row>>6] |= 1 << (row & 63) }

// Contains reports whether s has the row with this index.
func (s RowSet) Contains(row int64) bool { return row>>6 < int64(len(s)) && s[row>>6]>>(row&63)&1 != 0 }

// CountInRanges returns how many rows of each of the part's rowRanges are in s.
// A nil RowSet has all rows.
func (s RowSet) CountInRanges(rowRanges []ledger.RowRange) []int64 {
	counts := make([]int64, len(rowRanges))
	var row int64
	for i, rowRange := range rowRanges {
		if s == nil {
			counts[i] = rowRange.Rows
			continue
		}
		for end := row + rowRange.Rows; row < end; {
			width := min(end-row, 64-row&63)
			counts[i] += int64(bits.OnesCount64(s[row>>6] >> (row & 63) << (64 - width)))
			row += width
		}
	}
	return counts
}

// subtractFrom returns the part's rowRanges without the rows of s.
func (s RowSet) subtractFrom(rowRanges []ledger.RowRange) []ledger.RowRange {
	remaining := slices.Clone(rowRanges)
	for i, count := range s.CountInRanges(rowRanges) {
		remaining[i].Rows -= count
	}
	return filterKeptRanges(remaining)
}

// rowDropper removes the deleted rows from the successive batches of a part.
type rowDropper struct {
	deleted     RowSet // nil for none
	position    int64
	keptIndices []int32
	kept        batch.Batch
}

func (d *rowDropper) dropRows(rows *batch.Batch) *batch.Batch {
	if d.deleted == nil {
		return rows
	}
	d.keptIndices = d.keptIndices[:0]
	for row := range int32(rows.Rows) {
		if !d.deleted.Contains(d.position + int64(row)) {
			d.keptIndices = append(d.keptIndices, row)
		}
	}
	if d.position += int64(rows.Rows); len(d.keptIndices) == rows.Rows {
		return rows
	}
	d.kept.Take(rows, d.keptIndices)
	return &d.kept
}
