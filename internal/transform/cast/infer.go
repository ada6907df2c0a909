package cast

import (
	"bytes"
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
)

// candidates are the types that can be inferred, in order of preference.
var candidates = [...]schema.Type{
	{Kind: schema.Bool},
	{Kind: schema.Int},
	{Kind: schema.Float},
	{Kind: schema.Date},
	{Kind: schema.Timestamp},
	{Kind: schema.Timestamp, Unit: schema.Nanos},
	{Kind: schema.JSON},
}

// InferredType tracks the types to which every value of a text column can be cast
// without loss. The zero value has seen no values.
type InferredType struct {
	ruledOut [len(candidates)]bool
	seen     valueKinds
	// hasAmbiguousPoint is true after a value such as 1.500. hasDecimalPoint is true if
	// another value, such as 1.5, proves that the point is a decimal point.
	hasAmbiguousPoint bool
	hasDecimalPoint   bool
	// missingFlags names the setting that would let an invalid value be cast, if any.
	missingFlags string
}

// valueKinds records which kinds of non-blank value a column holds.
type valueKinds struct {
	any, digits     bool
	scalars         bool // anything but JSON arrays and objects
	strings, others bool // JSON strings, and JSON literals
}

// TypeInferrer holds the buffers for type inference. The zero value is ready to use.
type TypeInferrer struct{ caster Caster }

// Add rules out the types to which a value of column cannot be cast.
func (g *TypeInferrer) Add(inferred *InferredType, column *batch.Column, syntax Syntax) {
	inferred.seen.add(column, syntax.FromJSON)
	syntax.Strict, syntax.Inferring = true, true
	layout := syntax.Layout
	for i, candidate := range candidates {
		if inferred.ruledOut[i] || candidate.Kind == schema.JSON {
			continue
		}
		// Like timestamp_layout, the layout does not apply to dates.
		if syntax.Layout = layout; candidate.Kind == schema.Date {
			syntax.Layout = ""
		}
		g.caster.to = candidate
		g.caster.setSyntax(syntax)
		g.caster.reset(column)
		g.caster.text = *column
		g.caster.parseText(0)
		switch inferred.ruledOut[i] = len(g.caster.invalid) > 0; {
		case inferred.ruledOut[i] && inferred.missingFlags == "" && (candidate.Kind == schema.Float || candidate.Kind == schema.Timestamp):
			text := bytes.TrimSpace(column.Bytes(int(g.caster.invalid[0])))
			if settings := g.caster.findMatchingFlags(text); settings != "" {
				inferred.missingFlags = settings
			}
		case !inferred.ruledOut[i] && candidate.Kind == schema.Float:
			inferred.scanDecimalPoints(column, &g.caster.parser)
		}
	}
}

// scanDecimalPoints looks for a value that proves that the points in a numeric column
// are decimal points.
func (g *InferredType) scanDecimalPoints(column *batch.Column, p *parser) {
	for row := 0; row < len(column.Spans) && !g.hasDecimalPoint; row++ {
		text := bytes.TrimSpace(column.Bytes(row))
		if bytes.IndexByte(text, p.decimalMark()) < 0 {
			continue
		}
		if n, err := p.scanNumber(text); err != nil || column.IsLiteral(row) || p.DecimalComma || !p.mayBeGrouped(&n) {
			g.hasDecimalPoint = true
		} else {
			g.hasAmbiguousPoint = true
		}
	}
}

func (g *InferredType) isPointAmbiguous() bool { return g.hasAmbiguousPoint && !g.hasDecimalPoint }

// Warning names the setting that may give a type to a column that is still text. It is
// empty if there is none. It quotes no value, because samples are read before the filter
// and any transform, and the warning may be stored in the output.
func (g *InferredType) Warning() string {
	switch {
	case g.Type().Kind != schema.String:
		return ""
	case g.isPointAmbiguous() && !g.ruledOut[slices.Index(candidates[:], schema.Type{Kind: schema.Float})]:
		return "values with 3 digits after a point need --thousands none if that is a decimal point, or else --decimal-comma --thousands ."
	case g.missingFlags != "":
		return "its values need " + g.missingFlags
	default:
		return ""
	}
}

func (c *valueKinds) add(column *batch.Column, fromJSON bool) {
	for row := range column.Spans {
		text := bytes.TrimSpace(column.Bytes(row))
		if len(text) == 0 {
			continue
		}
		literal := column.IsLiteral(row)
		c.any = true
		c.digits = c.digits || isDigit(text[len(text)-1])
		c.scalars = c.scalars || !literal || text[0] != '[' && text[0] != '{'
		c.strings = c.strings || fromJSON && !literal
		c.others = c.others || literal
	}
}

func (c *valueKinds) allow(kind schema.Kind) bool {
	switch kind {
	case schema.JSON:
		return !c.scalars
	case schema.Date, schema.Timestamp:
		return !c.others
	case schema.Float:
		return !c.strings && c.digits // Nan alone is a name
	default:
		return !c.strings
	}
}

// HasValues reports whether a value that is not blank has been seen.
func (g *InferredType) HasValues() bool { return g.seen.any }

// Type returns the preferred remaining type. It is text until a value has been seen.
func (g *InferredType) Type() schema.Type {
	for i, candidate := range candidates {
		if g.seen.any && !g.ruledOut[i] && g.seen.allow(candidate.Kind) && (candidate.Kind != schema.Float || !g.isPointAmbiguous()) {
			return candidate
		}
	}
	return schema.Type{}
}
