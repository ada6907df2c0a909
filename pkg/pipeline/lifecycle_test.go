package pipeline

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
)

func (f *fixture) moveFile(from, to string) {
	f.Helper()
	f.requireNoError(os.MkdirAll(filepath.Dir(f.getPath(to)), 0o777))
	f.requireNoError(os.Rename(f.getPath(from), f.getPath(to)))
}

func (f *fixture) removeFile(name string) {
	f.Helper()
	f.requireNoError(os.Remove(f.getPath(name)))
}

// runAndPredict also checks that a dry run has the same counts.
func (f *fixture) runAndPredict(expected FileCounts) *Result {
	f.Helper()
	f.cfg.DryRun = true
	f.assertFiles(f.run(), expected)
	f.cfg.DryRun = false
	result := f.run()
	f.assertFiles(result, expected)
	return result
}

// formatRows returns a CSV file with the rows first to last, and those rows as readRows gives them.
func formatRows(first, last int) (content string, rows []string) {
	var text strings.Builder
	for n := first; n <= last; n++ {
		fmt.Fprintln(&text, n)
		rows = append(rows, fmt.Sprint("n=", n))
	}
	return "n\n" + text.String(), rows
}

func TestRun_FollowsChangedFile(t *testing.T) {
	const content, grown = "n\n1\n2\n", "n\n1\n2\n3\n"
	moved, extended := FileCounts{Moved: 1}, FileCounts{Done: 1}
	replaceWith := func(name, data string) func(*fixture) {
		return func(f *fixture) { f.writeFile(name, data); f.removeFile("a.csv") }
	}
	for name, test := range map[string]struct {
		change   func(*fixture)
		expected FileCounts
	}{
		"renamed":               {func(f *fixture) { f.moveFile("a.csv", "done/b.csv") }, moved},
		"renamed and grown":     {func(f *fixture) { f.moveFile("a.csv", "b.csv"); f.writeFile("b.csv", grown) }, extended},
		"copied and removed":    {replaceWith("done/a.csv", content), moved},
		"compressed":            {replaceWith("a.csv.gz", compressGzip(content)), moved},
		"grown, compressed":     {replaceWith("done/a.csv.gz", compressGzip(grown)), extended},
		"zipped":                {replaceWith("a.csv.zip", encodeZip("a.csv", content)), moved},
		"zipped by its stem":    {replaceWith("a.zip", encodeZip("a.csv", content)), moved},
		"rotated with a date":   {replaceWith("a.csv-20250101", grown), extended},
		"renamed with its time": {func(f *fixture) { f.now = f.now.Add(-1e9); replaceWith("b.csv", content)(f) }, moved},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.writeFile("a.csv", content)
			f.run()
			test.change(f)
			if result := f.runAndPredict(test.expected); result.Removed != 0 || result.Rows.Written != int64(test.expected.Done) {
				t.Errorf("%d rows removed and %d written, expected 0 and %d", result.Removed, result.Rows.Written, test.expected.Done)
			}
			f.runAndPredict(FileCounts{Unchanged: 1})
			f.assertFiles(f.retry(Choice{Paths: []string{"a.csv"}}), FileCounts{Done: 1})
			f.assertRows([]string{"n=1", "n=2", "n=3"}[:2+test.expected.Done]...)
		})
	}
}

func TestRun_RenameReadsNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("a.csv", "n\n1\n")
	f.run()
	if f.loadState().Files[f.getPath("a.csv")].Inode <= 0 {
		t.Skip("the file system has no birth times")
	}
	// Only a run that reads the file can notice the edit.
	f.now = f.now.Add(-1e9)
	f.writeFile("a.csv", "n\n2\n")
	f.moveFile("a.csv", "b.csv")
	f.assertFiles(f.run(), FileCounts{Moved: 1})
}

func TestRun_DetectsReplacementWithEqualSizeAndTime(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("a.csv", "n\n1\n")
	f.run()
	f.now = f.now.Add(-1e9)
	f.writeFile("a.csv", "n\n2\n")
	f.runAndPredict(FileCounts{Held: 1})
	f.moveFile("a.csv", "b.csv")
	f.runAndPredict(FileCounts{Held: 1})
	f.assertRows("n=1")
}

func TestRun_ReusedInodeIsNoMove(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("a.csv", "n\n1\n")
	f.run()
	f.removeFile("a.csv")
	f.now = f.now.Add(-1e9)
	f.writeFile("b.csv", "n\n2\n")
	f.runAndPredict(FileCounts{Done: 1})
	f.assertRows("n=1", "n=2")
}

