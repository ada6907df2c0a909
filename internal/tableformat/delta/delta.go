// Package delta is the Delta Lake format: Parquet parts, and a log of versions
// that lists the parts of each snapshot.
package delta

import (
	"io"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/format/parquet"
	"github.com/millrace-io/millrace/internal/schema"
)

// Output writes the parts. They have the fields that getStoredFields returns.
var Output = format.Output{
	Name:         "delta",
	Extension:    parquet.Output.Extension,
	Compressions: parquet.Output.Compressions,
	NewEncoder: func(options format.EncoderOptions) format.Encoder {
		return &encoder{Encoder: parquet.Output.NewEncoder(options)}
	},
	Concatenate: func(dst io.Writer, fields []schema.Field, files []*io.SectionReader) error {
		return parquet.Output.Concatenate(dst, getStoredFields(fields), files)
	},
	ConcatenateFillsNulls: true,
	ReadPart:              readPart,
}

type encoder struct {
	format.Encoder
	fields    []schema.Field
	converter *batchConverter
}

func (e *encoder) Begin(dst io.Writer, fields []schema.Field) error {
	if e.converter == nil || !schema.EqualFields(e.fields, fields) {
		e.fields, e.converter = fields, newBatchConverter(fields, getStoredFields(fields))
	}
	return e.Encoder.Begin(dst, e.converter.view.Fields)
}

func (e *encoder) Append(b *batch.Batch) error {
	stored, err := e.converter.convertBatch(b)
	if err != nil {
		return err
	}
	return e.Encoder.Append(stored)
}

func readPart(file *io.SectionReader, fields []schema.Field, projection []bool, emit format.Emit) error {
	storedFields := getStoredFields(fields)
	converter := newBatchConverter(storedFields, fields)
	return parquet.Output.ReadPart(file, storedFields, projection, func(stored *batch.Batch) error {
		restored, err := converter.convertBatch(stored)
		if err != nil {
			return err
		}
		return emit(restored)
	})
}
