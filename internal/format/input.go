// Package format defines the interfaces of input and output formats, and the Reader that unpacks a
// file and dispatches it to a decoder. Its subpackages implement the formats, and package registry
// lists them.
package format

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
)

// Limits that every decoder enforces.
const (
	MaxRecordBytes = 16 << 20
	MaxColumns     = 10_000
	MaxDepth       = 128
)

// Input is a format that can be read.
type Input struct {
	Name       string
	Extensions []string // in lower case, with the dot
	// Text formats receive a Stream in UTF-8 without a byte-order mark, and must validate it.
	// Binary formats always receive Random.
	Text bool
	// Indexed formats are read through an index at their end, so they cannot be appended to.
	Indexed bool
	// Splittable reports whether a file with this name and these options may be read in byte
	// ranges. Nil means never.
	Splittable func(name string, options *config.ReadOptions) bool
	NewDecoder func() Decoder
}

// Emit receives a batch, which is valid only during the call.
type Emit func(*batch.Batch) error

// Decoder decodes files sequentially and reuses its buffers between them. It is not safe for
// concurrent use.
//
// Errors, reject reasons and notes are stored in the output, so they must not quote a cell, whose
// column may be excluded or masked. They give positions, counts and column names instead.
type Decoder interface {
	// Decode passes the file's records to emit in order, and returns emit's error unchanged. A
	// file with columns and no rows yields one empty batch. Extent.Start is set even after an
	// error.
	Decode(file *File, emit Emit) (Extent, error)
}

// File is the input of a Decoder.
type File struct {
	Name    string // without the compression extension
	Options *config.ReadOptions
	// Stream starts at the first byte. It is nil when Range.From is not 0.
	Stream io.Reader
	// Random gives random access to the same bytes. It is nil for text that was decompressed or
	// transcoded, and then Range is zero.
	Random *io.SectionReader
	Range  Range
	// Growing lets the file end inside a quoted field. That record is then left unread.
	Growing bool
}

// Range selects the records whose first byte is in [From, To). The zero value selects the whole
// file.
type Range struct {
	From, To int64 // a To of 0 is the end of the file
	// Exact asserts that a record starts at From. Otherwise the decoder infers the boundary.
	Exact bool
}

// Extent describes the bytes that a decoder consumed. The ranges of a file are valid if each Start
// equals the previous End.
type Extent struct {
	Start int64 // 0 in the first range, else the first record boundary at or after From
	End   int64 // the first record boundary at or after To, or the file's size
	// Resume is the offset at which to continue if the file grows: End, minus an unterminated last
	// record. It is 0 if the file must be read again from the start.
	Resume int64
	Lines  int64 // line breaks from Start to End, excluding those in an unterminated last record
	// Notes tell the user what was skipped, such as a title or a sheet.
	Notes []string
}

// ErrNotSplittable is returned for a Range that the decoder cannot read.
var ErrNotSplittable = errors.New("the file cannot be read in ranges")

// LineError is a parse error at a line, numbered as by batch.Origin.
type LineError struct {
	Line   int64
	Reason string
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Reason) }

// IsUnreadNote reports whether one of Extent.Notes is about an archive's member or a
// workbook's sheet that was not read. Ledgers keep only the text.
func IsUnreadNote(note string) bool {
	return strings.HasPrefix(note, "not read, ") || strings.HasSuffix(note, OtherSheetAdvice)
}

// OtherSheetAdvice ends the note about the unread sheets of a workbook.
const OtherSheetAdvice = "; --sheet chooses another"