func TestRun_FollowsFilesBetweenSources(t *testing.T) {
	for _, sourceIs := range []string{"", "moved"} {
		t.Run("source-is="+sourceIs, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.cfg.Sources = []Source{{Path: f.getPath("drop")}}
			f.writeFile("drop/a.csv", "n\n1\n")
			f.writeFile("drop/b.csv", "n\n2\n")
			f.run()
			f.moveFile("drop/a.csv", "archive/a.csv")
			f.cfg.Sources, f.options.SourceIs = append(f.cfg.Sources, Source{Path: f.getPath("archive")}), sourceIs
			f.runAndPredict(FileCounts{Moved: 1, Unchanged: 1})
			f.assertRows("n=1", "n=2")
		})
	}
}

func TestRun_FollowsRemoteFile(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.Sources[0].Path = storagetest.StartHTTP(t, f.sourceDir, storagetest.HTTPOptions{}).URL + "/"
	content, _ := formatRows(1, 100)
	grown, rows := formatRows(1, 101)
	f.writeFile("a.csv", content)
	f.run()
	f.removeFile("a.csv")
	f.writeFile("done/a.csv.gz", compressGzip(grown))
	f.runAndPredict(FileCounts{Done: 1})
	f.removeFile("done/a.csv.gz")
	f.writeFile("b.csv", grown+"102\n")
	f.runAndPredict(FileCounts{Held: 1})
	f.assertRows(rows...)
}

func TestRun_Duplicate(t *testing.T) {
	for name, test := range map[string]struct {
		decide   func(*fixture)
		expected FileCounts // of a later run
		copies   int
	}{
		"hold":       {func(f *fixture) { f.retry(Choice{}) }, FileCounts{Unchanged: 1, Held: 1}, 1},
		"skip":       {func(f *fixture) { f.cfg.OnDuplicate = config.Skip }, FileCounts{Unchanged: 1, Skipped: 1}, 1},
		"append":     {func(f *fixture) { f.cfg.OnDuplicate = config.Append; f.run() }, FileCounts{Unchanged: 2}, 2},
		"retry":      {func(f *fixture) { f.retry(Choice{Paths: []string{"copy/a.csv"}}) }, FileCounts{Unchanged: 2}, 2},
		"retry skip": {func(f *fixture) { f.retry(Choice{Paths: []string{"copy/a.csv"}, OnDuplicate: config.Skip}) }, FileCounts{Unchanged: 1, Skipped: 1}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.writeFile("a.csv", "n\n1\n")
			f.writeFile("copy/a.csv", "n\n1\n")
			f.assertContains(f.runAndPredict(FileCounts{Done: 1, Held: 1}).Problems[0].Reason, "same content as", "--on-duplicate skip")
			test.decide(f)
			f.runAndPredict(test.expected)
			f.options.Rebuild = true
			f.run()
			f.assertRows([]string{"n=1", "n=1"}[:test.copies]...)
		})
	}
}

func TestRun_HeldCopyBecomesMove(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("a.csv", "n\n1\n")
	f.run()
	f.writeFile("a.csv.gz", compressGzip("n\n1\n"))
	f.writeFile("b.csv", "n\n1\n")
	f.runAndPredict(FileCounts{Unchanged: 1, Held: 2})
	f.removeFile("a.csv")
	f.runAndPredict(FileCounts{Moved: 1, Held: 1})
	f.assertRows("n=1")
}

func TestRun_HoldsPartialRepeats(t *testing.T) {
	content, rows := formatRows(1, 100)
	longer, _ := formatRows(1, 120)
	shorter, _ := formatRows(1, 99)
	for name, data := range map[string]string{"longer.csv": longer, "shorter.csv": shorter, "sample.csv": "n\n1\n2\n", "members.zip": encodeZip("1.csv", "n\n0\n", "2.csv", content)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.writeFile("a.csv", content)
			f.run()
			f.writeFile(name, data)
			f.runAndPredict(FileCounts{Unchanged: 1, Held: 1})
			f.assertRows(rows...)
		})
	}
}

func TestRun_ExemptFromDuplicates(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.Glob = []string{"{region}/*.csv"}
	for _, name := range []string{"east/empty.csv", "east/header.csv"} {
		f.writeFile(name, "n\n")
	}
	f.writeFile("east/a.csv", "n\n1\n")
	f.writeFile("west/a.csv", "n\n1\n")
	f.runAndPredict(FileCounts{Done: 4})
	f.removeFile("west/a.csv")
	f.writeFile("south/a.csv", "n\n1\n")
	f.moveFile("east/a.csv", "north/a.csv")
	f.runAndPredict(FileCounts{Done: 2, Unchanged: 2})
	f.assertRows("n=1 region=north", "n=1 region=west", "n=1 region=south")
}

