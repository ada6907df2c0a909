package config

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/millrace-io/millrace/internal/suggest"
)

// newUnknownKeyError describes a key that is not among settings, and suggests a
// correction.
func newUnknownKeyError(prefix string, entry mappingEntry, settings []Setting) error {
	suffix := ""
	if prefix != "" {
		suffix = " in " + prefix
	}
	if entry.value.kind == emptyNode && prefix != "" {
		// In {password: a,b} or {password:ab} such a key is part of a secret.
		return fmt.Errorf("an unknown key without a value%s; put a space after each colon, and quote values that contain commas", suffix)
	}
	var keys []string
	for _, setting := range settings {
		keys = append(keys, setting.Key)
	}
	advice := "the keys are listed in docs/configuration.md"
	if nearest := suggest.FindNearest(entry.key, keys); nearest != "" {
		advice = fmt.Sprintf("did you mean %q?", nearest)
	}
	if location := findKeyLocation(entry.key, "", reflect.TypeFor[Config]()); location != "" {
		advice = "it belongs " + location
	}
	return fmt.Errorf("unknown key %q%s; %s", entry.key, suffix, advice)
}

// findKeyLocation describes where key is valid, in group or below it, or returns "".
func findKeyLocation(key, prefix string, group reflect.Type) string {
	var locations []string
	for _, setting := range ListSettings(group) {
		elementType := setting.Type
		if elementType.Kind() == reflect.Slice {
			elementType = elementType.Elem()
		}
		switch {
		case setting.Key == key && prefix == "":
			return "at the top level"
		case setting.Key == key:
			return "under " + prefix
		case elementType.Kind() == reflect.Struct:
			if location := findKeyLocation(key, joinKey(prefix, setting.Key), elementType); location != "" {
				locations = append(locations, location)
			}
		}
	}
	return strings.Join(locations, " or ")
}
