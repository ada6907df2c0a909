package json

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"math"
	"unicode/utf8"

	"github.com/millrace-io/millrace/internal/format"
)

// byteOrderMark can start a line in concatenated files.
const byteOrderMark = "\uFEFF"

// readRange reads JSON Lines. The window must be at the start of the file.
func (d *decoder) readRange(file *format.File) (extent format.Extent, err error) {
	byteRange := file.Range
	d.oneLine = true
	if byteRange.From > 0 {
		onLineStart, err := d.seekToRange(file.Random, byteRange)
		extent.Start = d.offset + int64(d.at)
		if err != nil {
			return format.Extent{Start: byteRange.From}, err
		}
		if !onLineStart { // an earlier range has the file's unterminated last line
			return format.Extent{Start: extent.Start, End: extent.Start}, nil
		}
	}
	extent.Resume, err = d.readLines(cmp.Or(byteRange.To, math.MaxInt64))
	extent.End = d.offset + int64(d.at)
	extent.Lines = d.lineAt(d.at) - 1
	return extent, err
}

// seekToRange advances to the first line that starts in byteRange, or else to EOF.
func (d *decoder) seekToRange(file *io.SectionReader, byteRange format.Range) (onLineStart bool, err error) {
	// Parse the file's first record, so that every range names the columns identically.
	if d.at = d.skipSpace(0); d.text[d.at] == '{' {
		if _, _, err := d.parseRecord(); err != nil {
			return false, err
		}
		d.cells.discardRow()
	}
	from := min(byteRange.From, file.Size())
	if !byteRange.Exact && from > 0 {
		from--
	}
	if err := d.seek(io.NewSectionReader(file, from, file.Size()-from), from); err != nil || byteRange.Exact {
		return true, err
	}
	for {
		if found := bytes.IndexByte(d.text[:d.end], '\n'); found >= 0 {
			d.at = found + 1
			d.checked = found + 1
			d.counted = found + 1
			return true, nil
		}
		if d.eof {
			d.at = d.end
			return false, nil
		}
		if err := d.readMore(); err != nil {
			return false, err
		}
	}
}

// readLines reads the lines that start before the offset to, and returns the
// offset after the last line break among them.
func (d *decoder) readLines(to int64) (resume int64, err error) {
	for {
		complete := d.at + bytes.LastIndexByte(d.text[d.at:d.end], '\n') + 1
		for stop := min(int64(complete), to-d.offset); int64(d.at) < stop; {
			if err := d.readLine(); err != nil {
				return 0, err
			}
		}
		resume = d.offset + int64(d.at)
		if resume >= to || d.eof {
			break
		}
		if err := d.readMore(); err != nil {
			return 0, err
		}
	}
	if err := d.flush(); err != nil || resume >= to || d.at == d.end {
		return resume, err
	}
	return resume, d.readUnterminated()
}

func (d *decoder) readUnterminated() error {
	// A file that is still being written may end inside a character.
	whole := d.end
	for back := d.end - 1; back >= max(d.at, d.end-utf8.UTFMax+1); back-- {
		if !utf8.FullRune(d.text[back:d.end]) {
			whole = back
		}
	}
	if err := d.checkUTF8(whole); err != nil {
		return err
	}
	d.checked, d.out.Unterminated = d.end, true
	if err := d.readLine(); err != nil {
		return err
	}
	return d.flush()
}

func (d *decoder) readLine() error {
	if d.text[d.at] != '{' {
		if bytes.HasPrefix(d.text[d.at:d.end], []byte(byteOrderMark)) {
			d.at += len(byteOrderMark)
		}
		var status scanStatus
		if d.at, status = d.scanLineEnd(d.at); status == scanOK {
			d.at = min(d.at+1, d.end)
			return nil
		}
	}
	end, status, err := d.parseRecord()
	if err != nil {
		return err
	}
	if status == scanOK {
		end, status = d.scanLineEnd(end)
	}
	if status == scanOK {
		return d.finishRecord(end, min(end+1, d.end), "")
	}
	reason := status.describe(d.text[end:d.end])
	if status == tooDeep {
		return d.errorAt(end, reason)
	}
	if status.isSyntaxError() {
		reason += fmt.Sprintf(" at byte %d of the record", end-d.at+1)
	}
	rest, _, _ := bytes.Cut(d.text[end:d.end], newline)
	end += len(rest)
	return d.finishRecord(end, min(end+1, d.end), reason)
}
