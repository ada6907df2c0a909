package csv

import (
	"bytes"
	"math"
	"slices"
	"sort"
)

const (
	chunkSize   = 64       // bytes that a kernel processes at a time, one per bit of a mask
	strideSize  = 16 << 10 // bytes scanned before the index may have to grow
	invalidByte = 0xFE     // never in UTF-8
	unbounded   = math.MaxInt
)

// defaultFieldLimit is the field count at which a scan stops. An ordinary block never reaches it.
// It bounds the index and the batch when the window has grown for a large record, and millions of
// short records follow that record.
const defaultFieldLimit = blockSize + chunkSize

// index locates the fields in a block of text that starts with a record.
type index struct {
	// fieldLimit overrides defaultFieldLimit if it is larger.
	fieldLimit int
	// truncated is true if the scan stopped at the field limit. text then ends there.
	truncated bool

	text    []byte
	dialect dialect

	ends    []uint32 // per field, the offset of the delimiter or line break after it
	records []uint32 // per record, the cumulative field count at its end
	// irregular lists, in order, the fields that need more than removal of the outer quotes. It
	// may contain duplicates and false positives.
	irregular []uint32
	breaks    int64 // line breaks in text, quoted or not

	// State carried from one chunk to the next.
	offset     uint64
	inQuote    uint64 // all ones or zero
	mayOpen    uint64 // 1 if a quote would start or continue a quoted field
	afterClose uint64
	afterCR    uint64

	lastChunk [chunkSize]byte
}

// kernel indexes whole chunks. The index must have capacity for one entry per byte, plus
// chunkSize.
type kernel func(x *index, chunks []byte)

func (x *index) reset(text []byte, d dialect) {
	*x = index{fieldLimit: max(x.fieldLimit, defaultFieldLimit), text: text, dialect: d, ends: x.ends[:0], records: x.records[:0], irregular: x.irregular[:0], mayOpen: 1}
}

// scan indexes text. It uses scanChunks unless text has syntax that the kernels do not support.
func (x *index) scan(text []byte, d dialect, scanChunks kernel) {
	if d.spaced || d.escape != none && bytes.IndexByte(text, d.escape) >= 0 ||
		d.comment != "" && bytes.Contains(text, []byte(d.comment)) {
		x.scanBytes(text, d, unbounded)
		x.breaks = countLineBreaks(x.text)
		return
	}
	x.reset(text, d)
	for len(text) > 0 {
		if len(x.ends) > x.fieldLimit {
			x.truncate(len(x.text) - len(text))
			break
		}
		size := min(len(text), strideSize) &^ (chunkSize - 1)
		chunks := text[:size]
		if size == 0 {
			chunks, size = x.lastChunk[:], len(text)
			for i := copy(chunks, text); i < chunkSize; i++ {
				chunks[i] = invalidByte
			}
		}
		capacity := len(chunks) + chunkSize
		x.ends = slices.Grow(x.ends, capacity)
		x.records = slices.Grow(x.records, capacity)
		x.irregular = slices.Grow(x.irregular, capacity)
		lastIrregular := max(len(x.irregular)-1, 0)
		scanChunks(x, chunks)
		if len(x.irregular) > blockSize {
			// A kernel adds an entry for each escaped quote, and a large field may have millions.
			x.irregular = x.irregular[:lastIrregular+len(slices.Compact(x.irregular[lastIrregular:]))]
		}
		text = text[size:]
	}
	for len(x.ends) > 0 && int(x.ends[len(x.ends)-1]) >= len(x.text) {
		x.ends = x.ends[:len(x.ends)-1] // invalidByte is also the delimiter of a dialect without one
	}
}

// scanBytes indexes up to limit records of any dialect, a byte at a time. It
// does not count breaks.
func (x *index) scanBytes(text []byte, d dialect, limit int) {
	x.reset(text, d)
	for at := 0; at < len(text) && len(x.records) < limit; {
		if d.isComment(text[at:]) {
			at += indexLineEnd(text[at:])
		} else {
			at = x.scanField(at)
			for at < len(text) && text[at] == d.delimiter {
				if x.ends = append(x.ends, uint32(at)); len(x.ends) > x.fieldLimit {
					x.truncate(at + 1)
					return
				}
				at = x.scanField(x.fieldStart(at))
			}
		}
		if at >= len(text) {
			return
		}
		x.endRecord(at)
		if at = skipLineBreak(text, at); len(x.ends) > x.fieldLimit && at < len(text) {
			x.truncate(at)
			return
		}
	}
}

func (x *index) truncate(size int) {
	x.text = x.text[:size]
	x.truncated = true
}

func (x *index) endRecord(at int) {
	x.ends = append(x.ends, uint32(at))
	x.records = append(x.records, uint32(len(x.ends)))
}

// fieldStart returns the offset of the field after the given delimiter offset.
func (x *index) fieldStart(delimiter int) int {
	if x.dialect.spaced && delimiter+1 < len(x.text) && x.text[delimiter+1] == ' ' {
		return delimiter + 2
	}
	return delimiter + 1
}

// scanField returns the end of the field that starts at an offset, and records whether it is
// irregular.
func (x *index) scanField(at int) int {
	text, d := x.text, &x.dialect
	start := at
	closed := -1
	irregular := false
	for at < len(text) && text[at] == d.quote {
		at += 1 + d.indexQuote(text[at+1:])
		if at == len(text) {
			x.inQuote = math.MaxUint64
			return at
		}
		at++
		irregular, closed = closed >= 0, at
	}
	for ; at < len(text) && text[at] != d.delimiter && !isLineBreak(text[at]); at++ {
		if text[at] == d.escape && d.escape != none {
			at = skipLineBreak(text, at+1) - 1
		}
	}
	if irregular || closed >= 0 && at > closed || d.escape != none && bytes.IndexByte(text[start:at], d.escape) >= 0 {
		x.irregular = append(x.irregular, uint32(len(x.ends)))
	}
	return at
}

// dropOpenRecord removes a last record whose CR may be the first half of a CRLF.
func (x *index) dropOpenRecord() {
	if n := len(x.records); n > 0 && x.end(n-1) == len(x.text)-1 && x.text[len(x.text)-1] == '\r' {
		x.records = x.records[:n-1]
	}
}

// firstField returns the index of a record's first field.
func (x *index) firstField(record int) int {
	if record == 0 {
		return 0
	}
	return int(x.records[record-1])
}

// start returns a record's offset. For len(x.records) it returns the offset after the last record.
func (x *index) start(record int) int {
	if record == 0 {
		return 0
	}
	return skipLineBreak(x.text, x.end(record-1))
}

func (x *index) end(record int) int { return int(x.ends[x.records[record]-1]) }

func (x *index) width(record int) int { return int(x.records[record]) - x.firstField(record) }

func (x *index) raw(record int) []byte { return x.text[x.start(record):x.end(record)] }

// fieldOffset returns a field's offset. It also accepts the incomplete record after the last one.
func (x *index) fieldOffset(record, column int) int {
	if column == 0 {
		return x.start(record)
	}
	return x.fieldStart(int(x.ends[x.firstField(record)+column-1]))
}

func (x *index) field(record, column int) []byte {
	return x.text[x.fieldOffset(record, column):x.ends[x.firstField(record)+column]]
}

// countRecordsBefore counts the records that start before offset.
func (x *index) countRecordsBefore(offset int) int {
	return sort.Search(len(x.records), func(record int) bool { return x.start(record) >= offset })
}

// countOpenFields counts the complete fields after the last record.
func (x *index) countOpenFields() int { return len(x.ends) - x.firstField(len(x.records)) }
