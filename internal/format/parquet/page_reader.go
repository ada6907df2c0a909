package parquet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"math/bits"

	meta "github.com/parquet-go/parquet-go/format"

	"github.com/millrace-io/millrace/internal/batch"
)

const (
	// maxDeltaBlockValues limits the block size that a delta-encoded page declares.
	maxDeltaBlockValues = 16 << 20
	// maxHeaderBytes allows for statistics that hold two whole values.
	maxHeaderBytes = 33 << 20
)

// legacyDictionary is the Parquet 1.0 encoding of both a dictionary page and the data pages that
// use it.
const legacyDictionary = meta.PlainDictionary //nolint:staticcheck // writers still use it

// unsupportedError reports an exceeded limit or an unsupported feature in a file that may be
// valid.
type unsupportedError string

func (r unsupportedError) Error() string { return string(r) }

// decoderState is shared by all column readers of one decoder.
type decoderState struct {
	decompressor
	thrift      thriftReader
	header      meta.PageHeader
	levelBuffer [maxBatchRows]int32
	budget      memoryBudget
}

// chunkReader reads a column chunk page by page.
type chunkReader struct {
	*decoderState
	leaf   *leaf
	source chunkSource
	codec  meta.CompressionCodec
	// uncompressedSize is the size of the chunk according to the footer.
	uncompressedSize int64

	dictionary        *batch.Column
	dictionaryBytes   []byte
	dictionaryDecoder valueDecoder
	dictionaryWidth   valueWidth

	currentPage
	pageBytes   []byte
	pageDecoder valueDecoder
	// segments is set if the chunk has been copied to a spool.
	segments *segmentReader

	indices       []int32
	gathered      batch.Column
	reservedBytes int // this reader's part of budget.used
}

// currentPage is the decoding state of a data page.
type currentPage struct {
	remaining                int // values and nulls
	repetitions, definitions hybridReader
	mode                     pageMode
	indexReader              hybridReader
	plain                    []byte
	values                   batch.Column
	valueIndex               int
	width                    valueWidth
}

// pageMode selects how the values of a page are decoded.
type pageMode uint8

const (
	indexedPage pageMode = iota // dictionary indices, looked up incrementally
	plainPage                   // PLAIN values, decoded incrementally
	booleanPage                 // bits in indexReader, decoded incrementally
	decodedPage                 // decoded in full into values
)

// valueWidth is the size in bytes of a page's values in a batch.
type valueWidth struct{ average, maximum int }

func measureWidth(column *batch.Column) valueWidth {
	return valueWidth{8 + len(column.Data)/max(column.Len(), 1), 8}
}

func (r *chunkReader) start(chunk *chunkMetadata) error {
	r.codec, r.uncompressedSize, r.remaining = chunk.Codec, chunk.TotalUncompressedSize, 0
	r.source.offset = chunk.getStartOffset()
	r.source.end = r.source.offset + chunk.TotalCompressedSize
	r.source.privateWindow.data, r.dictionary = r.source.privateWindow.data[:0], &batch.Column{}
	r.dictionaryDecoder.leaf, r.pageDecoder.leaf = &r.leaf.leafType, &r.leaf.leafType
	r.dictionaryDecoder.owner, r.pageDecoder.owner = r, r
	if chunk.Type != r.leaf.physical {
		return fmt.Errorf("chunk has physical type %s, expected %s", chunk.Type, r.leaf.physical)
	}
	return nil
}

// advance moves to the next page with unread values, and reports whether there is one.
func (r *chunkReader) advance() (bool, error) {
	if r.remaining == 0 && r.segments != nil {
		return r.loadSegment()
	}
	for r.remaining == 0 && r.source.offset < r.source.end {
		body, err := r.readPage()
		if err != nil {
			return false, err
		}
		switch header := &r.header; {
		case header.Type == meta.DictionaryPage && header.DictionaryPageHeader.Valid:
			err = r.readDictionary(&header.DictionaryPageHeader.V, body)
		case header.Type == meta.DataPage && header.DataPageHeader.Valid:
			err = r.startPageV1(&header.DataPageHeader.V, body)
		case header.Type == meta.DataPageV2 && header.DataPageHeaderV2.Valid:
			err = r.startPageV2(&header.DataPageHeaderV2.V, body)
		case header.Type != meta.IndexPage:
			err = fmt.Errorf("page of type %s is unknown or lacks its header", header.Type)
		}
		if err != nil {
			return false, err
		}
	}
	return r.remaining > 0, nil
}

