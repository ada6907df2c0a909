package local

import (
	"errors"
	"io/fs"
	"os"
)

// renameNoReplace renames an entry of directory, or fails with fs.ErrExist.
func renameNoReplace(directory *os.Root, from, to string) error {
	if err := callRenameNoReplace(directory, from, to); !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return emulateRenameNoReplace(directory, from, to)
}

func emulateRenameNoReplace(directory *os.Root, from, to string) error {
	if directory.Link(from, to) == nil {
		return directory.Remove(from)
	}
	// Without hard links, the check and the rename cannot be atomic.
	if _, err := directory.Lstat(to); err == nil {
		return fs.ErrExist
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return directory.Rename(from, to)
}
