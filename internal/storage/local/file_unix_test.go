//go:build unix

package local

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"testing"

	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
)

func appendToFile(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}

func rotateFile(path string) error {
	return errors.Join(os.Rename(path, path+".1"), os.WriteFile(path, []byte("a longer new file\n"), 0o600))
}

func TestStat_InodeFollowsRename(t *testing.T) {
	root := t.TempDir()
	storagetest.WriteFile(t, root, "a", []byte("old\n"))
	source := NewSource(root, false)
	original := storagetest.Stat(t, source, "a")
	check(t, rotateFile(root+"/a"))
	listed := storagetest.List(t, source, storagetest.KeepAll)
	if original.Inode == 0 || original.Changed == 0 || listed["a.1"].Inode != original.Inode || listed["a"].Inode == original.Inode {
		t.Errorf("original is %+v, and after the rename %+v", original, listed)
	}
}

func TestStatLocation(t *testing.T) {
	root := createLinkedTree(t) + "/in"
	expected := storagetest.Stat(t, NewSource(root+"/sub", false), "a.csv")
	expected.Path = "near.csv"
	if actual, err := StatLocation(root + "/near.csv"); actual != expected || err != nil {
		t.Errorf("actual %+v, %v, expected %+v", actual, err, expected)
	}
	for _, name := range []string{"missing", "sub", "pipe.csv", "broken", "self", "sub/a.csv/b"} {
		if _, err := StatLocation(root + "/" + name); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: error is %v, expected fs.ErrNotExist", name, err)
		}
	}
}

func TestOpen_IgnoresInodeOfAnotherHost(t *testing.T) {
	source := newSourceWithFiles(t, 1)
	version := storagetest.Stat(t, source, "0.csv")
	version.Inode, version.Changed = 1, 1
	for _, version.Growing = range []bool{false, true} {
		_, err := storagetest.Read(t, source, version)
		check(t, err)
	}
}

func TestOpen_GrowingFile(t *testing.T) {
	content := []byte("old\n")
	for name, test := range map[string]struct {
		change                          func(path string) error
		expectedAtOpen, expectedAtClose error
	}{
		"appended":  {func(path string) error { return appendToFile(path, "more\n") }, nil, nil},
		"rotated":   {rotateFile, storage.ErrChanged, nil},
		"truncated": {func(path string) error { return os.Truncate(path, 2) }, storage.ErrChanged, storage.ErrChanged},
		// Open has no earlier prefix to compare with.
		"truncated and regrown": {func(path string) error { return os.WriteFile(path, []byte("new\nlines\n"), 0o600) }, nil, storage.ErrChanged},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			storagetest.WriteFile(t, root, "a", content)
			source := NewSource(root, false)
			version := storagetest.Stat(t, source, "a")
			version.Growing = true
			file, err := source.Open(t.Context(), version)
			check(t, err)
			check(t, test.change(root+"/a"))
			data, err := io.ReadAll(io.NewSectionReader(file, 0, 100))
			if test.expectedAtClose == nil && (err != nil || !bytes.Equal(data, content)) {
				t.Errorf("read %q, %v, expected %q", data, err, content)
			}
			storagetest.RequireErrorIs(t, file.Close(), test.expectedAtClose)

			data, err = storagetest.Read(t, source, version)
			storagetest.RequireErrorIs(t, err, test.expectedAtOpen)
			if err == nil && len(data) != len(content) {
				t.Errorf("read %q, expected %d bytes", data, len(content))
			}
		})
	}
}
