package messages

// Provenance is what the files have shown about the columns of a table, or of one
// file, beyond their names and types.
type Provenance struct {
	// Traits has, by column name, those that are not zero.
	Traits map[string]ColumnTraits `json:"traits,omitempty"`
	// Omitted are the names of source columns that the table leaves out.
	Omitted []string `json:"omitted,omitempty"`
	// Incomplete is true if the files may have had columns that Omitted lacks.
	Incomplete bool `json:"incomplete,omitempty"`
	// HasBaseline is true once a table has a file's columns, so that any other column is new.
	HasBaseline bool `json:"has_baseline,omitempty"`
}

// ColumnTraits describe one column.
type ColumnTraits struct {
	// Spellings are its names in files, unless its own is the only one. Columns match by the first.
	Spellings []string `json:"spellings,omitempty"`
	// Empty is true if it has had no value, so that its type is provisional.
	Empty bool `json:"empty,omitempty"`
	// Pinned is true if its table predates exact types. It then keeps a text, JSON or
	// int type for values that have a type of their own.
	Pinned bool `json:"pinned,omitempty"`
	// Formatted is true if a conversion has turned typed values into its text, to which read options do not apply.
	Formatted bool `json:"formatted,omitempty"`
	// Reserved is true for a file's column that Plan.Inferred has named. Unless a spelling matches exactly, it matches by that name.
	Reserved bool `json:"reserved,omitempty"`
}

// IsZero reports whether t has no trait.
func (t *ColumnTraits) IsZero() bool {
	return len(t.Spellings) == 0 && !t.Empty && !t.Pinned && !t.Formatted && !t.Reserved
}
