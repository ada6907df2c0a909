package parquet

import (
	"math"
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
)

// undecidedLevel is the definition level of an entry that has a value at the current node. It
// becomes the maximum level at a leaf.
const undecidedLevel = math.MaxUint8

// nodeEntries are the entries that the ancestors of a node produce for each leaf below it.
type nodeEntries struct {
	repetitions, definitions []byte
	// rows has the row in the node's column for each entry whose level is undecidedLevel.
	rows []int32
	// nextBuffer is the index of the first buffer that neither these entries nor an ancestor uses.
	nextBuffer int
}

// shredder converts nested columns to levels and leaf values, one node at a time.
type shredder struct {
	buffers []nodeEntries
	values  batch.Column
	writers []columnWriter // of the remaining leaves
}

// getBuffer returns the buffer at index, with the given lengths.
func (s *shredder) getBuffer(index, entryCount, rowCount int) nodeEntries {
	s.buffers = batch.Resize(s.buffers, max(len(s.buffers), index+1))
	buffer := &s.buffers[index]
	buffer.repetitions, buffer.definitions = batch.Resize(buffer.repetitions, entryCount), batch.Resize(buffer.definitions, entryCount)
	buffer.rows, buffer.nextBuffer = batch.Resize(buffer.rows, rowCount), index+1
	return *buffer
}

// appendRows adds the rows of column in [start, end) to writers, which has one writer per leaf.
func (s *shredder) appendRows(writers []columnWriter, column *batch.Column, valueType schema.Type, start, end int) error {
	entries := s.getBuffer(0, end-start, end-start)
	clear(entries.repetitions)
	fillBytes(entries.definitions, undecidedLevel)
	fillSequence(entries.rows, int32(start))
	s.writers = writers
	err := s.appendOptional(column, valueType, entries, levels{})
	s.writers, s.values.Data, s.values.Indices.Dictionary = nil, nil, nil // The pool must not retain them.
	return err
}

func (s *shredder) appendOptional(column *batch.Column, valueType schema.Type, entries nodeEntries, parent levels) error {
	if len(column.Nulls) > 0 && len(entries.rows) > 0 {
		entries = s.removeNulls(entries, column.Nulls, parent.definition)
	}
	return s.appendRequired(column, valueType, entries, levels{parent.definition + 1, parent.repetition})
}

// appendRequired adds entries whose rows are not null. current are the levels of such a row.
func (s *shredder) appendRequired(column *batch.Column, valueType schema.Type, entries nodeEntries, current levels) error {
	switch {
	case !valueType.IsNested():
		writer := &s.writers[0]
		s.writers = s.writers[1:]
		return writer.appendEntries(entries.repetitions, entries.definitions, new(s.selectValues(column, entries.rows)))
	case valueType.Kind == schema.Struct:
		entries = s.findFieldRows(entries, column.Spans)
	default:
		current = levels{current.definition + 1, current.repetition + 1}
		entries = s.expandItems(entries, column.Spans, current)
	}
	for i, field := range valueType.Children() {
		appendChild := s.appendOptional
		if valueType.Kind == schema.Map && i == 0 {
			appendChild = s.appendKeys
		}
		if err := appendChild(&column.Children[i], field.Type, entries, current); err != nil {
			return err
		}
	}
	return nil
}

func (s *shredder) appendKeys(column *batch.Column, valueType schema.Type, entries nodeEntries, current levels) error {
	if containsTrue(column.Nulls) && slices.ContainsFunc(entries.rows, func(row int32) bool { return column.Nulls[row] }) {
		return errNullKey
	}
	return s.appendRequired(column, valueType, entries, current)
}

// selectValues returns the given rows of a leaf. It copies them unless they are consecutive.
func (s *shredder) selectValues(column *batch.Column, rows []int32) batch.Column {
	if len(rows) == 0 {
		return batch.Column{}
	}
	if !areConsecutive(rows) {
		s.values.Take(&batch.Column{Data: column.Data, Spans: column.Spans, Ints: column.Ints, Floats: column.Floats, Indices: column.Indices}, rows)
		return s.values
	}
	values := sliceRows(column, int(rows[0]), len(rows))
	if hint := column.Indices; len(hint.Rows) == len(column.Spans) {
		values.Indices = batch.DictionaryIndices{Dictionary: hint.Dictionary, Rows: sliceIfPresent(hint.Rows, int(rows[0]), len(rows))}
	}
	return values
}

