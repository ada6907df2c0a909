package transform

import (
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/suggest"
)

// columnMapping maps input columns to output columns.
type columnMapping struct {
	inputSchema
	outputs       []*outputColumn
	filterColumns []*outputColumn // one for each column of the filter
	ruleColumns   []*outputColumn // one for each rule
	// omitted are the groups that the columns setting leaves out.
	omitted []inputGroup
	// missingErr reports a required column that is absent. It fails the file unless a later
	// batch has the column.
	missingErr error
	// namesMayBeValues is true if the header may be a row of values that the table leaves
	// out. An error is stored in the ledger, so it must not list them.
	namesMayBeValues bool
}

// mapColumns maps fileFields, whose batch must be loaded.
func (r *fileState) mapColumns(fileFields []schema.Field) (*columnMapping, error) {
	p, file := r.plan, &r.file
	m := &columnMapping{inputSchema: r.newInputSchema(fileFields)}
	inTable := func(name string) bool { return file.Known.Names().Find(name) >= 0 }
	isExpected := func(field schema.Field) bool { return inTable(field.Name) || p.findRule(field.Name) != nil }
	m.namesMayBeValues = (p.selectedCount > 0 || file.Masked || file.IgnoreNewColumns) && !file.ReadOptions.NoHeader && !slices.ContainsFunc(fileFields, isExpected)

	r.matchRules(m)
	for i, s := range m.ruleColumns {
		rule := s.rule
		if len(s.sources) == 0 && rule.isRequired() && (i < p.selectedCount || !inTable(rule.field.Name) && p.mustExist(rule, m.fields)) {
			m.recordMissing(rule.setting, rule.Name, optionalAdvice)
		}
	}
	if p.selectedCount > 0 {
		m.selectListed(p.selectedCount)
	} else if err := m.selectAll(); err != nil {
		return nil, err
	}
	m.assignNames(r.known)
	if p.where == nil {
		return m, nil
	}
	for _, name := range p.where.Columns {
		s := r.findColumn(m, name)
		if s.rule == nil && len(s.sources) == 0 && !inTable(name) {
			m.recordMissing("where", name, "put quotes around it if it is a value, or list it in types with optional: true")
		}
		m.filterColumns = append(m.filterColumns, s)
	}
	return m, nil
}

const optionalAdvice = "or give it aliases, a default or optional: true"

// matchRules sets m.ruleColumns.
func (r *fileState) matchRules(m *columnMapping) {
	p := r.plan
	if len(p.rules) == 0 {
		return
	}
	groupsByTarget := r.matchSourceNames(m)
	position := 0
	for i, rule := range p.rules {
		s := &outputColumn{rule: rule, field: rule.field, spellings: []string{rule.field.Name}}
		for j, name := range rule.sourceNames {
			if j > len(rule.Aliases) && len(s.sources) > 0 {
				break // The new name is only a fallback.
			}
			r.addSources(m, s, name, groupsByTarget[p.sourceNames.FindExact(name)])
		}
		if isSynthetic := len(s.sources) > 0 && !m.isFromFile(s); i < p.selectedCount && r.file.ReadOptions.NoHeader && !isSynthetic {
			position++
			if index := slices.IndexFunc(m.fields, func(field schema.Field) bool { return field.Name == fmt.Sprintf("column_%d", position) }); index >= 0 && len(s.sources) == 0 {
				s.sources = []int{index}
			}
		}
		m.ruleColumns = append(m.ruleColumns, s)
	}
}

// addSources adds to s the input columns for name, which groups have matched. For a name with
// dots, the order is a column with that very name, a nested field, and only in a header a similar name.
func (r *fileState) addSources(m *columnMapping, s *outputColumn, name string, groups []*inputGroup) {
	isPath := strings.Contains(name, ".")
	isLiteral := func(group *inputGroup) bool {
		return slices.ContainsFunc(group.spellings, func(spelling string) bool { return schema.NormalizeName(spelling) == schema.NormalizeName(name) })
	}
	hasLiteral := slices.ContainsFunc(groups, isLiteral)
	var nested []int
	if isPath && (!hasLiteral || r.batchKind == jsonFormat) { // JSON records may have either.
		nested = m.addNestedFields(name)
	}
	if !isPath || hasLiteral || len(nested) == 0 && r.batchKind == delimitedFormat {
		for _, group := range groups {
			s.addGroup(group, name)
		}
	}
	s.sources = append(s.sources, nested...)
}

