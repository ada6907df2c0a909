package parquet

import (
	"bufio"
	"bytes"
	"cmp"
	"os"
	"unsafe"

	"github.com/parquet-go/bitpack/unsafecast"

	"github.com/millrace-io/millrace/internal/batch"
)

const (
	// typicalPageBytes is the usual size of a page plus a dictionary in files of other writers.
	typicalPageBytes = 3 << 19
	// defaultSpoolThreshold is the estimated size of all columns' pages above which a row group
	// is spooled without first trying to read it in memory.
	defaultSpoolThreshold = 32 << 20
	// maxPlannedSpoolBytes is the estimated decoded size above which a row group is spooled only
	// after it has exceeded maxGroupMemory.
	maxPlannedSpoolBytes = 2 << 30
	maxSpoolBytes        = 8 << 30
	spoolBatchBytes      = 2 << 20
	minSegmentRows       = 64
	// minTrackedRowBytes limits spool.rowSizes to maxSpoolBytes/minTrackedRowBytes entries.
	minTrackedRowBytes = 64 << 10

	errSpoolTooLarge = unsupportedError("a row group needs a temporary copy over the limit of 8 GiB: write the file with smaller row groups")
)

// spool handles a row group whose columns' pages do not fit in memory together. It decodes one
// leaf at a time into small segments on disk, which the column readers then read in place of
// pages. A segment exceeds maxSegmentBytes only if it has a single entry, so the current segments of
// all leaves total about maxBatchBytes plus one record.
type spool struct {
	writer *bufio.Writer
	size   int64

	segmentRows, maxSegmentBytes int

	maxRecordBytes int
	rowCount       int64
	emittedRows    int64 // before the row group
	// rowSizes sums the large values of each row over the leaves written so far, to reject an
	// oversized record before the other leaves are decompressed.
	rowSizes map[int64]int

	// The leaf being written.
	leaf          *leaf
	row           int64
	rowSize       int
	segmentEndRow int64

	// The segment being written.
	values                   batch.Column
	repetitions, definitions []byte
}

// segmentHeader precedes a segment: 8 bytes per non-null value, the repetition levels, the
// definition levels, and the data of the spans. Levels take a byte each, and are omitted if all
// equal the leaf's maximum. A header with no entries ends a leaf.
type segmentHeader struct{ entries, values, repetitions, definitions, dataBytes uint32 }

const (
	segmentHeaderBytes = 20
	segmentEntryBytes  = 10 // a value and two levels
)

func (h *segmentHeader) asBytes() []byte {
	return (*[segmentHeaderBytes]byte)(unsafe.Pointer(h))[:]
}

// planSpool estimates from the footer whether a row group needs a spool, and how many rows a
// segment should have.
func (g *groupReader) planSpool(group *rowGroup) (isNeeded bool, segmentRows int) {
	var pageBytes, decodedBytes float64
	for _, leaf := range g.projectedLeaves {
		size := float64(max(group.Columns[leaf].MetaData.TotalUncompressedSize, 0))
		pageBytes += min(size, typicalPageBytes)
		decodedBytes += max(size, 8*float64(group.NumRows))
	}
	segmentRows = int(min(max(spoolBatchBytes*float64(group.NumRows)/max(decodedBytes, 1), minSegmentRows), maxBatchRows))
	return pageBytes > g.spoolThreshold && decodedBytes <= maxPlannedSpoolBytes, segmentRows
}

// spoolChunks copies the started chunks to file, and makes their readers read from there.
// emittedRows is the number of rows before the row group.
func (g *groupReader) spoolChunks(file *os.File, rowCount, emittedRows int64, segmentRows int) error {
	s := spool{
		writer: bufio.NewWriterSize(file, copyBufferBytes), rowSizes: map[int64]int{},
		segmentRows: segmentRows, maxSegmentBytes: maxBatchBytes/len(g.projectedLeaves) + segmentEntryBytes*segmentRows,
		maxRecordBytes: g.limits.record, rowCount: rowCount, emittedRows: emittedRows,
	}
	g.state.budget.limit = g.limits.column
	defer func() { g.state.budget.limit = maxGroupMemory }()
	var pageBytes, dictionaryBytes, windowBytes []byte // passed from leaf to leaf
	for _, leaf := range g.projectedLeaves {
		chunk := &g.chunks[leaf]
		chunk.pageBytes, chunk.dictionaryBytes, chunk.source.privateWindow.data = pageBytes, dictionaryBytes, windowBytes
		chunk.source.windowSize = readAheadBytes
		offset := s.size
		if err := s.writeLeaf(chunk); err != nil {
			return wrapColumnError(chunk, err)
		}
		pageBytes, dictionaryBytes = keepIfSmall(chunk.pageBytes), keepIfSmall(chunk.dictionaryBytes)
		windowBytes = keepIfSmall(chunk.source.privateWindow.data)
		chunk.release()
		chunk.segments = &segmentReader{file: file, offset: offset + segmentHeaderBytes, spareBytes: s.maxSegmentBytes}
	}
	if err := s.writer.Flush(); err != nil {
		return err
	}
	for _, leaf := range g.projectedLeaves {
		segments := g.chunks[leaf].segments
		if err := readAt(file, segments.header.asBytes(), segments.offset-segmentHeaderBytes); err != nil {
			return err
		}
	}
	return nil
}

func keepIfSmall(buffer []byte) []byte {
	if cap(buffer) > maxSpareBytes {
		return nil
	}
	return buffer[:0]
}