// readPage reads the next page header, and returns the page's verified and uncompressed body.
func (r *chunkReader) readPage() ([]byte, error) {
	if err := r.readHeader(); err != nil {
		return nil, err
	}
	storedSize, size, rawSize := int(r.header.CompressedPageSize), int(r.header.UncompressedPageSize), r.getRawSize()
	// Some old writers understate a chunk's size, so small pages are not checked against it.
	if rawSize < 0 || rawSize > storedSize || int64(storedSize) > r.source.end-r.source.offset ||
		size < 0 || int64(size) > max(r.uncompressedSize, 4<<20) {
		return nil, errPageSize
	}
	if rawSize == storedSize {
		size = storedSize
	} else if size < rawSize {
		return nil, errPageSize
	}
	isStreamed := storedSize > maxBufferedPageBytes && isStreamable(r.codec)
	buffer := &r.pageBytes
	if r.header.Type == meta.DictionaryPage {
		buffer = &r.dictionaryBytes // A dictionary must outlive the window and the pages that follow.
	} else if rawSize == storedSize && !isStreamed {
		return r.readStoredPage(storedSize)
	}
	err := r.resizeBuffer(buffer, size, maxSpareBytes)
	if err != nil && r.isPlainDataPage() {
		r.evictDictionary()
		err = r.resizeBuffer(buffer, size, maxSpareBytes)
	}
	if err != nil {
		return nil, err
	}
	if isStreamed {
		return *buffer, r.streamPage(*buffer, storedSize, rawSize)
	}
	stored, err := r.readStoredPage(storedSize)
	if err != nil {
		return nil, err
	}
	copy(*buffer, stored[:rawSize])
	if rawSize < storedSize {
		err = r.decompress(r.codec, (*buffer)[rawSize:], stored[rawSize:])
	}
	return *buffer, err
}

func (r *chunkReader) isPlainDataPage() bool {
	return r.header.Type == meta.DataPage && r.header.DataPageHeader.V.Encoding == meta.Plain ||
		r.header.Type == meta.DataPageV2 && r.header.DataPageHeaderV2.V.Encoding == meta.Plain
}

// getRawSize returns how many leading bytes of the current page's body are not compressed.
func (r *chunkReader) getRawSize() int {
	isV2, header := r.header.Type == meta.DataPageV2, &r.header.DataPageHeaderV2.V
	switch {
	case r.codec == meta.Uncompressed, r.header.Type == meta.IndexPage, isV2 && header.IsCompressed.Valid && !header.IsCompressed.V:
		return int(r.header.CompressedPageSize)
	case isV2:
		return int(header.RepetitionLevelsByteLength) + int(header.DefinitionLevelsByteLength)
	default:
		return 0
	}
}

// readStoredPage returns the next size bytes of the window, after verifying their checksum.
func (r *chunkReader) readStoredPage(size int) ([]byte, error) {
	stored, err := r.peek(size)
	if err != nil {
		return nil, err
	}
	r.source.offset += int64(size)
	if r.header.CRC != 0 {
		err = r.verifyChecksum(crc32.ChecksumIEEE(stored[:size]))
	}
	return stored[:size], err
}

func (r *chunkReader) verifyChecksum(actual uint32) error {
	if expected := uint32(r.header.CRC); expected != 0 && actual != expected {
		return fmt.Errorf("checksum mismatch in the page that ends at offset %d", r.source.offset)
	}
	return nil
}

func (r *chunkReader) readHeader() error {
	for peekSize := 256; ; {
		data, err := r.peek(peekSize)
		if err != nil {
			return err
		}
		r.header = meta.PageHeader{}
		n, err := r.thrift.decode(data, &r.header, listLimits{topLevel: maxListItems, total: maxListItems})
		if !errors.Is(err, io.ErrUnexpectedEOF) || len(data) < peekSize || len(data) > maxHeaderBytes {
			r.source.offset += int64(n)
			return err
		}
		peekSize = min(2*len(data), maxHeaderBytes+1)
	}
}

func (r *chunkReader) readDictionary(header *meta.DictionaryPageHeader, body []byte) (err error) {
	if header.NumValues < 0 || header.Encoding != meta.Plain && header.Encoding != legacyDictionary {
		return errors.New("dictionary page header is invalid")
	}
	r.dictionary = &batch.Column{}
	*r.dictionary, err = r.dictionaryDecoder.decode(meta.Plain, body, int(header.NumValues))
	r.dictionaryWidth = measureWidth(r.dictionary)
	r.dictionaryWidth.maximum += getMaxLength(r.dictionary.Spans)
	return err
}

func (r *chunkReader) startPageV1(header *meta.DataPageHeader, body []byte) (err error) {
	if r.repetitions, body, err = splitLevels(body, r.leaf.repetition, header.RepetitionLevelEncoding); err != nil {
		return err
	}
	if r.definitions, body, err = splitLevels(body, r.leaf.definition, header.DefinitionLevelEncoding); err != nil {
		return err
	}
	return r.startValues(header.Encoding, body, int(header.NumValues))
}

