// Package tempfile provides temporary files for decoders.
package tempfile

import (
	"fmt"
	"os"
)

// File is a file in the temporary directory.
type File struct {
	*os.File
	unlinked bool
}

// Create returns an empty file. The caller must call Discard.
func Create() (*File, error) {
	file, err := os.CreateTemp("", "millrace-spool-")
	if err != nil {
		return nil, fmt.Errorf("create temporary file: %w", err)
	}
	// Unlink the file while it is open, if the platform allows, so that a crash cannot leak it.
	return &File{File: file, unlinked: os.Remove(file.Name()) == nil}, nil
}

// Discard closes and removes the file.
func (f *File) Discard() {
	_ = f.Close() // the content is no longer needed
	if !f.unlinked {
		_ = os.Remove(f.Name())
	}
}

// With calls use with an empty file, and then discards the file.
func With(use func(*os.File) error) error {
	file, err := Create()
	if err != nil {
		return err
	}
	defer file.Discard()
	return use(file.File)
}
