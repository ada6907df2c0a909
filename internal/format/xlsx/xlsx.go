// Package xlsx reads one sheet of an Excel workbook, and writes a table as one.
// Both stream the sheet, so memory does not grow with its rows.
package xlsx

import "github.com/millrace-io/millrace/internal/format"

// Input reads a sheet's cells as text.
var Input = format.Input{
	Name:       "xlsx",
	Extensions: []string{".xlsx", ".xlsm"},
	Indexed:    true,
	NewDecoder: func() format.Decoder { return decoder{} },
}

// Output writes a workbook with one sheet. It is for export only, and has neither Concatenate nor
// ReadPart.
var Output = format.Output{
	Name:       "xlsx",
	Extension:  ".xlsx",
	NewEncoder: func(format.EncoderOptions) format.Encoder { return &encoder{} },
}
