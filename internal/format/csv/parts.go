package csv

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
)

// maxPartRecordBytes exceeds the limit for sources, because quoting and added columns lengthen a
// record.
const maxPartRecordBytes = 16 * format.MaxRecordBytes

var errHeaderMismatch = errors.New("the CSV file does not start with the expected header")

// skipHeader verifies the header of a file that the encoder wrote, and returns a reader of its
// rows.
func skipHeader(file *io.SectionReader, header []byte) (io.Reader, error) {
	if file.Size() < int64(len(header)) {
		return nil, errHeaderMismatch
	}
	reader := newReaderFrom(file, 0)
	found := make([]byte, len(header))
	if _, err := io.ReadFull(reader, found); err != nil {
		return nil, fmt.Errorf("read the CSV header: %w", err)
	}
	if !bytes.Equal(found, header) {
		return nil, errHeaderMismatch
	}
	return reader, nil
}

func concatenate(dst io.Writer, fields []schema.Field, files []*io.SectionReader) error {
	header := appendHeader(nil, fields)
	if _, err := dst.Write(header); err != nil {
		return err
	}
	buffer := make([]byte, blockSize)
	for _, file := range files {
		rows, err := skipHeader(file, header)
		if err != nil {
			return err
		}
		// The wrapper hides ReadFrom, which would use its own small buffer.
		if _, err := io.CopyBuffer(struct{ io.Writer }{dst}, rows, buffer); err != nil {
			return err
		}
	}
	return nil
}

func readPart(file *io.SectionReader, fields []schema.Field, _ []bool, emit format.Emit) error {
	header := appendHeader(nil, fields)
	rows, err := skipHeader(file, header)
	if err != nil || len(fields) == 0 {
		return err
	}
	d := newDecoder()
	d.maxRecordBytes = maxPartRecordBytes
	d.options = &defaultOptions
	d.layout.dialect = standardDialect
	d.columns = columns{unnamed: make([]bool, len(fields)), named: len(fields)}
	for _, field := range fields {
		d.columns.fields = append(d.columns.fields, schema.Field{Name: field.Name})
	}
	if buffer, pooled := partBuffers.Get().(*[]byte); pooled {
		d.window.buffer = *buffer
	}
	defer func() {
		if buffer := d.window.buffer; len(buffer) <= 2*(blockSize+batch.Padding) {
			partBuffers.Put(&buffer)
		}
	}()
	d.window.open(rows, int64(len(header)))
	d.window.lines = countLineBreaks(header)
	d.block.begin(&d.window, &d.columns, rowRules{keepBlank: true}, func(b *batch.Batch) error {
		if len(b.Rejects) > 0 {
			return &format.LineError{Line: b.Rejects[0].Line, Reason: "the CSV part is corrupt: the row does not match the header"}
		}
		if b.Unterminated {
			return &format.LineError{Line: b.Origin.Line(0), Reason: "the CSV part is truncated"}
		}
		b.Origin = nil
		return emit(b)
	})
	_, err = d.readRows(math.MaxInt64, false)
	return err
}

// partBuffers avoids allocating a window for each of many small parts.
var partBuffers sync.Pool
