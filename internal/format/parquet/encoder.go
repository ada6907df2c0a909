package parquet

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
)

const (
	defaultMemory = 32 << 20
	// maxGroupRows lets readers process several row groups in parallel.
	maxGroupRows = 1 << 20
	// blockRows is the number of values per kernel call, sized for the L1 cache.
	blockRows = 1024
)

// encoder holds one row group in memory, as compressed pages.
type encoder struct {
	options format.EncoderOptions
	file    fileWriter
	schema  *outputSchema
	columns []columnWriter // one per leaf
	// pendingNulls counts, per field, the last rows if they are null. They are passed to the columns
	// in one call, which makes sparse tables cheap.
	pendingNulls  []int
	state         encoderState
	groupRows     int // in the row group
	retainedBytes int // by all columns
}

func newEncoder(options format.EncoderOptions) format.Encoder {
	options.Compression = cmp.Or(options.Compression, compressions[0])
	options.Memory = cmp.Or(options.Memory, defaultMemory)
	return &encoder{options: options}
}

func (e *encoder) Begin(dst io.Writer, fields []schema.Field) error {
	codec, known := codecs[e.options.Compression]
	if !known {
		return fmt.Errorf("unknown Parquet compression %q: use snappy, zstd, gzip or none", e.options.Compression)
	}
	if err := e.file.begin(dst, fields); err != nil {
		return err
	}
	// Each column's encoding and compression choices carry over to the next file.
	if e.schema != e.file.schema {
		e.schema = e.file.schema
		e.columns, e.pendingNulls = make([]columnWriter, len(e.schema.leaves)), make([]int, len(fields))
		for i := range e.columns {
			e.columns[i] = newColumnWriter(&e.state, &e.schema.leaves[i])
		}
	}
	e.state.configure(codec, e.options.Memory, len(e.columns))
	e.startGroup()
	return nil
}

func (e *encoder) startGroup() {
	e.groupRows = 0
	e.state.pageBuffer.reset()
	clear(e.pendingNulls)
	for i := range e.columns {
		e.columns[i].startChunk()
	}
	e.retainedBytes = sumRetainedBytes(e.columns)
}

func sumRetainedBytes(columns []columnWriter) (total int) {
	for i := range columns {
		total += columns[i].getRetainedBytes()
	}
	return total
}

func (e *encoder) Append(b *batch.Batch) error {
	if len(e.columns) == 0 && b.Rows > 0 {
		return errors.New("parquet cannot hold rows that have no columns")
	}
	e.state.acquireScratch()
	defer e.state.releaseScratch()
	for start := 0; start < b.Rows; start += blockRows {
		end := min(start+blockRows, b.Rows)
		for i := range e.pendingNulls {
			if nulls := b.Columns[i].Nulls; len(nulls) > 0 && !slices.Contains(nulls[start:end], false) {
				e.pendingNulls[i] += end - start
			} else if err := e.appendField(i, &b.Columns[i], start, end); err != nil {
				return err
			}
		}
		e.groupRows += end - start
		if e.groupRows+blockRows > maxGroupRows || e.retainedBytes+e.state.pageBuffer.size() >= e.options.Memory {
			if err := e.writeGroup(); err != nil {
				return err
			}
			e.shrink()
		}
	}
	return nil
}

func (e *encoder) getFieldColumns(index int) []columnWriter {
	return e.columns[e.schema.firstLeaves[index]:e.schema.firstLeaves[index+1]]
}

// appendField adds the rows of column in [start, end) to the field at index.
func (e *encoder) appendField(index int, column *batch.Column, start, end int) (err error) {
	field, columns := &e.schema.fields[index], e.getFieldColumns(index)
	e.retainedBytes -= sumRetainedBytes(columns)
	if err := e.flushNulls(index); err != nil {
		return err
	}
	if field.Type.IsNested() {
		err = e.state.scratch.shredder.appendRows(columns, column, field.Type, start, end)
	} else {
		err = columns[0].append(column, start, end)
	}
	e.retainedBytes += sumRetainedBytes(columns)
	if err != nil {
		return fmt.Errorf("column %q: %w", field.Name, err)
	}
	return nil
}

func (e *encoder) flushNulls(index int) (err error) {
	columns := e.getFieldColumns(index)
	for i := 0; i < len(columns) && e.pendingNulls[index] > 0 && err == nil; i++ {
		err = columns[i].appendNulls(e.pendingNulls[index])
	}
	e.pendingNulls[index] = 0
	return err
}

// shrink frees buffers that would leave too little of the memory limit for the next row group.
func (e *encoder) shrink() {
	if e.retainedBytes > e.options.Memory/4*3 {
		for i := range e.columns {
			e.columns[i].release()
		}
		e.retainedBytes = 0
	}
	e.state.pageBuffer.trim(e.options.Memory - e.retainedBytes)
}

func (e *encoder) writeGroup() error {
	for i := range e.pendingNulls {
		if err := e.flushNulls(i); err != nil {
			return err
		}
	}
	for i := range e.columns {
		if err := e.columns[i].writeChunk(&e.file); err != nil {
			return err
		}
	}
	err := e.file.endGroup(int64(e.groupRows))
	e.startGroup()
	return err
}

func (e *encoder) End() error {
	if e.groupRows > 0 {
		e.state.acquireScratch()
		defer e.state.releaseScratch()
		if err := e.writeGroup(); err != nil {
			return err
		}
	}
	return e.file.end()
}
