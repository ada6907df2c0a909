//go:build unix

package local

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/httpclient"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
)

func TestCleaner(t *testing.T) {
	storagetest.TestCleaner(t, func(t *testing.T) storagetest.SourceFixture {
		root := t.TempDir()
		return storagetest.SourceFixture{
			Put:    func(name string, data []byte) { storagetest.WriteFile(t, root, name, data) },
			Source: func(path string, _ httpclient.ClientPolicy) storage.Source { return NewSource(root+"/"+path, false) },
		}
	})
}

// cleanerFixture is a source with the file a.csv, which contains "old".
type cleanerFixture struct {
	*testing.T
	root, archiveRoot string
	version           storage.Object
}

// The steps that each mode of cleanerFixture passes.
var cleanerSteps = map[string][]string{
	"delete": {"verify", "hide", "unlink"},
	"link":   {"mkdir", "publish", "verify", "hide", "unlink"},
	"copy":   {"mkdir", "copy", "publish", "verify", "hide", "unlink"},
}

func newCleanerFixture(t *testing.T, mode string) *cleanerFixture {
	f := &cleanerFixture{T: t, root: t.TempDir()}
	switch mode {
	case "link":
		f.archiveRoot = t.TempDir()
	case "copy":
		directory, err := os.MkdirTemp("/dev/shm", "millrace-test")
		if err != nil {
			t.Skip("no second file system:", err)
		}
		t.Cleanup(func() { _ = os.RemoveAll(directory) })
		sourceStat, _ := statPath(f.root)
		if archiveStat, _ := statPath(directory); archiveStat.device == sourceStat.device {
			t.Skip("/dev/shm is on the file system of the source")
		}
		f.archiveRoot = directory
	}
	storagetest.WriteFile(t, f.root, "a.csv", []byte("old"))
	check(t, os.Chmod(f.root+"/a.csv", 0o640))
	f.version = storagetest.Stat(t, NewSource(f.root, false), "a.csv")
	return f
}

// cleanFile deletes or archives the version through a new source, and calls hook after step.
func (f *cleanerFixture) cleanFile(step string, hook func()) error {
	cleaner := &source{path: f.root, stepHook: func(completed string) {
		if completed == step {
			hook()
		}
	}}
	if f.archiveRoot == "" {
		return cleaner.Delete(f.Context(), f.version)
	}
	_, err := cleaner.Archive(f.Context(), f.version, NewSource(f.archiveRoot+"/new/", false), "sub/a.csv")
	return err
}

// crashAfter ends a call after step, and after running hook.
func (f *cleanerFixture) crashAfter(step string, hook func()) {
	hasReturned := make(chan bool, 1)
	go func() {
		defer close(hasReturned)
		_ = f.cleanFile(step, func() { hook(); runtime.Goexit() })
		hasReturned <- true
	}()
	if <-hasReturned {
		f.Fatalf("the step %s was not reached", step)
	}
}

func (f *cleanerFixture) assertFiles(sourceFiles, archiveFiles map[string][]byte) {
	f.Helper()
	storagetest.AssertFiles(f.T, NewSource(f.root, false), sourceFiles)
	if f.archiveRoot != "" {
		storagetest.AssertFiles(f.T, NewSource(f.archiveRoot, false), archiveFiles)
	}
}

func runForEachStep(t *testing.T, run func(f *cleanerFixture, step string)) {
	for mode, steps := range cleanerSteps {
		for _, step := range steps {
			t.Run(mode+"/"+step, func(t *testing.T) { run(newCleanerFixture(t, mode), step) })
		}
	}
}

