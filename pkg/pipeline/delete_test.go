package pipeline

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-io/millrace/internal/inspect"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
	"github.com/millrace-io/millrace/test/long"
)

const erasedValue = "zq7erased"

func (f *fixture) tryDelete(deletion Deletion, dryRun bool) (*Result, error) {
	return Delete(f.Context(), Config{Output: Output{Path: f.cfg.Output.Path}, DryRun: dryRun}, deletion, Options{store: f.options.store, clock: f.options.clock})
}

// deleteRows also checks the dry run's prediction, and the table afterwards.
func (f *fixture) deleteRows(deletion Deletion, expectedRows int64, expectedFiles int) *Result {
	f.Helper()
	commit := f.loadState().Commit
	predicted := f.requireResult(f.tryDelete(deletion, true))
	if f.loadState().Commit != commit {
		f.Fatal("the dry run has committed")
	}
	actual := f.requireResult(f.tryDelete(deletion, false))
	expected := *predicted
	expected.DryRun, expected.Commit, expected.Table, expected.Seconds = false, actual.Commit, actual.Table, actual.Seconds
	if !reflect.DeepEqual(*actual, expected) || actual.Removed != expectedRows || actual.Files.Deleted != expectedFiles ||
		actual.Table.Rows != predicted.Table.Rows-expectedRows || actual.Table.Parts != predicted.Table.Parts+actual.PartsWritten-actual.PartsRetired {
		f.Fatalf("actual %+v\npredicted %+v\nexpected %d rows of %d files", actual, predicted, expectedRows, expectedFiles)
	}
	f.assertValid()
	return actual
}

func (f *fixture) assertValid() {
	f.Helper()
	if problems := f.verify(); len(problems) > 0 {
		f.Fatalf("problems: %+v", problems)
	}
}

// findErasedValue returns the files below directories whose name or content has erasedValue.
func (f *fixture) findErasedValue(directories ...string) (names []string) {
	f.Helper()
	store := f.openStore()
	for _, directory := range directories {
		objects, err := store.List(f.Context(), directory)
		f.requireNoError(err)
		for _, object := range objects {
			content, err := storage.ReadAll(f.Context(), store, object.Path)
			f.requireNoError(storage.IgnoreMissing(err))
			if strings.Contains(object.Path, erasedValue) || bytes.Contains(content, []byte(erasedValue)) {
				names = append(names, object.Path)
			}
		}
	}
	return names
}

func (f *fixture) assertErased() {
	f.Helper()
	if names := f.findErasedValue("", storage.MetadataDir); len(names) > 0 {
		f.Fatalf("the erased value is in %q", names)
	}
}

func (f *fixture) listRejects() (texts []string) {
	f.requireNoError(inspect.ReadRejects(f.Context(), f.openStore(), inspect.ListFilesWithRejects(f.loadState()), func(reject inspect.Reject) error {
		texts = append(texts, fmt.Sprintf("%s:%d %s", filepath.Base(reject.File), reject.Line, reject.FormatText()))
		return nil
	}))
	return texts
}

func (f *fixture) assertRejects(expected ...string) {
	f.Helper()
	if actual := f.listRejects(); !slices.Equal(actual, expected) {
		f.Fatalf("rejects:\n  actual %q\nexpected %q", actual, expected)
	}
}

// forEachLayout runs test on each format, without compression, and with and without a partition key.
func forEachLayout(t *testing.T, key string, test func(*fixture)) {
	for _, partitionBy := range [][]string{nil, {key}} {
		t.Run(fmt.Sprint("partitions", len(partitionBy)), func(t *testing.T) {
			t.Parallel()
			forEachFormat(t, func(f *fixture) {
				f.cfg.Output.PartitionBy, f.cfg.Output.Compression = partitionBy, "none"
				test(f)
			})
		})
	}
}

