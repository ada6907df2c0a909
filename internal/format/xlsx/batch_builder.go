package xlsx

import (
	"encoding/csv"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/format/header"
	"github.com/millrace-io/millrace/internal/schema"
)

const (
	batchBytes = 256 << 10
	cellBytes  = 16 // the overhead of a cell
	// maxSampleBytes ends the header sample early if its rows are large.
	maxSampleBytes = 8 << 20
)

// batchBuilder converts a sheet's rows to batches.
type batchBuilder struct {
	options *config.ReadOptions
	emit    format.Emit
	notes   []string

	headerRead  bool
	pending     []row // the sample until the header is known, then the candidate footer rows
	rows        []row // of the next batch
	sampleBytes int
	size        int // of rows, in bytes
	last        row
	emitted     bool

	namer    schema.Namer
	names    []string // per column of the sheet
	included []int    // per field, its column index in the sheet
	data     []byte   // the Data of every column
	out      batch.Batch
}

func (b *batchBuilder) add(next row) error {
	if skip := b.options.SkipRows; skip != nil && next.number <= int64(*skip) {
		return nil
	}
	b.pending = append(b.pending, next)
	if !b.headerRead {
		b.sampleBytes += next.countTextBytes()
		if len(b.pending) < header.SampleRows && b.sampleBytes < maxSampleBytes {
			return nil
		}
	}
	return b.drainPending()
}

func (b *batchBuilder) drainPending() error {
	if !b.headerRead {
		if err := b.readHeader(); err != nil {
			return err
		}
	}
	for len(b.pending) > max(b.options.SkipFooter, 0) {
		b.last = b.pending[0]
		b.pending[0] = row{} // lets the cells be collected
		b.pending = b.pending[1:]
		// A wide row would add its columns to every earlier row of the batch.
		if len(b.rows)*len(b.last.cells)*cellBytes > batchBytes {
			if err := b.flush(); err != nil {
				return err
			}
		}
		b.rows = append(b.rows, b.last)
		b.size += cellBytes*max(len(b.included), cap(b.last.cells)) + b.last.countTextBytes()
		for column, cell := range b.last.cells {
			if cell != "" {
				b.includeColumn(column)
			}
		}
		if b.size >= batchBytes {
			if err := b.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *batchBuilder) finish() error {
	if err := b.drainPending(); err != nil {
		return err
	}
	if len(b.last.cells) > 1 && header.IsTotal([]byte(b.last.cells[0])) && b.options.SkipFooter == 0 {
		b.notes = append(b.notes, header.TotalNote)
	}
	if len(b.rows) > 0 || !b.emitted && len(b.included) > 0 {
		return b.flush()
	}
	return nil
}

func (b *batchBuilder) readHeader() error {
	if b.headerRead = true; b.options.NoHeader || len(b.pending) == 0 {
		return nil
	}
	if b.options.SkipRows == nil {
		if err := b.skipTitle(); err != nil {
			return err
		}
	}
	for column, written := range b.pending[0].cells {
		b.names = append(b.names, b.namer.Name(written, column))
		if strings.TrimSpace(written) != "" {
			b.includeColumn(column)
		}
	}
	if len(b.included) > 0 && header.IsNumber(b.names[b.included[0]]) {
		b.notes = append(b.notes, header.NumericHeaderNote)
	}
	b.pending = b.pending[1:]
	b.checkUnitsRow()
	return nil
}

func (b *batchBuilder) checkUnitsRow() {
	if len(b.pending) == 0 {
		return
	}
	var below [][]string
	for _, r := range b.pending {
		below = append(below, r.cells)
	}
	if note := header.DetectUnitsRow(below, b.pending[0].number); note != "" {
		b.notes = append(b.notes, note)
	}
}

func (b *batchBuilder) skipTitle() error {
	margin := format.MaxColumns
	for _, r := range b.pending {
		margin = min(margin, slices.IndexFunc(r.cells, func(cell string) bool { return cell != "" }))
	}
	var sample [][]string
	var positions []int // per row of sample, its index in pending
	for i, r := range b.pending {
		if i > 0 && r.number > b.pending[i-1].number+1 {
			sample = append(sample, nil)
			positions = append(positions, i)
		}
		sample = append(sample, r.cells[margin:])
		positions = append(positions, i)
	}
	index, certain := header.Find(sample)
	first := b.pending[0].number
	top := b.pending[positions[index]].number
	if !certain {
		return &format.LineError{Line: first, Reason: fmt.Sprintf("cannot tell if this is the header or a title above it; "+
			"use --skip-rows %d if the header is in row %d, or --skip-rows %d if it is this row", top-1, top, first-1)}
	}
	if top > first {
		b.notes = append(b.notes, fmt.Sprintf("skipped the title above the header in row %d", top))
	}
	b.pending = b.pending[positions[index]:]
	return nil
}

// includeColumn makes a column of the sheet a field. An unnamed column is omitted until it has a
// value, unless columns are identified by position.
func (b *batchBuilder) includeColumn(column int) {
	for len(b.names) <= column {
		b.names = append(b.names, b.namer.Name("", len(b.names)))
	}
	if b.options.NoHeader && column > len(b.included) {
		b.includeColumn(column - 1)
	}
	if at, found := slices.BinarySearch(b.included, column); !found {
		b.included = slices.Insert(b.included, at, column)
	}
}

func (b *batchBuilder) flush() error {
	if len(b.out.Fields) != len(b.included) {
		b.out.Fields = make([]schema.Field, len(b.included))
		for i, column := range b.included {
			b.out.Fields[i].Name = b.names[column]
		}
	}
	b.out.Rows = len(b.rows)
	b.out.Origin = b
	b.out.Columns = batch.Resize(b.out.Columns, len(b.included))
	// The columns share one buffer, because a buffer per column would each grow to the column's
	// largest value. b.size is at least the length of all cells.
	b.data = slices.Grow(b.data[:0], b.size+batch.Padding)
	for i, sheetColumn := range b.included {
		column := &b.out.Columns[i]
		column.Reset()
		column.Spans = batch.Resize(column.Spans, len(b.rows))
		for at, r := range b.rows {
			if sheetColumn >= len(r.cells) || r.cells[sheetColumn] == "" {
				column.Spans[at] = batch.Span{}
				column.SetNull(at)
				continue
			}
			column.Spans[at] = batch.Span{Start: uint32(len(b.data)), Len: uint32(len(r.cells[sheetColumn]))}
			b.data = append(b.data, r.cells[sheetColumn]...)
		}
		column.Data = b.data
	}
	err := b.emit(&b.out)
	clear(b.rows)
	b.rows = b.rows[:0]
	b.size = 0
	b.emitted = true
	return err
}

// Line implements batch.Origin with the number that a spreadsheet shows.
func (b *batchBuilder) Line(row int) int64 { return b.rows[row].number }

// Raw implements batch.Origin with the cells as a line of CSV.
func (b *batchBuilder) Raw(row int) string {
	var line strings.Builder
	_ = csv.NewWriter(&line).WriteAll([][]string{b.rows[row].cells}) // a Builder cannot fail
	return strings.TrimSuffix(line.String(), "\n")
}
