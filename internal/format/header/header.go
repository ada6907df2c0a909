// Package header distinguishes a table's header from the title or notes above it, and detects rows
// of units and totals.
package header

import (
	"slices"
	"strings"
	"unicode"
)

// SampleRows is the number of leading rows to pass to Find.
const SampleRows = 40

// Find returns the index of the header among a file's first rows, which may be empty and of any
// length. If certain is false, index is only the most likely row: the caller must fail and
// recommend --skip-rows, because a wrong choice loses a row.
func Find(rows [][]string) (index int, certain bool) {
	first := slices.IndexFunc(rows, func(row []string) bool { return countValues(row) > 0 })
	if first < 0 {
		return 0, true
	}
	width := medianWidth(rows)
	top := slices.IndexFunc(rows, func(row []string) bool { return isFullWidth(row, width) })
	switch {
	case top < 0:
		return first, true
	case top > first:
		return chooseHeader(rows, first, top, width)
	case width == 1 && hasSingleColumnTitle(rows[first:]):
		return first + 2, false
	default:
		return first, true
	}
}

// chooseHeader decides between first, the first non-empty row, and top, the first full-width row.
func chooseHeader(rows [][]string, first, top, width int) (index int, certain bool) {
	onlyNotes, onlyComments := true, true
	for _, row := range rows[first:top] {
		if countValues(row) > 0 {
			onlyNotes = onlyNotes && isNote(row)
			onlyComments = onlyComments && isComment(row)
		}
	}
	hasNames := areColumnNames(rows[top])
	separated := countValues(rows[top-1]) == 0 || hasNumericColumn(rows[top], rows[top+1:])
	switch {
	case hasNames && (onlyComments || onlyNotes && separated):
		return top, true
	case hasNames && (separated || 2*countValues(rows[first]) <= width), onlyNotes && !areAllNumbers(rows[top]):
		return top, false
	default:
		return first, true
	}
}

// medianWidth returns the median number of values per row, weighted by that number, so that many
// short notes do not outweigh a few table rows.
func medianWidth(rows [][]string) int {
	widths, values := make([]int, 0, len(rows)), 0
	for _, row := range rows {
		if !isComment(row) {
			widths = append(widths, countValues(row))
			values += countValues(row)
		}
	}
	slices.Sort(widths)
	seen := 0
	for _, width := range widths {
		if seen += width; 2*seen >= values {
			return max(width, 1)
		}
	}
	return 1
}

// isFullWidth reports whether row has width values. Its first cell may be empty, as it is above a
// column of row labels.
func isFullWidth(row []string, width int) bool {
	values := countValues(row)
	if values == 0 || isComment(row) && (values < width || strings.Contains(row[0], ":")) {
		return false
	}
	return values >= width || values == width-1 && isEmpty(row[0]) && !isEmpty(row[values])
}

// hasSingleColumnTitle detects several words, an empty row, and then a column name with values.
func hasSingleColumnTitle(rows [][]string) bool {
	return len(rows) > 3 && strings.Contains(firstValue(rows[0]), " ") &&
		countValues(rows[1]) == 0 && areColumnNames(rows[2]) && countValues(rows[3]) > 0
}

// isComment detects a line such as "# Exported today", but not a column named "#".
func isComment(row []string) bool {
	return len(row) > 0 && strings.HasPrefix(row[0], "#") && len(row[0]) > 1 &&
		(row[0][1] == ' ' || row[0][1] == '#' || strings.Contains(row[0], ": "))
}

// isNote detects a title, a comment, or a label and its value.
func isNote(row []string) bool {
	text := firstValue(row)
	isLabel := strings.HasSuffix(text, ":") || strings.Contains(text, ": ")
	return !IsNumber(text) && (countValues(row) == 1 || isLabel || isComment(row))
}

// areColumnNames reports whether every cell of row could be a column name.
func areColumnNames(row []string) bool {
	for _, cell := range row {
		if IsNumber(cell) || isMissing(cell) {
			return false
		}
	}
	return countValues(row) > 0
}

var missingValues = []string{"na", "n/a", "nan", "null", "none", "-", "true", "false"}

// hasNumericColumn reports whether any of names is above a numeric column.
func hasNumericColumn(names []string, below [][]string) bool {
	for column, name := range names {
		if !isEmpty(name) && isNumericColumn(below, column) {
			return true
		}
	}
	return false
}

// isNumericColumn reports whether more than three quarters of a column's values are numbers.
func isNumericColumn(rows [][]string, column int) bool {
	values, numbers := 0, 0
	for _, row := range rows {
		if column < len(row) && !isEmpty(row[column]) && countValues(row) > 1 {
			values++
			if IsNumber(row[column]) {
				numbers++
			}
		}
	}
	return 4*numbers > 3*values
}

func areAllNumbers(row []string) bool {
	return !slices.ContainsFunc(row, func(cell string) bool { return !isEmpty(cell) && !IsNumber(cell) })
}

// IsNumber reports whether cell has digits and no letters, which includes amounts, dates and
// times.
func IsNumber(cell string) bool {
	return strings.ContainsFunc(cell, unicode.IsDigit) && !strings.ContainsFunc(cell, unicode.IsLetter)
}

func isEmpty(cell string) bool { return strings.TrimSpace(cell) == "" }

func countValues(row []string) (values int) {
	for _, cell := range row {
		if !isEmpty(cell) {
			values++
		}
	}
	return values
}

func firstValue(row []string) string {
	for _, cell := range row {
		if !isEmpty(cell) {
			return strings.TrimSpace(cell)
		}
	}
	return ""
}
