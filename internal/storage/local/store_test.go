package local

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
)

var check = storagetest.RequireNoError

func openStore(t *testing.T, path string, disk storage.Disk) storage.Store {
	store, err := NewStore(path, disk)
	check(t, err)
	return store
}

func TestStore(t *testing.T) {
	for name, disk := range map[string]storage.Disk{"os": storage.OS, "memory": storagetest.NewDisk()} {
		t.Run(name, func(t *testing.T) {
			storagetest.TestStore(t, func(t *testing.T) func() storage.Store {
				path := filepath.Join(t.TempDir(), "new", "out")
				return func() storage.Store { return openStore(t, path, disk) }
			})
		})
	}
}

// commitPart stores a part whose content is its name, and a ledger entry that contains its handle.
func commitPart(store storage.Store, staging *storage.Staging, part string) error {
	ctx := context.Background()
	spool, err := storagetest.CreateSpool(staging, []byte(part))
	if err != nil {
		return err
	}
	staged, err := store.Stage(ctx, []string{part}, []*storage.Spool{spool})
	if err != nil {
		return err
	}
	if spool, err = storagetest.CreateSpool(staging, []byte(staged[0].Handle)); err != nil {
		return err
	}
	if err := store.PutNew(ctx, getEntryName(part), spool); err != nil {
		return err
	}
	return store.Publish(ctx, staged)
}

func getEntryName(part string) string { return "_millrace/ledger/" + filepath.Base(part) }

func TestStore_PowerLossAtEachStep(t *testing.T) {
	const out = "/millrace-test/deep/out"
	parts := []string{"a", "x=1/y=2/b", "x=1/y=3/c", "x=2/d"}
	for step := 1; ; step++ {
		disk := storagetest.NewDisk()
		disk.FailAt(step, true)
		store := openStore(t, out, disk)
		reported := 0
		staging, err := store.Begin(t.Context(), 1)
		for err == nil && reported < len(parts) {
			if err = commitPart(store, staging, parts[reported]); err == nil {
				reported++
			}
		}
		if (err != nil) != disk.Failed() {
			t.Fatalf("step %d: error is %v", step, err)
		}
		for seed := range uint64(20) {
			assertRecovered(t, openStore(t, out, disk.Crash(seed)), parts, reported)
		}
		if err == nil {
			disk.ClearFaults()
			check(t, store.Remove(t.Context(), parts[1:]...))
			if entries, _ := disk.Crash(0).ReadDir(store.Location()); len(entries) != 2 {
				t.Errorf("after Remove, a power loss leaves %v", entries)
			}
			return
		}
	}
}

// assertRecovered expects the reported parts to be visible, and the others to be publishable only
// if they have an entry.
func assertRecovered(t *testing.T, store storage.Store, parts []string, reported int) {
	for i, part := range parts {
		stagedHandle, err := storage.ReadAll(t.Context(), store, getEntryName(part))
		if i >= reported && errors.Is(err, fs.ErrNotExist) {
			_, err = store.Open(t.Context(), part)
			storagetest.RequireErrorIs(t, err, fs.ErrNotExist)
			continue
		}
		check(t, err)
		if i >= reported {
			check(t, store.Publish(t.Context(), []storage.Staged{{Name: part, Handle: string(stagedHandle)}}))
		}
		if actual, err := storage.ReadAll(t.Context(), store, part); string(actual) != part {
			t.Fatalf("with %d reported, %s contains %q, %v", reported, part, actual, err)
		}
	}
}

func TestStore_SyncsExistingDirectories(t *testing.T) {
	disk := storagetest.NewDisk()
	store := openStore(t, "/millrace-test", disk)
	check(t, errors.Join(disk.Mkdir(store.Location()), disk.Mkdir(store.LocalStateDir())))
	staging, err := store.Begin(t.Context(), 1)
	check(t, err)
	check(t, commitPart(store, staging, "a"))
	assertRecovered(t, openStore(t, "/millrace-test", disk.Crash(0)), []string{"a"}, 1)
}

func TestStore_CommitUsesFiveSyncs(t *testing.T) {
	disk := storagetest.NewDisk()
	store := openStore(t, "/out", disk)
	staging, err := store.Begin(t.Context(), 1)
	check(t, err)
	check(t, commitPart(store, staging, "a"))
	before := len(disk.Trace())
	check(t, commitPart(store, staging, "b"))
	trace := disk.Trace()[before:]
	slices.Sort(trace[2:4])
	actual := strings.NewReplacer(filepath.ToSlash(staging.Dir), "STAGING", filepath.ToSlash(store.Location()), "OUT").Replace(strings.Join(trace, "\n"))
	const expected = `create STAGING/#3.spool
write STAGING/#3.spool
sync STAGING
sync STAGING/#3.spool
create STAGING/#4.spool
write STAGING/#4.spool
sync STAGING/#4.spool
link STAGING/#4.spool OUT/_millrace/ledger/b
sync OUT/_millrace/ledger
rename STAGING/#3.spool OUT/b
sync OUT`
	if actual != expected {
		t.Errorf("trace is\n%s\nexpected\n%s", actual, expected)
	}
}

func TestPublish_RecreatesDeletedDirectory(t *testing.T) {
	store := openStore(t, t.TempDir(), storage.OS)
	staging, err := store.Begin(t.Context(), 1)
	check(t, err)
	check(t, commitPart(store, staging, "x=1/a"))
	check(t, os.RemoveAll(filepath.Join(store.Location(), "x=1")))
	check(t, commitPart(store, staging, "x=1/b"))
	assertRecovered(t, store, []string{"x=1/b"}, 1)
}

// renameHookDisk calls beforeRename before each Rename.
type renameHookDisk struct {
	storage.Disk
	beforeRename func()
}

func (d renameHookDisk) Rename(from, to string) error {
	d.beforeRename()
	return d.Disk.Rename(from, to)
}

func TestPut_RetriesAfterConcurrentCleanStaging(t *testing.T) {
	root := t.TempDir()
	cleanStaging := func() { check(t, openStore(t, root, storage.OS).CleanStaging(t.Context(), 1, nil)) }
	check(t, openStore(t, root, renameHookDisk{storage.OS, sync.OnceFunc(cleanStaging)}).Put(t.Context(), "_millrace/writers/a", []byte("alive")))
	if content, err := os.ReadFile(filepath.Join(root, "_millrace/writers/a")); string(content) != "alive" {
		t.Errorf("content is %q, error %v", content, err)
	}
}

// openHookDisk calls afterOpen after each Open.
type openHookDisk struct {
	storage.Disk
	afterOpen func()
}

func (d openHookDisk) Open(path string) (*storage.Blob, error) {
	defer d.afterOpen()
	return d.Disk.Open(path)
}

func TestFindMissingStaged_PublishBetweenChecks(t *testing.T) {
	disk := storagetest.NewDisk()
	writer := openStore(t, "/out", disk)
	staging, err := writer.Begin(t.Context(), 1)
	check(t, err)
	spool, err := storagetest.CreateSpool(staging, []byte("x"))
	check(t, err)
	staged, err := writer.Stage(t.Context(), []string{"part"}, []*storage.Spool{spool})
	check(t, err)
	publish := sync.OnceFunc(func() { check(t, writer.Publish(t.Context(), staged)) })
	if missing, err := openStore(t, "/out", openHookDisk{disk, publish}).FindMissingStaged(t.Context(), staged); len(missing) > 0 || err != nil {
		t.Errorf("FindMissingStaged returned %v and error %v, expected neither", missing, err)
	}
}