// newLevelReader returns a reader for levels up to maxLevel. If maxLevel is 0, the file omits
// them.
func newLevelReader(data []byte, maxLevel int32) hybridReader {
	if maxLevel == 0 {
		return hybridReader{runLength: math.MaxInt32}
	}
	return hybridReader{data: data, bitWidth: uint(bits.Len32(uint32(maxLevel)))}
}

func splitLevels(body []byte, maxLevel int32, encoding meta.Encoding) (levels hybridReader, rest []byte, err error) {
	switch {
	case maxLevel == 0:
		return newLevelReader(nil, 0), body, nil
	case encoding != meta.RLE:
		return levels, nil, unsupportedError("levels in the obsolete encoding " + encoding.String() + " are not supported")
	case len(body) < 4 || int(binary.LittleEndian.Uint32(body)) > len(body)-4:
		return levels, nil, errTruncatedPage
	}
	end := 4 + int(binary.LittleEndian.Uint32(body))
	return newLevelReader(body[4:end], maxLevel), body[end:], nil
}

func (r *chunkReader) startPageV2(header *meta.DataPageHeaderV2, body []byte) error {
	split := int(header.RepetitionLevelsByteLength)
	end := split + int(header.DefinitionLevelsByteLength)
	if split < 0 || end < split || end > len(body) {
		return errTruncatedPage
	}
	r.repetitions, r.definitions = newLevelReader(body[:split], r.leaf.repetition), newLevelReader(body[split:end], r.leaf.definition)
	return r.startValues(header.Encoding, body[end:], int(header.NumValues))
}

func (r *chunkReader) startValues(encoding meta.Encoding, data []byte, count int) error {
	if count < 0 {
		return errTruncatedPage
	}
	r.remaining = count
	switch {
	case encoding == meta.RLEDictionary || encoding == legacyDictionary:
		if r.dictionary == nil { // evicted
			return errMemoryLimit
		}
		r.mode, r.indexReader, r.width = indexedPage, hybridReader{}, r.dictionaryWidth
		if len(data) > 0 {
			r.indexReader = hybridReader{data: data[1:], bitWidth: uint(data[0])}
		}
		return nil
	case encoding == meta.Plain && r.leaf.physical == meta.Boolean:
		r.mode, r.width = booleanPage, valueWidth{average: 8}
		r.indexReader = hybridReader{data: data, bitWidth: 1, packedGroups: len(data)}
		return nil
	case encoding == meta.RLE && r.leaf.physical == meta.Boolean:
		r.mode, r.width = booleanPage, valueWidth{average: 8}
		r.indexReader = hybridReader{data: data[min(4, len(data)):], bitWidth: 1} // after the length prefix
		return nil
	case encoding == meta.Plain:
		r.mode, r.plain = plainPage, data
		r.width = valueWidth{average: 8 + len(data)/max(count, 1), maximum: r.leaf.getMaxConvertedSize()}
		return nil
	}
	present, err := r.definitions.countEqual(count, r.leaf.definition, r.levelBuffer[:])
	if err != nil {
		return err
	}
	r.values, err = r.pageDecoder.decode(encoding, data, present)
	r.mode, r.valueIndex, r.width = decodedPage, 0, measureWidth(&r.values)
	return err
}

// readValues returns the next n non-null values of the page. They are valid until the next call.
func (r *chunkReader) readValues(n int) (batch.Column, error) {
	switch r.mode {
	case plainPage:
		values, err := r.pageDecoder.decode(meta.Plain, r.plain, n)
		if err == nil {
			r.plain = r.plain[r.pageDecoder.consumedBytes:]
		}
		return values, err
	case booleanPage:
		return r.pageDecoder.decodeBooleans(&r.indexReader, n)
	case decodedPage:
		r.valueIndex += n
		return sliceRows(&r.values, r.valueIndex-n, n), nil
	}
	r.indices = batch.Resize(r.indices, n)
	indices, out := r.indices, &r.gathered
	if err := r.indexReader.read(indices); err != nil {
		return batch.Column{}, err
	}
	entries := uint32(r.dictionary.Len())
	for _, id := range indices {
		if uint32(id) >= entries {
			return batch.Column{}, errors.New("dictionary index is out of range")
		}
	}
	out.Take(r.dictionary, indices)
	out.Indices = batch.DictionaryIndices{Dictionary: r.dictionary, Rows: indices}
	return *out, nil
}

// sliceRows returns a view of n rows of c.
func sliceRows(c *batch.Column, start, n int) batch.Column {
	return batch.Column{
		Data:   c.Data,
		Spans:  sliceIfPresent(c.Spans, start, n),
		Ints:   sliceIfPresent(c.Ints, start, n),
		Floats: sliceIfPresent(c.Floats, start, n),
	}
}

func sliceIfPresent[T any](all []T, start, n int) []T {
	if len(all) == 0 {
		return nil
	}
	return all[start : start+n]
}