func (s *spool) writeLeaf(chunk *chunkReader) error {
	s.leaf, s.row, s.rowSize, s.segmentEndRow = chunk.leaf, -1, 0, 0
	reader := leafReader{chunkReader: chunk}
	for {
		if more, err := reader.advance(); err != nil {
			return err
		} else if !more {
			break
		}
		if err := s.copyBlock(&reader); err != nil {
			return err
		}
		if s.row >= s.rowCount {
			return errRowCount
		}
	}
	if s.row+1 != s.rowCount {
		return errRowCount
	}
	if err := s.finishRow(); err != nil {
		return err
	}
	return cmp.Or(s.flushSegment(), s.write(new(segmentHeader).asBytes()))
}

// copyBlock appends a block that either continues the current row, or starts rows of one segment.
func (s *spool) copyBlock(reader *leafReader) error {
	count, err := reader.countRowEntries(s.segmentRows)
	if err != nil {
		return err
	}
	if err := reader.readBlock(cmp.Or(count, s.segmentRows-int(s.row+1)%s.segmentRows)); err != nil {
		return err
	}
	if s.leaf.UsesSpans() {
		return s.appendByteArrays(&reader.block)
	}
	return s.appendNumbers(&reader.block)
}

func (s *spool) appendNumbers(entries *entryBlock) error {
	if entries.repetitions[0] == 0 {
		if err := s.startRow(); err != nil {
			return err
		}
	}
	if err := s.reserveSegment(segmentEntryBytes * len(entries.definitions)); err != nil {
		return err
	}
	s.values.Ints, s.values.Floats = append(s.values.Ints, entries.values.Ints...), append(s.values.Floats, entries.values.Floats...)
	s.definitions = appendLevelBytes(s.definitions, entries.definitions)
	if s.leaf.repetition == 0 {
		s.row += int64(len(entries.definitions) - 1)
		return nil
	}
	s.repetitions = appendLevelBytes(s.repetitions, entries.repetitions)
	// A row that starts and ends within the block is below minTrackedRowBytes.
	added := s.repetitions[len(s.repetitions)-len(entries.repetitions):]
	s.row += int64(bytes.Count(added[1:], []byte{0}))
	if s.rowSize += itemBytes * (len(added) - 1 - bytes.LastIndexByte(added, 0)); s.rowSize > s.maxRecordBytes {
		return s.finishRow()
	}
	return nil
}

func appendLevelBytes(dst []byte, levels []int32) []byte {
	dst = batch.Resize(dst, len(dst)+len(levels))
	added := dst[len(dst)-len(levels):][:len(levels)]
	for i, level := range levels {
		added[i] = byte(level)
	}
	return dst
}

func (s *spool) appendByteArrays(entries *entryBlock) error {
	valueIndex := 0
	for i, definition := range entries.definitions {
		if entries.repetitions[i] != 0 {
			s.rowSize += itemBytes
		} else if err := s.startRow(); err != nil {
			return err
		}
		isPresent := definition == s.leaf.definition
		var value []byte
		if isPresent {
			value, valueIndex = entries.values.Bytes(valueIndex), valueIndex+1
		}
		if s.rowSize += len(value); s.rowSize > s.maxRecordBytes {
			return s.finishRow()
		}
		if err := s.reserveSegment(len(value)); err != nil {
			return err
		}
		s.definitions = append(s.definitions, byte(definition))
		if s.leaf.repetition > 0 {
			s.repetitions = append(s.repetitions, byte(entries.repetitions[i]))
		}
		if isPresent {
			s.values.AppendBytes(value)
		}
	}
	return nil
}

// reserveSegment starts a new segment unless the current one has space for size more bytes.
func (s *spool) reserveSegment(size int) error {
	if len(s.values.Data)+segmentEntryBytes*len(s.definitions)+size <= s.maxSegmentBytes {
		return nil
	}
	return s.flushSegment()
}

// startRow advances to the next row. Segments end at multiples of segmentRows, so that those of
// all leaves are aligned and batches are large.
func (s *spool) startRow() error {
	if err := s.finishRow(); err != nil {
		return err
	}
	if s.row++; s.row < s.segmentEndRow {
		return nil
	}
	s.segmentEndRow += int64(s.segmentRows)
	return s.flushSegment()
}

// finishRow adds the leaf's share of the current row to rowSizes, and checks the record limit.
func (s *spool) finishRow() error {
	size := s.rowSize
	s.rowSize = 0
	if size < minTrackedRowBytes {
		return nil
	}
	if s.rowSizes[s.row] += size; s.rowSizes[s.row] > s.maxRecordBytes {
		return newRecordSizeError(s.emittedRows + s.row + 1)
	}
	return nil
}

func (s *spool) flushSegment() error {
	entries, values := len(s.definitions), &s.values
	if entries == 0 {
		return nil
	}
	if values.Len() == entries {
		s.definitions = s.definitions[:0]
	}
	header := segmentHeader{
		entries: uint32(entries), values: uint32(values.Len()), dataBytes: uint32(len(values.Data)),
		repetitions: uint32(len(s.repetitions)), definitions: uint32(len(s.definitions)),
	}
	err := s.write(header.asBytes(), unsafecast.Slice[byte](values.Spans), unsafecast.Slice[byte](values.Ints),
		unsafecast.Slice[byte](values.Floats), s.repetitions, s.definitions, values.Data)
	values.Reset()
	s.repetitions, s.definitions = s.repetitions[:0], s.definitions[:0]
	return err
}

func (s *spool) write(buffers ...[]byte) error {
	for _, buffer := range buffers {
		if s.size += int64(len(buffer)); s.size > maxSpoolBytes {
			return errSpoolTooLarge
		}
		if _, err := s.writer.Write(buffer); err != nil {
			return sourceError{err}
		}
	}
	return nil
}
