package json

import (
	"bytes"
	"errors"
	"io"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
)

// windowSize keeps a batch's text in the CPU's cache.
const windowSize = 256 << 10

var newline = []byte{'\n'}

// window is the buffered part of a file. text contains the file's bytes, a zero byte and padding,
// and then a scratch area for rewritten values, so that one slice is the Data of every column.
type window struct {
	scanner
	src       io.Reader
	offset    int64 // of text[0] in the file
	at, end   int   // text[at:end] is not yet consumed
	eof       bool
	rewritten []byte // a prefix of text, which ends after the last rewritten value

	// breaks is the number of line breaks before text[counted].
	counted int
	breaks  int64
}

func (w *window) open(src io.Reader, offset int64) {
	if w.capacity() != windowSize {
		w.resize(windowSize)
	}
	w.src = src
	w.offset = offset
	w.at = 0
	w.end = 0
	w.eof = false
	w.counted = 0
	w.breaks = 0
	w.text[0] = 0
}

func (w *window) capacity() int { return len(w.text)/2 - batch.Padding }

func (w *window) resize(capacity int) {
	text := make([]byte, 2*(capacity+batch.Padding))
	copy(text, w.text[:min(w.end, capacity)])
	w.text = text
	w.dropRewritten()
}

func (w *window) dropRewritten() { w.rewritten = w.text[:w.capacity()+batch.Padding] }

// slide discards the consumed text and reads more. It at least doubles the buffered part of an
// incomplete record, up to slightly over limit, so rescanning takes amortized linear time.
func (w *window) slide(limit int) error {
	w.lineAt(w.at)
	w.offset += int64(w.at)
	w.end = copy(w.text, w.text[w.at:w.end])
	w.at, w.counted = 0, 0
	targetSize := max(windowSize, min(2*w.end, limit+batch.Padding))
	if targetSize > w.capacity() {
		// The old and the new buffer coexist, so grow in few steps up to the source record limit.
		capacity := 4 * w.capacity()
		if capacity >= format.MaxRecordBytes {
			capacity = max(targetSize, format.MaxRecordBytes+batch.Padding)
		}
		w.resize(capacity)
	}
	w.dropRewritten()
	var err error
	for w.end < targetSize && err == nil {
		var n int
		n, err = w.src.Read(w.text[w.end:targetSize])
		w.end += n
	}
	w.text[w.end] = 0
	if w.eof = errors.Is(err, io.EOF); w.eof {
		return nil
	}
	return err
}

// lineAt returns the number of the line that contains text[at].
func (w *window) lineAt(at int) int64 {
	if at >= w.counted {
		w.breaks += int64(bytes.Count(w.text[w.counted:at], newline))
	} else {
		w.breaks -= int64(bytes.Count(w.text[at:w.counted], newline))
	}
	w.counted = at
	return w.breaks + 1
}
