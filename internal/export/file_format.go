package export

import (
	"path/filepath"
	"strings"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/format/avro"
	"github.com/millrace-io/millrace/internal/format/csv"
	"github.com/millrace-io/millrace/internal/format/json"
	"github.com/millrace-io/millrace/internal/format/parquet"
	"github.com/millrace-io/millrace/internal/format/xlsx"
)

const gzipExtension = ".gz"

// fileFormat is a format that can be exported to.
type fileFormat struct {
	format.Output
	// frame is set for text formats, whose chunks can be encoded independently and
	// concatenated.
	frame *framing
	// maxRows is the row limit of one file, or 0 for no limit.
	maxRows int64
	// compression is empty if the table's codec, or the default, is acceptable.
	compression string
	gzip        bool
}

// framing is the text that an encoder writes before, between and after rows.
type framing struct {
	// hasHeader is true if every file starts with the content of a file without rows.
	hasHeader                 bool
	prefix, separator, suffix string
}

var fileFormats = []fileFormat{
	{Output: csv.Output, frame: &framing{hasHeader: true}},
	{Output: json.Lines, frame: &framing{}},
	{Output: json.Array, frame: &framing{prefix: "[\n", separator: ",\n", suffix: "\n]\n"}},
	{Output: parquet.Output},
	{Output: xlsx.Output, maxRows: 1<<20 - 1},
	{Output: avro.Output, compression: "deflate"}, // The only codec that every Avro reader must support.
}

// ListFormats returns the names of the export formats.
func ListFormats() []string {
	names := make([]string, len(fileFormats))
	for i, candidate := range fileFormats {
		names[i] = candidate.Name
	}
	return names
}

// IsText reports whether the named format is uncompressed text, and so safe to write to a
// terminal. It is true for an unknown name, which Run rejects.
func IsText(name string) bool {
	candidate, err := resolveFormat(StreamPath, name)
	return err != nil || candidate.frame != nil && !candidate.gzip
}

func lookupFormat(name string) (fileFormat, bool) {
	name, gzip := strings.CutSuffix(strings.ToLower(name), gzipExtension)
	if name == "ndjson" {
		name = json.Lines.Name
	}
	for _, candidate := range fileFormats {
		candidate.gzip = gzip
		if candidate.Name == name {
			return candidate, true
		}
	}
	return fileFormat{gzip: gzip}, false
}

func resolveFormat(path, name string) (fileFormat, error) {
	choices := strings.Join(ListFormats(), ", ")
	if path == StreamPath && name == "" {
		name = csv.Output.Name
	}
	_, extension := splitExtension(path)
	implied, known := lookupFormat(strings.TrimPrefix(extension, "."))
	implied.gzip = strings.HasSuffix(strings.ToLower(extension), gzipExtension)
	if name == "" {
		if !known {
			return implied, config.Errorf("cannot infer the format from the name %s: use one of the extensions %s (optionally followed by .gz), or give --format", path, choices)
		}
		return implied, nil
	}
	explicit, found := lookupFormat(name)
	switch {
	case !found:
		return explicit, config.Errorf("--format %q is unknown: use %s", name, choices)
	case known && (implied.Name != explicit.Name || explicit.gzip && !implied.gzip):
		return explicit, config.Errorf("the name %s implies %s, but --format is %s: change one of them", path, implied, explicit)
	}
	explicit.gzip = explicit.gzip || implied.gzip
	return explicit, nil
}

// splitExtension treats ".csv.gz" as one extension.
func splitExtension(path string) (stem, extension string) {
	stem = strings.TrimSuffix(path, filepath.Ext(path))
	if strings.EqualFold(filepath.Ext(path), gzipExtension) {
		stem = strings.TrimSuffix(stem, filepath.Ext(stem))
	}
	return stem, path[len(stem):]
}

func (t fileFormat) isCSV() bool { return t.Name == csv.Output.Name }

func (t fileFormat) String() string {
	if t.gzip {
		return t.Name + gzipExtension
	}
	return t.Name
}
