package identity

import (
	"io"

	"github.com/millrace-io/millrace/internal/contenthash"
	"github.com/millrace-io/millrace/pkg/messages"
)

// unpackedHasher hashes the decompressed bytes of a file. Those of an archive are
// its data members, end to end, so a zipped file has the content of the plain one.
type unpackedHasher struct {
	content contenthash.Hasher
	// prefixHash is the hash of the first prefixSize bytes.
	prefixSize int64
	prefixHash messages.Hash

	isArchive bool
	// countsRows is true if markRows is called, so that members without rows can be left out.
	countsRows    bool
	member        contenthash.Hasher
	memberHasRows bool
	memberCount   int
	members       []messages.Hash
}

// tee is a format.Reader's OnUnpack.
func (h *unpackedHasher) tee(content io.Reader) io.Reader {
	h.endMember()
	h.memberCount++
	return io.TeeReader(content, h)
}

func (h *unpackedHasher) Write(data []byte) (int, error) {
	rest := data
	if missing := h.prefixSize - h.content.Size(); missing > 0 && missing <= int64(len(data)) {
		_, _ = h.content.Write(data[:missing])
		h.prefixHash = h.content.Sum()
		rest = data[missing:]
	}
	_, _ = h.content.Write(rest)
	if h.memberCount > 1 {
		_, _ = h.member.Write(data)
	}
	return len(data), nil
}

// markRows records that the current member has rows. h may be nil.
func (h *unpackedHasher) markRows() {
	if h != nil {
		h.memberHasRows = true
	}
}

func (h *unpackedHasher) endMember() {
	hasher := &h.member
	if h.memberCount == 1 {
		hasher = &h.content // It has hashed nothing else.
	}
	if h.isArchive && hasher.Size() > 0 && (h.memberHasRows || !h.countsRows) {
		h.members = append(h.members, hasher.Sum())
	}
	h.member.Reset(0)
	h.memberHasRows = false
}

func (h *unpackedHasher) listMembers() []messages.Hash {
	if h.memberCount < 2 {
		return nil
	}
	h.endMember()
	return h.members
}
