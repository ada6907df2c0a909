package csv

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/format/header"
	"github.com/millrace-io/millrace/internal/schema"
)

// sampleSize is the number of bytes from which the layout is detected. It is constant, so that
// every range of a file detects the same layout.
const sampleSize = 64 << 10

// layout is the structure of a file, as detected from its start.
type layout struct {
	dialect    dialect
	width      int   // columns; 0 if the file has no header
	trailing   int   // empty fields that every row has after those
	rowsOffset int64 // the offset after the header
	// headerMayRepeat is false for a single column, where a value may equal the column's name.
	headerMayRepeat bool
}

// columns is a parsed header. It is reused while consecutive files have the same header.
type columns struct {
	header   string
	dialect  dialect
	numbered bool

	fields  []schema.Field
	unnamed []bool
	named   int // fields up to the last one with a name
	pattern headerPattern
}

// readLayout detects the layout, and advances the window to the first row.
func (d *decoder) readLayout(name string) error {
	d.layout = layout{dialect: newDialect(d.options)}
	d.notes = nil
	found, err := d.skipPreamble()
	if found && err == nil {
		err = d.readHeader(name)
	}
	d.layout.rowsOffset = d.window.offset
	return err
}

// skipPreamble skips a sep= line, the --skip-rows lines, comments and empty lines.
func (d *decoder) skipPreamble() (found bool, err error) {
	w, syntax := &d.window, &d.layout.dialect
	for {
		line, size, err := w.peekLine(d.maxRecordBytes)
		if errors.Is(err, errLineTooLong) {
			return false, w.errorAt(0, reasonTooLong)
		}
		if err != nil || size == 0 {
			return false, err
		}
		delimiter, isHint := parseSeparatorHint(line)
		switch {
		case isHint && w.lines == 0:
			if syntax.delimiter == 0 {
				syntax.delimiter = delimiter
			}
		case d.options.SkipRows != nil && w.lines < int64(*d.options.SkipRows):
		case !syntax.shouldSkip(line) && len(bytes.Trim(line, delimiterCandidates+" ")) > 0:
			if reason := detectOtherFormat(line); reason != "" {
				return false, w.errorAt(0, reason)
			}
			return true, nil
		}
		w.advance(size, countLineBreaks(w.text()[:size]))
	}
}

// parseSeparatorHint parses the sep= line that declares the delimiter to Excel.
func parseSeparatorHint(line []byte) (delimiter byte, found bool) {
	const hint = "sep="
	line = bytes.Trim(line, `"`)
	if len(line) <= len(hint) || !bytes.EqualFold(line[:len(hint)], []byte(hint)) {
		return 0, false
	}
	delimiter = line[len(hint)]
	return delimiter, delimiter < 0x80 && bytes.Count(line, line[len(hint):][:1]) == len(line)-len(hint)
}

func (d *decoder) readHeader(name string) error {
	w, s := &d.window, &d.sample
	if err := d.readSample(); err != nil {
		return err
	}
	headerIndex, err := d.findHeader(name)
	if err != nil {
		// A wrong encoding is the more likely cause, so report it first.
		return firstError(w.checkUTF8(bytes.LastIndexAny(s.content, "\r\n")+1), err)
	}
	if err := w.checkUTF8(s.end(headerIndex)); err != nil {
		return err
	}
	if s.width(headerIndex) > format.MaxColumns {
		return w.errorAt(s.start(headerIndex), reasonTooWide)
	}
	d.layout.dialect = s.dialect
	d.layout.width = s.width(headerIndex)
	if err := d.parseHeader(headerIndex); err != nil || d.options.NoHeader {
		return err
	}
	d.layout.trailing = s.countTrailingFields(headerIndex)
	d.layout.headerMayRepeat = d.layout.width > 1 && s.hasSeveralColumns(headerIndex)
	if headerIndex > 0 {
		d.notes = []string{fmt.Sprintf("skipped the text above the header on line %d", d.lineOf(headerIndex))}
	}
	if header.IsNumber(d.columns.fields[0].Name) {
		d.notes = append(d.notes, header.NumericHeaderNote)
	}
	if s.mayBeUnitsRow(headerIndex + 1) {
		if note := header.DetectUnitsRow(s.decodeCells()[headerIndex+1:], d.lineOf(headerIndex+1)); note != "" {
			d.notes = append(d.notes, note)
		}
	}
	size := s.start(headerIndex + 1)
	w.advance(size, countLineBreaks(s.text[:size]))
	return nil
}

