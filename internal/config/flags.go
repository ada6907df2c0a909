package config

import (
	"reflect"
	"slices"
)

// Flag is a setting on the command line. It is a pflag.Value.
type Flag struct {
	Setting
	parsed reflect.Value // a Config in which only this setting is set
}

// Flags are settings on the command line, which override a pipeline file's.
type Flags []*Flag

// NewFlags returns a Flag for each setting that has one.
func NewFlags() Flags {
	return newGroupFlags(reflect.TypeFor[Config](), nil)
}

func newGroupFlags(group reflect.Type, index []int) Flags {
	var flags Flags
	for _, setting := range ListSettings(group) {
		setting.fieldIndex = slices.Concat(index, setting.fieldIndex)
		switch {
		case setting.Flag == "":
		case setting.Type.Kind() == reflect.Struct:
			flags = append(flags, newGroupFlags(setting.Type, setting.fieldIndex)...)
		default:
			flags = append(flags, &Flag{Setting: setting})
		}
	}
	return flags
}

// Apply copies the flags that were given into c. A list replaces c's list.
func (flags Flags) Apply(c *Config) {
	for _, flag := range flags {
		if flag.parsed.IsValid() {
			reflect.ValueOf(c).Elem().FieldByIndex(flag.fieldIndex).Set(flag.parsed.FieldByIndex(flag.fieldIndex))
		}
	}
}

// Set parses one occurrence of the flag. For a list, each occurrence appends.
func (f *Flag) Set(text string) error {
	if !f.parsed.IsValid() {
		f.parsed = reflect.ValueOf(new(Config)).Elem()
	}
	field := f.getWritableField(f.parsed)
	if err := f.parseInto(field, text); err != nil {
		return err
	}
	return f.validate(field)
}

// Type names the value in the help text.
func (f *Flag) Type() string {
	if f.ValueKind() == "list" && !f.Split {
		return "text"
	}
	return f.ValueKind()
}

// String returns the default for the help text. It is empty, because Help states the
// default.
func (f *Flag) String() string { return "" }
