package httpclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"

	"github.com/millrace-io/millrace/internal/retry"
	"github.com/millrace-io/millrace/internal/storage"
)

const (
	// MaxCachedFileSize is the maximum size of a file that is fetched once and kept in memory.
	MaxCachedFileSize = 64 << 10
	// Discarding up to maxSkipSize bytes is cheaper than a new request.
	maxSkipSize = 128 << 10
	// After this many seeks, access is treated as random, not sequential.
	randomAccessSeekCount = 2
)

// File reads one version of a remote file with as few requests as possible, and resumes after a
// broken connection. It is safe for concurrent use.
type File struct {
	ctx            context.Context
	policy         ClientPolicy
	name           string
	fetch          FetchFunc
	sequentialOnly bool

	mutex     sync.Mutex
	size      int64 // if unknown, set at the end of the body
	cache     []byte
	body      io.ReadCloser
	position  int64 // file offset of the body's next byte
	end       int64 // file offset of the body's end, or 0 for the end of the file
	seekCount int
	verifier  *prefixVerifier // nil unless sequentialOnly is true
	changed   bool
	closed    bool
}

// Open sends no request. name is used in error messages.
func (p ClientPolicy) Open(ctx context.Context, name string, version storage.Object, fetch FetchFunc) *File {
	f := &File{ctx: ctx, policy: p, name: name, fetch: fetch, size: version.Size, sequentialOnly: version.SequentialOnly}
	// A sequential file's validators may be weak, so its restarted downloads are compared too.
	if version.SequentialOnly || (version.ETag == "" && version.Modified.IsZero()) {
		f.verifier = newPrefixVerifier()
		f.sequentialOnly = true
	}
	return f
}

// ReadAt returns io.EOF only at the end of the file, never for a truncated response.
func (f *File) ReadAt(p []byte, offset int64) (int, error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	switch {
	case f.closed:
		return 0, f.recordError(fs.ErrClosed)
	case f.changed:
		return 0, f.recordError(storage.ErrChanged)
	case offset < 0:
		return 0, f.recordError(fs.ErrInvalid)
	}
	if f.cache == nil && f.size > 0 && f.size <= MaxCachedFileSize {
		content := make([]byte, f.size)
		if _, err := f.readWithRetry(content, 0); err != nil {
			return 0, err
		}
		f.cache = content
	}
	if f.cache == nil {
		return f.readWithRetry(p, offset)
	}
	n := copy(p, f.cache[min(offset, f.size):])
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (f *File) recordError(err error) error {
	f.changed = f.changed || errors.Is(err, storage.ErrChanged)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errTruncated // Callers would interpret io.ErrUnexpectedEOF as a short file.
	}
	return fmt.Errorf("read %s: %w", f.name, err)
}

func (f *File) isAtEnd(offset int64) bool { return f.size != storage.UnknownSize && offset >= f.size }

// readWithRetry resets the attempt count whenever an attempt reads new bytes.
func (f *File) readWithRetry(p []byte, offset int64) (int, error) {
	readCount := 0
	for readCount < len(p) {
		if f.isAtEnd(offset + int64(readCount)) {
			return readCount, io.EOF
		}
		err := f.policy.Do(f.ctx, func() error {
			n, err := f.readOnce(p[readCount:], offset+int64(readCount))
			if err != nil {
				f.closeBody()
			}
			if errors.Is(err, storage.ErrChanged) {
				return retry.Permanent(storage.ErrChanged)
			}
			readCount += n
			if n > 0 {
				return nil
			}
			return err
		})
		if err != nil {
			return readCount, f.recordError(err)
		}
	}
	return readCount, nil
}

