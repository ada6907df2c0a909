package monitor

import (
	"fmt"
	"html/template"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/millrace-io/millrace/internal/shell"
)

// maxTextRunes limits the length of a name, reason or row on the page. A row may have
// megabytes.
const maxTextRunes = 1000

func newTemplateFuncs() template.FuncMap {
	return template.FuncMap{
		"text": sanitizeText, "duration": formatDuration,
		"number":    humanize.Comma,
		"int":       func(number int) int64 { return int64(number) },
		"round":     func(number float64) int64 { return int64(math.Round(number)) },
		"size":      func(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) },
		"ago":       func(timestamp time.Time) string { return formatDuration(time.Since(timestamp)) + " ago" },
		"timestamp": func(timestamp time.Time) string { return timestamp.UTC().Format(time.DateTime) + " UTC" },
		"count": func(number int64, noun string) string {
			if number != 1 {
				noun += "s"
			}
			return humanize.Comma(number) + " " + noun
		},
	}
}

// sanitizeText truncates user data, and replaces characters that would hide or reorder it.
// The template does the HTML escaping.
func sanitizeText(text string) string {
	var sanitized []rune
	for _, char := range strings.TrimRight(text, "\r\n") {
		if len(sanitized) == maxTextRunes {
			return string(sanitized) + "…"
		}
		if shell.Unprintable(char) && char != '\t' && char != '\n' {
			char = '\uFFFD'
		}
		sanitized = append(sanitized, char)
	}
	return string(sanitized)
}

func formatDuration(span time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case span < 2*time.Minute:
		return fmt.Sprintf("%.0f s", max(span, 0).Seconds())
	case span < 2*time.Hour:
		return fmt.Sprintf("%.0f min", span.Minutes())
	case span < 2*day:
		return fmt.Sprintf("%.0f h", span.Hours())
	}
	return fmt.Sprintf("%d days", span/day)
}
