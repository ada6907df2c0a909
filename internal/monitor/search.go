package monitor

import (
	"bytes"
	"cmp"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/millrace-io/millrace/internal/table/ledger"
)

// topFiles keeps the first limit files in compare order, without sorting all files.
type topFiles struct {
	limit   int
	compare func(a, b *ledger.File) int
	// totalCount counts all added files, including discarded ones.
	totalCount int
	candidates []*ledger.File
	// cutoff is the last file that was kept when candidates were last truncated, or nil.
	cutoff *ledger.File
}

func (s *topFiles) add(file *ledger.File) {
	s.totalCount++
	if s.cutoff != nil && s.compare(file, s.cutoff) > 0 {
		return
	}
	s.candidates = append(s.candidates, file)
	if len(s.candidates) == 2*s.limit {
		s.cutoff = s.getSorted()[s.limit-1]
	}
}

func (s *topFiles) getSorted() []*ledger.File {
	slices.SortFunc(s.candidates, s.compare)
	s.candidates = s.candidates[:min(len(s.candidates), s.limit)]
	return s.candidates
}

func compareNewestFirst(a, b *ledger.File) int {
	if a.Commit != b.Commit {
		return cmp.Compare(b.Commit, a.Commit)
	}
	return cmp.Compare(a.Path, b.Path)
}

func compareUnresolvedFirst(a, b *ledger.File) int {
	unresolvedRank := func(file *ledger.File) int64 {
		return boolToInt(file.State == ledger.Failed || file.State == ledger.Held)
	}
	return cmp.Or(cmp.Compare(unresolvedRank(b), unresolvedRank(a)), compareNewestFirst(a, b))
}

// searchFiles returns the files that match query, and the subset that has rejected rows.
func searchFiles(files []*ledger.File, query pageQuery) (found, withRejects *topFiles) {
	found = &topFiles{limit: query.getListLimit(), compare: compareUnresolvedFirst}
	withRejects = &topFiles{limit: query.getListLimit(), compare: compareNewestFirst}
	text := appendLower(nil, query.SearchText)
	var lowered []byte
	containsText := func(field string) bool {
		lowered = appendLower(lowered[:0], field)
		return bytes.Contains(lowered, text)
	}
	for _, file := range files {
		if query.State != "" && query.State != file.State.String() || len(text) > 0 && !containsText(file.Path) && !containsText(file.Details().Reason) {
			continue
		}
		found.add(file)
		if file.TotalCounts().Rejected > 0 {
			withRejects.add(file)
		}
	}
	return found, withRejects
}

// appendLower appends text in lower case. Unlike strings.ToLower, it does not allocate for
// each file.
func appendLower(dst []byte, text string) []byte {
	for _, char := range text {
		dst = utf8.AppendRune(dst, unicode.ToLower(char))
	}
	return dst
}
