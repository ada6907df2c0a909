package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/internal/transform"
	"github.com/millrace-io/millrace/pkg/messages"
)

// Conversion takes a table to other settings without its source files.
type Conversion struct {
	Settings ledger.Settings
	Schema   *schema.Schema
	// RenamedFields are the stored fields under their new names. A dropped one has none.
	RenamedFields []schema.Field
	// Transform computes the new columns from the stored ones, whose text has ReadOptions.
	Transform   config.TransformConfig
	ReadOptions *config.ReadOptions
	// Exact is false if --force accepts the loss of values.
	Exact bool
	// MovesRows is true if rows may change their partition.
	RewritesRows, MovesRows, DropsColumns bool
	// changes describe the differences.
	changes []string
}

// ListNotes describes the conversion of state to the user.
func (c *Conversion) ListNotes(state *ledger.State) (notes []string) {
	for _, change := range c.changes {
		notes = append(notes, "changed settings: "+change)
	}
	if rejected := state.Totals.Rows.Rejected; rejected > 0 && len(c.Transform.Columns) > 0 && len(notes) > 0 {
		notes = append(notes, fmt.Sprintf("the %d rows that were rejected earlier stay rejected until millrace retry reads their files again", rejected))
	}
	return notes
}

// changesKeys reports whether c may change a column that a partition key names.
func (c *Conversion) changesKeys() bool {
	keys := schema.NormalizeName(strings.Join(c.Settings.Content.PartitionBy, ","))
	return slices.ContainsFunc(c.Transform.Columns, func(step config.Column) bool {
		return (step.Type != "" || step.Default != nil || step.Name != step.Rename) && strings.Contains(keys, schema.NormalizeName(step.Rename))
	})
}

// changeSet lists the differences between two settings by what they need.
type changeSet struct {
	applied []string
	// needSources would give old files other rows, needRebuild cannot apply to new files
	// alone, and needForce drop stored values.
	needSources, needRebuild, needForce []string
}

// columnPlanner compares the rules of columns and types with the stored ones.
type columnPlanner struct {
	*changeSet
	desired     *DesiredSettings
	state       *ledger.State
	oldSettings *ledger.Settings
	stored      *schema.Schema
	// oldRules has the rule, or nil, that computed each stored column.
	oldRules []*messages.ColumnRule
	rules    []messages.ColumnRule
	selects  bool // rules[:selectedCount] are the table's columns
	// selectedCount includes the lineage columns.
	selectedCount int
	// sources has, for each rule, the indices of the stored columns that it takes.
	sources [][]int

	conversion *Conversion
	columns    []schema.Column
	omitted    []string
}

// planColumns sets the fields of conversion that describe columns.
func (d *DesiredSettings) planColumns(state *ledger.State, stored *schema.Schema, conversion *Conversion, changes *changeSet) {
	p := &columnPlanner{changeSet: changes, desired: d, state: state, oldSettings: &state.Settings, stored: stored, conversion: conversion, omitted: stored.Provenance().Omitted}
	p.rules, p.selectedCount = listRules(&d.Settings.Content)
	p.selects = p.selectedCount > 0
	oldRules, _ := listRules(&state.Settings.Content)
	p.oldRules = make([]*messages.ColumnRule, len(stored.Fields()))
	for i, index := range stored.Names().Match(listTableNames(oldRules)) {
		if index >= 0 {
			p.oldRules[index] = &oldRules[i]
		}
	}
	conversion.RenamedFields = make([]schema.Field, len(stored.Fields()))
	p.matchRules()
	if p.selects {
		p.planSelected()
	} else {
		p.planAll()
	}
	p.checkResult(oldRules)
	p.checkFilter(oldRules)
	provenance := stored.Provenance()
	var fields []schema.Field
	fields, provenance.Traits = schema.SplitColumns(p.columns)
	provenance.Omitted = p.omitted
	conversion.Schema = schema.New(fields, provenance)
}

// listRules returns the merged rules of columns and types. The first selectedCount are the table's columns.
func listRules(settings *ledger.ContentSettings) (rules []messages.ColumnRule, selectedCount int) {
	plan, err := transform.Compile(settings.GetTransformConfig())
	if err != nil {
		return nil, 0 // Settings are validated before they are stored or compared.
	}
	return plan.ListRules(), len(plan.Declared())
}

func getTableName(rule *messages.ColumnRule) string {
	return schema.CleanName(cmp.Or(rule.Rename, rule.Name))
}

