package csv

import (
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/format/header"
)

// overshoot is the number of bytes initially read past the end of a range, to complete its last
// record.
const overshoot = 4 << 10

type decoder struct {
	kernel         kernel
	blockSize      int
	maxRecordBytes int // in bytes, including the line break

	options *config.ReadOptions
	window  window
	sample  sample
	layout  layout
	columns columns
	notes   []string
	block   block
}

func newDecoder() *decoder {
	d := &decoder{kernel: fastestKernel(), blockSize: blockSize, maxRecordBytes: format.MaxRecordBytes + len("\r\n")}
	d.sample.fieldLimit = sampleFieldLimit
	return d
}

var defaultOptions config.ReadOptions

// Decode implements format.Decoder.
func (d *decoder) Decode(file *format.File, emit format.Emit) (format.Extent, error) {
	defer d.release()
	if d.options = file.Options; d.options == nil {
		d.options = &defaultOptions
	}
	extent := format.Extent{Start: file.Range.From}
	if err := validateOptions(d.options); err != nil {
		return extent, err
	}
	if err := d.seek(file); err != nil {
		return extent, err
	}
	if file.Range.From > 0 {
		extent.Start = d.window.offset
	} else {
		extent.Notes = d.notes
	}
	to := file.Range.To
	if to == 0 {
		to = math.MaxInt64
	}
	rules := rowRules{trailing: d.layout.trailing, pad: d.options.PadRows, skipHeaders: d.layout.headerMayRepeat}
	d.block.begin(&d.window, &d.columns, rules, emit)
	resumable := !d.window.midLine && d.options.SkipFooter == 0
	if d.layout.width > 0 {
		unterminated, err := d.readRows(to, file.Growing)
		if err != nil {
			return extent, err
		}
		if d.block.endsInTotal && d.window.eof && len(d.window.text()) == 0 {
			extent.Notes = append(extent.Notes, header.TotalNote)
		}
		if d.block.droppedHeader {
			extent.Notes = append(extent.Notes, repeatedHeaderNote)
		}
		if resumable {
			extent.Resume = d.window.offset - int64(unterminated)
		}
	}
	extent.End = d.window.offset
	extent.Lines = d.window.lines
	return extent, nil
}

func validateOptions(options *config.ReadOptions) error {
	dialect := newDialect(options)
	if dialect.delimiter == dialect.quote || dialect.delimiter == dialect.escape {
		return fmt.Errorf("--delimiter %q must differ from --quote and --escape", dialect.delimiter)
	}
	if options.SkipFooter < 0 || options.SkipRows != nil && *options.SkipRows < 0 {
		return errors.New("--skip-rows and --skip-footer must not be negative")
	}
	return nil
}

// release drops the references to the file, and the buffers that grew for a large record.
func (d *decoder) release() {
	d.window.source = nil
	d.block.emit = nil
	d.block.fieldLimit = 0
	if len(d.window.buffer) > 16*blockSize {
		d.columns = columns{}
		d.window = window{}
		d.sample = sample{index: index{fieldLimit: sampleFieldLimit}}
		d.block = block{}
	}
}

// readRows emits the records that start before the offset to. It returns the size of a last record
// that has no line break.
func (d *decoder) readRows(to int64, growing bool) (unterminated int, err error) {
	w, x := &d.window, &d.block.index
	for minBytes := 0; w.offset < to; {
		remaining := int(min(to-w.offset, int64(d.maxRecordBytes)))
		if err := w.fill(max(minBytes, min(d.blockSize, remaining+overshoot))); err != nil {
			return 0, err
		}
		if len(w.text()) == 0 {
			break
		}
		x.scan(w.text(), d.layout.dialect, d.kernel)
		eof := w.eof && !x.truncated
		switch {
		case !eof:
			x.dropOpenRecord()
		case x.inQuote == 0 && x.start(len(x.records)) < len(x.text) && (len(x.records) == 0 || d.options.SkipFooter > 0):
			x.endRecord(len(x.text))
			unterminated = len(x.text)
		}
		records := min(x.countRecordsBefore(remaining), d.countBeforeFooter())
		switch {
		case records > 0:
			minBytes = 0
			err = d.emitRecords(records, unterminated > 0 && d.options.SkipFooter == 0)
		case x.truncated && x.countOpenFields() <= format.MaxColumns:
			x.fieldLimit *= 2 // the footer has more fields than the limit
		case eof && x.inQuote == 0:
			w.advance(len(x.text), x.breaks) // only the footer is left
		case eof && growing && len(x.text) < d.maxRecordBytes:
			return 0, d.block.finish()
		case eof || len(x.text) >= d.maxRecordBytes || x.countOpenFields() > format.MaxColumns:
			err = d.newIncompleteRecordError(x, eof)
		default:
			minBytes = min(len(x.text)+len(x.text)/2+1, d.maxRecordBytes)
		}
		if err != nil {
			return 0, err
		}
	}
	return unterminated, d.block.finish()
}

func (d *decoder) emitRecords(records int, unterminated bool) error {
	w, x := &d.window, &d.block.index
	size := x.start(records)
	if err := w.checkUTF8(size); err != nil {
		return err
	}
	if err := d.block.emitRecords(records, unterminated); err != nil {
		return err
	}
	if unterminated {
		w.advance(size, 0)
	} else {
		w.advance(size, x.breaks-countLineBreaks(x.text[size:]))
	}
	return nil
}

// countBeforeFooter counts the indexed records that cannot be part of the footer.
func (d *decoder) countBeforeFooter() int {
	x := &d.block.index
	records := len(x.records)
	for footer := d.options.SkipFooter; footer > 0 && records > 0; {
		if records--; !x.dialect.shouldSkip(x.raw(records)) {
			footer--
		}
	}
	return records
}

// newIncompleteRecordError explains why the text after the last record of x is not a complete
// record.
func (d *decoder) newIncompleteRecordError(x *index, eof bool) error {
	record := len(x.records)
	switch {
	case x.countOpenFields() >= format.MaxColumns:
		return d.window.errorAt(x.start(record), reasonTooWide)
	case x.inQuote == 0 && record > 0:
		return d.window.errorAt(0, reasonTooLong+", counting the rows that --skip-footer holds back")
	case x.inQuote == 0:
		return d.window.errorAt(0, reasonTooLong)
	case eof:
		return d.window.errorAt(x.fieldOffset(record, x.countOpenFields()), reasonUnclosedQuote)
	default:
		return d.window.errorAt(x.fieldOffset(record, x.countOpenFields()), reasonTooLong+", perhaps because "+reasonUnclosedQuote)
	}
}

// newReaderFrom returns a reader of file from offset to its end.
func newReaderFrom(file *io.SectionReader, offset int64) io.Reader {
	return io.NewSectionReader(file, offset, max(file.Size()-offset, 0))
}
