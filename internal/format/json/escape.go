package json

import (
	"bytes"
	"unicode/utf16"
	"unicode/utf8"
)

// unescaped maps the letter after a backslash to its character.
var unescaped = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

func hexValue(c byte) rune {
	switch {
	case c-'0' <= 9:
		return rune(c - '0')
	case c|0x20-'a' <= 5:
		return rune(c|0x20-'a') + 10
	default:
		return -1
	}
}

func parseCodeUnit(digits []byte) rune {
	return hexValue(digits[0])<<12 | hexValue(digits[1])<<8 | hexValue(digits[2])<<4 | hexValue(digits[3])
}

// appendUnescaped decodes the content of a syntactically valid string. The result is never longer
// than the input.
func appendUnescaped(dst, rawKey []byte) ([]byte, scanStatus) {
	for {
		plain := bytes.IndexByte(rawKey, '\\')
		if plain < 0 {
			return append(dst, rawKey...), scanOK
		}
		dst = append(dst, rawKey[:plain]...)
		rawKey = rawKey[plain:]
		if rawKey[1] != 'u' {
			dst = append(dst, unescaped[rawKey[1]])
			rawKey = rawKey[2:]
			continue
		}
		char := parseCodeUnit(rawKey[2:])
		if rawKey = rawKey[6:]; utf16.IsSurrogate(char) {
			if !bytes.HasPrefix(rawKey, []byte(`\u`)) {
				return dst, unpairedSurrogate
			}
			if char = utf16.DecodeRune(char, parseCodeUnit(rawKey[2:])); char == utf8.RuneError {
				return dst, unpairedSurrogate
			}
			rawKey = rawKey[6:]
		}
		dst = utf8.AppendRune(dst, char)
	}
}

// appendCompact copies the valid value in text[at:end] without its white space.
func appendCompact(dst, text []byte, at, end int) []byte {
	for at < end {
		if text[at] == '"' {
			after, _ := scanString(text, at+1)
			dst, at = append(dst, text[at:after]...), after
			continue
		}
		if text[at] > ' ' {
			dst = append(dst, text[at])
		}
		at++
	}
	return dst
}
