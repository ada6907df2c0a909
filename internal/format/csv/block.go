package csv

import (
	"fmt"
	"math"
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/format/header"
	"github.com/millrace-io/millrace/internal/schema"
)

// maxPaddedFields bounds the fields that padding adds to one batch.
const maxPaddedFields = 128 << 10

// maxBatchRejects bounds the rejects in one batch. A reject is far larger than a short record.
const maxBatchRejects = 2048

// rowRules determine which records are valid rows.
type rowRules struct {
	trailing    int  // empty fields allowed after the last column
	pad         bool // rows may be short
	keepBlank   bool // a record of nulls is a row
	skipHeaders bool // a record that repeats the header is not a row
}

// block converts indexed records to batches. It is their batch.Origin.
type block struct {
	index
	rowRules
	window  *window
	columns *columns
	emit    format.Emit
	emitted bool
	// endsInTotal is true if the last row so far looks like a totals row.
	endsInTotal   bool
	droppedHeader bool

	rows          []row
	patches       []patch
	headerRows    []int  // ascending indexes of the rows that repeat the header
	data          []byte // the text, then the rewritten values
	nextIrregular int    // the first unprocessed entry of irregular

	// A cached line count at an offset, from which lineAt counts incrementally.
	countedTo int
	counted   int64

	hidden        []bool // per column: it has had no name and no value so far
	visibleFields []schema.Field
	spans         []batch.Span
	nulls         []bool
	allColumns    []batch.Column
	out           batch.Batch
}

// row is a record that goes into the batch.
type row struct{ start, firstField uint32 }

// patch is a value that differs from its field's source text.
type patch struct {
	row, column int
	value       batch.Span
}

func (b *block) begin(w *window, c *columns, r rowRules, emit format.Emit) {
	b.window = w
	b.columns = c
	b.rowRules = r
	b.emit = emit
	b.emitted = false
	b.endsInTotal = false
	b.droppedHeader = false
	b.hidden = append(b.hidden[:0], c.unnamed...)
	b.rows = b.rows[:0]
	b.patches = b.patches[:0]
	b.out.Rejects = nil
}

// finish emits an empty batch with the columns of a file that had no rows.
func (b *block) finish() error {
	if b.emitted {
		return nil
	}
	b.out.Unterminated = false
	return b.flush()
}

// emitRecords emits the given number of records from the start of the index.
func (b *block) emitRecords(records int, unterminated bool) error {
	data, scratchOffset := b.window.textWithScratch()
	b.data = data[:scratchOffset]
	b.nextIrregular = 0
	b.countedTo = 0
	b.counted = 0
	b.out.Unterminated = unterminated
	b.irregular = append(b.irregular, math.MaxUint32)
	scanned := len(b.ends)
	for record := b.addRegularRecords(0, records); record < records; record = b.addRegularRecords(record+1, records) {
		if err := b.addRecord(record); err != nil {
			return err
		}
		if len(b.ends) > scanned+maxPaddedFields || len(b.out.Rejects) >= maxBatchRejects {
			if err := b.flush(); err != nil {
				return err
			}
			b.ends = b.ends[:scanned]
		}
	}
	if len(b.rows)+len(b.out.Rejects) == 0 {
		return nil
	}
	return b.flush()
}

// addRegularRecords is the fast path. It adds records until one needs addRecord, and returns that
// record's index.
func (b *block) addRegularRecords(record, limit int) int {
	text := b.data
	ends := b.ends
	width := uint32(len(b.columns.fields))
	start := uint32(b.start(record))
	first := uint32(b.firstField(record))
	irregular := b.irregular[b.nextIrregular]
	delimiter := b.dialect.delimiter
	comment := b.dialect.delimiter
	if b.dialect.comment != "" {
		comment = b.dialect.comment[0]
	}
	records := b.records[record:limit]
	b.rows = slices.Grow(b.rows, len(records))
	rows := b.rows[len(b.rows):][:len(records)]
	added := 0
	for ; added < len(records); added++ {
		next, firstByte := records[added], text[start]
		if next-first != width || irregular < next || firstByte <= ' ' || firstByte == delimiter || firstByte == comment {
			break
		}
		rows[added] = row{start, first}
		end := ends[next-1]
		start, first = end+1, next
		if text[end] == '\r' && text[start] == '\n' {
			start++
		}
	}
	b.rows = b.rows[:len(b.rows)+added]
	return record + added
}

