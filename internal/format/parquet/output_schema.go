package parquet

import (
	"fmt"
	"slices"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	meta "github.com/parquet-go/parquet-go/format"

	"github.com/millrace-io/millrace/internal/schema"
)

// outputLeaf is a primitive column that Output writes.
type outputLeaf struct {
	columnType
	path      []string
	maxLevels levels
}

// outputSchema is the Parquet form of a list of fields. Lists and maps have the standard three
// levels, and everything but a map's keys is optional.
type outputSchema struct {
	fields   []schema.Field
	elements []meta.SchemaElement
	leaves   []outputLeaf
	// The leaves of field i are leaves[firstLeaves[i]:firstLeaves[i+1]].
	firstLeaves []int
}

func newOutputSchema(fields []schema.Field) (*outputSchema, error) {
	s := &outputSchema{fields: fields, firstLeaves: []int{0}}
	s.elements = []meta.SchemaElement{{Name: "schema", NumChildren: thrift.New(int32(len(fields)))}}
	for _, field := range fields {
		s.addField(field, meta.Optional, nil, levels{})
		s.firstLeaves = append(s.firstLeaves, len(s.leaves))
	}
	for _, leaf := range s.leaves {
		if leaf.maxLevels.definition > maxDefinitionLevel {
			return nil, fmt.Errorf("column %q is nested too deeply for Parquet: it needs over %d definition levels", leaf.path[0], maxDefinitionLevel)
		}
	}
	return s, nil
}

func (s *outputSchema) addField(field schema.Field, repetition meta.FieldRepetitionType, path []string, pathLevels levels) {
	path = append(slices.Clip(path), field.Name)
	pathLevels.definition += int32(boolToBit(repetition == meta.Optional))
	element, children := newSchemaElement(field), field.Type.Children()
	element.RepetitionType.Set(repetition)
	s.elements = append(s.elements, element)
	if !field.Type.IsNested() {
		s.leaves = append(s.leaves, outputLeaf{newColumnType(field.Type), path, pathLevels})
		return
	}
	if name, isRepeated := repeatedGroupNames[field.Type.Kind]; isRepeated {
		s.elements = append(s.elements, meta.SchemaElement{Name: name, RepetitionType: thrift.New(meta.Repeated), NumChildren: thrift.New(int32(len(children)))})
		path, pathLevels = append(path, name), levels{pathLevels.definition + 1, pathLevels.repetition + 1}
	}
	for i, child := range children {
		if field.Type.Kind == schema.Map && i == 0 {
			s.addField(child, meta.Required, path, pathLevels)
		} else {
			s.addField(child, meta.Optional, path, pathLevels)
		}
	}
}

var (
	repeatedGroupNames = map[schema.Kind]string{schema.List: "list", schema.Map: "key_value"}
	timeUnits          = map[schema.Unit]meta.TimeUnit{schema.Millis: millis, schema.Micros: micros, schema.Nanos: {Value: &meta.NanoSeconds{}}}
)

// newSchemaElement sets both the logical type and, for old readers, the converted type.
func newSchemaElement(field schema.Field) meta.SchemaElement {
	dataType, element := newColumnType(field.Type), meta.SchemaElement{Name: field.Name}
	switch {
	case dataType.Kind == schema.Struct:
		element.NumChildren.Set(int32(len(dataType.Children())))
	case dataType.IsNested():
		element.NumChildren.Set(1)
	case dataType.physical == meta.FixedLenByteArray:
		element.TypeLength.Set(int32(dataType.getByteLength()))
		fallthrough
	default:
		element.Type.Set(dataType.physical)
	}
	if dataType.Kind == schema.Decimal {
		element.Scale.Set(int32(dataType.Scale))
		element.Precision.Set(int32(dataType.Precision))
	}
	logical, converted := getAnnotations(field.Type)
	if element.LogicalType.Value = logical; converted != noConvertedType {
		element.ConvertedType.Set(converted)
	}
	return element
}

const noConvertedType deprecated.ConvertedType = -1

func getAnnotations(dataType schema.Type) (meta.LogicalTypeValue, deprecated.ConvertedType) {
	switch dataType.Kind {
	case schema.String, schema.JSON:
		return &meta.StringType{}, deprecated.UTF8
	case schema.Int:
		logical := meta.IntType{BitWidth: int8(dataType.BitWidth()), IsSigned: !dataType.Unsigned}
		if converted, found := convertedIntTypes[logical]; found {
			return &logical, converted
		}
	case schema.Date:
		return &meta.DateType{}, deprecated.Date
	case schema.Timestamp:
		converted := [...]deprecated.ConvertedType{
			schema.Millis: deprecated.TimestampMillis, schema.Micros: deprecated.TimestampMicros, schema.Nanos: noConvertedType,
		}
		return &meta.TimestampType{IsAdjustedToUTC: !dataType.Naive, Unit: timeUnits[dataType.Unit]}, converted[dataType.Unit]
	case schema.Time: // The converted types mean a time in UTC.
		return &meta.TimeType{Unit: timeUnits[dataType.Unit]}, noConvertedType
	case schema.Decimal:
		return &meta.DecimalType{Scale: int32(dataType.Scale), Precision: int32(dataType.Precision)}, deprecated.Decimal
	case schema.UUID:
		return &meta.UUIDType{}, noConvertedType
	case schema.Null:
		return &meta.NullType{}, noConvertedType
	case schema.List:
		return &meta.ListType{}, deprecated.List
	case schema.Map:
		return &meta.MapType{}, deprecated.Map
	}
	return nil, noConvertedType
}

// convertedIntTypes omits int32 and int64, which need no annotation.
var convertedIntTypes = map[meta.IntType]deprecated.ConvertedType{
	{BitWidth: 8, IsSigned: true}: deprecated.Int8, {BitWidth: 16, IsSigned: true}: deprecated.Int16,
	{BitWidth: 8}: deprecated.Uint8, {BitWidth: 16}: deprecated.Uint16, {BitWidth: 32}: deprecated.Uint32, {BitWidth: 64}: deprecated.Uint64,
}
