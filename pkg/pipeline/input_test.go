package pipeline

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/inspect"
	"github.com/millrace-io/millrace/internal/source"
)

func TestRun_FailedFileDoesNotAffectOthers(t *testing.T) {
	forEachFormat(t, func(f *fixture) {
		many := strings.Repeat("0,"+strings.Repeat("z", 100)+"\n", 6000) // Rows that are encoded before the fault shows.
		f.writeFile("a.csv", "n,s\n1,a\n")
		f.writeFile("b.csv", "n,junk\n"+many+"2,\"never closed\n")
		f.writeFile("c.csv", "n,s\n3,caf\xe9\n")
		f.writeFile("d.csv", "n,s\n4\n5\n6,d\n")
		f.writeFile("e.csv", "n,s\n7,e\n")
		result := f.run()
		f.assertFiles(result, FileCounts{Done: 2, Failed: 3})
		f.assertContains(result.Problems[0].Reason, "line 6002", "quote")
		f.assertContains(result.Problems[1].Reason, "line 2", "--encoding")
		f.assertContains(result.Problems[2].Reason, "2 of its 3 rows")
		f.assertRows("n=1 s=a", "n=7 s=e")
		if len(result.Table.Columns) != 2 {
			f.Fatalf("a failed file left a column: %v", result.Table.Columns)
		}

		f.assertFiles(f.run(), FileCounts{Unchanged: 2, Failed: 3})
		f.cfg.Encoding = "latin1"
		f.requireNoError(os.Remove(f.getPath("b.csv")))
		f.assertFiles(f.run(), FileCounts{Done: 1, Unchanged: 2, Failed: 1})
		f.assertRows("n=1 s=a", "n=3 s=café", "n=7 s=e")
		if unresolved := f.loadState().Unresolved; len(unresolved) != 1 {
			f.Fatalf("a deleted file is still unresolved: %v", unresolved)
		}
	})
}

func TestRun_LineNumbersAcrossRanges(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.TaskSize = 300
	good := strings.Repeat("1,\"two\nlines\"\n", 50)
	f.writeFile("ragged.csv", "a,b\n"+good+"short\n"+good+"1,2,3\n")
	f.writeFile("broken.csv", "a,b\n"+good+good+"1,\xff\n")
	result := f.run()
	f.assertContains(result.Problems[0].Reason, "line 202")
	var lines []int64
	f.requireNoError(inspect.ReadRejects(f.Context(), f.openStore(), source.FindFilesByPath(f.loadState(), "ragged.csv"), func(reject inspect.Reject) error {
		lines = append(lines, reject.Line)
		return nil
	}))
	if !slices.Equal(lines, []int64{102, 203}) || result.Rows.Written != 100 {
		t.Fatalf("rejected lines %v; %+v", lines, result.Rows)
	}
}

func TestRun_NewColumns(t *testing.T) {
	for policy, expected := range map[string][]string{
		"":            {"a=1 b=2", "a=3 b=4 c=5", "a=6"},
		config.Ignore: {"a=1 b=2", "a=3 b=4", "a=6"},
		config.Hold:   {"a=1 b=2", "a=6"},
	} {
		t.Run(policy, func(t *testing.T) {
			forEachFormat(t, func(f *fixture) {
				f.cfg.OnNewColumn = policy
				f.writeFile("1.csv", "a,b\n1,2\n")
				f.run()
				f.writeFile("2.csv", "c,B, A\n5,4,3\n")
				f.writeFile("3.csv", "a\n6\n")
				f.writeFile("4.csv", "x,y\n7,8\n")
				result := f.run()
				f.assertContains(result.Problems[len(result.Problems)-1].Reason, "shares no column")
				if added := slices.Equal(result.NewColumns, []string{"c"}); added != (policy == "") {
					f.Fatalf("new columns: %v", result.NewColumns)
				}
				f.assertRows(expected...)
				if policy == config.Hold {
					f.retry(Choice{Paths: []string{"2.csv"}})
					f.assertRows("a=1 b=2", "a=3 b=4 c=5", "a=6")
				}
			})
		})
	}
}

func TestRun_EmptyTableHasSchemaPart(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.Output.Format = "csv"
	f.writeFile("empty.csv", "")
	f.writeFile("header.csv", "a,b\n")
	f.assertFiles(f.run(), FileCounts{Done: 2})
	part, err := os.ReadFile(filepath.Join(f.cfg.Output.Path, f.loadState().Parts[0].Name))
	if f.requireNoError(err); string(part) != "a,b\n" {
		t.Fatalf("the part is %q", part)
	}
	f.writeFile("header.csv", "a,b\n1,2\n")
	if result := f.run(); result.Table.Parts != 1 {
		t.Fatalf("%+v", result.Table)
	}
	f.assertRows("a=1 b=2")
}

func TestInferTypes_SampledAcrossFiles(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.InferTypes, f.cfg.TaskSize = true, 1
	f.writeFile("a.csv", "n,zip\n1,1234\n")
	f.writeFile("b.csv", "n,zip\n1.5,0870\n")
	f.run()
	f.cfg.TaskSize = 0
	f.writeFile("c.csv", "n,zip\n2,1\n3,2\nx,3\n")
	result := f.run()
	if actual := fmt.Sprint(result.Table.Columns); actual != "[{n float} {zip string}]" || result.Files.Held != 1 {
		t.Fatalf("%s, %+v", actual, result.Files)
	}
}

