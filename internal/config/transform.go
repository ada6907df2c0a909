package config

// TransformConfig selects the table's columns and rows.
type TransformConfig struct {
	Columns    Columns `json:"columns,omitempty" help:"the table's columns, in order, each with an optional type: a,b:int (default: all)"`
	Types      Columns `json:"types,omitempty" help:"types of columns, without selecting them: b:int,c:decimal(10,2)"`
	InferTypes bool    `json:"infer_types,omitempty" help:"infer the other columns' types from a sample"`
	Where      string  `json:"where,omitempty" help:"keep only rows for which this is true, such as 'vendor_id == \"CMT\"'"`
	Lineage    bool    `json:"lineage,omitempty" help:"add the columns _source_file, _source_modified and _source_line"`
}

// Columns is a list of columns. As text it is "a,b:int,c:decimal(10,2)".
type Columns []Column

// Column specifies how one column is matched and converted.
type Column struct {
	Name     string   `json:"name" required:"" verbatim:"" help:"the name in the files, or the path of a nested field: user.geo.country"`
	Type     string   `json:"type,omitempty" help:"string, int, float, decimal(p,s), bool, date, timestamp, json, list<T>, struct<name:T>, map<K,V> and more (default: as in the file)"`
	Rename   string   `json:"rename,omitempty" verbatim:"" help:"the name in the table"`
	Aliases  []string `json:"aliases,omitempty" verbatim:"" help:"alternative names in some files"`
	Default  *string  `json:"default,omitempty" verbatim:"" help:"value for nulls, and for files that lack the column"`
	Optional bool     `json:"optional,omitempty" help:"a file may lack the column"`
	Layout   string   `json:"layout,omitempty" help:"format of this date or timestamp; see timestamp_layout"`
	Timezone string   `json:"timezone,omitempty" help:"time zone of this timestamp; see timezone"`
}
