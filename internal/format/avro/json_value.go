package avro

import (
	"unicode/utf8"

	"github.com/parquet-go/bitpack/unsafecast"
	"github.com/segmentio/encoding/json"

	"github.com/millrace-io/millrace/internal/format"
)

// writeJSON writes the next value to jsonBuffer. depth is its nesting depth.
func (c *cursor) writeJSON(n *node, depth int) {
	n = c.readBranch(n)
	switch {
	case c.err != nil:
	case c.jsonBuffer.Len() > format.MaxRecordBytes:
		c.fail(errRecordTooLarge)
	case n.kind == nullKind:
		c.jsonBuffer.WriteString("null")
	case n.kind == stringKind:
		c.writeString(unsafecast.String(c.readString()))
	case n.kind < recordKind:
		c.writeJSONScalar(n)
	case depth >= format.MaxDepth:
		c.fail(errTooDeep)
	case n.kind == recordKind:
		c.jsonBuffer.WriteByte('{')
		for i, child := range n.children {
			c.writeSeparator(i == 0)
			c.writeKey(n.names[i])
			c.writeJSON(child, depth+1)
		}
		c.jsonBuffer.WriteByte('}')
	default:
		c.writeJSONItems(n, depth+1)
	}
}

// writeJSONItems writes an array or a map.
func (c *cursor) writeJSONItems(n *node, depth int) {
	brackets := "[]"
	if n.kind == mapKind {
		brackets = "{}"
	}
	c.jsonBuffer.WriteByte(brackets[0])
	for index := range c.iterateItems {
		if c.writeSeparator(index == 0); n.kind == mapKind {
			c.writeKey(unsafecast.String(c.readString()))
		}
		c.writeJSON(n.children[0], depth)
	}
	c.jsonBuffer.WriteByte(brackets[1])
}

func (c *cursor) writeJSONScalar(n *node) {
	c.leaf.Reset()
	if c.readScalar(n, &c.leaf); c.err != nil {
		return
	}
	if n.isDecimal { // It is a number even if it is too long for a Decimal.
		c.text = c.leaf.AppendText(c.text[:0], n.columnType, 0)
	} else {
		c.text = c.leaf.AppendJSON(c.text[:0], n.columnType, 0)
	}
	c.jsonBuffer.Write(c.text)
}

func (c *cursor) writeSeparator(first bool) {
	if !first {
		c.jsonBuffer.WriteByte(',')
	}
}

func (c *cursor) writeKey(name string) {
	c.writeString(name)
	c.jsonBuffer.WriteByte(':')
}

// writeString writes text as a JSON string. Escaping can make text six times as long, so long
// text is escaped in parts, and the size limit is checked after each.
func (c *cursor) writeString(text string) {
	c.jsonBuffer.WriteByte('"')
	for len(text) > 0 {
		if c.jsonBuffer.Len() > format.MaxRecordBytes {
			c.fail(errRecordTooLarge)
			return
		}
		end := min(len(text), 64<<10)
		for end < len(text) && !utf8.RuneStart(text[end]) {
			end++
		}
		c.escaped = json.AppendEscape(c.escaped[:0], text[:end], 0)
		c.jsonBuffer.Write(c.escaped[1 : len(c.escaped)-1])
		text = text[end:]
	}
	c.jsonBuffer.WriteByte('"')
}