func TestRun_HoldsEmptyOrOlderCopy(t *testing.T) {
	for _, test := range []struct{ onChange, content string }{{config.Replace, ""}, {config.Append, ""}, {config.Rebuild, ""}, {config.Append, "n\n1\n"}} {
		t.Run(fmt.Sprintf("%s/%q", test.onChange, test.content), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.cfg.OnChange = test.onChange
			f.writeFile("a.csv", "n\n1\n2\n")
			f.run()
			f.writeFile("a.csv", test.content)
			f.runAndPredict(FileCounts{Held: 1})
			f.writeFile("a.csv", "n\n1\n2\n3\n")
			f.runAndPredict(FileCounts{Done: 1})
			f.assertRows("n=1", "n=2", "n=3")
		})
	}
}

func TestRun_HoldsEarlierDeliveryUnderAppend(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.OnChange = config.Append
	for _, content := range []string{"n\n10\n", "n\n2\n"} {
		f.writeFile("a.csv", content)
		f.assertFiles(f.run(), FileCounts{Done: 1})
	}
	f.writeFile("a.csv", "n\n10\n")
	f.runAndPredict(FileCounts{Held: 1})
	f.assertRows("n=10", "n=2")
}

// The table has a line that was written after logrotate's copy, and that the truncation then erased.
func TestRun_RotatedCopyLacksLastLine(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	copied, _ := formatRows(1, 80)
	content, rows := formatRows(1, 100)
	f.writeFile("app.csv", content)
	f.run()
	f.writeFile("app.csv.1", copied)
	f.writeFile("app.csv", "n\n101\n")
	f.runAndPredict(FileCounts{Moved: 1, Done: 1})
	f.writeFile("app.csv.2.gz", compressGzip(copied))
	f.removeFile("app.csv.1")
	f.runAndPredict(FileCounts{Moved: 1, Unchanged: 1})
	f.options.Rebuild = true
	f.assertRunFails("would lose", "app.csv.2.gz")
	f.assertRows(append(rows, "n=101")...)
}

func TestRun_RefusesNamedSourceWithOtherContent(t *testing.T) {
	for _, name := range []string{"a.csv", "b.csv"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.cfg.Sources, f.cfg.OnChange = []Source{{Name: "vendor", Path: f.getPath("first")}}, config.Replace
			f.writeFile("first/a.csv", "n\n1\n")
			f.run()
			f.writeFile("second/"+name, "n\n2\n")
			f.cfg.Sources[0].Path = f.getPath("second")
			for _, f.cfg.DryRun = range []bool{true, false} {
				f.assertRunFails(`"vendor"`, "other content")
			}
			f.assertRows("n=1")
		})
	}
}

func TestRun_OnDelete(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.OnDelete = config.Delete
	for n := range 3 {
		f.writeFile(fmt.Sprint(n, ".csv"), fmt.Sprintf("n\n%d\n", n))
	}
	f.run()
	f.removeFile("0.csv")
	f.moveFile("1.csv", "moved.csv")
	f.runAndPredict(FileCounts{Deleted: 1, Moved: 1, Unchanged: 1})
	f.assertRows("n=1", "n=2")

	f.cfg.Exclude = []string{"2.csv"}
	f.runAndPredict(FileCounts{Unchanged: 1})
	f.removeFile("moved.csv")
	f.writeFile("readme.md", "no data")
	f.runAndPredict(FileCounts{Skipped: 1})
	f.requireNoError(os.RemoveAll(f.sourceDir))
	f.assertRunFails("cannot read the source")
	f.assertRows("n=1", "n=2")
}

func TestRun_CommitsCompleteLinesOfGrowingFile(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("log.csv", "n,text\n1,a\n2,\"b")
	var growing atomic.Bool
	f.options.Transform = &Transform{Version: "1", Apply: func(_ *Batch, out *Builder) error {
		if out.CopyAll(); growing.Load() {
			return appendToFile(f.getPath("log.csv"), "\n")
		}
		return nil
	}}
	growing.Store(true)
	f.assertFiles(f.run(), FileCounts{Done: 1, Pending: 1})
	f.assertRows("n=1 text=a")
	growing.Store(false)
	f.requireNoError(appendToFile(f.getPath("log.csv"), "\"\n3,c"))
	if result := f.run(); result.Files != (FileCounts{Done: 1}) || result.Rows.Read != 2 {
		t.Errorf("files = %+v and rows = %+v, expected 1 done and 2 read", result.Files, result.Rows)
	}
}

