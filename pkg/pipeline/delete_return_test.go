package pipeline

import (
	"fmt"
	"testing"

	"github.com/millrace-io/millrace/internal/config"
)

// These tests try each way in which a deleted row could return.

func TestDelete_OutlivesRemovalOfItsFile(t *testing.T) {
	for name, deletion := range map[string]Deletion{"filter": {Where: `n == "1"`}, "path": {Paths: []string{"a.csv"}}} {
		for _, returned := range []string{"a.csv", "b.csv"} {
			t.Run(name+"/"+returned, func(t *testing.T) {
				t.Parallel()
				f := newFixture(t)
				f.cfg.OnDelete = config.Delete
				f.writeFile("a.csv", "n\n1\n")
				f.writeFile("other.csv", "n\n9\n")
				f.run()
				f.deleteRows(deletion, 1, 1)
				f.writeFile("a.csv", "n\n1\n2\n")
				f.run()
				f.removeFile("a.csv")
				f.runAndPredict(FileCounts{Deleted: 1, Unchanged: 1})
				f.assertFiles(f.requireResult(Replay(f.Context(), f.cfg, Choice{}, nil, f.options)), FileCounts{Done: 1})
				f.assertRows("n=9")
				f.writeFile(returned, "n\n1\n2\n3\n")
				f.runAndPredict(FileCounts{Done: 1, Unchanged: 1})
				f.assertRows("n=2", "n=3", "n=9")
				f.assertValid()
			})
		}
	}
}

func TestDelete_OutlivesChangedDateOrder(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.Types, f.cfg.DateOrder = []ColumnRule{{Name: "day", Type: "date"}}, "mdy"
	f.writeFile("a.csv", "n,day\n1,01/02/2024\n2,02/01/2024\n")
	f.run()
	f.deleteRows(Deletion{Where: `day == "2024-01-02"`}, 1, 1)
	f.cfg.DateOrder, f.options.Rebuild = "dmy", true
	f.run()
	f.assertRows("n=2 day=2024-01-02")
}

func TestDelete_PurgeCoversFilteredAndRejectedRecords(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.Where = `kept == "yes"`
	f.writeFile("filtered.csv", "id,kept\n42,no\n1,no\n")
	f.writeFile("rejected.csv", "id,kept\n2,yes\n3,yes\n42\n")
	f.run()
	f.deleteRows(Deletion{Where: "id in [41, 42]", Purge: true}, 0, 0)
	f.cfg.Where, f.cfg.PadRows, f.options.Rebuild = "", true, true
	f.run()
	f.assertRows("id=1 kept=no", "id=2 kept=yes", "id=3 kept=yes")
}

func TestDelete_PurgeWithoutMatchStoresNoFilter(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("a.csv", "id,name\n1,ann\n2,ann\n3,bob,extra\n")
	f.run()
	if f.deleteRows(erasure, 0, 0); len(f.loadState().DeleteFilters) > 0 {
		t.Errorf("filters = %+v", f.loadState().DeleteFilters)
	}
}

func TestReplay_IntoOtherTableOmitsDeletedRows(t *testing.T) {
	const content = "n\n1\n2\n"
	for name, test := range map[string]struct {
		before, after func(*fixture)
		missing       int
	}{
		"unchanged": {before: func(*fixture) {}, after: func(*fixture) {}},
		"moved":     {before: func(f *fixture) { f.moveFile("a.csv", "z.csv") }, after: func(*fixture) {}},
		"restored":  {before: func(f *fixture) { f.removeFile("a.csv") }, after: func(f *fixture) { f.writeFile("z.csv", content); f.run() }, missing: 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.writeFile("a.csv", content)
			f.writeFile("b.csv", "n\n3\n")
			f.run()
			for _, deletion := range []Deletion{{Where: `n == "2"`}, {Paths: []string{"b.csv"}}} {
				f.deleteRows(deletion, 1, 1)
			}
			test.before(f)
			into := Output{Path: f.cfg.Output.Path + "2"}
			f.assertFiles(f.requireResult(Replay(f.Context(), f.cfg, Choice{}, &into, f.options)), FileCounts{Done: 2 - test.missing, Missing: test.missing})
			f.cfg.Output = into
			test.after(f)
			f.assertRows("n=1")
		})
	}
}

func TestDelete_OutlivesReuseOfItsPath(t *testing.T) {
	for name, configure := range map[string]func(*fixture){
		"deleted":  func(f *fixture) { f.cfg.OnDelete = config.Delete; f.run() },
		"replaced": func(f *fixture) { f.cfg.OnChange = config.Replace },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.writeFile("a.csv", "n\n1\n2\n")
			f.writeFile("other.csv", "n\n9\n")
			f.run()
			f.deleteRows(Deletion{Where: `n == "1"`}, 1, 1)
			f.removeFile("a.csv")
			configure(f)
			f.writeFile("a.csv", "n\n8\n")
			f.run()
			f.writeFile("old.csv", "n\n1\n2\n")
			f.run()
			f.assertRows("n=2", "n=8", "n=9")
			f.assertValid()
		})
	}
}

func TestDelete_NotesFailedFiles(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("a.csv", "n\n1\n2\n")
	f.writeFile("failed.csv", "n\n\"1")
	f.run()
	f.assertContains(fmt.Sprint(f.requireResult(f.tryDelete(Deletion{Where: `n == "1"`}, false)).Notes), "1 failed or held")
}

func TestDelete_PurgeRedactsReasonOfFailedFile(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.Types = []ColumnRule{{Name: "id", Type: "int"}}
	f.writeFile("a.csv", "id\n1\n")
	f.writeFile("failed.csv", "id\n"+erasedValue+"\n")
	f.assertContains(f.run().Problems[0].Reason, erasedValue)
	f.deleteRows(Deletion{Paths: []string{"failed.csv"}, Purge: true}, 0, 0)
	f.assertErased()
	f.assertContains(f.run().Problems[0].Reason, `column "id"`)
	f.assertErased()
}
