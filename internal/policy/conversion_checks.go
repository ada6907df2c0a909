package policy

import (
	"cmp"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform/filter"
	"github.com/millrace-io/millrace/pkg/messages"
)

// This file finds the changes of column rules that the stored rows cannot follow.

// checkNewNames reports the names of rule under which ingested files may have had values that the table lacks.
func (p *columnPlanner) checkNewNames(rule *messages.ColumnRule, sources []int) {
	var known []string
	for _, index := range sources {
		column := p.stored.Column(index)
		known = slices.Concat(known, column.ListSpellings(), []string{column.Name})
		if old := p.oldRules[index]; old != nil {
			known = append(known, listSourceNames(old)...)
		}
	}
	for _, name := range listSourceNames(rule) {
		if slices.Contains(known, name) || containsSimilar(known, name) && !p.stored.Omits(name) {
			continue
		}
		switch {
		case containsSimilar(p.omitted, name) || p.isStoredInside(name):
			p.needSources = append(p.needSources, fmt.Sprintf("ingested files had %q, which the table left out", name))
		case p.stored.Provenance().Incomplete && (len(p.oldSettings.Content.Columns) > 0 || p.oldSettings.OnNewColumn == config.Ignore):
			p.needSources = append(p.needSources, fmt.Sprintf("ingested files may have had %q, which the table would have left out", name))
		}
		p.omitted = slices.DeleteFunc(slices.Clone(p.omitted), func(other string) bool { return schema.AreSimilar(name, other) })
	}
}

// isStoredInside reports whether name may be a field of a column that ingested files had, or the parent of a stored field.
func (p *columnPlanner) isStoredInside(name string) bool {
	root, _, isPath := strings.Cut(name, ".")
	hasRoot := func(other string) bool {
		otherRoot, _, isOtherPath := strings.Cut(other, ".")
		return (isPath || isOtherPath) && schema.AreSimilar(root, otherRoot)
	}
	return slices.ContainsFunc(p.omitted, hasRoot) || slices.ContainsFunc(schema.ListNames(p.stored.Fields()), hasRoot) ||
		slices.ContainsFunc(p.oldRules, func(rule *messages.ColumnRule) bool {
			return rule != nil && slices.ContainsFunc(listSourceNames(rule), hasRoot)
		})
}

// compareRules lists how the stored column old becomes column.
func (p *columnPlanner) compareRules(old, column *schema.Column, oldRule, rule *messages.ColumnRule) {
	add := func(list *[]string, text string, arguments ...any) {
		*list = append(*list, fmt.Sprintf("the column %q ", old.Name)+fmt.Sprintf(text, arguments...))
	}
	if old.Name != column.Name {
		add(&p.applied, "is renamed to %q", column.Name)
	}
	if old.Type != column.Type {
		add(&p.applied, "was %s and is now %s", old.Type, column.Type)
	}
	if column.Formatted && !old.Formatted {
		add(&p.applied, "has the standard text of its stored values; millrace replay reads the files' own text")
	}
	if oldRule.Default == nil && rule.Default != nil {
		add(&p.applied, "has its nulls replaced by the default")
	}
	if oldRule.Default != nil && !reflect.DeepEqual(oldRule.Default, rule.Default) {
		add(&p.needSources, "no longer has the default %q", *oldRule.Default)
	}
	if old.Empty {
		return
	}
	if oldRule.Type != "" && rule.Type == "" && old.Type.Kind != schema.String {
		add(&p.needSources, "no longer has the type %s", old.Type)
	}
	isZoned := old.Type.Kind == schema.Timestamp && !old.Type.Naive
	if old.Type.Kind != schema.String && oldRule.Layout != rule.Layout || isZoned && oldRule.Timezone != rule.Timezone {
		add(&p.needSources, "has another layout or timezone")
	}
	remaining := listSourceNames(rule)
	for _, name := range listSourceNames(oldRule) {
		index := slices.IndexFunc(remaining, func(other string) bool { return schema.AreSimilar(name, other) })
		if name != "" && index < 0 && !strings.HasPrefix(name, "column_") {
			add(&p.needSources, "no longer has the alias %q, or has it in another position", name)
		}
		remaining = remaining[max(index, 0):]
	}
	if old.Type != column.Type {
		if problem := p.findSyntaxProblem(old, oldRule, column.Type); problem != "" {
			add(&p.needRebuild, "%s", problem)
		}
	}
}

