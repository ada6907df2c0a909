package pipeline

import (
	"io/fs"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
)

// assertSourceFiles takes the content of every file below the source directory, by path.
func (f *fixture) assertSourceFiles(expected map[string]string) {
	f.Helper()
	actual := map[string]string{}
	f.requireNoError(fs.WalkDir(os.DirFS(f.sourceDir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(f.getPath(name))
		actual[name] = string(data)
		return err
	}))
	if !maps.Equal(actual, expected) {
		f.Fatalf("files = %q, expected %q", actual, expected)
	}
}

func TestCleanup_TouchesOnlyCommittedFiles(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.Cleanup = Cleanup{Mode: config.Delete, After: Duration(time.Hour)}
	files := map[string]string{
		"a.csv": "n,m\n1,1\n", "copy.csv": "n,m\n1,1\n", "empty.csv": "", "failed.csv": "n,m\n\"", "rejects.csv": "n,m\n2,2\n3,3\n4,4,4\n", "readme.md": "text",
	}
	for name, content := range files {
		f.writeFile(name, content)
	}
	f.run()
	f.assertSourceFiles(files)
	f.cfg.Cleanup.After = 0
	f.runAndPredict(FileCounts{Unchanged: 3, Held: 1, Failed: 1, Skipped: 1, CleanedUp: 1})
	delete(files, "a.csv")
	f.assertSourceFiles(files)
}

func TestCleanup_DeletesOnceDue(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("a.csv", "n\n1\n")
	f.run()
	f.cfg.Cleanup = Cleanup{Mode: config.Delete, After: Duration(time.Millisecond)}
	time.Sleep(time.Until(time.Unix(f.loadState().Files[f.getPath("a.csv")].At+1, 1e6)))
	f.assertFiles(f.run(), FileCounts{Unchanged: 1, CleanedUp: 1})
	f.assertSourceFiles(map[string]string{})
}

func TestCleanup_KeepsRewrittenFile(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("a.csv", "n\n1\n")
	f.run()
	f.writeFile("a.csv", "n\n2\n")
	f.cfg.Cleanup.Mode = config.Delete
	f.assertFiles(f.run(), FileCounts{Held: 1})
	f.assertSourceFiles(map[string]string{"a.csv": "n\n2\n"})
}

func TestCleanup_ArchiveIsFoundAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.Sources[0].Path, f.cfg.Glob = f.getPath("drop"), []string{"{region}/{name}.csv"}
	f.cfg.Cleanup = Cleanup{Mode: config.Archive, Path: f.getPath("archive")}
	for _, content := range []string{"n\n1\n", "n\n2\n"} {
		f.writeFile("drop/east/a.csv", content)
		f.runAndPredict(FileCounts{Done: 1, CleanedUp: 1})
	}
	f.assertSourceFiles(map[string]string{"archive/east/a.csv": "n\n1\n", "archive/east/a~2.csv": "n\n2\n"})

	f.cfg.Cleanup = Cleanup{}
	f.assertFiles(f.retry(Choice{Glob: []string{"east/a.csv"}}), FileCounts{Done: 2})
	f.assertFiles(f.requireResult(Replay(f.Context(), f.cfg, Choice{}, nil, f.options)), FileCounts{Done: 2})
	f.options.Rebuild = true
	f.runAndPredict(FileCounts{Done: 2})
	f.assertRows("n=1 region=east name=a", "n=2 region=east name=a")
}

// crashAndRedeliver crashes the run that ingests a.csv at step, and returns its error.
// The next file arrives under the same name once the first one has left.
func (f *crashFixture) crashAndRedeliver(step int) error {
	f.writeFile("first.csv", "n\n0\n")
	f.run()
	f.writeFile("a.csv", "n\n1\n")
	f.disk.FailAt(step, true)
	_, runErr := Run(f.Context(), f.cfg, f.options)
	f.mount(f.disk.Crash(uint64(step)))
	if _, err := os.Stat(f.getPath("a.csv")); err == nil {
		f.run()
	}
	f.writeFile("a.csv", "n\n2\n")
	return runErr
}

