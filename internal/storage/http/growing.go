package http

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"

	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/httpclient"
)

// sampleSize is the number of bytes that are compared to distinguish an append from a replacement.
const sampleSize = 4096

// growingFile reads the first version.Size bytes of a file whose validators change with each append.
type growingFile struct {
	*httpclient.File
	reopen func() *httpclient.File
	name   string

	// firstResponse is nil before the first request.
	firstResponse *storage.Object
	// spansVersions is true if the responses may have been of different versions.
	spansVersions bool
	// sample is the start of the first read.
	sample       []byte
	sampleOffset int64
}

func (c *client) openGrowing(ctx context.Context, address *url.URL, version storage.Object) *growingFile {
	f := &growingFile{name: formatRedactedURL(address)}
	f.reopen = func() *httpclient.File {
		return c.Open(ctx, f.name, version, func(ctx context.Context, byteRange httpclient.Range) (httpclient.Response, error) {
			if !version.SequentialOnly && byteRange.End == 0 {
				byteRange.End = version.Size
			}
			response, err := c.fetchFile(ctx, address, version.Path, byteRange)
			if err != nil {
				return httpclient.Response{}, err
			}
			return f.limitResponse(response, version)
		})
	}
	f.File = f.reopen()
	return f
}

// limitResponse returns response as if the file ended at version.Size.
func (f *growingFile) limitResponse(response fileResponse, version storage.Object) (httpclient.Response, error) {
	isShorter := response.Size != storage.UnknownSize && response.Size < version.Size
	// Only the validators distinguish a range of a login page from one of the file.
	if isShorter || (response.Start > 0 && response.hasHTMLType && !isSameVersion(response.version, version)) {
		_ = response.Body.Close()
		return httpclient.Response{}, storage.ErrChanged
	}
	if f.firstResponse == nil {
		f.firstResponse = &response.version
	} else if response.hasWeakETag || !isSameVersion(response.version, *f.firstResponse) {
		f.spansVersions = true
	}
	limited := response.Response
	limited.Size = version.Size
	if limited.End == 0 || limited.End > version.Size {
		limited.End = version.Size
	}
	limited.Body = &limitedBody{response.Body, limited.End - limited.Start}
	return limited, nil
}

// limitedBody ends after remaining bytes, and fails with storage.ErrChanged if the body has fewer.
type limitedBody struct {
	io.ReadCloser
	remaining int64
}

func (b *limitedBody) Read(p []byte) (int, error) {
	if b.remaining <= 0 {
		return 0, io.EOF
	}
	n, err := b.ReadCloser.Read(p[:min(int64(len(p)), b.remaining)])
	b.remaining -= int64(n)
	if b.remaining > 0 && errors.Is(err, io.EOF) {
		err = storage.ErrChanged
	}
	return n, err
}

func (f *growingFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(p, offset)
	if len(f.sample) == 0 {
		f.sample, f.sampleOffset = bytes.Clone(p[:min(n, sampleSize)]), offset
	}
	return n, err
}

// Close reads the sample again if the file may have been replaced between two responses.
func (f *growingFile) Close() error {
	sample := f.sample
	f.sample = nil
	if err := f.File.Close(); err != nil || !f.spansVersions || len(sample) == 0 {
		return err
	}
	current := f.reopen()
	defer current.Close()
	actual := make([]byte, len(sample))
	if _, err := current.ReadAt(actual, f.sampleOffset); err != nil {
		return err
	}
	if !bytes.Equal(actual, sample) {
		return fmt.Errorf("read %s: %w", f.name, storage.ErrChanged)
	}
	return nil
}
