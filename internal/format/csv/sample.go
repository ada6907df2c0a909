package csv

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/format/header"
)

// delimiterCandidates are the delimiters that are detected automatically.
const delimiterCandidates = "\t,;|"

// sampleFieldLimit lets the sample hold header.SampleRows records of the maximum width.
const sampleFieldLimit = header.SampleRows * (format.MaxColumns + 1)

// sample is the start of a file, which is indexed in each candidate dialect in turn.
type sample struct {
	index
	content     []byte
	atEOF       bool // content extends to the end of the file
	recordLimit int  // the record limit of the current index, or 0 if content is not indexed
}

func (s *sample) reindex(d dialect, records int) {
	if s.recordLimit == records && s.dialect == d {
		return
	}
	s.recordLimit = records
	s.scanBytes(s.content, d, records)
	switch {
	case !s.atEOF || s.truncated:
		s.dropOpenRecord()
	case len(s.records) < records && s.inQuote == 0 && s.start(len(s.records)) < len(s.text):
		s.endRecord(len(s.text))
	}
}

// defaultDelimiter returns the delimiter that the file's extension implies.
func defaultDelimiter(name string) byte {
	switch extension := path.Ext(name); {
	case strings.EqualFold(extension, ".tsv"), strings.EqualFold(extension, ".tab"):
		return '\t'
	case strings.EqualFold(extension, ".psv"):
		return '|'
	default:
		return ','
	}
}

// delimiterScore measures how well a delimiter fits the sample.
type delimiterScore struct {
	delimiter   byte
	rows, width int // the largest group of rows with the same width, of two or more
}

// detectDelimiter selects the candidate that yields the most rows of equal width. If fixed is
// true, the first record is known to be part of the table.
func (s *sample) detectDelimiter(d dialect, fallback byte, fixed, noHeader bool) (byte, error) {
	line := s.content[:indexLineEnd(s.content)]
	var only byte
	inLine := 0
	for _, c := range []byte(delimiterCandidates) {
		if bytes.IndexByte(line, c) >= 0 {
			only = c
			inLine++
		}
	}
	if fallback != ',' && (inLine == 0 || bytes.IndexByte(line, fallback) >= 0) {
		return fallback, nil
	}
	if d.delimiter = only; inLine == 1 {
		if s.reindex(d, header.SampleRows); s.startsWithPlainHeader() && s.isMajorityWidth(s.width(0)) {
			return only, nil
		}
	}
	scores := make([]delimiterScore, 0, len(delimiterCandidates))
	for _, d.delimiter = range []byte(delimiterCandidates) {
		if bytes.IndexByte(s.content, d.delimiter) < 0 {
			continue
		}
		s.reindex(d, header.SampleRows)
		if found := s.scoreDelimiter(fixed); found.rows > 0 {
			scores = append(scores, found)
		}
	}
	return selectDelimiter(scores, fallback, noHeader)
}

func selectDelimiter(scores []delimiterScore, fallback byte, noHeader bool) (byte, error) {
	if len(scores) == 0 {
		return fallback, nil
	}
	slices.SortStableFunc(scores, func(a, b delimiterScore) int { return b.rows - a.rows })
	best := scores[0]
	for _, other := range scores[1:] {
		switch {
		case other.rows < best.rows, best.delimiter == '\t', !noHeader && best.width > other.width:
		case !noHeader && other.width > best.width:
			best = other
		default:
			return 0, fmt.Errorf("both %q and %q could be the separator; name it with --delimiter", best.delimiter, other.delimiter)
		}
	}
	return best.delimiter, nil
}

func (s *sample) scoreDelimiter(fixed bool) delimiterScore {
	best := delimiterScore{delimiter: s.dialect.delimiter}
	if len(s.records) == 0 || fixed && s.width(0) == 1 {
		return best
	}
	rows := map[int]int{}
	for record := range s.records {
		width := s.width(record)
		if width == 1 || s.dialect.shouldSkip(s.raw(record)) || s.worstQuoting(record) >= quotesUnescaped {
			continue
		}
		if rows[width]++; rows[width] > best.rows {
			best.rows, best.width = rows[width], width
		}
	}
	return best
}

// worstQuoting returns the most severe quoting among a record's fields.
func (x *index) worstQuoting(record int) (worst quoting) {
	first := x.firstField(record)
	from, _ := slices.BinarySearch(x.irregular, uint32(first))
	for i := from; i < len(x.irregular) && x.irregular[i] < x.records[record]; i++ {
		if i == from || x.irregular[i] != x.irregular[i-1] {
			quotes := x.dialect.classifyQuotes(x.field(record, int(x.irregular[i])-first))
			worst = max(worst, quotes)
		}
	}
	return worst
}

