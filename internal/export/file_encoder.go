package export

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"io"
	"runtime"
	"sync"

	"github.com/klauspost/pgzip"

	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
)

const (
	maxEncoders    = 8
	bufferBytes    = 64 << 10
	gzipBlockBytes = 256 << 10
)

// fileEncoder encodes rows as files of one format.
type fileEncoder struct {
	fileFormat
	fields []schema.Field // as written to the file
	// escapesFormulas is true if formula cells are escaped. escapedNameCount is the number
	// of column names that were escaped.
	escapesFormulas  bool
	escapedNameCount int64

	encoder      format.Encoder // for a format that has no framing
	fragmentPool sync.Pool
}

// contentWriter writes a file's content, before gzip compression, to dst, and counts its
// rows and escaped cells in file.
type contentWriter func(dst io.Writer, file *File) error

func newFileEncoder(outputFormat fileFormat, fields []schema.Field, escapeCSV bool) *fileEncoder {
	e := &fileEncoder{fileFormat: outputFormat, fields: fields, escapesFormulas: escapeCSV && outputFormat.isCSV()}
	if e.escapesFormulas {
		e.fields, e.escapedNameCount = escapeFieldNames(fields)
	}
	e.encoder = outputFormat.NewEncoder(format.EncoderOptions{Compression: outputFormat.compression})
	e.fragmentPool.New = func() any { return &fragment{encoder: outputFormat.NewEncoder(format.EncoderOptions{})} }
	return e
}

func getEncoderCount() int { return min(runtime.GOMAXPROCS(0)+1, maxEncoders) }

// writeFile writes one file to dst. file.Bytes is the number of bytes written, even after
// an error.
func (e *fileEncoder) writeFile(dst io.Writer, writeContent contentWriter) (file File, err error) {
	counted := &countingWriter{Writer: dst}
	buffer := bufio.NewWriterSize(counted, bufferBytes)
	if e.gzip {
		gzipWriter := pgzip.NewWriter(buffer)
		err = gzipWriter.SetConcurrency(gzipBlockBytes, getEncoderCount())
		if err == nil {
			err = writeContent(gzipWriter, &file)
		}
		// A truncated stream must not get a valid gzip trailer.
		counted.discardOnError(err)
		err = cmp.Or(err, gzipWriter.Close())
	} else {
		err = writeContent(buffer, &file)
	}
	if err == nil {
		err = buffer.Flush()
	}
	file.Bytes = counted.byteCount
	return file, err
}

// countingWriter counts the bytes written. It needs a mutex because pgzip writes from its
// own goroutine.
type countingWriter struct {
	io.Writer
	mutex      sync.Mutex
	byteCount  int64
	discarding bool
}

func (w *countingWriter) Write(p []byte) (int, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.discarding {
		return len(p), nil
	}
	n, err := w.Writer.Write(p)
	w.byteCount += int64(n)
	return n, err
}

// discardOnError discards all further writes if err is not nil.
func (w *countingWriter) discardOnError(err error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.discarding = err != nil
}

// newUnsplitContent returns the content of a single-file export.
func (e *fileEncoder) newUnsplitContent(ctx context.Context, rows *selection) contentWriter {
	if e.canConcatenate(rows) {
		return func(dst io.Writer, file *File) error { return e.concatenateParts(ctx, rows.scan, dst, file) }
	}
	return e.newChunkContent(ctx, rows.readChunks)
}

func (e *fileEncoder) newChunkContent(ctx context.Context, rows chunkSource) contentWriter {
	return func(dst io.Writer, file *File) error {
		file.escapedCount = e.escapedNameCount
		if e.frame != nil {
			return e.encodeParallel(ctx, rows, dst, file)
		}
		if err := e.encoder.Begin(dst, e.fields); err != nil {
			return err
		}
		err := rows(ctx, func(c *chunk) error {
			defer c.release()
			file.Rows += int64(c.Rows)
			return e.encoder.Append(&c.Batch)
		})
		if err != nil {
			return err
		}
		return e.encoder.End()
	}
}

// fragment is one chunk, encoded as a complete file.
type fragment struct {
	encoder                format.Encoder
	data                   bytes.Buffer
	rowCount, escapedCount int64
}

func (e *fileEncoder) encodeFragment(c *chunk) (*fragment, error) {
	defer c.release()
	p := e.fragmentPool.Get().(*fragment)
	p.data.Reset()
	p.rowCount = int64(c.Rows)
	if e.escapesFormulas {
		p.escapedCount = escapeFormulas(c)
	}
	c.Fields = e.fields
	return p, cmp.Or(p.encoder.Begin(&p.data, e.fields), p.encoder.Append(&c.Batch), p.encoder.End())
}

// encodeParallel encodes chunks concurrently, and writes their rows in order with a single
// prefix and suffix.
func (e *fileEncoder) encodeParallel(ctx context.Context, rows chunkSource, dst io.Writer, file *File) error {
	empty, err := e.encodeFragment(newChunk(e.fields))
	if err != nil {
		return err
	}
	prefix, suffix := e.frame.prefix, empty.data.String()
	if e.frame.hasHeader {
		prefix = suffix
	}
	delimiter := prefix
	err = runOrdered(ctx, getEncoderCount(), 1, func(ctx context.Context, start func(producer[*fragment]) error) error {
		return rows(ctx, func(c *chunk) error {
			if c.Rows == 0 {
				c.release()
				return nil
			}
			return start(func(_ context.Context, send func(*fragment) error) error {
				p, err := e.encodeFragment(c)
				if err != nil {
					return err
				}
				return send(p)
			})
		})
	}, func(p *fragment) error {
		defer e.fragmentPool.Put(p)
		if _, err := io.WriteString(dst, delimiter); err != nil {
			return err
		}
		delimiter = e.frame.separator
		suffix = e.frame.suffix
		file.Rows += p.rowCount
		file.escapedCount += p.escapedCount
		_, err := dst.Write(p.data.Bytes()[len(prefix) : p.data.Len()-len(suffix)])
		return err
	})
	if err == nil {
		_, err = io.WriteString(dst, suffix)
	}
	return err
}
