package table

import (
	"io/fs"
	"sync/atomic"
	"testing"

	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/test/long"
)

// hookedDisk calls a hook before one of its operations.
type hookedDisk struct {
	storage.Disk
	remainingOperations atomic.Int64
	hook                func()
}

func (d *hookedDisk) countOperation() storage.Disk {
	if d.remainingOperations.Add(-1) == -1 {
		d.hook()
	}
	return d.Disk
}

func (d *hookedDisk) Create(path string) (storage.DiskFile, error) {
	return d.countOperation().Create(path)
}
func (d *hookedDisk) Open(path string) (*storage.Blob, error) { return d.countOperation().Open(path) }
func (d *hookedDisk) ReadDir(path string) ([]fs.DirEntry, error) {
	return d.countOperation().ReadDir(path)
}
func (d *hookedDisk) Mkdir(path string) error      { return d.countOperation().Mkdir(path) }
func (d *hookedDisk) Link(from, to string) error   { return d.countOperation().Link(from, to) }
func (d *hookedDisk) Rename(from, to string) error { return d.countOperation().Rename(from, to) }
func (d *hookedDisk) Remove(path string) error     { return d.countOperation().Remove(path) }

func TestAcquire_ConcurrentWriterAtEachStep(t *testing.T) {
	for _, c := range []struct {
		format string
		used   bool
	}{{"csv", false}, {"csv", true}, {"delta", true}} {
		if !long.Enabled && c.used {
			continue
		}
		for step, interrupted := int64(0), true; interrupted; step++ {
			competitor, expected := newTestTable(t, storage.OS, newSettings(c.format, "city")), makeRows("a", 2)
			if c.used {
				competitor.acquire().commit(competitor.ingest("a", 1))
				competitor.Close()
				expected = makeRows("a", 1, 2)
			}
			disk := &hookedDisk{Disk: storage.OS, hook: func() {
				competitor.acquire().commit(competitor.ingest("a", 2))
				competitor.Close()
			}}
			disk.remainingOperations.Store(step)
			slow := competitor.reopenOn(disk)
			err := slow.tryAcquire()
			if interrupted = disk.remainingOperations.Swap(-1) < 0; err != nil {
				t.Errorf("%+v, step %d: %v", c, step, err)
				continue
			}
			slow.Close()
			if interrupted {
				competitor.acquire().assertRows(expected)
				competitor.Close()
			}
		}
	}
}

func TestAcquire_LateSpoolAtEachStep(t *testing.T) {
	for step, interrupted := int64(0), true; interrupted; step++ {
		old := newTestTable(t, storage.OS, newSettings("csv")).acquire()
		old.pause()
		disk := &hookedDisk{Disk: storage.OS, hook: func() {
			if spool, err := old.Staging.Create(); err == nil { // Its directory may be gone by now.
				check(t, spool.Close())
			}
		}}
		disk.remainingOperations.Store(step)
		next := old.reopenOn(disk)
		if err := next.tryAcquire(); err != nil {
			t.Fatalf("step %d: %v", step, err)
		}
		interrupted = disk.remainingOperations.Swap(-1) < 0
		next.Close()
	}
}
