package pipeline

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/millrace-io/millrace/internal/config"
)

func TestRun_SourceIdentityIsCanonical(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("2024/a.csv", "n\n1\n")
	f.run()
	link := filepath.Join(t.TempDir(), "link")
	f.requireNoError(os.Symlink(f.sourceDir, link))
	for _, variant := range []string{f.sourceDir + "/", f.sourceDir + "/2024/../.", f.getPath("2024"), f.getPath("2024/a.csv"), link, f.sourceDir + "/**/*.csv"} {
		f.cfg.Sources = []Source{{Path: variant}, {Path: f.sourceDir}}
		f.assertFiles(f.run(), FileCounts{Unchanged: 1})
	}
	f.assertRows("n=1")
}

func TestRetry_DecidesHeldFile(t *testing.T) {
	for decision, expected := range map[string][]string{config.Replace: {"n=2"}, config.Append: {"n=1", "n=2"}, config.Ignore: {"n=1"}} {
		t.Run(decision, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.writeFile("a.csv", "n\n1\n")
			f.run()
			f.writeFile("a.csv", "n\n2\n")
			for range 2 {
				result := f.run()
				f.assertFiles(result, FileCounts{Held: 1})
				f.assertContains(result.Problems[0].Reason, "millrace retry", "--on-change replace", "--on-change append")
			}
			f.assertRows("n=1")
			f.retry(Choice{Paths: []string{"a.csv"}, OnChange: decision})
			if result := f.run(); !result.Clean() {
				t.Fatalf("after the decision: %+v", result)
			}
			f.assertRows(expected...)
		})
	}
}

func TestRun_ReplaceRewritesOnlyAffectedParts(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.OnChange = config.Replace
	f.writeFile("a.csv", "n\n1\n")
	f.run()
	f.writeFile("b.csv", "n\n2\n")
	f.writeFile("c.csv", "n\n3\n")
	f.run()
	untouched := f.loadState().Parts[0].Name
	f.writeFile("b.csv", "n\n4\n")
	if result := f.run(); result.PartsRetired != 1 || result.Removed != 1 || f.loadState().Parts[0].Name != untouched {
		t.Fatalf("%+v", result)
	}
	f.assertRows("n=1", "n=3", "n=4")
}

func TestRun_OnChangeRebuild(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.OnChange = config.Rebuild
	f.writeFile("a.csv", "n,old\n1,x\n")
	f.writeFile("b.csv", "n\n2\n")
	f.run()
	f.writeFile("a.csv", "n\n3\n")
	if result := f.run(); !result.Rebuilt || len(result.Table.Columns) != 1 || result.Files != (FileCounts{Done: 2}) {
		t.Fatalf("%+v", result)
	}
	f.requireNoError(os.Remove(f.getPath("b.csv")))
	f.writeFile("a.csv", "n\n4\n")
	result := f.run()
	f.assertFiles(result, FileCounts{Held: 1})
	f.assertContains(result.Problems[0].Reason, "b.csv is no longer in a source")
	f.assertRows("n=2", "n=3")
}

func TestRun_CompletesRejectedLastLine(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("log.csv", "a,b\n1,2\n3,4\n5")
	if result := f.run(); result.Rows.Rejected != 1 {
		t.Fatalf("%+v", result)
	}
	f.writeFile("log.csv", "a,b\n1,2\n3,4\n5,6\n")
	f.run()
	f.assertRows("a=1 b=2", "a=3 b=4", "a=5 b=6")
	leftovers, _ := filepath.Glob(f.cfg.Output.Path + "/_millrace/rejects/*")
	if counts := f.loadState().Totals.Rows; counts.Read != 3 || counts.Rejected != 0 || len(leftovers) > 0 {
		t.Fatalf("%+v, %v", counts, leftovers)
	}
}

func TestRun_MovedSource(t *testing.T) {
	for _, decision := range []string{"", "moved", "new", "named"} {
		t.Run(decision, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			if decision == "named" {
				f.cfg.Sources[0].Name = "vendor"
			}
			f.writeFile("a.csv", "n\n1\n")
			f.run()
			f.requireNoError(os.Rename(f.sourceDir, f.sourceDir+"2"))
			f.sourceDir += "2"
			f.cfg.Sources[0].Path = f.sourceDir
			f.writeFile("b.csv", "n\n2\n")
			if decision != "named" {
				f.options.SourceIs = decision
			}
			if decision == "named" {
				f.assertFiles(f.requireResult(Replay(f.Context(), f.cfg, Choice{}, nil, f.options)), FileCounts{Done: 1})
			}
			f.run()
			f.options.SourceIs = ""
			f.assertFiles(f.run(), FileCounts{Unchanged: 2})
			if decision == "new" {
				f.assertRows("n=1", "n=1", "n=2")
				return
			}
			f.assertFiles(f.requireResult(Replay(f.Context(), f.cfg, Choice{}, nil, f.options)), FileCounts{Done: 2})
			f.assertRows("n=1", "n=2")
		})
	}
}

