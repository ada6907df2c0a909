package parquet

import (
	"math"
	"runtime"
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
)

// A decoder reserves memory for pages, dictionaries and read windows before it allocates them.
// If the columns of a row group exceed maxGroupMemory together, it reads them through a spool,
// one at a time, and each has maxColumnMemory.
const (
	maxGroupMemory = 80 << 20
	// maxColumnMemory fits DuckDB's largest pages, which are just over 100 MiB.
	maxColumnMemory = 112 << 20
	// maxSpareBytes is the most unused capacity that a reused buffer may have.
	maxSpareBytes = 8 << 20
	// largeAllocationBytes is the buffer size from which garbage is collected before allocating.
	largeAllocationBytes = 32 << 20

	errMemoryLimit = unsupportedError("a page and its dictionary need more than the limit of 112 MiB to decode: " +
		"write the file with smaller pages or row groups")
	errRecordTooLarge = unsupportedError("a record is over the limit of 16 MiB")
)

// readLimits are the limits that differ between input files and parts.
type readLimits struct {
	footer, record, column int // in bytes
	leafCount              int
}

var (
	inputLimits = readLimits{footer: 64 << 20, record: format.MaxRecordBytes, column: maxColumnMemory, leafCount: format.MaxColumns}
	// partLimits are higher, because committed rows must stay readable, and a transform may have
	// made them larger than any input record.
	partLimits = readLimits{footer: 256 << 20, record: math.MaxInt, column: 1 << 30, leafCount: math.MaxInt}
)

// memoryBudget counts the bytes that the column readers of a decoder have reserved.
type memoryBudget struct{ used, limit int }

// reserve sets the reader's reservation to its current buffers plus extraBytes. It returns
// errMemoryLimit if that exceeds the budget.
func (r *chunkReader) reserve(extraBytes int) error {
	size := extraBytes + cap(r.pageBytes) + cap(r.dictionaryBytes) + cap(r.source.privateWindow.data) +
		r.pageDecoder.getRetainedBytes() + r.dictionaryDecoder.getRetainedBytes()
	r.budget.used += size - r.reservedBytes
	r.reservedBytes = size
	if r.budget.used > r.budget.limit {
		return errMemoryLimit
	}
	return nil
}

// resizeBuffer sets *buffer, which is r.pageBytes or r.dictionaryBytes, to size bytes followed by
// batch.Padding. It reallocates a buffer with more than spareBytes of unused capacity. The
// current page becomes invalid.
func (r *chunkReader) resizeBuffer(buffer *[]byte, size, spareBytes int) error {
	if spare := cap(*buffer) - size - batch.Padding; spare >= 0 && spare <= spareBytes {
		*buffer = (*buffer)[:size]
		return nil
	}
	// Drop every reference to the old buffer, so that it can be collected.
	*buffer = nil
	r.currentPage = currentPage{}
	r.pageDecoder.physical.Data = nil
	if err := r.reserve(getPaddedCapacity(size)); err != nil {
		return err
	}
	if size >= largeAllocationBytes {
		runtime.GC() // Otherwise the heap grows to several large pages between collections.
	}
	*buffer = resizePadded(nil, size)
	return nil
}

// peek is chunkSource.peek, but first reserves the memory by which the window grows.
func (r *chunkReader) peek(n int) ([]byte, error) {
	if growth := r.source.getWindowGrowth(n); growth > 0 {
		if err := r.reserve(growth); err != nil {
			return nil, err
		}
	}
	return r.source.peek(n)
}

// evictDictionary frees the dictionary to make space for a PLAIN page. Writers do not return to
// a dictionary after they have fallen back to PLAIN.
func (r *chunkReader) evictDictionary() {
	r.dictionary, r.dictionaryBytes, r.gathered = nil, nil, batch.Column{}
	r.dictionaryDecoder = valueDecoder{leaf: &r.leaf.leafType, owner: r}
}

// release frees the reader's buffers and its reservation.
func (r *chunkReader) release() {
	r.budget.used -= r.reservedBytes
	*r = chunkReader{decoderState: r.decoderState, leaf: r.leaf, source: chunkSource{file: r.source.file}}
}

// findOversizedRow returns the first row of b whose values exceed maxBytes in total, or -1.
func findOversizedRow(b *batch.Batch, maxBytes int) int {
	upperBound := 0
	for i := range b.Columns {
		if column := &b.Columns[i]; len(column.Children) > 0 {
			upperBound += measureRows(column, 0, b.Rows)
		} else {
			upperBound += len(column.Data)
		}
	}
	if upperBound <= maxBytes {
		return -1
	}
	var rowSizes [maxBatchRows]int
	for i := range b.Columns {
		for row := range b.Columns[i].Spans {
			rowSizes[row] += measureRows(&b.Columns[i], row, row+1)
		}
	}
	return slices.IndexFunc(rowSizes[:b.Rows], func(size int) bool { return size > maxBytes })
}

// measureRows returns the size of the byte arrays and the items in the rows [start, end) of a
// decoded column, whose items are consecutive.
func measureRows(column *batch.Column, start, end int) (size int) {
	if start == end || len(column.Spans) == 0 {
		return 0
	}
	if len(column.Children) == 0 {
		return sumLengths(column.Spans[start:end])
	}
	last := column.Spans[end-1]
	start, end = int(column.Spans[start].Start), int(last.Start+last.Len)
	for i := range column.Children {
		size += itemBytes*(end-start) + measureRows(&column.Children[i], start, end)
	}
	return size
}

// newRecordSizeError reports that the record with the given 1-based number is too large.
func newRecordSizeError(line int64) error {
	return &format.LineError{Line: line, Reason: errRecordTooLarge.Error()}
}
