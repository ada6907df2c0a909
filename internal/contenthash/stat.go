package contenthash

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"github.com/millrace-io/millrace/pkg/messages"
)

// SumStat returns an element of messages.OfferFilesRequest.StatHashes. It is never 0.
func SumStat(stat *messages.Stat) uint64 {
	var fields [32]byte
	for i, field := range [...]int64{stat.Size, stat.Modified, stat.Inode, stat.Changed} {
		binary.LittleEndian.PutUint64(fields[8*i:], uint64(field))
	}
	return max(xxh3.HashSeed(fields[:], xxh3.HashString(stat.ETag)), 1)
}
