package format

import (
	"io"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
)

// Output is a format that tables are written in.
type Output struct {
	Name      string
	Extension string // with the dot
	// Compressions lists the codecs that NewEncoder accepts, the default first.
	Compressions []string
	NewEncoder   func(EncoderOptions) Encoder
	// NewKeyExpander is set if the format supports key elision. The returned writer accepts a
	// concatenation of key-elided files and writes them to dst with their keys restored. Close
	// flushes it.
	NewKeyExpander func(dst io.Writer) io.WriteCloser

	// Concatenate writes one file with the rows of files, in order, without decoding them. Each
	// file must have been written by this format with exactly these fields or, if
	// ConcatenateFillsNulls is set, with a subset of them in any order.
	Concatenate           func(dst io.Writer, fields []schema.Field, files []*io.SectionReader) error
	ConcatenateFillsNulls bool

	// ReadPart emits every row of a file that this format wrote with these fields, such that
	// encoding the rows again is lossless. An untyped format emits all columns as text. If
	// projection is not nil, columns whose entry is false may be omitted.
	ReadPart func(file *io.SectionReader, fields []schema.Field, projection []bool, emit Emit) error
	// Untyped marks a format without types.
	Untyped bool
}

// EncoderOptions configures an Encoder.
type EncoderOptions struct {
	Compression string // empty for the default
	// Memory is the approximate number of bytes that the encoder may buffer, which bounds a row
	// group. Zero selects a default.
	Memory int
	// ElideKeys omits the keys that every row repeats, if the format has NewKeyExpander.
	ElideKeys bool
}

// KeyElider is implemented by the Encoder of a format that supports key elision.
type KeyElider interface {
	// ElidedBytes returns the number of bytes that key expansion adds to the last completed file.
	ElidedBytes() int64
}

// Encoder writes complete files sequentially and reuses its buffers between them. It is not safe
// for concurrent use.
type Encoder interface {
	// Begin starts a file and discards an unfinished one. Writes to dst may have any size: the
	// encoder is not required to buffer them.
	Begin(dst io.Writer, fields []schema.Field) error
	// Append adds rows whose fields are those given to Begin. It keeps no
	// reference to b.
	Append(b *batch.Batch) error
	// End completes the file. A file with no rows still records its columns if the format allows
	// it.
	End() error
}