func TestCleaner_RepeatCompletesAfterCrash(t *testing.T) {
	runForEachStep(t, func(f *cleanerFixture, step string) {
		f.crashAfter(step, func() {})
		if f.archiveRoot == "" {
			check(f, storage.IgnoreMissing(f.cleanFile("", nil)))
			f.assertFiles(nil, nil)
			return
		}
		archivedPath := f.archiveRoot + "/new/sub/a.csv"
		original, _ := os.ReadFile(f.root + "/a.csv")
		if archived, _ := os.ReadFile(archivedPath); string(original) != "old" && string(archived) != "old" {
			f.Errorf("after the crash, the original is %q and the archived file is %q", original, archived)
		}
		check(f, f.cleanFile("", nil))
		f.assertFiles(nil, map[string][]byte{"new/sub/a.csv": []byte("old")})
		info, err := os.Stat(archivedPath)
		check(f, err)
		if info.Mode() != 0o640 || !info.ModTime().Equal(f.version.Modified) {
			f.Errorf("mode is %v and mtime %v, expected 0640 and %v", info.Mode(), info.ModTime(), f.version.Modified)
		}
	})
}

func TestCleaner_KeepsConcurrentReplacement(t *testing.T) {
	runForEachStep(t, func(f *cleanerFixture, step string) {
		err := f.cleanFile(step, func() {
			storagetest.WriteFile(f, f.root, "a.csv", []byte("new"))
			check(f, os.Chtimes(f.root+"/a.csv", f.version.Modified, f.version.Modified))
		})
		var archiveFiles map[string][]byte
		if step == "hide" || step == "unlink" {
			check(f, err)
			archiveFiles = map[string][]byte{"new/sub/a.csv": []byte("old")}
		} else {
			storagetest.RequireErrorIs(f, err, storage.ErrChanged)
		}
		f.assertFiles(map[string][]byte{"a.csv": []byte("new")}, archiveFiles)
	})
}

func TestCleaner_KeepsConcurrentAppend(t *testing.T) {
	runForEachStep(t, func(f *cleanerFixture, step string) {
		if step == "hide" || step == "unlink" {
			f.Skip("the file has no name to append to")
		}
		err := f.cleanFile(step, func() { check(f, appendToFile(f.root+"/a.csv", "+new")) })
		storagetest.RequireErrorIs(f, err, storage.ErrChanged)
		f.assertFiles(map[string][]byte{"a.csv": []byte("old+new")}, nil)
	})
}

func TestDelete_RestoresOtherVersionAfterCrash(t *testing.T) {
	for name, test := range map[string]struct {
		prepare  func(f *cleanerFixture, hiddenPath string)
		expected map[string][]byte
	}{
		"free name": {func(*cleanerFixture, string) {}, map[string][]byte{"a.csv": []byte("old+new")}},
		"interrupted restore": {
			func(f *cleanerFixture, hiddenPath string) { check(f, os.Link(hiddenPath, f.root+"/a.csv")) },
			map[string][]byte{"a.csv": []byte("old+new")},
		},
		"reused name": {
			func(f *cleanerFixture, _ string) { storagetest.WriteFile(f, f.root, "a.csv", []byte("third")) },
			map[string][]byte{"a.csv": []byte("third"), "a.recovered-1.csv": []byte("old+new")},
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newCleanerFixture(t, "delete")
			f.crashAfter("hide", func() {})
			hiddenPath := filepath.Join(f.root, formatHiddenName("a.csv", ".removed"))
			check(t, appendToFile(hiddenPath, "+new"))
			test.prepare(f, hiddenPath)
			storagetest.RequireErrorIs(t, f.cleanFile("", nil), storage.ErrChanged)
			f.assertFiles(test.expected, nil)
		})
	}
}

func TestCleaner_ComparesCtime(t *testing.T) {
	for mode := range cleanerSteps {
		t.Run(mode, func(t *testing.T) {
			f := newCleanerFixture(t, mode)
			f.version.Changed--
			storagetest.RequireErrorIs(t, f.cleanFile("", nil), storage.ErrChanged)
			f.assertFiles(map[string][]byte{"a.csv": []byte("old")}, nil)
		})
	}
}

