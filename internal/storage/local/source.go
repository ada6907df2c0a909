// Package local implements sources and stores on the local file system.
package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/millrace-io/millrace/internal/storage"
)

const (
	skipOutside = "a symbolic link to a target outside the source (--follow-links reads it)"
	skipLoop    = "a loop of symbolic links"
	skipBroken  = "a broken symbolic link"
	skipSpecial = "not a regular file, but a pipe, socket or device"
)

type source struct {
	path        string
	followLinks bool
	cachedRoot  atomic.Pointer[sourceRoot]

	// durableDirs contains the directories of an archive whose entries in their parents are known to be synced.
	durableDirs sync.Map
	// stepHook lets tests crash or change files between the steps of Delete and Archive.
	stepHook func(step string)
}

// sourceRoot is a source with a canonical path.
type sourceRoot struct {
	directory, fileName string
	followLinks         bool
}

// NewSource returns a source for a directory or a single file, which need not exist yet. Symbolic
// links to targets outside the directory are read only if followLinks is true.
func NewSource(path string, followLinks bool) storage.Source {
	return &source{path: path, followLinks: followLinks}
}

func (s *source) getRoot() (*sourceRoot, error) {
	if root := s.cachedRoot.Load(); root != nil {
		return root, nil
	}
	info, err := os.Stat(s.path)
	if err != nil {
		return nil, err
	}
	resolved, err := CanonicalizePath(s.path)
	if err != nil {
		return nil, err
	}
	root := &sourceRoot{directory: resolved, followLinks: s.followLinks}
	if !info.IsDir() {
		// A link into a content-addressed store keeps its own name, whose extension selects the format.
		if filepath.Ext(resolved) != filepath.Ext(s.path) {
			directory, err := CanonicalizePath(filepath.Dir(s.path))
			if err != nil {
				return nil, err
			}
			resolved = filepath.Join(directory, filepath.Base(s.path))
			root.followLinks = true
		}
		root.directory, root.fileName = filepath.Dir(resolved), filepath.Base(resolved)
	}
	s.cachedRoot.CompareAndSwap(nil, root)
	return s.cachedRoot.Load(), nil
}

// CanonicalizePath makes path absolute, and resolves symbolic links in its longest existing prefix.
// For a directory, the result is the location that ResolveRoot returns once it exists.
func CanonicalizePath(path string) (string, error) {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved // Abs would resolve a ".." after a link lexically.
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	for existing, rest := path, ""; existing != filepath.Dir(existing); existing = filepath.Dir(existing) {
		if resolved, err := filepath.EvalSymlinks(existing); err == nil {
			return filepath.Join(resolved, rest), nil
		}
		rest = filepath.Join(filepath.Base(existing), rest)
	}
	return path, nil
}

// getRelativePath returns target relative to directory, and whether target is directory or is below it.
func getRelativePath(directory, target string) (string, bool) {
	const separator = string(filepath.Separator)
	rest, ok := strings.CutPrefix(target, strings.TrimSuffix(directory, separator)+separator)
	if !ok {
		return "", target == directory
	}
	return filepath.ToSlash(rest), true
}

func (s *source) ResolveRoot(context.Context) (location, fileName string, err error) {
	root, err := s.getRoot()
	if err != nil {
		return "", "", err
	}
	return root.directory, root.fileName, nil
}

func (s *source) List(ctx context.Context, keep func(string, bool) bool, visit func(storage.Object) error) error {
	root, err := s.getRoot()
	if err != nil {
		return err
	}
	if root.fileName == "" {
		return walk(ctx, root, keep, visit)
	}
	return storage.ListSingleFile(ctx, s, root.fileName, keep, visit)
}

// getRootForPath returns the root, and an error if path is outside the source.
func (s *source) getRootForPath(path string) (*sourceRoot, error) {
	root, err := s.getRoot()
	if err != nil {
		return nil, err
	}
	if !filepath.IsLocal(path) {
		return nil, storage.NewOutsideRootError(path)
	}
	return root, storage.CheckSourcePath(path, root.fileName)
}

func (s *source) Stat(_ context.Context, path string) (storage.Object, error) {
	root, err := s.getRootForPath(path)
	if err != nil {
		return storage.Object{}, err
	}
	absolutePath := filepath.Join(root.directory, path)
	if _, err := os.Lstat(absolutePath); err != nil {
		return storage.Object{}, err
	}
	object, _, isDir := root.resolveEntry(path, absolutePath)
	if isDir && object.SkipReason == "" {
		return storage.Object{}, fmt.Errorf("%s is a directory, not a file: %w", absolutePath, fs.ErrNotExist)
	}
	return object, object.Err
}

// resolveEntry returns the metadata of an entry whose path may contain symbolic links.
func (r *sourceRoot) resolveEntry(path, absolutePath string) (object storage.Object, target string, isDir bool) {
	stat, err := statPath(absolutePath)
	if err == nil && (stat.isRegular || stat.isDir) {
		target, err = filepath.EvalSymlinks(absolutePath)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return storage.Object{Path: path, SkipReason: skipBroken}, "", false
	case errors.Is(err, errLoop):
		return storage.Object{Path: path, SkipReason: skipLoop}, "", false
	case err != nil:
		return storage.Object{Path: path, Err: err}, "", false
	case target == "":
		return stat.toObject(path), "", false
	}
	relativePath, ok := getRelativePath(r.directory, target)
	if !ok && !r.followLinks {
		return storage.Object{Path: path, SkipReason: skipOutside}, "", stat.isDir
	}
	if stat.isDir {
		return storage.Object{Path: path}, target, true
	}
	object = stat.toObject(path)
	if relativePath != path {
		object.LinkTo = relativePath
	}
	return object, target, false
}
