package pipeline

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/inspect"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
	"github.com/millrace-io/millrace/internal/table"
)

func (f *fixture) verify() []inspect.Problem {
	f.Helper()
	snapshot, err := table.ReadLedgerSnapshot(f.Context(), f.openStore())
	f.requireNoError(err)
	verified, err := inspect.Verify(f.Context(), snapshot, inspect.VerifyOptions{})
	f.requireNoError(err)
	return verified.Problems
}

// loseSeoulPartition ingests four rows, and deletes the source file and two of the rows.
func (f *fixture) loseSeoulPartition() (content string) {
	content = "id,city\n1,Seoul\n2,Busan\n3,Seoul\n4,Busan\n"
	f.cfg.Output.PartitionBy = []string{"city"}
	f.writeFile("a.csv", content)
	f.run()
	f.requireNoError(os.Remove(f.getPath("a.csv")))
	f.requireNoError(os.RemoveAll(filepath.Join(f.cfg.Output.Path, "city=Seoul")))
	f.assertRunFails("millrace retry")
	return content
}

func TestRetry_MissingPartKeepsIntactRows(t *testing.T) {
	forEachFormat(t, func(f *fixture) {
		content := f.loseSeoulPartition()
		for _, result := range []*Result{f.retry(Choice{}), f.run()} {
			f.assertFiles(result, FileCounts{Failed: 1})
			f.assertContains(result.Problems[0].Reason, "2 of its rows", "--on-change ignore")
			f.assertRows("id=2 city=Busan", "id=4 city=Busan")
		}
		if problems := f.verify(); len(problems) != 1 || problems[0].Kind != inspect.LostRows {
			f.Errorf("problems = %+v, expected lost rows", problems)
		}
		f.writeFile("a.csv", content)
		f.assertFiles(f.run(), FileCounts{Done: 1})
		f.assertRows("id=1 city=Seoul", "id=2 city=Busan", "id=3 city=Seoul", "id=4 city=Busan")
		if problems := f.verify(); len(problems) > 0 {
			f.Errorf("problems = %+v", problems)
		}
	})
}

func TestRetry_AcceptsLostRowsOnRequest(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.loseSeoulPartition()
	f.retry(Choice{})
	f.retry(Choice{Paths: []string{"a.csv"}, OnChange: config.Ignore})
	if result, problems := f.run(), f.verify(); !result.Clean() || len(problems) > 0 {
		t.Errorf("result = %+v, problems = %+v", result, problems)
	}
	f.assertRows("id=2 city=Busan", "id=4 city=Busan")
}

func TestRetry_RepairDoesNotApplyNewFilterToIntactRows(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	content := f.loseSeoulPartition()
	f.retry(Choice{})
	f.cfg.Where = `id != "2"`
	f.options.FromNow = true
	f.writeFile("a.csv", content)
	held := f.run()
	f.assertFiles(held, FileCounts{Held: 1})
	f.assertContains(held.Problems[0].Reason, "a.csv --on-change ignore")
	f.assertRows("id=2 city=Busan", "id=4 city=Busan")

	f.retry(Choice{Paths: []string{"a.csv"}, OnChange: config.Ignore})
	if result, problems := f.run(), f.verify(); !result.Clean() || len(problems) > 0 {
		t.Errorf("result = %+v, problems = %+v", result, problems)
	}
	f.assertRows("id=2 city=Busan", "id=4 city=Busan")
}

func TestRetry_AdviceForNewColumnsHoldsLaterRewrite(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.OnNewColumn = config.Hold
	const first, grown = `{"n":1}` + "\n", `{"n":1}` + "\n" + `{"n":2,"m":3}` + "\n"
	f.writeFile("a.jsonl", first)
	f.run()
	f.writeFile("a.jsonl", grown)
	f.assertContains(f.run().Problems[0].Reason, "new columns", "a.jsonl --on-change hold")
	advice := Choice{Paths: []string{"a.jsonl"}, OnChange: config.Hold}

	f.writeFile("a.jsonl", `{"n":7,"m":8}`+"\n")
	f.assertFiles(f.retry(advice), FileCounts{Held: 1})
	f.assertRows("n=1")
	f.writeFile("a.jsonl", grown)
	f.assertFiles(f.retry(advice), FileCounts{Done: 1})
	f.assertRows("n=1", "n=2 m=3")
}