func TestDelete_KeepsFileThatIsOpenForWriting(t *testing.T) {
	f := newCleanerFixture(t, "delete")
	writer, err := os.OpenFile(f.root+"/a.csv", os.O_WRONLY, 0)
	check(t, err)
	defer writer.Close()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux reports writers")
	}
	storagetest.RequireErrorIs(t, f.cleanFile("", nil), storage.ErrChanged)
	check(t, writer.Close())
	check(t, f.cleanFile("", nil))
}

func TestCleaner_NeverRemovesLinkTarget(t *testing.T) {
	root := createLinkedTree(t)
	in, archive := NewSource(root+"/in", true), NewSource(root+"/archive/", true)
	cleaner := in.(storage.Cleaner)
	for name, expectedType := range map[string]fs.FileMode{"near.csv": 0, "absolute.csv": fs.ModeSymlink, "far.csv": fs.ModeSymlink} {
		version := storagetest.Stat(t, in, name)
		archived, err := cleaner.Archive(t.Context(), version, archive, name)
		check(t, err)
		_, originalErr := os.Lstat(root + "/in/" + name)
		info, err := os.Lstat(root + "/archive/" + name)
		if err != nil || info.Mode().Type() != expectedType || archived.Size != 1 || !errors.Is(originalErr, fs.ErrNotExist) {
			t.Errorf("%s: archived as %v, %v; Lstat of the original returned %v", name, info, err, originalErr)
		}
	}
	for _, name := range []string{"far/b.csv", "alias/a.csv"} {
		storagetest.RequireErrorIs(t, cleaner.Delete(t.Context(), storagetest.Stat(t, in, name)), fs.ErrPermission)
	}

	// absolute.csv in the archive resolves to the original, so it is no copy of it.
	version := storagetest.Stat(t, in, "sub/a.csv")
	_, err := cleaner.Archive(t.Context(), version, archive, "absolute.csv")
	storagetest.RequireErrorIs(t, err, fs.ErrExist)
	check(t, os.Symlink("../in2", root+"/archive/outside"))
	_, err = cleaner.Archive(t.Context(), version, archive, "outside/a.csv")
	storagetest.RequireErrorIs(t, err, fs.ErrPermission)

	check(t, os.Symlink("in2/b.csv", root+"/single.csv"))
	single := NewSource(root+"/single.csv", false)
	check(t, single.(storage.Cleaner).Delete(t.Context(), storagetest.Stat(t, single, "b.csv")))
	_, err = os.Lstat(root + "/single.csv")
	storagetest.RequireErrorIs(t, err, fs.ErrNotExist)

	storagetest.AssertFiles(t, NewSource(root+"/in2", false), map[string][]byte{"b.csv": []byte("b")})
	_, err = storagetest.Read(t, in, version)
	check(t, err)
}

func TestCanonicalizePath_EqualsRootOfCreatedArchive(t *testing.T) {
	root := createLinkedTree(t)
	t.Chdir(root)
	const archivePath = "in/far/new/archive/"
	expected, err := CanonicalizePath(archivePath)
	check(t, err)
	single, archive := NewSource("in2/b.csv", false), NewSource(archivePath, false)
	_, err = single.(storage.Cleaner).Archive(t.Context(), storagetest.Stat(t, single, "b.csv"), archive, "b.csv")
	check(t, err)
	if actual, fileName, err := archive.ResolveRoot(t.Context()); actual != expected || fileName != "" || err != nil {
		t.Errorf("root is %q and %q, %v, expected %q", actual, fileName, err, expected)
	}
}

func TestEmulateRenameNoReplace(t *testing.T) {
	f := newCleanerFixture(t, "delete")
	storagetest.WriteFile(t, f.root, "b.csv", []byte("b"))
	directory, err := os.OpenRoot(f.root)
	check(t, err)
	defer directory.Close()
	storagetest.RequireErrorIs(t, emulateRenameNoReplace(directory, "a.csv", "b.csv"), fs.ErrExist)
	check(t, emulateRenameNoReplace(directory, "a.csv", "c.csv"))
	f.assertFiles(map[string][]byte{"b.csv": []byte("b"), "c.csv": []byte("old")}, nil)
}
