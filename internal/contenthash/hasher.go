// Package contenthash computes the messages.Hash that identifies a file's content.
package contenthash

import (
	"github.com/zeebo/xxh3"

	"github.com/millrace-io/millrace/pkg/messages"
)

// Hasher hashes consecutive bytes. The zero value starts at offset 0.
type Hasher struct {
	offset       int64
	sum          messages.Hash // of the complete blocks
	partialBlock []byte
	anchors      []uint16
}

// Reset starts at offset, which is a multiple of messages.HashBlockSize.
func (h *Hasher) Reset(offset int64) { *h = Hasher{offset: offset, partialBlock: h.partialBlock[:0]} }

// Size returns the offset after the last byte.
func (h *Hasher) Size() int64 { return h.offset }

// Write implements io.Writer, and never fails.
func (h *Hasher) Write(data []byte) (int, error) {
	written := len(data)
	for len(data) > 0 {
		index := h.offset / messages.HashBlockSize
		block := data[:min(len(data), messages.HashBlockSize-len(h.partialBlock))]
		data = data[len(block):]
		h.offset += int64(len(block))
		if len(block) < messages.HashBlockSize {
			h.partialBlock = append(h.partialBlock, block...)
			block = h.partialBlock
		}
		if len(block) == messages.HashBlockSize {
			h.sum = h.sum.Plus(hashBlock(block, index))
			h.addAnchors(block, index)
			h.partialBlock = h.partialBlock[:0]
		}
	}
	return written, nil
}

func hashBlock(block []byte, index int64) messages.Hash {
	return messages.Hash(xxh3.Hash128Seed(block, uint64(index)))
}

// Sum returns the hash of the bytes so far.
func (h *Hasher) Sum() messages.Hash {
	if len(h.partialBlock) == 0 {
		return h.sum
	}
	return h.sum.Plus(hashBlock(h.partialBlock, h.offset/messages.HashBlockSize))
}

// GetAnchors returns messages.Digest.Anchors for the bytes so far.
func (h *Hasher) GetAnchors() []uint16 {
	h.addAnchors(h.partialBlock, h.offset/messages.HashBlockSize)
	return h.anchors
}

func (h *Hasher) addAnchors(block []byte, blockIndex int64) {
	start := blockIndex * messages.HashBlockSize
	count := messages.CountAnchors(start + int64(len(block)))
	for i := messages.CountAnchors(start); i < count; i++ {
		if len(h.anchors) < count {
			h.anchors = append(h.anchors, make([]uint16, count-len(h.anchors))...)
		}
		end := messages.AnchorSize<<i - start
		h.anchors[i] = uint16(Sum32(block[end-messages.AnchorSize : end]))
	}
}

// Sum32 returns a short hash of data that is never 0.
func Sum32(data []byte) uint32 { return uint32(xxh3.Hash(data)) | 1 }