func TestRebuild_KeepsRowsOfRewrittenFile(t *testing.T) {
	for _, onChange := range []string{config.Hold, config.Ignore, config.Append} {
		for _, listedBefore := range []bool{true, false} {
			t.Run(fmt.Sprint(onChange, "/listed=", listedBefore), func(t *testing.T) {
				t.Parallel()
				f := newFixture(t)
				f.cfg.OnChange = onChange
				f.writeFile("a.csv", "n\n1\n")
				f.run()
				f.writeFile("a.csv", "n\n2\n")
				if listedBefore {
					f.run()
				}
				before := f.readRows()
				f.cfg.Version = 2
				f.assertRunFails("would lose", "a.csv", "--force")
				f.assertRows(before...)
				f.options.Force = true
				f.run()
				f.assertRows("n=2")
			})
		}
	}
}

func TestRebuild_DetectsRewriteWithEqualStat(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("a.csv", "n\n1\n")
	f.run()
	f.now = f.now.Add(-time.Second)
	f.writeFile("a.csv", "n\n2\n")
	f.options.Rebuild = true
	f.assertRunFails("would lose", "rewritten")
	f.assertRows("n=1")
}

func TestRebuild_RefusesChangingFileEvenWithForce(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("log.csv.gz", compressGzip("n\n1\n"))
	f.writeFile("other.csv", "n\n2\n")
	var growing atomic.Bool
	f.options.Transform = &Transform{Version: "1", Apply: func(_ *Batch, out *Builder) error {
		out.CopyAll()
		if !growing.Load() {
			return nil
		}
		return appendToFile(f.getPath("log.csv.gz"), compressGzip("3\n"))
	}}
	f.run()
	growing.Store(true)
	f.options.Rebuild, f.options.Force = true, true
	_, err := Run(f.Context(), f.cfg, f.options)
	if message := fmt.Sprint(err); !strings.Contains(message, "log.csv.gz: ") || !strings.Contains(message, "changed") || strings.Contains(message, "--force") {
		t.Fatalf("err = %v, expected that log.csv is changing and no advice to force", err)
	}
	f.assertRows("n=1", "n=2")
}

func appendToFile(path, text string) error {
	file, err := os.OpenFile(path, os.O_APPEND|os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(text)
	return err
}

func TestRebuild_ForceRefusesUnlistableSource(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("north/a.csv", "n\n1\n")
	f.writeFile("south/b.csv", "n\n2\n")
	f.cfg.Sources = []Source{{Path: f.getPath("north")}, {Path: f.getPath("south")}}
	f.run()
	f.requireNoError(os.Rename(f.getPath("south"), f.getPath("unmounted")))
	f.options.Rebuild, f.options.Force = true, true
	f.assertRunFails("cannot read 1 file(s) yet", "south")
	f.assertRows("n=1", "n=2")
}

func TestRetry_HeldFileNeedsExplicitDecision(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("2024/held.csv", "n\n1\n")
	f.run()
	f.writeFile("2024/held.csv", "n\n2\n")
	f.run()
	for _, choice := range []Choice{{}, {Glob: []string{"**"}}, {Paths: []string{"2024"}}, {Since: time.Unix(1, 0)}} {
		f.assertFiles(f.retry(choice), FileCounts{Held: 1})
		f.assertRows("n=1")
	}
	f.retry(Choice{Paths: []string{"2024/held.csv"}})
	f.assertRows("n=2")
}

func TestRetry_AdviceForNewColumnsKeepsAppendedRows(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.OnChange, f.cfg.OnNewColumn = config.Append, config.Hold
	f.writeFile("a.csv", "n\n1\n")
	f.run()
	f.writeFile("a.csv", "n,m\n2,3\n")
	f.assertContains(f.run().Problems[0].Reason, "new columns", "a.csv --on-change append")
	f.retry(Choice{Paths: []string{"a.csv"}, OnChange: config.Append})
	f.assertRows("n=1", "n=2 m=3")
}

func TestRetry_AbandonedDecisionAppliesOnlyToTheVersionSeen(t *testing.T) {
	for expected, laterContent := range map[string]string{"n=2": "", "n=1": "n\n3\n"} {
		t.Run(expected, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.writeFile("a.csv", "n\n1\n")
			ctx, interrupt := context.WithCancel(f.Context())
			defer interrupt()
			var interrupting atomic.Bool
			f.options.Transform = &Transform{Version: "1", Apply: func(_ *Batch, out *Builder) error {
				if out.CopyAll(); interrupting.Swap(false) {
					interrupt()
					time.Sleep(300 * time.Millisecond) // The parser aborts meanwhile.
				}
				return nil
			}}
			f.run()
			f.writeFile("a.csv", "n\n2\n")
			f.run()
			interrupting.Store(true)
			if _, err := Retry(ctx, f.cfg, Choice{OnChange: config.Replace}, f.options); err == nil {
				t.Fatal("the retry was not interrupted")
			}
			f.assertRows("n=1")
			if laterContent != "" {
				f.writeFile("a.csv", laterContent)
			}
			f.run()
			f.assertRows(expected)
		})
	}
}

