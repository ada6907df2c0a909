package partition

import (
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
)

const (
	slabSize = 1 << 20
	// A group's pages grow with it, so that many small groups waste little.
	minPageSize, maxPageSize = 1 << 10, 64 << 10
	// A batch is emitted once it has this many bytes or rows.
	batchBytes   = 192 << 10
	batchRows    = 4096
	rowRangeSize = 16
)

// RowRange is a sequence of consecutive rows from one source.
type RowRange struct{ Source, Rows int }

// Buffer holds copies of rows, and emits them group by group. It is not safe for
// concurrent use.
//
// Rows are packed row-wise into their group's pages, so shuffled input costs one cache
// miss per row. A columnar layout would cost one per cell.
type Buffer struct {
	aligner *batch.Aligner
	codec   rowCodec
	budget  int
	size    int
	groups  []group

	slabs     [][]byte
	slabsUsed int
	free      []byte // the rest of the slab in use

	data   []byte
	ranges []RowRange
}

type group struct {
	open   page
	source int // of the last range
	rows   int // in the last range, which is not yet in ranges
	bytes  int // in pages
	pages  []page
	ranges []RowRange
}

type page struct {
	data []byte
	rows int
}

// NewBuffer returns a Buffer that stores the given fields, such as those from
// Scheme.StoredFields, and is full at budget bytes. It allocates memory on demand.
func NewBuffer(fields []schema.Field, budget int) *Buffer {
	return &Buffer{aligner: batch.NewAligner(fields), codec: newRowCodec(fields), budget: budget}
}

// IsFull reports whether the budget is reached. Add accepts a batch even then.
func (buf *Buffer) IsFull() bool { return buf.size >= buf.budget }

// Size is the bytes in use. It is 0 if there are no rows.
func (buf *Buffer) Size() int { return buf.size }

// Add copies rows, given each one's group. b may have more columns than the
// buffer keeps.
func (buf *Buffer) Add(b *batch.Batch, groups []int32, source int) {
	if b.Rows == 0 {
		return
	}
	if needed := int(slices.Max(groups)) + 1; needed > len(buf.groups) {
		buf.groups = batch.Resize(buf.groups, needed)
	}
	for row, maxSize := range buf.codec.load(buf.aligner.Align(b)) {
		g := &buf.groups[groups[row]]
		if cap(g.open.data)-len(g.open.data) < maxSize {
			buf.allocatePage(g, maxSize)
		}
		if g.source != source {
			g.endRange()
			g.source = source
			buf.size += rowRangeSize
		}
		g.open.data = g.open.data[:buf.codec.pack(g.open.data[:cap(g.open.data)], len(g.open.data), row)]
		g.open.rows++
		g.rows++
	}
}

func (g *group) endRange() {
	if g.rows > 0 {
		g.ranges = append(g.ranges, RowRange{g.source, g.rows})
		g.rows = 0
	}
}

func (g *group) endPage() {
	if g.open.rows > 0 {
		g.pages = append(g.pages, g.open)
		g.bytes += len(g.open.data)
		g.open = page{}
	}
}

func (buf *Buffer) allocatePage(g *group, minSize int) {
	g.endPage()
	size := max(min(g.bytes/8, maxPageSize), minPageSize, minSize)
	buf.size += size
	if size > maxPageSize {
		g.open.data = make([]byte, 0, size)
		return
	}
	if len(buf.free) < size {
		if buf.slabsUsed == len(buf.slabs) {
			buf.slabs = append(buf.slabs, make([]byte, slabSize))
		}
		buf.size += len(buf.free)
		buf.free = buf.slabs[buf.slabsUsed]
		buf.slabsUsed++
	}
	g.open.data = buf.free[:0:size]
	buf.free = buf.free[size:]
}

// Drain emits the groups in ascending order, each in one or more batches with its rows
// in insertion order, and leaves the buffer empty even after an error. A batch and its
// ranges are valid only during the call.
func (buf *Buffer) Drain(emit func(group int32, b *batch.Batch, ranges []RowRange) error) error {
	defer buf.Reset()
	for id := range buf.groups {
		g := &buf.groups[id]
		g.endRange()
		g.endPage()
		ranges := g.ranges
		rows := 0
		buf.data = buf.data[:0]
		for i, page := range g.pages {
			buf.data = append(buf.data, page.data...)
			rows += page.rows
			if len(buf.data) < batchBytes && rows < batchRows && i < len(g.pages)-1 {
				continue
			}
			buf.data = slices.Grow(buf.data, batch.Padding)
			ranges = buf.splitRanges(ranges, rows)
			if err := emit(int32(id), buf.codec.unpack(buf.data, rows), buf.ranges); err != nil {
				return err
			}
			buf.data = buf.data[:0]
			rows = 0
		}
	}
	return nil
}

// splitRanges moves the first rows of ranges to buf.ranges, and returns the rest.
func (buf *Buffer) splitRanges(ranges []RowRange, rows int) (rest []RowRange) {
	buf.ranges = buf.ranges[:0]
	for rows > 0 {
		count := min(rows, ranges[0].Rows)
		buf.ranges = append(buf.ranges, RowRange{ranges[0].Source, count})
		rows -= count
		if ranges[0].Rows -= count; ranges[0].Rows == 0 {
			ranges = ranges[1:]
		}
	}
	return ranges
}

// Reset drops every row, and keeps the memory.
func (buf *Buffer) Reset() {
	clear(buf.groups)
	buf.groups = buf.groups[:0]
	buf.size = 0
	buf.slabsUsed = 0
	buf.free = nil
}
