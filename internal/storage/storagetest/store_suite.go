package storagetest

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/storage"
)

// TestStore checks the contract of storage.Store. newOutput creates an empty output, and returns a
// function that opens a new Store on it, as another process would.
func TestStore(t *testing.T, newOutput func(*testing.T) func() storage.Store) {
	for name, run := range map[string]func(*testing.T, func() storage.Store){
		"empty store": testEmptyStore, "put and remove": testPutAndRemove, "concurrent PutNew": testConcurrentPutNew,
		"stage and publish": testStageAndPublish, "clean staging": testCleanStaging,
		"missing staged files": TestMissingStaged,
	} {
		t.Run(name, func(t *testing.T) { run(t, newOutput(t)) })
	}
}

func assertNames(t *testing.T, store storage.Store, directory string, expected ...string) {
	t.Helper()
	objects, err := store.List(newContext(t), directory)
	RequireNoError(t, err)
	var names []string
	for _, object := range objects {
		names = append(names, object.Path)
	}
	if !slices.Equal(names, expected) {
		t.Fatalf("%q contains %q, expected %q", directory, names, expected)
	}
}

func assertStored(t *testing.T, store storage.Store, name string, expected []byte) {
	t.Helper()
	if actual, err := storage.ReadAll(newContext(t), store, name); err != nil || !bytes.Equal(actual, expected) {
		t.Fatalf("%s: read %d bytes and %v, expected the %d that were stored", name, len(actual), err, len(expected))
	}
}

func beginSpooling(t *testing.T, store storage.Store, epoch int64) func(content []byte) *storage.Spool {
	staging, err := store.Begin(newContext(t), epoch)
	RequireNoError(t, err)
	return func(content []byte) *storage.Spool {
		spool, err := CreateSpool(staging, content)
		RequireNoError(t, err)
		return spool
	}
}

func testEmptyStore(t *testing.T, open func() storage.Store) {
	store := open()
	assertNames(t, store, "")
	assertNames(t, store, storage.MetadataDir+"/ledger")
	_, err := store.Open(newContext(t), "a")
	RequireErrorIs(t, err, fs.ErrNotExist)
	_, err = os.Stat(store.LocalStateDir())
	RequireErrorIs(t, err, fs.ErrNotExist)
	RequireErrorIs(t, store.Put(newContext(t), "../a", nil), fs.ErrPermission)
	RequireErrorIs(t, store.Remove(newContext(t), "../a"), fs.ErrPermission)
	beginSpooling(t, store, 1)
	assertNames(t, store, "")
	if other := open(); other.Location() != store.Location() || other.LocalStateDir() != store.LocalStateDir() {
		t.Errorf("one output is %s and %s, with state directories %s and %s", store.Location(), other.Location(), store.LocalStateDir(), other.LocalStateDir())
	}
}

func testPutAndRemove(t *testing.T, open func() storage.Store) {
	store := open()
	names := []string{"A", "_millrace2/x", "a.csv", "a/b", "k=서울 +%2F/c"}
	private := []string{"_millrace/l/1", "_millrace/l/2", "_millrace/l/3", "_millrace/l/4"}
	for _, name := range slices.Concat(names, private) {
		RequireNoError(t, store.Put(newContext(t), name, nil))
		assertStored(t, store, name, nil)
		RequireNoError(t, store.Put(newContext(t), name, []byte(name)))
		assertStored(t, store, name, []byte(name))
	}
	assertNames(t, store, "", names...)
	assertNames(t, store, "a", "a/b")
	assertNames(t, store, "_millrace/l", private...)
	RequireNoError(t, store.Remove(newContext(t), append(names[1:], "missing", "no/such/directory")...))
	assertNames(t, open(), "", "A")
}

func testConcurrentPutNew(t *testing.T, open func() storage.Store) {
	const writers, name = 3, storage.MetadataDir + "/ledger/1"
	start := make(chan struct{})
	winners := make(chan []byte, writers)
	ctx := newContext(t)
	for i := range writers {
		store := open()
		content := fmt.Appendf(nil, "writer %d", i)
		spool := beginSpooling(t, store, 1)(content)
		go func() {
			<-start
			if err := store.PutNew(ctx, name, spool); err != nil {
				content = nil
				if storage.IgnoreExisting(err) != nil {
					t.Error(err)
				}
			}
			winners <- content
		}()
	}
	close(start)
	var winningContent []byte
	for range writers {
		select {
		case content := <-winners:
			winningContent = append(winningContent, content...)
		case <-ctx.Done():
			t.Fatalf("PutNew did not return within %v", operationTimeout)
		}
	}
	assertStored(t, open(), name, winningContent)
}

