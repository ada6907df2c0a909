// Package schema has the pure rules for columns: types, name matching, field IDs
// and schema evolution.
package schema

import (
	"slices"
	"time"
)

// Kind is the logical type of a column's values.
type Kind uint8

// The kinds. The comment names the field of batch.Column that holds the values.
const (
	String    Kind = iota // Spans: valid UTF-8
	JSON                  // Spans: valid JSON text without line breaks
	Binary                // Spans: any bytes
	Int                   // Ints; a uint64 is stored as its bits
	Float                 // Floats; a float32 is stored as the equal float64
	Bool                  // Ints: 0 or 1
	Date                  // Ints: days since 1970-01-01
	Timestamp             // Ints: units since 1970-01-01
	Decimal               // Ints: unscaled; past MaxShortDecimal digits, Spans: 16 bytes, big-endian
	Time                  // Ints: units since midnight
	Duration              // Ints: units
	UUID                  // Spans: 16 bytes
	Null                  // Ints: all null
	List                  // Spans into Children: the elements
	Struct                // Spans of length 1 into Children: one child per field
	Map                   // Spans into Children: the keys, which are not null, and the values
)

// Limits of a decimal's precision.
const (
	MaxShortDecimal = 18
	MaxDecimal      = 38
)

// Unit is the resolution of a Timestamp, a Time or a Duration.
type Unit uint8

// The units. Only a Duration may count Seconds.
const (
	Micros Unit = iota
	Nanos
	Millis
	Seconds
)

// Duration returns the length of the unit.
func (u Unit) Duration() time.Duration {
	return [...]time.Duration{time.Microsecond, time.Nanosecond, time.Millisecond, time.Second}[u]
}

// Type is a column's type. The zero value is String. Equal types compare equal with ==.
type Type struct {
	Kind             Kind
	Precision, Scale uint8 // of a Decimal
	Bits             uint8 // of an Int or a Float that has fewer than 64, else 0
	Unsigned         bool  // of an Int
	Unit             Unit
	Naive            bool  // a Timestamp is a local time without a zone
	Length           int32 // of a Binary whose values all have this many bytes, else 0
	children         *children
}

// Uint64 is the only Int whose values may exceed an int64.
var Uint64 = Type{Kind: Int, Unsigned: true}

// BitWidth returns the size of an Int or a Float.
func (t Type) BitWidth() int {
	if t.Bits == 0 {
		return 64
	}
	return int(t.Bits)
}

// UsesSpans reports whether the values are bytes that Column.Spans locates in Column.Data.
func (t Type) UsesSpans() bool {
	return t.Kind <= Binary || t.Kind == UUID || t.Kind == Decimal && t.Precision > MaxShortDecimal
}

// IsNested reports whether t is a List, a Struct or a Map.
func (t Type) IsNested() bool { return t.children != nil }

// Contains reports whether matches is true for t or for a type nested in it.
func (t Type) Contains(matches func(Type) bool) bool {
	return matches(t) || slices.ContainsFunc(t.Children(), func(child Field) bool { return child.Type.Contains(matches) })
}

// Time converts a Date or Timestamp value to a time in UTC.
func (t Type) Time(value int64) time.Time {
	switch {
	case t.Kind == Date:
		return time.Unix(value*24*60*60, 0).UTC()
	case t.Unit == Nanos:
		return time.Unix(0, value).UTC()
	case t.Unit == Millis:
		return time.UnixMilli(value).UTC()
	default:
		return time.UnixMicro(value).UTC()
	}
}