func TestDelete_PathsAndFilters(t *testing.T) {
	t.Parallel()
	forEachLayout(t, "city", func(f *fixture) {
		f.cfg.OnChange, f.cfg.Types = "append", []ColumnRule{{Name: "id", Type: "int"}}
		f.writeFile("wrong/a.csv", "id,city\n1,Seoul\nx,Seoul\n2,Busan\n")
		f.writeFile("b.csv", "id,city\n3,Seoul\n4,Busan\n5,Seoul\n")
		f.writeFile("c.csv", "id,city\n6,Seoul\n7,\n")
		f.run()
		f.writeFile("wrong/a.csv", "id,city\n8,Seoul\n9,Daegu")
		f.run()

		f.deleteRows(Deletion{Paths: []string{"wrong"}}, 4, 1)
		f.assertRows("id=3 city=Seoul", "id=4 city=Busan", "id=5 city=Seoul", "id=6 city=Seoul", "id=7")
		f.assertRejects()
		f.deleteRows(Deletion{Paths: []string{"wrong/a.csv"}}, 0, 0)
		f.deleteRows(Deletion{Paths: []string{"b.csv"}, Where: `city == "Seoul"`}, 2, 1)
		f.assertRows("id=4 city=Busan", "id=6 city=Seoul", "id=7")
		f.deleteRows(Deletion{Where: "id > 5"}, 2, 1)
		f.assertFiles(f.run(), FileCounts{Unchanged: 3})
		f.assertRows("id=4 city=Busan")

		state := f.loadState()
		wrong, partial, expired := state.Files[f.getPath("wrong/a.csv")], state.Files[f.getPath("b.csv")], state.Files[f.getPath("c.csv")]
		if wrong.Counts != (messages.Counts{Read: 2, Deleted: 2}) || wrong.Detail.Previous[0].Deleted.Records != 3 || wrong.Detail.PartialRecord.Read != 0 {
			f.Errorf("wrong/a.csv: %+v %+v", wrong, wrong.Detail)
		}
		if len(state.DeleteFilters) != 1 || !slices.Equal(partial.GetDeletedRows().Filters, []messages.FilterScope{{ID: state.DeleteFilters[0].ID, Records: 3, ReadOptions: 1}}) {
			f.Errorf("b.csv: %+v, filters: %+v", partial.Detail, state.DeleteFilters)
		}
		if expired.Detail != nil || expired.GetDeletedRows().Records != 2 {
			f.Errorf("c.csv: %+v %+v", expired, expired.Detail)
		}

		f.deleteRows(Deletion{Where: "id != null"}, 1, 1)
		f.assertRows()
		f.writeFile("d.csv", "id,city\n10,Seoul\n")
		f.run()
		f.assertRows("id=10 city=Seoul")
		f.assertValid()
	})
}

func TestDelete_ScatteredRowsAcrossBatches(t *testing.T) {
	t.Parallel()
	forEachFormat(t, func(f *fixture) {
		var expected []string
		var removed int64
		for file := range 3 {
			var content strings.Builder
			content.WriteString("id,group\n")
			for id := file * 15_001; id < (file+1)*15_001; id++ {
				fmt.Fprintf(&content, "%d,g%d\n", id, id%5)
				if file != 1 && (id%7 == 0 || id%5 == 3) {
					removed++
				} else {
					expected = append(expected, fmt.Sprintf("id=%d group=g%d", id, id%5))
				}
			}
			f.writeFile(fmt.Sprint(file, ".csv"), content.String())
		}
		f.run()
		f.requireResult(Compact(f.Context(), f.cfg, f.options))
		f.deleteRows(Deletion{Paths: []string{"0.csv", "2.csv"}, Where: `id % 7 == 0 or group == "g3"`}, removed, 2)
		f.assertRows(expected...)
		f.deleteRows(Deletion{Paths: []string{"1.csv"}}, 15_001, 1)
		f.deleteRows(Deletion{Where: "id in 15001..30001"}, 0, 0)
	})
}

