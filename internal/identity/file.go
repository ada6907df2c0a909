// Package identity reads what identifies a source file: its content after
// decompression, and whether that content is still where it was ingested. Parsers
// and the dry run share it; package policy draws the conclusions.
package identity

import (
	"errors"
	"io"
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/contenthash"
	"github.com/millrace-io/millrace/internal/filename"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/pkg/messages"
)

var errHeadFound = errors.New("the first row has been read")

// File computes the messages.Digest of one open file. A comparison must
// come first, and Finish last.
type File struct {
	Name    string
	Size    int64 // or storage.UnknownSize
	Options *config.ReadOptions
	// Stored reads the file, and has been Reset.
	Stored   *contenthash.Reader
	Decoders *format.Reader
	// Head is the file's messages.Content.Head, once that is known.
	Head uint32

	observed bool
	unpacked *unpackedHasher // nil until a packed file has been read
}

// Evaluate makes the comparison that options ask for, and stores it in result. If no rows
// are needed after it, it also stores the digest, unless the ledger has that already.
func (f *File) Evaluate(options *messages.IngestOptions, result *messages.FileResult) (rowsNeeded bool, err error) {
	switch prior := options.Prior; {
	case options.Probe != nil:
		result.Comparison, err = f.Compare(options.Probe.Content)
	case prior != nil:
		result.Comparison, err = f.compareWithPrior(prior)
		if rowsNeeded = !slices.Contains(options.Skip, result.Comparison); result.Comparison == messages.Same && prior.Head != 0 {
			return rowsNeeded, err
		}
	default:
		rowsNeeded = !options.DigestOnly
	}
	if err == nil && !rowsNeeded {
		result.Digest, err = f.Finish()
	}
	return rowsNeeded, err
}

func (f *File) compareWithPrior(prior *messages.Prior) (messages.Comparison, error) {
	if prior.Tail != 0 {
		if err := f.Stored.SkipPrefix(prior.Content, prior.Tail); err != nil {
			return "", err
		}
	}
	comparison, err := f.Compare(prior.Content)
	// Zip, xlsx and Parquet are read through an index at their end, so the records of a
	// longer file need not start with those of its prefix. A text file may have been zipped, however.
	if comparison == messages.Appended && prior.Resume == 0 && f.Decoders.IsIndexed(f.Name, f.Options) {
		comparison = messages.Rewritten
	}
	return comparison, err
}

// Compare returns how the file relates to prior.
func (f *File) Compare(prior messages.Content) (messages.Comparison, error) {
	if prior.Packed || !filename.IsPacked(f.Name) {
		return f.Stored.Compare(prior)
	}
	if err := f.unpack(prior.Size); err != nil {
		return messages.Rewritten, err
	}
	switch size := f.unpacked.content.Size(); {
	case size < prior.Size || f.unpacked.prefixHash != prior.Hash:
		return messages.Rewritten, nil
	case size == prior.Size:
		return messages.Same, nil
	}
	return messages.Appended, nil
}

// unpack hashes a packed file's content without decoding it.
func (f *File) unpack(prefixSize int64) error {
	f.unpacked = &unpackedHasher{prefixSize: prefixSize, isArchive: filename.IsArchive(f.Name)}
	_, err := f.read(f.Size, f.unpacked.tee, nil)
	return err
}

func (f *File) read(size int64, onUnpack func(io.Reader) io.Reader, emit format.Emit) (format.Extent, error) {
	f.Decoders.OnUnpack = onUnpack
	defer func() { f.Decoders.OnUnpack = nil }()
	return f.Decoders.Read(f.Name, f.Stored, size, f.Options, format.Range{}, emit)
}

// DecodePrefix emits the records of prior, which is a prefix of the file.
func (f *File) DecodePrefix(prior messages.Content, emit format.Emit) (err error) {
	if prior.Packed || !filename.IsPacked(f.Name) {
		_, err = f.read(prior.Size, nil, emit)
		return err
	}
	_, err = f.read(f.Size, func(content io.Reader) io.Reader { return io.LimitReader(content, prior.Size) }, emit)
	return err
}

// Observe calls decode, which must read the file through Decoders and Stored, from
// its start or in a range. Finish then needs no second pass.
func (f *File) Observe(emit format.Emit, decode func(format.Emit) (format.Extent, error)) (format.Extent, error) {
	f.observed, f.Head = true, 0
	if filename.IsPacked(f.Name) {
		f.unpacked = &unpackedHasher{isArchive: filename.IsArchive(f.Name), countsRows: true}
		f.Decoders.OnUnpack = f.unpacked.tee
		defer func() { f.Decoders.OnUnpack = nil }()
	}
	return decode(func(rows *batch.Batch) error {
		if rows.Rows > 0 {
			f.setHead(rows)
			f.unpacked.markRows()
		}
		return emit(rows)
	})
}

func (f *File) setHead(rows *batch.Batch) {
	if f.Head == 0 {
		f.Head = contenthash.Sum32(formatFirstRecord(rows))
	}
}

// formatFirstRecord returns the text that Head hashes. Ledgers have the Head of records whose
// durations are counts, while Origin.Raw writes them with their unit.
func formatFirstRecord(rows *batch.Batch) []byte {
	isDuration := func(t schema.Type) bool { return t.Kind == schema.Duration }
	if !slices.ContainsFunc(rows.Fields, func(field schema.Field) bool { return field.Type.Contains(isDuration) }) {
		return []byte(rows.Origin.Raw(0))
	}
	recordType := schema.NewStruct(rows.Fields).MapLeaves(func(leaf schema.Type) schema.Type {
		if isDuration(leaf) {
			return schema.Type{Kind: schema.Int}
		}
		return leaf
	})
	record := batch.Column{Spans: []batch.Span{{Len: 1}}, Children: rows.Columns}
	return record.AppendText(nil, recordType, 0)
}

// Finish reads what has not been read yet, and returns the digest.
func (f *File) Finish() (messages.Digest, error) {
	packed := filename.IsPacked(f.Name)
	if packed && f.unpacked == nil {
		if err := f.unpack(0); err != nil {
			return messages.Digest{}, err
		}
	}
	if f.Head == 0 && !f.observed {
		// A file that cannot be decoded has no head, and is still identified by its hash.
		_, _ = f.read(f.Size, nil, func(rows *batch.Batch) error {
			if rows.Rows == 0 {
				return nil
			}
			f.setHead(rows)
			return errHeadFound
		})
	}
	digest, err := f.Stored.Finish()
	if packed {
		content := &f.unpacked.content
		digest = messages.Digest{
			Content: messages.Content{Size: content.Size(), Hash: content.Sum()},
			Anchors: content.GetAnchors(), PackedHash: new(digest.Content.Hash), Members: f.unpacked.listMembers(),
		}
	}
	digest.Content.Head = f.Head
	digest.Content.Anchor = digest.GetAnchor(digest.Content.Size)
	return digest, errors.Join(err, f.Stored.Err())
}
