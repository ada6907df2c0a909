package lister

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/fsnotify/fsnotify"

	"github.com/millrace-io/millrace/internal/source"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

// watcher turns file system notifications about local sources into events.
type watcher struct {
	lister  *Lister
	system  *fsnotify.Watcher
	sources atomic.Pointer[source.ResolvedSources]
	// dirs are the watched directories. Querying fsnotify for them takes a scan.
	dirs sync.Map
	// missed is true if notifications were lost, possibly of new directories.
	missed  atomic.Bool
	warn    sync.Once
	running sync.WaitGroup
}

func startWatcher(l *Lister) (*watcher, error) {
	system, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, err
	}
	w := &watcher{lister: l, system: system}
	w.running.Go(func() {
		for event := range system.Events {
			w.handle(event)
		}
	})
	w.running.Go(func() {
		for range system.Errors {
			w.missed.Store(true)
			l.requestListing()
		}
	})
	return w, nil
}

// watchSources watches the sources that are new, or whose root exists again.
func (w *watcher) watchSources(sources *source.ResolvedSources) {
	w.sources.Store(sources)
	watched := map[string]bool{}
	if !w.missed.Swap(false) {
		for _, dir := range w.system.WatchList() {
			watched[dir] = true
		}
	}
	for _, resolved := range sources.All {
		if dir := filepath.FromSlash(resolved.Root); !resolved.Remote && !watched[dir] {
			w.watchTree(dir, func(string) {})
		}
	}
}

func (w *watcher) handle(event fsnotify.Event) {
	if event.Has(fsnotify.Rename | fsnotify.Remove) {
		if _, dir := w.dirs.LoadAndDelete(event.Name); dir && event.Has(fsnotify.Rename) {
			w.unwatchTree(event.Name)
		}
	}
	if !event.Has(fsnotify.Create | fsnotify.Write | fsnotify.Chmod) {
		return
	}
	found := func(name string) { w.lister.enqueueEvent(fileEvent{location: filepath.ToSlash(name)}) }
	if !event.Has(fsnotify.Write) {
		if info, err := os.Lstat(event.Name); err == nil && info.IsDir() {
			w.watchTree(event.Name, found) // Files may have been created before the watch.
			return
		}
	}
	found(event.Name)
}

func (w *watcher) watchTree(root string, found func(name string)) {
	_ = filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil: // The listing reports it.
		case !entry.IsDir():
			found(name)
		case !w.shouldWatch(filepath.ToSlash(name)):
			return filepath.SkipDir
		default:
			w.dirs.Store(name, nil)
			if err := w.system.Add(name); err != nil {
				w.warn.Do(func() {
					w.lister.Log.Warn("some directories have no notifications; their files wait for the next listing", "directory", name, "err", err)
				})
			}
		}
		return nil
	})
}

// unwatchTree lets a renamed directory be watched again. Its old watches would
// report the old names.
func (w *watcher) unwatchTree(root string) {
	for _, dir := range w.system.WatchList() {
		if dir == root || strings.HasPrefix(dir, root+string(filepath.Separator)) {
			w.dirs.Delete(dir)
			_ = w.system.Remove(dir)
		}
	}
}

func (w *watcher) shouldWatch(dir string) bool {
	for _, resolved := range w.sources.Load().All {
		if name, below := ledger.RelativePath(resolved.Root, dir); dir == resolved.Root || below && resolved.Covers(name, true) {
			return true
		}
	}
	return false
}

func (w *watcher) stop() {
	_ = w.system.Close()
	w.running.Wait()
}
