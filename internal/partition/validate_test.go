package partition

import (
	"slices"
	"strings"
	"testing"
)

func TestSplitAndReject_RejectsOnlyInvalidRows(t *testing.T) {
	long := strings.Repeat("x", maxSegmentBytes)
	for _, c := range []struct {
		key              string
		values, expected []string
	}{
		{"k", []string{"a", long, "b"}, []string{"k=a", "k=b"}},
		{"k", []string{long}, nil},
		{"year(k)", []string{"soon", "2024-01-02", null}, []string{"k_year=2024", "k_year=" + nullValue}},
	} {
		b := newKeyBatch(t, "string", c.values...)
		scheme, _ := Parse([]string{c.key})
		splitter, _ := scheme.NewSplitter(b.Fields)
		kept, groups, rejects, err := splitter.SplitAndReject(b)
		if err != nil {
			t.Fatal(err)
		}
		var paths []string
		for _, group := range groups {
			paths = append(paths, splitter.Path(group))
		}
		if !slices.Equal(paths, c.expected) || kept.Rows != len(c.expected) || len(rejects) != 1 || !strings.Contains(rejects[0].Reason, `column "k"`) {
			t.Errorf("%s: kept %d rows in %q, rejected %v", c.key, kept.Rows, paths, rejects)
		}
	}
}
