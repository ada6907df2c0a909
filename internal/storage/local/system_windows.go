package local

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/windows"
)

const errLoop = windows.ERROR_CANT_RESOLVE_FILENAME

type fileHandle struct{ *os.File }

// openBelow fails if path resolves to a file outside directory.
func openBelow(directory, path string) (fileHandle, error) {
	opened, err := os.OpenInRoot(directory, path)
	return fileHandle{opened}, err
}

func openDirectory(path string) (*os.File, error) { return os.Open(path) }

func (h fileHandle) pread(p []byte, offset int64) (int, error) {
	n, err := h.ReadAt(p, offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return n, err
}

func (h fileHandle) stat() (fileStat, error) { return newFileStat(h.Stat()) }

func statPath(path string) (fileStat, error) { return newFileStat(os.Stat(path)) }

func statEntry(_ uintptr, entry fs.DirEntry) (fileStat, error) { return newFileStat(entry.Info()) }

func newFileStat(info fs.FileInfo, err error) (fileStat, error) {
	if err != nil {
		return fileStat{}, err
	}
	return fileStat{size: info.Size(), modified: info.ModTime().UnixNano(), isRegular: info.Mode().IsRegular(), isDir: info.IsDir()}, nil
}
