// Package json reads JSON Lines and arrays of objects, and writes both.
package json

import (
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format"
)

// Input reads JSON Lines, arrays of objects, concatenated objects, and an object that wraps an
// array of objects. Only JSON Lines can be read in ranges.
var Input = format.Input{
	Name:       "json",
	Extensions: []string{".json", ".jsonl", ".ndjson"},
	Text:       true,
	Splittable: func(string, *config.ReadOptions) bool { return true },
	NewDecoder: func() format.Decoder { return newDecoder() },
}

// Lines writes one object on each line.
var Lines = newOutput("jsonl", framing{last: "\n", between: "\n"})

// Array writes an array with one object on each line.
var Array = newOutput("json", framing{first: "[\n", between: ",\n", last: "\n]\n", empty: "[]\n"})

// framing is the text around and between a file's records.
type framing struct {
	first, between, last string
	empty                string // the content of a file without records
}

func newOutput(name string, frame framing) format.Output {
	return format.Output{
		Name:      name,
		Extension: "." + name,
		NewEncoder: func(options format.EncoderOptions) format.Encoder {
			return &encoder{frame: frame, elided: options.ElideKeys}
		},
		NewKeyExpander: newKeyExpander,
		Concatenate:    frame.concatenate,
		ReadPart:       readPart,
		Untyped:        true,
	}
}