func TestFromNow_KeepsOldRowsOfGrownFile(t *testing.T) {
	encoders := map[string]func(string) string{"a.csv.gz": compressGzip, "a.csv": func(text string) string { return text }}
	for name, encode := range encoders {
		for _, partitionBy := range [][]string{nil, {"city"}} {
			t.Run(fmt.Sprint(name, partitionBy), func(t *testing.T) {
				t.Parallel()
				f := newFixture(t)
				f.cfg.Output.PartitionBy = partitionBy
				content := encode("city,n\nz,1\nragged\nb,2\nb,1")
				f.writeFile(name, content)
				f.run()
				f.cfg.Where = "n > 5"
				f.options.FromNow = true
				f.writeFile(name, content+encode("0\nb,3\nragged\nc,9\n"))
				if counts := f.run().Rows; counts.Read != 4 || counts.Rejected != 1 {
					t.Errorf("counts = %+v, expected only the 4 new records", counts)
				}
				f.assertRows("city=z n=1", "city=b n=2", "city=b n=10", "city=c n=9")
				if lines := f.listRejectedLines(); lines != "3 7 " || len(f.verify()) > 0 {
					t.Errorf("rejected lines = %q, problems = %v", lines, f.verify())
				}
			})
		}
	}
}

func (f *fixture) listRejectedLines() (lines string) {
	f.requireNoError(inspect.ReadRejects(f.Context(), f.openStore(), inspect.ListFilesWithRejects(f.loadState()), func(row inspect.Reject) error {
		lines += fmt.Sprint(row.Line, " ")
		return nil
	}))
	return lines
}

func TestRun_HoldsGrownFileWhoseRowsCannotBeMatched(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	content := compressGzip("n\n#1\n#2\n3\n")
	f.writeFile("a.csv.gz", content)
	f.run()
	f.cfg.Comment = "#"
	f.writeFile("a.csv.gz", content+compressGzip("4\n5\n6\n"))
	f.assertFiles(f.run(), FileCounts{Held: 1})
	f.assertRows("n=#1", "n=#2", "n=3")
}

func TestRetry_NamedFileInAppendingTableIsHeld(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.OnChange = config.Append
	f.writeFile("a.csv", "n\n1\n")
	f.run()
	f.writeFile("a.csv", "n\n2\n")
	f.assertFiles(f.retry(Choice{Paths: []string{"a.csv"}}), FileCounts{Held: 1})
	f.assertRows("n=1")
}

func TestRebuild_TriggeredDoesNotApplyFromNowFilter(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.OnChange = config.Rebuild
	f.writeFile("a.csv", "n\n1\n9\n")
	f.writeFile("b.csv", "n\n7\n")
	f.run()
	f.cfg.Where = "n > 5"
	f.options.FromNow = true
	f.writeFile("b.csv", "n\n8\n")
	f.writeFile("c.csv", "n\n6\n")
	f.assertFiles(f.run(), FileCounts{Done: 1, Unchanged: 1, Held: 1})
	f.assertRows("n=1", "n=9", "n=7", "n=6")
}

func TestRun_HoldsConcatenatedZip(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	content := encodeZip("a.csv", "n\n1\n")
	f.writeFile("a.zip", content)
	f.run()
	f.writeFile("a.zip", content+encodeZip("b.csv", "n\n2\n3\n"))
	f.assertFiles(f.run(), FileCounts{Held: 1})
	f.assertRows("n=1")
}

// expiringStore deletes staged files before they are published, as a bucket's lifecycle rule does.
type expiringStore struct{ storage.Store }

func (s expiringStore) Stage(ctx context.Context, names []string, contents []*storage.Spool) ([]storage.Staged, error) {
	staged, err := s.Store.Stage(ctx, names, contents)
	contents[0].Discard()
	return staged, err
}

