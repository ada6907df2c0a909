package contenthash

import (
	"errors"
	"io"
	"math"

	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/pkg/messages"
)

// tailSize is how many bytes messages.Digest.Tail covers.
const tailSize = 4 << 10

// Reader hashes a file's bytes as a decoder reads them through it, and reads by
// itself only those that the decoder skipped. It is not safe for concurrent use.
type Reader struct {
	file io.ReaderAt
	size int64 // or storage.UnknownSize
	// The bytes from hasher's offset to end have not been hashed yet.
	hasher Hasher
	end    int64
	buffer []byte
	err    error
	onRead func(hashedBytes int)
}

// Reset starts on file. If byteRange is not nil, only the blocks that start in it
// are hashed. onRead, if not nil, is called after each read.
func (r *Reader) Reset(file io.ReaderAt, size int64, byteRange *messages.Range, onRead func(hashedBytes int)) {
	*r = Reader{file: file, size: size, end: size, hasher: r.hasher, buffer: r.buffer, onRead: onRead}
	if size == storage.UnknownSize {
		r.end = math.MaxInt64
	}
	r.hasher.Reset(0)
	if byteRange != nil {
		r.hasher.Reset(min(roundUpToBlock(byteRange.From), r.end))
		r.end = min(roundUpToBlock(byteRange.To), r.end)
	}
}

func roundUpToBlock(offset int64) int64 {
	return (offset + messages.HashBlockSize - 1) / messages.HashBlockSize * messages.HashBlockSize
}

// Err returns the file's own read error, which distinguishes I/O errors from invalid content.
func (r *Reader) Err() error { return r.err }

// GetOffset returns the offset of the first byte that has not been hashed.
func (r *Reader) GetOffset() int64 { return r.hasher.offset }

// Pause stops hashing until Truncate, for a file whose last record may be incomplete.
func (r *Reader) Pause() { r.end = r.hasher.offset }

// Truncate makes size, which is not before any hashed byte, the end of the file.
func (r *Reader) Truncate(size int64) { r.size, r.end = size, size }

// ReadAt implements io.ReaderAt.
func (r *Reader) ReadAt(buffer []byte, offset int64) (int, error) {
	n, err := r.file.ReadAt(buffer, offset)
	var unhashed []byte
	if next, stop := r.hasher.offset, min(offset+int64(n), r.end); offset <= next && next < stop {
		unhashed = buffer[next-offset : stop-offset]
		_, _ = r.hasher.Write(unhashed)
	}
	if r.onRead != nil {
		r.onRead(len(unhashed))
	}
	switch {
	case err == nil:
	case err != io.EOF: // A wrapped EOF is a broken connection.
		r.err = err
	case r.size == storage.UnknownSize:
		if offset <= r.hasher.offset {
			r.end = r.hasher.offset
		}
	case offset+int64(n) < r.size:
		err = storage.ErrChanged
		r.err = err
	}
	return n, err
}

// hashUpTo hashes the bytes before limit, or before the end if that comes first.
func (r *Reader) hashUpTo(limit int64) error {
	for r.hasher.offset < min(limit, r.end) {
		if r.buffer == nil {
			r.buffer = make([]byte, 4*messages.HashBlockSize)
		}
		length := min(int64(len(r.buffer)), min(limit, r.end)-r.hasher.offset)
		if _, err := r.ReadAt(r.buffer[:length], r.hasher.offset); r.err != nil || err != nil && !errors.Is(err, io.EOF) {
			return r.err
		}
	}
	return nil
}

// SkipPrefix takes prior as the hash of the file's first bytes, without reading
// them, if the bytes at its end have tail as their hash. It must be the first read.
func (r *Reader) SkipPrefix(prior messages.Content, tail uint32) error {
	if r.end < prior.Size {
		return nil
	}
	if actual, err := r.ReadTail(prior.Size); err != nil || actual != tail {
		return err
	}
	r.hasher.Reset(prior.Size - prior.Size%messages.HashBlockSize)
	err := r.hashUpTo(prior.Size)
	partial := r.hasher.Sum()
	r.hasher.sum = prior.Hash.Plus(messages.Hash{Hi: -partial.Hi, Lo: -partial.Lo})
	return err
}

// ReadTail returns messages.Digest.Tail for the file's first size bytes.
func (r *Reader) ReadTail(size int64) (uint32, error) {
	tail := make([]byte, min(size, tailSize))
	if n, err := r.file.ReadAt(tail, size-int64(len(tail))); n < len(tail) {
		r.err = err
		return 0, err
	}
	return Sum32(tail), nil
}

// Compare returns how the file relates to prior. Nothing after prior may have been read.
func (r *Reader) Compare(prior messages.Content) (messages.Comparison, error) {
	if r.end < prior.Size {
		return messages.Rewritten, nil
	}
	if err := r.hashUpTo(prior.Size); err != nil || r.hasher.offset < prior.Size || r.hasher.Sum() != prior.Hash {
		return messages.Rewritten, err
	}
	if err := r.hashUpTo(prior.Size + 1); err != nil || r.hasher.offset == prior.Size {
		return messages.Same, err
	}
	return messages.Appended, nil
}

// Finish hashes the remaining bytes, and returns the file's size, hash and anchors.
func (r *Reader) Finish() (messages.Digest, error) {
	err := r.hashUpTo(math.MaxInt64)
	return messages.Digest{Content: messages.Content{Size: max(r.size, r.hasher.offset), Hash: r.hasher.Sum()}, Anchors: r.hasher.GetAnchors()}, err
}