// matchSourceNames returns the groups by their target in Plan.sourceNames.
func (r *fileState) matchSourceNames(m *columnMapping) map[int][]*inputGroup {
	names := make([]string, len(m.groups))
	for i, group := range m.groups {
		exact := slices.IndexFunc(group.spellings, func(name string) bool { return r.plan.sourceNames.FindExact(name) >= 0 })
		names[i] = group.spellings[max(exact, 0)]
	}
	groups := map[int][]*inputGroup{}
	for i, target := range r.plan.sourceNames.Match(names) {
		if target >= 0 && (r.plan.sourceNames.FindExact(names[i]) >= 0 || !r.isOtherColumn(names[i], r.plan.rulesByTarget[target])) {
			groups[target] = append(groups[target], &m.groups[i])
		}
	}
	return groups
}

// isOtherColumn reports whether the table knows name, which is only similar to a name of rule, as another column.
func (r *fileState) isOtherColumn(name string, rule *columnRule) bool {
	index := r.known.Names().FindExact(name)
	return r.known.Omits(name) || index >= 0 && index != r.known.Names().Find(rule.field.Name)
}

// addGroup adds the sources of a group that has matched ruleName.
func (s *outputColumn) addGroup(group *inputGroup, ruleName string) {
	if slices.Contains(s.sources, group.sources[0]) {
		return
	}
	s.sources = append(s.sources, group.sources...)
	if ruleName != s.field.Name {
		return // The settings explain an alias or a rename.
	}
	for _, spelling := range group.spellings {
		if !slices.Contains(s.spellings, spelling) {
			s.spellings = append(s.spellings, spelling)
		}
	}
}

// mustExist reports whether a column in types that neither the file nor the table has is
// an error: the filter reads it, or its name looks like a typo.
func (p *Plan) mustExist(r *columnRule, fields []schema.Field) bool {
	tests := func(name string) bool { return p.findRule(name) == r }
	withoutRule := slices.DeleteFunc(slices.Clone(fields), func(field schema.Field) bool { return p.findRule(field.Name) != nil })
	return p.where != nil && slices.ContainsFunc(p.where.Columns, tests) || len(suggest.FindSimilarColumns(r.Name, withoutRule)) > 0
}

func listUsers(columns []*outputColumn) map[int][]*outputColumn {
	users := map[int][]*outputColumn{}
	for _, s := range columns {
		for _, index := range s.sources {
			users[index] = append(users[index], s)
		}
	}
	return users
}

// selectListed makes the first count rules the outputs.
func (m *columnMapping) selectListed(count int) {
	m.outputs = m.ruleColumns[:count]
	users := listUsers(m.outputs)
	for _, group := range m.groups {
		if len(users[group.sources[0]]) == 0 && !group.isParent {
			m.omitted = append(m.omitted, group)
		}
	}
}

// selectAll makes every group an output, with its rule if it has one.
func (m *columnMapping) selectAll() error {
	users, added := listUsers(m.ruleColumns), map[*outputColumn]bool{}
	for _, group := range m.groups {
		ruleColumns := users[group.sources[0]]
		if len(ruleColumns) == 0 {
			m.outputs = append(m.outputs, &outputColumn{spellings: group.spellings, sources: group.sources})
		}
		for _, s := range ruleColumns {
			if len(s.spellings) > 1 && schema.NormalizeName(s.spellings[1]) == schema.NormalizeName(s.spellings[0]) {
				s.spellings = s.spellings[1:] // The file's letter case is kept.
			}
			if !added[s] {
				m.outputs, added[s] = append(m.outputs, s), true
			}
		}
	}
	for _, s := range m.ruleColumns {
		if !added[s] && (len(s.sources) > 0 || s.rule.Default != nil) {
			m.outputs = append(m.outputs, s)
		}
	}
	for _, s := range m.ruleColumns {
		collides := func(other *outputColumn) bool {
			return other != s && schema.NormalizeName(other.spellings[0]) == schema.NormalizeName(s.spellings[0])
		}
		if s.rule.Rename != "" && slices.Contains(m.outputs, s) && slices.ContainsFunc(m.outputs, collides) {
			return fmt.Errorf("types: a column is renamed to %q, which the file has too: choose another name", s.field.Name)
		}
	}
	return nil
}

