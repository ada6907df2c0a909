package config

// ReadOptions controls how a source's files are parsed. A zero value means "detect from
// the file" or "none". It may be set for the pipeline and for each source.
type ReadOptions struct {
	InputFormat string `json:"input_format,omitempty" help:"read every listed file as this format: csv, tsv, json, jsonl, parquet, avro or xlsx (default: by extension)"`
	Encoding    string `json:"encoding,omitempty" help:"text encoding, such as windows-1252, cp949 or shift_jis; a byte-order mark takes precedence (default: utf-8)"`
	Delimiter   Char   `json:"delimiter,omitempty" verbatim:"" help:"field separator: one character, or tab (default: detected from the file)"`
	Quote       Char   `json:"quote,omitempty" verbatim:"" help:"quote character, or none (default: a double quote)"`
	Escape      Char   `json:"escape,omitempty" verbatim:"" help:"character that escapes the next one, such as a backslash (default: quotes are doubled)"`
	Comment     string `json:"comment,omitempty" verbatim:"" help:"skip lines that start with this text"`
	SkipRows    *int   `json:"skip_rows,omitempty" help:"lines above the header (default: an unambiguous title is skipped)"`
	SkipFooter  int    `json:"skip_footer,omitempty" help:"rows to skip at the end of each file"`
	NoHeader    bool   `json:"no_header,omitempty" help:"the first row is data; columns are column_1, column_2, ... or, by position, those given in columns"`
	PadRows     bool   `json:"pad_rows,omitempty" help:"fill rows that have too few fields with nulls instead of rejecting them"`
	Sheet       string `json:"sheet,omitempty" help:"xlsx sheet to read, by name or by number from 1 (default: the first visible one with data)"`

	NullValues      []string `json:"null_values,omitempty" verbatim:"" split:"," help:"strings that represent null, such as NA,N/A"`
	DecimalComma    bool     `json:"decimal_comma,omitempty" help:"numbers use a decimal comma, as in 1,5"`
	Thousands       Char     `json:"thousands,omitempty" verbatim:"" help:"thousands separator in numbers: one character, or space"`
	DateOrder       string   `json:"date_order,omitempty" oneof:"dmy,mdy,ymd" help:"order of day, month and year in dates such as 01/02/2024"`
	Timezone        string   `json:"timezone,omitempty" help:"time zone of timestamps without an offset, such as Europe/Berlin or +09:00 (default: UTC)"`
	TimestampLayout string   `json:"timestamp_layout,omitempty" help:"timestamp format: a strftime layout such as %d.%m.%Y %H:%M, or unix, unix_ms, unix_us"`
}
