package local

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/millrace-io/millrace/internal/storage"
)

const (
	putSuffix = ".put"
	// CleanStaging in a starting writer also deletes the temporary files of live processes.
	maxPutAttempts = 5
)

type store struct {
	disk storage.Disk
	root string

	probedCapabilities atomic.Pointer[storage.Capabilities]

	// directoryMutex is held while directories are created, removed or receive files.
	directoryMutex sync.Mutex
	// durableDirs contains the directories whose entries in their parents are known to be synced.
	durableDirs map[string]bool
}

// NewStore returns a store in the directory path. It creates nothing until the first write.
func NewStore(path string, disk storage.Disk) (storage.Store, error) {
	if path == "" {
		return nil, errors.New("the output path is empty")
	}
	root, err := CanonicalizePath(path)
	if err != nil {
		return nil, err
	}
	return &store{disk: disk, root: root, durableDirs: map[string]bool{}}, nil
}

func (s *store) Location() string      { return s.root }
func (s *store) LocalStateDir() string { return filepath.Join(s.root, storage.MetadataDir) }

// getStagingRoot returns the parent of every epoch's staging directory.
func (s *store) getStagingRoot() string {
	return filepath.Dir(storage.StagingDir(s.LocalStateDir(), 0))
}

func joinPath(directory, name string) (string, error) {
	if !filepath.IsLocal(name) {
		return "", storage.NewOutsideRootError(name)
	}
	return filepath.Join(directory, name), storage.CheckPath(name)
}

func (s *store) List(_ context.Context, directory string) ([]storage.Object, error) {
	directory = strings.TrimSuffix(directory, "/")
	if directory != "" {
		if _, err := joinPath(s.root, directory); err != nil {
			return nil, err
		}
	}
	objects, err := s.appendObjects(nil, directory)
	storage.SortByPath(objects)
	return objects, err
}

func (s *store) appendObjects(objects []storage.Object, directory string) ([]storage.Object, error) {
	entries, err := s.disk.ReadDir(filepath.Join(s.root, directory))
	if err != nil {
		return objects, storage.IgnoreMissing(err)
	}
	for _, entry := range entries {
		var info fs.FileInfo
		if name := path.Join(directory, entry.Name()); name == storage.MetadataDir {
			continue
		} else if entry.IsDir() {
			objects, err = s.appendObjects(objects, name)
		} else if info, err = entry.Info(); err == nil {
			objects = append(objects, storage.Object{Path: name, Size: info.Size(), Modified: info.ModTime().UTC()})
		}
		if storage.IgnoreMissing(err) != nil {
			return nil, err
		}
	}
	return objects, nil
}

func (s *store) Open(_ context.Context, name string) (*storage.Blob, error) {
	absolutePath, err := joinPath(s.root, name)
	if err != nil {
		return nil, err
	}
	return s.disk.Open(absolutePath)
}

