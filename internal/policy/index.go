package policy

import (
	"path"
	"runtime/debug"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/millrace-io/millrace/internal/filename"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
)

// maxPathsPerKey keeps many files with one content from making insertion quadratic.
const maxPathsPerKey = 64

// Index maps the keys that identify a content to the paths that have had it. Nothing
// is removed, so callers check each path's current record. It is safe for concurrent use.
type Index struct {
	mu sync.Mutex
	// state is indexed on first use, because most runs over a large table find no new file.
	state *ledger.State
	// slots is a hash table with linear probing, which takes a quarter of a map's
	// memory. A slot has a key in its high half, and an index in paths plus 1 in its low half.
	slots []uint64
	used  int
	paths []*string
}

// NewIndex returns an index of state, which must not change during a call.
func NewIndex(state *ledger.State) *Index { return &Index{state: state} }

type indexKey uint32

func newKey(a, b uint64) indexKey {
	const multiplier = 0x9E3779B97F4A7C15
	mixed := (a*multiplier ^ b) * multiplier
	return indexKey((mixed ^ mixed>>29) * multiplier >> 32)
}

func newInodeKey(inode int64) indexKey { return newKey(uint64(inode), 1) }

func newHashKey(hash messages.Hash, pathValues uint32) indexKey {
	return newKey(hash.Lo, uint64(pathValues))
}

func newAnchorKey(head, anchor, pathValues uint32) indexKey {
	return newKey(uint64(head)<<32|uint64(anchor), uint64(pathValues))
}

func newHeadKey(content *messages.Content) indexKey {
	return newAnchorKey(content.Head, 2, content.PathValues) // An anchor is odd or 0.
}

func newTimeKey(content *messages.Content, modified int64) indexKey {
	return newKey(uint64(modified), uint64(content.Head))
}

// newHashTimeKey finds unchanged content whose Head another version's decoder computed.
func newHashTimeKey(content *messages.Content, modified int64) indexKey {
	return newKey(uint64(modified/1e9), content.Hash.Lo)
}

func newStemTimeKey(location string, content *messages.Content, modified int64) indexKey {
	return newKey(xxh3.HashString(filename.GetStem(path.Base(location)))+uint64(modified/1e9), uint64(content.Head))
}

func newNameKey(location string) indexKey {
	return newKey(xxh3.HashString(getOriginalName(location)), 2)
}

func newSiblingKey(location string) indexKey {
	return newKey(xxh3.HashString(filename.GetStem(location)), 3)
}

// getOriginalName returns a file's base name before any compression or rotation.
func getOriginalName(location string) string { return filename.GetOriginal(path.Base(location)) }

// Add indexes record.
func (x *Index) Add(record *ledger.File) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.build()
	x.paths = append(x.paths, new(record.Path)) // A pointer into record would keep it alive once it is replaced.
	x.addKeys(record)
}

func (x *Index) build() {
	if state := x.state; state != nil {
		const keysPerFile, largeFileCount = 4, 500_000
		if x.state = nil; len(state.Files) > largeFileCount {
			debug.FreeOSMemory() // Otherwise the index would come on top of the listing's garbage.
		}
		x.slots = make([]uint64, 1024+len(state.Files)*keysPerFile*6/5)
		x.paths = make([]*string, 0, len(state.Files)/16*17)
		for _, record := range state.Files {
			x.paths = append(x.paths, &record.Path)
			x.addKeys(record)
		}
	}
}

func (x *Index) addKeys(record *ledger.File) {
	if record.IsIngested() {
		x.addVersion(record.Path, &record.Stat, &record.Content, record.Counts.Read)
		if filename.IsPacked(record.Path) {
			x.insert(newSiblingKey(record.Path))
		}
	}
	if detail := record.Detail; detail != nil {
		x.addVersion(record.Path, &detail.IngestedStat, &record.Content, record.Counts.Read)
		if detail.Listed.Size > 0 {
			x.addVersion(record.Path, &record.Stat, &detail.Listed, record.Counts.Read)
		}
		x.addMembers(detail.Members, record.Content.PathValues)
		for i := range detail.Previous {
			previous := &detail.Previous[i]
			x.addVersion(record.Path, &previous.Stat, &previous.Content, previous.Counts.Read)
			x.addMembers(previous.Members, previous.Content.PathValues)
		}
	}
}

func (x *Index) addVersion(location string, stat *messages.Stat, content *messages.Content, records int64) {
	if stat.Inode != 0 {
		x.insert(newInodeKey(stat.Inode))
	}
	if records == 0 {
		return
	}
	if content.Size > 0 {
		x.insert(newHashKey(content.Hash, content.PathValues))
	}
	if content.PathValues != 0 {
		x.insert(newStemTimeKey(location, content, stat.Modified))
		x.insert(newHashTimeKey(content, stat.Modified))
		if hasNanoseconds(stat.Modified) {
			x.insert(newTimeKey(content, stat.Modified))
		}
	}
	if content.Head == 0 {
		x.insert(newNameKey(location))
	} else {
		x.insert(newAnchorKey(content.Head, content.Anchor, content.PathValues))
		x.insert(newHeadKey(content))
	}
}

func (x *Index) addMembers(members []messages.Hash, pathValues uint32) {
	for _, member := range members {
		x.insert(newHashKey(member, pathValues))
	}
}

// insert adds key for the last of paths.
func (x *Index) insert(key indexKey) {
	if x.used > len(x.slots)/8*7 {
		old := x.slots
		x.slots = make([]uint64, 2*len(old))
		for _, slot := range old {
			if slot != 0 {
				x.slots[x.findFreeSlot(indexKey(slot>>32), func(int) {})] = slot
			}
		}
	}
	location, count, oldest, present := x.paths[len(x.paths)-1], 0, -1, false
	target := x.findFreeSlot(key, func(i int) {
		count++
		present = present || *x.paths[uint32(x.slots[i])-1] == *location
		if oldest < 0 || x.slots[i] < x.slots[oldest] {
			oldest = i
		}
	})
	switch {
	case present:
		return
	case count >= maxPathsPerKey:
		target = oldest
	default:
		x.used++
	}
	x.slots[target] = uint64(key)<<32 | uint64(len(x.paths))
}

// findFreeSlot calls visit with each slot that has key, and returns the next free one.
func (x *Index) findFreeSlot(key indexKey, visit func(slot int)) int {
	for i := int(uint64(key) * uint64(len(x.slots)) >> 32); ; i++ {
		if i == len(x.slots) {
			i = 0
		}
		if x.slots[i] == 0 {
			return i
		}
		if indexKey(x.slots[i]>>32) == key {
			visit(i)
		}
	}
}

func (x *Index) findPaths(key indexKey) (paths []string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.build()
	x.findFreeSlot(key, func(i int) { paths = append(paths, *x.paths[uint32(x.slots[i])-1]) })
	return paths
}
