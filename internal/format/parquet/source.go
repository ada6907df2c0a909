package parquet

import (
	"io"

	"github.com/millrace-io/millrace/internal/batch"
)

const (
	// maxWindowBytes is how much of a row group is buffered at a time, over all columns.
	maxWindowBytes = 24 << 20
	// readAheadBytes is the minimum request size when row groups are small.
	readAheadBytes = 4 << 20
	minWindowBytes = 4 << 10
)

// sourceError is an I/O error, as opposed to an error in the file's content.
type sourceError struct{ error }

func (e sourceError) Unwrap() error { return e.error }

// resizePadded returns size bytes followed by batch.Padding, reusing buffer if it has the
// capacity.
func resizePadded(buffer []byte, size int) []byte {
	if cap(buffer) < size+batch.Padding {
		return make([]byte, size, getPaddedCapacity(size))
	}
	return buffer[:size]
}

// getPaddedCapacity includes some headroom, so that a slightly larger size can reuse the buffer.
func getPaddedCapacity(size int) int { return size + min(size/16, 1<<20) + batch.Padding }

// window holds part of a file, with batch.Padding.
type window struct {
	data  []byte
	start int64
}

// getRange returns the buffered bytes from start onward, if the window covers [start, end).
func (w *window) getRange(start, end int64) ([]byte, bool) {
	if start < w.start || end > w.start+int64(len(w.data)) {
		return nil, false
	}
	return w.data[start-w.start:], true
}

// loadRange moves the window to [start, end), and reads only the bytes that are not buffered.
func (w *window) loadRange(file io.ReaderAt, start, end int64) error {
	buffered, _ := w.getRange(start, start)
	size := int(end - start)
	w.data, w.start = resizePadded(w.data, size), start
	n := copy(w.data, buffered)
	if n == size {
		return nil
	}
	if err := readAt(file, w.data[n:], start+int64(n)); err != nil {
		w.data = w.data[:0]
		return sourceError{err}
	}
	return nil
}

// chunkSource reads a column chunk sequentially: from the shared window if the row group fits in
// it, otherwise from privateWindow.
type chunkSource struct {
	file          io.ReaderAt
	window        *window
	privateWindow window
	offset, end   int64
	windowSize    int64
}

// peek returns at least the next n bytes, or the rest of the chunk. It invalidates earlier
// results.
func (s *chunkSource) peek(n int) ([]byte, error) {
	end := min(s.offset+int64(n), s.end)
	data, isBuffered := s.window.getRange(s.offset, end)
	if !isBuffered {
		if err := s.window.loadRange(s.file, s.offset, s.getLoadEnd(n)); err != nil {
			return nil, err
		}
		data = s.window.data
	}
	return data[:min(int64(len(data)), s.end-s.offset)], nil
}

// getLoadEnd returns the offset up to which peek(n) loads the window.
func (s *chunkSource) getLoadEnd(n int) int64 {
	return min(s.offset+max(int64(n), s.windowSize), s.end)
}

// getWindowGrowth returns by how many bytes peek(n) would grow the window.
func (s *chunkSource) getWindowGrowth(n int) int {
	size := int(s.getLoadEnd(n) - s.offset)
	_, isBuffered := s.window.getRange(s.offset, min(s.offset+int64(n), s.end))
	if isBuffered || size+batch.Padding <= cap(s.window.data) {
		return 0
	}
	return getPaddedCapacity(size) - cap(s.window.data)
}
