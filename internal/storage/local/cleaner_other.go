//go:build !linux

package local

import (
	"errors"
	"os"
)

func callRenameNoReplace(*os.Root, string, string) error { return errors.ErrUnsupported }

// isOpenForWriting returns false, because only Linux has a query for it.
func isOpenForWriting(string) bool { return false }
