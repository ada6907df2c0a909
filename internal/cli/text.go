package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/millrace-io/millrace/internal/shell"
)

// escapeLine escapes unprintable characters and invalid UTF-8, so that text from files is
// safe to print on one terminal line.
func escapeLine(text string) string {
	var escaped strings.Builder
	for len(text) > 0 {
		char, size := utf8.DecodeRuneInString(text)
		if char == utf8.RuneError && size == 1 || shell.Unprintable(char) {
			escaped.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		} else {
			escaped.WriteString(text[:size])
		}
		text = text[size:]
	}
	return escaped.String()
}

// escapeLines escapes each line of a message. It indents all lines but the first, so that
// a line break in a file name cannot be mistaken for a new message.
func escapeLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = escapeLine(strings.ReplaceAll(line, "\t", "  "))
	}
	return strings.Join(lines, "\n  ")
}

// linePrinter prints one escaped line, with paths made relative.
type linePrinter func(format string, args ...any)

func newLinePrinter(w io.Writer) linePrinter {
	shorten := newPathShortener()
	return func(format string, args ...any) { fmt.Fprintln(w, escapeLine(shorten(fmt.Sprintf(format, args...)))) }
}

// formatCount formats a number and a noun, as in "1 file" or "1,200 files".
func formatCount[N int | int64](number N, noun string) string {
	if number != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(number)) + " " + noun
}

func formatBytes(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

func mapToStrings[T any](items []T, convert func(T) string) []string {
	converted := make([]string, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