func TestRun_MissingStagedFileLosesNoRows(t *testing.T) {
	forEachFormat(t, func(f *fixture) {
		f.cfg.OnChange = config.Replace
		f.writeFile("a.csv", "n\n1\n")
		f.writeFile("deleted.csv", "n\n2\n")
		f.run()
		f.requireNoError(os.Remove(f.getPath("deleted.csv")))
		f.writeFile("a.csv", "n\n3\n")
		f.options.store = expiringStore{f.openStore()}
		f.assertRunFails("staged file is missing")
		f.options.store = nil
		f.assertFiles(f.run(), FileCounts{Done: 1})
		f.assertRows("n=2", "n=3")
		if problems := f.verify(); len(problems) > 0 {
			f.Errorf("problems = %+v", problems)
		}
	})
}

func TestRebuild_FromDeltaNeverShowsRowTwice(t *testing.T) {
	t.Parallel()
	f := newCrashFixture(t)
	f.cfg.Output.Format = "delta"
	for _, id := range []string{"1", "2"} {
		f.writeFile(id+".csv", "id\n"+id+"\n")
		f.run()
	}
	f.requireResult(Compact(f.Context(), f.cfg, f.options)) // The merged parts are retained.
	f.cfg.Output.Format = "parquet"
	f.cfg.Version = 2
	f.failAtEachStep(func(disk *storagetest.Disk, _ int) {
		disk.ClearFaults()
		f.readByGlob()
		f.run()
		f.assertRows("id=1", "id=2")
	})
}

func TestOpen_RejectsExternalDeltaCommit(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.Output.Format = "delta"
	f.writeFile("a.csv", "n\n1\n")
	f.run()
	f.requireNoError(os.WriteFile(filepath.Join(f.cfg.Output.Path, "_delta_log", "00000000000000000001.json"), []byte("{}\n"), 0o600))
	_, err := Open(f.Context(), f.cfg.Output)
	f.assertContains(fmt.Sprint(err), "00000000000000000001.json", "another program")
	if problems := f.verify(); len(problems) != 1 || problems[0].Kind != inspect.LogMismatch {
		t.Errorf("problems = %+v", problems)
	}
}

func newMaskingTransform() *Transform {
	return &Transform{Version: "1", Apply: func(in *Batch, out *Builder) error {
		for row := range in.Rows() {
			out.Copy(row).Set("email", "masked")
		}
		return nil
	}}
}

func TestReplay_RequiresTheTablesTransform(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.options.Transform = newMaskingTransform()
	f.writeFile("a.csv", "id,email\n1,secret\n")
	f.run()
	into := Output{Path: f.cfg.Output.Path + "2"}
	_, err := Replay(f.Context(), f.cfg, Choice{}, &into, Options{})
	f.assertContains(fmt.Sprint(err), "Go transform")
	_, err = Run(f.Context(), f.cfg, Options{Rebuild: true})
	f.assertContains(fmt.Sprint(err), "Go transform")
	f.requireResult(Replay(f.Context(), f.cfg, Choice{}, &into, f.options))
	f.cfg.Output = into
	f.assertRows("id=1 email=masked")
}

func TestRun_StoresNoValueThatTheTableOmits(t *testing.T) {
	for name, configure := range map[string]func(*fixture){
		"columns":   func(f *fixture) { f.cfg.Columns = []ColumnRule{{Name: "id", Type: "int"}, {Name: "city"}} },
		"transform": func(f *fixture) { f.options.Transform = newMaskingTransform() },
		"ignore":    func(f *fixture) { f.cfg.OnNewColumn = config.Ignore },
		"hold":      func(f *fixture) { f.cfg.OnNewColumn = config.Hold },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.cfg.Output = Output{Path: f.cfg.Output.Path, Format: "csv", PartitionBy: []string{"city"}}
			configure(f)
			if f.options.Transform == nil {
				f.writeFile("first.csv", "id,city\n0,a\n")
				f.run()
				f.writeFile("other.csv", "id,city\n6,a\n7,a\nragged\n")
			}
			f.writeFile("a.csv", "id,city,email\n1,a,secret\n2,a,secret\n3,a,secret\nx,a,secret\n4,a,secret,ragged\n5,"+strings.Repeat("long", 100)+",secret\n")
			if name == "columns" || name == "ignore" {
				f.writeFile("headerless.csv", "8,b,secret\n9,b,secret\n")
			}
			if result := f.run(); result.Rows.Rejected == 0 {
				t.Fatalf("no row was rejected: %+v", result)
			}
			f.requireNoError(filepath.WalkDir(f.cfg.Output.Path, func(path string, _ os.DirEntry, err error) error {
				if data, _ := os.ReadFile(path); strings.Contains(string(data), "secret") {
					t.Errorf("%s contains the value: %s", path, data)
				}
				return err
			}))
		})
	}
}
