package json

import (
	"encoding/binary"
	"math/bits"
)

// scanStatus is the reason why a scan stopped. The returned offset is where it stopped.
type scanStatus uint8

const (
	scanOK scanStatus = iota
	expectedValue
	expectedKey
	expectedColon
	expectedComma
	expectedDigit
	expectedQuote
	expectedEscape
	expectedLineEnd
	tooDeep
	// These are not syntax errors.
	notObject
	unpairedSurrogate
	newKey
)

const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

// scanner validates JSON syntax. text ends in a zero byte, which stops every scan, followed by
// padding, so scans need no end-of-input checks.
type scanner struct {
	text         []byte
	oneLine      bool // a line break is not white space
	maxDepth     int
	skippedSpace bool // set when white space is skipped
}

func (s *scanner) skipSpace(at int) int {
	for {
		if c := s.text[at]; c > ' ' || c != ' ' && c != '\t' && c != '\r' && (c != '\n' || s.oneLine) {
			return at
		}
		s.skippedSpace = true
		at++
	}
}

// specialMask sets the high bit of the first byte of word that a JSON string must escape: a quote,
// a backslash or a control character.
func specialMask(word uint64) uint64 {
	// Flipping bit 1 keeps control characters below 0x20 and puts the quote there.
	low, backslash := (word^lowBits*0x02)-lowBits*0x21, (word^lowBits*'\\')-lowBits
	return (low | backslash) &^ word & highBits
}

// indexSpecial returns the offset of the first special byte from at on.
func indexSpecial(text []byte, at int) int {
	for {
		if found := specialMask(binary.LittleEndian.Uint64(text[at : at+8])); found != 0 {
			return at + bits.TrailingZeros64(found)>>3
		}
		at += 8
	}
}

func skipDigits(text []byte, at int) int {
	for {
		word := binary.LittleEndian.Uint64(text[at:at+8]) ^ lowBits*'0'
		if found := (word + lowBits*0x76 | word) & highBits; found != 0 {
			return at + bits.TrailingZeros64(found)>>3
		}
		at += 8
	}
}

// scanString scans from inside a string to just after its closing quote.
func scanString(text []byte, at int) (int, scanStatus) {
	for {
		at = indexSpecial(text, at)
		switch {
		case text[at] == '"':
			return at + 1, scanOK
		case text[at] != '\\':
			return at, expectedQuote
		case text[at+1] == 'u':
			for digit := at + 2; digit < at+6; digit++ {
				if hexValue(text[digit]) < 0 {
					return digit, expectedEscape
				}
			}
			at += 6
		case unescaped[text[at+1]] == 0:
			return at + 1, expectedEscape
		default:
			at += 2
		}
	}
}

func scanNumber(text []byte, at int) (int, scanStatus) {
	if text[at] == '-' {
		at++
	}
	end := skipDigits(text, at)
	if end == at {
		return at, expectedDigit
	}
	if end > at+1 && text[at] == '0' {
		return at + 1, expectedComma
	}
	if text[end] == '.' {
		at = end + 1
		if end = skipDigits(text, at); end == at {
			return at, expectedDigit
		}
	}
	if text[end]|0x20 == 'e' {
		if at = end + 1; text[at] == '+' || text[at] == '-' {
			at++
		}
		if end = skipDigits(text, at); end == at {
			return at, expectedDigit
		}
	}
	return end, scanOK
}

func scanKeyword(text []byte, at int, word string) (int, scanStatus) {
	for i := range len(word) {
		if text[at+i] != word[i] {
			return at + i, expectedValue
		}
	}
	return at + len(word), scanOK
}

// scanValue scans a value that is nested in depth arrays and objects.
func (s *scanner) scanValue(at, depth int) (int, scanStatus) {
	switch c := s.text[at]; {
	case c == '"':
		return scanString(s.text, at+1)
	case c == '-' || c-'0' <= 9:
		return scanNumber(s.text, at)
	case c == '{' || c == '[':
		return s.scanContainer(at, depth+1)
	case c == 't':
		return scanKeyword(s.text, at, "true")
	case c == 'f':
		return scanKeyword(s.text, at, "false")
	default:
		return scanKeyword(s.text, at, "null")
	}
}

func (s *scanner) scanContainer(at, depth int) (int, scanStatus) {
	if depth > s.maxDepth {
		return at, tooDeep
	}
	closer := s.text[at] + ('}' - '{') // the same distance as from [ to ]
	if at = s.skipSpace(at + 1); s.text[at] == closer {
		return at + 1, scanOK
	}
	for {
		var status scanStatus
		if closer == '}' {
			if _, at, status = s.scanKey(at); status != scanOK {
				return at, status
			}
		}
		if at, status = s.scanValue(at, depth); status != scanOK {
			return at, status
		}
		switch at = s.skipSpace(at); s.text[at] {
		case closer:
			return at + 1, scanOK
		case ',':
			at = s.skipSpace(at + 1)
		default:
			return at, expectedComma
		}
	}
}

// scanKey scans a key and its colon. It returns the source text between the key's quotes, and the
// offset of the value.
func (s *scanner) scanKey(at int) (rawKey []byte, value int, status scanStatus) {
	if s.text[at] != '"' {
		return nil, at, expectedKey
	}
	end, status := scanString(s.text, at+1)
	if status != scanOK {
		return nil, end, status
	}
	colon := s.skipSpace(end)
	if s.text[colon] != ':' {
		return nil, colon, expectedColon
	}
	return s.text[at+1 : end-1], s.skipSpace(colon + 1), scanOK
}

// scanMember scans to the next value, from an object's opening brace if first is true, or else
// from the end of a value. At the end of the object rawKey is nil, and next is the offset after
// the closing brace.
func (s *scanner) scanMember(at int, first bool) (rawKey []byte, next int, status scanStatus) {
	if first {
		at++
	}
	switch at = s.skipSpace(at); {
	case s.text[at] == '}':
		return nil, at + 1, scanOK
	case first:
		return s.scanKey(at)
	case s.text[at] == ',':
		return s.scanKey(s.skipSpace(at + 1))
	default:
		return nil, at, expectedComma
	}
}