func TestRun_ChangedSettings(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("a.csv", "n\n1\n2\n")
	f.run()
	f.cfg.Where = "n > 1"
	f.assertRunFails("where was not set and is now 'n > 1'", "--rebuild", "--from-now")

	f.writeFile("b.csv", "n\n0\n3\n")
	f.options.FromNow = true
	f.run()
	f.assertRows("n=1", "n=2", "n=3")
	f.requireResult(Replay(f.Context(), f.cfg, Choice{Glob: []string{"a.*"}}, nil, Options{}))
	f.assertRows("n=2", "n=3")

	f.cfg.Output.Format = "csv"
	f.requireNoError(os.Remove(f.getPath("b.csv")))
	f.cfg.Version = 2
	f.assertRunFails("b.csv is no longer in a source", "--force")
	f.assertRows("n=2", "n=3")
	f.options.Force = true
	if result := f.run(); !result.Rebuilt || result.Format != "csv" {
		t.Fatalf("%+v", result)
	}
	f.assertRows("n=2")
	if old, _ := filepath.Glob(f.cfg.Output.Path + "/*.parquet"); len(old) > 0 {
		t.Fatalf("leftover files: %v", old)
	}
	f.cfg.Version = 1
	f.assertRunFails("version was 2 and is now 1")
}

func TestReplay_CountsMissingFiles(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for name, n := range map[string]string{"changed.csv": "1", "gone.csv": "2", "same.csv": "3"} {
		f.writeFile(name, "n\n"+n+"\n")
	}
	f.run()
	f.writeFile("changed.csv", "n\n9\n")
	f.requireNoError(os.Remove(f.getPath("gone.csv")))
	for _, f.cfg.DryRun = range []bool{true, false} {
		result := f.requireResult(Replay(f.Context(), f.cfg, Choice{}, nil, Options{}))
		if f.assertFiles(result, FileCounts{Done: 1, Held: 1, Missing: 1}); result.Clean() {
			t.Error("the result is clean")
		}
		f.assertRows("n=1", "n=2", "n=3")
	}

	into := Output{Path: f.cfg.Output.Path + "2", Format: "jsonl"}
	if result := f.requireResult(Replay(f.Context(), f.cfg, Choice{}, &into, Options{})); result.Table.Rows != 2 || result.Files.Missing != 2 {
		t.Fatalf("into a new output: %+v", result)
	}
	f.requireNoError(os.RemoveAll(f.cfg.Output.Path + "/_millrace/broker"))
	result := f.requireResult(Replay(f.Context(), f.cfg, Choice{}, nil, Options{}))
	f.assertFiles(result, FileCounts{Missing: 3})
	f.assertContains(result.Notes[0].Reason, "reaches back only", "3 of the table's files")
	f.assertFiles(f.run(), FileCounts{Unchanged: 1, Held: 1})
}

func TestRetry_RepairsMissingPart(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("a.csv", "n\n1\n")
	f.writeFile("b.csv", "n\n2\n")
	f.run()
	f.writeFile("a.csv", "n\n1\n3\n")
	f.run()
	f.writeFile("held.csv", "n\n4\n")
	f.run()
	f.writeFile("held.csv", "n\n5\n")
	f.run()
	missing := f.loadState().Parts[0].Name
	f.requireNoError(os.Remove(filepath.Join(f.cfg.Output.Path, missing)))
	f.assertRunFails(missing, "millrace retry")
	f.assertFiles(f.retry(Choice{}), FileCounts{Done: 2, Held: 1})
	f.assertRows("n=1", "n=2", "n=3", "n=4")
}

func TestDryRun_ChangesNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("a.csv", "n\n1\n")
	f.writeFile("notes.pdf", "")
	f.cfg.DryRun = true
	f.assertFiles(f.run(), FileCounts{Done: 1, Skipped: 1})
	if _, err := os.Stat(f.cfg.Output.Path); err == nil {
		t.Fatal("the output was created")
	}
	f.cfg.DryRun = false
	commit := f.run().Commit
	f.writeFile("b.csv", "n\n2\n")
	f.cfg.DryRun = true
	f.assertFiles(f.run(), FileCounts{Done: 1, Unchanged: 1, Skipped: 1})
	if f.loadState().Commit != commit {
		t.Fatal("the ledger changed")
	}
}

func TestRetry_RejectsAmbiguousPath(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("north/a.csv", "n\n1\n")
	f.writeFile("south/a.csv", "n\n22\n")
	f.cfg.Sources = []Source{{Path: f.getPath("north")}, {Path: f.getPath("south")}}
	f.run()
	_, err := Retry(f.Context(), f.cfg, Choice{Paths: []string{"a.csv"}}, Options{})
	if err == nil {
		t.Fatal("both were ingested")
	}
	f.assertContains(err.Error(), "north/a.csv", "south/a.csv")
}
