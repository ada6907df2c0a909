package csv

import (
	"bytes"
	"fmt"
	"slices"
	"unicode/utf8"

	fastutf8 "github.com/segmentio/asm/utf8"

	"github.com/millrace-io/millrace/internal/format"
)

const (
	reasonUnclosedQuote  = "a quote opens here and never closes; repair the file, or use --quote none if quotes are plain text"
	reasonUnescapedQuote = "a quoted field has a quote inside that is not doubled; use --escape if it is escaped, or --quote none"
	reasonNotUTF8        = "the text is not UTF-8; name its encoding with --encoding, such as windows-1252, cp949 or utf-16"
)

var (
	reasonTooLong = fmt.Sprintf("the record is over the limit of %d MiB", format.MaxRecordBytes>>20)
	reasonTooWide = fmt.Sprintf("the record is over the limit of %d columns", format.MaxColumns)
)

// errorAt returns a format.LineError for an offset in the window's text.
func (w *window) errorAt(at int, reason string) error {
	return &format.LineError{Line: w.lines + 1 + countLineBreaks(w.text()[:at]), Reason: reason}
}

// checkUTF8 checks the first size bytes of the window's text.
func (w *window) checkUTF8(size int) error {
	text := w.text()[:size]
	if fastutf8.Valid(text) {
		return nil
	}
	at := 0
	for {
		r, width := utf8.DecodeRune(text[at:])
		if r == utf8.RuneError && width <= 1 {
			return w.errorAt(at, reasonNotUTF8)
		}
		at += width
	}
}

// otherFormats lists the formats that are often saved with a CSV extension.
var otherFormats = []struct {
	prefixes []string // case-insensitive
	reason   string
}{
	{
		[]string{"<!doctype html", "<html", "<head>", "<body>", "<table>", "<table ", "<!--", "<meta ", "<script"},
		"this is an HTML page, not CSV; a download may have saved an error or sign-in page",
	},
	{[]string{"<?xml"}, "this is an XML document, not CSV; a download may have saved an error page"},
	{[]string{`{"`, `[{"`}, "this is JSON, not CSV; use --input-format json"},
	{[]string{"PK\x03\x04"}, "this is an Excel workbook or a zip archive, not CSV; use --input-format xlsx, or name it .zip"},
	{[]string{"PAR1\x15"}, "this is a Parquet file, not CSV; use --input-format parquet"},
}

// detectOtherFormat returns the reason why a file with this first line is not CSV, or "".
func detectOtherFormat(line []byte) string {
	line = bytes.TrimLeft(line, " \t")
	if len(line) > 0 && bytes.IndexByte([]byte("<{[P"), line[0]) >= 0 {
		hasPrefix := func(start string) bool { return bytes.EqualFold(line[:min(len(line), len(start))], []byte(start)) }
		for _, known := range otherFormats {
			if slices.ContainsFunc(known.prefixes, hasPrefix) {
				return known.reason
			}
		}
	}
	if bytes.IndexByte(line, 0) >= 0 {
		return reasonNotUTF8
	}
	return ""
}
