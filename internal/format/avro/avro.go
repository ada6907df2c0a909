// Package avro reads and writes Avro object container files. The library
// compresses blocks and writes the container; values go between
// its blocks and a batch's columns directly. With the library's decoder a run takes
// 1.35 times as long, or 1.98 times for nested rows; see docs/performance.md.
package avro

import (
	"compress/flate"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/twmb/avro/ocf"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
)

// Input reads the records of a container file, and keeps their types.
var Input = format.Input{
	Name:       "avro",
	Extensions: []string{".avro"},
	NewDecoder: func() format.Decoder {
		return &decoder{maxHeaderBytes: maxHeaderBytes, maxTypeBytes: maxTypeBytes, maxBlockBytes: maxBlockBytes, maxRecordBytes: format.MaxRecordBytes}
	},
}

// Output writes container files in which every column may be null.
var Output = format.Output{
	Name:         "avro",
	Extension:    ".avro",
	Compressions: []string{"snappy", "deflate", "zstd", "none"},
	NewEncoder:   func(options format.EncoderOptions) format.Encoder { return &encoder{compression: options.Compression} },
	Concatenate:  concatenate,
	ReadPart:     readPart,
}

const (
	// maxHeaderBytes is low because parsing a schema allocates many times its size. It allows 200
	// bytes for each of format.MaxColumns fields.
	maxHeaderBytes = 2 << 20
	// maxTypeBytes limits the memory for a schema's nested types, with references expanded.
	maxTypeBytes  = 32 << 20
	maxBlockBytes = 64 << 20
	// maxPartBlockBytes allows for rows that a transform made larger than any input row.
	maxPartBlockBytes = 1 << 30
)

// codecCache maps the codec name in a header to the codec.
type codecCache map[string]ocf.Codec

// get returns nil for no compression.
func (c *codecCache) get(name string) (codec ocf.Codec, err error) {
	if codec = (*c)[name]; codec != nil {
		return codec, nil
	}
	switch name {
	case "", "null":
		return nil, nil
	case "snappy":
		codec = ocf.SnappyCodec()
	case "deflate":
		codec = &deflateCodec{Codec: ocf.DeflateCodec(flate.DefaultCompression)}
	case "zstandard":
		if codec, err = ocf.ZstdCodec(nil, nil); err != nil {
			return nil, err
		}
	default:
		return nil, fmt.Errorf("the Avro codec %q is not supported: use snappy, deflate or zstandard", name)
	}
	if *c == nil {
		*c = codecCache{}
	}
	(*c)[name] = ocf.NopCloser(codec)
	return (*c)[name], nil
}

func readPart(file *io.SectionReader, fields []schema.Field, _ []bool, emit format.Emit) error {
	d := decoder{maxHeaderBytes: maxBlockBytes, maxTypeBytes: math.MaxInt, maxBlockBytes: maxPartBlockBytes, maxRecordBytes: maxPartBlockBytes, tableFields: fields}
	_, err := d.Decode(&format.File{Random: file}, func(b *batch.Batch) error {
		if len(b.Rejects) > 0 {
			return &format.LineError{Line: b.Rejects[0].Line, Reason: b.Rejects[0].Reason}
		}
		b.Origin = nil
		return emit(b)
	})
	return err
}

var errSchemaMismatch = errors.New("the Avro part schema does not match the table's columns")
