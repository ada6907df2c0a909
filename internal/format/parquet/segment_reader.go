package parquet

import (
	"math"
	"os"

	"github.com/parquet-go/bitpack/unsafecast"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
)

// segmentReader is a chunkReader's position in a spool.
type segmentReader struct {
	file       *os.File
	offset     int64 // of the body that header describes
	header     segmentHeader
	spareBytes int
}

// loadSegment makes the next segment the current page, and reports whether there is one. One
// read fetches the segment and the header of its successor.
func (r *chunkReader) loadSegment() (bool, error) {
	header := r.segments.header
	if header.entries == 0 {
		return false, nil
	}
	size := int(8*header.values + header.repetitions + header.definitions + header.dataBytes)
	if r.resizeBuffer(&r.pageBytes, size+segmentHeaderBytes, r.segments.spareBytes) != nil {
		return false, errRecordTooLarge // Only single values make segments large.
	}
	if err := readAt(r.segments.file, r.pageBytes, r.segments.offset); err != nil {
		return false, sourceError{err}
	}
	r.segments.offset += int64(len(r.pageBytes))
	copy(r.segments.header.asBytes(), r.pageBytes[size:])

	words, rest := r.pageBytes[:8*header.values], r.pageBytes[8*header.values:size]
	r.currentPage = currentPage{mode: decodedPage, remaining: int(header.entries)}
	r.repetitions, rest = newByteLevelReader(rest[:header.repetitions], r.leaf.repetition), rest[header.repetitions:]
	r.definitions, rest = newByteLevelReader(rest[:header.definitions], r.leaf.definition), rest[header.definitions:]
	switch {
	case r.leaf.UsesSpans():
		r.values = batch.Column{Spans: unsafecast.Slice[batch.Span](words), Data: rest}
	case r.leaf.Kind == schema.Float:
		r.values.Floats = unsafecast.Slice[float64](words)
	default:
		r.values.Ints = unsafecast.Slice[int64](words)
	}
	r.width = valueWidth{average: 8 + len(rest)/r.remaining}
	return true, nil
}

// newByteLevelReader reads levels of one byte each, or repeats maxLevel if levels is empty.
func newByteLevelReader(levels []byte, maxLevel int32) hybridReader {
	if len(levels) == 0 {
		return hybridReader{runLength: math.MaxInt32, value: maxLevel}
	}
	return hybridReader{data: levels, bitWidth: 8, packedGroups: (len(levels) + 7) / 8}
}
