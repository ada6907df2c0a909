package local

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/millrace-io/millrace/internal/storage"
)

type file struct {
	handle     fileHandle
	path       string
	statAtOpen fileStat
	// size is the size of the version, which is below statAtOpen.size if the file has grown.
	size      int64
	isGrowing bool
	// prefixAtOpen is the first bytes of a growing file.
	prefixAtOpen []byte
	closed       bool
}

// prefixSize is the number of bytes that are compared to detect truncation followed by regrowth.
const prefixSize = 4096

func (s *source) Open(_ context.Context, version storage.Object) (storage.File, error) {
	root, err := s.getRootForPath(version.Path)
	if err != nil {
		return nil, err
	}
	f := &file{path: filepath.Join(root.directory, version.Path), size: version.Size, isGrowing: version.Growing}
	if f.handle, err = root.openFile(version.Path, f.path); err != nil {
		return nil, f.wrapError("open", err)
	}
	f.statAtOpen, err = f.handle.stat()
	if err == nil && !f.statAtOpen.canSupply(version) {
		err = storage.ErrChanged
	}
	if err != nil {
		_ = f.handle.Close()
		return nil, f.wrapError("open", err)
	}
	if f.isGrowing {
		if f.prefixAtOpen, err = f.readPrefix(); err != nil {
			_ = f.handle.Close()
			return nil, err
		}
	}
	return f, nil
}

// canSupply reports whether the file is version or, if version is growing, may start with it.
// Equal size and mtime suffice, because another host can see another inode and ctime.
func (s fileStat) canSupply(version storage.Object) bool {
	if s.hasSizeAndMtimeOf(version) {
		return true
	}
	return version.Growing && s.isRegular && s.size >= version.Size && (version.Inode == 0 || version.Inode == s.getInode())
}

func (f *file) readPrefix() ([]byte, error) {
	prefix := make([]byte, max(0, min(prefixSize, f.size)))
	_, err := f.readAt(prefix, 0)
	return prefix, err
}

// openFile resolves symbolic links itself and opens without following any, so that a link created
// after the check cannot escape the root.
func (r *sourceRoot) openFile(path, absolutePath string) (fileHandle, error) {
	opened, err := openBelow(r.directory, path)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return opened, err
	}
	target, err := filepath.EvalSymlinks(absolutePath)
	if err != nil {
		return opened, err
	}
	if relativePath, ok := getRelativePath(r.directory, target); ok {
		return openBelow(r.directory, relativePath)
	}
	if !r.followLinks {
		return opened, fmt.Errorf("%s: %w", skipOutside, fs.ErrPermission)
	}
	return openBelow(filepath.Dir(target), filepath.Base(target))
}

func (f *file) wrapError(action string, err error) error {
	return &fs.PathError{Op: action, Path: f.path, Err: err}
}

// ReadAt treats the listed size as the end of the file, which saves the system call that would find it.
func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	if f.closed {
		return 0, f.wrapError("read", fs.ErrClosed)
	}
	return f.readAt(p, offset)
}

func (f *file) readAt(p []byte, offset int64) (int, error) {
	readSize := int(max(0, min(int64(len(p)), f.size-offset)))
	for readCount := 0; readCount < readSize; {
		n, err := f.handle.pread(p[readCount:readSize], offset+int64(readCount))
		if err == nil && n == 0 {
			err = storage.ErrChanged
		}
		if err != nil {
			return readCount, f.wrapError("read", err)
		}
		readCount += n
	}
	if readSize < len(p) {
		return readSize, io.EOF
	}
	return readSize, nil
}

func (f *file) Close() error {
	if f.closed {
		return nil
	}
	f.closed = true
	defer f.handle.Close()
	if f.isGrowing {
		return f.checkOnlyAppended()
	}
	current, err := statPath(f.path)
	if err != nil {
		// A file that was only renamed or deleted was still read completely.
		if current, err = f.handle.stat(); err != nil {
			return f.wrapError("stat", err)
		}
		current.changed = f.statAtOpen.changed
	}
	if current != f.statAtOpen {
		return f.wrapError("read", storage.ErrChanged)
	}
	return nil
}

// checkOnlyAppended uses the descriptor, because rotation may have given the path to another file.
func (f *file) checkOnlyAppended() error {
	current, err := f.handle.stat()
	if err != nil {
		return f.wrapError("stat", err)
	}
	prefix, err := f.readPrefix()
	if err != nil {
		return err
	}
	if current.size < f.statAtOpen.size || !bytes.Equal(prefix, f.prefixAtOpen) {
		return f.wrapError("read", storage.ErrChanged)
	}
	return nil
}
