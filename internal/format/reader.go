package format

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/millrace-io/millrace/internal/config"
)

// Reader unpacks files, transcodes text to UTF-8 and dispatches each file to its decoder. It
// reuses decoders and buffers between files, and is not safe for concurrent use.
type Reader struct {
	// OnUnpack, if set, wraps the content of a compressed file, or of each archive member that is read.
	OnUnpack func(content io.Reader) io.Reader
	// Growing is File.Growing.
	Growing bool

	inputs        Inputs
	decoders      map[*Input]Decoder
	decompressors map[*Compression]Decompressor
	source        bufferedReaderAt
	readAhead     readAheadReader
	text          *bufio.Reader
}

// NewReader returns a Reader for these inputs.
func (in Inputs) NewReader() *Reader {
	return &Reader{
		inputs:        in,
		decoders:      map[*Input]Decoder{},
		decompressors: map[*Compression]Decompressor{},
		text:          bufio.NewReader(nil),
	}
}

// IsIndexed reports whether the file is an archive or has a format whose Input is Indexed.
func (r *Reader) IsIndexed(name string, options *config.ReadOptions) bool {
	input := r.newRequest(name, options, nil).input
	return r.inputs.findArchive(name) != nil || input != nil && input.Indexed
}

// decodeRequest describes a file or an archive member to decode.
type decodeRequest struct {
	name        string // without the suffixes of compression and rotation
	compression *Compression
	input       *Input // nil if unknown
	options     *config.ReadOptions
	emit        Emit
}

func (r *Reader) newRequest(name string, options *config.ReadOptions, emit Emit) decodeRequest {
	inner, compression := r.inputs.splitCompression(name)
	return decodeRequest{inner, compression, r.inputs.findFormat(inner, options), options, emit}
}

// Read passes the records in byteRange to emit. size is negative if it is unknown. Offsets in
// byteRange and in the Extent count stored bytes. A file that must be decompressed or transcoded
// can only be read whole, and cannot be resumed.
//
// Errors of data and of emit are returned unchanged. data is read one call at a
// time, but possibly on another goroutine while emit runs. If emit is nil, a packed
// file is only read through OnUnpack.
func (r *Reader) Read(name string, data io.ReaderAt, size int64, options *config.ReadOptions, byteRange Range, emit Emit) (Extent, error) {
	r.source.reset(data, size)
	defer r.source.reset(nil, 0)
	extent, err := r.read(name, options, byteRange, emit)
	if r.source.err != nil {
		err = r.source.err
	}
	return extent, err
}

func (r *Reader) read(name string, options *config.ReadOptions, byteRange Range, emit Emit) (Extent, error) {
	file := r.newRequest(name, options, emit)
	switch archive := r.inputs.findArchive(name); {
	case archive != nil:
		return r.readUnsplit(byteRange, func() (Extent, error) { return r.readArchive(archive, options, emit) })
	case file.input == nil:
		return Extent{}, fmt.Errorf("the file extension matches no known format: give --input-format one of %s", r.inputs.listFormatNames())
	case file.compression == nil && r.source.size == 0 && !file.input.Text:
		return Extent{}, nil
	case file.compression == nil && file.input.Text:
		return r.readText(file, byteRange)
	case file.compression == nil && r.source.size >= 0:
		return r.decode(file, r.sectionFrom(0), r.sectionFrom(0), byteRange)
	default:
		return r.readUnsplit(byteRange, func() (Extent, error) { return r.readStream(file, r.sectionFrom(0), r.source.size) })
	}
}

// readUnsplit calls read for content whose offsets differ from those of the stored bytes.
func (r *Reader) readUnsplit(byteRange Range, read func() (Extent, error)) (Extent, error) {
	if byteRange.From != 0 || byteRange.To != 0 {
		return Extent{}, ErrNotSplittable
	}
	extent, err := read()
	return Extent{End: max(r.source.size, 0), Lines: extent.Lines, Notes: extent.Notes}, err
}

func (r *Reader) sectionFrom(from int64) *io.SectionReader {
	if r.source.size < 0 {
		return io.NewSectionReader(&r.source, from, math.MaxInt64-from)
	}
	return io.NewSectionReader(&r.source, from, r.source.size-from)
}

