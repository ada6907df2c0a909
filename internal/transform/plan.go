// Package transform processes rows between a decoder and an encoder: it selects, renames
// and casts columns, fills nulls, filters rows and adds lineage.
package transform

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform/cast"
	"github.com/millrace-io/millrace/internal/transform/filter"
	"github.com/millrace-io/millrace/pkg/messages"
)

// lineageFields are the columns that config.TransformConfig.Lineage adds.
var lineageFields = []schema.Field{
	{Name: "_source_file"},
	{Name: "_source_modified", Type: schema.Type{Kind: schema.Timestamp}},
	{Name: "_source_line", Type: schema.Type{Kind: schema.Int}},
}

// Plan is a validated config.TransformConfig. It is safe for concurrent use.
type Plan struct {
	rules         []*columnRule
	selectedCount int // rules[:selectedCount] come from the columns setting
	inferTypes    bool
	lineage       bool
	where         *filter.Expression
	// sourceNames has a target for each name that a rule looks for in files.
	sourceNames   schema.NameIndex
	rulesByTarget []*columnRule
}

// columnRule is the user's configuration of one column.
type columnRule struct {
	config.Column
	setting string       // "columns" or "types"
	field   schema.Field // in the table
	zone    *time.Location
	// sourceNames are the names to look for, in order of preference.
	sourceNames []string
}

// Compile validates transformConfig. Its errors name the invalid setting.
func Compile(transformConfig config.TransformConfig) (*Plan, error) {
	p := &Plan{inferTypes: transformConfig.InferTypes, lineage: transformConfig.Lineage}
	for _, column := range transformConfig.Columns {
		p.rules = append(p.rules, &columnRule{Column: column, setting: "columns"})
	}
	for _, field := range lineageFields {
		if transformConfig.Lineage && len(p.rules) > 0 && p.findRule(field.Name) == nil {
			p.rules = append(p.rules, &columnRule{Name: field.Name, setting: "columns"})
		}
	}
	p.selectedCount = len(p.rules)
	for _, column := range transformConfig.Types {
		if err := p.addType(column); err != nil {
			return nil, fmt.Errorf("types: column %q %w", column.Name, err)
		}
	}
	names := map[string]bool{}
	for _, r := range p.rules {
		if err := r.validate(transformConfig.Lineage); err != nil {
			return nil, fmt.Errorf("%s: column %q: %w", r.setting, r.Name, err)
		}
		if names[schema.NormalizeName(r.field.Name)] {
			return nil, fmt.Errorf("%s: %q is there twice (letter case is ignored): remove or rename one", r.setting, r.field.Name)
		}
		names[schema.NormalizeName(r.field.Name)] = true
		p.indexSourceNames(r)
	}
	if strings.TrimSpace(transformConfig.Where) != "" {
		var err error
		if p.where, err = filter.Parse(transformConfig.Where); err != nil {
			return nil, fmt.Errorf("where: %w", err)
		}
	}
	return p, nil
}

// findRule finds a rule by its table name, or else by its source name or an alias.
func (p *Plan) findRule(name string) *columnRule {
	if r := p.findBestRule(name, func(r *columnRule) []string { return []string{r.tableName()} }); r != nil {
		return r
	}
	return p.findRuleBySourceName(name)
}

func (p *Plan) findRuleBySourceName(name string) *columnRule {
	return p.findBestRule(name, func(r *columnRule) []string { return append([]string{r.Name}, r.Aliases...) })
}

// findBestRule prefers a rule that lists exactly name to one that has it in another letter case.
func (p *Plan) findBestRule(name string, listNames func(*columnRule) []string) (found *columnRule) {
	key := schema.NormalizeName(name)
	for _, r := range p.rules {
		names := listNames(r)
		if slices.Contains(names, name) {
			return r
		}
		if found == nil && slices.ContainsFunc(names, func(other string) bool { return schema.NormalizeName(other) == key }) {
			found = r
		}
	}
	return found
}

// addType adds an entry of types, merging it with the same column's entry in columns.
func (p *Plan) addType(column config.Column) error {
	r := p.findRule(column.Name)
	if r == nil || r.setting == "types" {
		p.rules = append(p.rules, &columnRule{Column: column, setting: "types"})
		return nil
	}
	for kept, added := range map[*string]string{&r.Type: column.Type, &r.Rename: column.Rename, &r.Layout: column.Layout, &r.Timezone: column.Timezone} {
		if *kept == "" {
			*kept = added
		} else if added != "" && added != *kept {
			return fmt.Errorf("has %q here and %q in columns: keep one", added, *kept)
		}
	}
	if r.Default == nil {
		r.Default = column.Default
	} else if column.Default != nil && *column.Default != *r.Default {
		return errors.New("has another default in columns: keep one")
	}
	r.Aliases = slices.Concat(r.Aliases, column.Aliases)
	r.Optional = r.Optional || column.Optional
	return nil
}

