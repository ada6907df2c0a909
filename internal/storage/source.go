// Package storage defines Source, which supplies input files, and Store, which holds a table. The
// backends are in local, http and s3, and registry selects one by URL scheme.
package storage

import (
	"context"
	"errors"
	"io"
	"time"
)

// UnknownSize is the Size of a file whose server reports no length.
const UnknownSize = -1

// ErrChanged means that a file is no longer the version that was listed.
var ErrChanged = errors.New("the file changed while it was being read")

// Object is one version of a file.
type Object struct {
	Path     string // relative to the root, with forward slashes, not escaped
	Size     int64
	Modified time.Time // zero if unknown
	ETag     string
	// Inode identifies a local file across renames, and is 0 if it is unknown. It is
	// positive if it includes the file's birth time, so that no later file can have it.
	Inode int64
	// Changed is when a local file's content or metadata last changed, in nanoseconds
	// since 1970, or 0. Unlike Modified, no program can set it.
	Changed int64
	// Growing has Open accept a file that has been appended to since this version, and
	// return its first Size bytes.
	Growing bool
	// SequentialOnly is true if the file can be read only from offset 0.
	SequentialOnly bool

	// LinkTo is the target of a symbolic link, relative to the same root.
	LinkTo string
	// Table is the table that the file belongs to, or nil. Only Source.List sets it, and
	// only a local source reports a table whose root is an ancestor of the source.
	Table *Table
	// SkipReason is the reason that the entry must not be read, or empty.
	SkipReason string
	// Err is the error from the stat of a file, or from the listing of a directory.
	Err error
}

// Source is a read-only directory, or a single file in one. It is safe for concurrent use. Its
// errors contain no credentials, and match fs.ErrNotExist for a missing file. It rejects paths
// outside the directory.
type Source interface {
	Capabilities() Capabilities
	// ResolveRoot returns the directory's canonical location, without credentials or trailing
	// slash, and with a digest in place of a URL's query. fileName is empty unless the source
	// is a single file.
	ResolveRoot(ctx context.Context) (location, fileName string, err error)
	// List calls visit, serially and in any order, for each file at any depth. It first calls keep
	// for each file and directory, and skips those that keep rejects.
	List(ctx context.Context, keep func(path string, isDir bool) bool, visit func(Object) error) error
	Stat(ctx context.Context, path string) (Object, error)
	// FindTable returns the table whose root is directory, or nil. If directory is "." or a
	// symbolic link, it also checks the ancestors that are accessible. The source must be a directory.
	FindTable(ctx context.Context, directory string) (*Table, error)
	// Open opens version. If the source can detect a change, Open or a read fails with ErrChanged
	// instead of returning bytes of another version.
	Open(ctx context.Context, version Object) (File, error)
}

// File is an open source file. Reads at consecutive offsets are cheapest. It
// is not safe for concurrent use.
type File interface {
	io.ReaderAt
	// Close returns ErrChanged if the bytes read may be of several versions.
	io.Closer
}

// Cleaner is implemented by a Source whose files can be deleted or archived. Each method is
// durable when it returns nil, and is safe to repeat after a crash at any step.
type Cleaner interface {
	// Delete removes version. It fails with ErrChanged, and leaves the file, if that is
	// another version, and with fs.ErrNotExist if there is none.
	Delete(ctx context.Context, version Object) error
	// Archive moves version to path in archive, which is a directory of the same kind of
	// store and need not exist. It returns the archived file, or errors as Delete does. If
	// path has a file with the same bytes it only deletes version, and if it has another
	// file it fails with fs.ErrExist.
	Archive(ctx context.Context, version Object, archive Source, path string) (Object, error)
}
