package schema

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// MaxDepth limits the nesting of a type.
const MaxDepth = 128

// maxFixedLength limits the n of binary(n) to the size of a record.
const maxFixedLength = 16 << 20

var namedTypes = []struct {
	names []string // the first is canonical
	Type
}{
	{[]string{"string", "text", "str", "varchar"}, Type{Kind: String}},
	{[]string{"json"}, Type{Kind: JSON}},
	{[]string{"binary"}, Type{Kind: Binary}},
	{[]string{"int", "integer", "int64", "bigint", "long"}, Type{Kind: Int}},
	{[]string{"int8", "tinyint"}, Type{Kind: Int, Bits: 8}},
	{[]string{"int16", "smallint"}, Type{Kind: Int, Bits: 16}},
	{[]string{"int32"}, Type{Kind: Int, Bits: 32}},
	{[]string{"uint8"}, Type{Kind: Int, Bits: 8, Unsigned: true}},
	{[]string{"uint16"}, Type{Kind: Int, Bits: 16, Unsigned: true}},
	{[]string{"uint32"}, Type{Kind: Int, Bits: 32, Unsigned: true}},
	{[]string{"uint64"}, Uint64},
	{[]string{"float", "double", "float64"}, Type{Kind: Float}},
	{[]string{"float32"}, Type{Kind: Float, Bits: 32}},
	{[]string{"bool", "boolean"}, Type{Kind: Bool}},
	{[]string{"date"}, Type{Kind: Date}},
	{[]string{"timestamp", "datetime", "timestamp_us"}, Type{Kind: Timestamp}},
	{[]string{"timestamp_ms"}, Type{Kind: Timestamp, Unit: Millis}},
	{[]string{"timestamp_ns"}, Type{Kind: Timestamp, Unit: Nanos}},
	{[]string{"timestamp_ntz", "timestamp_ntz_us"}, Type{Kind: Timestamp, Naive: true}},
	{[]string{"timestamp_ntz_ms"}, Type{Kind: Timestamp, Unit: Millis, Naive: true}},
	{[]string{"timestamp_ntz_ns"}, Type{Kind: Timestamp, Unit: Nanos, Naive: true}},
	{[]string{"time", "time_us"}, Type{Kind: Time}},
	{[]string{"time_ms"}, Type{Kind: Time, Unit: Millis}},
	{[]string{"time_ns"}, Type{Kind: Time, Unit: Nanos}},
	{[]string{"duration", "duration_us"}, Type{Kind: Duration}},
	{[]string{"duration_s"}, Type{Kind: Duration, Unit: Seconds}},
	{[]string{"duration_ms"}, Type{Kind: Duration, Unit: Millis}},
	{[]string{"duration_ns"}, Type{Kind: Duration, Unit: Nanos}},
	{[]string{"uuid"}, Type{Kind: UUID}},
	{[]string{"null"}, Type{Kind: Null}},
}

// String is the inverse of ParseType.
func (t Type) String() string {
	switch {
	case t.IsNested():
		return t.children.text
	case t.Kind == Decimal:
		return fmt.Sprintf("decimal(%d,%d)", t.Precision, t.Scale)
	}
	for _, named := range namedTypes {
		if named.Type == t {
			return named.names[0]
		}
	}
	return fmt.Sprintf("binary(%d)", t.Length)
}

func formatNested(kind Kind, fields []Field) string {
	items := make([]string, len(fields))
	for i, field := range fields {
		if items[i] = field.Type.String(); kind == Struct {
			items[i] = QuoteName(field.Name) + ":" + items[i]
		}
	}
	return map[Kind]string{List: "list<", Struct: "struct<", Map: "map<"}[kind] + strings.Join(items, ",") + ">"
}

// QuoteName returns name as it is written in a list of columns or of struct fields.
func QuoteName(name string) string {
	if name != "" && name == strings.TrimSpace(name) && !strings.ContainsAny(name, `,:<>"`) {
		return name
	}
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}

// ParseType parses a type, such as "int", "decimal(10,2)" or "list<struct<a:int>>".
func ParseType(text string) (Type, error) {
	parsed, rest, err := CutType(text)
	if err == nil && rest != "" {
		err = newUnknownTypeError(text)
	}
	return parsed, err
}

