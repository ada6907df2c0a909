package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/millrace-io/millrace/internal/storage"
)

// A file is removed in three steps: rename it to a hidden name, verify it, and unlink it.
// A plain unlink would lose a version that arrives just after the check.

var _ storage.Cleaner = (*source)(nil)

var errOpenForWriting = fmt.Errorf("a process has the file open for writing: %w", storage.ErrChanged)

// removal is the deletion of one version of a directory entry.
type removal struct {
	// directory confines renames and unlinks, even if a component of its path is replaced.
	directory        *os.Root
	name, hiddenName string
	version          storage.Object
	// isHidden is true while the version is at hiddenName.
	isHidden bool
	stepHook func(step string)
}

func (s *source) Delete(ctx context.Context, version storage.Object) error {
	return s.runRemoval(ctx, "delete", version, func(r *removal) error { return r.remove(true) })
}

// runRemoval locks the entry of version, recovers from an interrupted removal, and calls run.
// It restores a hidden file that run finds to be another version.
func (s *source) runRemoval(ctx context.Context, action string, version storage.Object, run func(*removal) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	path, err := s.resolveEntryPath(version.Path)
	if err != nil {
		return err
	}
	defer sourceLocks.lock(path)()
	directory, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer directory.Close()
	name := filepath.Base(path)
	r := &removal{directory: directory, name: name, hiddenName: formatHiddenName(name, ".removed"), version: version, stepHook: s.stepHook}
	if err = r.recoverHidden(); err == nil {
		err = run(r)
	}
	if r.isHidden && errors.Is(err, storage.ErrChanged) {
		err = errors.Join(err, r.restore())
	}
	if err != nil {
		return &fs.PathError{Op: action, Path: path, Err: err}
	}
	return nil
}

// resolveEntryPath returns the absolute path of the entry, which may be a symbolic link, that name identifies.
func (s *source) resolveEntryPath(name string) (string, error) {
	root, err := s.getRootForPath(name)
	// The root of a single file is that of a link's target, and does not resolve once the file is hidden.
	if directory, base := filepath.Split(s.path); (err == nil && root.fileName != "") || (errors.Is(err, fs.ErrNotExist) && base != "" && base == name) {
		directory, err := CanonicalizePath(directory)
		return filepath.Join(directory, base), err
	}
	if err != nil {
		return "", err
	}
	path := filepath.Join(root.directory, name)
	directory, err := filepath.EvalSymlinks(filepath.Dir(path))
	if err == nil && directory != filepath.Dir(path) {
		err = fmt.Errorf("%s is below a symbolic link, whose target is never cleaned up: %w", path, fs.ErrPermission)
	}
	return path, err
}

// formatHiddenName returns a name that listings skip. It depends only on key, so that a repeat finds the file.
func formatHiddenName(key, suffix string) string {
	return fmt.Sprintf(".millrace-%x%s", xxh3.HashString128(key).Bytes(), suffix)
}

func (r *removal) completeStep(step string) {
	if r.stepHook != nil {
		r.stepHook(step)
	}
}

// getPath returns the absolute path at which the version is now.
func (r *removal) getPath() string {
	if r.isHidden {
		return filepath.Join(r.directory.Name(), r.hiddenName)
	}
	return filepath.Join(r.directory.Name(), r.name)
}

// verify fails unless the entry is the version. Our own rename or link changes the ctime.
func (r *removal) verify(compareCtime bool) error {
	stat, err := statPath(r.getPath())
	switch {
	case err != nil:
		return err
	case !stat.hasSizeAndMtimeOf(r.version),
		r.version.Inode != 0 && r.version.Inode != stat.getInode(),
		compareCtime && !r.isHidden && r.version.Changed != 0 && r.version.Changed != stat.changed:
		return storage.ErrChanged
	case isOpenForWriting(r.getPath()):
		return errOpenForWriting
	}
	return nil
}

// recoverHidden resumes with the hidden file of an interrupted removal, or restores it if it is another version.
func (r *removal) recoverHidden() error {
	if _, err := r.directory.Lstat(r.hiddenName); err != nil {
		return storage.IgnoreMissing(err)
	}
	r.isHidden = true
	if r.verify(false) == nil && !r.isRestoredByLink() {
		return nil
	}
	return r.restore()
}

// remove durably unlinks the version.
func (r *removal) remove(compareCtime bool) error {
	if err := r.verify(compareCtime); err != nil {
		if errors.Is(err, fs.ErrNotExist) {
			// An earlier call may have crashed between its unlink and its sync.
			return errors.Join(err, syncDirectory(r.directory.Name()))
		}
		return err
	}
	r.completeStep("verify")
	if !r.isHidden {
		if err := r.directory.Rename(r.name, r.hiddenName); err != nil {
			return err
		}
		r.isHidden = true
		r.completeStep("hide")
		if err := r.verify(false); errors.Is(err, fs.ErrNotExist) {
			return storage.ErrChanged // The entry is now a broken link.
		} else if err != nil {
			return err
		}
	}
	if err := r.directory.Remove(r.hiddenName); err != nil {
		return err
	}
	r.isHidden = false
	r.completeStep("unlink")
	return syncDirectory(r.directory.Name())
}

// isRestoredByLink reports whether restore was interrupted between the link and the unlink that emulate a rename.
func (r *removal) isRestoredByLink() bool {
	hidden, hiddenErr := r.directory.Lstat(r.hiddenName)
	visible, visibleErr := r.directory.Lstat(r.name)
	return hiddenErr == nil && visibleErr == nil && os.SameFile(hidden, visible)
}

// restore gives the hidden file its name back or, if a newer file has that, a name such as a.recovered-1.csv.
func (r *removal) restore() (err error) {
	if r.isRestoredByLink() {
		err = r.directory.Remove(r.hiddenName)
	} else {
		err = renameNoReplace(r.directory, r.hiddenName, r.name)
	}
	stem, _, _ := strings.Cut(r.name, ".")
	for number := 1; errors.Is(err, fs.ErrExist); number++ {
		err = renameNoReplace(r.directory, r.hiddenName, fmt.Sprintf("%s.recovered-%d%s", stem, number, r.name[len(stem):]))
	}
	if err != nil {
		return err
	}
	r.isHidden = false
	return syncDirectory(r.directory.Name())
}
