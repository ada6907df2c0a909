//go:build corpus

package parquet

import (
	"cmp"
	"encoding/csv"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// TestCorpus reads every file of Apache's parquet-testing, and compares those
// that come with their expected values.
func TestCorpus(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(os.Getenv("MILLRACE_CORPUS"), "parquet-testing", "*.parquet"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("MILLRACE_CORPUS has no parquet-testing files: %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			file, err := os.ReadFile(path)
			requireNoError(t, err)
			actual := readAsText(t, file)
			expectedCSV, err := os.ReadFile(strings.TrimSuffix(path, ".parquet") + "_expect.csv")
			if errors.Is(err, fs.ErrNotExist) {
				return
			}
			requireNoError(t, err)
			records, err := csv.NewReader(strings.NewReader(string(expectedCSV))).ReadAll()
			requireNoError(t, err)
			expected := make([][]string, len(records[0]))
			for i := range expected {
				expected[i] = []string{actual[i][0]}
				for _, record := range records[1:] {
					expected[i] = append(expected[i], cmp.Or(record[i], "NULL"))
				}
			}
			assertColumns(t, actual, expected)
		})
	}
}
