package json

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	fastutf8 "github.com/segmentio/asm/utf8"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
)

type decoder struct {
	window
	keys           keyTable
	cells          cellMatrix
	maxRecordBytes int
	// verbatim is set only by readPart. It marks the columns whose strings keep their quotes and
	// escapes.
	verbatim []bool

	emit          format.Emit
	out           batch.Batch
	positions     []recordPosition // of the rows in cells
	checked       int              // text before this is valid UTF-8
	keysScannedTo int64            // keys have been registered up to this offset
	recordCount   int64
	numbered      bool // the file is a single line, so positions are record numbers
	notes         []string
}

// recordPosition locates a record in the window.
type recordPosition struct {
	start, end int
	number     int64
}

func newDecoder() *decoder {
	d := &decoder{maxRecordBytes: format.MaxRecordBytes}
	d.maxDepth = format.MaxDepth
	return d
}

// Decode implements format.Decoder.
func (d *decoder) Decode(file *format.File, emit format.Emit) (format.Extent, error) {
	defer d.release()
	src, byteRange := file.Stream, file.Range
	if src == nil {
		src = io.NewSectionReader(file.Random, 0, file.Random.Size())
	}
	if err := d.begin(src, emit); err != nil {
		return format.Extent{Start: byteRange.From}, err
	}
	found, err := d.detectLayout(isDeclaredLines(file))
	switch {
	case err != nil:
		return format.Extent{Start: byteRange.From}, err
	case found.dataFrame:
		return format.Extent{Start: byteRange.From}, d.errorAt(0, reasonDataFrame)
	case found.lines:
		return d.readRange(file)
	case byteRange.From != 0 || byteRange.To != 0:
		return format.Extent{}, format.ErrNotSplittable
	}
	err = d.readDocument(found)
	return format.Extent{End: d.offset + int64(d.end), Lines: d.lineAt(d.end) - 1, Notes: d.notes}, err
}

// release drops the references to the file, and a window that grew for a large record.
func (d *decoder) release() {
	d.src = nil
	d.emit = nil
	d.keys.reset()
	d.clearRejects()
	if d.capacity() > windowSize {
		d.window = window{scanner: scanner{maxDepth: d.maxDepth}}
		d.out.Columns = nil
	}
}

// clearRejects also zeroes the entries, so that their Raw strings can be collected.
func (d *decoder) clearRejects() {
	clear(d.out.Rejects)
	d.out.Rejects = d.out.Rejects[:0]
}

func (d *decoder) begin(src io.Reader, emit format.Emit) error {
	d.keys.reset()
	d.cells.reset()
	d.emit = emit
	d.recordCount = 0
	d.numbered = false
	d.notes = nil
	d.oneLine = false
	d.positions = d.positions[:0]
	d.out.Unterminated = false
	return d.seek(src, 0)
}

func (d *decoder) seek(src io.Reader, offset int64) error {
	d.open(src, offset)
	d.checked, d.keysScannedTo = 0, 0
	return d.slide(d.maxRecordBytes)
}

// readMore emits the pending rows and refills the window.
func (d *decoder) readMore() error {
	if err := d.flush(); err != nil {
		return err
	}
	if d.end-d.at > d.maxRecordBytes+len("\r") {
		return d.newTooLongError()
	}
	d.checked = 0
	return d.slide(d.maxRecordBytes)
}

func (d *decoder) newTooLongError() error {
	return d.errorAt(d.at, fmt.Sprintf("the record is longer than the limit of %d MiB", d.maxRecordBytes>>20))
}

func (d *decoder) errorAt(at int, reason string) error {
	return &format.LineError{Line: d.lineAt(at), Reason: reason}
}

// finishRecord keeps the row that was parsed from text[d.at:end], or rejects it if reason is not
// empty. Parsing continues at next.
func (d *decoder) finishRecord(end, next int, reason string) error {
	if end-d.at > d.maxRecordBytes {
		return d.newTooLongError()
	}
	d.recordCount++
	record := recordPosition{d.at, end, d.recordCount}
	if reason == "" {
		d.positions = append(d.positions, record)
		d.cells.rows++
	} else {
		d.cells.discardRow()
		d.out.Rejects = append(d.out.Rejects, batch.Reject{Line: d.lineOf(record), Reason: reason, Raw: d.raw(record)})
	}
	d.at = next
	if d.cells.rows == d.cells.stride || len(d.out.Rejects) == maxRows {
		return d.flush()
	}
	return nil
}

// flush validates the consumed text as UTF-8, and emits its rows and rejects.
func (d *decoder) flush() error {
	if err := d.checkUTF8(d.at); err != nil {
		return err
	}
	if d.cells.rows == 0 && len(d.out.Rejects) == 0 {
		return nil
	}
	d.out.Fields = d.keys.fields[:d.cells.width:d.cells.width]
	d.out.Rows = d.cells.rows
	d.out.Origin = d
	d.out.Columns = batch.Resize(d.out.Columns, d.cells.width)
	for i := range d.out.Columns {
		d.out.Columns[i] = d.cells.column(i, d.rewritten)
	}
	err := d.emit(&d.out)
	d.cells.clearRows()
	d.dropRewritten()
	d.positions = d.positions[:0]
	d.clearRejects()
	return err
}

func (d *decoder) checkUTF8(end int) error {
	if end <= d.checked || fastutf8.Valid(d.text[d.checked:end]) {
		d.checked = max(d.checked, end)
		return nil
	}
	for at := d.checked; ; {
		char, size := utf8.DecodeRune(d.text[at:end])
		if char == utf8.RuneError && size <= 1 {
			return d.errorAt(at, reasonNotUTF8)
		}
		at += size
	}
}

const reasonNotUTF8 = "the text is not UTF-8: give --encoding the one that the file was saved in, such as windows-1252 or utf-16"

// Line implements batch.Origin.
func (d *decoder) Line(row int) int64 { return d.lineOf(d.positions[row]) }

// Raw implements batch.Origin.
func (d *decoder) Raw(row int) string { return d.raw(d.positions[row]) }

func (d *decoder) lineOf(record recordPosition) int64 {
	if d.numbered {
		return record.number
	}
	return d.lineAt(record.start)
}

func (d *decoder) raw(record recordPosition) string {
	return strings.ToValidUTF8(string(bytes.TrimSuffix(d.text[record.start:record.end], []byte{'\r'})), "\uFFFD")
}
