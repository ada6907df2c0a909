package parquet

import (
	"errors"

	"github.com/millrace-io/millrace/internal/batch"
)

const (
	// minLookaheadEntries is the number of repetition levels by which a search for rows advances.
	minLookaheadEntries = 256
	// itemBytes is what each item of a nested value adds to the size of a record.
	itemBytes = 8
)

var errInvalidLevels = errors.New("repetition and definition levels of a nested value are inconsistent")

// entryBlock is a sequence of a leaf's entries. Each entry has levels, and a value if its
// definition level is the maximum.
type entryBlock struct {
	repetitions, definitions []int32
	values                   batch.Column
}

// leafReader reads the entries of a leaf in blocks.
type leafReader struct {
	*chunkReader
	block entryBlock // the result of the last read

	// lookahead[lookaheadStart:] are the repetition levels of the page's next entries.
	lookahead      []int32
	lookaheadStart int
	rowStarts      []int32 // entry indices, from the last call of countRows

	definitionBuffer []int32
	copiedRow        entryBlock
	largestRowBytes  int // that copiedRow has held
	expander         nullExpander
}

// peekRepetitions returns the repetition levels of up to count next entries of the current page.
func (r *leafReader) peekRepetitions(count int) (_ []int32, err error) {
	count = min(count, r.remaining)
	if decoded := r.lookahead[r.lookaheadStart:]; len(decoded) < count {
		if r.lookaheadStart > 0 {
			copy(r.lookahead, decoded)
		}
		r.lookahead, r.lookaheadStart = batch.Resize(r.lookahead, count), 0
		err = r.repetitions.read(r.lookahead[len(decoded):])
	}
	return r.lookahead[r.lookaheadStart:][:count], err
}

// readBlock sets r.block to up to count next entries of the current page.
func (r *leafReader) readBlock(count int) (err error) {
	block := &r.block
	if block.repetitions, err = r.peekRepetitions(count); err != nil {
		return err
	}
	count = len(block.repetitions)
	r.lookaheadStart += count
	r.remaining -= count
	r.definitionBuffer = batch.Resize(r.definitionBuffer, count)
	block.definitions = r.definitionBuffer
	if err := r.definitions.read(block.definitions); err != nil {
		return err
	}
	present, isValid := countPresent(block, r.leaf.levels)
	if !isValid {
		return errInvalidLevels
	}
	block.values, err = r.readValues(present)
	return err
}

// countPresent counts the entries that have a value, and checks that no level exceeds maximum.
func countPresent(block *entryBlock, maximum levels) (_ int, isValid bool) {
	count, margins, repetitions := uint(0), int32(0), block.repetitions[:len(block.definitions)]
	for i, definition := range block.definitions {
		count += boolToBit(definition == maximum.definition)
		margins |= (maximum.definition - definition) | (maximum.repetition - repetitions[i])
	}
	return int(count), margins >= 0
}

// countRows returns how many rows, from 1 to maxRows, the next call of readRows may read. Unless
// it is 1, they end within the current page and within maxEntries. maxRows must not exceed r.remaining.
func (r *leafReader) countRows(maxRows, maxEntries int) (int, error) {
	if r.leaf.repetition == 0 {
		return maxRows, nil
	}
	starts, count := batch.Resize(r.rowStarts, maxRows+minLookaheadEntries+1), uint(0)
	for scanned := 0; int(count) <= maxRows && scanned < min(maxEntries, r.remaining); {
		repetitions, err := r.peekRepetitions(min(scanned+maxRows-int(count)+minLookaheadEntries, maxEntries))
		if err != nil {
			return 0, err
		}
		if repetitions[0] != 0 {
			return 0, errInvalidLevels
		}
		for ; scanned < len(repetitions); scanned++ {
			starts[count] = int32(scanned)
			count += boolToBit(repetitions[scanned] == 0)
		}
	}
	r.rowStarts = starts[:count]
	return min(max(int(count)-1, 1), maxRows), nil
}

// readRows sets r.block to the entries of rowCount rows. It returns the size of what it had to copy,
// or errRecordTooLarge if that exceeds maxBytes.
func (r *leafReader) readRows(rowCount, maxEntries, maxBytes int) (copiedBytes int, err error) {
	switch {
	case r.leaf.repetition == 0:
		return 0, r.readBlock(rowCount)
	case rowCount < len(r.rowStarts):
		return 0, r.readBlock(int(r.rowStarts[rowCount]))
	default:
		return r.copyRow(maxEntries, maxBytes)
	}
}

// copyRow reads one row, which may span any number of blocks and pages.
func (r *leafReader) copyRow(maxEntries, maxBytes int) (size int, err error) {
	row := &r.copiedRow
	row.repetitions, row.definitions = row.repetitions[:0], row.definitions[:0]
	row.values.Reset()
	for count := 1; count > 0; {
		if err := r.readBlock(count); err != nil {
			return 0, err
		}
		values := &r.block.values
		if size += itemBytes*count + sumLengths(values.Spans); size > maxBytes {
			return 0, errRecordTooLarge
		}
		row.repetitions, row.definitions = append(row.repetitions, r.block.repetitions...), append(row.definitions, r.block.definitions...)
		row.values.Ints, row.values.Floats = append(row.values.Ints, values.Ints...), append(row.values.Floats, values.Floats...)
		for i := range values.Spans {
			row.values.AppendBytes(values.Bytes(i))
		}
		if count, err = r.countRowEntries(maxEntries); err != nil {
			return 0, err
		}
	}
	r.block = *row
	return size, nil
}

// countRowEntries counts up to maxEntries next entries of one page that continue the current row.
func (r *leafReader) countRowEntries(maxEntries int) (count int, err error) {
	if more, err := r.advance(); !more {
		return 0, err
	}
	repetitions, err := r.peekRepetitions(min(maxEntries, blockRows))
	for count < len(repetitions) && repetitions[count] != 0 {
		count++
	}
	return count, err
}

// releaseBuffers frees the buffers that grow with the size of a row.
func (r *leafReader) releaseBuffers() {
	r.block, r.copiedRow, r.largestRowBytes, r.expander = entryBlock{}, entryBlock{}, 0, nullExpander{}
}

func sumLengths(spans []batch.Span) (total int) {
	for _, span := range spans {
		total += int(span.Len)
	}
	return total
}
