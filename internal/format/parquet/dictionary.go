package parquet

import (
	"encoding/binary"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"unsafe"

	"github.com/zeebo/xxh3"

	"github.com/millrace-io/millrace/internal/batch"
)

const (
	maxEntries = math.MaxUint16
	// maxInline is the maximum length of a string that is stored in its key, with the length in the
	// top byte.
	maxInline = 7
	hashedTag = 0xff << 56
	// slotsPerEntry keeps most keys in their first slot.
	slotsPerEntry = 3
	// minPrefetchEntries is the size up to which a dictionary stays in cache without prefetching.
	minPrefetchEntries = 64
)

// seeds are random so that input cannot be crafted to cause hash collisions.
var seeds = [4]uint64{rand.Uint64(), rand.Uint64(), rand.Uint64(), rand.Uint64()}

// dictionary assigns indices to a column chunk's distinct values. Each has a 64-bit key: the bits
// of a number, a short string inline, or the hash of a longer string.
type dictionary struct {
	slots []uint16 // an index into keys, or 0
	// keys[i+1] is the key of entry i. keys[0] duplicates keys[1], whose slot is occupied, so an empty
	// slot never matches a key that hashes to it.
	keys []uint64
	// hashed is true if some string exceeds maxInline. Only then are the entries stored in strings.
	hashed  bool
	strings batch.Column
	// remapped maps each entry of the source dictionary to an index into keys, or 0.
	source   *batch.Column
	remapped []uint16
}

func (d *dictionary) reset() {
	d.slots, d.keys, d.hashed = d.slots[:0], d.keys[:0], false
	d.strings.Reset()
	d.source = nil
}

func (d *dictionary) len() int { return max(len(d.keys)-1, 0) }

func (d *dictionary) getRetainedBytes() int {
	return 2*(cap(d.slots)+cap(d.remapped)) + 8*cap(d.keys) + cap(d.strings.Data) + 8*cap(d.strings.Spans)
}

// encode sets indices to the entries of up to blockRows values and inserts new ones; the
// dictionary must have capacity for all. On a hash collision it inserts nothing and returns false,
// and the dictionary must not be given more values.
func (d *dictionary) encode(indices []uint16, v *valueBlock, shared *encoderState) bool {
	keys, entries := v.numbers, d.len()
	if len(v.spans) > 0 {
		keys = shared.scratch.keys[:len(v.spans)]
		if !d.hashed && !computeInlineKeys(keys, v) {
			d.materializeStrings(shared.scratch)
		}
		if d.hashed {
			computeHashedKeys(keys, v)
		}
	}
	if entries == 0 {
		d.keys = append(d.keys, keys[0])
		d.rehash(shared.minSlots)
		d.findOrInsert(keys[0], v, 0)
	}
	for _, i := range d.probe(indices, keys, shared.scratch) {
		indices[i] = d.findOrInsert(keys[i], v, int(i))
	}
	if d.hashed && !d.verifyMatches(indices, v, shared.scratch) {
		d.keys, d.strings.Spans = d.keys[:entries+1], d.strings.Spans[:entries]
		return false
	}
	return true
}

func (d *dictionary) getShift() uint { return uint(bits.LeadingZeros64(uint64(len(d.slots) - 1))) }

func hashToSlot(key uint64, shift uint) uint64 {
	return multiplyFold(key^seeds[0], 0x9e3779b97f4a7c15) * 0xd6e8feb86659fd93 >> (shift & 63)
}

func multiplyFold(a, b uint64) uint64 {
	high, low := bits.Mul64(a, b)
	return high ^ low
}

// probe checks the first slot of each key, and returns the indices of the keys that miss. Each
// pass prefetches the memory for the next, so that cache misses overlap.
func (d *dictionary) probe(indices []uint16, keys []uint64, s *scratch) (missed []uint16) {
	slots, known, shift := unsafe.Pointer(&d.slots[0]), unsafe.Pointer(&d.keys[0]), d.getShift()
	indices, offsets := indices[:len(keys)], s.offsets[:len(keys)]
	for i, key := range keys {
		offsets[i] = uint32(2 * hashToSlot(key, shift))
	}
	d.prefetch(slots, offsets)
	for i, offset := range offsets {
		index := *(*uint16)(unsafe.Add(slots, offset))
		indices[i], offsets[i] = index-1, 8*uint32(index)
	}
	d.prefetch(known, offsets)
	if d.hashed {
		d.prefetch(unsafe.Pointer(&d.strings.Spans[0]), offsets) // off by one entry, but usually the same cache line
	}
	missed = findMismatches(&s.missed, known, offsets, keys)
	for n, i := range missed {
		offsets[n] = 8 * uint32(d.slots[(hashToSlot(keys[i], shift)+1)&uint64(len(d.slots)-1)])
	}
	d.prefetch(known, offsets[:len(missed)])
	return missed
}

func (d *dictionary) prefetch(from unsafe.Pointer, offsets []uint32) {
	if len(d.keys) > minPrefetchEntries {
		prefetch(from, offsets)
	}
}

// Inlined, the loop would keep its variables on the stack.
//
//go:noinline
func findMismatches(list *[blockRows]uint16, known unsafe.Pointer, offsets []uint32, keys []uint64) []uint16 {
	n := uint(0)
	for i, offset := range offsets[:len(keys)] {
		list[n%blockRows] = uint16(i)
		n += boolToBit(*(*uint64)(unsafe.Add(known, offset)) != keys[i])
	}
	return list[:n]
}

