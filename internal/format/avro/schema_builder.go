package avro

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/twmb/avro"

	"github.com/millrace-io/millrace/internal/schema"
)

// Properties for names and types that Avro cannot express.
const (
	nameProperty = "millrace.name"
	typeProperty = "millrace.type"
	// mapAnnotation is the typeProperty of an array of key and value records.
	mapAnnotation = "map"
)

type object = map[string]any

// scalarMapping is an Avro type that holds the values of a scalar type.
type scalarMapping struct {
	avroType, logicalType string
	// annotated is true if only typeProperty identifies the scalar type.
	annotated bool
}

// scalarMappings is indexed by the names of types. It omits those with parameters.
var scalarMappings = map[string]scalarMapping{
	"null":             {avroType: "null"},
	"string":           {avroType: "string"},
	"binary":           {avroType: "bytes"},
	"bool":             {avroType: "boolean"},
	"int":              {avroType: "long"},
	"int32":            {avroType: "int"},
	"float":            {avroType: "double"},
	"float32":          {avroType: "float"},
	"uuid":             {avroType: "string", logicalType: "uuid"},
	"date":             {avroType: "int", logicalType: "date"},
	"time_ms":          {avroType: "int", logicalType: "time-millis"},
	"time":             {avroType: "long", logicalType: "time-micros"},
	"timestamp_ms":     {avroType: "long", logicalType: "timestamp-millis"},
	"timestamp":        {avroType: "long", logicalType: "timestamp-micros"},
	"timestamp_ns":     {avroType: "long", logicalType: "timestamp-nanos"},
	"timestamp_ntz_ms": {avroType: "long", logicalType: "local-timestamp-millis"},
	"timestamp_ntz":    {avroType: "long", logicalType: "local-timestamp-micros"},
	"timestamp_ntz_ns": {avroType: "long", logicalType: "local-timestamp-nanos"},
	"json":             {avroType: "string", annotated: true},
	"int8":             {avroType: "int", annotated: true},
	"int16":            {avroType: "int", annotated: true},
	"uint8":            {avroType: "int", annotated: true},
	"uint16":           {avroType: "int", annotated: true},
	"uint32":           {avroType: "long", annotated: true},
	"uint64":           {avroType: "bytes", logicalType: "decimal", annotated: true},
	"time_ns":          {avroType: "long", annotated: true},
	"duration_s":       {avroType: "long", annotated: true},
	"duration_ms":      {avroType: "long", annotated: true},
	"duration":         {avroType: "long", annotated: true},
	"duration_ns":      {avroType: "long", annotated: true},
}

const uint64Digits = 20

// buildSchema must keep its result for existing types, because concatenate compares it with
// the schemas of stored parts.
func buildSchema(fields []schema.Field) (*avro.Schema, error) {
	text, err := json.Marshal(new(schemaBuilder).buildRecord("Row", fields))
	if err != nil {
		return nil, err
	}
	return avro.Parse(string(text))
}

type schemaBuilder struct{ nameCount int }

// generateName returns a unique name for a named type.
func (b *schemaBuilder) generateName(prefix string) string {
	b.nameCount++
	return fmt.Sprint(prefix, b.nameCount)
}

func (b *schemaBuilder) buildRecord(recordName string, fields []schema.Field) object {
	avroFields := make([]object, len(fields))
	for i, name := range sanitizeNames(fields) {
		fieldType := fields[i].Type
		avroFields[i] = object{"name": name, "default": nil}
		if name != fields[i].Name {
			avroFields[i][nameProperty] = fields[i].Name
		}
		if fieldType.Kind == schema.JSON {
			avroFields[i][typeProperty], fieldType = fieldType.String(), schema.Type{}
		}
		avroFields[i]["type"] = b.buildNullable(fieldType)
	}
	return object{"type": "record", "name": recordName, "fields": avroFields}
}

func (b *schemaBuilder) buildNullable(dataType schema.Type) any {
	if dataType.Kind == schema.Null {
		return "null"
	}
	return []any{"null", b.buildType(dataType)}
}

func (b *schemaBuilder) buildType(dataType schema.Type) any {
	children := dataType.Children()
	switch {
	case dataType.Kind == schema.Struct:
		return b.buildRecord(b.generateName("Struct"), children)
	case dataType.Kind == schema.List:
		return object{"type": "array", "items": b.buildNullable(children[0].Type)}
	case dataType.Kind == schema.Map && children[0].Type.Kind == schema.String:
		return object{"type": "map", "values": b.buildNullable(children[1].Type)}
	case dataType.Kind == schema.Map:
		entry := object{"type": "record", "name": b.generateName("Entry"), "fields": []object{
			{"name": "key", "type": b.buildType(children[0].Type)},
			{"name": "value", "type": b.buildNullable(children[1].Type)},
		}}
		return object{"type": "array", "items": entry, typeProperty: mapAnnotation}
	case dataType.Kind == schema.Decimal:
		return object{"type": "bytes", "logicalType": "decimal", "precision": dataType.Precision, "scale": dataType.Scale}
	case dataType.Length > 0:
		return object{"type": "fixed", "name": b.generateName("Fixed"), "size": dataType.Length}
	}
	return buildScalar(dataType)
}

func buildScalar(dataType schema.Type) any {
	mapping := scalarMappings[dataType.String()]
	definition := object{"type": mapping.avroType}
	if mapping.logicalType != "" {
		definition["logicalType"] = mapping.logicalType
	}
	if mapping.annotated {
		definition[typeProperty] = dataType.String()
	}
	if dataType == schema.Uint64 {
		definition["precision"], definition["scale"] = uint64Digits, 0
	}
	if len(definition) == 1 {
		return mapping.avroType
	}
	return definition
}

var (
	validName         = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	invalidCharacters = regexp.MustCompile(`[^A-Za-z0-9_]+`)
)

// sanitizeNames keeps valid Avro names. For the others it generates valid names that are unique
// in any letter case.
func sanitizeNames(fields []schema.Field) []string {
	names, lastSuffixes := make([]string, len(fields)), map[string]int{}
	for i, field := range fields {
		if validName.MatchString(field.Name) {
			names[i], lastSuffixes[strings.ToLower(field.Name)] = field.Name, 1
		}
	}
	for i, field := range fields {
		if names[i] != "" {
			continue
		}
		base := strings.Trim(invalidCharacters.ReplaceAllString(field.Name, "_"), "_")
		if base == "" {
			base = fmt.Sprintf("column_%d", i+1)
		} else if !validName.MatchString(base) {
			base = "_" + base
		}
		key := strings.ToLower(base)
		for names[i] = base; lastSuffixes[strings.ToLower(names[i])] > 0; {
			lastSuffixes[key]++
			names[i] = fmt.Sprintf("%s_%d", base, lastSuffixes[key])
		}
		lastSuffixes[strings.ToLower(names[i])] = 1
	}
	return names
}
