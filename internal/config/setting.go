package config

import (
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

//go:generate go run ./gendocs ../../docs

// Setting is the metadata that a field's tags declare.
type Setting struct {
	Key, Help string
	// Flag is the long flag, or empty if there is none; Short is its letter.
	Flag, Short string
	Choices     []string
	Pattern     string
	Required    bool
	// Split is true if a single value is a comma-separated list.
	Split bool
	// Verbatim is true if YAML's null and ~ are literal text for this setting.
	Verbatim bool
	// Type is the field's type, or its element type if the field is a pointer.
	Type reflect.Type

	fieldIndex []int
}

// ListSettings lists the settings of a struct, with those of the structs that it embeds.
func ListSettings(group reflect.Type) []Setting {
	var settings []Setting
	for _, field := range reflect.VisibleFields(group) {
		if field.Anonymous {
			continue
		}
		tag := field.Tag
		s := Setting{Help: tag.Get("help"), Pattern: tag.Get("pattern"), Type: field.Type, fieldIndex: field.Index}
		s.Key, _, _ = strings.Cut(tag.Get("json"), ",")
		switch flag := tag.Get("flag"); flag {
		case "-":
		case "":
			s.Flag = strings.ReplaceAll(s.Key, "_", "-")
		default:
			s.Flag, s.Short, _ = strings.Cut(flag, ",")
		}
		if choices, found := tag.Lookup("oneof"); found {
			s.Choices = strings.Split(choices, ",")
		}
		_, s.Required = tag.Lookup("required")
		_, s.Split = tag.Lookup("split")
		_, s.Verbatim = tag.Lookup("verbatim")
		if s.Type.Kind() == reflect.Pointer {
			s.Type = s.Type.Elem()
		}
		settings = append(settings, s)
	}
	return settings
}

// IsEmbedded reports whether the setting comes from a struct that its group embeds.
func (s Setting) IsEmbedded() bool { return len(s.fieldIndex) > 1 }

// ValueKind returns the kind of value that the setting accepts, such as "size" or "list".
func (s Setting) ValueKind() string {
	switch s.Type {
	case reflect.TypeFor[Size](), reflect.TypeFor[Duration](), reflect.TypeFor[Char](), reflect.TypeFor[Columns]():
		return strings.ToLower(s.Type.Name())
	}
	switch s.Type.Kind() {
	case reflect.Bool:
		return "bool"
	case reflect.Int:
		return "number"
	case reflect.Slice:
		return "list"
	case reflect.Struct, reflect.Map:
		return "mapping"
	default:
		return "text"
	}
}

// getWritableField returns the setting's field in group. It allocates and dereferences a
// pointer field.
func (s Setting) getWritableField(group reflect.Value) reflect.Value {
	field := group.FieldByIndex(s.fieldIndex)
	if field.Kind() != reflect.Pointer {
		return field
	}
	if field.IsNil() {
		field.Set(reflect.New(s.Type))
	}
	return field.Elem()
}

// parseInto parses text into field. If field is a list, it appends.
func (s Setting) parseInto(field reflect.Value, text string) (err error) {
	switch target := field.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		return target.UnmarshalText([]byte(text))
	case *Columns:
		columns, err := ParseColumns(text)
		*target = append(*target, columns...)
		return err
	case *[]string:
		if !s.Split {
			*target = append(*target, text)
			return nil
		}
		for item := range strings.SplitSeq(text, ",") {
			*target = append(*target, strings.TrimSpace(item))
		}
	case *string:
		*target = text
	case *int:
		if *target, err = strconv.Atoi(text); err != nil {
			return fmt.Errorf("%q is not an integer", text)
		}
	case *bool:
		word := strings.ToLower(text)
		*target = slices.Contains([]string{"true", "yes", "on", "1"}, word)
		if !*target && !slices.Contains([]string{"false", "no", "off", "0"}, word) {
			return fmt.Errorf("%q is not true or false", text)
		}
	default:
		return fmt.Errorf("expected a %s, not a single value", s.ValueKind())
	}
	return nil
}
