package parquet

import (
	"sync"

	meta "github.com/parquet-go/parquet-go/format"

	"github.com/millrace-io/millrace/internal/batch"
)

// scratch is working memory that an encoder acquires for the duration of a call, so that idle
// encoders retain none.
type scratch struct {
	spans         [blockRows]batch.Span
	numbers       [blockRows]uint64
	keys          [blockRows]uint64
	matchedSpans  [blockRows]batch.Span // the dictionary entries that a block matched
	wideIndices   []int32
	sourceIndices [blockRows]int32
	unmapped      unmappedValues

	offsets [blockRows]uint32 // into the dictionary's tables
	missed  [blockRows]uint16

	entries  valueBlock   // a dictionary's
	expanded batch.Column // a page's, looked up in the dictionary

	shredder shredder

	body, encoded, compressed []byte
	header                    meta.PageHeader
	headerBytes               thriftBuffer
	snappy                    snappyEncoder
}

var scratchPool = sync.Pool{New: func() any { return new(scratch) }}

// maxOutputPageBytes fits in the L2 cache together with a batch.
const maxOutputPageBytes = 192 << 10

// encoderState is shared by all column writers of one encoder.
type encoderState struct {
	codec           meta.CompressionCodec
	pageBytes       int // maximum uncompressed page size
	dictionaryBytes int // maximum total size of a dictionary's strings
	indicesPerPage  int
	minSlots        int // minimum size of a dictionary's hash table
	pageBuffer      pageBuffer
	scratch         *scratch
}

func (s *encoderState) configure(codec meta.CompressionCodec, memory, columns int) {
	columnMemory := memory / max(columns, 1)
	s.codec = codec
	s.pageBytes = min(max(columnMemory/4, 1<<10), maxOutputPageBytes)
	s.indicesPerPage = min(max(columnMemory/24, 512), 128<<10)
	s.dictionaryBytes = min(memory/4, 4<<20)
	s.minSlots = 64
	if columnMemory >= 32<<10 {
		s.minSlots = 2048
	}
	s.pageBuffer.blockSize = min(max(memory/32, 4<<10), 256<<10)
}

func (s *encoderState) acquireScratch() { s.scratch = scratchPool.Get().(*scratch) }

func (s *encoderState) releaseScratch() {
	scratchPool.Put(s.scratch)
	s.scratch = nil
}
