package parquet

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/segmentio/encoding/json"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/format/tempfile"
	"github.com/millrace-io/millrace/internal/schema"
)

const (
	maxBatchRows = 4096
	// batchBytes keeps a batch in the L2 cache.
	batchBytes = 512 << 10
	// minBatchRows amortizes the per-column overhead of a wide table, subject to maxBatchBytes.
	minBatchRows  = 256
	maxBatchBytes = 8 << 20
	// entriesPerRow is the average list length up to which a batch keeps its row count.
	entriesPerRow = 4
	// maxIdleBytes limits the column buffers that are kept between files.
	maxIdleBytes = 48 << 20
)

var errRowCount = errors.New("row count differs from that of the row group")

// groupReader turns row groups into batches.
type groupReader struct {
	state           decoderState
	sharedWindow    window
	chunks          []chunkReader // one per leaf
	projectedLeaves []int         // leaf indices of the projected columns
	flat            []flatReader
	nested          nestedReader
	// flatIndices and nestedIndices are the batch column indices of the readers.
	flatIndices, nestedIndices []int

	batch batch.Batch
	file  *io.SectionReader
	// readAheadEnd is the file offset at which read-ahead stops.
	readAheadEnd   int64
	decodedEnd     int64
	spoolThreshold float64
	emittedRows    int64 // before the batch
	emitFailed     bool
	limits         readLimits
}

// open prepares to read the columns that projection selects, or all columns if it is nil.
func (g *groupReader) open(file *io.SectionReader, footer *footer, s *fileSchema, projection []bool, limits readLimits) {
	if len(s.leaves) != len(g.chunks) {
		g.chunks, g.flat, g.state.budget.used = make([]chunkReader, len(s.leaves)), nil, 0
	}
	g.state.budget.limit = maxGroupMemory
	g.emitFailed = false
	g.limits = limits
	g.file, g.emittedRows, g.readAheadEnd, g.decodedEnd = file, 0, file.Size(), 0
	if g.spoolThreshold = defaultSpoolThreshold; footer.isMillrace {
		g.spoolThreshold = math.Inf(1) // Output limits the total page size of all columns.
	}
	tail := footer.tail[max(len(footer.tail)-tailBytes, 0):]
	g.sharedWindow = window{resizePadded(g.sharedWindow.data, len(tail)), file.Size() - int64(len(tail))}
	copy(g.sharedWindow.data, tail)
	g.projectedLeaves, g.flat, g.flatIndices, g.nestedIndices = g.projectedLeaves[:0], g.flat[:0], g.flatIndices[:0], g.nestedIndices[:0]
	g.nested = nestedReader{maxRecordBytes: limits.record}
	var fields []schema.Field
	for i, column := range s.nodes {
		if projection != nil && !projection[i] {
			g.readAheadEnd = 0
			continue
		}
		for leaf := column.firstLeaf; leaf < column.endLeaf; leaf++ {
			chunk := &g.chunks[leaf]
			chunk.decoderState, chunk.leaf, chunk.source.file = &g.state, &s.leaves[leaf], file
			g.projectedLeaves = append(g.projectedLeaves, leaf)
		}
		if column.kind == scalarNode {
			g.flat, g.flatIndices = batch.Resize(g.flat, len(g.flat)+1), append(g.flatIndices, len(fields))
			g.flat[len(g.flat)-1].chunkReader = &g.chunks[column.firstLeaf]
		} else {
			g.nested.addColumn(column, g.chunks)
			g.nestedIndices = append(g.nestedIndices, len(fields))
		}
		fields = append(fields, s.fields[i])
	}
	if !schema.EqualFields(g.batch.Fields, fields) {
		g.batch.Fields = fields
	}
	g.batch = batch.Batch{Fields: g.batch.Fields, Columns: make([]batch.Column, len(fields))}
}

// close frees the buffers if they are too large to keep for the next file.
func (g *groupReader) close() {
	if g.state.budget.used > maxIdleBytes {
		g.releaseChunks()
	}
	g.nested = nestedReader{}
	clear(g.batch.Columns)
}

// releaseChunks frees the buffers of all column readers, and resets their positions.
func (g *groupReader) releaseChunks() {
	for i := range g.chunks {
		if g.chunks[i].decoderState != nil {
			g.chunks[i].release()
		}
	}
	g.nested.reset()
	clear(g.batch.Columns)
}

// readGroup emits the rows of a row group. The footer's sizes only predict whether its pages fit
// in memory, so a row group that exceeds the budget is read again through a spool.
func (g *groupReader) readGroup(group *rowGroup, emit format.Emit) error {
	if group.NumRows == 0 {
		return nil
	}
	firstRow := g.emittedRows
	needsSpool, segmentRows := g.planSpool(group)
	if !needsSpool {
		if err := g.startChunks(group); err != nil {
			return err
		}
		if err := g.emitRows(firstRow, group.NumRows, emit); !errors.Is(err, errMemoryLimit) || g.emitFailed {
			return err
		}
	}
	g.releaseChunks()
	defer g.releaseChunks()
	if err := g.startChunks(group); err != nil {
		return err
	}
	return tempfile.With(func(file *os.File) error {
		if err := g.spoolChunks(file, group.NumRows, firstRow, segmentRows); err != nil {
			return err
		}
		return g.emitRows(firstRow, group.NumRows, emit)
	})
}

