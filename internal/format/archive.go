package format

import "io"

// Compression is a stream compression that can wrap any input format.
type Compression struct {
	Extensions      []string // in lower case, with the dot
	NewDecompressor func() Decompressor
}

// Decompressor decompresses streams sequentially and reuses its buffers between them. It is not
// safe for concurrent use.
type Decompressor interface {
	// Open returns the content of src, which is valid until the next call. A truncated stream is
	// an error other than io.EOF or io.ErrUnexpectedEOF. An empty src has empty content.
	Open(src io.Reader) (io.Reader, error)
	// Release drops the buffers that grew for the last stream, which must no longer be read.
	Release()
}

// Archive is a container of files.
type Archive struct {
	Extensions []string // in lower case, with the dot
	// List returns the regular files in data, in stored order.
	List func(data *io.SectionReader) ([]ArchiveMember, error)
}

// ArchiveMember is a file in an Archive.
type ArchiveMember interface {
	// Name returns the member's path in the archive, as valid UTF-8.
	Name() string
	// StoredSize returns the member's compressed size.
	StoredSize() int64
	// Open returns the member's content, with errors as for Decompressor.Open.
	Open() (io.ReadCloser, error)
}