func listTableNames(rules []messages.ColumnRule) (names []string) {
	for i := range rules {
		names = append(names, getTableName(&rules[i]))
	}
	return names
}

func listSourceNames(rule *messages.ColumnRule) []string {
	return append([]string{rule.Name}, rule.Aliases...)
}

// matchRules sets p.sources. A rule names columns as files do, so a stored column
// matches by its name before any rename.
func (p *columnPlanner) matchRules() {
	var sourceNames schema.NameIndex
	for i, column := range p.stored.Columns() {
		names := append(slices.Clip(column.ListSpellings()), column.Name)
		if rule := p.oldRules[i]; rule != nil && rule.Rename != "" {
			names = listSourceNames(rule)
		} else if rule != nil {
			names = append(names, rule.Aliases...)
		}
		for _, name := range names {
			sourceNames.Add(i, name)
		}
	}
	p.sources = make([][]int, len(p.rules))
	claims := map[int]string{} // the name by which each stored column was last taken
	for i := range p.rules {
		rule := &p.rules[i]
		names := listSourceNames(rule)
		if i >= p.selectedCount && rule.Rename != "" && !p.isSourceName(rule.Rename) {
			names = append(names, rule.Rename)
		}
		for _, name := range names {
			index := p.findSource(&sourceNames, name)
			if index < 0 || slices.Contains(p.sources[i], index) {
				continue
			}
			if other := claims[index]; other != "" && other != name {
				p.needRebuild = append(p.needRebuild, fmt.Sprintf("%q and %q were read as one column", other, name))
			}
			p.sources[i], claims[index] = append(p.sources[i], index), name
		}
	}
	p.matchPositions(&sourceNames)
}

// findSource returns the stored column that files would give a rule with name, or -1.
func (p *columnPlanner) findSource(sourceNames *schema.NameIndex, name string) int {
	if index := sourceNames.FindExact(name); index >= 0 || p.stored.Omits(name) || strings.Contains(name, ".") && p.isStoredInside(name) {
		return index
	}
	return sourceNames.Find(name)
}

// matchPositions lets a first columns setting name the numbered columns of files without a header.
func (p *columnPlanner) matchPositions(sourceNames *schema.NameIndex) {
	if !p.desired.hasPositionalSource() || len(p.oldSettings.Content.Columns) > 0 {
		return
	}
	position := 0
	for i, sources := range p.sources[:p.selectedCount] {
		if len(sources) > 0 && !strings.HasPrefix(p.rules[i].Name, "column_") {
			continue // It comes from the path.
		}
		position++
		if index := sourceNames.FindExact(fmt.Sprint("column_", position)); index >= 0 && len(sources) == 0 {
			p.sources[i] = []int{index}
		}
	}
}

func (p *columnPlanner) isSourceName(name string) bool {
	return slices.ContainsFunc(p.rules, func(rule messages.ColumnRule) bool { return containsSimilar(listSourceNames(&rule), name) })
}

func containsSimilar(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return schema.AreSimilar(name, other) })
}

func (p *columnPlanner) planSelected() {
	for i := range p.selectedCount {
		p.addRuleColumn(i)
	}
	used := slices.Concat(p.sources[:p.selectedCount]...)
	for index, column := range p.stored.Columns() {
		if !slices.Contains(used, index) {
			p.dropColumn(index, column)
		}
	}
}

func (p *columnPlanner) dropColumn(index int, column schema.Column) {
	p.conversion.DropsColumns = true
	p.needForce = append(p.needForce, fmt.Sprintf("%q is no longer among the columns", column.Name))
	if rule := p.oldRules[index]; rule != nil {
		p.omitted = append(p.omitted, listSourceNames(rule)...)
	} else {
		p.omitted = append(p.omitted, column.ListSpellings()[0])
	}
}