// emitRows reads rowCount rows, which follow firstRow rows of earlier row groups, from the
// started chunks. It skips the rows that have already been emitted.
func (g *groupReader) emitRows(firstRow, rowCount int64, emit format.Emit) error {
	for skipped := firstRow; skipped < g.emittedRows; skipped += int64(g.batch.Rows) {
		if err := g.fillBatch(int(min(g.emittedRows-skipped, maxBatchRows))); err != nil {
			return err
		}
	}
	for remaining := rowCount - (g.emittedRows - firstRow); remaining > 0; remaining -= int64(g.batch.Rows) {
		if err := g.fillBatch(int(min(remaining, maxBatchRows))); err != nil {
			return err
		}
		if row := findOversizedRow(&g.batch, g.limits.record); row >= 0 {
			return newRecordSizeError(g.Line(row))
		}
		if err := emit(&g.batch); err != nil {
			g.emitFailed = true
			return err
		}
		g.emittedRows += int64(g.batch.Rows)
	}
	return g.checkExhausted()
}

// startChunks reads a small row group in one request. For a large one, it divides maxWindowBytes
// among the chunks in proportion to their size.
func (g *groupReader) startChunks(group *rowGroup) error {
	start, end, total := g.file.Size(), int64(0), int64(0)
	for _, leaf := range g.projectedLeaves {
		chunk := &g.chunks[leaf]
		if err := chunk.start(&group.Columns[leaf].MetaData); err != nil {
			return wrapColumnError(chunk, err)
		}
		start, end = min(start, chunk.source.offset), max(end, chunk.source.end)
		total += chunk.source.end - chunk.source.offset
	}
	if total > max(end-start, 0) {
		return newCorruptionError("column chunks overlap")
	}
	// Decoding modifies the window in place, so bytes that were decoded must be read again.
	if start < g.decodedEnd {
		g.sharedWindow.data = g.sharedWindow.data[:0]
	}
	g.decodedEnd = max(g.decodedEnd, end)
	_, usesSharedWindow := g.sharedWindow.getRange(start, end)
	if !usesSharedWindow && total > 0 && end-start <= min(maxWindowBytes, 2*total+tailBytes) {
		if err := g.sharedWindow.loadRange(g.file, start, max(end, min(start+readAheadBytes, g.readAheadEnd))); err != nil {
			return err
		}
		usesSharedWindow = true
	}
	for _, leaf := range g.projectedLeaves {
		source := &g.chunks[leaf].source
		if usesSharedWindow {
			source.window, source.privateWindow = &g.sharedWindow, window{}
		} else {
			fraction := float64(source.end-source.offset) / float64(max(total, 1))
			source.window, source.windowSize = &source.privateWindow, max(int64(fraction*maxWindowBytes), minWindowBytes)
			g.sharedWindow = window{}
		}
	}
	return nil
}

// fillBatch reads up to limit rows. It stops at the first page boundary of any leaf, so that values
// need not be copied.
func (g *groupReader) fillBatch(limit int) error {
	var width valueWidth
	for _, leaf := range g.projectedLeaves {
		chunk := &g.chunks[leaf]
		if more, err := chunk.advance(); !more {
			return wrapColumnError(chunk, cmp.Or(err, errRowCount))
		}
		limit = min(limit, chunk.remaining)
		width.average += chunk.width.average
		width.maximum += max(chunk.width.maximum, chunk.width.average) + itemBytes*chunk.leaf.depth
	}
	cachedRows, maxEntries := max(batchBytes/(width.average+1), minBatchRows), max(maxBatchBytes/(width.maximum+1), 1)
	rows, err := g.nested.countRows(min(limit, cachedRows, maxEntries), min(entriesPerRow*cachedRows, maxEntries))
	if err != nil {
		return err
	}
	if err := g.nested.read(rows); errors.Is(err, errRecordTooLarge) {
		return newRecordSizeError(g.Line(0))
	} else if err != nil {
		return err
	}
	for i, columnIndex := range g.nestedIndices {
		g.batch.Columns[columnIndex] = g.nested.columns[i]
	}
	for i, columnIndex := range g.flatIndices {
		if err := g.flat[i].read(&g.batch.Columns[columnIndex], rows); err != nil {
			return wrapColumnError(g.flat[i].chunkReader, err)
		}
	}
	g.batch.Rows = rows
	return nil
}

// checkExhausted returns an error if a column has more values than the row group has rows.
func (g *groupReader) checkExhausted() error {
	for _, leaf := range g.projectedLeaves {
		if more, err := g.chunks[leaf].advance(); more || err != nil {
			return wrapColumnError(&g.chunks[leaf], cmp.Or(err, errRowCount))
		}
	}
	return nil
}

// wrapColumnError adds the column name to err. Corruption errors are not wrapped, so that a
// codec's io.ErrUnexpectedEOF is not mistaken for a dropped connection.
func wrapColumnError(chunk *chunkReader, err error) error {
	if _, is := errors.AsType[sourceError](err); is {
		return err
	}
	if _, is := errors.AsType[*format.LineError](err); is {
		return err
	}
	if _, is := errors.AsType[unsupportedError](err); is {
		return fmt.Errorf("column %q: %w", chunk.leaf.columnName, err)
	}
	return newCorruptionError("column %q: %s", chunk.leaf.columnName, err.Error())
}

// Line is the row's number among the records read.
func (g *groupReader) Line(row int) int64 { return g.emittedRows + int64(row) + 1 }

// Raw is the row as a JSON object.
func (g *groupReader) Raw(row int) string {
	text := []byte{'{'}
	for i, field := range g.batch.Fields {
		if i > 0 {
			text = append(text, ',')
		}
		text = g.batch.Columns[i].AppendJSON(append(json.AppendEscape(text, field.Name, 0), ':'), field.Type, row)
	}
	return string(append(text, '}'))
}
