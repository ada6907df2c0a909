package deletion

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"sort"
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
)

const (
	digestSize = 8
	// maxDigests bounds a filter's share of each ledger checkpoint and of the parsers' plan.
	maxDigests = 4_000_000

	maxCachedTuples     = 4096
	maxCachedTupleBytes = 256
)

// digester hashes the key columns of rows. The hash is cryptographic, because a fast
// one can be inverted for short values. It is not safe for concurrent use.
type digester struct {
	keyIndices []int
	saltSize   int
	message    []byte // the salt, and then the last tuple
	cache      map[string]uint64
}

func newDigester(salt []byte, keyIndices []int) *digester {
	return &digester{keyIndices: keyIndices, saltSize: len(salt), message: slices.Clone(salt), cache: map[string]uint64{}}
}

// computeDigest returns the digest of a row. If repeated is true, an earlier call has returned it.
func (d *digester) computeDigest(rows *batch.Batch, row int) (digest uint64, repeated bool) {
	message := d.message[:d.saltSize]
	for _, index := range d.keyIndices {
		// Each value is followed by its length plus 1, or by 0 if it is null.
		length := 0
		if column, start := &rows.Columns[index], len(message); !column.IsNull(row) {
			message = column.AppendText(message, rows.Fields[index].Type, row)
			length = len(message) - start + 1
		}
		message = binary.BigEndian.AppendUint32(message, uint32(length))
	}
	d.message = message
	tuple := message[d.saltSize:]
	if digest, repeated = d.cache[string(tuple)]; repeated {
		return digest, true
	}
	sum := sha256.Sum256(message)
	digest = binary.BigEndian.Uint64(sum[:])
	if len(d.cache) < maxCachedTuples && len(tuple) <= maxCachedTupleBytes {
		d.cache[string(tuple)] = digest
	}
	return digest, false
}

// digestSet collects up to limit distinct digests. It is safe for concurrent use.
type digestSet struct {
	limit int

	mu            sync.Mutex
	digests       []uint64
	distinctCount int // after the last deduplication
}

func (s *digestSet) add(digests ...uint64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.digests = append(s.digests, digests...)
	if len(s.digests) <= s.limit || len(s.digests) < s.distinctCount+s.limit/4 {
		return nil
	}
	return s.deduplicate()
}

func (s *digestSet) deduplicate() error {
	slices.Sort(s.digests)
	s.digests = slices.Compact(s.digests)
	if s.distinctCount = len(s.digests); s.distinctCount > s.limit {
		return config.Errorf("--where: the matching rows have more than %s distinct values in the columns that it tests, so nothing was deleted: "+
			"delete fewer rows at a time, or select them with <, >, != or PATH, which have no limit", humanize.Comma(int64(s.limit)))
	}
	return nil
}

// encode returns the set as messages.DeleteFilter.Digests.
func (s *digestSet) encode() ([]byte, error) {
	if err := s.deduplicate(); err != nil {
		return nil, err
	}
	encoded := make([]byte, 0, digestSize*len(s.digests))
	for _, digest := range s.digests {
		encoded = binary.BigEndian.AppendUint64(encoded, digest)
	}
	return encoded, nil
}

func containsDigest(encoded []byte, digest uint64) bool {
	getDigest := func(index int) uint64 { return binary.BigEndian.Uint64(encoded[digestSize*index:]) }
	count := len(encoded) / digestSize
	index := sort.Search(count, func(index int) bool { return getDigest(index) >= digest })
	return index < count && getDigest(index) == digest
}
