// Package storagetest provides disks and servers with fault injection, and the conformance suites
// for sources and stores.
package storagetest

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/millrace-io/millrace/internal/storage"
)

// ErrInjected is the error that FailAt injects.
var ErrInjected = errors.New("injected disk failure")

// Disk is an in-memory storage.Disk that tracks which data is synced. It starts with an empty
// root, requires absolute paths, and is safe for concurrent use.
type Disk struct {
	mutex   sync.Mutex
	root    *node
	pending []*entryChange

	trace      []string
	countdown  int // mutations until the injected fault; 0 for none
	persistent bool
	failed     bool
}

type node struct {
	data       []byte // append-only
	syncedSize int
	// These are nil for a file.
	entries, durable map[string]*node
}

func newDirectoryNode() *node { return &node{entries: map[string]*node{}, durable: map[string]*node{}} }

// NewDisk returns an empty disk.
func NewDisk() *Disk { return &Disk{root: newDirectoryNode()} }

// FailAt makes the nth mutation from now fail and, if persistent is true, all later ones. n starts
// at 1, and a lower value means 1.
func (d *Disk) FailAt(n int, persistent bool) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.countdown = max(n, 1)
	d.persistent = persistent
	d.failed = false
}

// ClearFaults stops fault injection, as when a killed process restarts.
func (d *Disk) ClearFaults() {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.countdown = 0
	d.persistent = false
}

// Failed reports whether the fault that FailAt scheduled has occurred.
func (d *Disk) Failed() bool {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return d.failed
}

var randomName = regexp.MustCompile(`[A-Z2-7]{26}`)

// Trace returns the mutations so far, such as "sync /out/a". Random names become #1, #2 and so on.
// Concurrent syncs appear in any order.
func (d *Disk) Trace() []string {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	numbers := map[string]string{}
	lines := make([]string, len(d.trace))
	for i, line := range d.trace {
		lines[i] = randomName.ReplaceAllStringFunc(filepath.ToSlash(line), func(name string) string {
			if numbers[name] == "" {
				numbers[name] = "#" + strconv.Itoa(len(numbers)+1)
			}
			return numbers[name]
		})
	}
	return lines
}

// runMutation traces a mutation, and runs it unless a fault is due.
func (d *Disk) runMutation(action, path string, do func() error) error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.trace = append(d.trace, action+" "+path)
	err := ErrInjected
	if d.countdown == 1 || (d.failed && d.persistent) {
		d.failed = true
	} else {
		err = do()
	}
	d.countdown = max(d.countdown-1, 0)
	if err != nil {
		return &fs.PathError{Op: action, Path: path, Err: err}
	}
	return nil
}

func (d *Disk) findNode(path string) (*node, error) {
	current := d.root
	for name := range strings.SplitSeq(filepath.ToSlash(path[len(filepath.VolumeName(path)):]), "/") {
		if name == "" {
			continue
		}
		if current.entries == nil {
			return nil, syscall.ENOTDIR
		}
		current = current.entries[name]
		if current == nil {
			return nil, fs.ErrNotExist
		}
	}
	return current, nil
}

func (d *Disk) findDirectory(path string) (*node, error) {
	found, err := d.findNode(path)
	if err == nil && found.entries == nil {
		return nil, syscall.ENOTDIR
	}
	return found, err
}

