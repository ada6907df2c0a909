package ledger

import (
	"reflect"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/pkg/messages"
)

// These types mirror config's, so that a change to a pipeline file's keys cannot
// change the stored format. Their key order is part of stored fingerprints.

// Settings are those of the pipeline that last wrote the table.
type Settings struct {
	Content     ContentSettings `json:"content"`
	Compression string          `json:"compression,omitempty"`
	OnChange    string          `json:"on_change,omitempty"`
	OnNewColumn string          `json:"on_new_column,omitempty"`
	OnDuplicate string          `json:"on_duplicate,omitempty"`
	OnDelete    string          `json:"on_delete,omitempty"`
	// HivePartitioning is nil in a table that predates it.
	HivePartitioning *bool `json:"hive_partitioning,omitempty"`
}

// ContentSettings are the settings that the table's rows depend on.
type ContentSettings struct {
	Format      string                `json:"format"`
	PartitionBy []string              `json:"partition_by,omitempty"`
	Version     int                   `json:"version,omitempty"`
	Transform   string                `json:"transform,omitempty"` // a Go transform's version
	Columns     []messages.ColumnRule `json:"columns,omitempty"`
	Types       []messages.ColumnRule `json:"types,omitempty"`
	InferTypes  bool                  `json:"infer_types,omitempty"`
	Where       string                `json:"where,omitempty"`
	Lineage     bool                  `json:"lineage,omitempty"`
}

// SetTransformConfig stores transform in s.
func (s *ContentSettings) SetTransformConfig(transform config.TransformConfig) {
	convert := func(columns config.Columns) (rules []messages.ColumnRule) {
		for _, column := range columns {
			rules = append(rules, messages.ColumnRule(column))
		}
		return rules
	}
	s.Columns, s.Types = convert(transform.Columns), convert(transform.Types)
	s.InferTypes = transform.InferTypes
	s.Where = transform.Where
	s.Lineage = transform.Lineage
}

// GetTransformConfig is the inverse of SetTransformConfig.
func (s *ContentSettings) GetTransformConfig() config.TransformConfig {
	convert := func(rules []messages.ColumnRule) (columns config.Columns) {
		for _, rule := range rules {
			columns = append(columns, config.Column(rule))
		}
		return columns
	}
	return config.TransformConfig{Columns: convert(s.Columns), Types: convert(s.Types), InferTypes: s.InferTypes, Where: s.Where, Lineage: s.Lineage}
}

// Source is a location that files came from.
type Source struct {
	Name          string      `json:"name,omitempty"`
	Root          string      `json:"root"`
	PreviousRoots []string    `json:"previous_roots,omitempty"`
	Archives      []string    `json:"archives,omitempty"` // where clean-up has put its files
	Selection     selection   `json:"selection,omitzero"`
	ReadOptions   readOptions `json:"read_options,omitzero"`
}

type selection struct {
	Glob        []string `json:"glob,omitempty"`
	Exclude     []string `json:"exclude,omitempty"`
	Regex       string   `json:"regex,omitempty"`
	Marker      string   `json:"marker,omitempty"`
	FollowLinks bool     `json:"follow_links,omitempty"`
}

type readOptions struct {
	InputFormat     string      `json:"input_format,omitempty"`
	Encoding        string      `json:"encoding,omitempty"`
	Delimiter       config.Char `json:"delimiter,omitempty"`
	Quote           config.Char `json:"quote,omitempty"`
	Escape          config.Char `json:"escape,omitempty"`
	Comment         string      `json:"comment,omitempty"`
	SkipRows        *int        `json:"skip_rows,omitempty"`
	SkipFooter      int         `json:"skip_footer,omitempty"`
	NoHeader        bool        `json:"no_header,omitempty"`
	PadRows         bool        `json:"pad_rows,omitempty"`
	Sheet           string      `json:"sheet,omitempty"`
	NullValues      []string    `json:"null_values,omitempty"`
	DecimalComma    bool        `json:"decimal_comma,omitempty"`
	Thousands       config.Char `json:"thousands,omitempty"`
	DateOrder       string      `json:"date_order,omitempty"`
	Timezone        string      `json:"timezone,omitempty"`
	TimestampLayout string      `json:"timestamp_layout,omitempty"`
}

// NewSource returns the stored form of a source at root. It has no credentials.
func NewSource(name, root string, settings config.Source) Source {
	return Source{Name: name, Root: root, Selection: selection(settings.Selection), ReadOptions: readOptions(settings.ReadOptions)}
}

// ToConfig is the inverse of NewSource.
func (s Source) ToConfig() config.Source {
	return config.Source{Name: s.Name, Path: s.Root + "/", Selection: config.Selection(s.Selection), ReadOptions: config.ReadOptions(s.ReadOptions)}
}

// Supersedes reports whether s and other list the same files.
func (s Source) Supersedes(other Source) bool {
	return s.Root == other.Root && reflect.DeepEqual(s.Selection, other.Selection)
}