func areConsecutive(rows []int32) bool {
	for i, row := range rows {
		if row != rows[0]+int32(i) {
			return false
		}
	}
	return true
}

// removeNulls sets the definition level of the entries whose row is null to nullLevel.
func (s *shredder) removeNulls(entries nodeEntries, nulls []bool, nullLevel int32) nodeEntries {
	buffer := s.getBuffer(entries.nextBuffer, len(entries.definitions), len(entries.rows))
	definitions, rows, next, kept := buffer.definitions[:len(entries.definitions)], buffer.rows, uint(0), uint(0)
	for i, definition := range entries.definitions {
		if next == uint(len(entries.rows)) {
			copy(definitions[i:], entries.definitions[i:])
			break
		}
		// This is branch-free, because nulls are unpredictable.
		row, isUndecided := entries.rows[next], boolToBit(definition == undecidedLevel)
		isNull := isUndecided & boolToBit(nulls[row])
		definitions[i], rows[kept] = definition-byte(isNull)*byte(undecidedLevel-nullLevel), row
		next += isUndecided
		kept += isUndecided - isNull
	}
	return nodeEntries{entries.repetitions, definitions, rows[:kept], buffer.nextBuffer}
}

// findFieldRows replaces the rows of a struct with those of its children.
func (s *shredder) findFieldRows(entries nodeEntries, spans []batch.Span) nodeEntries {
	buffer := s.getBuffer(entries.nextBuffer, 0, len(entries.rows))
	for i, row := range entries.rows {
		buffer.rows[i] = int32(spans[row].Start)
	}
	return nodeEntries{entries.repetitions, entries.definitions, buffer.rows, buffer.nextBuffer}
}

// expandItems replaces the entry of each non-empty list or map with one entry per item.
func (s *shredder) expandItems(entries nodeEntries, spans []batch.Span, items levels) nodeEntries {
	itemCount, nonEmptyCount := 0, 0
	for _, row := range entries.rows {
		itemCount += int(spans[row].Len)
		nonEmptyCount += int(boolToBit(spans[row].Len > 0))
	}
	out := s.getBuffer(entries.nextBuffer, len(entries.definitions)+itemCount-nonEmptyCount, itemCount+shortListItems)
	fillBytes(out.repetitions, byte(items.repetition))
	fillBytes(out.definitions, undecidedLevel)
	next, entry, item := 0, 0, 0
	for i, definition := range entries.definitions {
		length := 0
		if definition == undecidedLevel {
			span := spans[entries.rows[next]]
			next, length = next+1, int(span.Len)
			fillItemRows(out.rows[item:], span)
			definition -= byte(boolToBit(length == 0)) * byte(undecidedLevel-(items.definition-1))
		}
		out.repetitions[entry], out.definitions[entry] = entries.repetitions[i], definition
		entry, item = entry+max(length, 1), item+length
	}
	out.rows = out.rows[:itemCount]
	return out
}

// shortListItems is the number of rows that fillItemRows always writes, so that the unpredictable
// length of a short list causes no branch.
const shortListItems = 8

func fillItemRows(rows []int32, span batch.Span) {
	first := int32(span.Start)
	*(*[shortListItems]int32)(rows) = [shortListItems]int32{first, first + 1, first + 2, first + 3, first + 4, first + 5, first + 6, first + 7}
	if span.Len > shortListItems {
		fillSequence(rows[:span.Len], first)
	}
}

func fillSequence(rows []int32, first int32) {
	for i := range rows {
		rows[i] = first + int32(i)
	}
}

// fillBytes is a faster fill.
func fillBytes(dst []byte, value byte) {
	filled := min(len(dst), 16)
	fill(dst[:filled], value)
	for ; filled < len(dst); filled *= 2 {
		copy(dst[filled:], dst[:filled])
	}
}
