package avro

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/millrace-io/millrace/internal/schema"
)

// nodeKind identifies the binary encoding of a value.
type nodeKind uint8

const (
	nullKind nodeKind = iota
	booleanKind
	longKind
	floatKind
	doubleKind
	bytesKind
	stringKind
	fixedKind
	enumKind
	recordKind
	arrayKind
	mapKind
	unionKind
)

var nodeKinds = map[string]nodeKind{
	"null": nullKind, "boolean": booleanKind, "int": longKind, "long": longKind, "float": floatKind, "double": doubleKind, "bytes": bytesKind,
	"string": stringKind, "fixed": fixedKind, "enum": enumKind, "record": recordKind, "error": recordKind, "array": arrayKind, "map": mapKind,
}

// node is a schema with its references resolved.
type node struct {
	kind      nodeKind
	avroType  string
	size      int      // of a fixed value
	isDecimal bool     // true also if columnType is not a Decimal
	scale     int      // of a decimal
	names     []string // of fields or symbols
	children  []*node
	// minValue and maxValue are the range of an integer.
	minValue, maxValue int64
	hasSeveralTypes    bool // of a union, not counting null

	columnType schema.Type // the type of a column with such values
	// columns has the node of each child of a nested columnType.
	columns []*node
	// depth and expandedBytes measure a nested columnType.
	depth, expandedBytes int
	isIncomplete         bool // of a record, while its fields are parsed
}

// schemaParser reads only what decoding needs. Unlike the library's parser, it accepts a record
// without a name and an invalid default, which some writers produce.
type schemaParser struct {
	namedTypes map[string]*node
	// remainingBytes bounds the column types, which references to named types can make
	// exponentially larger than the schema.
	remainingBytes int
}

func parseSchema(text string, maxTypeBytes int) (*node, error) {
	var definition any
	if err := json.Unmarshal([]byte(text), &definition); err != nil {
		return nil, err
	}
	parser := schemaParser{namedTypes: map[string]*node{}, remainingBytes: maxTypeBytes}
	return parser.parseType(definition, "", nil)
}

// parseType parses a type. field is the record field that it belongs to, or nil.
func (p *schemaParser) parseType(definition any, namespace string, field object) (*node, error) {
	switch definition := definition.(type) {
	case string:
		return p.parseObject(object{"type": definition}, namespace, field)
	case []any:
		return p.parseUnion(definition, namespace, field)
	case object:
		if _, isName := definition["type"].(string); isName {
			return p.parseObject(definition, namespace, field)
		}
		return p.parseType(definition["type"], namespace, field)
	}
	return nil, errors.New("a type is not a string, an array or an object")
}

func (p *schemaParser) parseUnion(definitions []any, namespace string, field object) (*node, error) {
	n := &node{kind: unionKind, avroType: "union"}
	var valueBranches []*node
	for _, definition := range definitions {
		branch, err := p.parseType(definition, namespace, field)
		if err != nil {
			return nil, err
		}
		if branch.kind == unionKind {
			return nil, errors.New("a union contains a union")
		}
		if n.children = append(n.children, branch); branch.kind != nullKind {
			valueBranches, field = append(valueBranches, branch), nil
		}
	}
	switch len(valueBranches) {
	case 0:
		n.columnType = nullNode.columnType
	case 1:
		n.columnType, n.depth, n.expandedBytes = valueBranches[0].columnType, valueBranches[0].depth, valueBranches[0].expandedBytes
	default:
		n.columnType, n.hasSeveralTypes = jsonType, true
	}
	return n, nil
}

func (p *schemaParser) parseObject(definition object, namespace string, field object) (n *node, err error) {
	avroType := getString(definition, "type")
	kind, isBuiltIn := nodeKinds[avroType]
	if !isBuiltIn {
		return p.resolveReference(avroType, namespace)
	}
	n = &node{kind: kind, avroType: avroType}
	if kind == recordKind || kind == enumKind || kind == fixedKind {
		namespace = p.registerName(n, definition, namespace)
	}
	switch kind {
	case recordKind:
		return n, p.parseRecord(n, definition, namespace)
	case arrayKind, mapKind:
		return n, p.parseCollection(n, definition, namespace)
	case enumKind:
		symbols, _ := definition["symbols"].([]any)
		for _, symbol := range symbols {
			text, isString := symbol.(string)
			if !isString {
				return nil, errors.New("an enum symbol is not a string")
			}
			n.names = append(n.names, text)
		}
		return n, nil
	case fixedKind:
		if n.size = getCount(definition, "size", -1); n.size < 0 {
			return nil, errors.New("a fixed type has no valid size")
		}
	}
	n.setScalarType(definition, field)
	return n, nil
}

