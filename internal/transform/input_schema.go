package transform

import (
	"slices"
	"strings"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform/fieldpath"
)

// inputKind is where the values of an input column come from.
type inputKind uint8

const (
	fileInput inputKind = iota
	constantInput
	lineageInput
	nestedInput // a field inside a column of the file
)

// inputSchema lists the input columns: the file's, path constants, lineage, and then nested fields.
type inputSchema struct {
	fields          []schema.Field
	kinds           []inputKind
	fileColumnCount int
	// groups are the columns as the user sees them.
	groups       []inputGroup
	nestedFields []nestedField
	// hasSimilarKeys is true if the groups depend on the values of the batch.
	hasSimilarKeys bool
}

// inputGroup is one or more input columns with the same meaning.
type inputGroup struct {
	spellings []string
	sources   []int
	// isParent is true if a nested field is selected from it.
	isParent bool
}

// nestedField computes the input column name from the one at index parent.
type nestedField struct {
	*fieldpath.Extractor
	name   string
	parent int
}

func (r *fileState) newInputSchema(fileFields []schema.Field) inputSchema {
	in := inputSchema{fields: slices.Clone(fileFields), kinds: make([]inputKind, len(fileFields)), fileColumnCount: len(fileFields)}
	r.groupFileColumns(&in)
	for _, constant := range r.file.Constants {
		if group := in.findSimilarFileGroup(constant.Name); constant.IsHive && group != nil {
			// The file's own column wins. A JSON record may lack it.
			if index := in.addField(schema.Field{Name: constant.Name}, constantInput); r.batchKind == jsonFormat {
				group.sources = append(group.sources, index)
			}
			continue
		}
		if constant.IsHive && r.isPositionalName(constant.Name, len(fileFields)) {
			in.addField(schema.Field{Name: constant.Name}, constantInput)
			continue
		}
		in.addSynthetic(schema.Field{Name: constant.Name}, constantInput)
	}
	for _, field := range lineageFields {
		if r.plan.lineage {
			in.addSynthetic(field, lineageInput)
		}
	}
	return in
}

// isPositionalName reports whether the columns setting gives name to a field of a file without
// a header. It does if the file's fieldCount suffices for all columns but captures and lineage.
func (r *fileState) isPositionalName(name string, fieldCount int) bool {
	selected := r.plan.rules[:r.plan.selectedCount]
	if !r.file.ReadOptions.NoHeader || !slices.ContainsFunc(selected, func(rule *columnRule) bool { return schema.AreSimilar(rule.Name, name) }) {
		return false
	}
	for _, rule := range selected {
		isCapture := func(constant Constant) bool { return !constant.IsHive && schema.AreSimilar(constant.Name, rule.Name) }
		if !slices.ContainsFunc(r.file.Constants, isCapture) && (!r.plan.lineage || !slices.Contains(ListLineageNames(), rule.Name)) {
			fieldCount--
		}
	}
	return fieldCount >= 0
}

// groupFileColumns gives each column of the file a group. Records may spell one JSON key in
// several ways, so similar keys share a group unless something shows that they differ.
func (r *fileState) groupFileColumns(in *inputSchema) {
	groupsByKey := map[string][]int{}
	for index, field := range in.fields {
		if r.batchKind == jsonFormat {
			key := schema.GetMatchKey(field.Name)
			similar := groupsByKey[key]
			in.hasSimilarKeys = in.hasSimilarKeys || len(similar) > 0
			if len(similar) == 1 && r.mayJoinGroup(&in.groups[similar[0]], field.Name, index) {
				group := &in.groups[similar[0]]
				group.spellings, group.sources = append(group.spellings, field.Name), append(group.sources, index)
				continue
			}
			groupsByKey[key] = append(similar, len(in.groups))
		}
		in.groups = append(in.groups, inputGroup{spellings: []string{field.Name}, sources: []int{index}})
	}
}