func TestDelete_RefusesAndChangesNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("north/a.csv", "id,size\n1,5\n2,large\n")
	f.writeFile("south/a.csv", "id,size\n3,6\n")
	f.cfg.Sources = []Source{{Path: f.getPath("north")}, {Path: f.getPath("south")}}
	f.run()
	for fragment, deletion := range map[string]Deletion{
		"no rows are selected": {Where: " ", Purge: true},
		"--where is blank":     {Where: " ", Paths: []string{f.getPath("north")}},
		"PATH is blank":        {Paths: []string{""}},
		"knows no file":        {Paths: []string{f.getPath("north"), "b.csv"}},
		"give its whole path":  {Paths: []string{"a.csv"}},
		`no column "sise"`:     {Where: "sise > 1"},
		`"large" is not`:       {Where: "size > 1"},
	} {
		for _, dryRun := range []bool{true, false} {
			_, err := f.tryDelete(deletion, dryRun)
			if _, isConfigError := errors.AsType[*ConfigError](err); !isConfigError || !strings.Contains(err.Error(), fragment) {
				t.Errorf("%+v: err = %v, expected a ConfigError with %q", deletion, err, fragment)
			}
		}
	}
	f.assertRows("id=1 size=5", "id=2 size=large", "id=3 size=6")
	f.deleteRows(Deletion{Paths: []string{f.getPath("south")}, Where: "size > 1"}, 1, 1)
	f.deleteRows(Deletion{Where: `size != "large" and size > 1`}, 1, 1)
}

func TestDelete_NeedsNoSourceAndNoTransform(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.options.Transform = newMaskingTransform()
	f.writeFile("a.csv", "id,email\n1,a\n2,b\n")
	f.run()
	f.requireNoError(os.RemoveAll(f.sourceDir))
	f.requireResult(Delete(f.Context(), f.cfg, Deletion{Where: `email == "masked" and id < 2`, Purge: true}, Options{}))
	f.assertRows("id=2 email=masked")
}

func TestDelete_RefusesCorruptPart(t *testing.T) {
	t.Parallel()
	forEachFormat(t, func(f *fixture) {
		f.cfg.Output.Compression = "none"
		f.writeFile("a.csv", "id,note\n1,first\n2,second\n")
		f.run()
		part := f.loadState().Parts[0]
		path := filepath.Join(f.cfg.Output.Path, part.Name)
		content, err := os.ReadFile(path)
		f.requireNoError(err)
		f.requireNoError(os.WriteFile(path, bytes.Replace(content, []byte("second"), []byte("fecund"), 1), 0o666))
		_, err = f.tryDelete(Deletion{Where: "id == 1"}, false)
		f.assertContains(fmt.Sprint(err), "checksum")
		if parts := f.loadState().Parts; len(parts) != 1 || parts[0].Name != part.Name {
			f.Errorf("parts = %+v", parts)
		}
	})
}

// ingestErasedValue puts erasedValue in rows, in statistics, and in every kind of reject.
func (f *fixture) ingestErasedValue() {
	f.cfg.Types = []ColumnRule{{Name: "id", Type: "int"}}
	f.writeFile("a.csv", strings.ReplaceAll("id,name\n1,ann\nx,@\n2,@\ny,bob\n3,bob\n4,@,extra\n5,ann\n6,@", "@", erasedValue))
	f.writeFile("b.jsonl", strings.ReplaceAll(`{"id":7,"name":"ann"}
{"id":"x","name":"@"}
{"id":"y","name":"bob"}
{"id":8,"name":"ann"}
`, "@", erasedValue))
	f.run()
}

var erasure = Deletion{Where: `name == "` + erasedValue + `"`, Purge: true}

func (f *fixture) assertErasure() {
	f.Helper()
	f.assertErased()
	f.assertRows("id=1 name=ann", "id=3 name=bob", "id=5 name=ann", "id=7 name=ann", "id=8 name=ann")
	f.assertRejects("a.csv:3 ", "a.csv:5 y,bob", "a.csv:7 ", `b.jsonl:3 {"id":"y","name":"bob"}`)
	f.assertValid()
}

func TestDelete_PurgeLeavesNoValue(t *testing.T) {
	t.Parallel()
	forEachLayout(t, "name", func(f *fixture) {
		f.ingestErasedValue()
		if len(f.findErasedValue("")) == 0 || len(f.findErasedValue(storage.MetadataDir)) == 0 {
			f.Fatal("the search does not find the value before the delete")
		}
		if result := f.deleteRows(erasure, 2, 2); result.Rows.Deleted != 3 {
			f.Errorf("rows = %+v, expected 2 rows and 1 reject", result.Rows)
		}
		f.assertErasure()
		f.requireNoError(filepath.WalkDir(f.cfg.Output.Path, func(path string, _ fs.DirEntry, err error) error {
			if strings.Contains(path, erasedValue) {
				f.Errorf("%s remains", path)
			}
			return err
		}))
		f.writeFile("c.csv", "id,name\n9,ann\n")
		f.run()
		f.assertValid()
	})
}