// indexSourceNames lets the names of r that differ only in letter case share a target.
func (p *Plan) indexSourceNames(r *columnRule) {
	names := append([]string{r.Name}, r.Aliases...)
	if r.setting == "types" && r.Rename != "" && p.findRuleBySourceName(r.Rename) == nil {
		names = append(names, r.Rename)
	}
	targets := map[string]int{}
	for _, name := range names {
		name = schema.CleanName(name)
		r.sourceNames = append(r.sourceNames, name)
		if p.sourceNames.FindExact(name) >= 0 {
			continue
		}
		target, found := targets[schema.NormalizeName(name)]
		if !found {
			target, p.rulesByTarget = len(p.rulesByTarget), append(p.rulesByTarget, r)
			targets[schema.NormalizeName(name)] = target
		}
		p.sourceNames.Add(target, name)
	}
}

func (r *columnRule) isRequired() bool { return !r.Optional && r.Default == nil }

func (r *columnRule) tableName() string {
	if r.Rename != "" {
		return schema.CleanName(r.Rename)
	}
	return schema.CleanName(r.Name)
}

func (r *columnRule) validate(lineage bool) (err error) {
	if r.field.Name = r.tableName(); r.field.Name == "" || strings.TrimSpace(r.Name) == "" {
		return errors.New("the name is empty: write columns like a,b:int")
	}
	if index, found := schema.IndexByKey(lineageFields)[schema.NormalizeName(r.Name)]; found && lineage {
		r.field.Type = lineageFields[index].Type
	}
	if r.Type != "" {
		if r.field.Type, err = schema.ParseType(r.Type); err != nil {
			return err
		}
	}
	if kind := r.field.Type.Kind; (r.Layout != "" || r.Timezone != "") && kind != schema.Date && kind != schema.Timestamp {
		return errors.New("a layout or a timezone needs type: date or type: timestamp")
	}
	if r.Layout, err = cast.CheckLayout(r.Layout); err != nil {
		return fmt.Errorf("layout: %w", err)
	}
	if r.zone, err = cast.ParseZone(r.Timezone); err != nil {
		return fmt.Errorf("timezone: %w", err)
	}
	if r.Default != nil {
		_, err = parseDefault(*r.Default, r.field.Type, cast.Syntax{Zone: r.zone, Layout: r.Layout})
	}
	return err
}

// parseDefault parses a default value. It comes from the pipeline file, so the source's
// number and date options do not apply to it.
func parseDefault(text string, columnType schema.Type, syntax cast.Syntax) (*batch.Column, error) {
	value, _ := cast.New(schema.Type{}, columnType, cast.Syntax{Zone: syntax.Zone, Layout: syntax.Layout}).Convert(cast.NewTextColumn(text))
	if value.IsNull(0) {
		return nil, fmt.Errorf("the default %q is not of type %s: write it like 12, 1.5, true or 2024-01-31", text, columnType)
	}
	return &value, nil
}

// Declared returns the table's columns, including lineage columns, if the columns
// setting selects them, and nil otherwise. Columns without a type are text.
func (p *Plan) Declared() []schema.Field {
	var fields []schema.Field
	for _, r := range p.rules[:p.selectedCount] {
		fields = append(fields, r.field)
	}
	return fields
}

// CheckReadOptions validates the options that control value parsing.
func CheckReadOptions(options *config.ReadOptions) error {
	_, err := newSyntax(options)
	return err
}

func newSyntax(options *config.ReadOptions) (syntax cast.Syntax, err error) {
	syntax = cast.Syntax{DecimalComma: options.DecimalComma, Thousands: options.Thousands, DateOrder: options.DateOrder}
	switch {
	case options.Thousands == '.' && !options.DecimalComma:
		return syntax, errors.New("thousands: a point cannot also be the decimal mark: add --decimal-comma")
	case options.Thousands == ',' && options.DecimalComma:
		return syntax, errors.New("thousands: a comma cannot also be the decimal mark: use --thousands . or leave out --decimal-comma")
	case strings.ContainsRune("0123456789+-eE", rune(options.Thousands)):
		return syntax, fmt.Errorf("thousands: %q is part of a number: use a comma, a point, an apostrophe or space", rune(options.Thousands))
	case !slices.Contains([]string{"", "dmy", "mdy", "ymd"}, options.DateOrder):
		return syntax, fmt.Errorf("date_order: %q is unknown: use dmy, mdy or ymd", options.DateOrder)
	}
	if syntax.Zone, err = cast.ParseZone(options.Timezone); err != nil {
		return syntax, fmt.Errorf("timezone: %w", err)
	}
	if syntax.Layout, err = cast.CheckLayout(options.TimestampLayout); err != nil {
		return syntax, fmt.Errorf("timestamp_layout: %w", err)
	}
	return syntax, nil
}

// ListRules returns the entries of columns, with lineage, and then the others of types.
func (p *Plan) ListRules() (rules []messages.ColumnRule) {
	for _, r := range p.rules {
		rules = append(rules, messages.ColumnRule(r.Column))
	}
	return rules
}

// ListLineageNames returns the names of the columns that lineage adds.
func ListLineageNames() []string { return schema.ListNames(lineageFields) }
