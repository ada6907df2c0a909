package parquet

import (
	"encoding/binary"
	"errors"
	"io"
	"time"

	"github.com/millrace-io/millrace/internal/schema"
)

const (
	julianDayOfEpoch = 2440588
	nanosPerDay      = int64(24 * time.Hour)

	errInt96Range     = unsupportedError("an INT96 timestamp is outside the years 1677 to 2262")
	errInt96Precision = unsupportedError("INT96 timestamps have both nanoseconds and dates outside the years 1677 to 2262, " +
		"which no 64-bit timestamp holds: write the file with INT64 timestamps")
)

// convertInt96 returns an INT96 timestamp in unit, which is schema.Nanos or schema.Micros.
func convertInt96(value []byte, unit schema.Unit) (int64, error) {
	days, nanos := int64(int32(binary.LittleEndian.Uint32(value[8:])))-julianDayOfEpoch, int64(binary.LittleEndian.Uint64(value))
	if unit == schema.Micros {
		if nanos%1000 != 0 {
			return 0, errInt96Precision
		}
		// This overflows for distant dates, which reverses the overflow in Spark's writer.
		return days*(nanosPerDay/1000) + nanos/1000, nil
	}
	total := days*nanosPerDay + nanos
	// An overflow changes total by a multiple of 2^64, which is far more than the rounding error.
	if difference := float64(days)*float64(nanosPerDay) + float64(nanos) - float64(total); max(difference, -difference) > 1<<63 {
		return 0, errInt96Range
	}
	return total, nil
}

// chooseInt96Units scans the INT96 leaves in the row groups [first, end), and changes those with
// a value outside the range of nanoseconds to microseconds. It reports whether it changed any.
func (d *decoder) chooseInt96Units(file *io.SectionReader, footer *footer, s *fileSchema, first, end int) (isChanged bool, err error) {
	var leafIndices []int
	for i := range s.leaves {
		if s.leaves[i].conversion == fromInt96 {
			leafIndices = append(leafIndices, i)
		}
	}
	if leafIndices == nil {
		return false, nil
	}
	state := &d.groupReader.state
	state.budget.limit = state.budget.used + inputLimits.column
	reader := leafReader{chunkReader: &chunkReader{decoderState: state, source: chunkSource{file: file, windowSize: readAheadBytes}}}
	reader.source.window = &reader.source.privateWindow
	defer reader.release()
	for index := first; index < end; index++ {
		group, err := footer.decodeRowGroup(index, len(s.leaves))
		if err != nil {
			return false, err
		}
		for _, i := range leafIndices {
			if reader.leaf = &s.leaves[i]; reader.leaf.Unit == schema.Micros || group.NumRows == 0 {
				continue
			}
			if err := reader.scanChunk(&group.Columns[i].MetaData); errors.Is(err, errInt96Range) {
				reader.leaf.Unit, isChanged = schema.Micros, true
			} else if err != nil {
				return false, wrapColumnError(reader.chunkReader, err)
			}
		}
	}
	return isChanged, nil
}

// scanChunk decodes and discards the values of chunk.
func (r *leafReader) scanChunk(chunk *chunkMetadata) error {
	r.lookahead, r.lookaheadStart = r.lookahead[:0], 0
	if err := r.start(chunk); err != nil {
		return err
	}
	for {
		if more, err := r.advance(); !more {
			return err
		}
		if r.mode != plainPage { // The page's values, or its dictionary, are already decoded.
			r.remaining = 0
		} else if err := r.readBlock(maxBatchRows); err != nil {
			return err
		}
	}
}
