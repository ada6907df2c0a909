package partition

import "math/bits"

// hashTable maps 128-bit keys to ids, with the keys inline so that a lookup
// touches one cache line.
type hashTable struct {
	entries []hashEntry
	used    int
}

type hashEntry struct {
	low, high uint64
	idPlusOne int32 // the id plus one, so that 0 is a free entry
}

func newHashTable() hashTable { return hashTable{entries: make([]hashEntry, 256)} }

// find returns the key's entry, or the free one where it belongs.
func (x *hashTable) find(low, high uint64) *hashEntry {
	a, b := bits.Mul64(low^0x9E3779B97F4A7C15, high^0xD6E8FEB86659FD93)
	for offset := (a ^ b) * 0xA0761D6478BD642F >> 32; ; offset++ {
		if e := &x.entries[offset&uint64(len(x.entries)-1)]; e.low == low && e.high == high || e.idPlusOne == 0 {
			return e
		}
	}
}

func (x *hashTable) add(low, high uint64, id int32) {
	// A sparse table keeps the first probe predictable.
	if x.used++; x.used*4 > len(x.entries) {
		old := x.entries
		x.entries = make([]hashEntry, 2*len(old))
		for _, e := range old {
			if e.idPlusOne != 0 {
				*x.find(e.low, e.high) = e
			}
		}
	}
	*x.find(low, high) = hashEntry{low, high, id + 1}
}
