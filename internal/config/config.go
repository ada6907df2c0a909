// Package config defines each setting once. A field's tags give its key in a
// pipeline file (json), its description (help) and its choices (oneof); its
// flag is the key with dashes unless the flag tag says otherwise.
package config

// Config is one pipeline.
type Config struct {
	Name    string   `json:"name,omitempty" pattern:"^[A-Za-z0-9_-]+$" help:"the pipeline's name on a shared broker (default: derived from the output's location)"`
	Version int      `json:"version,omitempty" flag:"-" help:"increase it to rebuild the table under changed settings"`
	Sources []Source `json:"sources,omitempty" flag:"-" help:"directories, files, URLs or s3:// prefixes to read"`
	Output  Output   `json:"output,omitzero" help:"the table"`
	Broker  Broker   `json:"broker,omitzero" flag:"-" help:"the NATS server (default: an embedded one)"`

	Selection       `json:",inline"`
	ReadOptions     `json:",inline"`
	TransformConfig `json:",inline"`

	HivePartitioning *bool `json:"hive_partitioning,omitempty" help:"add a column for each key=value directory (default: that of the existing table, else true)"`

	OnChange    string  `json:"on_change,omitempty" oneof:"hold,replace,append,ignore,rebuild" help:"what to do with a file that was rewritten after it was ingested (default: hold)"`
	OnNewColumn string  `json:"on_new_column,omitempty" oneof:"add,hold,ignore" help:"what to do when a file has a column that the table lacks (default: add)"`
	OnDuplicate string  `json:"on_duplicate,omitempty" oneof:"hold,skip,append" help:"what to do with a file that repeats ingested content under another name (default: hold)"`
	OnDelete    string  `json:"on_delete,omitempty" oneof:"keep,delete" help:"what to do with the rows of a file that is deleted from its source (default: keep)"`
	Cleanup     Cleanup `json:"cleanup,omitzero" help:"archive or delete source files once they are committed"`

	RuntimeOptions `json:",inline"`
}

// The choices of OnChange, OnNewColumn, OnDuplicate, OnDelete and Cleanup.Mode. Empty means the default.
const (
	Hold    = "hold"
	Replace = "replace"
	Append  = "append"
	Ignore  = "ignore"
	Rebuild = "rebuild"
	Skip    = "skip"
	Delete  = "delete"
	Archive = "archive"
)

// Cleanup removes committed files from their source.
type Cleanup struct {
	Mode  string   `json:"mode,omitempty" flag:"cleanup" oneof:"off,archive,delete" help:"archive or delete each source file that is committed without rejects (default: off)"`
	Path  string   `json:"path,omitempty" flag:"cleanup-path" help:"the directory or s3:// prefix that archive moves files to"`
	After Duration `json:"after,omitempty" flag:"cleanup-after" help:"how long a committed file stays in its source (default: 0)"`
}

// IsEnabled reports whether files are archived or deleted.
func (c Cleanup) IsEnabled() bool { return c.Mode == Archive || c.Mode == Delete }

// RuntimeOptions controls how a process runs. It does not affect the table's content.
type RuntimeOptions struct {
	Watch    bool      `json:"watch,omitempty" help:"keep running, and ingest files as they arrive"`
	Settle   *Duration `json:"settle,omitempty" help:"how long a file must stay unchanged before it is ingested (default: 1s when watching, else 0)"`
	MaxDelay Duration  `json:"max_delay,omitempty" help:"longest wait for the complete lines of a file that keeps growing (default: 1m)"`
	Interval Duration  `json:"interval,omitempty" help:"time between full listings when watching (default: 30s)"`
	TaskSize Size      `json:"task_size,omitempty" help:"source bytes in one task (default: up to 64MiB, less when that keeps every core busy)"`
	Workers  int       `json:"workers,omitempty" help:"tasks that one process parses at a time (default: one per core, as memory allows)"`
	Memory   Size      `json:"memory,omitempty" help:"memory budget (default: the container's limit)"`
	HTTP     string    `json:"http,omitempty" help:"serve health checks, metrics and the status page at this address, such as :8080 (loopback unless a host is given)"`
	DryRun   bool      `json:"dry_run,omitempty" help:"report what would be ingested, and change nothing"`
}

// Source is one input location. Its Selection and ReadOptions override the pipeline's,
// field by field. In a pipeline file it may be just a path.
type Source struct {
	Name string `json:"name,omitempty" help:"a stable identifier, so that the source can be moved (default: its location)"`
	Path string `json:"path" required:"" help:"a directory, a file, an http(s) URL or an s3:// prefix"`

	Selection   `json:",inline"`
	ReadOptions `json:",inline"`
	Access      `json:",inline"`
	Cleanup     Cleanup `json:"cleanup,omitzero" help:"replaces the pipeline's cleanup"`
}

// Selection determines which of a source's files are listed.
type Selection struct {
	Glob        []string `json:"glob,omitempty" help:"list only paths that match one of these, such as '**/*.csv'; {name} captures the matched text as a column"`
	Exclude     []string `json:"exclude,omitempty" help:"exclude paths that match one of these"`
	Regex       string   `json:"regex,omitempty" help:"list only paths in which this regular expression matches"`
	Marker      string   `json:"marker,omitempty" help:"ingest a directory's files only when it, or a parent directory, contains this file, such as _SUCCESS"`
	FollowLinks bool     `json:"follow_links,omitempty" help:"follow symbolic links that point outside the source"`
}

// Output specifies the table's location and format.
type Output struct {
	Path        string   `json:"path,omitempty" flag:"output,o" help:"the table's directory or s3:// prefix"`
	Format      string   `json:"format,omitempty" oneof:"parquet,csv,jsonl,json,avro,delta" help:"the table's format (default: that of the existing table, else parquet)"`
	Compression string   `json:"compression,omitempty" help:"snappy, zstd or none; also gzip for Parquet and Delta, and deflate for Avro (default: snappy)"`
	PartitionBy []string `json:"partition_by,omitempty" split:"," help:"partition rows into directories by these columns, or by day(c), month(c) or year(c)"`
	AutoCompact *bool    `json:"auto_compact,omitempty" help:"let a daemon merge small parts (default: only in Delta tables)"`
	Retention   Duration `json:"retention,omitempty" help:"how long a Delta table keeps replaced parts (default: 168h)"`
	S3          S3       `json:"s3,omitzero" flag:"-" help:"the S3 service"`
}

// Broker holds the connection and stream settings for an external NATS server.
type Broker struct {
	URL         string   `json:"url,omitempty" help:"one or more nats:// or tls:// URLs, separated by commas"`
	Credentials string   `json:"credentials,omitempty" help:"path of a .creds file"`
	NKey        string   `json:"nkey,omitempty" help:"path of an NKey seed file"`
	Token       string   `json:"token,omitempty" help:"authentication token"`
	Username    string   `json:"username,omitempty" help:"user name"`
	Password    string   `json:"password,omitempty" help:"password"`
	TLS         TLS      `json:"tls,omitzero" help:"certificates"`
	Replicas    int      `json:"replicas,omitempty" help:"replicas of each stream in a cluster (default: 1)"`
	History     Duration `json:"history,omitempty" help:"how long the files stream is kept for replay (default: 720h)"`
	HistorySize Size     `json:"history_size,omitempty" help:"maximum size of the files stream (default: 256MiB)"`
}

// TLS holds the paths of PEM files.
type TLS struct {
	CA   string `json:"ca,omitempty" help:"path of the CA certificate"`
	Cert string `json:"cert,omitempty" help:"path of the client's certificate"`
	Key  string `json:"key,omitempty" help:"path of the client's key"`
}