func firstError(a, b error) error {
	if a != nil {
		return a
	}
	return b
}

// lineOf returns the line on which a record of the sample starts.
func (d *decoder) lineOf(record int) int64 {
	return d.window.lines + 1 + countLineBreaks(d.sample.text[:d.sample.start(record)])
}

// readSample reads sampleSize bytes, or more if they contain too few records.
func (d *decoder) readSample() error {
	w, s := &d.window, &d.sample
	for size := sampleSize; ; size = min(4*size, d.maxRecordBytes) {
		if err := w.fill(size); err != nil {
			return err
		}
		text := w.text()
		s.content = text[:min(size, len(text))]
		s.atEOF = len(text) < size
		s.recordLimit = 0
		if s.atEOF {
			return nil
		}
		syntax := d.layout.dialect
		if syntax.delimiter == 0 {
			syntax.delimiter = ','
		}
		const minRecords = 3 // a title, the header and a row
		if s.reindex(syntax, minRecords); len(s.records) == minRecords || size == d.maxRecordBytes || s.countOpenFields() > format.MaxColumns {
			return nil
		}
	}
}

// findHeader returns the index of the header record, and leaves the sample indexed in the file's
// dialect.
func (d *decoder) findHeader(name string) (headerIndex int, err error) {
	w := &d.window
	s := &d.sample
	syntax := d.layout.dialect
	fixed := d.options.SkipRows != nil || d.options.NoHeader
	fallback := defaultDelimiter(name)
	found := syntax.delimiter == 0
	if found {
		if syntax.delimiter, err = s.detectDelimiter(syntax, fallback, fixed, d.options.NoHeader); err != nil {
			return 0, w.errorAt(0, err.Error())
		}
	}
	if s.reindex(syntax, header.SampleRows); len(s.records) == 0 {
		return 0, d.newIncompleteRecordError(&s.index, s.atEOF)
	}
	if !fixed && !s.startsWithPlainHeader() {
		var certain bool
		if headerIndex, certain = header.Find(s.decodeCells()); !certain {
			return 0, w.errorAt(0, fmt.Sprintf("cannot tell if this is the header or a title above it; "+
				"use --skip-rows %d if the header is on line %d, or --skip-rows %d if it is this line",
				d.lineOf(headerIndex)-1, d.lineOf(headerIndex), w.lines))
		}
	}
	if found && s.width(headerIndex) == 1 && syntax.delimiter != fallback {
		syntax.delimiter = fallback
		if s.reindex(syntax, header.SampleRows); len(s.records) <= headerIndex {
			return 0, d.newIncompleteRecordError(&s.index, s.atEOF)
		}
	}
	// An explicit delimiter is used verbatim, which lets the user preserve leading spaces.
	if d.options.Delimiter == 0 {
		headerIndex = s.detectSpacedDelimiter(headerIndex)
	}
	return headerIndex, nil
}

// parseHeader sets d.columns, unless the previous file had the same header.
func (d *decoder) parseHeader(headerIndex int) error {
	s, numbered := &d.sample, d.options.NoHeader
	known := &d.columns
	if known.numbered == numbered && len(known.fields) == s.width(headerIndex) &&
		(numbered || known.dialect == s.dialect && known.header == string(s.raw(headerIndex))) {
		return nil
	}
	parsed := columns{dialect: s.dialect, numbered: numbered}
	if !numbered {
		parsed.header = string(s.raw(headerIndex))
	}
	var namer schema.Namer
	for i := range s.width(headerIndex) {
		var name []byte
		if !numbered {
			var quotes quoting
			// Trim first, so that spaces around a name do not hide its quotes.
			if name, quotes = s.dialect.appendValue(nil, bytes.TrimSpace(s.field(headerIndex, i))); quotes == quotesUnclosed {
				return d.window.errorAt(s.fieldOffset(headerIndex, i), reasonUnclosedQuote)
			} else if quotes == quotesUnescaped {
				return d.window.errorAt(s.fieldOffset(headerIndex, i), reasonUnescapedQuote)
			}
			untrimmed, _ := s.dialect.appendValue(nil, s.field(headerIndex, i))
			parsed.pattern.addCell(bytes.TrimSpace(name), untrimmed)
		}
		unnamed := !numbered && len(bytes.TrimSpace(name)) == 0
		parsed.fields = append(parsed.fields, schema.Field{Name: namer.Name(string(name), i)})
		parsed.unnamed = append(parsed.unnamed, unnamed)
		if !unnamed {
			parsed.named = i + 1
		}
	}
	d.columns = parsed
	return nil
}