// startsWithPlainHeader detects the common case without allocating: the first record names several
// columns, and no later record has more.
func (s *sample) startsWithPlainHeader() bool {
	if len(s.records) == 0 || s.width(0) == 1 || s.text[0] == '#' {
		return false
	}
	for column := range s.width(0) {
		if isEmptyField(s.field(0, column), s.dialect.quote) {
			return false
		}
	}
	for record := range s.records {
		if s.width(record) > s.width(0) {
			return false
		}
	}
	return true
}

func (s *sample) isMajorityWidth(width int) bool {
	rows := 0
	for record := range s.records {
		if s.width(record) == width {
			rows++
		}
	}
	return 2*rows > len(s.records)
}

func isEmptyField(field []byte, quote byte) bool {
	field = bytes.TrimSpace(field)
	return len(field) == 0 || len(field) == 2 && field[0] == quote && field[1] == quote
}

// decodeCells returns the sample in the form that package header accepts. It truncates cells to
// sampleSize, to avoid copying a large record.
func (s *sample) decodeCells() [][]string {
	rows := make([][]string, len(s.records))
	var value []byte
	for record := range rows {
		if s.dialect.isComment(s.raw(record)) {
			continue
		}
		rows[record] = make([]string, min(s.width(record), format.MaxColumns))
		for column := range rows[record] {
			field := s.field(record, column)
			value, _ = s.dialect.appendValue(value[:0], field[:min(len(field), sampleSize)])
			rows[record][column] = string(value)
		}
	}
	return rows
}

// detectSpacedDelimiter switches to ", " if the header and every row use it. It returns the index
// of the header record in the resulting dialect.
func (s *sample) detectSpacedDelimiter(headerIndex int) int {
	plain := s.dialect
	if plain.delimiter == '\t' || plain.delimiter == ' ' || !bytes.Contains(s.raw(headerIndex), []byte{plain.delimiter, ' '}) {
		return headerIndex
	}
	spaced, start := plain, s.start(headerIndex)
	spaced.spaced = true
	s.reindex(spaced, header.SampleRows)
	if moved := s.countRecordsBefore(start); moved < len(s.records) && s.start(moved) == start && s.isSpacedFrom(moved) {
		return moved
	}
	s.reindex(plain, header.SampleRows)
	return headerIndex
}

// isSpacedFrom reports whether a space follows every delimiter from record top on. Empty and
// quoted fields may omit the space.
func (s *sample) isSpacedFrom(headerIndex int) bool {
	found := false
	for record := headerIndex; record < len(s.records); record++ {
		for column := 1; column < s.width(record); column++ {
			if s.hasSpaceBefore(record, column) {
				found = true
			} else if field := s.field(record, column); len(field) > 0 && field[0] != s.dialect.quote {
				return false
			}
		}
		if !found {
			return false // the header's only spaces are inside quotes
		}
	}
	return true
}

func (s *sample) hasSpaceBefore(record, column int) bool {
	return bytes.HasPrefix(s.text[s.ends[s.firstField(record)+column-1]+1:], []byte{' '})
}

// countTrailingFields returns the number of empty fields that every row has beyond the header's.
// Extra fields in only some rows indicate shifted values, so the result is then 0.
func (s *sample) countTrailingFields(headerIndex int) (trailing int) {
	width := s.width(headerIndex)
	for record := headerIndex + 1; record < len(s.records); record++ {
		truncated := s.end(record) == len(s.text) && trailing > 0
		if truncated || s.dialect.shouldSkip(s.raw(record)) {
			continue
		}
		extra := s.width(record) - width
		if extra <= 0 || trailing > 0 && extra != trailing || !s.isEmptyFrom(record, width) {
			return 0
		}
		trailing = extra
	}
	return trailing
}

// hasSeveralColumns reports whether the header or a row below it has a value after column 0.
func (s *sample) hasSeveralColumns(headerIndex int) bool {
	for record := headerIndex; record < len(s.records); record++ {
		if !s.dialect.shouldSkip(s.raw(record)) && !s.isEmptyFrom(record, 1) {
			return true
		}
	}
	return false
}

// isEmptyFrom reports whether all fields of record from column on are empty.
func (x *index) isEmptyFrom(record, column int) bool {
	for ; column < x.width(record); column++ {
		if !isEmptyField(x.field(record, column), x.dialect.quote) {
			return false
		}
	}
	return true
}

// mayBeUnitsRow excludes an ordinary first row without allocating.
func (s *sample) mayBeUnitsRow(record int) bool {
	return record+1 < len(s.records) && !s.hasNumber(record) && s.hasNumber(record+1)
}

// hasNumber tests only the first digit or letter of each field, so m2 is not a number.
func (s *sample) hasNumber(record int) bool {
	for column := range s.width(record) {
		if field := bytes.TrimLeft(s.field(record, column), `" +-.`); len(field) > 0 && field[0]-'0' <= 9 {
			return true
		}
	}
	return false
}
