package schema

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/millrace-io/millrace/pkg/messages"
)

// Column is a Field, and what the files have shown about it.
type Column struct {
	Field
	messages.ColumnTraits
}

// ListSpellings returns the column's names in files. It matches other columns by the first.
func (c *Column) ListSpellings() []string {
	if len(c.Spellings) == 0 {
		return []string{c.Name}
	}
	return c.Spellings
}

// Schema has the columns of a table or a file. The zero value is empty. Its methods
// other than Apply are safe for concurrent use.
type Schema struct {
	fields    []Field
	traits    []messages.ColumnTraits
	indexes   map[string]int // by normalized name
	names     NameIndex
	nameBytes int

	omitted                 []string
	omittedNames            NameIndex
	incomplete, hasBaseline bool
}

// New returns the Schema with fields and provenance, which may be nil.
func New(fields []Field, provenance *messages.Provenance) *Schema {
	s := &Schema{}
	s.Apply(&Update{Added: ListColumns(fields, provenance)})
	if s.hasBaseline = false; provenance != nil {
		s.addOmitted(provenance.Omitted)
		s.incomplete, s.hasBaseline = provenance.Incomplete, provenance.HasBaseline
	}
	return s
}

// NewEmptyTable returns the Schema of a table that has fields, and no file yet.
func NewEmptyTable(fields []Field) *Schema {
	provenance := &messages.Provenance{Traits: map[string]messages.ColumnTraits{}}
	for _, field := range fields {
		provenance.Traits[field.Name] = messages.ColumnTraits{Empty: true}
	}
	return New(fields, provenance)
}

// ListColumns combines fields with the traits in provenance, which may be nil.
func ListColumns(fields []Field, provenance *messages.Provenance) []Column {
	columns := make([]Column, len(fields))
	for i, field := range fields {
		if columns[i].Field = field; provenance != nil {
			columns[i].ColumnTraits = provenance.Traits[field.Name]
		}
	}
	return columns
}

// SplitColumns is the inverse of ListColumns.
func SplitColumns(columns []Column) (fields []Field, traits map[string]messages.ColumnTraits) {
	fields = make([]Field, len(columns))
	for i, column := range columns {
		if fields[i] = column.Field; !column.IsZero() {
			if traits == nil {
				traits = map[string]messages.ColumnTraits{}
			}
			traits[column.Name] = column.ColumnTraits
		}
	}
	return fields, traits
}

// NewPinnedProvenance returns the provenance of a table that was stored without one.
func NewPinnedProvenance(columns []messages.Column) *messages.Provenance {
	provenance := &messages.Provenance{Traits: map[string]messages.ColumnTraits{}, Incomplete: len(columns) > 0}
	names := map[string]string{} // by normalized name
	for _, column := range columns {
		traits := messages.ColumnTraits{Pinned: true}
		// A suffix is the only record of two names that differ in letter case.
		if base, found := cutSuffix(column.Name); found && cmp.Or(names[NormalizeName(base)], base) != base {
			traits.Spellings = []string{base}
		}
		provenance.Traits[column.Name], names[NormalizeName(column.Name)] = traits, column.Name
	}
	return provenance
}

// Fields returns the fields. Later calls to Apply do not change the result.
func (s *Schema) Fields() []Field { return slices.Clip(s.fields) }

// Column returns the column at index.
func (s *Schema) Column(index int) Column { return Column{s.fields[index], s.traits[index]} }

// Columns returns a copy of all columns.
func (s *Schema) Columns() []Column {
	columns := make([]Column, len(s.fields))
	for i := range columns {
		columns[i] = s.Column(i)
	}
	return columns
}

// Provenance returns the argument of New that reproduces s.
func (s *Schema) Provenance() *messages.Provenance {
	_, traits := SplitColumns(s.Columns())
	return &messages.Provenance{Traits: traits, Omitted: slices.Clip(s.omitted), Incomplete: s.incomplete, HasBaseline: s.hasBaseline}
}

// HasBaseline is messages.Provenance.HasBaseline.
func (s *Schema) HasBaseline() bool { return s.hasBaseline }