// registerName defines a named type, and returns its namespace.
func (p *schemaParser) registerName(n *node, definition object, namespace string) string {
	name := getString(definition, "name")
	if explicit, found := definition["namespace"].(string); found {
		namespace = explicit
	}
	if !strings.Contains(name, ".") {
		name = namespace + "." + name
	}
	p.namedTypes[name] = n
	return name[:strings.LastIndex(name, ".")]
}

func (p *schemaParser) resolveReference(name, namespace string) (*node, error) {
	for _, fullName := range []string{namespace + "." + name, name, "." + name} {
		if n := p.namedTypes[fullName]; n != nil {
			if n.isIncomplete {
				n.columnType = jsonType // The record is recursive.
			}
			return n, nil
		}
	}
	return nil, fmt.Errorf("the type %q is not defined", name)
}

func (p *schemaParser) parseRecord(n *node, definition object, namespace string) error {
	fields, found := definition["fields"].([]any)
	if !found {
		return errors.New("a record has no array of fields")
	}
	n.isIncomplete = true
	for _, item := range fields {
		field, _ := item.(object)
		fieldType := field["type"]
		if name, _ := fieldType.(string); nodeKinds[name] >= fixedKind {
			fieldType = field // Some writers put the attributes of a complex type on its field.
		}
		child, err := p.parseType(fieldType, namespace, field)
		if err != nil {
			return err
		}
		name, isRenamed := field[nameProperty].(string)
		if !isRenamed {
			name = getString(field, "name")
		}
		n.names, n.children = append(n.names, name), append(n.children, child)
	}
	n.isIncomplete = false
	distinctNames := slices.Compact(slices.Sorted(slices.Values(n.names)))
	if n.columnType == jsonType || len(fields) == 0 || len(distinctNames) < len(fields) {
		n.columnType = jsonType
		return nil
	}
	return p.setNestedType(n, schema.Struct, n.children)
}

func (p *schemaParser) parseCollection(n *node, definition object, namespace string) error {
	attribute := "items"
	if n.kind == mapKind {
		attribute = "values"
	}
	item, err := p.parseType(definition[attribute], namespace, nil)
	if err != nil {
		return err
	}
	n.children = []*node{item}
	switch {
	case n.kind == mapKind:
		return p.setNestedType(n, schema.Map, []*node{{kind: stringKind}, item})
	case definition[typeProperty] == mapAnnotation && item.columnType.Kind == schema.Struct && len(item.columns) == 2:
		return p.setNestedType(n, schema.Map, item.columns)
	}
	return p.setNestedType(n, schema.List, n.children)
}

func (p *schemaParser) setNestedType(n *node, kind schema.Kind, columns []*node) error {
	const fieldBytes = 128
	fields := make([]schema.Field, len(columns))
	for i, column := range columns {
		if fields[i].Type = column.columnType; kind == schema.Struct {
			fields[i].Name = n.names[i]
		}
		n.depth = max(n.depth, column.depth+1)
		n.expandedBytes += fieldBytes + len(fields[i].Name) + column.expandedBytes
	}
	if n.depth > schema.MaxDepth+1 { // The root record adds a level.
		return fmt.Errorf("a type is nested deeper than the limit of %d levels", schema.MaxDepth)
	}
	if p.remainingBytes -= n.expandedBytes; p.remainingBytes < 0 {
		return fmt.Errorf("its types expand to over the limit of %d MiB", maxTypeBytes>>20)
	}
	switch n.columns = columns; kind {
	case schema.Struct:
		n.columnType = schema.NewStruct(fields)
	case schema.Map:
		n.columnType = schema.NewMap(fields[0].Type, fields[1].Type)
	default:
		n.columnType = schema.NewList(fields[0].Type)
	}
	return nil
}

func getString(definition object, key string) string {
	text, _ := definition[key].(string)
	return text
}

// getCount returns a non-negative integer attribute: fallback if it is absent, and -1 if it is invalid.
func getCount(definition object, key string, fallback int) int {
	if definition[key] == nil {
		return fallback
	}
	number, isNumber := definition[key].(float64)
	if !isNumber || number < 0 || number > math.MaxInt32 || number != math.Trunc(number) {
		return -1
	}
	return int(number)
}
