package format

import (
	"fmt"
	"io"
	"os"

	"github.com/millrace-io/millrace/internal/format/tempfile"
)

const maxSpoolBytes = 4 << 30

// withSpool copies content to a temporary file, for formats that need random access. It does not
// call use for empty content.
func withSpool(content io.Reader, use func(*io.SectionReader) (Extent, error)) (extent Extent, err error) {
	err = tempfile.With(func(spool *os.File) error {
		size, err := io.Copy(spool, io.LimitReader(content, maxSpoolBytes+1))
		switch {
		case err != nil || size == 0:
			return err
		case size > maxSpoolBytes:
			return fmt.Errorf("the file needs a temporary copy over the limit of %d GiB: unpack or download it first", maxSpoolBytes>>30)
		}
		extent, err = use(io.NewSectionReader(spool, 0, size))
		return err
	})
	return extent, err
}
