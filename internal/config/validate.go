package config

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// Validate reports, as one Error, every setting whose value is out of range.
// It does not require sources or an output, because not every command does.
func (c *Config) Validate() error {
	var errs []error
	for _, keyErr := range c.collectErrors() {
		errs = append(errs, fmt.Errorf("%s: %w", keyErr.key, keyErr.err))
	}
	return joinErrors(errs)
}

func joinErrors(errs []error) error {
	if len(errs) == 0 {
		return nil
	}
	return &Error{errors.Join(errs...)}
}

// keyError is a validation error for a key, which is a path such as sources[0].name.
type keyError struct {
	key string
	err error
}

func (c *Config) collectErrors() []keyError {
	errs := validateGroup("", reflect.ValueOf(*c))
	seenNames := map[string]bool{}
	for i, source := range c.Sources {
		if source.Name != "" && seenNames[source.Name] {
			errs = append(errs, keyError{joinKey(joinIndex("sources", i), "name"), fmt.Errorf("another source is named %q too", source.Name)})
		}
		seenNames[source.Name] = true
	}
	return errs
}

func validateGroup(prefix string, group reflect.Value) []keyError {
	var errs []keyError
	for _, setting := range ListSettings(group.Type()) {
		key, value := joinKey(prefix, setting.Key), reflect.Indirect(group.FieldByIndex(setting.fieldIndex))
		switch {
		case value.Kind() == reflect.Struct:
			errs = append(errs, validateGroup(key, value)...)
		case value.Kind() == reflect.Slice && value.Type().Elem().Kind() == reflect.Struct:
			for i := range value.Len() {
				errs = append(errs, validateGroup(joinIndex(key, i), value.Index(i))...)
			}
		default:
			if err := setting.validate(value); err != nil {
				errs = append(errs, keyError{key, err})
			}
		}
	}
	if column, ok := reflect.TypeAssert[Column](group); ok {
		if err := validateType(column.Type); err != nil {
			errs = append(errs, keyError{joinKey(prefix, "type"), err})
		}
	}
	return errs
}

// validate checks a value that is neither a mapping nor a list of mappings.
func (s Setting) validate(value reflect.Value) error {
	switch {
	case !value.IsValid():
	case value.IsZero():
		if s.Required {
			return errors.New("must not be empty")
		}
	case value.CanInt() && value.Int() < 0:
		return fmt.Errorf("%v is negative", value.Int())
	case s.Choices != nil && !slices.Contains(s.Choices, value.String()):
		return fmt.Errorf("%q is not one of %s", value.String(), strings.Join(s.Choices, ", "))
	case s.Pattern != "" && !regexp.MustCompile(s.Pattern).MatchString(value.String()):
		return fmt.Errorf("%q does not match %s", value.String(), s.Pattern)
	case !s.Verbatim:
		if list, ok := reflect.TypeAssert[[]string](value); ok && slices.Contains(list, "") {
			return errors.New("an item is empty")
		}
	}
	return nil
}

func joinKey(prefix, key string) string {
	if prefix == "" {
		return key
	}
	return prefix + "." + key
}

func joinIndex(list string, index int) string { return fmt.Sprintf("%s[%d]", list, index) }
