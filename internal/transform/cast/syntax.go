// Package cast converts columns from one type to another. A value that cannot be
// converted exactly is reported, never rounded or truncated.
package cast

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"
	"time"
	"uuid"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/schema"
)

// Syntax says how values are written. The zero value, with IsOwnText, reads what
// batch.Column.AppendText writes.
type Syntax struct {
	DecimalComma bool
	Thousands    config.Char
	DateOrder    string         // dmy, mdy, ymd or empty
	Zone         *time.Location // of timestamps that name none; nil is UTC
	Layout       string         // one that CheckLayout accepts
	// Strict rejects numbers that may be identifiers, such as 0870. It is for types that the
	// user did not declare.
	Strict bool
	// Inferring accepts only formats that are evidence of the type: 2.0 is then no int, and 1 no bool.
	Inferring bool
	// Comparing is true if floats are only used, with Caster.Exact, to order numbers: a
	// typed number may then be rounded, and NaN is invalid.
	Comparing bool
	// FromJSON says that text which is not marked as a literal was a JSON string.
	FromJSON bool
	// IsOwnText is true for text that batch.Column.AppendText wrote. It may have years before 1
	// and after 9999, which in a source file are more likely to be errors, and any number of fields.
	IsOwnText bool
	// Widening says that the source type WidensTo the target. A number then becomes the float
	// that equals it, and not the one nearest to its text.
	Widening bool
}

// Each message completes a sentence that starts with the value.
var (
	errSyntax             = errors.New("is not of that type")
	errRange              = errors.New("is out of range")
	errPrecision          = errors.New("would have to be rounded")
	errLossy              = errors.New("would lose a digit or a sign")
	errAmbiguousSeparator = errors.New("may have a thousands separator or a decimal point")
	errInvalidDate        = errors.New("is not on the calendar or the clock")
	errDateOrder          = errors.New("does not show the order of day, month and year")
	errHasTime            = errors.New("has a time of day")
	errHasZone            = errors.New("has a zone")
	errNonexistentTime    = errors.New("never happened in that zone, as the clocks went forward")
	errAmbiguousTime      = errors.New("happened twice in that zone, as the clocks went back")
	errTimeOfDay          = errors.New("is not from 00:00:00 to 23:59:59")
	errLength             = errors.New("has a different number of bytes")
	errSurrogate          = errors.New("has a string with an unpaired surrogate")
	errNullKey            = errors.New("has a blank key")
	errUnknownField       = errors.New("has a field that the type lacks")
	errTooManyFields      = errors.New("has objects with more fields in all than the limit of 2 million")
	errRepeatedField      = errors.New("has two values for one field")
)

// parser is the slow path: it parses one value in any supported format.
type parser struct {
	Syntax
	digits  []byte
	scratch []byte
	offsets *[256]dayOffset
}

// value is a parsed value, in the field that its type uses.
type value struct {
	int   int64
	float float64
	bytes []byte // valid until the next parse
}

func (p *parser) parse(text []byte, to schema.Type) (v value, err error) {
	switch to.Kind {
	case schema.Int:
		v.int, err = p.parseInt(text, to)
	case schema.Float:
		v.float, err = p.parseFloat(text, to)
	case schema.Decimal:
		return p.parseDecimal(text, to)
	case schema.Bool:
		v.int, err = p.parseBool(text)
	case schema.Date:
		v.int, err = p.parseDate(text)
	case schema.Timestamp:
		v.int, err = p.parseTimestamp(text, to)
	case schema.JSON:
		v.bytes, err = p.parseJSON(text)
	case schema.Binary:
		if p.scratch, err = base64.StdEncoding.AppendDecode(p.scratch[:0], text); err != nil {
			return v, errSyntax
		}
		v.bytes, err = p.scratch, checkLength(p.scratch, to)
	case schema.Time:
		v.int, err = parseTime(text, to)
	case schema.Duration:
		v.int, err = p.parseDuration(text, to)
	case schema.UUID:
		v.bytes, err = p.parseUUID(text)
	case schema.Null:
		err = errSyntax
	default:
		v.bytes = text
	}
	return v, err
}

func (p *parser) parseBool(text []byte) (int64, error) {
	literals := []string{"false", "true", "0", "1", "no", "yes", "f", "t", "n", "y"}
	if p.Inferring {
		literals = literals[:2]
	}
	for i, literal := range literals {
		if len(text) == len(literal) && strings.EqualFold(string(text), literal) {
			return int64(i & 1), nil
		}
	}
	return 0, errSyntax
}

func (p *parser) parseUUID(text []byte) ([]byte, error) {
	var parsed uuid.UUID
	if parsed.UnmarshalText(text) != nil {
		return nil, errSyntax
	}
	p.scratch = append(p.scratch[:0], parsed[:]...)
	return p.scratch, nil
}

func (p *parser) parseJSON(text []byte) ([]byte, error) {
	if !json.Valid(text) {
		return nil, errSyntax
	}
	if !bytes.ContainsAny(text, "\r\n") {
		return text, nil
	}
	compact := bytes.NewBuffer(p.scratch[:0])
	err := json.Compact(compact, text)
	p.scratch = compact.Bytes()
	return p.scratch, err
}

func isDigit(c byte) bool { return c-'0' <= 9 }
