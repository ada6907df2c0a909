package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
)

// ErrStagedFileMissing means that a file is neither staged nor published, so its content is lost.
var ErrStagedFileMissing = errors.New("staged file is missing")

// MetadataDir is the directory of an output that contains everything except its parts.
const MetadataDir = "_millrace"

// Store holds one output. Names are relative to it, with forward slashes. It is
// safe for concurrent use. Errors match fs.ErrNotExist and fs.ErrExist.
type Store interface {
	Capabilities() Capabilities
	// Location returns the canonical location, without credentials or trailing slash.
	Location() string
	// LocalStateDir returns a local directory for files that are not part of the table: the
	// embedded broker's data and locks. It may not exist yet.
	LocalStateDir() string

	// List returns the files at any depth below directory, sorted by Path, which is the full name.
	// A missing directory is empty. If directory is "", it lists the whole output except
	// MetadataDir.
	List(ctx context.Context, directory string) ([]Object, error)
	Open(ctx context.Context, name string) (*Blob, error)
	// Put atomically replaces a small file. The write need not survive power loss.
	Put(ctx context.Context, name string, data []byte) error
	// Remove durably deletes files, and ignores missing ones.
	Remove(ctx context.Context, names ...string) error

	// Begin checks that the store can be written safely, and returns the staging directory of epoch.
	Begin(ctx context.Context, epoch int64) (*Staging, error)
	// PutNew durably and atomically stores a closed spool, or fails with fs.ErrExist. After any
	// error the file may exist, so the caller must read it back.
	PutNew(ctx context.Context, name string, content *Spool) error
	// Stage makes closed spools durable, but not visible under names, and returns a handle for
	// each. It takes ownership of the spools.
	Stage(ctx context.Context, names []string, contents []*Spool) ([]Staged, error)
	// Publish durably and atomically makes each staged file visible under its Name.
	// It is idempotent, and any process may call it. If a file is neither staged nor
	// present under its Name, it publishes the others and returns ErrStagedFileMissing.
	Publish(ctx context.Context, files []Staged) error
	// FindMissingStaged returns, in order, the files that are neither staged nor present
	// under their Name. It changes nothing, and is correct during a concurrent Publish.
	FindMissingStaged(ctx context.Context, files []Staged) ([]Staged, error)
	// CleanStaging deletes the staged files of all epochs before epoch. If the store knows staged
	// files only by name, it deletes those for which abandoned returns true.
	CleanStaging(ctx context.Context, epoch int64, abandoned func(name string) bool) error
}

// Staged is a durable file that is not yet visible under Name.
type Staged struct {
	Name   string `json:"name"`
	Handle string `json:"handle"`
}

// NewMissingStagedError wraps ErrStagedFileMissing. It returns nil if missing is empty.
func NewMissingStagedError(location string, missing []Staged) error {
	if len(missing) == 0 {
		return nil
	}
	names := missing[0].Name
	if len(missing) > 1 {
		names += fmt.Sprintf(" and %d more", len(missing)-1)
	}
	return fmt.Errorf("publish %s in %s: %w", names, location, ErrStagedFileMissing)
}

// Blob is an open file of a store. Reads at consecutive offsets are cheapest.
type Blob struct {
	*io.SectionReader
	io.Closer
}

// ReadAll returns the content of a small file.
func ReadAll(ctx context.Context, store Store, name string) ([]byte, error) {
	blob, err := store.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	data := make([]byte, blob.Size())
	_, err = io.ReadFull(blob, data)
	return data, err
}
