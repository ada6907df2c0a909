package config

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// decoder decodes a document into a Config and collects the errors.
type decoder struct {
	origins    map[string]*node // the node that supplied each key's value
	failedKeys map[string]bool
	lineErrors []lineError
}

// recordError records the first error for key, at the line of its value or, if it has no
// value, of the nearest parent.
func (d *decoder) recordError(key string, err error) {
	parentKey := key
	for d.origins[parentKey] == nil {
		parentKey = parentKey[:max(0, strings.LastIndexAny(parentKey, ".["))]
	}
	if !d.failedKeys[key] && !d.failedKeys[parentKey] {
		d.failedKeys[key] = true
		d.lineErrors = append(d.lineErrors, lineError{d.origins[parentKey].line, fmt.Errorf("%s: %w", key, err)})
	}
}

// recordValueError is like recordError, for errors that quote the value. It redacts a
// value that came from an environment variable.
func (d *decoder) recordValueError(key string, err error) {
	if origin := d.origins[key]; origin != nil && strings.Contains(origin.text, "${") {
		value, _ := expandVariables(origin.text)
		if quoted := fmt.Sprintf("%q", value); strings.Contains(err.Error(), quoted) {
			err = errors.New(strings.ReplaceAll(err.Error(), quoted, "the value of "+origin.text))
		} else if value != "" {
			err = fmt.Errorf("the value of %s is not valid here", origin.text)
		}
	}
	d.recordError(key, err)
}

func (d *decoder) decodeGroup(prefix string, input *node, group reflect.Value) {
	d.origins[prefix] = input
	settings := ListSettings(group.Type())
	for _, entry := range input.entries {
		index := slices.IndexFunc(settings, func(s Setting) bool { return s.Key == entry.key })
		if index < 0 {
			d.failedKeys[prefix] = true // This may be a misspelled required key; do not report both.
			d.lineErrors = append(d.lineErrors, lineError{entry.line, newUnknownKeyError(prefix, entry, settings)})
			continue
		}
		if setting := settings[index]; entry.value.kind != emptyNode && (!entry.value.isNull || setting.Verbatim) {
			d.decodeValue(joinKey(prefix, entry.key), setting, entry.value, setting.getWritableField(group))
		}
	}
}

func (d *decoder) decodeValue(key string, setting Setting, input *node, field reflect.Value) {
	d.origins[key] = input
	switch target := field.Addr().Interface().(type) {
	case *Columns:
		d.decodeColumns(key, setting, input, target)
	case *[]Source:
		for _, item := range input.asList() {
			var source Source
			d.decodeGroupOrLocation(joinIndex(key, len(*target)), item, &source, &source.Path)
			*target = append(*target, source)
		}
	case *Output:
		d.decodeGroupOrLocation(key, input, target, &target.Path)
	case *Broker:
		d.decodeGroupOrLocation(key, input, target, &target.URL)
	case *[]string:
		setting.Split = setting.Split && input.kind == scalarNode
		for _, item := range input.asList() {
			d.decodeScalar(key, setting, item, field)
		}
	case *map[string]string:
		if d.expectKind(key, input, mappingNode) {
			*target = map[string]string{}
			for _, entry := range input.entries {
				(*target)[entry.key] = d.decodeString(key, entry.value)
			}
		}
	default:
		if field.Kind() != reflect.Struct {
			d.decodeScalar(key, setting, input, field)
		} else if d.expectKind(key, input, mappingNode) {
			d.decodeGroup(key, input, field)
		}
	}
}

// decodeGroupOrLocation decodes a group of settings that may be abbreviated to its
// location.
func (d *decoder) decodeGroupOrLocation(key string, input *node, group any, location *string) {
	if input.kind == mappingNode {
		d.decodeGroup(key, input, reflect.ValueOf(group).Elem())
	} else {
		*location = d.decodeString(key, input)
	}
}

func (d *decoder) decodeColumns(key string, setting Setting, input *node, columns *Columns) {
	if input.kind == mappingNode {
		for _, entry := range input.entries {
			*columns = append(*columns, d.decodeNamedColumn(joinIndex(key, len(*columns)), entry))
		}
		return
	}
	for _, item := range input.asList() {
		elementKey := joinIndex(key, len(*columns))
		switch {
		case item.kind != mappingNode:
			d.decodeScalar(key, setting, item, reflect.ValueOf(columns).Elem())
		case len(item.entries) == 1 && item.entries[0].key != "name":
			*columns = append(*columns, d.decodeNamedColumn(elementKey, item.entries[0]))
		default:
			var column Column
			d.decodeGroup(elementKey, item, reflect.ValueOf(&column).Elem())
			*columns = append(*columns, column)
		}
	}
}

// decodeNamedColumn decodes "name:", "name: type" or "name: {settings}".
func (d *decoder) decodeNamedColumn(key string, entry mappingEntry) Column {
	column := Column{Name: entry.key}
	d.origins[key] = entry.value
	switch {
	case entry.value.kind == mappingNode:
		d.decodeGroup(key, entry.value, reflect.ValueOf(&column).Elem())
	case entry.value.kind != emptyNode && !entry.value.isNull:
		column.Type = d.decodeString(joinKey(key, "type"), entry.value)
	}
	return column
}

func (d *decoder) decodeScalar(key string, setting Setting, input *node, field reflect.Value) {
	if text := d.decodeString(key, input); !d.failedKeys[key] {
		if err := setting.parseInto(field, text); err != nil {
			d.recordValueError(key, err)
		}
	}
}

// decodeString returns a scalar's text, with variables expanded.
func (d *decoder) decodeString(key string, input *node) string {
	if !d.expectKind(key, input, scalarNode) {
		return ""
	}
	text, err := expandVariables(input.text)
	if err != nil {
		d.recordError(key, err)
	}
	return text
}

func (d *decoder) expectKind(key string, input *node, kind nodeKind) bool {
	d.origins[key] = input
	if input.kind != kind {
		names := [...]string{emptyNode: "nothing", scalarNode: "a single value", sequenceNode: "a list", mappingNode: "a mapping"}
		d.recordError(key, fmt.Errorf("expected %s, found %s", names[kind], names[input.kind]))
	}
	return input.kind == kind
}

// asList returns a sequence's items, or any other node as a list of one.
func (n *node) asList() []*node {
	if n.kind == sequenceNode {
		return n.items
	}
	return []*node{n}
}
