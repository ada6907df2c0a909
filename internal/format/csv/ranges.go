package csv

import (
	"bytes"
	"errors"
	"io"
	"math"
	"strings"

	"github.com/millrace-io/millrace/internal/format"
)

const (
	minProbeBytes = 16 << 10 // bytes initially scanned to infer a record boundary
	maxProbeBytes = 1 << 20  // the maximum, once a candidate boundary is found
)

// seek reads the layout and advances the window to the range's first record. Everything above the
// first row counts as one record of the first range.
func (d *decoder) seek(file *format.File) error {
	w, byteRange := &d.window, file.Range
	if (byteRange.From > 0 || byteRange.To > 0) && (file.Random == nil || d.options.SkipFooter > 0) {
		return format.ErrNotSplittable
	}
	if byteRange.From == 0 {
		if w.open(file.Stream, 0); file.Stream == nil {
			w.open(newReaderFrom(file.Random, 0), 0)
		}
		return d.readLayout(file.Name)
	}
	w.open(newReaderFrom(file.Random, 0), 0)
	err := d.readLayout(file.Name)
	if lineErr := (*format.LineError)(nil); errors.As(err, &lineErr) {
		return format.ErrNotSplittable // the error's line number would not be relative to this range
	}
	switch {
	case err != nil:
		return err
	case byteRange.Exact:
		return d.resume(file)
	case byteRange.From <= d.layout.rowsOffset:
		w.lines = 0
		return nil
	default:
		return d.seekToLikelyBoundary(file.Random, min(byteRange.From, file.Random.Size()))
	}
}

// resume continues from a known record boundary, unless the appended bytes change the layout in
// which the earlier rows were read.
func (d *decoder) resume(file *format.File) error {
	w := &d.window
	start := file.Range.From
	current := d.layout
	if start < current.rowsOffset || start > file.Random.Size() {
		return format.ErrNotSplittable
	}
	if start < current.rowsOffset+int64(len(d.sample.content)) {
		w.open(io.NewSectionReader(file.Random, 0, start), 0)
		err := d.readLayout(file.Name)
		if lineErr := (*format.LineError)(nil); err != nil && !errors.As(err, &lineErr) {
			return err
		}
		if start == current.rowsOffset {
			d.layout.trailing = current.trailing
		}
		if err != nil || d.layout != current {
			return format.ErrNotSplittable
		}
	}
	w.open(newReaderFrom(file.Random, start-1), start-1)
	if err := w.fill(len("\r\n")); err != nil {
		return err
	}
	if bytes.HasPrefix(w.text(), []byte("\r\n")) {
		w.lines = -1 // the CR was already counted, and its LF was appended later
	}
	w.advance(min(1, len(w.text())), 0)
	return nil
}

// seekToLikelyBoundary advances to the most likely first record boundary at or after offset.
func (d *decoder) seekToLikelyBoundary(file *io.SectionReader, offset int64) error {
	w := &d.window
	usage := d.sample.detectQuoteUsage()
	// The byte before offset may be a line break. A placeholder byte represents everything before
	// it.
	w.open(io.MultiReader(strings.NewReader("?"), newReaderFrom(file, offset-1)), offset-2)
	for size := minProbeBytes; ; size = min(4*size, d.maxRecordBytes) {
		if err := w.fill(size); err != nil {
			return err
		}
		boundary, score, undecided := d.findBestBoundary(usage)
		if boundary > 0 && (score >= 0 || !undecided || size >= maxProbeBytes) {
			w.advance(boundary, 0)
			return nil
		}
		if w.eof || size == d.maxRecordBytes {
			return format.ErrNotSplittable
		}
	}
}

// findBestBoundary scans the window under three hypotheses: it starts inside an unquoted field, at
// the start of a field, or inside a quoted field. undecided is true if one of them needs more text
// to reach a boundary.
func (d *decoder) findBestBoundary(usage quoteUsage) (boundary, score int, undecided bool) {
	w := &d.window
	x := &d.block.index
	syntax := d.layout.dialect
	score = math.MinInt
	firstBytes := []byte{invalidByte - 1, syntax.delimiter, syntax.quote}
	if syntax.quote == none || usage.asText && !usage.aroundFields {
		firstBytes = firstBytes[:1]
	}
	for _, firstByte := range firstBytes {
		w.text()[0] = firstByte
		x.scan(w.text(), syntax, d.kernel)
		if !w.eof || x.truncated {
			x.dropOpenRecord()
		} else if x.inQuote == 0 && x.start(len(x.records)) < len(x.text) {
			x.endRecord(len(x.text))
		}
		if len(x.records) == 0 {
			undecided = !w.eof
			continue
		}
		if found := d.scoreRecords(usage.aroundFields && !usage.asText); found > score {
			boundary, score = x.start(1), found
		}
	}
	return boundary, score, undecided
}

// scoreRecords rates how plausible the indexed records are. The first record is only a suffix.
// strictQuotes means that the file uses quotes only to enclose fields.
func (d *decoder) scoreRecords(strictQuotes bool) (score int) {
	const invalidPenalty = 1 << 16
	x := &d.block.index
	width := d.layout.width + d.layout.trailing
	if d.window.eof && !x.truncated && x.inQuote != 0 {
		score -= invalidPenalty
	}
	for record := range x.records {
		quotes := x.worstQuoting(record)
		stray := x.detectQuoteUsageIn(record).asText
		switch {
		case quotes == quotesUnclosed, strictQuotes && (stray || quotes != quotesValid):
			score -= invalidPenalty
		case x.dialect.shouldSkip(x.raw(record)):
		case x.width(record) > width+1, record > 0 && x.width(record) != width:
			score--
		case record > 0 && !stray && quotes == quotesValid:
			score++
		}
	}
	return score
}

// quoteUsage describes how some records use quotes.
type quoteUsage struct{ aroundFields, asText bool }

func (x *index) detectQuoteUsage() (all quoteUsage) {
	for record := range x.records {
		usage := x.detectQuoteUsageIn(record)
		all.aroundFields = all.aroundFields || usage.aroundFields
		all.asText = all.asText || usage.asText || x.worstQuoting(record) != quotesValid
	}
	return all
}

func (x *index) detectQuoteUsageIn(record int) (usage quoteUsage) {
	if raw := x.raw(record); bytes.IndexByte(raw, x.dialect.quote) < 0 || x.dialect.isComment(raw) {
		return usage
	}
	for column := range x.width(record) {
		field := x.field(record, column)
		if at := x.dialect.indexQuote(field); at < len(field) {
			usage.aroundFields = usage.aroundFields || at == 0
			usage.asText = usage.asText || at > 0
		}
	}
	return usage
}
