// Package suggest finds corrections for misspelled column names, keys and flags.
package suggest

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/millrace-io/millrace/internal/schema"
)

const (
	// maxListedNames limits the number of names in a hint.
	maxListedNames = 12
	// maxTypoDistance is the largest edit distance that FindNearest accepts.
	maxTypoDistance = 3
)

// FindNearest returns the candidate with the smallest edit distance from input in lower
// case, or "" if none is close enough to be a typo. The first candidate wins a tie.
func FindNearest(input string, candidates []string) string {
	inputRunes := []rune(strings.ToLower(input))
	limit := min(maxTypoDistance, len(inputRunes)/3+1)
	nearest := ""
	for _, candidate := range candidates {
		if distance := computeEditDistance(inputRunes, []rune(candidate)); distance <= limit {
			nearest = candidate
			limit = distance - 1
		}
	}
	return nearest
}

// FindSimilarColumns returns the quoted names of the fields that are similar to name: after
// normalization, the edit distance is at most a third of the shorter name, rounded up.
func FindSimilarColumns(name string, fields []schema.Field) (similar []string) {
	nameRunes := []rune(schema.NormalizeName(name))
	for _, field := range fields {
		fieldRunes := []rune(schema.NormalizeName(field.Name))
		shorter := min(len(nameRunes), len(fieldRunes))
		longer := max(len(nameRunes), len(fieldRunes))
		limit := (shorter + 2) / 3
		if longer-shorter <= limit && computeEditDistance(nameRunes, fieldRunes) <= limit {
			similar = append(similar, strconv.Quote(field.Name))
		}
	}
	return similar
}

// FormatColumnHint formats a hint for a name that is not among fields. The hint lists the similar
// names or, if there are none, the first maxListedNames fields.
func FormatColumnHint(name string, fields []schema.Field) string {
	if similar := FindSimilarColumns(name, fields); len(similar) > 0 {
		return "did you mean " + strings.Join(similar[:min(len(similar), maxListedNames)], " or ") + "?"
	}
	if len(fields) == 0 {
		return "there is no known column"
	}
	var listed []string
	for _, field := range fields[:min(len(fields), maxListedNames)] {
		listed = append(listed, strconv.Quote(field.Name))
	}
	hint := "there are " + strings.Join(listed, ", ")
	if omittedCount := len(fields) - len(listed); omittedCount > 0 {
		hint += fmt.Sprintf(" and %d more", omittedCount)
	}
	return hint
}

// computeEditDistance returns the Levenshtein distance between a and b.
func computeEditDistance(a, b []rune) int {
	costs := make([]int, len(b)+1)
	for j := range costs {
		costs[j] = j
	}
	for i := range a {
		diagonal := costs[0]
		costs[0] = i + 1
		for j := range b {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, costs[j+1] = costs[j+1], min(diagonal, costs[j]+1, costs[j+1]+1)
		}
	}
	return costs[len(b)]
}
