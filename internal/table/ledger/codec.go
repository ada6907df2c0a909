package ledger

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"runtime"
	"slices"
	"sync"

	"github.com/segmentio/encoding/json"
	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"
)

// FormatVersion is the version of the documents that this release writes.
const FormatVersion = 2

const (
	trailerFormat = "{\"xxh3\":\"%016x\"}\n"
	// minLineLength bounds the line counts that a corrupt header can claim.
	minLineLength = 16
	// Allocating files and strings in slabs removes most of the GC's work.
	filesPerSlab = 1024
	slabBytes    = 32 << 10
)

var errNewerVersion = errors.New("written by a newer Millrace: upgrade this one")

// document is an entry or a checkpoint. It is stored as a header line, a line
// for each part, a line for each file, and a trailer with a checksum.
type document struct {
	header
	parts []*Part
	files []*File
	// inherited has the files whose Detail is incomplete.
	inherited map[*File]inheritance
	size      int64
}

type header struct {
	Version int `json:"millrace_ledger"`
	// RequiredFeatures names the extensions that a reader must implement. A later
	// release sets one instead of raising Version, so only tables that use it need it.
	RequiredFeatures []string `json:"required_features,omitempty"`
	Parts            int      `json:"parts"`
	Files            int      `json:"files"`
	FileFields       []string `json:"file_fields,omitempty"`
	// An entry has Entry; a checkpoint has Metadata and Summary.
	Entry    *Entry         `json:"entry,omitempty"`
	Metadata *TableMetadata `json:"metadata,omitempty"`
	Summary  *Summary       `json:"summary,omitempty"`
}

// encode writes a document. preceding has the records that files replace, or is nil.
func encode(dst io.Writer, documentHeader header, parts []*Part, files iter.Seq[*File], preceding map[string]*File) error {
	hash := xxh3.New()
	buffered := bufio.NewWriterSize(io.MultiWriter(dst, hash), 64<<10)
	encoder := json.NewEncoder(buffered)
	documentHeader.Version = FormatVersion
	if documentHeader.Files > 0 {
		documentHeader.FileFields = fileFieldNames
	}
	if err := encoder.Encode(&documentHeader); err != nil {
		return err
	}
	for _, part := range parts {
		if err := encoder.Encode(part); err != nil {
			return err
		}
	}
	for file := range files {
		var replaced *File
		if file.Detail != nil {
			replaced = preceding[file.Path]
		}
		line, err := appendFileLine(buffered.AvailableBuffer(), file, replaced)
		if err != nil {
			return err
		}
		_, _ = buffered.Write(line) // Flush returns the error.
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	_, err := fmt.Fprintf(dst, trailerFormat, hash.Sum64())
	return err
}

// contentError is an error in a document's content, as opposed to an I/O error.
type contentError struct{ error }

type decoder struct {
	input    *bufio.Reader
	hash     *xxh3.Hasher
	longLine []byte
	doc      document

	inheritedMutex sync.Mutex
}

func decode(src *io.SectionReader) (*document, error) {
	d := decoder{input: bufio.NewReaderSize(src, int(min(src.Size()+1, 256<<10))), hash: xxh3.New()}
	d.doc.size = src.Size()
	for _, readSection := range []func() error{d.readHeader, d.readParts, d.readFiles, d.readTrailer} {
		if err := readSection(); err != nil {
			return nil, err
		}
	}
	return &d.doc, nil
}

func (d *decoder) readHeader() error {
	line, err := d.readLine()
	if err != nil {
		return err
	}
	documentHeader := &d.doc.header
	if bytes.HasPrefix(line, []byte(v1HeaderPrefix)) {
		err = decodeV1Header(line, documentHeader)
	} else {
		err = json.Unmarshal(line, documentHeader)
	}
	maxLines := int(d.doc.size / minLineLength)
	switch {
	case documentHeader.Version > FormatVersion: // Checked first: a newer header may not fit this struct.
		return errNewerVersion
	case err != nil:
		return contentError{err}
	case len(documentHeader.RequiredFeatures) > 0:
		return fmt.Errorf("feature %q: %w", documentHeader.RequiredFeatures[0], errNewerVersion)
	case documentHeader.Version < 1 || min(documentHeader.Parts, documentHeader.Files) < 0 || max(documentHeader.Parts, documentHeader.Files) > maxLines:
		return contentError{errors.New("the first line is not a ledger header")}
	}
	return nil
}

func (d *decoder) readParts() error {
	d.doc.parts = make([]*Part, d.doc.Parts)
	for i := range d.doc.parts {
		line, err := d.readLine()
		if err != nil {
			return err
		}
		part := new(Part)
		if d.doc.Version == 1 {
			err = decodeV1Part(line, part)
		} else {
			err = json.Unmarshal(line, part)
		}
		if err != nil {
			return contentError{err}
		}
		part.RowRanges = slices.Clone(part.RowRanges) // Frees the decoder's spare capacity.
		d.doc.parts[i] = part
	}
	return nil
}

// readFiles parses one slab of files on each core, while it reads the next.
func (d *decoder) readFiles() (err error) {
	d.doc.files = make([]*File, d.doc.Files)
	d.doc.inherited = map[*File]inheritance{}
	idle := make(chan *fileLineParser, min(runtime.GOMAXPROCS(0), d.doc.Files/filesPerSlab)+1)
	for range cap(idle) {
		idle <- newFileLineParser(&d.doc.header)
	}
	var parsing errgroup.Group
	for files := range slices.Chunk(d.doc.files, filesPerSlab) {
		parser := <-idle
		parser.lines = parser.lines[:0]
		for range files {
			line, err := d.readLine()
			if err != nil {
				return cmp.Or(parsing.Wait(), err)
			}
			parser.lines = append(parser.lines, line...)
		}
		parsing.Go(func() error {
			defer func() { idle <- parser }()
			return d.parseFiles(parser, files)
		})
	}
	return parsing.Wait()
}

func (d *decoder) parseFiles(parser *fileLineParser, files []*File) error {
	slab, i := make([]File, len(files)), 0
	for line := range bytes.Lines(parser.lines) {
		files[i] = &slab[i]
		inherited, valid := parser.parse(line, files[i])
		if !valid {
			return contentError{fmt.Errorf("%.80q is not a file record", line)}
		}
		if inherited != (inheritance{}) {
			d.inheritedMutex.Lock()
			d.doc.inherited[files[i]] = inherited
			d.inheritedMutex.Unlock()
		}
		i++
	}
	return nil
}

func (d *decoder) readTrailer() error {
	trailer, err := io.ReadAll(io.LimitReader(d.input, 64))
	if err == nil && !bytes.Equal(trailer, fmt.Appendf(nil, trailerFormat, d.hash.Sum64())) {
		return contentError{errors.New("checksum mismatch")}
	}
	return err
}

func (d *decoder) readLine() ([]byte, error) {
	line, err := d.input.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		d.longLine = append(d.longLine[:0], line...)
		line, err = d.input.ReadBytes('\n')
		d.longLine = append(d.longLine, line...)
		line = d.longLine
	}
	if errors.Is(err, io.EOF) {
		return nil, contentError{errors.New("the file is truncated")}
	}
	_, _ = d.hash.Write(line)
	return line, err
}
