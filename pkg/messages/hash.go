package messages

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
)

// HashBlockSize is the size of the blocks that a Hash is computed from.
const HashBlockSize = 64 << 10

// Hash is the sum, in two 64-bit halves, of the XXH3-128 of each block of a file,
// seeded with the block's index. It does not depend on how the file was split.
type Hash struct{ Hi, Lo uint64 }

// Plus returns the hash of the union of two disjoint sets of blocks.
func (h Hash) Plus(other Hash) Hash { return Hash{h.Hi + other.Hi, h.Lo + other.Lo} }

// MarshalText returns 32 hexadecimal digits.
func (h Hash) MarshalText() ([]byte, error) {
	var raw [16]byte
	binary.BigEndian.PutUint64(raw[:], h.Hi)
	binary.BigEndian.PutUint64(raw[8:], h.Lo)
	return hex.AppendEncode(make([]byte, 0, 32), raw[:]), nil
}

// UnmarshalText is the inverse of MarshalText.
func (h *Hash) UnmarshalText(text []byte) error {
	var raw [16]byte
	if len(text) != 2*len(raw) {
		return fmt.Errorf("hash has %d digits, expected %d", len(text), 2*len(raw))
	}
	_, err := hex.Decode(raw[:], text)
	*h = Hash{binary.BigEndian.Uint64(raw[:]), binary.BigEndian.Uint64(raw[8:])}
	return err
}
