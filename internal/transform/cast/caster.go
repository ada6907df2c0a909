package cast

import (
	"bytes"
	"encoding/json"
	"math/big"
	"slices"
	"unicode/utf8"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/schema"
)

// Caster converts one column after another and keeps its buffers between them.
// It is not safe for concurrent use.
type Caster struct {
	from, to schema.Type
	parser   parser
	literals parser // for JSON literals, to which the number options do not apply

	// method sets out or result, and invalid.
	method  func(c *Caster, in *batch.Column)
	nested  *nestedState // if to is nested
	isChild bool         // c converts the items of a nested value

	in        batch.Column // of the last conversion
	text      batch.Column // in as text, if method parses text
	formatted batch.Column
	out       batch.Column
	result    *batch.Column // out, unless in or text is the result
	unscaled  []int64
	scales    []uint8
	slowRows  []int32
	invalid   []int32
	failures  []failure // for each of invalid, unless parseRow gives the reason
}

// failure is the reason why a row is invalid.
type failure struct {
	row   int32
	err   error  // nil if the Caster of child reported item
	key   string // the struct field that err is about
	child int
	item  int32
}

// New returns a Caster between any two types. Unless the type widens, a typed value is
// converted as its text would be, so one set of rules decides what is exact.
func New(from, to schema.Type, syntax Syntax) *Caster {
	if from.Kind == schema.Duration && (to.Kind == schema.Int || to.Kind == schema.Float || to.Kind == schema.Decimal) {
		from = schema.Type{Kind: schema.Int}
	}
	c := &Caster{from: from, to: to}
	c.setSyntax(syntax)
	switch {
	case from == to && !NeedsValidation(to):
		c.method = (*Caster).passThrough
	case from.Kind == schema.Null:
		c.method = (*Caster).fillNulls
	case to.IsNested() && from.Kind == to.Kind:
		c.method, c.nested = (*Caster).convertStructurally, newStructuralState(from, to, syntax)
	case to.IsNested():
		c.method, c.nested = (*Caster).convertAsText, newSplittingState(to, c.parser.Syntax)
	case to.Kind == schema.JSON && from.Kind != schema.String:
		c.method = (*Caster).formatAsJSON
	default:
		if c.method = selectValueConversion(from, to, syntax); c.method == nil {
			c.method = (*Caster).convertAsText
		}
	}
	return c
}

// setSyntax prepares the parsers. The number options apply only to a source that is text.
func (c *Caster) setSyntax(syntax Syntax) {
	plain := Syntax{Thousands: config.None, Zone: syntax.Zone, Layout: syntax.Layout, Strict: syntax.Strict, Comparing: syntax.Comparing}
	if from := c.from.Kind; from != schema.String {
		syntax = plain
		isExact := from == schema.Int || from == schema.Decimal || from == schema.Float && plain.Strict
		syntax.Strict = c.to.IsNested() && plain.Strict || !plain.Comparing && c.to.Kind == schema.Float && isExact
		syntax.IsOwnText = from != schema.JSON
		if from == schema.Date || from == schema.Timestamp {
			syntax.Layout = ""
		}
	}
	plain.Inferring = syntax.Inferring && c.to.Kind != schema.Float
	c.parser, c.literals = parser{Syntax: syntax}, parser{Syntax: plain}
}

// Convert returns the converted column and the ascending indices of the rows that cannot
// be cast, which are null in it. Both are valid until the next call. Blank text is null.
func (c *Caster) Convert(in *batch.Column) (out batch.Column, invalid []int32) {
	c.reset(in)
	c.method(c, &c.in) // in would escape to the heap
	return *c.result, c.invalid
}

func (c *Caster) reset(in *batch.Column) {
	c.in, c.text, c.result = *in, batch.Column{}, &c.out
	c.out.Reset()
	c.slowRows, c.invalid, c.failures = c.slowRows[:0], c.invalid[:0], c.failures[:0]
}

func (c *Caster) passThrough(*batch.Column) { c.result = &c.in }

func (c *Caster) fillNulls(in *batch.Column) { c.out.FillNulls(c.to, in.Len()) }

func (c *Caster) convertAsText(in *batch.Column) {
	switch c.text = c.formatAsText(in); {
	case c.to.IsNested():
		c.convertJSONText()
	case c.to.Kind == schema.String && c.from.Kind != schema.Binary:
		c.result = &c.text
	default:
		c.parseText(in.Len())
	}
}

// parseText converts c.text to a scalar type. It stops once more than maxInvalid rows are invalid.
func (c *Caster) parseText(maxInvalid int) {
	c.resizeOutput(c.text.Len())
	c.convertFast(&c.text)
	for _, row := range c.slowRows {
		v, null, err := c.parseRow(int(row))
		if err != nil {
			if c.invalid = append(c.invalid, row); len(c.invalid) > maxInvalid {
				return
			}
		}
		if null || err != nil {
			c.out.SetNull(int(row))
			v = value{}
		}
		c.storeValue(int(row), &v)
	}
}

