package csv

import (
	"bytes"

	"github.com/millrace-io/millrace/internal/config"
)

// none disables a quote or escape character.
const none = byte(config.None)

// dialect is the syntax of one file.
type dialect struct {
	delimiter, quote, escape byte
	spaced                   bool // a space after the delimiter is part of the delimiter
	comment                  string
}

var standardDialect = dialect{delimiter: ',', quote: '"', escape: none}

// newDialect builds a dialect from options. The delimiter is 0 if it must be detected.
func newDialect(options *config.ReadOptions) dialect {
	d := dialect{delimiter: byte(options.Delimiter), quote: '"', escape: none, comment: options.Comment}
	if d.delimiter == 0 && options.InputFormat == "tsv" {
		d.delimiter = '\t'
	}
	if d.delimiter == none {
		d.delimiter = invalidByte // never occurs in UTF-8, so each line is one field
	}
	if options.Quote != 0 {
		d.quote = byte(options.Quote)
	}
	if options.Escape != 0 && byte(options.Escape) != d.quote {
		d.escape = byte(options.Escape)
	}
	return d
}

func (d *dialect) isComment(text []byte) bool {
	return d.comment != "" && len(text) >= len(d.comment) && string(text[:len(d.comment)]) == d.comment
}

// isBlankByte reports whether a record of only the byte c would be blank.
func (d *dialect) isBlankByte(c byte) bool { return c == d.delimiter || c == ' ' || c == '\t' }

func (d *dialect) isBlank(text []byte) bool {
	for _, c := range text {
		if !d.isBlankByte(c) {
			return false
		}
	}
	return true
}

// shouldSkip reports whether record is blank or a comment.
func (d *dialect) shouldSkip(record []byte) bool { return d.isBlank(record) || d.isComment(record) }

// quoting classifies a field's quotes, in ascending order of severity.
type quoting uint8

const (
	quotesValid     quoting = iota
	quotesLiteral           // "Big" Joe: the quotes are part of the text
	quotesUnescaped         // "say "hi"": quoted, with a bare quote inside
	quotesUnclosed          // spans lines and is followed by text, so another field's quote closed it
)

// appendValue appends the unquoted, unescaped value of field: at most len(field) bytes.
func (d *dialect) appendValue(dst, field []byte) ([]byte, quoting) {
	if len(field) == 0 || field[0] != d.quote {
		return d.appendUnescaped(dst, field), quotesValid
	}
	start, rest := len(dst), field[1:]
	for {
		at := d.indexQuote(rest)
		dst = d.appendUnescaped(dst, rest[:at])
		rest = rest[min(at+1, len(rest)):]
		if len(rest) == 0 || rest[0] != d.quote {
			break
		}
		dst, rest = append(dst, d.quote), rest[1:]
	}
	quotes := d.classifySuffix(field, rest)
	if quotes == quotesLiteral {
		dst = append(dst[:start], field...)
	}
	return dst, quotes
}

// classifyQuotes returns the second result of appendValue without copying the field.
func (d *dialect) classifyQuotes(field []byte) quoting {
	if len(field) == 0 || field[0] != d.quote {
		return quotesValid
	}
	rest := field
	for len(rest) > 0 && rest[0] == d.quote {
		rest = rest[min(d.indexQuote(rest[1:])+2, len(rest)):]
	}
	return d.classifySuffix(field, rest)
}

// classifySuffix classifies a quoted field by suffix, the text after its closing quote.
func (d *dialect) classifySuffix(field, suffix []byte) quoting {
	suffix = bytes.TrimRight(suffix, " \t")
	switch {
	case len(suffix) == 0:
		return quotesValid
	case bytes.ContainsAny(field, "\r\n"):
		return quotesUnclosed
	case suffix[len(suffix)-1] == d.quote:
		return quotesUnescaped
	default:
		return quotesLiteral
	}
}

// indexQuote returns the index of the first unescaped quote, or len(text).
func (d *dialect) indexQuote(text []byte) int {
	if d.escape == none {
		if at := bytes.IndexByte(text, d.quote); at >= 0 {
			return at
		}
		return len(text)
	}
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case d.quote:
			return i
		case d.escape:
			i++
		}
	}
	return len(text)
}

// appendUnescaped removes an escape character only before a character that needs escaping, so that
// \N and C:\data are unchanged.
func (d *dialect) appendUnescaped(dst, text []byte) []byte {
	if d.escape == none {
		return append(dst, text...)
	}
	for i := 0; i < len(text); i++ {
		if text[i] == d.escape && i+1 < len(text) {
			if next := text[i+1]; next == d.quote || next == d.escape || next == d.delimiter || isLineBreak(next) {
				i++
			}
		}
		dst = append(dst, text[i])
	}
	return dst
}

func isLineBreak(c byte) bool { return c == '\n' || c == '\r' }

// indexLineEnd returns the index of the first line break, or len(text).
func indexLineEnd(text []byte) int {
	for i, c := range text {
		if isLineBreak(c) {
			return i
		}
	}
	return len(text)
}

// skipLineBreak returns the index after the line break at end.
func skipLineBreak(text []byte, end int) int {
	if end+1 < len(text) && text[end] == '\r' && text[end+1] == '\n' {
		return end + 2
	}
	return min(end+1, len(text))
}

// countLineBreaks counts LF, CR and CRLF once each.
func countLineBreaks(text []byte) int64 {
	breaks := bytes.Count(text, []byte{'\n'})
	if returns := bytes.Count(text, []byte{'\r'}); returns > 0 {
		breaks += returns - bytes.Count(text, []byte("\r\n"))
	}
	return int64(breaks)
}
