package schema

import (
	"runtime"
	"slices"
	"sync"
	"weak"
)

// children are the fields of a nested type. They are interned, which keeps Type comparable.
type children struct {
	fields []Field
	text   string // of the whole type
}

var (
	internedMu sync.Mutex
	interned   = map[string]weak.Pointer[children]{}
)

// NewList returns the type of lists of element.
func NewList(element Type) Type { return newNested(List, []Field{{Name: "element", Type: element}}) }

// NewMap returns the type of maps from key to value.
func NewMap(key, value Type) Type {
	return newNested(Map, []Field{{Name: "key", Type: key}, {Name: "value", Type: value}})
}

// NewStruct returns the type with fields, which must not be empty and must have distinct names.
func NewStruct(fields []Field) Type { return newNested(Struct, slices.Clone(fields)) }

func newNested(kind Kind, fields []Field) Type {
	text := formatNested(kind, fields)
	internedMu.Lock()
	defer internedMu.Unlock()
	shared := interned[text].Value()
	if shared == nil {
		shared = &children{fields: slices.Clip(fields), text: text}
		interned[text] = weak.Make(shared)
		runtime.AddCleanup(shared, removeInterned, text)
	}
	return Type{Kind: kind, children: shared}
}

func removeInterned(text string) {
	internedMu.Lock()
	defer internedMu.Unlock()
	if interned[text].Value() == nil {
		delete(interned, text)
	}
}

// Children returns a list's element, a map's key and value, or a struct's fields, and
// nil for any other type. The caller must not modify them.
func (t Type) Children() []Field {
	if t.children == nil {
		return nil
	}
	return t.children.fields
}

// MapLeaves returns t with each type that is not nested replaced by convert's result.
func (t Type) MapLeaves(convert func(Type) Type) Type {
	if !t.IsNested() {
		return convert(t)
	}
	fields := slices.Clone(t.Children())
	for i := range fields {
		fields[i].Type = fields[i].Type.MapLeaves(convert)
	}
	return newNested(t.Kind, fields)
}