func (s *store) Put(_ context.Context, name string, data []byte) error {
	target, err := joinPath(s.root, name)
	if err != nil {
		return err
	}
	s.directoryMutex.Lock()
	defer s.directoryMutex.Unlock()
	if err := s.createDirectories(s.getStagingRoot(), filepath.Dir(target)); err != nil {
		return err
	}
	for range maxPutAttempts {
		if err = s.replaceFile(target, data); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return err
}

func (s *store) replaceFile(target string, data []byte) error {
	tempPath := filepath.Join(s.getStagingRoot(), rand.Text()+putSuffix)
	created, err := s.disk.Create(tempPath)
	if err != nil {
		return err
	}
	_, err = created.Write(data)
	if err = errors.Join(err, created.Close()); err == nil {
		err = s.disk.Rename(tempPath, target)
	}
	if err != nil {
		_ = s.disk.Remove(tempPath)
	}
	return err
}

func (s *store) Remove(_ context.Context, names ...string) error {
	s.directoryMutex.Lock()
	defer s.directoryMutex.Unlock()
	var directories []string
	for _, name := range names {
		target, err := joinPath(s.root, name)
		if err == nil {
			err = storage.IgnoreMissing(s.disk.Remove(target))
		}
		if err != nil {
			return err
		}
		directories = append(directories, filepath.Dir(target))
	}
	directories = sortUnique(directories)
	for i, directory := range directories {
		var err error
		if directories[i], err = s.removeEmptyDirectories(directory); err != nil {
			return err
		}
	}
	return s.syncExistingDirectories(directories)
}

func (s *store) Begin(_ context.Context, epoch int64) (*storage.Staging, error) {
	s.directoryMutex.Lock()
	defer s.directoryMutex.Unlock()
	// Another writer may have changed the directories since this one last wrote.
	for directory := range s.durableDirs {
		if relativePath, _ := getRelativePath(s.root, directory); relativePath != "" || directory == s.root {
			delete(s.durableDirs, directory)
		}
	}
	directory := storage.StagingDir(s.LocalStateDir(), epoch)
	if err := s.createDirectories(directory); err != nil {
		return nil, err
	}
	return &storage.Staging{Disk: s.disk, Dir: directory, Durable: true}, nil
}

func (s *store) PutNew(_ context.Context, name string, content *storage.Spool) error {
	target, err := joinPath(s.root, name)
	if err != nil {
		return err
	}
	if err := s.disk.Sync(content.Path, false); err != nil {
		return err
	}
	s.directoryMutex.Lock()
	defer s.directoryMutex.Unlock()
	if err := s.createDirectories(filepath.Dir(target)); err != nil {
		return err
	}
	linkErr := s.disk.Link(content.Path, target)
	if errors.Is(linkErr, errors.ErrUnsupported) || errors.Is(linkErr, fs.ErrPermission) {
		return fmt.Errorf("the output needs a writable file system with hard links: %w", linkErr)
	} else if storage.IgnoreExisting(linkErr) != nil {
		return linkErr
	}
	// Sync even if target exists: an earlier attempt may have linked it and then failed to sync.
	if err := s.disk.Sync(filepath.Dir(target), true); err != nil {
		return err
	}
	return linkErr
}

func (s *store) Stage(_ context.Context, names []string, contents []*storage.Spool) ([]storage.Staged, error) {
	staged, err := s.syncSpools(names, contents)
	if err != nil {
		for _, content := range contents {
			content.Discard()
		}
		return nil, err
	}
	return staged, nil
}

func (s *store) syncSpools(names []string, contents []*storage.Spool) ([]storage.Staged, error) {
	staged := make([]storage.Staged, len(names))
	var files, directories []string
	for i, content := range contents {
		if _, err := joinPath(s.root, names[i]); err != nil {
			return nil, err
		}
		stagedHandle, ok := getRelativePath(s.getStagingRoot(), content.Path)
		if !ok {
			return nil, storage.NewOutsideRootError(content.Path)
		}
		staged[i] = storage.Staged{Name: names[i], Handle: stagedHandle}
		files = append(files, content.Path)
		directories = append(directories, filepath.Dir(content.Path))
	}
	return staged, runParallel(append(files, sortUnique(directories)...), func(i int, path string) error {
		return s.disk.Sync(path, i >= len(files))
	})
}

func (s *store) Publish(ctx context.Context, files []storage.Staged) error {
	s.directoryMutex.Lock()
	defer s.directoryMutex.Unlock()
	var spools, targets, directories, newDirectories []string
	for _, file := range files {
		spool, target, err := s.resolveStaged(file)
		if err != nil {
			return err
		}
		directory := filepath.Dir(target)
		spools = append(spools, spool)
		targets = append(targets, target)
		directories = append(directories, directory)
		if s.durableDirs[directory] {
			continue
		}
		// A missing spool must not create an empty directory.
		exists, err := s.fileExists(spool)
		if err != nil {
			return err
		}
		if exists {
			newDirectories = append(newDirectories, directory)
		}
	}
	// Sync the directories first, or a power loss could persist a rename without its target directory.
	if err := s.createDirectories(newDirectories...); err != nil {
		return err
	}
	var notMoved []storage.Staged
	for i, spool := range spools {
		moved, err := s.moveSpool(spool, targets[i])
		if err != nil {
			return err
		}
		if !moved {
			notMoved = append(notMoved, files[i])
		}
	}
	// Also sync for missing spools: the process that published them may have crashed before its sync.
	if err := s.syncExistingDirectories(directories); err != nil {
		return err
	}
	missing, err := s.FindMissingStaged(ctx, notMoved)
	if err != nil {
		return err
	}
	return storage.NewMissingStagedError(s.root, missing)
}

// moveSpool renames spool to target, and recreates target's directory if it was deleted.
// It returns false if spool does not exist.
func (s *store) moveSpool(spool, target string) (moved bool, err error) {
	if err := s.disk.Rename(spool, target); !errors.Is(err, fs.ErrNotExist) {
		return err == nil, err
	}
	if exists, err := s.fileExists(spool); !exists {
		return false, err
	}
	clear(s.durableDirs)
	if err := s.createDirectories(filepath.Dir(target)); err != nil {
		return false, err
	}
	err = s.disk.Rename(spool, target)
	return err == nil, storage.IgnoreMissing(err)
}

func (s *store) FindMissingStaged(_ context.Context, files []storage.Staged) ([]storage.Staged, error) {
	var missing []storage.Staged
	for _, file := range files {
		spool, target, err := s.resolveStaged(file)
		if err != nil {
			return nil, err
		}
		// Check spool first: in the other order, a concurrent rename could evade both checks.
		exists, err := s.fileExists(spool)
		if err == nil && !exists {
			exists, err = s.fileExists(target)
		}
		if err != nil {
			return nil, err
		}
		if !exists {
			missing = append(missing, file)
		}
	}
	return missing, nil
}

// resolveStaged returns the absolute paths of file before and after it is published.
func (s *store) resolveStaged(file storage.Staged) (spool, target string, err error) {
	spool, handleErr := joinPath(s.getStagingRoot(), file.Handle)
	target, nameErr := joinPath(s.root, file.Name)
	return spool, target, errors.Join(handleErr, nameErr)
}

func (s *store) fileExists(path string) (bool, error) {
	blob, err := s.disk.Open(path)
	if err != nil {
		return false, storage.IgnoreMissing(err)
	}
	_ = blob.Close()
	return true, nil
}

func (s *store) CleanStaging(_ context.Context, epoch int64, _ func(string) bool) error {
	s.directoryMutex.Lock()
	defer s.directoryMutex.Unlock()
	entries, err := s.disk.ReadDir(s.getStagingRoot())
	if err != nil {
		return storage.IgnoreMissing(err)
	}
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), putSuffix) {
			if err := storage.IgnoreMissing(s.disk.Remove(filepath.Join(s.getStagingRoot(), entry.Name()))); err != nil {
				return err
			}
		}
	}
	return storage.CleanStagingDirs(s.disk, s.LocalStateDir(), epoch)
}