// readOnce reads until p is full, or the body ends or fails.
func (f *File) readOnce(p []byte, offset int64) (int, error) {
	if gap := offset - f.position; f.body == nil || gap < 0 || (gap > maxSkipSize && !f.sequentialOnly) {
		if err := f.openBody(offset, int64(len(p))); err != nil {
			return 0, err
		}
	}
	// Discard skipped bytes into p, unless p is too small to be efficient.
	scratch := p
	if gap := offset - f.position; gap > int64(len(p)) && len(p) < MaxCachedFileSize {
		scratch = make([]byte, min(gap, MaxCachedFileSize))
	}
	for f.body != nil && f.position < offset {
		if _, err := f.readBody(scratch[:min(int64(len(scratch)), offset-f.position)]); err != nil {
			return 0, err
		}
	}
	readCount := 0
	for f.body != nil && readCount < len(p) {
		n, err := f.readBody(p[readCount:])
		readCount += n
		if err != nil {
			return readCount, err
		}
	}
	return readCount, nil
}

func (f *File) openBody(offset, length int64) error {
	f.closeBody()
	requested := Range{Start: offset}
	if offset != f.position {
		// Closing a partly read body also closes its connection, so request a short range.
		f.seekCount++
		if f.seekCount >= randomAccessSeekCount && f.size != storage.UnknownSize {
			requested.End = min(offset+max(length, maxSkipSize), f.size)
		}
	}
	if f.sequentialOnly {
		requested = Range{}
	}
	response, err := f.fetch(f.ctx, requested)
	if err != nil {
		return err
	}
	switch {
	case response.Size != storage.UnknownSize && f.size != storage.UnknownSize && response.Size != f.size:
		err = storage.ErrChanged
	case response.Start < 0 || response.Start > requested.Start || (response.End != 0 && response.End <= offset):
		err = retry.Permanent(fmt.Errorf("the server sent the byte range [%d, %d) for a read at offset %d", response.Start, response.End, offset))
	}
	if err != nil {
		_ = response.Body.Close()
		return err
	}
	if f.size == storage.UnknownSize {
		f.size = response.Size
	}
	f.body = response.Body
	f.position = response.Start
	f.end = response.End
	if f.end == 0 {
		f.end = max(f.size, 0)
	}
	if f.isAtEnd(f.position) {
		return f.finishBody()
	}
	return nil
}

// readBody reads the next bytes of the body, and closes it at its end.
func (f *File) readBody(p []byte) (int, error) {
	if f.end > 0 {
		p = p[:min(int64(len(p)), f.end-f.position)]
	}
	n, err := f.body.Read(p)
	if n > 0 && f.end > 0 && f.position+int64(n) == f.end && err == nil {
		err = f.verifyEnd()
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err // The last bytes are valid only once the end of the body is verified.
	}
	f.position += int64(n)
	switch {
	case f.verifier != nil && !f.verifier.matches(p[:n]):
		return 0, storage.ErrChanged
	case err == nil:
		return n, nil
	case f.position < f.end:
		return n, errTruncated
	case f.end == 0:
		f.size = f.position
	}
	return n, f.finishBody()
}

// expectEnd returns io.EOF, unless the body has more bytes or a wrong checksum.
func (f *File) verifyEnd() error {
	if _, err := io.ReadFull(f.body, make([]byte, 1)); err != nil {
		return err
	}
	return storage.ErrChanged
}

func (f *File) finishBody() error {
	truncated := f.verifier != nil && f.isAtEnd(f.position) && f.verifier.getMaxPosition() > f.position
	f.closeBody()
	if truncated {
		return storage.ErrChanged
	}
	return nil
}

func (f *File) closeBody() {
	if f.body == nil {
		return
	}
	_ = f.body.Close()
	f.body = nil
	if f.verifier != nil {
		f.verifier.restart()
	}
}

// Close returns storage.ErrChanged if the file changed while it was read.
func (f *File) Close() error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.closed {
		return nil
	}
	f.closed = true
	defer f.closeBody()
	if f.changed {
		return f.recordError(storage.ErrChanged)
	}
	// Read up to the last checkpoint, to verify the current body against the earlier ones.
	if f.body != nil && f.verifier != nil && f.verifier.getMaxPosition() > f.position {
		_, err := f.readWithRetry(make([]byte, 1), f.verifier.getMaxPosition()-1)
		return err
	}
	return nil
}