func TestRun_QueryIsPartOfIdentity(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("ETag", `"constant"`)
		fmt.Fprintf(w, "n\n%s\n", request.FormValue("year"))
	}))
	defer server.Close()
	for _, query := range []string{"year=2024&sig=secret1", "year=2025", "sig=secret2&year=2024"} {
		f.cfg.Sources = []Source{{Path: server.URL + "/export.csv?" + query}}
		f.run()
	}
	f.assertRows("n=2024", "n=2025")
}

func TestCommands_FindMovedFileWithoutRun(t *testing.T) {
	for name, command := range map[string]func(*fixture) *Result{
		"retry":   func(f *fixture) *Result { return f.retry(Choice{Paths: []string{"a.csv"}}) },
		"replay":  func(f *fixture) *Result { return f.requireResult(Replay(f.Context(), f.cfg, Choice{}, nil, f.options)) },
		"rebuild": func(f *fixture) *Result { f.options.Rebuild = true; return f.run() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.writeFile("a.csv", "n\n1\n")
			f.run()
			f.writeFile("done/a.csv.gz", compressGzip("n\n1\n"))
			f.removeFile("a.csv")
			f.assertFiles(command(f), FileCounts{Done: 1, Moved: 1})
			f.assertRows("n=1")
		})
	}
}

func TestRun_FileFirstSeenWithoutRows(t *testing.T) {
	for _, placeholder := range []string{"", "n\n"} {
		t.Run(fmt.Sprintf("%q", placeholder), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.writeFile("app.csv", "n\n1\n")
			f.writeFile("app.csv.1", placeholder)
			f.writeFile("resent.csv", placeholder)
			f.run()
			f.writeFile("app.csv.1", "n\n1\n")
			f.writeFile("app.csv", "n\n2\n")
			f.runAndPredict(FileCounts{Moved: 1, Done: 1, Unchanged: 1})
			f.writeFile("resent.csv", "n\n2\n")
			f.runAndPredict(FileCounts{Held: 1, Unchanged: 2})
			f.assertRows("n=1", "n=2")
		})
	}
}

func TestRun_FollowsRewrittenFile(t *testing.T) {
	const edited = "n\n3\n"
	for name, test := range map[string]struct {
		onChange, target string
		seen             bool // by a run, before it moves
		expected         FileCounts
		row              string
	}{
		"held, then compressed":    {config.Hold, "a.csv.gz", true, FileCounts{Held: 1}, "n=1"},
		"held, then copied":        {config.Hold, "done/a.csv.gz", true, FileCounts{Held: 1}, "n=1"},
		"ignored, then copied":     {config.Ignore, "done/a.csv.gz", true, FileCounts{Skipped: 1}, "n=1"},
		"corrected and zipped":     {config.Replace, "a.zip", false, FileCounts{Done: 1}, "n=3"},
		"corrected and compressed": {config.Replace, "a.csv.gz", false, FileCounts{Done: 1}, "n=3"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.cfg.OnChange = test.onChange
			f.writeFile("a.csv", "n\n1\n")
			f.run()
			if f.writeFile("a.csv", edited); test.seen {
				f.run()
			}
			if f.writeFile(test.target, compressGzip(edited)); test.target == "a.zip" {
				f.writeFile(test.target, encodeZip("a.csv", edited))
			}
			f.removeFile("a.csv")
			f.runAndPredict(test.expected)
			f.assertRows(test.row)
		})
	}
}

func TestRun_CompressionChangesPathValues(t *testing.T) {
	for target, row := range map[string]string{"east/a.csv.gz": "n=1 region=east name=a.csv.gz", "west/b.csv.gz": "n=1 region=west name=b.csv.gz"} {
		t.Run(target, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.cfg.Glob, f.now = []string{"{region}/{name}"}, f.now.Add(time.Microsecond)
			f.writeFile("east/a.csv", "n\n1\n")
			f.run()
			f.now = f.now.Add(-time.Second) // gzip keeps the modification time.
			f.writeFile(target, compressGzip("n\n1\n"))
			f.removeFile("east/a.csv")
			f.runAndPredict(FileCounts{Done: 1})
			f.assertRows(row)
		})
	}
}

func TestRun_DuplicateOutlivesDeletedOriginal(t *testing.T) {
	for name, content := range map[string]string{"all.zip": encodeZip("a.csv", "n\n1\n2\n", "b.csv", "n\n3\n"), "shorter.csv": "n\n1\n"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.cfg.OnDelete, f.cfg.OnDuplicate = config.Delete, config.Skip
			f.writeFile("a.csv", "n\n1\n2\n")
			f.writeFile("b.csv", "n\n3\n")
			f.run()
			f.writeFile(name, content)
			f.runAndPredict(FileCounts{Unchanged: 2, Skipped: 1})
			f.removeFile("a.csv")
			f.removeFile("b.csv")
			f.runAndPredict(FileCounts{Deleted: 2, Done: 1})
			f.assertRows(map[string][]string{"all.zip": {"n=1", "n=2", "n=3"}, "shorter.csv": {"n=1"}}[name]...)
		})
	}
}