// findSyntaxProblem returns why the read options may not describe the stored values of old, or "".
func (p *columnPlanner) findSyntaxProblem(old *schema.Column, oldRule *messages.ColumnRule, to schema.Type) string {
	options, isText := p.conversion.ReadOptions, old.Type.Kind == schema.String
	if options == nil {
		if isText || old.Type.Naive || old.Type.Kind == schema.Date {
			return "is converted by read options that differ between the sources"
		}
		return ""
	}
	hasNumbers := to.Contains(func(t schema.Type) bool {
		return t.Kind == schema.Int || t.Kind == schema.Float || t.Kind == schema.Decimal
	})
	if isText && hasNumbers && (options.DecimalComma || options.Thousands != 0) && (old.Formatted || oldRule.Default != nil || p.mayHaveJSONFiles()) {
		return "may hold numbers that are not written as decimal_comma and thousands say"
	}
	return ""
}

func (p *columnPlanner) mayHaveJSONFiles() bool {
	isJSON := func(name string) bool {
		name = strings.ToLower(name)
		return strings.Contains(name, "json") || strings.HasSuffix(name, ".zip")
	}
	for location := range p.state.Files {
		if isJSON(path.Base(location)) {
			return true
		}
	}
	return slices.ContainsFunc(p.desired.ReadOptions, func(options config.ReadOptions) bool { return isJSON(options.InputFormat) })
}

// checkResult compares the new list of columns with the stored one.
func (p *columnPlanner) checkResult(oldRules []messages.ColumnRule) {
	fields, _ := schema.SplitColumns(p.columns)
	if len(schema.IndexByKey(fields)) < len(fields) {
		p.needRebuild = append(p.needRebuild, "a column is renamed to the name of another")
	}
	stored := p.stored.Fields()
	isExtension := len(fields) >= len(stored) && slices.Equal(fields[:len(stored)], stored) && slices.Equal(schema.ListNames(p.conversion.RenamedFields), schema.ListNames(stored))
	p.conversion.RewritesRows = p.conversion.RewritesRows || !isExtension
	kept := slices.DeleteFunc(schema.ListNames(p.conversion.RenamedFields), func(name string) bool { return name == "" })
	if !slices.Equal(kept, slices.DeleteFunc(schema.ListNames(fields), func(name string) bool { return !slices.Contains(kept, name) })) {
		p.applied = append(p.applied, "the columns are reordered")
	}
	oldCount, hasSameName := len(p.oldSettings.Content.Columns), func(a, b messages.ColumnRule) bool { return a.Name == b.Name }
	count := min(len(p.desired.Settings.Content.Columns), oldCount)
	switch {
	case !p.desired.hasPositionalSource() || oldCount == 0:
	case !p.selects || !slices.EqualFunc(p.rules[:count], oldRules[:count], hasSameName):
		p.needRebuild = append(p.needRebuild, "columns are matched by position, and the names in columns have changed (rename changes only a name)")
	case len(p.desired.Settings.Content.Columns) > oldCount && len(p.omitted) > 0:
		p.needSources = append(p.needSources, "ingested files had more fields than columns listed")
	}
}

func (d *DesiredSettings) hasPositionalSource() bool {
	return slices.ContainsFunc(d.ReadOptions, func(options config.ReadOptions) bool { return options.NoHeader })
}

// checkFilter reports the columns of where that now mean other values, so that it would keep other rows.
func (p *columnPlanner) checkFilter(oldRules []messages.ColumnRule) {
	expression, err := filter.Parse(p.oldSettings.Content.Where)
	if err != nil {
		return // There is none.
	}
	for _, name := range expression.Columns {
		old, rule := findRule(oldRules, name), findRule(p.rules, name)
		index := p.stored.Names().Find(cmp.Or(old.Rename, old.Name))
		oldType, _ := schema.ParseType(old.Type) // It is String without a declared type.
		newType, _ := schema.ParseType(rule.Type)
		if index >= 0 {
			oldType = p.stored.Column(index).Type
		}
		isSameColumn := schema.AreSimilar(old.Name, rule.Name) || containsSimilar(rule.Aliases, old.Name)
		gainsValues := slices.ContainsFunc(listSourceNames(&rule), func(name string) bool {
			return !containsSimilar(listSourceNames(&old), name) && (p.stored.Names().Find(name) >= 0 || containsSimilar(p.omitted, name))
		})
		if !isSameColumn || gainsValues || !reflect.DeepEqual(old.Default, rule.Default) || rule.Type != "" && !oldType.WidensTo(newType) {
			p.needSources = append(p.needSources, fmt.Sprintf("where tests the column %q, which has changed", name))
		}
	}
}

// findRule returns the rule that a filter means by name, or one that only names the column.
func findRule(rules []messages.ColumnRule, name string) messages.ColumnRule {
	index := slices.IndexFunc(rules, func(rule messages.ColumnRule) bool { return schema.AreSimilar(getTableName(&rule), name) })
	if index < 0 {
		index = slices.IndexFunc(rules, func(rule messages.ColumnRule) bool { return containsSimilar(listSourceNames(&rule), name) })
	}
	if index < 0 {
		return messages.ColumnRule{Name: name}
	}
	return rules[index]
}
