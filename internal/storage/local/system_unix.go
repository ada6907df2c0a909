//go:build unix

package local

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const errLoop = unix.ELOOP

// fileHandle is a raw file descriptor. Opening an os.File takes more system calls than reading a small file.
type fileHandle int

func retryOnEINTR[T any](call func() (T, error)) (T, error) {
	for {
		if result, err := call(); !errors.Is(err, unix.EINTR) {
			return result, err
		}
	}
}

func openAt(directory int, name string, flags int) (int, error) {
	// Without O_NONBLOCK, opening a FIFO would block until it has a writer.
	flags |= unix.O_RDONLY | unix.O_CLOEXEC | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOCTTY
	return retryOnEINTR(func() (int, error) { return unix.Openat(directory, name, flags, 0) })
}

// openBelow fails if any component of path is a symbolic link.
func openBelow(directory, path string) (fileHandle, error) {
	directoryFD := unix.AT_FDCWD
	prefix := directory + "/"
	for {
		name, rest, hasMore := strings.Cut(path, "/")
		flags := 0
		if hasMore {
			flags = unix.O_DIRECTORY
		}
		next, err := openAt(directoryFD, prefix+name, flags)
		if directoryFD != unix.AT_FDCWD {
			_ = unix.Close(directoryFD)
		}
		if err != nil || !hasMore {
			return fileHandle(next), err
		}
		directoryFD, prefix, path = next, "", rest
	}
}

func openDirectory(path string) (*os.File, error) {
	descriptor, err := openAt(unix.AT_FDCWD, path, unix.O_DIRECTORY)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(descriptor), path), nil
}

func (h fileHandle) Close() error { return unix.Close(int(h)) }

func (h fileHandle) pread(p []byte, offset int64) (int, error) {
	return retryOnEINTR(func() (int, error) { return unix.Pread(int(h), p, offset) })
}

func (h fileHandle) stat() (fileStat, error) {
	return retryOnEINTR(func() (fileStat, error) { return callStat(int(h)) })
}

func callFstatat(directory int, name string, flags int) (fileStat, error) {
	var raw unix.Stat_t
	return newFileStat(&raw, unix.Fstatat(directory, name, &raw, flags))
}

func statAt(directory int, name string, flags int) (fileStat, error) {
	stat, err := retryOnEINTR(func() (fileStat, error) { return callStatAt(directory, name, flags) })
	if err != nil {
		return stat, &fs.PathError{Op: "stat", Path: name, Err: err}
	}
	return stat, nil
}

func statPath(path string) (fileStat, error) { return statAt(unix.AT_FDCWD, path, 0) }

func statEntry(directory uintptr, entry fs.DirEntry) (fileStat, error) {
	return statAt(int(directory), entry.Name(), unix.AT_SYMLINK_NOFOLLOW)
}

func newFileStat(raw *unix.Stat_t, err error) (fileStat, error) {
	kind := raw.Mode & unix.S_IFMT
	return fileStat{
		size: raw.Size, modified: raw.Mtim.Nano(), changed: raw.Ctim.Nano(), birthTime: getBirthTime(raw),
		isRegular: kind == unix.S_IFREG, isDir: kind == unix.S_IFDIR,
		device: uint64(raw.Dev), inode: raw.Ino, //nolint:unconvert // Dev is narrower on macOS.
	}, err
}
