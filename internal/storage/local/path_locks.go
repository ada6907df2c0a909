package local

import (
	"errors"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/millrace-io/millrace/internal/storage"
)

// A goroutine acquires these in this order. They are global, because two sources can contain one path.
var sourceLocks, archiveLocks, syncLocks pathLocks

// pathLocks has a mutex for each path that is in use.
type pathLocks struct {
	mutex sync.Mutex
	locks map[string]*pathLock
}

type pathLock struct {
	sync.Mutex
	referenceCount int // guarded by pathLocks.mutex
	// syncRequests counts the calls of syncDirectory, and syncedRequests those that a sync has covered.
	syncRequests   atomic.Int64
	syncedRequests int64
}

func (l *pathLocks) addReference(path string) (lock *pathLock, release func()) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.locks == nil {
		l.locks = map[string]*pathLock{}
	}
	if lock = l.locks[path]; lock == nil {
		lock = &pathLock{}
		l.locks[path] = lock
	}
	lock.referenceCount++
	return lock, func() {
		l.mutex.Lock()
		defer l.mutex.Unlock()
		if lock.referenceCount--; lock.referenceCount == 0 {
			delete(l.locks, path)
		}
	}
}

func (l *pathLocks) lock(path string) (unlock func()) {
	lock, release := l.addReference(path)
	lock.Lock()
	return func() {
		lock.Unlock()
		release()
	}
}

// syncDirectory makes earlier changes to directory durable. Calls that wait for one sync share the next.
func syncDirectory(directory string) error {
	lock, release := syncLocks.addReference(directory)
	defer release()
	request := lock.syncRequests.Add(1)
	lock.Lock()
	defer lock.Unlock()
	if lock.syncedRequests >= request {
		return nil
	}
	lastRequest := lock.syncRequests.Load()
	// Some network file systems cannot sync a directory.
	if err := storage.OS.Sync(directory, true); err != nil && !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	lock.syncedRequests = lastRequest
	return nil
}
