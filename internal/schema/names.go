package schema

import (
	"slices"
	"strings"
	"unicode"
)

// NameIndex matches names with a list of targets, each of which has one or more spellings.
// The zero value is empty.
type NameIndex struct {
	names [][]string
	exact map[string]int
	// similar lists the targets by the result of GetMatchKey.
	similar map[string][]int
}

// NewNameIndex returns the index of the names of fields.
func NewNameIndex(fields []Field) *NameIndex {
	index := &NameIndex{}
	for i, field := range fields {
		index.Add(i, field.Name)
	}
	return index
}

// Add gives target, which is at most the number of targets so far, another spelling.
func (x *NameIndex) Add(target int, name string) {
	if x.exact == nil {
		x.exact, x.similar = map[string]int{}, map[string][]int{}
	}
	if target == len(x.names) {
		x.names = append(x.names, nil)
	}
	x.names[target] = append(x.names[target], name)
	if _, found := x.exact[name]; !found {
		x.exact[name] = target
	}
	if key := GetMatchKey(name); !slices.Contains(x.similar[key], target) {
		x.similar[key] = append(x.similar[key], target)
	}
}

// FindExact returns the target that has exactly this spelling, or -1.
func (x *NameIndex) FindExact(name string) int {
	if target, found := x.exact[name]; found {
		return target
	}
	return -1
}

// Find returns the target of a single name, or -1.
func (x *NameIndex) Find(name string) int { return x.Match([]string{name})[0] }

// Match returns the target of each of names, or -1. An exact spelling wins, and only
// exact spellings can give two names one target. The other names then match by letter
// case, and last by their words, where the name and the target have no other candidate.
func (x *NameIndex) Match(names []string) []int {
	targets := make([]int, len(names))
	for i, name := range names {
		targets[i] = x.FindExact(name)
	}
	if len(x.names) == 0 || !slices.Contains(targets, -1) {
		return targets
	}
	claimed := make(map[int]bool, len(targets))
	for _, target := range targets {
		claimed[target] = true
	}
	for _, isSame := range []func(a, b string) bool{isSameIgnoringCase, AreSimilar} {
		candidates, demand := map[int][]int{}, map[int]int{}
		for i, name := range names {
			if targets[i] >= 0 {
				continue
			}
			for _, target := range x.similar[GetMatchKey(name)] {
				if !claimed[target] && slices.ContainsFunc(x.names[target], func(other string) bool { return isSame(name, other) }) {
					candidates[i] = append(candidates[i], target)
					demand[target]++
				}
			}
		}
		for i, found := range candidates {
			if len(found) == 1 && demand[found[0]] == 1 {
				targets[i], claimed[found[0]] = found[0], true
			}
		}
	}
	return targets
}

// MatchFields returns, for each of fields, the index of the one of targets that it matches, or -1.
func MatchFields(fields, targets []Field) []int {
	return NewNameIndex(targets).Match(ListNames(fields))
}

// ListNames returns the names of fields.
func ListNames(fields []Field) []string {
	names := make([]string, len(fields))
	for i, field := range fields {
		names[i] = field.Name
	}
	return names
}

func isSameIgnoringCase(a, b string) bool { return NormalizeName(a) == NormalizeName(b) }

// AreSimilar reports whether a and b differ only in letter case and in how their words are
// joined. A name without any word boundary, such as orderid, is similar to every division of it.
func AreSimilar(a, b string) bool {
	wordsA, wordsB := splitWords(a), splitWords(b)
	return GetMatchKey(a) == GetMatchKey(b) && (len(wordsA) == 1 || len(wordsB) == 1 || slices.Equal(wordsA, wordsB) || isSameIgnoringCase(a, b))
}

// GetMatchKey returns a key that similar names share.
func GetMatchKey(name string) string { return strings.Join(splitWords(NormalizeName(name)), "") }

// splitWords returns the normalized words of name. It keeps the separators that carry
// meaning: those at either end (_id), between digits (x1_1) and a minus before a digit (t-1).
func splitWords(name string) (words []string) {
	runes := []rune(strings.TrimSpace(name))
	var word []rune
	for i := 0; i < len(runes); {
		end := i
		for end < len(runes) && (unicode.IsSpace(runes[end]) || strings.ContainsRune("_-./", runes[end])) {
			end++
		}
		switch {
		case end == len(runes):
			return append(words, NormalizeName(string(word)+string(runes[i:])))
		case i == 0:
			word = append(word, runes[:end]...)
		case end > i && unicode.IsDigit(runes[end]) && unicode.IsDigit(runes[i-1]):
			word = append(word, '_')
		case end > i && unicode.IsDigit(runes[end]) && runes[end-1] == '-':
			word = append(word, '-')
		case end > i || startsWord(runes, i):
			words, word = append(words, NormalizeName(string(word))), word[:0]
		}
		word, i = append(word, runes[end]), end+1
	}
	return append(words, NormalizeName(string(word)))
}

// startsWord detects the boundaries in orderId, HTTPStatus and line1.
func startsWord(runes []rune, i int) bool {
	previous, current := runes[i-1], runes[i]
	beforeLower := i+1 < len(runes) && unicode.IsLower(runes[i+1])
	return unicode.IsDigit(previous) != unicode.IsDigit(current) || unicode.IsUpper(current) && (unicode.IsLower(previous) || unicode.IsUpper(previous) && beforeLower)
}