func TestRun_FileSelection(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.Output.Path = f.getPath("table")
	f.cfg.Glob, f.cfg.Exclude, f.cfg.Regex, f.cfg.Lineage = []string{"{day}/**/*.csv"}, []string{"old_*"}, `\d\.`, true
	f.cfg.Output.Format, f.cfg.Columns = "csv", []ColumnRule{{Name: "n"}, {Name: "day"}}
	for _, name := range []string{"mon/1.csv", "tue/deep/2.CSV", "3.csv", "mon/.4.csv", "_tmp/5.csv", "mon/6.csv.part", "mon/~$7.csv", "mon/old_8.csv", "mon/x.csv"} {
		f.writeFile(name, "n\n1\n")
	}
	f.assertFiles(f.run(), FileCounts{Done: 2})
	f.assertFiles(f.run(), FileCounts{Unchanged: 2})
	f.assertRows("n=1 day=mon _source_file=mon/1.csv _source_modified=2020-01-01T00:00:01Z _source_line=2",
		"n=1 day=tue _source_file=tue/deep/2.CSV _source_modified=2020-01-01T00:00:02Z _source_line=2")
}

func TestRun_TwoSourcesInOneDirectory(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.Sources = []Source{{Path: f.sourceDir, Glob: []string{"de_*"}, DecimalComma: true}, {Path: f.sourceDir}}
	f.cfg.Types = []ColumnRule{{Name: "x", Type: "float"}}
	f.writeFile("de_1.csv", "n;x\n1;1,5\n")
	f.writeFile("us_1.csv", "n,x\n2,2.5\n")
	f.run()
	f.assertFiles(f.retry(Choice{Glob: []string{"*"}}), FileCounts{Done: 2})
	f.assertRows("n=1 x=1.5", "n=2 x=2.5")
}

func TestRun_RejectsInvalidSetup(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.assertRunFails("no file to read")
	f.writeFile("a.csv", "n\n1\n")

	f.cfg.Sources[0].Path, f.cfg.Output.Path = f.sourceDir+"-typo", f.cfg.Output.Path+"2"
	f.assertRunFails("in-typo")
	if _, err := os.Stat(f.cfg.Output.Path); err == nil {
		t.Error("a missing source left an output behind")
	}

	f.cfg.Sources[0].Path = "http:/bob:hunter2@localhost/"
	if _, err := Run(f.Context(), f.cfg, Options{}); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("a mistyped URL: %v", err)
	}

	f.cfg.Sources[0].Path, f.cfg.Output.Path = f.sourceDir, f.sourceDir
	f.assertRunFails("is the output")

	f.cfg.Output.Path = t.TempDir()
	f.requireNoError(os.WriteFile(filepath.Join(f.cfg.Output.Path, "thesis.txt"), nil, 0o666))
	f.assertRunFails("thesis.txt", "empty")
	if entries, _ := os.ReadDir(f.cfg.Output.Path); len(entries) != 1 {
		t.Errorf("a foreign directory now holds %v", entries)
	}
}

func TestRun_ConcurrentRunsAreSerialized(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("a.csv", "n\n1\n")
	errs := make(chan error)
	for range 4 {
		go func() {
			_, err := Run(f.Context(), f.cfg, Options{})
			errs <- err
		}()
	}
	for range 4 {
		f.requireNoError(<-errs)
	}
	f.assertRows("n=1")
}

func TestRun_RejectsRowWithoutValidPartition(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.Output.PartitionBy = []string{"month(at)"}
	f.writeFile("a.csv", "n,at\n1,2024-01-02\n2,soon\n3,\n")
	if result := f.run(); result.Rows.Rejected != 1 || result.Table.Parts != 2 {
		t.Fatalf("%+v", result)
	}
	f.assertRows("n=1 at=2024-01-02", "n=3")
}

func TestRun_NotesUnusedType(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.Types = []ColumnRule{{Name: "elsewhere", Type: "int", Optional: true}}
	f.writeFile("a.csv", "n\n1\n")
	f.assertContains(f.run().Notes[0].Reason, `"elsewhere"`)
}

func TestRun_UnrelatedFileDoesNotDefineSchema(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("README.txt", "These are the files, as agreed.\nRegards\n")
	f.writeFile("manifest.json", `{"rows":2}`)
	f.writeFile("part-1.csv", "name,number\na,1\nb,2\n")
	f.assertFiles(f.run(), FileCounts{Done: 1, Held: 1, Skipped: 1})
	f.writeFile("more.txt", "name\tnumber\nc\t3\n")
	f.cfg.Glob = []string{"m*.txt"}
	f.run()
	f.assertRows("name=a number=1", "name=b number=2", "name=c number=3")
}

func TestRun_AppendedJSONMayOmitKeys(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.Columns = []ColumnRule{{Name: "a"}, {Name: "b"}}
	first := `{"a":1,"b":2}` + "\n"
	f.writeFile("log.jsonl", first)
	f.run()
	f.writeFile("log.jsonl", first+`{"a":3}`+"\n")
	f.assertFiles(f.run(), FileCounts{Done: 1})
	f.assertRows("a=1 b=2", "a=3")
}

func TestRetry_UsesSettingsOfSingleFileSource(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("a {x} [1].txt", "s\ncaf\xe9\n")
	f.writeFile("b.csv", "s\nthé\n")
	f.cfg.Sources = []Source{{Path: f.getPath("a {x} [1].txt"), Encoding: "latin1"}}
	f.run()
	f.cfg.Sources = []Source{{Path: f.getPath("b.csv")}}
	f.run()
	f.assertFiles(f.retry(Choice{Glob: []string{"*"}}), FileCounts{Done: 2})
	f.assertRows("s=café", "s=thé")
}