func TestDelete_PurgeAfterPlainDelete(t *testing.T) {
	t.Parallel()
	forEachLayout(t, "name", func(f *fixture) {
		f.ingestErasedValue()
		f.deleteRows(Deletion{Where: erasure.Where}, 2, 1)
		// The names of a Delta table's retained parts have their partition values.
		if f.cfg.Output.Format != "delta" || f.cfg.Output.PartitionBy == nil {
			if names := f.findErasedValue("_millrace/ledger", "_millrace/checkpoints"); len(names) > 0 {
				f.Errorf("the ledger has the value in %q", names)
			}
		}
		f.deleteRows(erasure, 0, 1)
		f.assertErasure()
		f.deleteRows(erasure, 0, 0)
		f.assertErasure()
	})
}

func TestDelete_PurgeRewritesSharedRejects(t *testing.T) {
	t.Parallel()
	for _, purgesAtOnce := range []bool{true, false} {
		f := newFixture(t)
		f.cfg.Workers, f.cfg.Types = 1, []ColumnRule{{Name: "id", Type: "int"}}
		f.writeFile("a.csv", "id\n1\n"+erasedValue+"\n2\n")
		f.writeFile("b.csv", "id\n3\nother\n4\n")
		f.run()
		f.deleteRows(Deletion{Paths: []string{"a.csv"}, Purge: purgesAtOnce}, 2, 1)
		if !purgesAtOnce {
			if len(f.findErasedValue("_millrace/rejects")) == 0 {
				t.Fatal("the files do not share a rejects file")
			}
			f.deleteRows(Deletion{Paths: []string{"a.csv"}, Purge: true}, 0, 0)
		}
		f.assertErased()
		f.assertRejects("b.csv:3 other")
	}
}

func TestDelete_PurgeEvaluatesStoredValues(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.Columns = []ColumnRule{{Name: "id", Type: "int"}, {Name: "size", Rename: "amount", Type: "float"}}
	f.cfg.DecimalComma = true
	f.writeFile("a.csv", "id;size;omitted\n1;1;a\n"+erasedValue+";2,5;a\nx;0,5;a\n2;?;a\n3;1;a\n4;1;a\n5;1;a\n")
	f.run()
	f.deleteRows(Deletion{Where: "amount > 2", Purge: true}, 0, 1)
	f.assertErased()
	f.assertRejects(`a.csv:4 {"amount":"0,5","id":"x"}`, "a.csv:5 ")
}

func TestDelete_FailureAtEachStep(t *testing.T) {
	for _, format := range long.Select([]string{"delta"}, []string{"delta", "parquet", "csv"}) {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			f := newCrashFixture(t)
			f.cfg.Output = Output{Path: f.cfg.Output.Path, Format: format, Compression: "none", PartitionBy: []string{"name"}}
			f.ingestErasedValue()
			// The second condition has a part rewritten.
			deletion := Deletion{Where: erasure.Where + ` or name == "ann" and id == 5`, Purge: true}
			original, step := f.disk, 0
			for failed := true; failed; {
				step++
				f.mount(original.Crash(0))
				f.disk.FailAt(step, step%2 == 0)
				_, err := f.tryDelete(deletion, false)
				if failed = f.disk.Failed(); !failed {
					f.requireNoError(err)
				}
				f.disk.ClearFaults()
				if step%3 == 0 {
					f.mount(f.disk.Crash(uint64(step)))
				}
				if rows := f.loadState().Totals.Rows.Written; rows != 4 && (rows != 7 || err == nil) {
					t.Fatalf("step %d: %d rows after %v", step, rows, err)
				}
				f.options.clock.Speedup = 1000 // The lease of the failed writer may be left.
				f.requireResult(f.tryDelete(deletion, false))
				f.options.clock.Speedup = 0
				f.assertErased()
				f.assertRows("id=1 name=ann", "id=3 name=bob", "id=7 name=ann", "id=8 name=ann")
				f.assertValid()
			}
			if step < 20 {
				t.Errorf("the delete had only %d file operations", step)
			}
		})
	}
}

