package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"
)

// EffectiveSources returns the sources, with each unset Selection and ReadOptions field
// and an unset Cleanup inherited from the pipeline.
func (c *Config) EffectiveSources() []Source {
	sources := slices.Clone(c.Sources)
	for i := range sources {
		inheritDefaults(&sources[i].Selection, c.Selection)
		inheritDefaults(&sources[i].ReadOptions, c.ReadOptions)
		sources[i].Cleanup = cmp.Or(sources[i].Cleanup, c.Cleanup)
	}
	return sources
}

func inheritDefaults[T any](settings *T, defaults T) {
	fallback := reflect.ValueOf(defaults)
	for field, value := range reflect.ValueOf(settings).Elem().Fields() {
		if value.IsZero() {
			value.Set(fallback.FieldByIndex(field.Index))
		}
	}
}

// Fingerprint returns a short hash of settings.
func Fingerprint(settings ...any) string {
	text, _ := json.Marshal(settings) // Settings are plain data.
	return strconv.FormatUint(xxh3.Hash(text), 36)
}

// Difference is a setting whose value has changed.
type Difference struct{ Key, Old, New string }

func (d Difference) String() string {
	return fmt.Sprintf("%s was %s and is now %s", d.Key, d.Old, d.New)
}

// Diff compares two structs of settings, key by key.
func Diff[T any](oldSettings, newSettings T) []Difference {
	before, after := toSettingsMap(oldSettings), toSettingsMap(newSettings)
	all := maps.Clone(before)
	maps.Copy(all, after)
	var differences []Difference
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if !reflect.DeepEqual(before[key], after[key]) {
			differences = append(differences, Difference{key, formatValue(before[key]), formatValue(after[key])})
		}
	}
	return differences
}

func toSettingsMap(settings any) map[string]any {
	values := map[string]any{}
	text, _ := json.Marshal(settings)
	_ = json.Unmarshal(text, &values)
	return values
}

func formatValue(value any) string {
	switch value := value.(type) {
	case nil:
		return "not set"
	case string:
		return "'" + value + "'"
	case []any:
		items := make([]string, len(value))
		for i, item := range value {
			items[i] = formatListItem(item)
		}
		return formatValue(strings.Join(items, ","))
	default:
		text, _ := json.Marshal(value)
		return string(text)
	}
}

// formatListItem formats a list item. A column is formatted in flag syntax, with its other
// keys in parentheses.
func formatListItem(item any) string {
	column, _ := item.(map[string]any)
	text, isColumn := column["name"].(string)
	if !isColumn {
		return fmt.Sprint(item)
	}
	if typeName, typed := column["type"].(string); typed {
		text += ":" + typeName
	}
	for _, key := range slices.Sorted(maps.Keys(column)) {
		if key != "name" && key != "type" {
			text += fmt.Sprintf(" (%s: %v)", key, column[key])
		}
	}
	return text
}