func TestRetry_WithoutQueryIsCompletedByNextRun(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("a.csv", "n\n1\n")
	address := storagetest.StartHTTP(t, f.sourceDir, storagetest.HTTPOptions{}).URL + "/a.csv?day="
	f.cfg.Sources = []Source{{Path: address + "1"}}
	f.run()
	f.cfg.Sources = []Source{{Path: address + "2"}}
	held := f.run().Problems[0].Path
	result := f.requireResult(Retry(f.Context(), Config{Output: f.cfg.Output}, Choice{Paths: []string{held}}, f.options))
	f.assertContains(result.Problems[0].Reason, "run the pipeline")
	f.assertFiles(f.run(), FileCounts{Done: 1})
	f.assertRows("n=1", "n=1")
}

func TestRun_OnDeleteRemovesOverwrittenRotation(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.OnDelete = config.Delete
	f.writeFile("app.csv.1", "n\n1\n")
	f.run()
	f.writeFile("next", "n\n2\n")
	f.moveFile("next", "app.csv.1")
	f.runAndPredict(FileCounts{Done: 1, Deleted: 1})
	f.assertRows("n=2")
}

func TestRun_ForcedRebuildReadsCopyOfMissingFile(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.OnDuplicate = config.Skip
	f.writeFile("a.csv", "n\n1\n")
	f.writeFile("b.csv", "n\n1\n")
	f.run()
	f.removeFile("a.csv")
	f.options.Rebuild, f.options.Force = true, true
	f.runAndPredict(FileCounts{Done: 1, Moved: 1})
	f.assertRows("n=1")
}

// The original is gone, so nothing can show whether these repeat its rows.
func TestRun_HoldsPossibleCopyOfMissingFile(t *testing.T) {
	content, rows := formatRows(1, 100)
	shorter, _ := formatRows(1, 99)
	for name, test := range map[string]struct{ path, content, cleanup string }{
		"edited":               {"done/a.csv", strings.Replace(content, "\n50\n", "\n05\n", 1), ""},
		"edited and grown":     {"done/a.csv", strings.Replace(content, "\n100\n", "\n1000\n", 1), ""},
		"edited, compressed":   {"done/a.csv.gz", compressGzip(strings.Replace(content, "\n2\n", "\n222\n", 1)), ""},
		"shorter":              {"b.csv", shorter, ""},
		"much shorter":         {"b.csv", "n\n1\n2\n", ""},
		"shorter, after clean": {"a.csv", shorter, config.Delete},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.cfg.Cleanup.Mode = test.cleanup
			f.writeFile("a.csv", content)
			f.run()
			f.writeFile("next", test.content) // It cannot reuse the inode.
			if test.cleanup == "" {
				f.removeFile("a.csv")
			}
			f.moveFile("next", test.path)
			f.assertContains(f.runAndPredict(FileCounts{Held: 1}).Problems[0].Reason, "may be an edited or shorter copy")
			f.cfg.OnDuplicate = config.Skip
			f.runAndPredict(FileCounts{Held: 1})
			f.assertRows(rows...)
			f.cfg.OnDuplicate, f.cfg.Cleanup.Mode = config.Append, ""
			f.runAndPredict(FileCounts{Done: 1})
		})
	}
}

func TestRun_AddsSimilarFileBesideOriginal(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("1/a.csv", "n\n1\n2\n")
	f.run()
	f.writeFile("2/a.csv", "n\n1\n3\n")
	f.runAndPredict(FileCounts{Unchanged: 1, Done: 1})
	f.assertRows("n=1", "n=2", "n=1", "n=3")
}

// bzip2 keeps only the whole seconds of the modification time.
func TestRun_FollowsCompressedFileWithTruncatedTime(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.Glob, f.now = []string{"{region}/*"}, f.now.Add(time.Microsecond)
	f.writeFile("east/a.csv", "n\n1\n")
	f.run()
	f.now = f.now.Add(-time.Second).Truncate(time.Second)
	f.writeFile("west/a.csv.gz", compressGzip("n\n1\n"))
	f.removeFile("east/a.csv")
	f.runAndPredict(FileCounts{Done: 1})
	f.assertRows("n=1 region=west")
}
