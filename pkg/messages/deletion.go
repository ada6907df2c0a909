package messages

import (
	"encoding/json"
	"slices"
)

// DeletedRows selects the records of one file that the delete command has removed,
// so that parsing the file again does not restore them.
type DeletedRows struct {
	// Records is the number of leading records that are all deleted.
	Records int64 `json:"records,omitempty"`
	// Filters select further records.
	Filters []FilterScope `json:"filters,omitempty"`
}

// FilterScope applies the DeleteFilter with this ID to a file's leading Records,
// which are those that it had at the time.
type FilterScope struct {
	ID      int64 `json:"id"`
	Records int64 `json:"records"`
	// ReadOptions is 1 plus an index in the filter's ReadOptions, or 0 for the current ones.
	ReadOptions int64 `json:"read_options,omitempty"`
	// Unmatched is true if it has removed no row of this content from the table. It may match a
	// filtered or rejected record, or come from the content that this one has replaced.
	Unmatched bool `json:"unmatched,omitempty"`
}

// DeletedByComparison has the records to leave out of a file, and those if it is Rewritten.
type DeletedByComparison struct {
	Rows        DeletedRows `json:"rows"`
	IfRewritten DeletedRows `json:"if_rewritten"`
}

// Get returns the records to leave out after comparison. d may be nil.
func (d *DeletedByComparison) Get(comparison Comparison) DeletedRows {
	switch {
	case d == nil:
		return DeletedRows{}
	case comparison == Rewritten:
		return d.IfRewritten
	}
	return d.Rows
}

// IsZero reports whether d selects no record.
func (d DeletedRows) IsZero() bool { return d.Records == 0 && len(d.Filters) == 0 }

// Union selects the records that d or other selects. It omits redundant scopes.
func (d DeletedRows) Union(other DeletedRows) DeletedRows {
	union := DeletedRows{Records: max(d.Records, other.Records)}
	for _, scope := range slices.Concat(d.Filters, other.Filters) {
		if index := slices.IndexFunc(union.Filters, func(added FilterScope) bool { return added.ID == scope.ID }); index >= 0 {
			union.Filters[index].Records = max(union.Filters[index].Records, scope.Records)
		} else if scope.Records > union.Records {
			union.Filters = append(union.Filters, scope)
		}
	}
	return union
}

// DeleteFilter matches the rows of one delete --where, without their values. A row
// matches if Bounds is true for it and Digests has the digest of its Keys.
type DeleteFilter struct {
	ID int64 `json:"id"` // random, so that it is unique across tables
	// Columns are those that the filter references, with their types at the time.
	Columns []Column `json:"columns"`
	// Traits are those of Columns, by name.
	Traits map[string]ColumnTraits `json:"traits,omitempty"`
	// Bounds is a filter expression. If it is empty, it is true.
	Bounds string `json:"bounds,omitempty"`
	// Keys names some of Columns. If it is empty, Bounds alone selects the rows.
	Keys []string `json:"keys,omitempty"`
	// Digests are 8 bytes each, in ascending order.
	Digests []byte `json:"digests,omitempty"`
	Salt    []byte `json:"salt,omitempty"`

	// ColumnRules, TypeRules and Lineage are the settings that computed Columns,
	// unless AfterTransform is true: they are then the output of a Go transform.
	ColumnRules    []ColumnRule `json:"column_rules,omitempty"`
	TypeRules      []ColumnRule `json:"type_rules,omitempty"`
	Lineage        bool         `json:"lineage,omitempty"`
	AfterTransform bool         `json:"after_transform,omitempty"`
	// ReadOptions has those of each source at the time.
	ReadOptions []json.RawMessage `json:"read_options,omitempty"`

	// RedactRejects is true if --purge removed the values of rejected rows that may
	// match. The rejects within the filter's scope are then stored without values.
	RedactRejects bool `json:"redact_rejects,omitempty"`
}

// ColumnRule is an entry of the setting columns or types. Its key order is part of stored fingerprints.
type ColumnRule struct {
	Name     string   `json:"name"`
	Type     string   `json:"type,omitempty"`
	Rename   string   `json:"rename,omitempty"`
	Aliases  []string `json:"aliases,omitempty"`
	Default  *string  `json:"default,omitempty"`
	Optional bool     `json:"optional,omitempty"`
	Layout   string   `json:"layout,omitempty"`
	Timezone string   `json:"timezone,omitempty"`
}
