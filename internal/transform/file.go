package transform

import (
	"cmp"
	"path"
	"strings"
	"time"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/filename"
	"github.com/millrace-io/millrace/internal/schema"
)

// File describes the source of the rows. The caller must not modify the slices or
// ReadOptions after passing it to Begin.
type File struct {
	Path        string
	Modified    time.Time
	ReadOptions *config.ReadOptions // nil for the defaults
	// Format is the name of the format.Input that decodes the file. If it is empty,
	// ReadOptions.InputFormat or the path's extension is used.
	Format    string
	Constants []Constant
	// Known has the table's columns so far. It may be nil.
	Known *schema.Schema
	// LineBase is added to Origin.Line for lineage. Rejects keep Origin's count.
	LineBase int64
	// Masked is true if a user-defined transform follows, which may mask or drop
	// any value.
	Masked bool
	// IgnoreNewColumns is true if the table drops columns that Known lacks. Known
	// must then list no column that the table may drop.
	IgnoreNewColumns bool
	// FixedTypes casts a column of Known to its type, and rejects the rows that do not fit.
	FixedTypes bool
	// Stored is true for a table's own rows, whose null values have been replaced already.
	// Exact then refuses to drop a digit or a value, even for a declared type or an alias.
	Stored, Exact bool
}

// Constant is a segment of a file's path that becomes a column.
type Constant struct {
	Name, Value string
	IsNull      bool
	// IsHive is true for a key=value directory, which yields to a column of the file.
	IsHive bool
}

// formatKind classifies input formats by how they declare columns and types.
type formatKind uint8

const (
	delimitedFormat formatKind = iota // a header lists the columns; values are untyped text
	jsonFormat                        // keys vary by record; strings differ from literals
	typedFormat                       // the file declares a type for each column
	archiveFormat                     // members may be of any other kind
)

var formatKinds = map[string]formatKind{
	"json": jsonFormat, "jsonl": jsonFormat, "ndjson": jsonFormat, "parquet": typedFormat, "pq": typedFormat, "parq": typedFormat, "avro": typedFormat, "zip": archiveFormat,
}

// detectFormatKind returns the kind of the file, or of the archive member, with this name.
func (f *File) detectFormatKind(fileName string) formatKind {
	if name := cmp.Or(f.Format, f.ReadOptions.InputFormat); name != "" {
		return formatKinds[name]
	}
	name, _ := filename.CutRotation(filename.TrimCompression(fileName))
	extension := path.Ext(name)
	return formatKinds[strings.ToLower(strings.TrimPrefix(extension, "."))]
}
