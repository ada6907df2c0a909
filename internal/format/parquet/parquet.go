// Package parquet writes and reads Parquet files a column at a time. Thrift,
// the file's structures and the encodings come from parquet-go.
package parquet

import (
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format"
)

// Output writes version 1 data pages with checksums. Every column is optional,
// and each of its chunks has statistics.
var Output = format.Output{
	Name:                  "parquet",
	Extension:             ".parquet",
	Compressions:          compressions,
	NewEncoder:            newEncoder,
	Concatenate:           concatenate,
	ConcatenateFillsNulls: true,
	ReadPart:              readPart,
}

// Input reads files from any writer.
var Input = format.Input{
	Name:       "parquet",
	Extensions: []string{".parquet", ".parq", ".pq"},
	Indexed:    true,
	Splittable: func(string, *config.ReadOptions) bool { return true },
	NewDecoder: func() format.Decoder { return &decoder{} },
}
