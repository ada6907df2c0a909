package local

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/millrace-io/millrace/internal/storage"
)

func (s *source) FindTable(_ context.Context, directory string) (*storage.Table, error) {
	root, err := s.getRoot()
	if err != nil {
		return nil, err
	}
	if directory == "." {
		return findEnclosingTable(root.directory, directory)
	}
	if _, err := s.getRootForPath(directory); err != nil {
		return nil, err
	}
	absolutePath := filepath.Join(root.directory, directory)
	if info, err := os.Lstat(absolutePath); err == nil && isLink(fs.FileInfoToDirEntry(info)) {
		target, err := filepath.EvalSymlinks(absolutePath)
		if err != nil {
			return nil, err
		}
		return findEnclosingTable(target, directory)
	}
	return findTableAt(absolutePath, directory)
}

// findEnclosingTable returns the table whose root is realPath or one of its ancestors, or nil.
func findEnclosingTable(realPath, directory string) (*storage.Table, error) {
	for ; ; realPath = filepath.Dir(realPath) {
		if table, err := findTableAt(realPath, directory); table != nil || err != nil || realPath == filepath.Dir(realPath) {
			return table, err
		}
	}
}

// findTableAt returns the table whose root is absolutePath, or nil.
func findTableAt(absolutePath, directory string) (*storage.Table, error) {
	format, err := detectTableFormat(absolutePath)
	if format == "" {
		return nil, err
	}
	return &storage.Table{Format: format, Location: absolutePath, Directory: directory}, nil
}

func detectTableFormat(absolutePath string) (storage.TableFormat, error) {
	hasSubdirectory := func(name string) bool {
		info, err := os.Stat(filepath.Join(absolutePath, name))
		return err == nil && info.IsDir()
	}
	switch {
	case hasSubdirectory(storage.DeltaLogDir):
		return storage.Delta, nil
	case hasSubdirectory(storage.HudiLogDir):
		return storage.Hudi, nil
	case !hasSubdirectory(storage.IcebergLogDir):
		return "", nil
	}
	metadata, err := os.Open(filepath.Join(absolutePath, storage.IcebergLogDir))
	if errors.Is(err, fs.ErrPermission) {
		return "", nil
	} else if err != nil {
		return "", storage.IgnoreMissing(err)
	}
	defer metadata.Close()
	// One batch is enough: nearly every file in an Iceberg log matches.
	names, err := metadata.Readdirnames(entriesPerBatch)
	if slices.ContainsFunc(names, storage.IsIcebergMetadataFile) {
		return storage.Iceberg, nil
	} else if errors.Is(err, io.EOF) {
		return "", nil
	}
	return "", err
}

// mayBeTableRoot uses a directory's first batch of entries to avoid the system calls of
// findTableAt. A full batch is inconclusive, because the log may be in a later one.
func mayBeTableRoot(firstBatch []fs.DirEntry) bool {
	return len(firstBatch) == entriesPerBatch || slices.ContainsFunc(firstBatch, func(entry fs.DirEntry) bool {
		name := entry.Name()
		return name == storage.DeltaLogDir || name == storage.HudiLogDir || name == storage.IcebergLogDir
	})
}
