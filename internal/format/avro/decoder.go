package avro

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
)

const (
	batchBytes = 256 << 10
	cellBytes  = 8
	// maxRetainedBytes limits the buffers that are kept for the next block or batch.
	maxRetainedBytes = 8 << 20
	largeBlockBytes  = 32 << 20
)

type decoder struct {
	maxHeaderBytes int64
	maxTypeBytes   int
	maxBlockBytes  int64
	maxRecordBytes int
	tableFields    []schema.Field // set by readPart

	file       containerReader
	codecs     codecCache
	avroSchema string // the JSON that root and batch.Fields were parsed from
	root       *node
	cursor     cursor

	emit        format.Emit
	batch       batch.Batch
	records     [][]byte // of the rows in batch
	emittedRows int64    // records in earlier batches
	batchSize   int
}

// Decode implements format.Decoder.
func (d *decoder) Decode(file *format.File, emit format.Emit) (format.Extent, error) {
	if file.Range.From != 0 || file.Range.To != 0 {
		return format.Extent{}, format.ErrNotSplittable
	}
	return format.Extent{End: file.Random.Size()}, d.readFile(file.Random, emit)
}

func (d *decoder) readFile(file *io.SectionReader, emit format.Emit) error {
	defer d.releaseBlock()
	if err := d.file.open(file, d.maxHeaderBytes); err != nil {
		return err
	}
	if err := d.setSchema(string(d.file.metadata["avro.schema"])); err != nil {
		return err
	}
	codec, err := d.codecs.get(d.file.getCodecName())
	if err != nil {
		return err
	}
	d.emit, d.emittedRows = emit, 0
	d.resetBatch()
	for {
		records, block, err := d.file.readBlock(d.maxBlockBytes)
		switch {
		case errors.Is(err, io.EOF) && d.emittedRows == 0:
			return d.flush()
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		if block, err = decompress(codec, block, d.maxBlockBytes); err != nil {
			return err
		}
		d.file.releaseBuffer()
		isLarge := len(block) >= largeBlockBytes
		if err := d.decodeBlock(records, block); err != nil {
			return err
		}
		d.releaseBlock()
		if isLarge {
			runtime.GC() // Otherwise the heap grows to several large blocks between collections.
		}
	}
}

// releaseBlock drops all references to the current block, so that two are never live together.
func (d *decoder) releaseBlock() {
	d.file.releaseBuffer()
	d.cursor.remaining = nil
	d.resetBatch()
}

func (d *decoder) setSchema(schemaJSON string) error {
	if d.root != nil && schemaJSON == d.avroSchema {
		return nil
	}
	root, err := parseSchema(schemaJSON, d.maxTypeBytes)
	switch {
	case err != nil:
		return fmt.Errorf("the Avro schema is not valid: %w", err)
	case root.kind != recordKind:
		return fmt.Errorf("the Avro file holds values of type %s, not records", root.avroType)
	case len(root.children) > format.MaxColumns && d.tableFields == nil:
		return fmt.Errorf("the records have more fields than the limit of %d columns", format.MaxColumns)
	}
	var namer schema.Namer
	fields := make([]schema.Field, len(root.children))
	for i, name := range root.names {
		if d.tableFields == nil {
			name = namer.Name(name, i)
		}
		fields[i] = schema.Field{Name: name, Type: root.children[i].columnType}
	}
	if d.tableFields != nil && !slices.Equal(fields, d.tableFields) {
		return errSchemaMismatch
	}
	d.avroSchema, d.root, d.batch.Fields, d.batch.Columns = schemaJSON, root, fields, batch.Resize(d.batch.Columns, len(fields))
	return nil
}

func (d *decoder) decodeBlock(recordCount int64, block []byte) error {
	// Only records without data are encoded in zero bytes.
	if recordCount > int64(len(block))+batchBytes {
		return errCorrupt
	}
	for remaining := recordCount; remaining > 0; remaining-- {
		encodedSize, err := d.decodeRecord(block)
		if err != nil {
			return err
		}
		d.records = append(d.records, block[:encodedSize])
		block = block[encodedSize:]
		d.batchSize += max(encodedSize, d.cursor.decodedBytes) + cellBytes
		if d.batchSize >= batchBytes || remaining == 1 || len(d.batch.Rejects) > 0 {
			if err := d.flush(); err != nil {
				return err
			}
		}
	}
	if len(block) > 0 {
		return errCorrupt
	}
	return nil
}

// decodeRecord appends the first record of data to the batch. maxRecordBytes limits both its
// encoded and its decoded size: enums, decimals and nested values grow when decoded.
// If it adds a reject, the batch must be flushed next.
func (d *decoder) decodeRecord(data []byte) (encodedSize int, err error) {
	c := &d.cursor
	visibleSize := min(len(data), d.maxRecordBytes)
	c.remaining, c.excludedBytes, c.err, c.invalidReason = data[:visibleSize], len(data)-visibleSize, nil, ""
	c.decodedBytes, c.maxDecodedBytes, c.trustsJSON = 0, d.maxRecordBytes+cellBytes*len(d.batch.Columns), d.tableFields != nil
	for i, fieldNode := range d.root.children {
		c.readValue(fieldNode, &d.batch.Columns[i])
		if c.err != nil {
			return 0, &format.LineError{Line: d.Line(len(d.records)), Reason: fmt.Sprintf("column %q: %s", d.batch.Fields[i].Name, c.err)}
		}
		if c.invalidReason != "" && len(d.batch.Rejects) == 0 {
			reason := fmt.Sprintf("column %q: %s", d.batch.Fields[i].Name, c.invalidReason)
			d.batch.Rejects = []batch.Reject{{Line: d.Line(len(d.records)), Reason: reason, Raw: d.formatRecord(data)}}
		}
	}
	return visibleSize - len(c.remaining), nil
}

func (d *decoder) flush() error {
	finishColumns(d.batch.Columns)
	d.batch.Rows, d.batch.Origin = len(d.records), d
	rows := &d.batch
	if len(d.batch.Rejects) > 0 { // The rejected record is the last row.
		rows = &batch.Batch{Origin: d, Rejects: d.batch.Rejects}
		rows.Slice(&d.batch, 0, d.batch.Rows-1)
	}
	err := d.emit(rows)
	d.emittedRows += int64(len(d.records))
	d.resetBatch()
	return err
}

func finishColumns(columns []batch.Column) {
	for i := range columns {
		column := &columns[i]
		column.Data = slices.Grow(column.Data, batch.Padding)
		if !slices.Contains(column.Nulls, true) {
			column.Nulls = column.Nulls[:0]
		}
		finishColumns(column.Children)
	}
}

// resetBatch empties the batch. It frees the column buffers if they are large in total: otherwise
// each column would retain the capacity for its largest value.
func (d *decoder) resetBatch() {
	if measureCapacity(d.batch.Columns) > maxRetainedBytes {
		clear(d.batch.Columns)
		d.cursor = cursor{}
	}
	for i, field := range d.batch.Fields {
		d.batch.Columns[i].ResetAs(field.Type)
	}
	clear(d.records)
	d.records, d.batch.Rejects, d.batchSize = d.records[:0], nil, 0
}

func measureCapacity(columns []batch.Column) (byteCount int) {
	for i := range columns {
		column := &columns[i]
		byteCount += cap(column.Data) + cellBytes*(cap(column.Spans)+cap(column.Ints)+cap(column.Floats)) + measureCapacity(column.Children)
	}
	return byteCount
}

// Line implements batch.Origin.
func (d *decoder) Line(row int) int64 { return d.emittedRows + int64(row) + 1 }

// Raw implements batch.Origin with the record as JSON.
func (d *decoder) Raw(row int) string { return d.formatRecord(d.records[row]) }

// formatRecord returns the first record of data as JSON.
func (d *decoder) formatRecord(data []byte) string {
	c := cursor{remaining: data}
	c.writeJSON(d.root, 0)
	return c.jsonBuffer.String()
}