// readText reads uncompressed text, with random access if it is UTF-8.
func (r *Reader) readText(file decodeRequest, byteRange Range) (Extent, error) {
	var head [maxBOMBytes]byte
	n, err := r.source.ReadAt(head[:], 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return Extent{}, err
	}
	charset, bomLength, err := detectEncoding(head[:n], file.options.Encoding)
	if err != nil {
		return Extent{}, err
	}
	if charset != nil {
		return r.readUnsplit(byteRange, func() (Extent, error) { return r.readStream(file, r.sectionFrom(0), r.source.size) })
	}
	bomSize := int64(bomLength)
	var random *io.SectionReader
	if r.source.size >= 0 {
		random = r.sectionFrom(bomSize)
	} else if byteRange.From != 0 || byteRange.To != 0 {
		return Extent{}, ErrNotSplittable
	}
	extent, err := r.decode(file, r.sectionFrom(bomSize), random, shiftRangeByBOM(byteRange, bomSize))
	if byteRange.From > 0 {
		extent.Start += bomSize
	}
	if extent.Resume > 0 {
		extent.Resume += bomSize
	}
	extent.End += bomSize
	return extent, err
}

// shiftRangeByBOM converts a range to offsets after the byte-order mark. The first record stays in
// the first range, even if a split falls inside the mark.
func shiftRangeByBOM(byteRange Range, bomSize int64) Range {
	if byteRange.From > 0 {
		byteRange.Exact = byteRange.Exact && byteRange.From > bomSize
		byteRange.From = max(byteRange.From-bomSize, 1)
	}
	if byteRange.To > 0 {
		byteRange.To = max(byteRange.To-bomSize, 1)
	}
	return byteRange
}

// readStream reads content sequentially. size, which is negative if unknown, determines whether to
// read ahead.
func (r *Reader) readStream(file decodeRequest, content io.Reader, size int64) (extent Extent, err error) {
	if file.compression != nil {
		decompressor := r.decompressors[file.compression]
		if decompressor == nil {
			decompressor = file.compression.NewDecompressor()
			r.decompressors[file.compression] = decompressor
		}
		defer decompressor.Release()
		if content, err = decompressor.Open(content); err != nil {
			return extent, err
		}
	}
	if r.OnUnpack != nil {
		content = r.OnUnpack(content)
	}
	if file.emit == nil {
		_, err = io.Copy(io.Discard, content)
		return extent, err
	}
	if !file.input.Text {
		return withSpool(content, func(spool *io.SectionReader) (Extent, error) {
			return r.decode(file, io.NewSectionReader(spool, 0, spool.Size()), spool, Range{})
		})
	}
	defer r.text.Reset(nil) // it would keep the decompressor's buffers alive
	if content, err = r.openUTF8(content, file.options.Encoding); err != nil {
		return extent, err
	}
	if size < 0 || size >= minReadAheadBytes {
		r.readAhead.start(content)
		defer r.readAhead.stop()
		content = &r.readAhead
	}
	if extent, err = r.decode(file, content, nil, Range{}); err == nil {
		_, err = io.Copy(io.Discard, content) // verifies the trailing checksum
	}
	return extent, err
}

func (r *Reader) openUTF8(content io.Reader, encodingName string) (io.Reader, error) {
	r.text.Reset(content)
	head, err := r.text.Peek(maxBOMBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	charset, bomLength, err := detectEncoding(head, encodingName)
	if err != nil {
		return nil, err
	}
	if _, err := r.text.Discard(bomLength); err != nil {
		return nil, err
	}
	if charset != nil {
		return charset.toUTF8(r.text), nil
	}
	return r.text, nil
}

func (r *Reader) decode(file decodeRequest, stream io.Reader, random *io.SectionReader, byteRange Range) (Extent, error) {
	if byteRange.From != 0 {
		stream = nil
	}
	decoder := r.decoders[file.input]
	if decoder == nil {
		decoder = file.input.NewDecoder()
		r.decoders[file.input] = decoder
	}
	return decoder.Decode(&File{Name: file.name, Options: file.options, Stream: stream, Random: random, Range: byteRange, Growing: r.Growing}, file.emit)
}
