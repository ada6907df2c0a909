package header

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

// TotalNote is the note for a last row whose first cell satisfies IsTotal.
const TotalNote = "the last row looks like a total and was read as data; --skip-footer 1 leaves it out"

var totalLabels = []string{"total", "totals", "grand total", "sum", "summe", "gesamt", "totaal", "totale", "итого", "합계", "총계", "合計", "合计"}

// IsTotal reports whether cell is the label of a totals row.
func IsTotal(cell []byte) bool {
	label := bytes.Trim(cell, " :")
	return slices.ContainsFunc(totalLabels, func(total string) bool { return bytes.EqualFold(label, []byte(total)) })
}

// NumericHeaderNote is the note for a header whose first name satisfies IsNumber.
const NumericHeaderNote = "the first row starts with a number and was taken as the header; if it is data, use --no-header"

// DetectUnitsRow returns a note if rows[0], the first row below the header, contains units instead
// of values, and otherwise "". line is that row's line number.
func DetectUnitsRow(rows [][]string, line int64) string {
	if len(rows) < 3 || slices.ContainsFunc(rows[0], IsNumber) {
		return ""
	}
	numericColumns, hasNames := 0, false
	for column, cell := range rows[0] {
		if !isEmpty(cell) && isNumericColumn(rows[1:], column) {
			numericColumns++
			hasNames = hasNames || !isMissing(cell)
		}
	}
	if !hasNames || 2*numericColumns <= countValues(rows[0]) {
		return ""
	}
	return fmt.Sprintf("line %d looks like units and was read as data; a number type in --types rejects it", line)
}

func isMissing(cell string) bool {
	return slices.Contains(missingValues, strings.ToLower(strings.TrimSpace(cell)))
}
