package parquet

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"math/bits"
	"slices"

	"github.com/parquet-go/bitpack/unsafecast"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	meta "github.com/parquet-go/parquet-go/format"

	"github.com/millrace-io/millrace/internal/batch"
)

var allPresent = bytes.Repeat([]byte{1}, blockRows)

func containsTrue(flags []bool) bool { return bytes.IndexByte(unsafecast.Slice[byte](flags), 1) >= 0 }

// addRows counts rows into the page. nulls is nil if none is null.
func (c *columnWriter) addRows(rows int, nulls []bool) {
	c.pageRows += rows
	if nulls == nil && len(c.definitionLevels) == 0 {
		return
	}
	c.extendPresentLevels(c.pageRows - len(nulls))
	c.definitionLevels = slices.Grow(c.definitionLevels, len(nulls))[:c.pageRows]
	added := c.definitionLevels[c.pageRows-len(nulls):]
	for i, null := range nulls {
		added[i] = byte(boolToBit(!null))
	}
}

// extendPresentLevels adds the implicit definition levels of a flat column's page, up to row end.
func (c *columnWriter) extendPresentLevels(end int) {
	for len(c.definitionLevels) < end {
		c.definitionLevels = append(c.definitionLevels, allPresent[:min(end-len(c.definitionLevels), blockRows)]...)
	}
}

// appendLevels appends the page's levels of one kind to the body. If pageLevels is empty, all but
// the leading nulls have maxLevel.
func (c *columnWriter) appendLevels(pageLevels []byte, maxLevel int32) (err error) {
	if maxLevel == 0 {
		return nil
	}
	s, start := c.scratch, len(c.scratch.body)+4
	s.body = appendLevelRun(append(s.body, 0, 0, 0, 0), c.leadingNulls, 0)
	if len(pageLevels) == 0 {
		s.body = appendLevelRun(s.body, c.pageRows, byte(maxLevel))
	} else {
		encoding := rle.Encoding{BitWidth: bits.Len32(uint32(maxLevel))}
		s.encoded, err = encoding.EncodeLevels(s.encoded, pageLevels)
		s.body = append(s.body, s.encoded...)
	}
	binary.LittleEndian.PutUint32(s.body[start-4:], uint32(len(s.body)-start))
	return err
}

func appendLevelRun(dst []byte, count int, level byte) []byte {
	if count == 0 {
		return dst
	}
	return append(binary.AppendUvarint(dst, uint64(count)<<1), level)
}

func (c *columnWriter) flushPage() error {
	if c.leadingNulls+c.pageRows == 0 {
		return nil
	}
	header, body, err := c.buildDataPage()
	c.pages = c.pageBuffer.add(c.pageBuffer.add(c.pages, header), body)
	return err
}

// buildDataPage finishes the current page. The results refer to c.scratch.
func (c *columnWriter) buildDataPage() (header, body []byte, err error) {
	s := c.scratch
	s.body = s.body[:0]
	if err := cmp.Or(c.appendLevels(c.repetitionLevels, c.maxLevels.repetition), c.appendLevels(c.definitionLevels, c.maxLevels.definition)); err != nil {
		return nil, nil, err
	}
	encoding, plan, stringsOffset := meta.Plain, &c.plainPlan, noStrings
	switch {
	case c.usesDictionary:
		if s.body, err = s.appendIndices(append(s.body, byte(c.getIndexBitWidth())), c.indices, c.getIndexBitWidth()); err != nil {
			return nil, nil, err
		}
		encoding, plan = meta.RLEDictionary, &c.indexPlan
		c.chunk.Encoding = dictionaryEncodings
	case c.columnType.physical == meta.Boolean:
		s.body = appendBits(s.body, c.plain)
	case c.columnType.physical == meta.ByteArray:
		stringsOffset = len(s.body)
		fallthrough
	default:
		s.body = append(s.body, c.plain...)
	}
	nulls := c.leadingNulls + len(c.definitionLevels) - bytes.Count(c.definitionLevels, []byte{byte(c.maxLevels.definition)})
	s.header = newDataPageHeader(c.leadingNulls+c.pageRows, nulls, encoding)
	c.chunk.NumValues += int64(c.leadingNulls + c.pageRows)
	c.chunk.Statistics.NullCount += int64(nulls)
	c.startPage()
	return s.finishPage(&c.chunk, plan, stringsOffset)
}

func (s *scratch) widenIndices(indices []uint16) []int32 {
	wide := batch.Resize(s.wideIndices, len(indices))[:len(indices)]
	for i, id := range indices {
		wide[i] = int32(id)
	}
	s.wideIndices = wide
	return wide
}

func newDataPageHeader(rows, nulls int, encoding meta.Encoding) meta.PageHeader {
	return meta.PageHeader{Type: meta.DataPage, DataPageHeader: thrift.New(meta.DataPageHeader{
		NumValues:               int32(rows),
		Encoding:                encoding,
		DefinitionLevelEncoding: meta.RLE,
		RepetitionLevelEncoding: meta.RLE,
		Statistics:              meta.Statistics{NullCount: int64(nulls)},
	})}
}

func appendBits(dst, booleans []byte) []byte {
	for group := range slices.Chunk(booleans, 8) {
		var packed byte
		for i, value := range group {
			packed |= value << i
		}
		dst = append(dst, packed)
	}
	return dst
}

// buildDictionaryPage also updates the chunk's bounds with the entries.
func (c *columnWriter) buildDictionaryPage() (header, body []byte, err error) {
	s := c.scratch
	entries := c.dictionary.listEntries(c.columnType.UsesSpans(), s)
	c.bounds.update(c.columnType, &entries)
	s.body = c.columnType.appendPlain(s.body[:0], &entries, c.columnType.getPlainSize(&entries))
	s.header = meta.PageHeader{Type: meta.DictionaryPage, DictionaryPageHeader: thrift.New(meta.DictionaryPageHeader{
		NumValues: int32(entries.len()),
		Encoding:  meta.Plain,
	})}
	return s.finishPage(&c.chunk, &c.dictionaryPlan, noStrings)
}

// finishPage compresses s.body, completes the header, and adds the page's sizes to chunk.
func (s *scratch) finishPage(chunk *chunkMetadata, plan *snappyPlan, stringsOffset int) (header, body []byte, err error) {
	s.body = slices.Grow(s.body, batch.Padding)
	if body, err = s.compress(chunk.Codec, plan, stringsOffset); err != nil {
		return nil, nil, err
	}
	s.header.UncompressedPageSize, s.header.CompressedPageSize = int32(len(s.body)), int32(len(body))
	s.header.CRC = int32(crc32.ChecksumIEEE(body))
	s.headerBytes.Reset()
	err = s.headerBytes.add(&s.header)
	chunk.TotalUncompressedSize += int64(s.headerBytes.Len() + len(s.body))
	chunk.TotalCompressedSize += int64(s.headerBytes.Len() + len(body))
	return s.headerBytes.Bytes(), body, err
}
