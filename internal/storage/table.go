package storage

import (
	"regexp"
	"strings"
)

// TableFormat is the display name of a table format whose log decides which data files are current.
type TableFormat string

// The table formats that sources detect. The empty value means an ordinary directory.
const (
	Delta   TableFormat = "Delta Lake"
	Iceberg TableFormat = "Iceberg"
	Hudi    TableFormat = "Hudi"
)

// The subdirectory of a table's root in which each format keeps its log.
const (
	DeltaLogDir = "_delta_log"
	HudiLogDir  = ".hoodie"
	// IcebergLogDir is a common name, so it counts only if it has an IsIcebergMetadataFile.
	IcebergLogDir = "metadata"
)

// Table is a Delta Lake, Iceberg or Hudi table that overlaps a Source.
type Table struct {
	Format TableFormat
	// Location is the table's root, in the form that Source.ResolveRoot returns.
	Location string
	// Directory is the outermost directory of the source that belongs to the table.
	// It is "." if the whole source does.
	Directory string
}

const uuidPattern = `[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`

// The alternatives are table metadata, manifest lists and manifests.
var icebergMetadataFile = regexp.MustCompile(`^((v\d+|v?\d+-` + uuidPattern + `)(\.gz)?\.metadata\.json(\.gz)?` +
	`|snap--?\d+-.*` + uuidPattern + `\.avro|` + uuidPattern + `-m\d+\.avro)$`)

// IsIcebergMetadataFile reports whether name is a file name that Iceberg generates in IcebergLogDir.
func IsIcebergMetadataFile(name string) bool {
	return (strings.HasSuffix(name, ".avro") || strings.Contains(name, ".metadata.json")) && icebergMetadataFile.MatchString(name)
}
