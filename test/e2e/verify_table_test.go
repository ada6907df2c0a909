//go:build unix

package e2e

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/millrace-io/millrace/test/harness"
)

func TestVerifyTable_DetectsEachKindOfCorruption(t *testing.T) {
	complete := harness.NewInput("").GenerateCSV("a.csv", 20)
	for _, test := range []struct {
		expected string
		parts    map[string]string
	}{
		{"", map[string]string{"1.csv": complete, "_millrace/1.staged": complete}},
		{"has 0 of 20", nil},
		{"has 19 of 20", map[string]string{"1.csv": harness.NewInput("").GenerateCSV("a.csv", 19)}},
		{"twice", map[string]string{"1.csv": complete, "_millrace/2.csv": complete}},
		{"corrupt", map[string]string{"1.csv": complete[:len(complete)-5]}},
		{"corrupt", map[string]string{"1.csv": complete, "2.parquet": "PAR1"}},
		{"not in the input", map[string]string{"1.csv": harness.NewInput("").GenerateCSV("a.csv", 21)}},
		{"not in the input", map[string]string{"1.csv": strings.Replace(complete, "é", "e", 1)}},
	} {
		input := harness.NewInput("")
		table := fstest.MapFS{}
		input.GenerateCSV("a.csv", 20)
		for name, text := range test.parts {
			table[name] = &fstest.MapFile{Data: []byte(text)}
		}
		if err := input.VerifyTable(table); (err == nil) != (test.expected == "") || err != nil && !strings.Contains(err.Error(), test.expected) {
			t.Errorf("error is %v, expected %q", err, test.expected)
		}
	}
}