// Names matches names with the columns' indices. The caller must not modify it.
func (s *Schema) Names() *NameIndex { return &s.names }

// Contains reports whether a column has name, in any letter case.
func (s *Schema) Contains(name string) bool {
	_, found := s.indexes[NormalizeName(name)]
	return found
}

// Omits reports whether a source column with exactly this name is left out.
func (s *Schema) Omits(name string) bool { return s.omittedNames.FindExact(name) >= 0 }

// AssignNames matches the spellings of one file's columns with s. It returns the index in s,
// or -1, and the name in the table of each. A new name that differs from another only in letter
// case gets a suffix, because most readers would confuse them.
func (s *Schema) AssignNames(spellings []string) (indices []int, names []string) {
	indices, names = s.names.Match(spellings), make([]string, len(spellings))
	used := make(map[string]bool, len(spellings))
	isTaken := func(name string) bool { return used[NormalizeName(name)] || s.Contains(name) }
	owners := make(map[int]int, len(spellings)) // of two spellings of one column, its name keeps it
	for i, index := range indices {
		if _, found := owners[index]; index >= 0 && (!found || spellings[i] == s.fields[index].Name) {
			owners[index] = i
		}
	}
	for i, index := range indices {
		switch {
		case index >= 0 && owners[index] == i:
			names[i] = s.fields[index].Name
		case index >= 0 || isTaken(spellings[i]):
			indices[i] = -1
			continue
		default:
			names[i] = spellings[i]
		}
		used[NormalizeName(names[i])] = true
	}
	for i := range names {
		if names[i] == "" {
			names[i] = AddSuffix(spellings[i], isTaken)
			used[NormalizeName(names[i])] = true
		}
	}
	return indices, names
}

// Overlay returns a copy of s that also has columns and omitted. A column of s takes the type
// of its match if that has values, and either replace is true or it has none itself.
func (s *Schema) Overlay(columns []Column, omitted []string, replace bool) *Schema {
	next, u := New(s.fields, s.Provenance()), &Update{}
	for i, index := range s.names.Match(listFirstSpellings(columns)) {
		column := columns[i]
		if index < 0 {
			if !s.Contains(column.Name) {
				u.Added = append(u.Added, column)
			}
			continue
		}
		merged := s.Column(index)
		if !column.Empty && (replace || merged.Empty) {
			merged.Type, merged.Empty = column.Type, false
		}
		merged.Reserved = merged.Reserved || column.Reserved
		s.mergeSpellings(&merged, &column)
		u.Changed = append(u.Changed, ChangedColumn{index, merged})
	}
	u.Omitted = slices.DeleteFunc(slices.Clone(omitted), s.Omits)
	next.Apply(u)
	return next
}

func listFirstSpellings(columns []Column) []string {
	spellings := make([]string, len(columns))
	for i := range columns {
		spellings[i] = columns[i].ListSpellings()[0]
	}
	return spellings
}

// CheckLimits fails if s with added would exceed maxColumns or MaxTotalNameBytes.
func (s *Schema) CheckLimits(added []Column, maxColumns int) error {
	size := s.nameBytes
	for _, column := range added {
		size += len(column.Name)
	}
	switch count := len(s.fields) + len(added); {
	case len(added) == 0:
	case count > maxColumns:
		return fmt.Errorf("the table would have %d columns, over the limit of %d", count, maxColumns)
	case size > MaxTotalNameBytes:
		return fmt.Errorf("the table's column names would total %d bytes, over the limit of %d", size, MaxTotalNameBytes)
	}
	return nil
}

// AssignFieldIDs returns an ID for each of fields, and the highest ID used so
// far. A field keeps the ID of the old field that matches its name, and any other
// gets an ID above lastID, so the ID of a dropped column is never reused.
func AssignFieldIDs(fields, oldFields []Field, oldIDs []int, lastID int) (ids []int, newLastID int) {
	oldIndexes := IndexByKey(oldFields)
	for _, field := range fields {
		if index, found := oldIndexes[NormalizeName(field.Name)]; found {
			ids = append(ids, oldIDs[index])
		} else {
			lastID++
			ids = append(ids, lastID)
		}
	}
	return ids, lastID
}