// planAll keeps the order of the stored columns.
func (p *columnPlanner) planAll() {
	if len(p.oldSettings.Content.Columns) > 0 && (len(p.omitted) > 0 || p.stored.Provenance().Incomplete) {
		p.needSources = append(p.needSources, "columns is no longer set, and ingested files may have had columns that the table left out")
	}
	planned := make([]bool, len(p.rules))
	for index, column := range p.stored.Columns() {
		isTaken := false
		for i, sources := range p.sources {
			if slices.Contains(sources, index) {
				if isTaken = true; !planned[i] {
					p.addRuleColumn(i)
				}
				planned[i] = true
			}
		}
		switch {
		case isTaken:
		case !p.desired.Settings.Content.Lineage && p.oldSettings.Content.Lineage && slices.Contains(transform.ListLineageNames(), column.Name):
			p.dropColumn(index, column)
		case p.oldRules[index] != nil:
			p.addColumn(&messages.ColumnRule{Name: p.oldRules[index].Name}, []int{index})
		default:
			p.addColumn(&messages.ColumnRule{Name: column.Name}, []int{index})
		}
	}
	for i := range p.rules {
		if !planned[i] && p.rules[i].Default != nil {
			p.addRuleColumn(i)
		} else if !planned[i] && slices.ContainsFunc(listSourceNames(&p.rules[i]), p.isStoredInside) {
			p.checkNewNames(&p.rules[i], nil)
		}
	}
}

func (p *columnPlanner) addRuleColumn(ruleIndex int) {
	p.addColumn(&p.rules[ruleIndex], p.sources[ruleIndex])
}

// addColumn adds the column that rule computes from the stored ones at sources.
func (p *columnPlanner) addColumn(rule *messages.ColumnRule, sources []int) {
	column := schema.Column{Name: getTableName(rule), Empty: true}
	// No stored column has this name, so a new column is null.
	step := config.Column{Name: fmt.Sprintf("\x00%d", len(p.columns)), Optional: true}
	old, oldRule := column, &messages.ColumnRule{}
	if len(sources) == 0 {
		p.applied = append(p.applied, fmt.Sprintf("the column %q is added", column.Name))
	} else {
		old, oldRule = p.stored.Column(sources[0]), cmp.Or(p.oldRules[sources[0]], oldRule)
		if column = old; !p.keepsName(&old, oldRule, rule) {
			column.Name, column.Spellings = getTableName(rule), nil
		}
		step.Name, p.conversion.RenamedFields[sources[0]] = old.Name, column.Field
		p.mergeSources(&column, &step, sources)
	}
	if rule.Type != "" {
		column.Type, _ = schema.ParseType(rule.Type) // The configuration is valid.
	}
	if rule.Default != nil && oldRule.Default == nil {
		step.Default, column.Empty = rule.Default, false
	}
	changesValues := step.Default != nil || len(sources) > 1
	if column.Type != old.Type || changesValues && column.Type.Kind != schema.String || len(sources) > 1 {
		step.Type, step.Layout, step.Timezone = column.Type.String(), rule.Layout, rule.Timezone
	}
	column.Formatted = column.Type.Kind == schema.String && !old.Empty && (old.Formatted || old.Type.Kind != schema.String)
	if p.checkNewNames(rule, sources); len(sources) > 0 {
		p.compareRules(&old, &column, oldRule, rule)
	}
	step.Rename = column.Name
	p.columns, p.conversion.Transform.Columns = append(p.columns, column), append(p.conversion.Transform.Columns, step)
	p.conversion.RewritesRows = p.conversion.RewritesRows || changesValues
}

// keepsName reports whether the stored column old keeps its name and spellings under rule.
func (p *columnPlanner) keepsName(old *schema.Column, oldRule, rule *messages.ColumnRule) bool {
	switch {
	case rule.Rename != "" || oldRule.Rename != "":
		return getTableName(rule) == getTableName(oldRule)
	case p.selects:
		return rule.Name == old.Name || rule.Name == oldRule.Name
	}
	return rule.Name == old.Name || containsSimilar(old.ListSpellings(), rule.Name)
}

// mergeSources adds the stored columns after the first of sources, which have become aliases of column.
func (p *columnPlanner) mergeSources(column *schema.Column, step *config.Column, sources []int) {
	hasDefault := func(index int) bool { return p.oldRules[index] != nil && p.oldRules[index].Default != nil }
	if len(sources) > 1 && slices.ContainsFunc(sources, hasDefault) {
		p.needRebuild = append(p.needRebuild, fmt.Sprintf("the column %q gets an alias, but its stored defaults cannot be told from values", column.Name))
	}
	for _, index := range sources[1:] {
		other := p.stored.Column(index)
		step.Aliases = append(step.Aliases, other.Name)
		column.Type, _ = column.MergeType(&other, false) // Without a wider type, it is String.
		column.Empty = column.Empty && other.Empty
		p.applied = append(p.applied, fmt.Sprintf("the column %q is merged into %q", other.Name, column.Name))
	}
}
