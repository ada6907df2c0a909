package pipeline

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/format/registry"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/local"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
	"github.com/millrace-io/millrace/internal/table"
)

// crashFixture is a fixture whose output is on a disk that can fail and lose
// power. After each visible change, it checks what a reader's glob would see.
type crashFixture struct {
	*fixture
	disk *storagetest.Disk
}

func newCrashFixture(t *testing.T) *crashFixture {
	f := &crashFixture{fixture: newFixture(t)}
	f.mount(storagetest.NewDisk())
	return f
}

// observedDisk calls observe after each rename or removal outside the metadata directory.
type observedDisk struct {
	storage.Disk
	mu      sync.Mutex
	observe func()
}

func (d *observedDisk) Rename(from, to string) error {
	return d.run(to, func() error { return d.Disk.Rename(from, to) })
}

func (d *observedDisk) Remove(path string) error {
	return d.run(path, func() error { return d.Disk.Remove(path) })
}

func (d *observedDisk) run(path string, operation func() error) error {
	if strings.Contains(path, storage.MetadataDir) {
		return operation()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	defer d.observe()
	return operation()
}

func (f *crashFixture) mount(disk *storagetest.Disk) {
	store, err := local.NewStore(f.cfg.Output.Path, &observedDisk{Disk: disk, observe: func() { f.readByGlob() }})
	f.requireNoError(err)
	f.disk = disk
	f.options.store = store
}

// failAtEachStep runs the pipeline from the current disk once for each of its file
// operations, which fails, and then calls check with the disk that results.
func (f *crashFixture) failAtEachStep(check func(disk *storagetest.Disk, step int)) {
	before := f.disk
	for step := 1; ; step++ {
		f.mount(before.Crash(0))
		f.disk.FailAt(step, step%2 == 0)
		_, err := Run(f.Context(), f.cfg, f.options)
		if !f.disk.Failed() {
			if f.requireNoError(err); step < 20 {
				f.Fatalf("the run had only %d file operations", step)
			}
			return
		}
		f.Log("failed operation", step, err)
		check(f.disk, step)
	}
}

// readByGlob returns the first column of each row that the table's glob matches,
// or false if its format has no glob. It fails the test if a row appears twice or
// the parts differ in their columns.
func (f *crashFixture) readByGlob() (ids []string, globbed bool) {
	ctx, store := f.Context(), f.options.store
	snapshot, err := table.ReadLedgerSnapshot(ctx, store)
	if err != nil || snapshot.Format.TableFormat.Capabilities().Versioned {
		return nil, false
	}
	objects, err := store.List(ctx, "")
	schemas := map[string]bool{}
	for _, object := range objects {
		if err == nil && strings.HasSuffix(object.Path, snapshot.Format.Output.Extension) && !strings.HasPrefix(object.Path, "_") {
			var partIDs []string
			var fields string
			if partIDs, fields, err = readPart(ctx, store, object.Path); len(partIDs) > 0 {
				ids = append(ids, partIDs...)
				schemas[fields] = true
			}
		}
	}
	// Parts that a versioned format wrote before a column was added lack it, until they are removed.
	mixedSchemas := len(schemas) > 1 && !slices.ContainsFunc(snapshot.State.PendingPublish.Remove, func(name string) bool { return strings.HasPrefix(name, "_delta_log") })
	if err != nil || mixedSchemas || len(slices.Compact(slices.Sorted(slices.Values(ids)))) < len(ids) {
		f.Errorf("a glob has the ids %v and the schemas %v: %v", ids, schemas, err)
	}
	return ids, true
}

// readPart returns the first column of a part, and its fields as text. A missing part is empty.
func readPart(ctx context.Context, store storage.Store, name string) (ids []string, fields string, err error) {
	blob, err := store.Open(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, "", nil
	} else if err != nil {
		return nil, "", err
	}
	_, err = registry.Inputs().NewReader().Read(name, blob, blob.Size(), &config.ReadOptions{}, format.Range{}, func(rows *batch.Batch) error {
		fields = fmt.Sprint(rows.Fields)
		for row := range rows.Rows {
			ids = append(ids, string(rows.Columns[0].AppendText(nil, rows.Fields[0].Type, row)))
		}
		return nil
	})
	return ids, fields, errors.Join(err, blob.Close())
}
