package json

import (
	"errors"
	"fmt"
	"io"
	"math"
	"sync"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
)

func (f framing) end(hasRecords bool) string {
	if hasRecords {
		return f.last
	}
	return f.empty
}

func (f framing) concatenate(dst io.Writer, _ []schema.Field, files []*io.SectionReader) error {
	before, hasRecords := f.first, false
	buffer := make([]byte, flushSize)
	for _, file := range files {
		records, err := f.stripFraming(file)
		if err != nil {
			return err
		}
		if records.Size() == 0 {
			continue
		}
		if _, err := io.WriteString(dst, before); err != nil {
			return err
		}
		if _, err := io.CopyBuffer(dst, records, buffer); err != nil {
			return err
		}
		before, hasRecords = f.between, true
	}
	_, err := io.WriteString(dst, f.end(hasRecords))
	return err
}

// stripFraming verifies a file's framing, and returns the section inside it.
func (f framing) stripFraming(file *io.SectionReader) (*io.SectionReader, error) {
	if file.Size() == int64(len(f.empty)) {
		return io.NewSectionReader(file, 0, 0), verifyBytes(file, 0, f.empty)
	}
	start := int64(len(f.first))
	end := file.Size() - int64(len(f.last))
	if end <= start {
		return nil, errFraming
	}
	if err := verifyBytes(file, 0, f.first+"{"); err != nil {
		return nil, err
	}
	return io.NewSectionReader(file, start, end-start), verifyBytes(file, end-1, "}"+f.last)
}

var errFraming = errors.New("the JSON part is truncated or corrupt")

func verifyBytes(file *io.SectionReader, offset int64, expected string) error {
	found := make([]byte, len(expected))
	if n, err := file.ReadAt(found, offset); n < len(found) {
		return fmt.Errorf("read the JSON part: %w", err)
	}
	if string(found) != expected {
		return errFraming
	}
	return nil
}

// Escapes and keys make a record longer than it was in its source, and a value of type json may
// nest more deeply than a JSON source may.
const (
	maxPartRecordBytes = math.MaxInt32 / 4
	maxPartDepth       = 1 << 16
)

// partBuffers avoids allocating a window for each of many small parts.
var partBuffers sync.Pool

func readPart(file *io.SectionReader, fields []schema.Field, _ []bool, emit format.Emit) error {
	d := &decoder{maxRecordBytes: maxPartRecordBytes, verbatim: make([]bool, len(fields))}
	d.maxDepth = maxPartDepth
	if buffer, pooled := partBuffers.Get().(*[]byte); pooled {
		d.text = *buffer
		d.dropRewritten()
	}
	defer func() {
		if buffer := d.text; d.capacity() == windowSize {
			partBuffers.Put(&buffer)
		}
	}()
	err := d.begin(io.NewSectionReader(file, 0, file.Size()), func(b *batch.Batch) error {
		if len(b.Rejects) > 0 {
			return &format.LineError{Line: b.Rejects[0].Line, Reason: b.Rejects[0].Reason}
		}
		b.Origin = nil
		return emit(b)
	})
	if err != nil {
		return err
	}
	for i, field := range fields {
		d.keys.byRawKey[escapeString(field.Name)] = &key{column: i}
		d.keys.fields = append(d.keys.fields, schema.Field{Name: field.Name})
		d.verbatim[i] = field.Type.Kind == schema.JSON
	}
	d.cells.widen(len(fields))
	return d.readDocument(layout{})
}

// parseExactValue parses a value such that encoding it again yields the same text.
func (d *decoder) parseExactValue(at, column int) (_ batch.Span, kind byte, end int, status scanStatus) {
	if d.text[at] == 'n' {
		return d.parseValue(at)
	}
	if d.text[at] != '"' || d.verbatim[column] {
		end, status = d.scanValue(at, 1)
		return newSpan(at, end), cellLiteral, end, status
	}
	if end = indexSpecial(d.text, at+1); d.text[end] == '"' {
		return newSpan(at+1, end), cellString, end + 1, scanOK
	}
	return d.parseValue(at)
}
