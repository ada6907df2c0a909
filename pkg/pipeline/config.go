// Package pipeline runs Millrace inside a Go program: a whole pipeline, or one
// of its roles. It has no global state, and prints only through Options.Logger.
package pipeline

import "github.com/millrace-io/millrace/internal/config"

// Config is a pipeline. Its fields are the keys of a pipeline file, which
// docs/configuration.md describes in full. A zero value selects the default.
type Config struct {
	Name    string // identifies the pipeline on a shared broker
	Version int    // raise it to rebuild the table
	Sources []Source
	Output  Output
	Broker  Broker // the default is an embedded server

	// Selection and Reading are the defaults for all Sources.
	Selection
	Reading
	Shape

	OnChange    string  // "hold", "replace", "append", "ignore" or "rebuild"
	OnNewColumn string  // "add", "hold" or "ignore"
	OnDuplicate string  // "hold", "skip" or "append"
	OnDelete    string  // "keep" or "delete"
	Cleanup     Cleanup // the default for all Sources
	// HivePartitioning adds a column for each key=value directory. Nil keeps the table's setting, or else means true.
	HivePartitioning *bool

	Operation
}

// Operation is how a process runs. It has no effect on the table's content.
type Operation struct {
	Watch    bool
	Settle   *Duration // how long a file must be unchanged before it is ingested
	MaxDelay Duration  // for the complete lines of a file that keeps growing
	Interval Duration  // between full listings
	TaskSize Size
	Workers  int
	Memory   Size
	HTTP     string // the address for health checks, metrics and the status page
	DryRun   bool
}

// Source is a directory, a file, an http(s) URL or an s3:// prefix to read.
type Source struct {
	Name string // lets the source move; the default identity is its location
	Path string

	Selection
	Reading
	Access
	Cleanup Cleanup
}

// Cleanup removes files from their source once they are committed without rejects.
type Cleanup struct {
	Mode  string // "off", "archive" or "delete"
	Path  string // the archive's directory or s3:// prefix
	After Duration
}

// Selection is which of a source's files are listed.
type Selection struct {
	Glob        []string
	Exclude     []string
	Regex       string
	Marker      string // such as "_SUCCESS"
	FollowLinks bool
}

// Reading is how a source's files are decoded. Unset options are detected or unused.
type Reading struct {
	InputFormat string
	Encoding    string
	Delimiter   Char
	Quote       Char
	Escape      Char
	Comment     string
	SkipRows    *int
	SkipFooter  int
	NoHeader    bool
	PadRows     bool
	Sheet       string

	NullValues      []string
	DecimalComma    bool
	Thousands       Char
	DateOrder       string // "dmy", "mdy" or "ymd"
	Timezone        string
	TimestampLayout string
}

// Access has a source's credentials. They are never stored.
type Access struct {
	Headers     map[string]string
	Username    string
	Password    string
	BearerToken string
	S3          S3
}

// S3 overrides the AWS_* variables and the AWS profile.
type S3 struct {
	Endpoint string
	Region   string
	Profile  string
}

// Shape is which columns and rows the table gets.
type Shape struct {
	Columns    []ColumnRule // selects the table's columns, in order
	Types      []ColumnRule // sets types without selecting
	InferTypes bool
	Where      string
	Lineage    bool
}

// ColumnRule is how one column is matched and converted.
type ColumnRule struct {
	Name     string // in the files
	Type     string
	Rename   string // the name in the table
	Aliases  []string
	Default  *string
	Optional bool
	Layout   string // of a date or timestamp
	Timezone string
}

// Output is where and how the table is stored.
type Output struct {
	Path        string // a directory or an s3:// prefix
	Format      string // "parquet", "csv", "jsonl", "json", "avro" or "delta"
	Compression string
	PartitionBy []string
	AutoCompact *bool
	Retention   Duration // of a Delta table's removed parts
	S3          S3
}

// Broker is an external NATS server.
type Broker struct {
	URL         string
	Credentials string // the path of a .creds file
	NKey        string // the path of a seed file
	Token       string
	Username    string
	Password    string
	TLS         TLS
	Replicas    int
	History     Duration // how long the files stream is kept for Replay
	HistorySize Size
}

// TLS has the paths of PEM files.
type TLS struct {
	CA   string
	Cert string
	Key  string
}

type (
	// Duration is a setting in the units of time.Duration.
	Duration = config.Duration
	// Size is a setting in bytes.
	Size = config.Size
	// Char is a setting that is one character.
	Char = config.Char
	// ConfigError is an error in the settings.
	ConfigError = config.Error
)

// Load reads a pipeline file.
func Load(path string) (Config, error) {
	cfg, err := config.Load(path)
	if err != nil {
		return Config{}, err
	}
	return newConfig(cfg), nil
}
