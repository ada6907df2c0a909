package parquet

import (
	"math/bits"
	"slices"

	"github.com/parquet-go/bitpack/unsafecast"
	meta "github.com/parquet-go/parquet-go/format"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
)

const (
	// cardinalitySample is the number of values after which cardinality is evaluated.
	cardinalitySample = 12 << 10
	// plainChunksAfterFallback is the number of chunks that skip the dictionary after high cardinality
	// was detected.
	plainChunksAfterFallback = 15
)

var (
	plainEncodings      = []meta.Encoding{meta.Plain, meta.RLE}
	dictionaryEncodings = []meta.Encoding{meta.Plain, meta.RLE, meta.RLEDictionary}
)

// columnWriter builds the chunks of one leaf. A chunk starts with dictionary encoding, and falls
// back to PLAIN if the dictionary is ineffective or full.
type columnWriter struct {
	*encoderState
	columnType columnType
	maxLevels  levels

	// The page being filled.
	leadingNulls     int    // null rows that precede the others, and are not in pageRows or the levels
	pageRows         int    // entries, if the leaf is repeated
	repetitionLevels []byte // empty unless the leaf is repeated
	definitionLevels []byte // of a flat column, empty while no row is null
	indices          []uint16
	plain            []byte

	// The chunk.
	chunk          chunkMetadata
	pages          [][]byte // slices of pageBuffer
	dictionary     dictionary
	usesDictionary bool // values go to the dictionary
	indexedCount   int
	bounds         bounds

	// State carried over from earlier chunks.
	plainChunksLeft                      int
	dictionaryPlan, indexPlan, plainPlan snappyPlan
}

func newColumnWriter(state *encoderState, leaf *outputLeaf) columnWriter {
	return columnWriter{encoderState: state, columnType: leaf.columnType, maxLevels: leaf.maxLevels}
}

func (c *columnWriter) startChunk() {
	c.startPage()
	clear(c.pages)
	c.chunk, c.pages = chunkMetadata{Codec: c.codec, Encoding: plainEncodings}, c.pages[:0]
	c.dictionary.reset()
	c.usesDictionary, c.indexedCount = c.plainChunksLeft == 0 && c.columnType.physical != meta.Boolean && c.columnType.Kind != schema.Null, 0
	c.plainChunksLeft = max(c.plainChunksLeft-1, 0)
	c.bounds.hasValues = false
	if !c.usesDictionary {
		c.dictionary, c.indices = dictionary{}, nil
	}
}

func (c *columnWriter) startPage() {
	c.pageRows, c.definitionLevels, c.indices, c.plain = 0, c.definitionLevels[:0], c.indices[:0], c.plain[:0]
	c.leadingNulls, c.repetitionLevels = 0, c.repetitionLevels[:0]
}

func (c *columnWriter) getRetainedBytes() int {
	return cap(c.repetitionLevels) + cap(c.definitionLevels) + 2*cap(c.indices) + cap(c.plain) + c.dictionary.getRetainedBytes()
}

// release frees the buffers of an empty chunk.
func (c *columnWriter) release() {
	c.repetitionLevels, c.definitionLevels, c.indices, c.plain, c.dictionary = nil, nil, nil, nil, dictionary{}
}

// append adds the rows of a flat column in [start, end), which are at most blockRows.
func (c *columnWriter) append(column *batch.Column, start, end int) (err error) {
	var appendedRows int
	for ; start < end && err == nil; start += appendedRows {
		if c.usesDictionary {
			appendedRows, err = c.appendIndexed(column, start, end)
		} else {
			appendedRows, err = c.appendPlain(column, start, end)
		}
	}
	return err
}

func (c *columnWriter) appendIndexed(column *batch.Column, start, end int) (int, error) {
	if c.pageRows >= c.indicesPerPage {
		return 0, c.flushPage()
	}
	end = min(end, start+c.indicesPerPage-c.pageRows)
	v, nulls := c.getPresentValues(column, start, end)
	if n := v.len(); n > 0 {
		indices := slices.Grow(c.indices, n)[:len(c.indices)+n]
		if !c.dictionary.encodeIndexed(indices[len(c.indices):], &v, c.getSourceIndices(column, start, end, nulls), c.encoderState) {
			return 0, c.fallBackToPlain()
		}
		c.indices, c.indexedCount = indices, c.indexedCount+n
	}
	c.addRows(end-start, nulls)
	if c.isDictionaryIneffective() {
		return end - start, c.fallBackToPlain()
	}
	return end - start, nil
}

func (c *columnWriter) isDictionaryIneffective() bool {
	return c.dictionary.len()+blockRows >= maxEntries || len(c.dictionary.strings.Data) > c.dictionaryBytes ||
		c.indexedCount >= cardinalitySample && c.hasHighCardinality()
}

