package table

import (
	"context"
	"io"
	"sync"

	"github.com/millrace-io/millrace/internal/storage"
)

// lazyOpener presents any number of inputs as readers, and keeps only the one
// that was read last open. A commit thus needs a constant number of file descriptors.
type lazyOpener struct {
	mu      sync.Mutex
	current *lazyReader
	blob    *storage.Blob
}

type lazyReader struct {
	opener *lazyOpener
	open   func() (*storage.Blob, error)
}

func (o *lazyOpener) newReader(ctx context.Context, in *partInput) *io.SectionReader {
	verified := false
	return io.NewSectionReader(&lazyReader{o, func() (*storage.Blob, error) {
		if verified {
			return in.open(ctx)
		}
		blob, err := in.openVerified(ctx)
		verified = err == nil
		return blob, err
	}}, 0, in.size)
}

func (r *lazyReader) ReadAt(buffer []byte, offset int64) (int, error) {
	o := r.opener
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.current != r {
		o.close()
		blob, err := r.open()
		if err != nil {
			return 0, err
		}
		o.current, o.blob = r, blob
	}
	return o.blob.ReadAt(buffer, offset)
}

func (o *lazyOpener) close() {
	if o.current != nil {
		_ = o.blob.Close() // It was only read.
		o.current = nil
	}
}