// CutType parses the type at the start of text, and returns what follows it.
func CutType(text string) (parsed Type, rest string, err error) {
	p := typeParser{rest: text}
	parsed, err = p.parseType(0)
	return parsed, strings.TrimSpace(p.rest), err
}

func newUnknownTypeError(text string) error {
	return fmt.Errorf("unknown type %q: use string, int, float, decimal(p,s), bool, date, timestamp, json, list<T>, struct<name:T> or map<K,V>", strings.TrimSpace(text))
}

var (
	scalarPattern    = regexp.MustCompile(`^[^,<>(]*(\([^)]*\)?)?`)
	fieldNamePattern = regexp.MustCompile(`^\s*(?:"((?:[^"]|"")*)"|([^,:<>"]+?))\s*:`)
)

type typeParser struct{ rest string }

// consume skips token, if it is next.
func (p *typeParser) consume(token string) (found bool) {
	p.rest, found = strings.CutPrefix(strings.TrimSpace(p.rest), token)
	return found
}

func (p *typeParser) parseType(depth int) (Type, error) {
	text := scalarPattern.FindString(p.rest)
	p.rest = p.rest[len(text):]
	name := strings.ToLower(strings.Join(strings.Fields(text), ""))
	if !p.consume("<") {
		return parseScalar(name, text)
	}
	if depth == MaxDepth {
		return Type{}, fmt.Errorf("the type is nested deeper than the limit of %d", MaxDepth)
	}
	fields, err := p.parseChildren(name == "struct", depth+1)
	switch {
	case err != nil:
		return Type{}, err
	case name == "struct":
		return NewStruct(fields), nil
	case (name == "list" || name == "array") && len(fields) == 1:
		return NewList(fields[0].Type), nil
	case name == "map" && len(fields) == 2:
		return NewMap(fields[0].Type, fields[1].Type), nil
	}
	return Type{}, newUnknownTypeError(text + "<" + strings.Repeat("T,", len(fields)-1) + "T>")
}

func (p *typeParser) parseChildren(named bool, depth int) (fields []Field, err error) {
	names := map[string]bool{}
	for more := true; more; more = p.consume(",") {
		var field Field
		if named {
			match := fieldNamePattern.FindStringSubmatch(p.rest)
			if match == nil {
				return nil, errors.New("a struct field has no name: write it like struct<lat:float,lon:float>")
			}
			field.Name = strings.ReplaceAll(match[1], `""`, `"`) + match[2]
			if p.rest = p.rest[len(match[0]):]; names[field.Name] {
				return nil, fmt.Errorf("the struct has the field %q twice", field.Name)
			}
			names[field.Name] = true
		}
		if field.Type, err = p.parseType(depth); err != nil {
			return nil, err
		}
		fields = append(fields, field)
	}
	if !p.consume(">") {
		return nil, errors.New("a nested type lacks its closing >; inside [...] or {...}, put quotes around a value that contains a comma")
	}
	return fields, nil
}

func parseScalar(name, text string) (Type, error) {
	for _, named := range namedTypes {
		if slices.Contains(named.names, name) {
			return named.Type, nil
		}
	}
	if strings.Contains(name, "(") && !strings.Contains(name, ")") {
		return Type{}, fmt.Errorf("type %q is truncated; inside [...] or {...}, put quotes around a value that contains a comma", strings.TrimSpace(text))
	}
	fixed := Type{Kind: Binary}
	if _, err := fmt.Sscanf(name, "binary(%d)", &fixed.Length); err == nil && fixed.Length > 0 && fixed.Length <= maxFixedLength {
		return fixed, nil
	}
	decimal := Type{Kind: Decimal}
	if _, err := fmt.Sscanf(name, "decimal(%d,%d)", &decimal.Precision, &decimal.Scale); err != nil || decimal.String() != name {
		return Type{}, newUnknownTypeError(text)
	}
	if decimal.Precision < 1 || decimal.Precision > MaxDecimal || decimal.Scale > decimal.Precision {
		return Type{}, fmt.Errorf("type %q: a decimal has 1 to %d digits, and no more than that after the point", text, MaxDecimal)
	}
	return decimal, nil
}