// setEntry sets the directory entry for path, or deletes it if the node is nil.
func (d *Disk) setEntry(path string, target *node) (*entryChange, error) {
	directory, err := d.findDirectory(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	change := &entryChange{directory: directory, name: filepath.Base(path), target: target}
	change.applyTo(directory.entries)
	d.pending = append(d.pending, change)
	return change, nil
}

func (d *Disk) addEntry(path string, entryNode *node) error {
	if _, err := d.findNode(path); err == nil {
		return fs.ErrExist
	}
	_, err := d.setEntry(path, entryNode)
	return err
}

// Create implements storage.Disk.
func (d *Disk) Create(path string) (storage.DiskFile, error) {
	file := &diskFile{disk: d, path: path, node: &node{}}
	if err := d.runMutation("create", path, func() error { return d.addEntry(path, file.node) }); err != nil {
		return nil, err
	}
	return file, nil
}

// Mkdir implements storage.Disk.
func (d *Disk) Mkdir(path string) error {
	return d.runMutation("mkdir", path, func() error { return d.addEntry(path, newDirectoryNode()) })
}

// Link implements storage.Disk.
func (d *Disk) Link(from, target string) error {
	return d.runMutation("link", from+" "+target, func() error {
		found, err := d.findNode(from)
		if err != nil {
			return err
		}
		return d.addEntry(target, found)
	})
}

// Rename implements storage.Disk.
func (d *Disk) Rename(from, target string) error {
	return d.runMutation("rename", from+" "+target, func() error {
		found, err := d.findNode(from)
		if err != nil {
			return err
		}
		if old, _ := d.findNode(target); old == found {
			return nil // POSIX specifies a no-op for two links to one file.
		} else if old != nil && old.entries != nil {
			return syscall.EISDIR
		}
		addition, err := d.setEntry(target, found)
		if err != nil {
			return err
		}
		removal, err := d.setEntry(from, nil)
		removal.dependency = addition
		return err
	})
}

// Remove implements storage.Disk.
func (d *Disk) Remove(path string) error {
	return d.runMutation("remove", path, func() error {
		found, err := d.findNode(path)
		if err != nil {
			return err
		}
		if len(found.entries) > 0 {
			return fs.ErrExist // ENOTEMPTY matches fs.ErrExist.
		}
		_, err = d.setEntry(path, nil)
		return err
	})
}

// Sync implements storage.Disk.
func (d *Disk) Sync(path string, isDir bool) error {
	return d.runMutation("sync", path, func() error {
		found, err := d.findNode(path)
		if err != nil {
			return err
		}
		if isDir != (found.entries != nil) {
			return errors.New("isDir does not match the type of the path")
		}
		found.syncedSize = len(found.data)
		d.syncChanges(found)
		return nil
	})
}

// Open implements storage.Disk.
func (d *Disk) Open(path string) (*storage.Blob, error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	found, err := d.findNode(path)
	if err == nil && found.entries != nil {
		err = syscall.EISDIR
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	content := bytes.NewReader(found.data)
	return &storage.Blob{SectionReader: io.NewSectionReader(content, 0, content.Size()), Closer: io.NopCloser(nil)}, nil
}

// ReadDir implements storage.Disk.
func (d *Disk) ReadDir(path string) ([]fs.DirEntry, error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	directory, err := d.findDirectory(path)
	if err != nil {
		return nil, &fs.PathError{Op: "readdir", Path: path, Err: err}
	}
	var entries []fs.DirEntry
	for _, name := range slices.Sorted(maps.Keys(directory.entries)) {
		found := directory.entries[name]
		entries = append(entries, fs.FileInfoToDirEntry(fileInfo{name, int64(len(found.data)), found.entries != nil}))
	}
	return entries, nil
}

type diskFile struct {
	disk *Disk
	path string
	node *node
}

func (f *diskFile) Write(data []byte) (n int, err error) {
	err = f.disk.runMutation("write", f.path, func() error {
		f.node.data = append(f.node.data, data...)
		n = len(data)
		return nil
	})
	return n, err
}

func (*diskFile) Close() error                   { return nil }
func (f *diskFile) WriteThrough() io.WriteCloser { return f }

type fileInfo struct {
	name  string
	size  int64
	isDir bool
}

func (i fileInfo) Name() string     { return i.name }
func (i fileInfo) Size() int64      { return i.size }
func (i fileInfo) IsDir() bool      { return i.isDir }
func (fileInfo) ModTime() time.Time { return time.Time{} }
func (fileInfo) Sys() any           { return nil }

func (i fileInfo) Mode() fs.FileMode {
	if i.isDir {
		return fs.ModeDir | 0o777
	}
	return 0o666
}
