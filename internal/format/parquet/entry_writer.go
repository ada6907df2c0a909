package parquet

import (
	"bytes"
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
)

// appendEntries adds the entries of a leaf of a nested column. values has one row for each entry
// whose definition level is undecidedLevel. Pages end only between rows, which some readers require.
func (c *columnWriter) appendEntries(repetitions, definitions []byte, values *batch.Column) error {
	for start := 0; len(definitions) > 0; {
		if c.isPageFull() {
			if err := c.flushPage(); err != nil {
				return err
			}
		}
		entryCount, valueCount := c.countBlockEntries(repetitions, definitions, values, start)
		if c.usesDictionary && !c.appendIndices(values, start, start+valueCount) {
			if err := c.fallBackToPlain(); err != nil {
				return err
			}
			continue
		}
		if !c.usesDictionary {
			c.appendPlainValues(new(sliceValues(values, start, start+valueCount)))
		}
		c.addEntries(repetitions[:entryCount], definitions[:entryCount])
		repetitions, definitions, start = repetitions[entryCount:], definitions[entryCount:], start+valueCount
		if c.usesDictionary && c.isDictionaryIneffective() {
			if err := c.fallBackToPlain(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *columnWriter) isPageFull() bool {
	return c.pageRows >= c.indicesPerPage || len(c.plain) >= c.pageBytes
}

// countBlockEntries returns the counts of the next whole rows: either one row, or up to blockRows
// entries whose values, from index start, fit in a page.
func (c *columnWriter) countBlockEntries(repetitions, definitions []byte, values *batch.Column, start int) (entryCount, valueCount int) {
	for limit := min(blockRows, c.indicesPerPage); ; limit = entryCount / 2 {
		if entryCount = len(repetitions); entryCount > limit {
			entryCount = bytes.LastIndexByte(repetitions[:limit+1], 0)
		}
		isSingleRow := entryCount == 0
		if isSingleRow {
			if entryCount = 1 + bytes.IndexByte(repetitions[1:], 0); entryCount == 0 {
				entryCount = len(repetitions)
			}
		}
		valueCount = bytes.Count(definitions[:entryCount], []byte{undecidedLevel})
		if isSingleRow || c.columnType.getPlainSize(new(sliceValues(values, start, start+valueCount))) <= c.pageBytes {
			return entryCount, valueCount
		}
	}
}

// appendIndices adds the dictionary indices of the values in [start, end): either all of them, or
// none if the dictionary cannot hold them.
func (c *columnWriter) appendIndices(values *batch.Column, start, end int) bool {
	if c.dictionary.len()+end-start >= maxEntries {
		return false
	}
	indices := slices.Grow(c.indices, end-start)
	for from := start; from < end; from += blockRows {
		to := min(from+blockRows, end)
		v, offset := sliceValues(values, from, to), len(indices)
		indices = indices[:offset+to-from]
		if !c.dictionary.encodeIndexed(indices[offset:], &v, c.getSourceIndices(values, from, to, nil), c.encoderState) {
			return false
		}
	}
	c.indices, c.indexedCount = indices, c.indexedCount+end-start
	return true
}

func (c *columnWriter) appendPlainValues(v *valueBlock) {
	c.bounds.update(c.columnType, v)
	c.plain = c.columnType.appendPlain(c.plain, v, c.columnType.getPlainSize(v))
}

// addEntries adds levels to the page.
func (c *columnWriter) addEntries(repetitions, definitions []byte) {
	if c.maxLevels.repetition > 0 {
		c.repetitionLevels = append(c.repetitionLevels, repetitions...)
	}
	c.definitionLevels = slices.Grow(c.definitionLevels, len(definitions))[:c.pageRows+len(definitions)]
	added, maximum := c.definitionLevels[c.pageRows:][:len(definitions)], uint(c.maxLevels.definition)
	for i, definition := range definitions {
		added[i] = byte(min(uint(definition), maximum))
	}
	c.pageRows += len(definitions)
}

// appendNulls adds rows in which the top-level field is null. A long run starts a page, where it
// needs no memory.
func (c *columnWriter) appendNulls(rowCount int) error {
	if c.pageRows > 0 && (rowCount >= c.indicesPerPage || c.isPageFull()) {
		if err := c.flushPage(); err != nil {
			return err
		}
	}
	if c.pageRows == 0 {
		c.leadingNulls += rowCount
		return nil
	}
	c.extendPresentLevels(c.pageRows)
	c.definitionLevels = append(c.definitionLevels, make([]byte, rowCount)...)
	if c.maxLevels.repetition > 0 {
		c.repetitionLevels = append(c.repetitionLevels, make([]byte, rowCount)...)
	}
	c.pageRows += rowCount
	return nil
}
