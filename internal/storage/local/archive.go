package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/millrace-io/millrace/internal/storage"
)

// archival puts a version into an archive by a hard link or a copy, and only then removes the
// original. A rename could not be undone after a crash, had it moved another version.
type archival struct {
	*removal
	archive             *source
	archiveRoot, target string
	// tempPath is where a copy is written, beside target.
	tempPath string
}

func (s *source) Archive(ctx context.Context, version storage.Object, archive storage.Source, path string) (storage.Object, error) {
	destination, ok := archive.(*source)
	if !ok {
		return storage.Object{}, errors.New("the archive of a local source must be a local directory")
	}
	root, err := CanonicalizePath(destination.path)
	if err != nil {
		return storage.Object{}, err
	}
	target, err := joinPath(root, path)
	if err != nil {
		return storage.Object{}, err
	}
	var archived fileStat
	err = s.runRemoval(ctx, "archive", version, func(r *removal) (err error) {
		defer archiveLocks.lock(target)()
		tempName := formatHiddenName(filepath.Join(r.directory.Name(), r.name)+"\x00"+path, ".tmp")
		a := &archival{r, destination, root, target, filepath.Join(filepath.Dir(target), tempName)}
		if err = a.run(ctx); err == nil {
			archived, err = statPath(target)
		}
		return err
	})
	if err != nil {
		return storage.Object{}, err
	}
	return archived.toObject(path), nil
}

func (a *archival) run(ctx context.Context) error {
	_ = os.Remove(a.tempPath) // It exists only after a crash.
	isLinked := isSameInode(a.getPath(), a.target)
	if isLinked && isSameInode(a.directory.Name(), filepath.Dir(a.target)) && strings.EqualFold(a.name, filepath.Base(a.target)) {
		return fmt.Errorf("the archive path %s is the file itself: %w", a.target, fs.ErrInvalid)
	}
	if err := a.verify(!isLinked); errors.Is(err, fs.ErrNotExist) {
		return a.confirmArchived(err)
	} else if err != nil {
		return err
	}
	if err := a.archive.createArchiveDirectory(a.archiveRoot, filepath.Dir(a.target)); err != nil {
		return err
	}
	a.completeStep("mkdir")
	isCreated, err := a.publish(ctx)
	if err != nil {
		return err
	}
	a.completeStep("publish")
	if err := syncDirectory(filepath.Dir(a.target)); err != nil {
		return err
	}
	isLinked = isSameInode(a.getPath(), a.target)
	if isCreated && !isLinked {
		// A link may have reached a file that had the name only briefly.
		if stat, err := statPath(a.target); err != nil || stat.size != a.version.Size {
			return errors.Join(storage.ErrChanged, err, a.unpublish())
		}
	}
	err = a.remove(!isLinked)
	if isCreated && errors.Is(err, storage.ErrChanged) {
		return errors.Join(err, a.unpublish())
	}
	return storage.IgnoreMissing(err) // If another process removed the original, the move is complete.
}

// confirmArchived returns missingErr, unless an earlier call has already moved the version to target.
func (a *archival) confirmArchived(missingErr error) error {
	if err := syncDirectory(a.directory.Name()); err != nil {
		return err
	}
	if stat, err := statPath(a.target); err != nil || !stat.hasSizeAndMtimeOf(a.version) {
		return missingErr
	}
	return nil
}

func (a *archival) unpublish() error {
	if err := os.Remove(a.target); err != nil {
		return err
	}
	return syncDirectory(filepath.Dir(a.target))
}

// publish makes target a file with the version's bytes, and reports whether it created it.
func (a *archival) publish(ctx context.Context) (isCreated bool, err error) {
	if _, err = os.Lstat(a.target); errors.Is(err, fs.ErrNotExist) {
		if err = a.link(); err != nil && !errors.Is(err, fs.ErrExist) {
			err = a.copy(ctx)
		}
		if !errors.Is(err, fs.ErrExist) {
			return err == nil, err
		}
	} else if err != nil {
		return false, err
	}
	return false, a.checkExistingTarget(ctx)
}

// link fails across file systems, for a file that protected_hardlinks covers, and for a
// symbolic link that would not resolve to the same file from target.
func (a *archival) link() error {
	linkText, err := os.Readlink(a.getPath())
	if err != nil {
		return os.Link(a.getPath(), a.target)
	}
	// Not filepath.Join, which would resolve ".." lexically.
	if !filepath.IsAbs(linkText) && !isSameFile(a.getPath(), filepath.Dir(a.target)+string(filepath.Separator)+linkText) {
		return errors.ErrUnsupported
	}
	return os.Symlink(linkText, a.target)
}

func (a *archival) copy(ctx context.Context) error {
	directory, err := os.OpenRoot(filepath.Dir(a.target))
	if err != nil {
		return err
	}
	defer directory.Close()
	tempName := filepath.Base(a.tempPath)
	if err = a.writeCopy(ctx, directory, tempName); err == nil {
		a.completeStep("copy")
		err = a.verify(true)
	}
	if err == nil {
		err = renameNoReplace(directory, tempName, filepath.Base(a.target))
	}
	if err != nil {
		_ = directory.Remove(tempName)
	}
	return err
}

// writeCopy durably writes the version to name, with its permissions and mtime.
func (a *archival) writeCopy(ctx context.Context, directory *os.Root, name string) error {
	original, info, err := openRegularFile(a.getPath())
	if err != nil {
		return err
	}
	defer original.Close()
	copied, err := directory.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	const bytesPerCancellationCheck = 64 << 20
	for err == nil {
		if err = ctx.Err(); err == nil {
			_, err = io.CopyN(copied, original, bytesPerCancellationCheck)
		}
	}
	if errors.Is(err, io.EOF) {
		// Some file systems, such as FAT, have no permissions.
		if err = copied.Chmod(info.Mode().Perm()); errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported) {
			err = nil
		}
		err = errors.Join(err, directory.Chtimes(name, time.Time{}, info.ModTime()), copied.Sync())
	}
	return errors.Join(err, copied.Close())
}

// checkExistingTarget fails with fs.ErrExist unless target has the version's bytes, also without the original.
func (a *archival) checkExistingTarget(ctx context.Context) error {
	if isSameInode(a.getPath(), a.target) {
		return nil
	}
	errOtherFile := fmt.Errorf("%s is another file: %w", a.target, fs.ErrExist)
	info, err := os.Lstat(a.target)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		// Any link but a copy of the original link may resolve through the original.
		linkText, err := os.Readlink(a.target)
		if originalText, _ := os.Readlink(a.getPath()); err != nil || linkText != originalText || !isSameFile(a.getPath(), a.target) {
			return errOtherFile
		}
		return nil
	}
	if info.Size() != a.version.Size {
		return errOtherFile
	}
	if isEqual, err := hasEqualContent(ctx, a.getPath(), a.target); err != nil {
		return err
	} else if !isEqual {
		return errOtherFile
	}
	// The program that wrote target may not have synced it.
	if err := storage.OS.Sync(a.target, false); !isSyncUnsupported(err) {
		return err
	}
	return nil
}
