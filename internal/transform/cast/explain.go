package cast

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/schema"
)

const maxQuoted = 80

var (
	serialDate     = regexp.MustCompile(`^[1-6]\d{4}(\.\d+)?$`)
	numberWithUnit = regexp.MustCompile(`^(-?[\pL\p{Sc}]+ ?-?\d[\d.,]*|-?\d[\d.,]* ?[\pL\p{Sc}%°]+)$`)
)

// Explain returns the reason why Convert reported row as invalid, and a suggested fix.
func (c *Caster) Explain(row int) string { return c.explain(row, "", false) }

// ExplainRedacted is Explain without any value or key.
func (c *Caster) ExplainRedacted(row int) string { return c.explain(row, "", true) }

// explain follows a failure to the innermost value. path locates row in the outermost one.
func (c *Caster) explain(row int, path string, isRedacted bool) string {
	var failed failure
	if index, found := slices.BinarySearch(c.invalid, int32(row)); found && len(c.failures) > 0 {
		if failed = c.failures[index]; failed.err == nil {
			return c.nested.casters[failed.child].explain(int(failed.item), path+c.formatPathStep(failed, isRedacted), isRedacted)
		}
	} else {
		_, _, failed.err = c.parseRow(row)
	}
	text, err, subject := bytes.TrimSpace(c.Text(row)), failed.err, "the value"
	if !isRedacted {
		subject = Quote(text)
	}
	if path != "" {
		subject += " at " + strings.TrimPrefix(path, ".")
	}
	if !isRedacted && failed.key != "" {
		err = fmt.Errorf("%w, %s", err, Quote([]byte(failed.key)))
	}
	problem := fmt.Sprintf("%s is not of type %s", subject, c.to)
	if !errors.Is(err, errSyntax) {
		problem = fmt.Sprintf("as %s, %s %v", c.to, subject, err)
	}
	if fix := c.suggestFix(row, text, err); fix != "" {
		return problem + ": " + fix
	}
	return problem
}

// formatPathStep locates the item of failed in its row.
func (c *Caster) formatPathStep(failed failure, isRedacted bool) string {
	item := int(failed.item)
	switch {
	case c.to.Kind == schema.Struct:
		return "." + schema.QuoteName(c.to.Children()[failed.child].Name)
	case c.to.Kind == schema.Map && failed.child == 1 && !isRedacted:
		return "[" + Quote(c.nested.casters[0].Text(item)) + "]"
	case failed.row > 0:
		item -= int(c.nested.itemEnds[failed.row-1])
	}
	if c.to.Kind == schema.Map {
		return fmt.Sprintf("[%d].%s", item, c.to.Children()[failed.child].Name)
	}
	return fmt.Sprintf("[%d]", item)
}

// Quote quotes a value for a message, truncated to maxQuoted bytes.
func Quote(text []byte) string {
	if len(text) > maxQuoted {
		return strconv.Quote(strings.ToValidUTF8(string(text[:maxQuoted]), "")) + "..."
	}
	return strconv.Quote(string(text))
}

