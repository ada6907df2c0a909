package cast

import (
	"bytes"
	"encoding/json/jsontext"
	"slices"
	"time"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform/jsonsplit"
)

// maxNewFields limits the fields that one column of text adds to a struct. An object with more
// distinct keys is a map.
const maxNewFields = 256

// FindWiderType returns the narrowest type that is wider than c.To() and reads every value of
// the text column in, by the rules of inference. It does not affect the results of Convert.
func (c *Caster) FindWiderType(in *batch.Column) (schema.Type, bool) {
	if c.from.Kind > schema.JSON {
		return schema.Type{}, false
	}
	for _, candidate := range c.listWiderTypes(in) {
		if wider, ok := schema.WidenInferred(c.to, candidate); ok && wider != c.to {
			if _, invalid := New(c.from, wider, c.parser.Syntax).Convert(in); len(invalid) == 0 {
				return wider, true
			}
		}
	}
	return schema.Type{}, false
}

// listWiderTypes returns the candidates for FindWiderType, narrowest first.
func (c *Caster) listWiderTypes(in *batch.Column) (candidates []schema.Type) {
	switch c.to.Kind {
	case schema.Timestamp, schema.Time, schema.Duration:
		for _, unit := range []schema.Unit{schema.Millis, schema.Micros, schema.Nanos} {
			candidates = append(candidates, schema.Type{Kind: c.to.Kind, Unit: unit, Naive: c.to.Naive})
		}
		return candidates
	case schema.Binary:
		return []schema.Type{{Kind: schema.Binary}}
	case schema.Decimal:
		return c.inferDecimal(in)
	case schema.List, schema.Struct, schema.Map:
		return c.inferNested(in)
	case schema.Date:
		if zone := c.parser.Zone; zone != nil && zone != time.UTC {
			return nil // Stored dates would become midnight in UTC, and new ones midnight in zone.
		}
	}
	var inferred InferredType
	new(TypeInferrer).Add(&inferred, in, c.parser.Syntax)
	return []schema.Type{inferred.Type()}
}

// inferDecimal returns the narrowest decimal for the values of in, if there is one.
func (c *Caster) inferDecimal(in *batch.Column) []schema.Type {
	integerDigits, scale := 0, 0
	for row := range in.Spans {
		p := &c.parser
		if in.IsLiteral(row) {
			p = &c.literals
		}
		if n, err := p.scanNumber(bytes.TrimSpace(in.Bytes(row))); err == nil {
			integerDigits, scale = max(integerDigits, len(n.digits)+n.exponent), max(scale, -n.exponent)
		}
	}
	var inferred InferredType
	if inferred.scanDecimalPoints(in, &c.parser); inferred.isPointAmbiguous() || integerDigits+scale > schema.MaxDecimal {
		return nil
	}
	return []schema.Type{{Kind: schema.Decimal, Precision: uint8(integerDigits + scale), Scale: uint8(scale)}}
}

// inferNested returns c.to with each child widened for the values of in, and with their new fields.
func (c *Caster) inferNested(in *batch.Column) []schema.Type {
	fields := slices.Clone(c.to.Children())
	if c.to.Kind == schema.Struct {
		fields = append(fields, listNewFields(in, fields)...)
	}
	trial := New(c.from, replaceChildren(c.to, fields), c.parser.Syntax)
	trial.Convert(in)
	for i, child := range trial.nested.casters {
		if len(child.invalid) == 0 {
			continue
		}
		var ok bool
		if fields[i].Type, ok = child.FindWiderType(&trial.nested.inputs[i]); !ok {
			return nil
		}
	}
	return []schema.Type{replaceChildren(c.to, fields)}
}

// listNewFields returns a field of type null for each key with a value that fields lacks.
func listNewFields(in *batch.Column, fields []schema.Field) (added []schema.Field) {
	n := nestedState{names: schema.NewNameIndex(fields), targets: map[string][]int{}}
	for row := range in.Spans {
		if !n.splitter.Split(in.Bytes(row), jsontext.KindBeginObject) {
			continue
		}
		for member, field := range n.matchKeys() {
			if field >= 0 || jsonsplit.IsNull(n.splitter.Values.Bytes(member)) {
				continue
			}
			if name := string(n.splitter.Keys.Bytes(member)); n.names.FindExact(name) < 0 {
				if len(added) == maxNewFields {
					return nil
				}
				n.names.Add(len(fields)+len(added), name)
				added = append(added, schema.Field{Name: name, Type: schema.Type{Kind: schema.Null}})
				clear(n.targets)
			}
		}
	}
	return added
}

func replaceChildren(nested schema.Type, fields []schema.Field) schema.Type {
	switch nested.Kind {
	case schema.List:
		return schema.NewList(fields[0].Type)
	case schema.Map:
		return schema.NewMap(fields[0].Type, fields[1].Type)
	}
	return schema.NewStruct(fields)
}