// assignNames gives each output its name in the table.
func (m *columnMapping) assignNames(known *schema.Schema) {
	spellings := make([]string, len(m.outputs))
	for i, s := range m.outputs {
		spellings[i] = s.spellings[0]
	}
	indices, names := known.AssignNames(spellings)
	for i, s := range m.outputs {
		if s.field.Name = names[i]; indices[i] >= 0 {
			s.known = new(known.Column(indices[i]))
		}
	}
}

// findColumn returns the column that a filter means by name. It is filter-only unless it is an output.
func (r *fileState) findColumn(m *columnMapping, name string) *outputColumn {
	var candidates []*outputColumn
	var index schema.NameIndex
	add := func(s *outputColumn, names ...string) {
		for _, name := range names {
			index.Add(len(candidates), name)
		}
		candidates = append(candidates, s)
	}
	for _, s := range m.outputs {
		add(s, append([]string{s.field.Name}, s.spellings...)...)
	}
	for _, s := range m.ruleColumns {
		if !slices.Contains(m.outputs, s) {
			add(s, s.spellings...)
		}
	}
	users := listUsers(m.ruleColumns)
	for _, group := range m.groups {
		if r.plan.selectedCount > 0 && len(users[group.sources[0]]) == 0 {
			add(&outputColumn{field: schema.Field{Name: name}, sources: group.sources, filterOnly: true}, group.spellings...)
		}
	}
	absent := &outputColumn{field: schema.Field{Name: name}, filterOnly: true}
	if known := r.known.Names().Find(name); known >= 0 {
		absent.known = new(r.known.Column(known))
		if index.FindExact(absent.known.Name) < 0 {
			add(absent, append([]string{absent.known.Name}, absent.known.Spellings...)...)
		}
	}
	found, rule := index.Find(name), r.plan.findRule(name)
	if rule != nil && (found < 0 || candidates[found] == absent) {
		return m.ruleColumns[slices.Index(r.plan.rules, rule)]
	}
	if found < 0 {
		return absent
	}
	return candidates[found]
}

func (m *columnMapping) recordMissing(setting, name, advice string) {
	if m.missingErr != nil || m.fileColumnCount == 0 {
		return
	}
	hint := suggest.FormatColumnHint(name, m.fields)
	if m.namesMayBeValues && len(suggest.FindSimilarColumns(name, m.fields)) == 0 {
		hint = fmt.Sprintf("none of the file's %d columns is a known one; if it has no header, use --no-header; if it is not data, --exclude", m.fileColumnCount)
	}
	m.missingErr = fmt.Errorf("%s: there is no column %q (%s): correct the name, %s", setting, name, hint, advice)
}

// outputsEveryFileColumn reports whether each column of the file is the first source
// of an output. The values of later sources are dropped where the first is not null.
func (m *columnMapping) outputsEveryFileColumn() bool {
	isOutput := make([]bool, len(m.fields))
	for _, column := range m.outputs {
		if len(column.sources) > 0 {
			isOutput[column.sources[0]] = true
		}
	}
	return !slices.Contains(isOutput[:m.fileColumnCount], false)
}

// countSyntheticOutputs returns how many of the last outputs show nothing of the file's own columns.
func (m *columnMapping) countSyntheticOutputs(selected bool) (count int) {
	for _, s := range slices.Backward(m.outputs) {
		if m.isFromFile(s) || selected && len(s.sources) > 0 && m.kinds[s.sources[0]] == constantInput {
			break
		}
		count++
	}
	return count
}