func TestCleanup_FailureAtEachFileOperation(t *testing.T) {
	t.Parallel()
	for step := 1; ; step++ {
		f := newCrashFixture(t)
		f.cfg.OnChange, f.cfg.Cleanup = config.Replace, Cleanup{Mode: config.Archive, Path: f.getPath("archive")}
		runErr := f.crashAndRedeliver(step)
		f.run()
		f.assertRows("n=0", "n=1", "n=2")
		f.assertSourceFiles(map[string]string{"archive/first.csv": "n\n0\n", "archive/a.csv": "n\n1\n", "archive/a~3.csv": "n\n2\n"})
		if runErr == nil {
			return
		}
	}
}

func TestCleanup_RefusesUnsafeSettings(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("a.csv", "n\n1\n")
	for fragment, cleanup := range map[string]Cleanup{
		"needs a path":        {Mode: config.Archive},
		"contains the source": {Mode: config.Archive, Path: f.sourceDir},
		"inside the output":   {Mode: config.Archive, Path: f.cfg.Output.Path + "/archive"},
		"both be local":       {Mode: config.Archive, Path: "s3://bucket/archive"},
	} {
		f.cfg.Cleanup = cleanup
		f.assertRunFails(fragment)
	}
	f.cfg.Cleanup, f.cfg.OnDelete = Cleanup{Mode: config.Delete}, config.Delete
	f.assertRunFails("cleanup", "on_delete")
	f.cfg.Sources[0].Path = storagetest.StartHTTP(t, f.sourceDir, storagetest.HTTPOptions{}).URL + "/"
	f.assertRunFails("cannot be moved or deleted")
	f.assertSourceFiles(map[string]string{"a.csv": "n\n1\n"})
}

func TestCleanup_NextFileAtDeletedPathIsNewDelivery(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.OnChange, f.cfg.Cleanup.Mode = config.Replace, config.Delete
	for _, content := range []string{"n\n1\n", "n\n2\n"} {
		f.writeFile("a.csv", content)
		f.runAndPredict(FileCounts{Done: 1, CleanedUp: 1})
	}
	for _, content := range []string{"n\n2\n", "n\n2\n3\n"} {
		f.writeFile("a.csv", content)
		f.runAndPredict(FileCounts{Held: 1})
	}
	f.assertFiles(f.retry(Choice{Paths: []string{"a.csv"}, OnChange: config.Append}), FileCounts{Done: 1})
	f.assertRows("n=1", "n=2", "n=2", "n=3")
}

func TestCleanup_CommandsKeepRowsOfDeletedDelivery(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.OnChange, f.cfg.Cleanup.Mode = config.Replace, config.Delete
	f.writeFile("a.csv", "n\n1\n")
	f.run()
	f.writeFile("a.csv", "n\n2\n")
	f.options.Rebuild = true
	f.assertRunFails("would lose", "new delivery")
	f.options.Rebuild = false
	f.retry(Choice{Glob: []string{"**"}})
	f.assertRows("n=1", "n=2")
}

func TestCleanup_RebuildReadsRestoredFile(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.Cleanup.Mode = config.Delete
	f.writeFile("a.csv", "n\n1\n")
	f.run()
	f.writeFile("a.csv", "n\n1\n")
	f.options.Rebuild = true
	f.run()
	f.assertRows("n=1")
}

func TestCleanup_KeepsArchiveWithUnreadMember(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.Cleanup.Mode = config.Delete
	content := encodeZip("a.csv", "n\n1\n", "contract.pdf", "%PDF")
	f.writeFile("a.zip", content)
	f.assertFiles(f.run(), FileCounts{Done: 1})
	f.runAndPredict(FileCounts{Unchanged: 1})
	f.assertSourceFiles(map[string]string{"a.zip": content})
	f.cfg.Cleanup = Cleanup{Mode: config.Archive, Path: f.getPath("archive")}
	f.runAndPredict(FileCounts{Unchanged: 1, CleanedUp: 1})
}

func TestCleanup_FailureAtEachStepOfDeletion(t *testing.T) {
	t.Parallel()
	for step := 1; ; step++ {
		f := newCrashFixture(t)
		f.cfg.OnChange, f.cfg.Cleanup.Mode = config.Replace, config.Delete
		runErr := f.crashAndRedeliver(step)
		f.runAndPredict(FileCounts{Done: 1, CleanedUp: 1})
		f.assertRows("n=0", "n=1", "n=2")
		if runErr != nil {
			continue
		}
		if _, err := f.tryDelete(Deletion{Paths: []string{"a.csv"}}, false); err == nil || !strings.Contains(err.Error(), "several deliveries") {
			t.Errorf("err = %v, expected a refusal to delete both deliveries", err)
		}
		return
	}
}