func (c *columnWriter) appendPlain(column *batch.Column, start, end int) (int, error) {
	overhead := c.columnType.getFixedSize()
	// Counting nulls at their fixed size also limits the row count of a page.
	capacity := c.pageBytes - max(len(c.plain), c.pageRows*max(overhead, 1))
	rows, size := countFittingValues(sliceValues(column, start, end), overhead, capacity)
	if size > capacity && c.pageRows > 0 {
		return 0, c.flushPage()
	}
	v, nulls := c.getPresentValues(column, start, start+rows)
	c.bounds.update(c.columnType, &v)
	c.plain = c.columnType.appendPlain(c.plain, &v, size)
	c.addRows(rows, nulls)
	return rows, nil
}

// countFittingValues returns the count and size of the leading values that fit in capacity bytes.
// The count is at least one.
func countFittingValues(v valueBlock, overhead, capacity int) (count, size int) {
	if len(v.numbers) > 0 {
		count = min(len(v.numbers), max(capacity/overhead, 1))
		return count, count * overhead
	}
	for i, span := range v.spans {
		next := size + overhead + int(span.Len)
		if next > capacity && i > 0 {
			return i, size
		}
		size = next
	}
	return len(v.spans), size
}

// getPresentValues returns the non-null values, and the null flags if any row is null.
func (c *columnWriter) getPresentValues(column *batch.Column, start, end int) (valueBlock, []bool) {
	v := sliceValues(column, start, end)
	if len(column.Nulls) == 0 || !containsTrue(column.Nulls[start:end]) {
		return v, nil
	}
	v.dropNulls(column.Nulls[start:end], c.scratch)
	return v, column.Nulls[start:end]
}

// fallBackToPlain uses PLAIN for the rest of the chunk, and for the next chunks if cardinality is
// high.
func (c *columnWriter) fallBackToPlain() error {
	c.checkCardinality()
	if c.rewritePageAsPlain() {
		return nil
	}
	err := c.flushPage()
	c.usesDictionary = false
	return err
}

func (c *columnWriter) hasHighCardinality() bool { return c.dictionary.len() > c.indexedCount/16*15 }

func (c *columnWriter) checkCardinality() {
	if c.indexedCount >= cardinalitySample/4 && c.hasHighCardinality() {
		c.plainChunksLeft = plainChunksAfterFallback
	}
}

// rewritePageAsPlain converts a chunk's only page to PLAIN if the result is no larger, and reports
// whether it did.
func (c *columnWriter) rewritePageAsPlain() bool {
	if len(c.pages) > 0 || c.dictionary.len() < len(c.indices)/2 {
		return false
	}
	entries, expanded := c.dictionary.listEntries(c.columnType.UsesSpans(), c.scratch), &c.scratch.expanded
	expanded.Take(&batch.Column{Spans: entries.spans, Ints: unsafecast.Slice[int64](entries.numbers)}, c.scratch.widenIndices(c.indices))
	v := valueBlock{entries.data, expanded.Spans, unsafecast.Slice[uint64](expanded.Ints)}
	size := c.columnType.getPlainSize(&v)
	if size > c.columnType.getPlainSize(&entries)+len(c.indices)*c.getIndexBitWidth()/8 {
		return false
	}
	c.bounds.update(c.columnType, &entries)
	c.plain = c.columnType.appendPlain(c.plain, &v, size)
	c.usesDictionary, c.indices = false, c.indices[:0]
	return true
}

func (c *columnWriter) getIndexBitWidth() int { return bits.Len(uint(max(c.dictionary.len()-1, 1))) }

// writeChunk writes the dictionary, the stored pages and the page being filled.
func (c *columnWriter) writeChunk(file *fileWriter) error {
	if c.usesDictionary {
		c.checkCardinality()
		c.rewritePageAsPlain()
	}
	var dictionaryBytes int
	if c.usesDictionary || len(c.chunk.Encoding) == len(dictionaryEncodings) {
		header, body, err := c.buildDictionaryPage()
		if err != nil {
			return err
		}
		if err := file.write(header, body); err != nil {
			return err
		}
		dictionaryBytes = len(header) + len(body)
	}
	if err := file.write(c.pages...); err != nil {
		return err
	}
	if c.leadingNulls+c.pageRows > 0 {
		header, body, err := c.buildDataPage()
		if err != nil {
			return err
		}
		if err := file.write(header, body); err != nil {
			return err
		}
	}
	c.chunk.Statistics.MinValue, c.chunk.Statistics.MaxValue = c.bounds.encodeStatistics(c.columnType)
	return file.addChunk(&c.chunk, int64(dictionaryBytes))
}
