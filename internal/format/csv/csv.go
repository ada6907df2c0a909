// Package csv reads and writes delimited text.
//
// Decoding has three steps. The start of a file determines its layout: the dialect, the header and
// the offset of the first row. A scanner then indexes the fields of each block. Finally, each
// block's index is converted to columns that point into the block.
package csv

import (
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format"
)

// Input reads CSV in the configured dialect, or else in the detected one.
var Input = format.Input{
	Name:       "csv",
	Extensions: []string{".csv", ".tsv", ".tab", ".psv", ".txt"},
	Text:       true,
	Splittable: func(_ string, options *config.ReadOptions) bool { return options == nil || options.SkipFooter == 0 },
	NewDecoder: func() format.Decoder { return newDecoder() },
}

// Output writes RFC 4180 CSV with a header and LF line ends.
var Output = format.Output{
	Name:         "csv",
	Extension:    ".csv",
	Compressions: []string{"none"},
	NewEncoder:   func(format.EncoderOptions) format.Encoder { return &encoder{} },
	Concatenate:  concatenate,
	ReadPart:     readPart,
	Untyped:      true,
}
