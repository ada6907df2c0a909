package local

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"sync"

	"github.com/millrace-io/millrace/internal/storage"
)

const (
	walkWorkerCount = 3
	entriesPerBatch = 1024
	// objectsPerVisitBatch fit on the stack.
	objectsPerVisitBatch = 256
	// Directories that all link to each other have a factorial number of paths.
	maxDirectoryLinks = 4
	skipLinkDepth     = "reached through more than 4 symbolic links to directories"
)

type walker struct {
	ctx             context.Context
	stop            context.CancelCauseFunc
	root            *sourceRoot
	workerSemaphore chan struct{}
	workerGroup     sync.WaitGroup

	callbackMutex sync.Mutex // serializes keep and visit
	keep          func(string, bool) bool
	visit         func(storage.Object) error
}

// directoryNode is a directory in the traversal.
type directoryNode struct {
	parent    *directoryNode
	path      string // relative to the root; empty for the root
	realPath  string // absolute, without symbolic links
	linkCount int
	table     *storage.Table // that contains the directory, or nil
}

func (b *directoryNode) getChildPath(name string) string {
	if b.parent == nil {
		return name
	}
	return b.path + "/" + name
}

// passesThrough reports whether target contains this directory or one of its parents in the traversal.
func (b *directoryNode) passesThrough(target string) bool {
	for ; b != nil; b = b.parent {
		if _, ok := getRelativePath(target, b.realPath); ok {
			return true
		}
	}
	return false
}

type keptEntry struct {
	fs.DirEntry
	path string
}

func walk(ctx context.Context, root *sourceRoot, keep func(string, bool) bool, visit func(storage.Object) error) error {
	table, err := findEnclosingTable(root.directory, ".")
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	w := &walker{ctx: ctx, stop: stop, root: root, keep: keep, visit: visit, workerSemaphore: make(chan struct{}, walkWorkerCount)}
	if err := w.listDirectory(&directoryNode{realPath: root.directory, table: table}); err != nil {
		stop(err)
	}
	w.workerGroup.Wait()
	return context.Cause(ctx)
}

// runOrSpawn runs work on a new goroutine if the limit allows, and otherwise on the caller's.
func (w *walker) runOrSpawn(group *sync.WaitGroup, work func()) {
	select {
	case w.workerSemaphore <- struct{}{}:
		group.Go(func() {
			defer func() { <-w.workerSemaphore }()
			work()
		})
	default:
		work()
	}
}

func (w *walker) descend(directory *directoryNode) {
	w.runOrSpawn(&w.workerGroup, func() {
		if err := storage.IgnoreMissing(w.listDirectory(directory)); err != nil {
			w.visitObjects(storage.Object{Path: directory.path, Err: err})
		}
	})
}

func (w *walker) listDirectory(directory *directoryNode) error {
	opened, err := openDirectory(directory.realPath)
	if err != nil {
		return err
	}
	defer opened.Close()
	descriptor := opened.Fd()
	var batches sync.WaitGroup
	defer batches.Wait()
	for isFirstBatch := true; w.ctx.Err() == nil; isFirstBatch = false {
		entries, err := opened.ReadDir(entriesPerBatch)
		if isFirstBatch && directory.table == nil && mayBeTableRoot(entries) {
			var tableErr error
			if directory.table, tableErr = findTableAt(directory.realPath, path.Clean(directory.path)); tableErr != nil {
				return tableErr
			}
		}
		if kept := w.filterEntries(directory, entries); len(kept) > 0 {
			w.runOrSpawn(&batches, func() { w.statEntries(directory, descriptor, kept) })
		}
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}

// isLink includes Windows junctions, which Go reports as fs.ModeIrregular.
func isLink(entry fs.DirEntry) bool { return entry.Type()&(fs.ModeSymlink|fs.ModeIrregular) != 0 }

// filterEntries keeps all symbolic links, because keep needs the type of their targets.
func (w *walker) filterEntries(directory *directoryNode, entries []fs.DirEntry) []keptEntry {
	kept := make([]keptEntry, 0, len(entries))
	w.callbackMutex.Lock()
	defer w.callbackMutex.Unlock()
	for _, entry := range entries {
		if path := directory.getChildPath(entry.Name()); isLink(entry) || w.keep(path, entry.IsDir()) {
			kept = append(kept, keptEntry{entry, path})
		}
	}
	return kept
}

func (w *walker) statEntries(directory *directoryNode, descriptor uintptr, entries []keptEntry) {
	objects := make([]storage.Object, 0, objectsPerVisitBatch)
	for _, entry := range entries {
		if len(objects) == objectsPerVisitBatch {
			w.visitObjects(objects...)
			objects = objects[:0]
		}
		switch {
		case isLink(entry.DirEntry):
			w.followLink(directory, entry)
		case entry.IsDir():
			w.descend(&directoryNode{directory, entry.path, filepath.Join(directory.realPath, entry.Name()), directory.linkCount, directory.table})
		default:
			stat, err := statEntry(descriptor, entry.DirEntry)
			if errors.Is(err, fs.ErrNotExist) {
				continue
			}
			object := stat.toObject(entry.path)
			if err != nil {
				object = storage.Object{Path: entry.path, Err: err}
			} else if directory.linkCount > 0 {
				object.LinkTo, _ = getRelativePath(w.root.directory, filepath.Join(directory.realPath, entry.Name()))
			}
			object.Table = directory.table
			objects = append(objects, object)
		}
	}
	w.visitObjects(objects...)
}

func (w *walker) followLink(directory *directoryNode, entry keptEntry) {
	object, target, isDir := w.root.resolveEntry(entry.path, filepath.Join(directory.realPath, entry.Name()))
	w.callbackMutex.Lock()
	kept := w.keep(entry.path, isDir)
	w.callbackMutex.Unlock()
	switch {
	case !kept:
	case !isDir || object.SkipReason != "":
		object.Table = directory.table
		w.visitObjects(object)
	case directory.passesThrough(target):
		w.visitObjects(storage.Object{Path: entry.path, SkipReason: skipLoop})
	case directory.linkCount == maxDirectoryLinks:
		w.visitObjects(storage.Object{Path: entry.path, SkipReason: skipLinkDepth})
	default:
		table, err := findEnclosingTable(target, entry.path)
		if err != nil {
			w.visitObjects(storage.Object{Path: entry.path, Err: err})
			return
		}
		w.descend(&directoryNode{directory, entry.path, target, directory.linkCount + 1, cmp.Or(directory.table, table)})
	}
}

func (w *walker) visitObjects(objects ...storage.Object) {
	w.callbackMutex.Lock()
	defer w.callbackMutex.Unlock()
	for _, object := range objects {
		if w.ctx.Err() != nil {
			return
		}
		if err := w.visit(object); err != nil {
			w.stop(err)
		}
	}
}
