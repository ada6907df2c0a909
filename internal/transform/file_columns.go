package transform

import (
	"fmt"
	"slices"

	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/pkg/messages"
)

// FileColumns describes the output columns of a whole file.
type FileColumns struct {
	// Traits has, by name, those that are not zero, without Empty.
	Traits  map[string]messages.ColumnTraits
	Omitted []string
	// SyntheticCount is how many of the last batch's last columns come from the file's
	// path, from lineage or from a default.
	SyntheticCount int
	// Typed is true if the file's format declares types.
	Typed bool
}

func (f *FileColumns) add(columns []schema.Column, omitted []string) {
	for _, column := range columns {
		column.Empty = false // Only the written rows show it.
		traits, found := f.Traits[column.Name]
		if !found && column.IsZero() {
			continue
		}
		for _, spelling := range column.ListSpellings() {
			if !slices.Contains(traits.Spellings, spelling) {
				traits.Spellings = append(traits.Spellings, spelling)
			}
		}
		if traits.Pinned, traits.Reserved = column.Pinned, column.Reserved; f.Traits == nil {
			f.Traits = map[string]messages.ColumnTraits{}
		}
		f.Traits[column.Name] = traits
	}
	if len(f.Omitted) == 0 {
		f.Omitted = omitted
		return
	}
	f.Omitted = append(f.Omitted, omitted...)
	slices.Sort(f.Omitted)
	f.Omitted = slices.Compact(f.Omitted)
}

// End returns the file's columns, or an error if a required column appeared in none of its batches.
func (s *Transformer) End() (FileColumns, error) {
	b := s.binding
	if !s.bindingUsed {
		return FileColumns{}, nil
	}
	s.seen.add(b.listColumns())
	s.seen.SyntheticCount, s.seen.Typed = b.countSyntheticOutputs(s.plan.selectedCount > 0), s.formatKind == typedFormat
	for _, column := range b.ruleColumns[:s.plan.selectedCount] {
		isPresent := func(index int) bool {
			found, hadParent := s.foundFields[b.fields[index].Name]
			return b.kinds[index] != nestedInput || found || !hadParent
		}
		if len(column.sources) > 0 && column.rule.isRequired() && !slices.ContainsFunc(column.sources, isPresent) {
			return s.seen, fmt.Errorf("columns: no record has the field %q: correct the name, %s", column.rule.Name, optionalAdvice)
		}
	}
	return s.seen, b.missingErr
}
