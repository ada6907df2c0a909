package pipeline

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
)

func TestRun_SkipsPartsOfAnotherTable(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("a.csv", "n\n1\n")
	f.writeFile("part-00000-c000.csv", "n\n2\n")
	f.cfg.Output.Path = f.getPath("first")
	f.run()
	f.cfg.Output.Path = f.getPath("second")
	result := f.run()
	f.assertFiles(result, FileCounts{Done: 2, Skipped: 1})
	f.assertContains(result.Skipped[0].Reason, "another Millrace table", "--glob '**/part-*'")
	f.assertRows("n=1", "n=2")

	f.cfg.Sources, f.cfg.Output.Path = []Source{{Path: f.getPath("first/**/part-*")}}, f.getPath("third")
	f.run()
	f.assertRows("n=1", "n=2")
}

func TestRun_DetectsMoveOfAncestorOrDescendant(t *testing.T) {
	for name, steps := range map[string][]string{"above": {""}, "below": {"in/2024", "in"}, "a file": {"in/2024/a.csv", "in"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.writeFile("2024/a.csv", "n\n1\n")
			f.writeFile("b.csv", "n\n2\n")
			f.run()
			home := t.TempDir()
			f.requireNoError(os.Rename(f.sourceDir, filepath.Join(home, "in")))
			for _, step := range steps {
				f.cfg.Sources, f.options.SourceIs = []Source{{Path: filepath.Join(home, step)}}, "moved"
				f.run()
				f.assertRows("n=1", "n=2")
			}
			f.options.SourceIs = ""
			f.assertFiles(f.run(), FileCounts{Unchanged: 2})
		})
	}
}

func TestRun_SiblingDirectoryIsNotAMove(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("2024/a.csv", "n\n1\n")
	f.writeFile("2025/a.csv", "n\n2\n")
	for _, path := range []string{f.getPath("2024"), f.sourceDir} {
		f.cfg.Sources = []Source{{Path: path}}
		f.run()
	}
	f.assertRows("n=1", "n=2")
}

func TestRun_ReplacesRewrittenFileWithoutRows(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("a.json", "[]")
	f.run()
	f.writeFile("a.json", `[{"n":1}]`)
	f.assertFiles(f.run(), FileCounts{Done: 1})
	f.assertRows("n=1")
}

func TestRebuild_KeepsAcceptedFiles(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.OnNewColumn = config.Hold
	f.writeFile("a.csv", "n\n1\n")
	f.run()
	f.writeFile("stranger.csv", "x\n2\n")
	f.writeFile("wider.csv", "n,m\n3,4\n")
	f.writeFile("unasked.csv", "y\n5\n")
	f.assertFiles(f.run(), FileCounts{Unchanged: 1, Held: 3})
	f.retry(Choice{Paths: []string{"stranger.csv", "wider.csv"}})
	f.options.Rebuild = true
	f.assertFiles(f.run(), FileCounts{Done: 3, Held: 1})
	f.assertRows("n=1", "x=2", "n=3 m=4")
}

func TestDryRun_PredictsRepairOfTruncatedPart(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("a.csv", "n\n1\n")
	f.run()
	f.requireNoError(os.Truncate(filepath.Join(f.cfg.Output.Path, f.loadState().Parts[0].Name), 10))
	for _, dryRun := range []bool{true, false} {
		cfg := Config{Output: f.cfg.Output, DryRun: dryRun}
		f.assertFiles(f.requireResult(Retry(f.Context(), cfg, Choice{}, f.options)), FileCounts{Done: 1})
	}
	f.assertRows("n=1")
}

func TestDryRun_PredictsRefusedRebuild(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("a.csv", "n\n1\n")
	f.writeFile("b.csv", "n\n2\n")
	f.run()
	f.options.Rebuild, f.cfg.DryRun = true, true
	f.assertFiles(f.run(), FileCounts{Done: 2})
	f.requireNoError(os.Remove(f.getPath("b.csv")))
	f.assertRunFails("would lose", "b.csv")
	f.options.Force = true
	f.assertFiles(f.run(), FileCounts{Done: 1})
}

func TestRun_NotesEmptyPartitionKeyOnce(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.Output.PartitionBy = []string{"k"}
	for i, expected := range []int{0, 1, 0} {
		f.writeFile(strings.Repeat("a", i+1)+".csv", []string{"n,k\n1,\n2,x=\n", "n,k\n3,\"\"\n", "n,k\n4,\"\"\n"}[i])
		if notes := f.run().Notes; len(notes) != expected || expected > 0 && !strings.Contains(notes[0].Reason, "Spark") {
			t.Errorf("file %d: notes %v", i, notes)
		}
	}
}

func TestResult_ColumnsAreNeverNil(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("a.csv", "")
	text, err := json.Marshal(f.run())
	f.requireNoError(err)
	f.assertContains(string(text), `"columns":[]`)
}

func TestRetry_AcceptsURLAsPath(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("drop/a b.csv", "n\n1\n")
	f.writeFile("drop/other.tsv", "n\n2\n")
	server := storagetest.StartHTTP(t, f.sourceDir, storagetest.HTTPOptions{})
	signedIn := strings.Replace(server.URL, "://", "://bob:se*cret@", 1)
	f.cfg.Sources = []Source{{Path: signedIn + "/drop/*.csv"}}
	f.run()
	f.assertFiles(f.retry(Choice{Paths: []string{signedIn + "/drop/a%20b.csv?sig=secret"}}), FileCounts{Done: 1})
	f.assertRows("n=1")
	_, err := Retry(f.Context(), Config{Output: f.cfg.Output}, Choice{Paths: []string{signedIn + "/none.csv?sig=secret"}}, Options{})
	if err == nil || strings.Contains(err.Error(), "cret") {
		t.Errorf("an unknown URL gave %v", err)
	}
}

func TestCompact_DoesNotAccessSources(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for _, name := range []string{"1", "2"} {
		f.writeFile(name+".csv", "n\n"+strings.Repeat(name+"\n", 500_000)) // Enough for a lister to get going.
		f.run()
	}
	// A listing would now find an unknown one, and be refused.
	f.requireNoError(os.Rename(f.sourceDir, f.sourceDir+"2"))
	f.requireNoError(os.Symlink(f.sourceDir+"2", f.sourceDir))
	if table := f.requireResult(Compact(f.Context(), Config{Output: f.cfg.Output}, Options{})).Table; table.Parts != 1 || table.Rows != 1_000_000 {
		t.Errorf("%+v", table)
	}
}
