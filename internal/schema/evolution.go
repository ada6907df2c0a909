package schema

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-io/millrace/internal/shell"
)

// The limits of the omitted names that a Schema records.
const (
	maxOmitted          = 10_000
	maxOmittedNameBytes = 400
)

// ErrOutdated reports columns that were named without knowing all of a Schema.
var ErrOutdated = errors.New("its columns were matched with an outdated schema")

// ConflictError reports a column that a table cannot take without the user's decision.
type ConflictError struct {
	Line   int64 // 0 if none
	Reason string
}

func (e *ConflictError) Error() string { return e.Reason }

// NewTypeConflict reports that the column with this name in files has tableType, and a file
// something else. cause completes "this file has".
func NewTypeConflict(name string, tableType, fileType Type, cause string) *ConflictError {
	reason := fmt.Sprintf("column %q is %s so far, and this file has %s; %s", name, tableType, cause, FormatConflictAdvice(name, tableType, fileType))
	if tableType.Kind == String {
		reason += "; to convert the stored text, add " + FormatTypesFlag(name, fileType)
	}
	return &ConflictError{Reason: reason}
}

// FormatConflictAdvice names a setting under which one column holds values of the types a and b.
func FormatConflictAdvice(name string, a, b Type) string {
	switch {
	case max(a.Kind, b.Kind) != Timestamp || min(a.Kind, b.Kind) < Date:
		return "to keep both as text, add " + FormatTypesFlag(name, Type{})
	case a.Kind == b.Kind && a.Naive == b.Naive:
		return "if microseconds hold both, add " + FormatTypesFlag(name, Type{Kind: Timestamp, Naive: a.Naive})
	}
	zoned := Type{Kind: Timestamp}
	if a.Unit == Nanos || b.Unit == Nanos {
		zoned.Unit = Nanos
	}
	return "to read the values without a zone in that of --timezone (UTC by default), add " + FormatTypesFlag(name, zoned)
}

// NewNameConflict reports that a file has two columns whose names have been read as one.
func NewNameConflict(a, b string) *ConflictError {
	return &ConflictError{Reason: fmt.Sprintf("%q and %q have been read as one column, but this file has both; in types, list one among the aliases "+
		"of the other or, if they differ, list both, give one a rename, and run with --rebuild", a, b)}
}

// FormatTypesFlag returns the command-line arguments that declare a column's type.
func FormatTypesFlag(name string, columnType Type) string {
	return shell.Command("--types", QuoteName(name)+":"+columnType.String())
}

// MergeType returns the type that c has after it takes a file's column. inferred is true
// if the file has untyped text.
func (c *Column) MergeType(file *Column, inferred bool) (merged Type, ok bool) {
	switch {
	case c.Empty && file.Empty:
		return mergeProvisionalTypes(c.Type, file.Type), true
	case c.Empty:
		return file.Type, true
	case file.Empty || c.Pinned && keepsPinnedType(c.Type, file.Type):
		return c.Type, true
	case inferred:
		return WidenInferred(c.Type, file.Type)
	}
	return Widen(c.Type, file.Type)
}

// mergeProvisionalTypes prefers any type to text, and is independent of the order of a and b.
func mergeProvisionalTypes(a, b Type) Type {
	if wider, ok := Widen(a, b); ok {
		return wider
	}
	if a.Kind == String || b.Kind != String && b.String() < a.String() {
		return b
	}
	return a
}

func keepsPinnedType(table, file Type) bool {
	return table.Kind == String || table.Kind == JSON && file.IsNested() || table.Kind == Int && file.Kind == Duration ||
		table.Kind == Timestamp && file.Kind == Timestamp && table.Naive == file.Naive
}

// Update is how one file changes a Schema.
type Update struct {
	Added   []Column
	Changed []ChangedColumn
	// Omitted are the file's left-out columns that the Schema does not know yet.
	Omitted []string
	// Matches has, for each of the file's columns, its index in the Schema or -1.
	Matches []int
}

// ChangedColumn is the new state of the column at Index.
type ChangedColumn struct {
	Index int
	Column
}

// IsEmpty reports whether u changes nothing.
func (u *Update) IsEmpty() bool { return len(u.Added)+len(u.Changed)+len(u.Omitted) == 0 }

// PlanUpdate returns how a file with columns, which leaves out omitted, changes s. It fails with
// ErrOutdated if reading the file again with s may give other columns, and else with a *ConflictError.
func (s *Schema) PlanUpdate(columns []Column, omitted []string, inferred bool) (*Update, error) {
	u := &Update{Matches: s.names.Match(listFirstSpellings(columns))}
	for i := range columns {
		if column := &columns[i]; column.Reserved && s.names.FindExact(column.ListSpellings()[0]) < 0 {
			index, found := s.indexes[NormalizeName(column.Name)]
			if u.Matches[i] = index; !found {
				u.Matches[i] = -1
			}
		}
	}
	if err := s.checkDistinct(columns, u.Matches, omitted); err != nil {
		return nil, err
	}
	for i, index := range u.Matches {
		column := &columns[i]
		if !s.isNamedAs(column, index) {
			return nil, ErrOutdated
		}
		if index < 0 {
			u.Added = append(u.Added, *column)
			continue
		}
		merged, changed, err := s.mergeColumn(index, column, inferred)
		if err != nil {
			return nil, err
		}
		if changed {
			u.Changed = append(u.Changed, ChangedColumn{index, merged})
		}
	}
	for i, index := range s.omittedNames.Match(omitted) {
		if index < 0 {
			u.Omitted = append(u.Omitted, omitted[i])
		}
	}
	return u, nil
}

