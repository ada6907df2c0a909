package cli

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestPathShortener_OnlyUnderWorkingDirectory(t *testing.T) {
	workingDir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(workingDir)
	expandPlaceholder := strings.NewReplacer("HERE", filepath.ToSlash(workingDir)).Replace
	for text, expected := range map[string]string{
		"Read it as: HERE/out/*.parquet":             "Read it as: out/*.parquet",
		"millrace rejects 'HERE/my table'":           "millrace rejects 'my table'",
		"HERE/a.csv: millrace retry HERE/t HERE/a.c": "a.csv: millrace retry HERE/t HERE/a.c",
		"HERE HERE2/a /mntHERE/a HERE/-a":            "HERE HERE2/a /mntHERE/a HERE/-a",
	} {
		if actual := newPathShortener()(expandPlaceholder(text)); actual != expandPlaceholder(expected) {
			t.Errorf("actual %q, expected %q", actual, expandPlaceholder(expected))
		}
	}
}
