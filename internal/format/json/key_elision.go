package json

import (
	"bytes"
	"io"
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
)

// A key-elided file starts with the list of its key prefixes (the keys with their punctuation),
// and has a marker in place of each prefix in a record. Valid JSON contains neither marker byte.
const (
	keyMarker  = '\x01' // also terminates each prefix in the list
	listMarker = '\x02' // before and after the list
)

// expandedBlockSize is the size of writes. Whole pages are cheapest for the kernel.
const expandedBlockSize = 256 << 10

func encodePrefixList(prefixes []string) []byte {
	list := []byte{listMarker}
	for _, prefix := range prefixes {
		list = append(append(list, prefix...), keyMarker)
	}
	return append(list, listMarker)
}

// keyExpander restores the keys in a concatenation of key-elided files. Writes may split the input
// at any byte.
type keyExpander struct {
	dst      io.Writer
	inList   bool
	list     []byte
	prefixes [][]byte // each is followed by batch.Padding
	next     int      // index of the prefix for the next marker
	out      []byte
}

func newKeyExpander(dst io.Writer) io.WriteCloser {
	return &keyExpander{dst: dst, out: make([]byte, 0, expandedBlockSize+expandedBlockSize/8)}
}

func (r *keyExpander) Write(data []byte) (int, error) {
	for rest, found := data, true; found; {
		var text []byte
		text, rest, found = bytes.Cut(rest, []byte{listMarker})
		if r.inList {
			r.list = append(r.list, text...)
		} else if err := r.expand(text); err != nil {
			return 0, err
		}
		if found {
			r.handleListMarker()
		}
	}
	return len(data), nil
}

func (r *keyExpander) handleListMarker() {
	if r.inList = !r.inList; r.inList {
		r.list = r.list[:0]
		return
	}
	r.list = slices.Grow(r.list, batch.Padding)
	r.prefixes = r.prefixes[:0]
	r.next = 0
	for rest := r.list; ; {
		end := bytes.IndexByte(rest, keyMarker)
		if end < 0 {
			return
		}
		r.prefixes = append(r.prefixes, rest[:end])
		rest = rest[end+1:]
	}
}

// expand copies markers that have no prefix list unchanged. The caller detects that from the
// output size.
func (r *keyExpander) expand(text []byte) error {
	for len(text) > 0 {
		if len(r.prefixes) == 0 {
			r.out, text = append(r.out, text...), nil
		} else {
			text = r.expandBlock(text)
		}
		if whole := len(r.out) / expandedBlockSize * expandedBlockSize; whole > 0 {
			if _, err := r.dst.Write(r.out[:whole]); err != nil {
				return err
			}
			r.out = append(r.out[:0], r.out[whole:]...)
		}
	}
	return nil
}

// expandBlock expands until text ends or a block is full.
func (r *keyExpander) expandBlock(text []byte) (rest []byte) {
	if hasKernels {
		written, read, next := expandKeysAVX2(r.out[len(r.out):expandedBlockSize], text, r.prefixes, r.next)
		r.out = r.out[:len(r.out)+written]
		text = text[read:]
		r.next = next
	}
	out, next := r.out, r.next
	for len(out) < expandedBlockSize {
		marker := bytes.IndexByte(text, keyMarker)
		if marker < 0 {
			out, text = append(out, text...), nil
			break
		}
		out = append(append(out, text[:marker]...), r.prefixes[next]...)
		text = text[marker+1:]
		if next++; next == len(r.prefixes) {
			next = 0
		}
	}
	r.out, r.next = out, next
	return text
}

// Close flushes the buffered output. It does not close dst.
func (r *keyExpander) Close() error {
	_, err := r.dst.Write(r.out)
	r.out = nil
	return err
}
