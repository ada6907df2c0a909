package httpclient

import (
	"cmp"
	"slices"

	"github.com/zeebo/xxh3"
)

// prefixVerifier checks that response bodies which all start at offset 0 have the same version.
// Each body must match the checksums of the prefixes that earlier bodies delivered.
type prefixVerifier struct {
	hash           *xxh3.Hasher
	position       int64
	checkpoints    []checkpoint // where earlier bodies ended, sorted by position
	nextCheckpoint int          // index of the first checkpoint that the current body has not reached
}

type checkpoint struct {
	position int64
	checksum uint64
}

func newPrefixVerifier() *prefixVerifier { return &prefixVerifier{hash: xxh3.New()} }

// matches hashes the next bytes of the current body, and returns false if a checkpoint differs.
func (v *prefixVerifier) matches(data []byte) bool {
	for ; v.nextCheckpoint < len(v.checkpoints) && v.checkpoints[v.nextCheckpoint].position <= v.position+int64(len(data)); v.nextCheckpoint++ {
		reached := v.checkpoints[v.nextCheckpoint]
		prefixLength := reached.position - v.position
		_, _ = v.hash.Write(data[:prefixLength])
		data = data[prefixLength:]
		v.position = reached.position
		if v.hash.Sum64() != reached.checksum {
			return false
		}
	}
	_, _ = v.hash.Write(data)
	v.position += int64(len(data))
	return true
}

// restart records a checkpoint at the current position, and resets for a new body.
func (v *prefixVerifier) restart() {
	index, found := slices.BinarySearchFunc(v.checkpoints, v.position, func(c checkpoint, position int64) int {
		return cmp.Compare(c.position, position)
	})
	if !found {
		v.checkpoints = slices.Insert(v.checkpoints, index, checkpoint{v.position, v.hash.Sum64()})
	}
	v.hash.Reset()
	v.position = 0
	v.nextCheckpoint = 0
}

// getMaxPosition returns the length of the longest earlier body.
func (v *prefixVerifier) getMaxPosition() int64 {
	if len(v.checkpoints) == 0 {
		return 0
	}
	return v.checkpoints[len(v.checkpoints)-1].position
}
