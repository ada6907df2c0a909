package storagetest

import (
	"maps"
	"math/rand/v2"
	"slices"
)

// entryChange is an unsynced change to a directory entry. Any subset of changes may persist
// through a power loss, except that a rename never loses both names.
type entryChange struct {
	directory  *node
	name       string
	target     *node
	dependency *entryChange
	durable    bool
}

func (c *entryChange) applyTo(entries map[string]*node) {
	if c.target == nil {
		delete(entries, c.name)
	} else {
		entries[c.name] = c.target
	}
}

// syncChanges makes the changes in directory durable, with those that they depend on or replace.
func (d *Disk) syncChanges(directory *node) {
	type l struct {
		directory *node
		name      string
	}
	replaced := map[l]bool{}
	for _, c := range slices.Backward(d.pending) {
		if key := (l{c.directory, c.name}); c.durable || c.directory == directory || replaced[key] {
			c.durable = true
			replaced[key] = true
			if c.dependency != nil {
				c.dependency.durable = true
			}
		}
	}
	d.pending = slices.DeleteFunc(d.pending, func(c *entryChange) bool {
		if c.durable {
			c.applyTo(c.directory.durable)
		}
		return c.durable
	})
}

// Crash returns a new disk, without faults, in the state after a power loss: all synced data, and
// a subset of the unsynced data that seed selects. Seed 0 selects none. d is not changed.
func (d *Disk) Crash(seed uint64) *Disk {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	loss := powerLoss{random: rand.New(rand.NewPCG(seed, 0)), persistedChanges: map[*node][]*entryChange{}, copies: map[*node]*node{}}
	if seed != 0 {
		loss.persistProbability = 0.1 + 0.9*loss.random.Float64()
	}
	persisted := map[*entryChange]bool{}
	for _, c := range d.pending {
		if loss.persistsWrite() && (c.dependency == nil || c.dependency.durable || persisted[c.dependency]) {
			persisted[c] = true
			loss.persistedChanges[c.directory] = append(loss.persistedChanges[c.directory], c)
		}
	}
	return &Disk{root: loss.recoverNode(d.root)}
}

type powerLoss struct {
	random             *rand.Rand
	persistProbability float64
	persistedChanges   map[*node][]*entryChange
	copies             map[*node]*node // preserves hard links
}

func (l *powerLoss) persistsWrite() bool {
	return l.random.Float64() < l.persistProbability
}

func (l *powerLoss) recoverNode(old *node) *node {
	if recovered := l.copies[old]; recovered != nil {
		return recovered
	}
	recovered := &node{}
	l.copies[old] = recovered
	if old.entries == nil {
		recovered.data = l.recoverContent(old)
		recovered.syncedSize = len(recovered.data)
		return recovered
	}
	recovered.entries = maps.Clone(old.durable)
	for _, c := range l.persistedChanges[old] {
		c.applyTo(recovered.entries)
	}
	for _, name := range slices.Sorted(maps.Keys(recovered.entries)) {
		recovered.entries[name] = l.recoverNode(recovered.entries[name])
	}
	recovered.durable = maps.Clone(recovered.entries)
	return recovered
}

// recoverContent returns the synced bytes of file, followed by none, all or a prefix of the
// unsynced bytes. A prefix may be padded with zeros.
func (l *powerLoss) recoverContent(file *node) []byte {
	if file.syncedSize == len(file.data) || !l.persistsWrite() {
		return slices.Clip(file.data[:file.syncedSize])
	}
	data := slices.Clone(file.data)
	tornOffset := file.syncedSize + l.random.IntN(len(data)-file.syncedSize)
	switch l.random.IntN(3) {
	case 0:
		data = data[:tornOffset]
	case 1:
		clear(data[tornOffset:])
	}
	return data
}
