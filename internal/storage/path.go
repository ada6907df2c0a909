package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
)

// CheckPath rejects a path that has an empty, "." or ".." segment. Unlike fs.ValidPath it accepts
// names that are not UTF-8.
func CheckPath(path string) error {
	for name := range strings.SplitSeq(path, "/") {
		if name == "" || name == "." || name == ".." {
			return NewOutsideRootError(path)
		}
	}
	return nil
}

// CheckSourcePath is CheckPath for a Source whose ResolveRoot returned fileName.
func CheckSourcePath(path, fileName string) error {
	switch fileName {
	case "":
		return CheckPath(path)
	case path:
		return nil
	}
	return NewOutsideRootError(path)
}

// NewOutsideRootError returns the error for a path outside a source or store.
func NewOutsideRootError(path string) error {
	return fmt.Errorf("%q is not below the configured location: %w", path, fs.ErrPermission)
}

// IgnoreExisting returns nil if err matches fs.ErrExist, and otherwise err.
func IgnoreExisting(err error) error {
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}