func TestDelete_BesideDaemon(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.Output.Format, f.cfg.Output.Compression = "delta", "none"
	f.ingestErasedValue()
	f.options.clock.Speedup = 4
	var log bytes.Buffer
	f.options.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	watching, commit := f.cfg, f.loadState().Commit
	watching.Watch = true
	ctx, stop := context.WithCancel(f.Context())
	defer stop()
	ended := make(chan error, 1)
	go func() {
		_, err := Run(ctx, watching, f.options)
		ended <- err
	}()
	for f.loadState().Commit == commit { // loadState fails at the fixture's deadline.
		time.Sleep(10 * time.Millisecond)
	}
	epoch := f.loadState().Epoch

	_, err := f.tryDelete(Deletion{Where: "name > 1"}, false)
	if _, isConfigError := errors.AsType[*ConfigError](err); !isConfigError {
		t.Errorf("err = %v, expected a ConfigError", err)
	}
	if result := f.requireResult(f.tryDelete(erasure, false)); result.Removed != 2 || result.Table.Rows != 5 {
		t.Errorf("result = %+v", result)
	}
	f.assertErasure()
	f.writeFile("c.csv", "id,name\n9,ann\n")
	for f.loadState().Totals.Rows.Written != 6 {
		time.Sleep(10 * time.Millisecond)
	}
	stop()
	f.requireNoError(<-ended)
	if f.loadState().Epoch != epoch || strings.Contains(log.String(), erasedValue) || !strings.Contains(log.String(), "kind=delete") {
		t.Errorf("epoch = %d, expected %d; log:\n%s", f.loadState().Epoch, epoch, &log)
	}
}

func TestDelete_DropsWholePartsUnread(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		format, partitionBy, timeType string
		deletion                      Deletion
	}{
		"path":               {"csv", "", "string", Deletion{Paths: []string{"1.csv"}}},
		"partition value":    {"csv", "city", "string", Deletion{Where: `upper(city) == "CITY1"`}},
		"day of a timestamp": {"csv", "day(at)", "timestamp", Deletion{Where: `at < "2024-01-02"`}},
		"day of text":        {"csv", "day(at)", "string", Deletion{Where: `at < "2024-01-02"`}},
		"footer bounds":      {"parquet", "", "timestamp", Deletion{Where: `at < "2024-01-01T23:59:00Z"`}},
		"footer constant":    {"delta", "", "string", Deletion{Where: `city == "city1"`}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const rowCount = 5000
			f := newFixture(t)
			f.cfg.Output.Format, f.cfg.Output.PartitionBy = test.format, strings.Fields(test.partitionBy)
			f.cfg.Output.Compression, f.cfg.Types = "none", []ColumnRule{{Name: "at", Type: test.timeType}}
			for day := 1; day <= 2; day++ {
				var content strings.Builder
				content.WriteString("city,at\n")
				for row := range rowCount {
					fmt.Fprintf(&content, "city%d,%s\n", day, time.Date(2024, 1, day, 0, 0, row, 0, time.UTC).Format(time.RFC3339))
				}
				f.writeFile(fmt.Sprint(day, ".csv"), content.String())
				f.run()
			}
			parts := f.loadState().Parts
			// Only a Parquet footer stays readable.
			for _, part := range parts {
				path := filepath.Join(f.cfg.Output.Path, part.Name)
				content, err := os.ReadFile(path)
				f.requireNoError(err)
				clear(content[4 : len(content)/2])
				f.requireNoError(os.WriteFile(path, content, 0o666))
			}
			result := f.requireResult(f.tryDelete(test.deletion, false))
			if remaining := f.loadState().Parts; result.Removed != rowCount || !slices.EqualFunc(remaining, parts[1:], func(a, b *ledger.Part) bool { return a.Name == b.Name }) {
				t.Errorf("result = %+v, parts = %+v", result, remaining)
			}
		})
	}
}
