package storage

import (
	"io"
	"io/fs"
	"os"
	"runtime"
)

// Disk is the set of file operations that a table's durability depends on. Tests substitute an
// implementation that injects errors and loses unsynced data.
type Disk interface {
	Create(path string) (DiskFile, error) // fails if the file exists
	Open(path string) (*Blob, error)
	ReadDir(path string) ([]fs.DirEntry, error)
	Mkdir(path string) error
	Link(from, to string) error
	Rename(from, to string) error
	Remove(path string) error
	// Sync makes a file's content, or a directory's entries, durable.
	Sync(path string, isDir bool) error
}

// DiskFile is a new file that is being written.
type DiskFile interface {
	io.WriteCloser
	// WriteThrough returns the writer to use instead of an empty file that will be synced and not
	// read soon. A write error may be returned by a later Write, or by Close.
	WriteThrough() io.WriteCloser
}

// OS is the operating system's file system.
var OS Disk = osDisk{}

type osDisk struct{}

type osFile struct{ *os.File }

func (osDisk) Create(path string) (DiskFile, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, err
	}
	return osFile{file}, nil
}

func (osDisk) Open(path string) (*Blob, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return &Blob{io.NewSectionReader(file, 0, info.Size()), file}, nil
}

func (osDisk) ReadDir(path string) ([]fs.DirEntry, error) { return os.ReadDir(path) }
func (osDisk) Mkdir(path string) error                    { return os.Mkdir(path, 0o777) }
func (osDisk) Link(from, to string) error                 { return os.Link(from, to) }
func (osDisk) Rename(from, to string) error               { return os.Rename(from, to) }
func (osDisk) Remove(path string) error                   { return os.Remove(path) }

func (osDisk) Sync(path string, isDir bool) error {
	mode := os.O_RDONLY
	if runtime.GOOS == "windows" {
		if isDir {
			return nil // Windows cannot sync a directory; NTFS journals its entries.
		}
		mode = os.O_WRONLY
	}
	file, err := os.OpenFile(path, mode, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync()
}
