package local

import (
	"context"
	"io/fs"
	"os"
	"syscall"

	"github.com/millrace-io/millrace/internal/storage"
)

// isSameInode reports whether two directory entries are hard links to one file. It follows no final symbolic link.
func isSameInode(path, otherPath string) bool {
	info, err := os.Lstat(path)
	otherInfo, otherErr := os.Lstat(otherPath)
	return err == nil && otherErr == nil && os.SameFile(info, otherInfo)
}

// isSameFile reports whether two paths resolve to one file.
func isSameFile(path, otherPath string) bool {
	info, err := os.Stat(path)
	otherInfo, otherErr := os.Stat(otherPath)
	return err == nil && otherErr == nil && os.SameFile(info, otherInfo)
}

// openRegularFile fails with storage.ErrChanged if path is anything else, and does not block on a FIFO.
func openRegularFile(path string) (*os.File, fs.FileInfo, error) {
	opened, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := opened.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = storage.ErrChanged
	}
	if err != nil {
		_ = opened.Close()
		return nil, nil, err
	}
	return opened, info, nil
}

func hasEqualContent(ctx context.Context, path, otherPath string) (bool, error) {
	opened, _, err := openRegularFile(path)
	if err != nil {
		return false, err
	}
	defer opened.Close()
	other, _, err := openRegularFile(otherPath)
	if err != nil {
		return false, err
	}
	defer other.Close()
	return storage.HasEqualContent(ctx, opened, other)
}