func (r *fileState) mayJoinGroup(group *inputGroup, name string, index int) bool {
	// The second result is false for a name that neither the settings nor the table has.
	identify := func(name string) (identity [2]int, known bool) {
		identity = [2]int{r.plan.sourceNames.FindExact(name), r.known.Names().FindExact(name)}
		return identity, identity != [2]int{-1, -1} || r.known.Omits(name)
	}
	first, firstKnown := identify(group.spellings[0])
	second, secondKnown := identify(name)
	areDistinct := firstKnown && secondKnown && first != second && (first[1] < 0 || first[1] != second[1] || min(first[0], second[0]) >= 0)
	isPath := strings.Contains(name, ".") != strings.Contains(group.spellings[0], ".")
	return !areDistinct && !isPath && schema.AreSimilar(group.spellings[0], name) && findOverlap(r.columns, append(slices.Clip(group.sources), index)) < 0
}

// findOverlap returns the first row in which more than one of the columns at indices has a value, or -1.
func findOverlap(columns []batch.Column, indices []int) int {
	for row := range columns[indices[0]].Len() {
		valueCount := 0
		for _, index := range indices {
			if !columns[index].IsNull(row) {
				valueCount++
			}
		}
		if valueCount > 1 {
			return row
		}
	}
	return -1
}

// hasOverlappingKeys reports whether a record has two keys of one group.
func (in *inputSchema) hasOverlappingKeys(columns []batch.Column) bool {
	return in.hasSimilarKeys && slices.ContainsFunc(in.groups, func(group inputGroup) bool {
		return len(group.spellings) > 1 && findOverlap(columns, group.sources[:len(group.spellings)]) >= 0
	})
}

func (in *inputSchema) addField(field schema.Field, kind inputKind) (index int) {
	in.fields, in.kinds = append(in.fields, field), append(in.kinds, kind)
	return len(in.fields) - 1
}

func (in *inputSchema) findSimilarFileGroup(name string) *inputGroup {
	for i := range in.groups {
		if group := &in.groups[i]; in.kinds[group.sources[0]] == fileInput && schema.AreSimilar(group.spellings[0], name) {
			return group
		}
	}
	return nil
}

// addSynthetic adds a column that keeps its name. An earlier one with that name gets a suffix.
func (in *inputSchema) addSynthetic(field schema.Field, kind inputKind) {
	hasName := func(name string) func(inputGroup) bool {
		key := schema.NormalizeName(name)
		return func(group inputGroup) bool { return schema.NormalizeName(group.spellings[0]) == key }
	}
	if index := slices.IndexFunc(in.groups, hasName(field.Name)); index >= 0 {
		group := &in.groups[index]
		group.spellings = []string{schema.AddSuffix(group.spellings[0], func(name string) bool { return slices.ContainsFunc(in.groups, hasName(name)) })}
	}
	in.groups = append(in.groups, inputGroup{spellings: []string{field.Name}, sources: []int{in.addField(field, kind)}})
}

// newGroupIndex returns the index of the groups' spellings.
func (in *inputSchema) newGroupIndex() *schema.NameIndex {
	index := &schema.NameIndex{}
	for i, group := range in.groups {
		for _, spelling := range group.spellings {
			index.Add(i, spelling)
		}
	}
	return index
}

// addNestedFields adds the input columns for a name such as user.geo.country, and returns
// their indices. There are none if no column of the file can have that field.
func (in *inputSchema) addNestedFields(name string) (indices []int) {
	path := strings.Split(name, ".")
	if len(path) == 1 {
		return nil
	}
	groups := in.newGroupIndex()
	for length := len(path) - 1; length > 0; length-- {
		index := groups.Find(strings.Join(path[:length], "."))
		if index < 0 {
			continue
		}
		group := &in.groups[index]
		for _, parent := range group.sources {
			if extractor, ok := fieldpath.New(in.fields[parent].Type, path[length:]); ok && in.kinds[parent] == fileInput {
				group.isParent = true
				in.nestedFields = append(in.nestedFields, nestedField{extractor, name, parent})
				indices = append(indices, in.addField(schema.Field{Name: name, Type: extractor.Type()}, nestedInput))
			}
		}
	}
	return indices
}

// isFromFile reports whether the first source of column has values of the file's records.
func (in *inputSchema) isFromFile(column *outputColumn) bool {
	return len(column.sources) > 0 && (in.kinds[column.sources[0]] == fileInput || in.kinds[column.sources[0]] == nestedInput)
}

// isInsideText reports whether the input column at index is a field of JSON text.
func (in *inputSchema) isInsideText(index int) bool {
	return in.kinds[index] == nestedInput && !in.fields[in.nestedFields[index-len(in.fields)+len(in.nestedFields)].parent].Type.IsNested()
}