// addRecord adds any record to the rows or the rejects, or skips it.
func (b *block) addRecord(record int) error {
	fields := b.width(record)
	width := len(b.columns.fields)
	patches := len(b.patches)
	raw := b.raw(record)
	start := b.start(record)
	first := b.firstField(record)
	reason, err := b.rewriteIrregularFields(record)
	switch {
	case err != nil:
		return err
	case !b.keepBlank && b.dialect.shouldSkip(raw):
		b.patches = b.patches[:patches]
		return nil
	case fields > format.MaxColumns+b.trailing:
		return b.window.errorAt(start, reasonTooWide)
	case reason != "":
	case fields > width && (fields > width+b.trailing || !b.isEmptyFrom(record, width)):
		reason = fmt.Sprintf("too many fields: %d instead of %d", fields, width)
	case fields < b.columns.named && !b.pad:
		reason = fmt.Sprintf("too few fields: %d instead of %d; --pad-rows fills such rows with nulls", fields, b.columns.named)
	}
	if reason != "" {
		b.patches = b.patches[:patches]
		b.out.Rejects = append(b.out.Rejects, batch.Reject{Line: b.lineAt(start), Reason: reason, Raw: string(raw)})
		return nil
	}
	if fields < width {
		// Fields that end at the same offset as the previous field become nulls.
		b.ends = append(b.ends, b.ends[first:first+fields]...)
		first = len(b.ends) - fields
		for range width - fields {
			b.ends = append(b.ends, uint32(start+len(raw)))
		}
	}
	b.rows = append(b.rows, row{uint32(start), uint32(first)})
	return nil
}

// rewriteIrregularFields writes the unescaped values to the scratch area, or returns a reason to
// reject the record.
func (b *block) rewriteIrregularFields(record int) (reason string, err error) {
	for b.irregular[b.nextIrregular] < b.records[record] {
		field := b.irregular[b.nextIrregular]
		for b.irregular[b.nextIrregular] == field {
			b.nextIrregular++
		}
		column := int(field) - b.firstField(record)
		start := len(b.data)
		var quotes quoting
		switch b.data, quotes = b.dialect.appendValue(b.data, b.field(record, column)); {
		case quotes == quotesUnclosed:
			return "", b.window.errorAt(b.fieldOffset(record, column), reasonUnclosedQuote)
		case quotes == quotesUnescaped:
			reason = reasonUnescapedQuote
		case column < len(b.columns.fields):
			b.patches = append(b.patches, patch{len(b.rows), column, batch.Span{Start: uint32(start), Len: uint32(len(b.data) - start)}})
		}
	}
	return reason, nil
}

func (b *block) flush() error {
	b.buildColumns()
	b.out.Rows = len(b.rows)
	b.out.Origin = b
	b.emitted = true
	if len(b.rows) > 0 {
		b.endsInTotal = len(b.out.Columns) > 1 && header.IsTotal(b.out.Columns[0].Bytes(len(b.rows)-1))
	}
	b.dropRepeatedHeaders()
	err := b.emit(&b.out)
	b.rows = b.rows[:0]
	b.patches = b.patches[:0]
	b.out.Rejects = nil
	return err
}

// Line implements batch.Origin.
func (b *block) Line(row int) int64 { return b.lineAt(int(b.rows[row].start)) }

// Raw implements batch.Origin.
func (b *block) Raw(row int) string {
	return string(b.raw(b.countRecordsBefore(int(b.rows[row].start))))
}

func (b *block) lineAt(offset int) int64 {
	if offset < b.countedTo {
		b.counted -= countLineBreaks(b.text[offset:b.countedTo])
	} else {
		b.counted += countLineBreaks(b.text[b.countedTo:offset])
	}
	b.countedTo = offset
	return b.window.lines + 1 + b.counted
}