// checkDistinct fails if two of a file's columns are spellings of one column of s.
func (s *Schema) checkDistinct(columns []Column, matches []int, omitted []string) error {
	users := make(map[int]string, len(matches))
	merged := map[string]string{} // from a further spelling to the first
	for i := range columns {
		for _, spelling := range columns[i].ListSpellings()[1:] {
			merged[spelling] = columns[i].Spellings[0]
		}
	}
	for i, index := range matches {
		spelling := columns[i].ListSpellings()[0]
		if other := cmp.Or(merged[spelling], users[index]); other != "" {
			return NewNameConflict(other, spelling)
		}
		if index >= 0 {
			users[index] = spelling
		}
	}
	for _, name := range omitted {
		if merged[name] != "" {
			return NewNameConflict(merged[name], name)
		}
		if index := s.names.FindExact(name); index >= 0 && slices.Index(s.traits[index].Spellings, name) > 0 {
			return NewNameConflict(s.fields[index].Name, name)
		}
	}
	return nil
}

// isNamedAs reports whether s agrees that a file's column is the one at index or, for -1, a new one.
func (s *Schema) isNamedAs(column *Column, index int) bool {
	for _, spelling := range column.ListSpellings()[1:] {
		if other := s.names.FindExact(spelling); other >= 0 && other != index || s.Omits(spelling) {
			return false
		}
	}
	if index < 0 {
		return !s.Contains(column.Name)
	}
	return column.Name == s.fields[index].Name || isSameIgnoringCase(column.Name, s.fields[index].Name)
}

func (s *Schema) mergeColumn(index int, file *Column, inferred bool) (merged Column, changed bool, err error) {
	merged = s.Column(index)
	mergedType, ok := merged.MergeType(file, inferred)
	if !ok || !file.Empty && !file.Type.WidensTo(mergedType) {
		return merged, false, fmt.Errorf("%w: column %q is %s, expected %s", ErrOutdated, file.Name, file.Type, merged.Type)
	}
	changed = mergedType != merged.Type || merged.Empty && !file.Empty
	merged.Type, merged.Empty = mergedType, merged.Empty && file.Empty
	changed = s.mergeSpellings(&merged, file) || changed
	return merged, changed, nil
}

// mergeSpellings gives column those spellings of file that s lacks, and reports whether there were any.
func (s *Schema) mergeSpellings(column, file *Column) (added bool) {
	for _, spelling := range file.ListSpellings() {
		if s.names.FindExact(spelling) < 0 {
			column.Spellings, added = append(slices.Clip(column.ListSpellings()), spelling), true
		}
	}
	return added
}

// Apply applies a result of PlanUpdate.
func (s *Schema) Apply(u *Update) {
	s.fields, s.hasBaseline = s.GetFieldsAfter(u), true
	for _, changed := range u.Changed {
		s.traits[changed.Index] = changed.ColumnTraits
		s.addSpellings(changed.Index)
	}
	if s.indexes == nil {
		s.indexes = make(map[string]int, len(u.Added))
	}
	for _, column := range u.Added {
		index := len(s.traits)
		s.traits, s.indexes[NormalizeName(column.Name)] = append(s.traits, column.ColumnTraits), index
		s.nameBytes += len(column.Name)
		s.names.Add(index, column.Name)
		s.addSpellings(index)
	}
	s.addOmitted(u.Omitted)
}

// GetFieldsAfter returns the fields that s has after Apply(u). They are valid until the next call.
func (s *Schema) GetFieldsAfter(u *Update) []Field {
	fields, shared := s.fields, true
	for _, changed := range u.Changed {
		if fields[changed.Index] != changed.Field {
			if shared {
				fields, shared = slices.Clone(fields), false
			}
			fields[changed.Index] = changed.Field
		}
	}
	for _, column := range u.Added {
		fields = append(fields, column.Field)
	}
	return fields
}

func (s *Schema) addSpellings(index int) {
	for _, spelling := range s.traits[index].Spellings {
		if s.names.FindExact(spelling) != index {
			s.names.Add(index, spelling)
		}
	}
}

func (s *Schema) addOmitted(names []string) {
	for _, name := range names {
		if len(s.omitted) == maxOmitted || len(name) > maxOmittedNameBytes {
			s.incomplete = true
			continue
		}
		s.omittedNames.Add(len(s.omitted), name)
		s.omitted = append(s.omitted, name)
	}
}

// DescribeUpdate returns a sentence for each type and each spelling that u changes.
func (s *Schema) DescribeUpdate(u *Update) (notes []string) {
	describeSpellings := func(column *Column, start int) {
		for _, spelling := range column.ListSpellings()[start:] {
			if spelling != column.Name {
				notes = append(notes, fmt.Sprintf("its column %.200q is read as %.200q", spelling, column.Name))
			}
		}
	}
	for _, changed := range u.Changed {
		old := s.Column(changed.Index)
		if old.Type != changed.Type {
			notes = append(notes, fmt.Sprintf("column %.200q was %s and is now %s", old.Name, old.Type, changed.Type))
		}
		describeSpellings(&changed.Column, len(old.ListSpellings()))
	}
	for i := range u.Added {
		describeSpellings(&u.Added[i], 0)
	}
	return notes
}