func (c *Caster) resizeOutput(rowCount int) {
	switch {
	case c.to.UsesSpans():
		c.out.Spans = batch.Resize(c.out.Spans, rowCount)
		c.out.Data = slices.Grow(c.out.Data, batch.Padding)
	case c.to.Kind == schema.Float:
		c.out.Floats = batch.Resize(c.out.Floats, rowCount)
	default:
		c.out.Ints = batch.Resize(c.out.Ints, rowCount)
	}
}

func (c *Caster) storeValue(row int, v *value) {
	switch {
	case len(c.out.Ints) > 0:
		c.out.Ints[row] = v.int
	case len(c.out.Floats) > 0:
		c.out.Floats[row] = v.float
	default:
		c.out.Spans[row] = batch.Span{Start: uint32(len(c.out.Data)), Len: uint32(len(v.bytes))}
		c.out.Data = append(slices.Grow(c.out.Data, len(v.bytes)+batch.Padding), v.bytes...)
	}
}

// formatAsText returns the column as text.
func (c *Caster) formatAsText(in *batch.Column) batch.Column {
	if c.from.Kind <= schema.JSON || c.from.Kind == schema.Binary && c.to.Kind == schema.String {
		return *in
	}
	data := c.formatted.Data[:0]
	spans := batch.Resize(c.formatted.Spans, in.Len())
	for row := range spans {
		start := len(data)
		if !in.IsNull(row) {
			data = in.AppendText(data, c.from, row)
		}
		spans[row] = batch.Span{Start: uint32(start), Len: uint32(len(data) - start)}
	}
	c.formatted = batch.Column{Data: slices.Grow(data, batch.Padding), Spans: spans, Nulls: in.Nulls}
	return c.formatted
}

// convertFast converts the rows that a fast path handles, and lists the others in c.slowRows.
func (c *Caster) convertFast(in *batch.Column) {
	switch kind := c.to.Kind; {
	case kind == schema.Int:
		c.convertInts(in)
		c.convertLongInts()
		c.narrowInts()
	case kind == schema.Float && (c.to.Bits == 0 || !c.parser.Strict):
		c.convertFloats(in)
		c.convertLongFloats()
		c.narrowFloats()
	case kind == schema.Bool:
		c.convertBools(in)
	case kind == schema.Decimal && !c.to.UsesSpans():
		c.convertDecimals(in)
	case kind == schema.Date && c.parser.Layout == "":
		c.convertDates(in)
	case kind == schema.Timestamp && c.parser.Layout == "":
		c.convertTimestamps(in)
		c.narrowTimestamps()
	default:
		for row := range int32(len(in.Spans)) {
			c.slowRows = append(c.slowRows, row)
		}
	}
}

func (c *Caster) getParser(row int) *parser {
	if c.text.IsLiteral(row) {
		return &c.literals
	}
	return &c.parser
}

func (c *Caster) parseRow(row int) (v value, null bool, err error) {
	if c.text.IsNull(row) {
		return v, true, nil
	}
	text := c.text.Bytes(row)
	p := c.getParser(row)
	switch {
	case c.to.Kind == schema.String && !utf8.Valid(text):
		return v, false, errSyntax
	case c.to.Kind == schema.String, c.to.Kind == schema.JSON && c.text.IsLiteral(row):
		return value{bytes: text}, false, nil
	case c.to.Kind == schema.JSON && p.FromJSON:
		quoted := bytes.NewBuffer(p.scratch[:0])
		encoder := json.NewEncoder(quoted)
		encoder.SetEscapeHTML(false)
		err = encoder.Encode(string(text))
		p.scratch = quoted.Bytes()
		return value{bytes: bytes.TrimSpace(p.scratch)}, false, err
	}
	if text = bytes.TrimSpace(text); len(text) == 0 {
		if c.from.Kind == schema.Binary {
			return v, false, errSyntax
		}
		return v, c.to != schema.Type{Kind: schema.Binary}, nil
	}
	v, err = p.parse(text, c.to)
	return v, false, err
}

// Exact returns a row of the last input column as an exact number, or nil if it is not a
// finite number.
func (c *Caster) Exact(row int) *big.Rat {
	return c.getParser(row).exact(bytes.TrimSpace(c.Text(row)))
}

// Text returns a row of the last input column as text.
func (c *Caster) Text(row int) []byte {
	switch {
	case len(c.text.Spans) > 0:
		return c.text.Bytes(row)
	case c.in.IsNull(row):
		return nil
	}
	return c.in.AppendText(nil, c.from, row)
}

// NewTextColumn returns a text column that holds one value.
func NewTextColumn(text string) *batch.Column {
	var column batch.Column
	column.AppendBytes([]byte(text))
	return &column
}

// To is the type that c converts to.
func (c *Caster) To() schema.Type { return c.to }