func testStageAndPublish(t *testing.T, open func() storage.Store) {
	store := open()
	spool := beginSpooling(t, store, 1)
	names := []string{"a=1 +/b=서울/small", "empty", "large"}
	contents := [][]byte{[]byte("x"), nil, RandomBytes(1, 17<<20)}
	staged, err := store.Stage(newContext(t), names, []*storage.Spool{spool(contents[0]), spool(contents[1]), spool(contents[2])})
	RequireNoError(t, err)
	assertNames(t, store, "")
	RequireNoError(t, open().Publish(newContext(t), staged[:1]))
	RequireNoError(t, store.Publish(newContext(t), staged))
	for i, name := range names {
		assertStored(t, store, name, contents[i])
	}
	// Publishing again does not restore a removed file.
	RequireNoError(t, store.Remove(newContext(t), names[0]))
	RequireErrorIs(t, open().Publish(newContext(t), staged), storage.ErrStagedFileMissing)
	assertNames(t, store, "", names[1:]...)
}

func testCleanStaging(t *testing.T, open func() storage.Store) {
	fenced := open()
	writer := open()
	oldSpool := beginSpooling(t, fenced, 1)
	newSpool := beginSpooling(t, writer, 2)
	abandoned, err := fenced.Stage(newContext(t), []string{"old1", "old 2+", "old3", "old=4%2F+/a"},
		[]*storage.Spool{oldSpool([]byte("1")), oldSpool([]byte("2")), oldSpool([]byte("3")), oldSpool([]byte("4"))})
	RequireNoError(t, err)
	late := oldSpool([]byte("late"))
	entry := oldSpool([]byte("entry"))
	current, err := writer.Stage(newContext(t), []string{"new"}, []*storage.Spool{newSpool([]byte("x"))})
	RequireNoError(t, err)

	RequireNoError(t, writer.CleanStaging(newContext(t), 2, func(name string) bool {
		return slices.ContainsFunc(abandoned, func(s storage.Staged) bool { return s.Name == name })
	}))
	RequireErrorIs(t, fenced.Publish(newContext(t), abandoned), storage.ErrStagedFileMissing)
	_, err = fenced.Stage(newContext(t), []string{"late"}, []*storage.Spool{late})
	RequireErrorIs(t, err, fs.ErrNotExist)
	RequireErrorIs(t, fenced.PutNew(newContext(t), "entry", entry), fs.ErrNotExist)
	RequireNoError(t, writer.Publish(newContext(t), current))
	assertNames(t, writer, "", "new")
}

func assertMissingStaged(t *testing.T, store storage.Store, files []storage.Staged, expected ...storage.Staged) {
	t.Helper()
	if actual, err := store.FindMissingStaged(newContext(t), files); err != nil || !slices.Equal(actual, expected) {
		t.Fatalf("FindMissingStaged returned %v and error %v, expected %v", actual, err, expected)
	}
}

// TestMissingStaged is the part of TestStore that checks FindMissingStaged and ErrStagedFileMissing.
func TestMissingStaged(t *testing.T, open func() storage.Store) {
	stageFile := func(epoch int64, name, content string) storage.Staged {
		store := open()
		staged, err := store.Stage(newContext(t), []string{name}, []*storage.Spool{beginSpooling(t, store, epoch)([]byte(content))})
		RequireNoError(t, err)
		return staged[0]
	}
	lost := stageFile(1, "k=1/lost", "x")
	published := stageFile(1, "published", "x")
	files := []storage.Staged{lost, published, stageFile(2, "k=2/staged", "x"), stageFile(2, "empty", "")}
	store := open()
	RequireNoError(t, store.Publish(newContext(t), []storage.Staged{published}))
	assertMissingStaged(t, store, nil)
	assertMissingStaged(t, store, files)

	RequireNoError(t, store.CleanStaging(newContext(t), 2, func(name string) bool { return name == lost.Name }))
	assertMissingStaged(t, store, files, lost)
	assertNames(t, store, "", "published")

	err := store.Publish(newContext(t), files)
	RequireErrorIs(t, err, storage.ErrStagedFileMissing)
	if !strings.Contains(err.Error(), lost.Name) || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("error %q must name %s, and must not match fs.ErrNotExist, which callers ignore", err, lost.Name)
	}
	assertNames(t, store, "", "empty", "k=2/staged", "published")
	assertMissingStaged(t, store, files, lost)
	RequireNoError(t, store.Publish(newContext(t), files[1:]))
}
