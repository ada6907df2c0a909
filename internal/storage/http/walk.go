package http

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-io/millrace/internal/storage"
)

const (
	maxConcurrentRequests = 64
	maxDirectoryDepth     = 64
	// A directory is a loop if its index is unchanged after this many repetitions of the cycle.
	loopProbeDepth = 8
	skipLoop       = "a loop of symbolic links on the server"
)

type walker struct {
	*client
	ctx   context.Context
	group *errgroup.Group
	root  *url.URL

	callbackMutex sync.Mutex // serializes keep and visit
	keep          func(string, bool) bool
	visit         func(storage.Object) error
	stopErr       error
}

// directoryNode is a directory in the traversal.
type directoryNode struct {
	parent  *directoryNode
	path    string // empty, or with a trailing slash
	entries []indexEntry
	table   *storage.Table // that contains the directory, or nil
	// metadataEntries caches the index of storage.IcebergLogDir, if detectTable fetched it.
	metadataEntries []indexEntry
}

func walk(ctx context.Context, c *client, root *url.URL, keep func(string, bool) bool, visit func(storage.Object) error) error {
	entries, err := c.fetchIndex(ctx, root, "")
	if err != nil {
		return err
	}
	w := &walker{client: c, root: root, keep: keep, visit: visit}
	w.group, w.ctx = errgroup.WithContext(ctx)
	w.group.SetLimit(maxConcurrentRequests)
	w.group.Go(func() error {
		directory := &directoryNode{entries: entries}
		if err := w.detectTable(directory); err != nil {
			return err
		}
		return w.listDirectory(directory)
	})
	return w.group.Wait()
}

// runOrSpawn runs work on a new goroutine if the limit allows, and otherwise on the caller's.
func (w *walker) runOrSpawn(work func() error) error {
	if w.group.TryGo(work) {
		return w.ctx.Err()
	}
	return work()
}

func (w *walker) listDirectory(directory *directoryNode) error {
	// The index's metadata is trusted if it matches a HEAD request for the first file.
	verifiedIndex := false
	trustIndex := false
	reportFile := func(object storage.Object) error {
		object.Table = directory.table
		return w.visitObject(object)
	}
	for _, entry := range directory.entries {
		path := directory.path + entry.name
		w.callbackMutex.Lock()
		kept := w.keep(path, entry.isDir)
		w.callbackMutex.Unlock()
		var err error
		switch {
		case !kept:
		case entry.isDir:
			err = w.runOrSpawn(func() error { return w.descend(directory, path) })
		case entry.metadata != nil && !verifiedIndex:
			object := w.statFile(path)
			entry.metadata.Path = path
			verifiedIndex = true
			trustIndex = object == *entry.metadata
			err = reportFile(object)
		case entry.metadata != nil && trustIndex:
			entry.metadata.Path = path
			err = reportFile(*entry.metadata)
		default:
			err = w.runOrSpawn(func() error { return reportFile(w.statFile(path)) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) statFile(path string) storage.Object {
	object, _, err := w.head(w.ctx, appendPath(w.root, path))
	object.Path = path
	object.Err = err
	return object
}

func (w *walker) descend(parent *directoryNode, path string) error {
	if strings.Count(path, "/") >= maxDirectoryDepth {
		return w.visitObject(storage.Object{Path: path, Err: fmt.Errorf("directory depth exceeds the limit of %d", maxDirectoryDepth)})
	}
	directory := &directoryNode{parent: parent, path: path + "/"}
	var err error
	if path == parent.path+storage.IcebergLogDir && parent.metadataEntries != nil {
		directory.entries = parent.metadataEntries
	} else {
		directory.entries, err = w.fetchIndex(w.ctx, w.root, directory.path)
	}
	isLoop := false
	if err == nil {
		isLoop, err = w.isLoop(directory)
	}
	if err == nil {
		err = w.detectTable(directory)
	}
	switch {
	case err != nil:
		return w.visitObject(storage.Object{Path: path, Err: err})
	case isLoop:
		return w.visitObject(storage.Object{Path: path, SkipReason: skipLoop})
	}
	return w.listDirectory(directory)
}

// isLoop reports whether directory is a link to one of its ancestors, which would duplicate rows.
func (w *walker) isLoop(directory *directoryNode) (bool, error) {
	for ancestor := directory.parent; ancestor != nil; ancestor = ancestor.parent {
		if !slices.EqualFunc(ancestor.entries, directory.entries, isSameEntry) {
			continue
		}
		cycle := directory.path[len(ancestor.path):]
		probedEntries, err := w.fetchIndex(w.ctx, w.root, directory.path+strings.Repeat(cycle, loopProbeDepth))
		if err == nil && slices.EqualFunc(probedEntries, directory.entries, isSameEntry) {
			return true, nil
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			return false, err
		}
	}
	return false, nil
}

func (w *walker) visitObject(object storage.Object) error {
	w.callbackMutex.Lock()
	defer w.callbackMutex.Unlock()
	if w.stopErr == nil {
		w.stopErr = w.ctx.Err()
	}
	if w.stopErr == nil {
		w.stopErr = w.visit(object)
	}
	return w.stopErr
}
