package batch

import (
	"math"

	"github.com/segmentio/encoding/json"

	"github.com/millrace-io/millrace/internal/schema"
)

// ResetAs is Reset for a column that also owns its Children, which it gives the shape of valueType.
func (c *Column) ResetAs(valueType schema.Type) {
	fields := valueType.Children()
	children := Resize(c.Children, len(fields))
	c.Reset()
	for i := range children {
		children[i].ResetAs(fields[i].Type)
	}
	c.Children = children
}

// AppendNull adds a null to a column that ResetAs has prepared. Nulls must have an entry for each row.
func (c *Column) AppendNull(valueType schema.Type) {
	switch {
	case valueType.IsNested():
		c.Spans = append(c.Spans, Span{})
	case valueType.UsesSpans():
		c.AppendBytes(nil)
	case valueType.Kind == schema.Float:
		c.Floats = append(c.Floats, 0)
	default:
		c.Ints = append(c.Ints, 0)
	}
	c.Nulls = append(c.Nulls, true)
}

// AppendRow adds a deep copy of a row of source, under the conditions of AppendNull. It does not copy Literals.
func (c *Column) AppendRow(source *Column, valueType schema.Type, row int) {
	switch {
	case valueType.IsNested():
		span := source.Spans[row]
		c.Spans = append(c.Spans, Span{uint32(c.Children[0].Len()), span.Len})
		for i, field := range valueType.Children() {
			for index := range span.Len {
				c.Children[i].AppendRow(&source.Children[i], field.Type, int(span.Start+index))
			}
		}
	case valueType.UsesSpans():
		c.AppendBytes(source.Bytes(row))
	case valueType.Kind == schema.Float:
		c.Floats = append(c.Floats, source.Floats[row])
	default:
		c.Ints = append(c.Ints, source.Ints[row])
	}
	c.Nulls = append(c.Nulls, source.IsNull(row))
}

// AppendJSON appends the row's value as JSON. A value without a JSON type, such as a
// date or NaN, becomes a string of its text. It may overwrite dst's spare capacity.
func (c *Column) AppendJSON(dst []byte, valueType schema.Type, row int) []byte {
	if c.IsNull(row) {
		return append(dst, "null"...)
	}
	switch valueType.Kind {
	case schema.String:
		return json.AppendEscape(dst, string(c.Bytes(row)), 0)
	case schema.JSON, schema.Int, schema.Bool, schema.Decimal, schema.List, schema.Struct, schema.Map:
		return c.AppendText(dst, valueType, row)
	case schema.Float:
		if value := c.Floats[row]; !math.IsNaN(value) && !math.IsInf(value, 0) {
			return c.AppendText(dst, valueType, row)
		}
	}
	return append(c.AppendText(append(dst, '"'), valueType, row), '"')
}

// appendNested writes a list as an array, and a struct or a map as an object. A map's
// keys are the text of its keys.
func (c *Column) appendNested(dst []byte, valueType schema.Type, row int) []byte {
	fields, span := valueType.Children(), c.Spans[row]
	start, brackets := int(span.Start), "{}"
	if valueType.Kind == schema.List {
		brackets = "[]"
	}
	count := int(span.Len)
	if valueType.Kind == schema.Struct {
		count = len(fields)
	}
	dst = append(dst, brackets[0])
	for i := range count {
		if i > 0 {
			dst = append(dst, ',')
		}
		switch valueType.Kind {
		case schema.Struct:
			dst = append(json.AppendEscape(dst, fields[i].Name, 0), ':')
			dst = c.Children[i].AppendJSON(dst, fields[i].Type, start)
		case schema.Map:
			keyStart := len(dst)
			dst = c.Children[0].AppendText(dst, fields[0].Type, start+i)
			dst = append(json.AppendEscape(dst[:keyStart], string(dst[keyStart:]), 0), ':')
			dst = c.Children[1].AppendJSON(dst, fields[1].Type, start+i)
		default:
			dst = c.Children[0].AppendJSON(dst, fields[0].Type, start+i)
		}
	}
	return append(dst, brackets[1])
}
