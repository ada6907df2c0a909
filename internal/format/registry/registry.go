// Package registry lists the formats. It is the only place where a new format is registered.
package registry

import (
	"slices"
	"strings"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/format/archive"
	"github.com/millrace-io/millrace/internal/format/avro"
	"github.com/millrace-io/millrace/internal/format/csv"
	"github.com/millrace-io/millrace/internal/format/json"
	"github.com/millrace-io/millrace/internal/format/parquet"
	"github.com/millrace-io/millrace/internal/format/xlsx"
	"github.com/millrace-io/millrace/internal/tableformat"
	"github.com/millrace-io/millrace/internal/tableformat/delta"
	"github.com/millrace-io/millrace/internal/tableformat/directory"
)

// Inputs returns the supported source formats.
func Inputs() format.Inputs {
	return format.Inputs{
		Formats:      []format.Input{csv.Input, json.Input, parquet.Input, xlsx.Input, avro.Input},
		Compressions: []format.Compression{archive.Gzip, archive.Zstd, archive.Bzip2},
		Archives:     []format.Archive{archive.Zip},
	}
}

// Outputs returns the supported output formats, the default first.
func Outputs() []format.Output {
	return []format.Output{parquet.Output, csv.Output, json.Lines, json.Array, avro.Output, delta.Output}
}

// TableFormat returns how readers find the parts of a table in the output format.
func TableFormat(output format.Output) tableformat.Format {
	if output.Name == delta.Output.Name {
		return delta.Log{}
	}
	return directory.Format{}
}

// FindOutput looks up an output format by name, and checks that it supports compression.
func FindOutput(name, compression string) (format.Output, error) {
	var names []string
	for _, output := range Outputs() {
		if output.Name != name {
			names = append(names, output.Name)
			continue
		}
		if compression != "" && compression != "none" && !slices.Contains(output.Compressions, compression) {
			choices := output.Compressions
			if len(choices) == 0 {
				choices = []string{"none"}
			}
			return output, config.Errorf("compression: %s has no %q: use %s", name, compression, strings.Join(choices, ", "))
		}
		return output, nil
	}
	return format.Output{}, config.Errorf("format: %q is unknown: use %s", name, strings.Join(names, ", "))
}
