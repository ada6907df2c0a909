package source

import "sync"

// directoryCache computes one value for each directory of a source, once.
// The zero value is empty. It is safe for concurrent use.
type directoryCache[T any] struct {
	mutex   sync.Mutex
	entries map[directoryKey]func() (T, error)
}

type directoryKey struct {
	source    *ResolvedSource
	directory string
}

// get returns the cached result for directory. compute may call get for another directory.
func (c *directoryCache[T]) get(source *ResolvedSource, directory string, compute func() (T, error)) (T, error) {
	key := directoryKey{source, directory}
	c.mutex.Lock()
	entry := c.entries[key]
	if entry == nil {
		if c.entries == nil {
			c.entries = map[directoryKey]func() (T, error){}
		}
		entry = sync.OnceValues(compute)
		c.entries[key] = entry
	}
	c.mutex.Unlock()
	return entry()
}
