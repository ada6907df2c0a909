package csv

import (
	"errors"
	"io"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
)

// blockSize keeps a block, its index and its columns in the L2 cache.
const blockSize = 256 << 10

// window buffers the bytes of a file that have been read but not consumed. The buffer has two
// equal halves, the file's bytes and a scratch area for rewritten values, so that one slice can
// back every column.
type window struct {
	source     io.Reader
	buffer     []byte
	start, end int
	offset     int64 // of start, in the file
	lines      int64 // line breaks before start
	eof        bool
	midLine    bool // the byte before start is not a line break
}

func (w *window) open(source io.Reader, offset int64) {
	*w = window{source: source, buffer: w.buffer, offset: offset}
}

func (w *window) text() []byte { return w.buffer[w.start:w.end] }

// textWithScratch returns the buffer from the start of text, and the offset of the scratch area in
// it.
func (w *window) textWithScratch() (data []byte, scratchOffset int) {
	return w.buffer[w.start : len(w.buffer)-batch.Padding], w.end - w.start + 1
}

// fill reads until text has size bytes or the file ends.
func (w *window) fill(size int) error {
	if w.eof || w.end-w.start >= size {
		return nil
	}
	kept := w.text()
	if len(w.buffer) < 2*(size+batch.Padding) {
		w.buffer = make([]byte, 2*(roundCapacity(size)+batch.Padding))
	}
	w.start, w.end = 0, copy(w.buffer, kept)
	// io.ReadFull would make a truncated compressed stream look like a short file.
	for w.end < size && !w.eof {
		n, err := w.source.Read(w.buffer[w.end:size])
		w.end += n
		if w.eof = err == io.EOF; err != nil && !w.eof {
			return err
		}
	}
	w.buffer[w.end] = 0 // so that a final CR is not mistaken for the first half of a CRLF
	return nil
}

// roundCapacity rounds size up to a power of 4 times blockSize, up to the record limit. The old
// and the new buffer coexist during growth, so large steps keep the peak low.
func roundCapacity(size int) int {
	capacity := blockSize
	for capacity < size && capacity < format.MaxRecordBytes {
		capacity *= 4
	}
	if capacity >= format.MaxRecordBytes {
		capacity += len("\r\n")
	}
	return max(capacity, size)
}

// advance consumes size bytes, which contain the given number of line breaks.
func (w *window) advance(size int, breaks int64) {
	if size > 0 {
		w.midLine = !isLineBreak(w.buffer[w.start+size-1])
	}
	w.start += size
	w.offset += int64(size)
	w.lines += breaks
}

var errLineTooLong = errors.New("the line is too long")

// peekLine returns the next line, and its size including the line break. The size is 0 at EOF.
func (w *window) peekLine(limit int) (line []byte, size int, err error) {
	for {
		text := w.text()
		if end := indexLineEnd(text); end+1 < len(text) || w.eof {
			return text[:end], skipLineBreak(text, end), nil
		}
		if len(text) >= limit {
			return nil, 0, errLineTooLong
		}
		if err := w.fill(min(max(2*len(text), sampleSize), limit)); err != nil {
			return nil, 0, err
		}
	}
}
