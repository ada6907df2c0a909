package local

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-io/millrace/internal/storage"
)

// Concurrent syncs share one commit of the file system's journal.
const maxConcurrentSyncs = 32

func sortUnique(paths []string) []string {
	slices.Sort(paths)
	return slices.Compact(paths)
}

func runParallel(paths []string, do func(i int, path string) error) error {
	if len(paths) == 1 {
		return do(0, paths[0])
	}
	var group errgroup.Group
	group.SetLimit(maxConcurrentSyncs)
	for i, path := range paths {
		group.Go(func() error { return do(i, path) })
	}
	return group.Wait()
}

// createDirectories durably creates directories and their parents. An existing directory is also
// synced once, because its creator may not have synced it.
func (s *store) createDirectories(directories ...string) error {
	var unsynced, parents []string
	for _, directory := range directories {
		for ; !s.durableDirs[directory] && directory != filepath.Dir(directory); directory = filepath.Dir(directory) {
			unsynced = append(unsynced, directory)
		}
	}
	unsynced = sortUnique(unsynced) // Parents sort before their children.
	for _, directory := range unsynced {
		if err := storage.IgnoreExisting(s.disk.Mkdir(directory)); err != nil {
			return err
		}
		parents = append(parents, filepath.Dir(directory))
	}
	err := runParallel(sortUnique(parents), func(_ int, parent string) error {
		err := s.disk.Sync(parent, true)
		if _, inOutput := getRelativePath(s.root, parent); !inOutput && isSyncUnsupported(err) {
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, directory := range unsynced {
		s.durableDirs[directory] = true
	}
	return nil
}

// isSyncUnsupported matches the errors from syncing an inaccessible or read-only directory.
func isSyncUnsupported(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported) ||
		errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EROFS)
}

// removeEmptyDirectories deletes a partition directory and its parents while they are empty. It
// returns the first directory that remains.
func (s *store) removeEmptyDirectories(directory string) (string, error) {
	if _, inMetadataDir := getRelativePath(s.LocalStateDir(), directory); inMetadataDir {
		return directory, nil
	}
	for ; directory != s.root; directory = filepath.Dir(directory) {
		entries, err := s.disk.ReadDir(directory)
		if len(entries) > 0 || storage.IgnoreMissing(err) != nil {
			return directory, err
		}
		delete(s.durableDirs, directory)
		if err := storage.IgnoreMissing(s.disk.Remove(directory)); err != nil {
			return directory, storage.IgnoreExisting(err) // A file was added concurrently.
		}
	}
	return directory, nil
}

// syncExistingDirectories syncs directories, and ignores those that no longer exist.
func (s *store) syncExistingDirectories(directories []string) error {
	return runParallel(sortUnique(directories), func(_ int, directory string) error {
		return storage.IgnoreMissing(s.disk.Sync(directory, true))
	})
}

// createArchiveDirectory durably creates directory, which is root or is below it, and its parents.
func (s *source) createArchiveDirectory(root, directory string) error {
	parent := filepath.Dir(directory)
	if parent == directory {
		return nil
	}
	_, isInArchive := getRelativePath(root, parent)
	info, err := os.Lstat(directory)
	if err == nil && info.IsDir() && !isInArchive && directory != root && s.isKnownDurable(directory) {
		return nil
	}
	if err := s.createArchiveDirectory(root, parent); err != nil {
		return err
	}
	if errors.Is(err, fs.ErrNotExist) {
		s.durableDirs.Delete(directory)
		if err = storage.IgnoreExisting(os.Mkdir(directory, 0o777)); err == nil {
			info, err = os.Lstat(directory)
		}
	}
	switch {
	case err != nil:
		return err
	case info.Mode().IsRegular():
		return fmt.Errorf("the archive directory %s is a file: %w", directory, syscall.ENOTDIR)
	case !info.IsDir():
		return fmt.Errorf("the archive directory %s is a symbolic link or a special file: %w", directory, fs.ErrPermission)
	case s.isKnownDurable(directory):
		return nil
	}
	// An existing directory is also synced once, because its creator may have crashed.
	if err := syncDirectory(parent); err != nil && (isInArchive || !isSyncUnsupported(err)) {
		return err
	}
	s.durableDirs.Store(directory, true)
	return nil
}

func (s *source) isKnownDurable(directory string) bool {
	_, isDurable := s.durableDirs.Load(directory)
	return isDurable
}
