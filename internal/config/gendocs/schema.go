package main

import (
	"encoding/json"
	"reflect"

	"github.com/millrace-io/millrace/internal/config"
)

type object = map[string]any

func ref(name string) object { return object{"$ref": "#/definitions/" + name} }

func anyOf(choices ...any) object { return object{"anyOf": choices} }

func oneOrList(item object) object { return anyOf(item, object{"type": "array", "items": item}) }

func renderSchema() (string, error) {
	schema := buildGroupSchema(reflect.TypeFor[config.Config]())
	schema["$schema"] = "http://json-schema.org/draft-07/schema#"
	schema["title"] = "Millrace pipeline"

	namedColumn := buildGroupSchema(reflect.TypeFor[config.Column]())
	delete(namedColumn, "required")
	byName := object{"type": "object", "additionalProperties": anyOf(ref("text"), namedColumn)}
	oneByName := object{"allOf": []any{ref("columnsByName")}, "maxProperties": 1}
	schema["definitions"] = object{
		// An editor's YAML parser reads 007 as a number; Millrace keeps the text.
		"text":          object{"type": []string{"string", "number", "boolean", "null"}},
		"variable":      object{"type": "string", "pattern": `\$\{`},
		"source":        anyOf(object{"type": "string"}, buildGroupSchema(reflect.TypeFor[config.Source]())),
		"columnsByName": byName,
		"columns": anyOf(ref("text"), ref("columnsByName"),
			object{"type": "array", "items": anyOf(ref("text"), buildGroupSchema(reflect.TypeFor[config.Column]()), oneByName)}),
	}
	text, err := json.MarshalIndent(schema, "", "  ")
	return string(text) + "\n", err
}

func buildGroupSchema(group reflect.Type) object {
	properties := object{}
	schema := object{"type": "object", "additionalProperties": false, "properties": properties}
	var required []string
	for _, setting := range config.ListSettings(group) {
		value := buildValueSchema(setting)
		value["description"] = setting.Help
		properties[setting.Key] = value
		if setting.Required {
			required = append(required, setting.Key)
		}
	}
	if required != nil {
		schema["required"] = required
	}
	return schema
}

func buildValueSchema(setting config.Setting) object {
	switch setting.Type {
	case reflect.TypeFor[[]config.Source]():
		return oneOrList(ref("source"))
	case reflect.TypeFor[config.Output](), reflect.TypeFor[config.Broker]():
		return anyOf(object{"type": "string"}, buildGroupSchema(setting.Type))
	case reflect.TypeFor[map[string]string]():
		return object{"type": "object", "additionalProperties": ref("text")}
	}
	switch kind := setting.ValueKind(); {
	case setting.Choices != nil:
		return anyOf(object{"enum": setting.Choices}, ref("variable"))
	case setting.Pattern != "":
		return anyOf(object{"type": "string", "pattern": setting.Pattern}, ref("variable"))
	case kind == "bool":
		return anyOf(object{"type": "boolean"}, object{"enum": []any{"yes", "no", "on", "off", 0, 1}}, ref("variable"))
	case kind == "number":
		return anyOf(object{"type": "integer", "minimum": 0}, ref("variable"))
	case kind == "list":
		return oneOrList(ref("text"))
	case kind == "mapping":
		return buildGroupSchema(setting.Type)
	case kind == "columns":
		return anyOf(ref("columns")) // Draft 7 ignores a description that is a sibling of $ref.
	default:
		return anyOf(ref("text"))
	}
}
