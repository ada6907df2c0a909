// Package jsonsplit splits JSON arrays and objects into their items, one level at a time.
package jsonsplit

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"io"
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
)

// Splitter keeps its buffers between calls. The zero value is ready to use.
type Splitter struct {
	// Keys has a row for each member of the last object, and none for an array.
	Keys batch.Column
	// Values has the JSON text of each item, without line breaks.
	Values batch.Column
	// HasInexactKey is true if an unpaired surrogate in a key was replaced with U+FFFD.
	HasInexactKey bool

	input   bytes.Buffer
	decoder jsontext.Decoder
}

// A map may repeat a key, and a value that stays JSON text may have an unpaired surrogate.
var decoderOptions = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// Split fills Keys and Values. It returns false unless text is one valid JSON value of the
// given kind, which is jsontext.KindBeginArray or jsontext.KindBeginObject.
func (s *Splitter) Split(text []byte, kind jsontext.Kind) bool {
	s.Keys.Reset()
	s.Values.Reset()
	s.HasInexactKey = false
	s.input.Reset()
	s.input.Write(text)
	s.decoder.Reset(&s.input, decoderOptions...)
	if token, err := s.decoder.ReadToken(); err != nil || token.Kind() != kind {
		return false
	}
	for next := s.decoder.PeekKind(); next != jsontext.KindEndArray && next != jsontext.KindEndObject; next = s.decoder.PeekKind() {
		if kind == jsontext.KindBeginObject {
			key, err := s.decoder.ReadValue()
			if err != nil {
				return false
			}
			s.HasInexactKey = !appendUnquoted(&s.Keys, key) || s.HasInexactKey
		}
		value, err := s.decoder.ReadValue()
		if err == nil && (value[0] == '[' || value[0] == '{') && bytes.ContainsAny(value, "\r\n") {
			value = value.Clone()
			err = value.Compact(decoderOptions...)
		}
		if err != nil {
			return false
		}
		s.Values.AppendBytes(value)
	}
	if _, err := s.decoder.ReadToken(); err != nil {
		return false
	}
	_, err := s.decoder.ReadToken()
	return errors.Is(err, io.EOF)
}

// IsNull reports whether value is JSON's null.
func IsNull(value []byte) bool { return string(value) == "null" }

// AppendValue adds a JSON value to a text column as the JSON decoder would: a string is
// unquoted, and any other value is a literal. Nulls and Literals must have an entry for each
// row. It returns false for a string with an unpaired surrogate, which stays JSON text.
func AppendValue(column *batch.Column, value []byte) (ok bool) {
	isString := value[0] == '"'
	if isString {
		if appendUnquoted(column, value) {
			column.Nulls, column.Literals = append(column.Nulls, false), append(column.Literals, false)
			return true
		}
		column.Spans = column.Spans[:len(column.Spans)-1]
	}
	AppendLiteral(column, value)
	return !isString
}

// AppendLiteral is AppendValue, except that a string also stays JSON text.
func AppendLiteral(column *batch.Column, value []byte) {
	isNull := IsNull(value)
	if isNull {
		value = nil
	}
	column.AppendBytes(value)
	column.Nulls, column.Literals = append(column.Nulls, isNull), append(column.Literals, !isNull)
}

func appendUnquoted(column *batch.Column, quoted []byte) (isExact bool) {
	start := len(column.Data)
	data, err := jsontext.AppendUnquote(column.Data, quoted)
	column.Data = slices.Grow(data, batch.Padding)
	column.Spans = append(column.Spans, batch.Span{Start: uint32(start), Len: uint32(len(data) - start)})
	return err == nil
}