func (c *Caster) suggestFix(row int, text []byte, err error) string {
	if c.from.Kind == schema.String && !c.text.IsLiteral(row) {
		if errors.Is(err, errAmbiguousSeparator) {
			return "use --thousands none if it is a point, or else " + c.findMatchingFlags(text)
		}
		if settings := c.findMatchingFlags(text); settings != "" {
			return "use " + settings
		}
	}
	if fix := c.suggestFixForKind(err); fix != "" {
		return fix
	}
	isTemporal := c.to.Kind == schema.Date || c.to.Kind == schema.Timestamp
	switch {
	case errors.Is(err, errLossy):
		return "give the column the type string to keep it as it is, or a numeric type, with --types"
	case errors.Is(err, errHasTime), errors.Is(err, errHasZone):
		return "give the column the type timestamp with --types"
	case errors.Is(err, errNonexistentTime), errors.Is(err, errAmbiguousTime):
		return "give --timezone a fixed offset, or the column the type timestamp_ntz"
	case errors.Is(err, errPrecision) && isTemporal:
		return "give the column the type timestamp_ns with --types"
	case (errors.Is(err, errPrecision) || errors.Is(err, errRange)) && !isTemporal:
		return "give the column a wider decimal(p,s), or the type float or string, with --types"
	case c.to.Kind == schema.String:
		return "it is not UTF-8, so leave the column binary"
	case isTemporal && serialDate.Match(text):
		return "it looks like a spreadsheet's number for a date; format the column as dates there and save it again"
	case isTemporal && bytes.ContainsAny(text, "123456789") && errors.Is(err, errSyntax):
		if c.to.Kind == schema.Date {
			return "give the column a layout, such as %d.%m.%Y"
		}
		return "say how it is written with --timestamp-layout"
	case c.isChild:
		return "change the type with --types"
	case c.to.Kind == schema.Bool:
		return "use true, false, yes, no, 1 or 0, or list it in --null-values"
	case !isTemporal && c.to.Kind != schema.JSON && numberWithUnit.Match(text):
		return "it has a unit or other text beside the number; remove that, or leave the column as text"
	default:
		return "if it means null, list it in --null-values; or change the type with --types"
	}
}

// suggestFixForKind handles the kinds that are not numbers, dates or text.
func (c *Caster) suggestFixForKind(err error) string {
	isTime, isDuration := c.to.Kind == schema.Time, c.to.Kind == schema.Duration
	switch {
	case errors.Is(err, errUnknownField):
		return "add the field to the struct, or give the column the type json, with --types"
	case c.to.IsNested(), errors.Is(err, errLength):
		return "change the type with --types"
	case errors.Is(err, errTimeOfDay):
		return "give the column the type duration or string with --types"
	case errors.Is(err, errPrecision) && (isTime || isDuration):
		return "give the column a finer unit, or the type string, with --types"
	case errors.Is(err, errRange) && isDuration:
		return "give the column a coarser unit, or the type string, with --types"
	case errors.Is(err, errSyntax) && isDuration:
		return "write it as PT1H30M or 01:30:00, or change the type with --types"
	}
	return ""
}

// alternative is a different Syntax, and the flags that select it.
type alternative struct {
	flags     string
	comma     bool
	thousands config.Char
	order     string
}

var numberAlternatives = []alternative{
	{flags: "neither --decimal-comma nor --thousands"},
	{flags: "--decimal-comma", comma: true},
	{flags: "--thousands ,", thousands: ','},
	{flags: "--decimal-comma --thousands .", comma: true, thousands: '.'},
	{flags: "--thousands space", thousands: ' '},
	{flags: "--decimal-comma --thousands space", comma: true, thousands: ' '},
	{flags: `--thousands "'"`, thousands: '\''},
}

var dateAlternatives = []alternative{
	{flags: "--date-order dmy", order: "dmy"},
	{flags: "--date-order mdy", order: "mdy"},
	{flags: "--date-order ymd", order: "ymd"},
}

// findMatchingFlags returns one set of flags for each distinct way to parse text.
func (c *Caster) findMatchingFlags(text []byte) string {
	var alternatives []alternative
	switch c.to.Kind {
	case schema.Int, schema.Float, schema.Decimal:
		alternatives = numberAlternatives
	case schema.Date, schema.Timestamp:
		alternatives = dateAlternatives
	}
	var matching []string
	seen := map[string]bool{}
	for _, other := range alternatives {
		p := parser{Syntax: c.parser.Syntax}
		p.DecimalComma, p.Thousands, p.DateOrder = other.comma, other.thousands, other.order
		v, err := p.parse(text, c.to)
		if err != nil {
			continue
		}
		if parsed := fmt.Sprint(v, other.order); !seen[parsed] {
			seen[parsed] = true
			matching = append(matching, other.flags)
		}
	}
	return strings.Join(matching, " or ")
}
