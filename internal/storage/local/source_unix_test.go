//go:build unix

package local

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
)

func createLinkedTree(t *testing.T) string {
	root := t.TempDir()
	storagetest.WriteFile(t, root, "in/sub/a.csv", []byte("a"))
	storagetest.WriteFile(t, root, "in2/b.csv", []byte("b"))
	for link, target := range map[string]string{
		"near.csv": "sub/a.csv", "absolute.csv": root + "/in/sub/a.csv", "alias": "sub", "sub/up": "..", "self": "self",
		"broken": "nothing", "far.csv": "../in2/b.csv", "far": "../in2", "above": "..",
	} {
		check(t, os.Symlink(target, filepath.Join(root, "in", link)))
	}
	check(t, unix.Mkfifo(root+"/in/pipe.csv", 0o600))
	return root
}

func TestList_SymbolicLinks(t *testing.T) {
	root := createLinkedTree(t)
	common := map[string]string{
		"sub/a.csv": "a", "near.csv": "a sub/a.csv", "absolute.csv": "a sub/a.csv", "alias/a.csv": "a sub/a.csv",
		"sub/up": skipLoop, "alias/up": skipLoop, "self": skipLoop, "broken": skipBroken, "pipe.csv": skipSpecial,
	}
	for follow, more := range map[bool]map[string]string{
		false: {"far.csv": skipOutside, "far": skipOutside, "above": skipOutside},
		true:  {"far.csv": "b", "far/b.csv": "b", "above": skipLoop},
	} {
		source := NewSource(root+"/in", follow)
		listed := storagetest.List(t, source, storagetest.KeepAll)
		if len(listed) != len(common)+len(more) {
			t.Errorf("listed %v", listed)
		}
		for path, object := range listed {
			actual := object.SkipReason
			if actual == "" {
				data, err := storagetest.Read(t, source, object)
				check(t, err)
				actual = strings.TrimSpace(string(data) + " " + object.LinkTo)
			}
			if expected := common[path] + more[path]; actual != expected {
				t.Errorf("with followLinks %v, %s is %q, expected %q", follow, path, actual, expected)
			}
		}
	}
}

func TestOpen_RejectsSkippedEntries(t *testing.T) {
	root := createLinkedTree(t)
	source := NewSource(root+"/in", false)
	version := storagetest.Stat(t, NewSource(root, false), "in2/b.csv")
	for path, expected := range map[string]error{"far.csv": fs.ErrPermission, "far/b.csv": fs.ErrPermission, "pipe.csv": storage.ErrChanged} {
		version.Path = path
		_, err := source.Open(t.Context(), version)
		storagetest.RequireErrorIs(t, err, expected)
		if storagetest.Stat(t, source, path).SkipReason == "" {
			t.Errorf("Stat does not skip %s", path)
		}
	}
}

func TestResolveRoot_ResolvesSymbolicLinks(t *testing.T) {
	root, err := filepath.EvalSymlinks(createLinkedTree(t))
	check(t, err)
	check(t, os.Symlink("in2/b.csv", root+"/named.json"))
	t.Chdir(root)
	for path, expected := range map[string]string{
		"./in/alias/": "/in/sub ", "in/far/..": " ", "in/far.csv": "/in2 b.csv", "named.json": " named.json",
	} {
		source := NewSource(path, false)
		if directory, fileName, err := source.ResolveRoot(t.Context()); directory+" "+fileName != root+expected {
			t.Errorf("%s is %q and %q, %v", path, directory, fileName, err)
		} else if fileName != "" {
			_, err = storagetest.Read(t, source, storagetest.Stat(t, source, fileName))
			check(t, err)
		}
	}
}

func TestClose_DetectsConcurrentChange(t *testing.T) {
	for name, test := range map[string]struct {
		change   func(path string, version storage.Object) error
		expected error
	}{
		"appended":  {func(path string, _ storage.Object) error { return os.Truncate(path, 9) }, storage.ErrChanged},
		"rewritten": {func(path string, _ storage.Object) error { return os.WriteFile(path, []byte("new"), 0o600) }, storage.ErrChanged},
		"deleted":   {func(path string, _ storage.Object) error { return os.Remove(path) }, nil},
		"replaced with equal size and time": {func(path string, version storage.Object) error {
			return errors.Join(os.WriteFile(path+"2", []byte("new"), 0o600),
				os.Chtimes(path+"2", version.Modified, version.Modified), os.Rename(path+"2", path))
		}, storage.ErrChanged},
	} {
		root := t.TempDir()
		storagetest.WriteFile(t, root, "a", []byte("old"))
		source := NewSource(root, false)
		version := storagetest.Stat(t, source, "a")
		file, err := source.Open(t.Context(), version)
		check(t, err)
		check(t, test.change(root+"/a", version))
		if err := file.Close(); !errors.Is(err, test.expected) {
			t.Errorf("%s: actual %v, expected %v", name, err, test.expected)
		}
	}
}

// Permissions do not apply to root, so the directory is replaced by a link just before it is opened.
func TestList_ReportsUnreadableDirectory(t *testing.T) {
	root := t.TempDir()
	storagetest.WriteFile(t, root, "a.csv", nil)
	check(t, os.Mkdir(root+"/sub", 0o700))
	listed := storagetest.List(t, NewSource(root, false), func(_ string, isDir bool) bool {
		return !isDir || errors.Join(os.Remove(root+"/sub"), os.Symlink("..", root+"/sub")) == nil
	})
	if len(listed) != 2 || listed["sub"].Err == nil || listed["a.csv"].Err != nil {
		t.Errorf("listed %v", listed)
	}
}
