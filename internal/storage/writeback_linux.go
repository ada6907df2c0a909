package storage

import (
	"cmp"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

const (
	// cachedHeadSize keeps small files in the page cache, because they are read again to be concatenated.
	cachedHeadSize         = 2 << 20
	writebackIntervalBytes = 1 << 20
	// cachedTailSize is not evicted, because its writeback may be in progress.
	cachedTailSize = 4 << 20
	// syncIntervalBytes limits the data in the device's write cache. Flushing all of it at the
	// commit would block every write, and therefore the parsers.
	syncIntervalBytes = 16 << 20
)

// writebackFile starts writeback as data is written and then evicts it, so that a few page cache
// pages are reused. Allocating new pages can cost more CPU time than parsing.
type writebackFile struct {
	file                              *os.File
	size, writebackOffset, syncOffset int64
	syncResult                        chan error // nil unless a sync is in progress
	err                               error
}

func (f osFile) WriteThrough() io.WriteCloser {
	return &writebackFile{file: f.File, writebackOffset: cachedHeadSize}
}

func (f *writebackFile) Write(data []byte) (written int, err error) {
	if f.err != nil {
		return 0, f.err
	}
	written, f.err = f.file.Write(data)
	f.size += int64(written)
	if f.err == nil && f.size >= f.writebackOffset+writebackIntervalBytes {
		f.startWriteback()
		f.syncInBackground()
	}
	return written, f.err
}

// startWriteback is advisory. A failed write is reported by a later sync.
func (f *writebackFile) startWriteback() {
	f.writebackOffset = f.size - f.size%writebackIntervalBytes // Exclude the partial last page, which would be written twice.
	_ = unix.SyncFileRange(int(f.file.Fd()), 0, f.writebackOffset, unix.SYNC_FILE_RANGE_WRITE)
	if f.writebackOffset > cachedTailSize {
		_ = unix.Fadvise(int(f.file.Fd()), 0, f.writebackOffset-cachedTailSize, unix.FADV_DONTNEED)
	}
}

// syncInBackground records a sync's error: the kernel reports a failed write only once, so the
// commit's sync would succeed.
func (f *writebackFile) syncInBackground() {
	select {
	case f.err = <-f.syncResult:
		f.syncResult = nil
	default:
	}
	if f.err == nil && f.syncResult == nil && f.size >= f.syncOffset+syncIntervalBytes {
		done := make(chan error, 1)
		f.syncResult = done
		f.syncOffset = f.size
		go func() { done <- f.file.Sync() }()
	}
}

func (f *writebackFile) Close() error {
	if f.syncResult != nil {
		f.err = cmp.Or(f.err, <-f.syncResult)
		f.syncResult = nil
	}
	return cmp.Or(f.err, f.file.Close())
}
