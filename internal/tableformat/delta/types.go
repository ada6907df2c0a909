package delta

import (
	"slices"

	"github.com/millrace-io/millrace/internal/schema"
)

// getStoredType returns the nearest type that Delta has and that holds every value exactly.
func getStoredType(fieldType schema.Type) schema.Type {
	switch children := fieldType.Children(); fieldType.Kind {
	case schema.List:
		return schema.NewList(getStoredType(children[0].Type))
	case schema.Map:
		return schema.NewMap(getStoredType(children[0].Type), getStoredType(children[1].Type))
	case schema.Struct:
		return schema.NewStruct(getStoredFields(children))
	case schema.JSON, schema.Time, schema.Duration, schema.UUID, schema.Null:
		return schema.Type{Kind: schema.String}
	case schema.Binary:
		return schema.Type{Kind: schema.Binary}
	case schema.Timestamp:
		if fieldType.Unit == schema.Nanos {
			return schema.Type{Kind: schema.String}
		}
		fieldType.Unit = schema.Micros
	case schema.Int:
		if fieldType == schema.Uint64 {
			return schema.Type{Kind: schema.Decimal, Precision: 20}
		}
		if fieldType.Unsigned {
			return schema.Type{Kind: schema.Int, Bits: 2 * fieldType.Bits % 64}
		}
	}
	return fieldType
}

// getStoredFields also adds a suffix to a name that differs from an earlier one only in letter
// case, which Delta forbids. Appending a field renames no other.
func getStoredFields(fields []schema.Field) []schema.Field {
	stored, usedNames := slices.Clone(fields), make(map[string]bool, len(fields))
	isTaken := func(name string) bool { return usedNames[schema.NormalizeName(name)] }
	for i, field := range fields {
		if isTaken(field.Name) {
			stored[i].Name = schema.AddSuffix(field.Name, isTaken)
		}
		usedNames[schema.NormalizeName(stored[i].Name)] = true
		stored[i].Type = getStoredType(field.Type)
	}
	return stored
}

// The nested types of Delta's schema serialization format.
type (
	structType struct {
		Type   string        `json:"type"`
		Fields []structField `json:"fields"`
	}
	structField struct {
		Name     string   `json:"name"`
		Type     any      `json:"type"`
		Nullable bool     `json:"nullable"`
		Metadata struct{} `json:"metadata"`
	}
	arrayType struct {
		Type         string `json:"type"`
		ElementType  any    `json:"elementType"`
		ContainsNull bool   `json:"containsNull"`
	}
	mapType struct {
		Type              string `json:"type"`
		KeyType           any    `json:"keyType"`
		ValueType         any    `json:"valueType"`
		ValueContainsNull bool   `json:"valueContainsNull"`
	}
)

// deltaTypeNames has the stored scalar types whose names differ in Delta.
var deltaTypeNames = map[string]string{
	"int8": "byte", "int16": "short", "int32": "integer", "int": "long", "float32": "float", "float": "double", "bool": "boolean",
}

// describeType returns the value whose JSON is storedType in a Delta schema.
func describeType(storedType schema.Type) any {
	switch children := storedType.Children(); storedType.Kind {
	case schema.List:
		return arrayType{"array", describeType(children[0].Type), true}
	case schema.Map:
		return mapType{"map", describeType(children[0].Type), describeType(children[1].Type), true}
	case schema.Struct:
		return describeStruct(children)
	}
	if name, found := deltaTypeNames[storedType.String()]; found {
		return name
	}
	return storedType.String()
}

func describeStruct(storedFields []schema.Field) structType {
	described := structType{"struct", make([]structField, len(storedFields))}
	for i, field := range storedFields {
		described.Fields[i] = structField{Name: field.Name, Type: describeType(field.Type), Nullable: true}
	}
	return described
}
