package parquet

import (
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	meta "github.com/parquet-go/parquet-go/format"

	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
)

const (
	// maxNameBytes limits a column or field name.
	maxNameBytes = 1 << 20
	// maxElementDepth allows for the two groups of each list and map.
	maxElementDepth = 2 * schema.MaxDepth
	// maxDefinitionLevel lets a byte hold a level.
	maxDefinitionLevel = math.MaxUint8
)

// leaf is a primitive column of the file.
type leaf struct {
	leafType
	columnName string // of the top-level field
	depth      int    // the number of groups above it
	levels            // of a value that is present
}

// levels counts the optional or repeated fields (definition) and the repeated fields (repetition)
// on a path.
type levels struct{ definition, repetition int32 }

type nodeKind uint8

const (
	scalarNode nodeKind = iota
	structNode
	listNode
	mapNode
)

// node is a value in a file's schema.
type node struct {
	name string
	kind nodeKind
	// repeated distinguishes a repeated field from a group that is annotated as a list.
	repeated bool
	// definitionLevel is the lowest level at which the value is not null.
	definitionLevel int32
	// itemLevels has the definition level of a non-empty list or map, and the repetition level of its
	// subsequent items.
	itemLevels levels
	// children are a struct's fields, a list's item, or a map's key and value.
	children []*node
	// The node's leaves are schema.leaves[firstLeaf:endLeaf].
	firstLeaf, endLeaf int
}

// fileSchema describes a file's columns, as top-level fields and as leaves.
type fileSchema struct {
	fields []schema.Field
	nodes  []*node // one per field
	leaves []leaf
	notes  []string

	// The state while parsing.
	unparsed     []meta.SchemaElement
	columnName   string
	path         []string
	jsonPaths    [][]string
	maxLeafCount int
	// remainingNameBytes limits the names of nested fields, which the type of each ancestor repeats.
	remainingNameBytes int
}

func parseSchema(footer *footer, limits readLimits) (*fileSchema, error) {
	s := &fileSchema{
		unparsed: footer.schemaElements[1:], jsonPaths: parseJSONPaths(footer.keyValues),
		maxLeafCount: limits.leafCount, remainingNameBytes: limits.record,
	}
	var namer schema.Namer
	for position := range int(footer.schemaElements[0].NumChildren.V) {
		if len(s.unparsed) > 0 {
			s.columnName = namer.Name(s.unparsed[0].Name, position)
		}
		column, err := s.parseField(levels{}, 0)
		if err != nil {
			return nil, err
		}
		s.fields, s.nodes = append(s.fields, schema.Field{Name: s.columnName}), append(s.nodes, column)
	}
	if len(s.unparsed) > 0 {
		return nil, newCorruptionError("the schema has more columns than it declares")
	}
	if err := s.markDurations(findValue(footer.keyValues, arrowSchemaKey)); err != nil {
		return nil, err
	}
	return s, s.setFieldTypes()
}

// setFieldTypes derives the types of the fields from those of the leaves.
func (s *fileSchema) setFieldTypes() (err error) {
	for i, column := range s.nodes {
		if s.fields[i].Type, err = s.buildType(column, 0); err != nil {
			return fmt.Errorf("column %q %w", s.fields[i].Name, err)
		}
	}
	return nil
}

func (s *fileSchema) buildType(n *node, depth int) (_ schema.Type, err error) {
	if depth > schema.MaxDepth {
		return schema.Type{}, errTooDeep
	}
	if n.kind == scalarNode {
		return s.leaves[n.firstLeaf].Type, nil
	}
	fields, names := make([]schema.Field, len(n.children)), map[string]bool{}
	for i, child := range n.children {
		if n.kind == structNode && names[child.name] {
			return schema.Type{}, fmt.Errorf("has a struct with two fields named %q", child.name)
		}
		fields[i].Name, names[child.name] = child.name, true
		if fields[i].Type, err = s.buildType(child, depth+1); err != nil {
			return schema.Type{}, err
		}
	}
	switch n.kind {
	case listNode:
		return schema.NewList(fields[0].Type), nil
	case mapNode:
		return schema.NewMap(fields[0].Type, fields[1].Type), nil
	default:
		return schema.NewStruct(fields), nil
	}
}

var errTooDeep = fmt.Errorf("is nested deeper than the limit of %d types or %d definition levels", schema.MaxDepth, maxDefinitionLevel)