// findOrInsert returns the entry for key, and inserts value i of v if there is none.
func (d *dictionary) findOrInsert(key uint64, v *valueBlock, i int) uint16 {
	slot := hashToSlot(key, d.getShift())
	for ; d.slots[slot] != 0; slot = (slot + 1) & uint64(len(d.slots)-1) {
		if index := d.slots[slot]; d.keys[index] == key {
			return index - 1
		}
	}
	d.slots[slot] = uint16(len(d.keys))
	d.keys = append(d.keys, key)
	if d.hashed {
		d.strings.AppendBytes(v.bytes(v.spans[i]))
	}
	if len(d.keys)*slotsPerEntry > len(d.slots) {
		d.rehash(2 * len(d.slots))
	}
	return uint16(d.len() - 1)
}

// rehash builds a table of at least size slots. It reuses the capacity of the previous chunk's
// table, which the same column is likely to need again.
func (d *dictionary) rehash(size int) {
	if size > cap(d.slots) {
		d.slots = make([]uint16, size)
	} else {
		d.slots = d.slots[:min(cap(d.slots), size*64)]
		clear(d.slots)
	}
	slots, shift := d.slots, d.getShift()
	for entry, key := range d.keys[1:] {
		slot := hashToSlot(key, shift)
		for slots[slot] != 0 {
			slot = (slot + 1) & uint64(len(slots)-1)
		}
		slots[slot] = uint16(entry + 1)
	}
}

// computeInlineKeys computes the keys of v, and reports whether all values fit in maxInline bytes.
func computeInlineKeys(keys []uint64, v *valueBlock) bool {
	from, lengths := getPointer(v.data), uint32(0)
	keys = keys[:len(v.spans)]
	for i, span := range v.spans {
		lengths |= span.Len
		keys[i] = loadUint64(from, span.Start)&prefixMasks[span.Len&maxInline][0] | uint64(span.Len)<<56
	}
	return lengths <= maxInline
}

func computeHashedKeys(keys []uint64, v *valueBlock) {
	from := getPointer(v.data)
	keys = keys[:len(v.spans)]
	for i, span := range v.spans {
		first, second := loadPrefix(from, span)
		key := multiplyFold(first^seeds[0], second^seeds[1]) + uint64(span.Len)
		if end := span.Start + span.Len; span.Len > 32 {
			key = xxh3.Hash(v.bytes(span)) ^ key
		} else if span.Len > 16 {
			key += multiplyFold(loadUint64(from, end-16)^seeds[2], loadUint64(from, end-8)^seeds[3])
		}
		key |= hashedTag
		if inline := first | uint64(span.Len)<<56; span.Len <= maxInline {
			key = inline
		}
		keys[i] = key
	}
}

// verifyMatches reports whether each value equals the entry that its hash selected.
func (d *dictionary) verifyMatches(indices []uint16, v *valueBlock, s *scratch) bool {
	from, known, entries := getPointer(v.data), getPointer(d.strings.Data), s.matchedSpans[:len(v.spans)]
	offsets, spans := s.offsets[:len(entries)], d.strings.Spans
	for i, id := range indices[:len(entries)] {
		entries[i], offsets[i] = spans[id], spans[id].Start
	}
	d.prefetch(known, offsets)
	if len(d.strings.Data) > 16*len(spans) {
		d.prefetch(unsafe.Add(known, 31), offsets) // Long strings often end in the next cache line.
	}
	var difference uint64
	for i, span := range v.spans {
		entry := entries[i]
		if entry.Len != span.Len {
			return false
		}
		masks := &prefixMasks[min(span.Len, 16)]
		difference |= (loadUint64(from, span.Start) ^ loadUint64(known, entry.Start)) & masks[0]
		difference |= (loadUint64(from, span.Start+8) ^ loadUint64(known, entry.Start+8)) & masks[1]
		if span.Len > 32 {
			difference |= uint64(boolToBit(string(v.bytes(span)) != string(d.strings.Bytes(int(indices[i])))))
		} else if last := span.Len - 8; span.Len > 16 {
			difference |= loadUint64(from, span.Start+last) ^ loadUint64(known, entry.Start+last)
			difference |= loadUint64(from, span.Start+last-8) ^ loadUint64(known, entry.Start+last-8)
		}
	}
	return difference == 0
}

// materializeStrings copies the inline entries to strings, because hashed keys cannot be decoded.
func (d *dictionary) materializeStrings(s *scratch) {
	entries := d.listEntries(true, s)
	for _, span := range entries.spans {
		d.strings.AppendBytes(entries.bytes(span))
	}
	d.hashed = true
}

// listEntries returns the values in index order.
func (d *dictionary) listEntries(usesSpans bool, s *scratch) valueBlock {
	keys := d.keys[min(1, len(d.keys)):]
	if !usesSpans {
		return valueBlock{numbers: keys}
	}
	if d.hashed {
		return valueBlock{data: d.strings.Data, spans: d.strings.Spans}
	}
	data, spans := slices.Grow(s.entries.data[:0], 8*len(keys)+batch.Padding), s.entries.spans[:0]
	for _, key := range keys {
		spans = append(spans, batch.Span{Start: uint32(len(data)), Len: uint32(key >> 56)})
		data = binary.LittleEndian.AppendUint64(data, key)
	}
	s.entries = valueBlock{data: data, spans: spans}
	return s.entries
}