// parseField reads the next element and all below it. A repeated one is a list.
func (s *fileSchema) parseField(pathLevels levels, depth int) (*node, error) {
	switch {
	case len(s.unparsed) == 0:
		return nil, newCorruptionError("the schema has fewer columns than it declares")
	case depth > maxElementDepth:
		return nil, fmt.Errorf("column %q %w", s.columnName, errTooDeep)
	case depth*len(s.unparsed[0].Name) > s.remainingNameBytes:
		return nil, fmt.Errorf("the names of nested fields, multiplied by their depths, are over the limit of %d MiB", format.MaxRecordBytes>>20)
	case len(s.leaves) == s.maxLeafCount:
		return nil, fmt.Errorf("the file has more than the limit of %d columns, counting nested fields", s.maxLeafCount)
	case len(s.unparsed[0].Name) > maxNameBytes:
		return nil, fmt.Errorf("a column name is over the limit of %d MiB", maxNameBytes>>20)
	case !utf8.ValidString(s.unparsed[0].Name):
		return nil, newCorruptionError("the column name %q is not valid UTF-8", s.unparsed[0].Name)
	}
	element := &s.unparsed[0]
	s.unparsed, s.path = s.unparsed[1:], append(s.path[:depth], element.Name)
	s.remainingNameBytes -= depth * len(element.Name)
	if element.RepetitionType.V != meta.Repeated {
		pathLevels.definition += int32(boolToBit(element.RepetitionType.V == meta.Optional))
		return s.parseValue(element, pathLevels, depth)
	}
	items := levels{pathLevels.definition + 1, pathLevels.repetition + 1}
	item, err := s.parseValue(element, items, depth)
	if err != nil {
		return nil, err
	}
	return &node{
		name: element.Name, kind: listNode, repeated: true, definitionLevel: pathLevels.definition, itemLevels: items,
		children: []*node{item}, firstLeaf: item.firstLeaf, endLeaf: item.endLeaf,
	}, nil
}

func (s *fileSchema) parseValue(element *meta.SchemaElement, pathLevels levels, depth int) (*node, error) {
	value := &node{name: element.Name, definitionLevel: pathLevels.definition, firstLeaf: len(s.leaves), endLeaf: len(s.leaves) + 1}
	if element.NumChildren.V <= 0 {
		return value, s.addLeaf(element, pathLevels, depth)
	}
	for range element.NumChildren.V {
		child, err := s.parseField(pathLevels, depth+1)
		if err != nil {
			return nil, err
		}
		value.children = append(value.children, child)
	}
	value.kind, value.endLeaf = structNode, len(s.leaves)
	repeats := len(value.children) == 1 && value.children[0].repeated
	switch getLogicalType(element).(type) {
	case *meta.ListType:
		if repeats {
			value.convertToList()
		}
	case *meta.MapType:
		if repeats {
			value.convertToMap()
		}
	case *meta.VariantType:
		s.notes = append(s.notes, fmt.Sprintf("column %q holds variants, which are kept in their binary form", s.columnName))
	}
	return value, nil
}

func (s *fileSchema) addLeaf(element *meta.SchemaElement, pathLevels levels, depth int) error {
	if pathLevels.definition > maxDefinitionLevel {
		return fmt.Errorf("column %q %w", s.columnName, errTooDeep)
	}
	stored, err := parseLeafType(element)
	if _, isJSON := slices.BinarySearchFunc(s.jsonPaths, s.path, slices.Compare); isJSON && stored.Kind == schema.String && stored.conversion == noConversion {
		stored.Kind = schema.JSON
	}
	s.leaves = append(s.leaves, leaf{stored, s.columnName, depth, pathLevels})
	return err
}

// convertToList removes the wrapper groups around a list's items, following the specification's
// rules for two-level and three-level lists.
func (n *node) convertToList() {
	repeated := n.children[0]
	n.kind, n.itemLevels, n.children = listNode, repeated.itemLevels, repeated.children
	item := n.children[0]
	if item.kind == structNode && len(item.children) == 1 && !item.children[0].repeated &&
		item.name != "array" && item.name != n.name+"_tuple" {
		n.children = item.children
	}
}

// convertToMap converts n to a map, or to a list of keys if it has no values.
func (n *node) convertToMap() {
	repeated := n.children[0]
	n.kind, n.itemLevels, n.children = listNode, repeated.itemLevels, repeated.children
	if entry := n.children[0]; entry.kind == structNode && len(entry.children) == 1 {
		n.children = entry.children
	} else if entry.kind == structNode && len(entry.children) == 2 {
		n.kind, n.children = mapNode, entry.children
	}
}
