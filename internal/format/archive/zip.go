package archive

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/klauspost/compress/zip"

	"github.com/millrace-io/millrace/internal/filename"
	"github.com/millrace-io/millrace/internal/format"
)

const zipEncryptedFlag = 1

// Zip reads zip archives whose members are stored or deflated.
var Zip = format.Archive{Extensions: filename.Zip, List: listZip}

func listZip(data *io.SectionReader) ([]format.ArchiveMember, error) {
	reader, err := zip.NewReader(data, data.Size())
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // member names are never used as paths
		return nil, fmt.Errorf("the file is truncated, or is not a zip archive: %w", err)
	}
	members := make([]format.ArchiveMember, 0, len(reader.File))
	for _, file := range reader.File {
		if !file.FileInfo().IsDir() {
			members = append(members, zipMember{file})
		}
	}
	return members, nil
}

type zipMember struct{ file *zip.File }

// Name implements format.ArchiveMember.
func (m zipMember) Name() string { return strings.ToValidUTF8(m.file.Name, "?") }

// StoredSize implements format.ArchiveMember.
func (m zipMember) StoredSize() int64 { return int64(m.file.CompressedSize64) }

// Open implements format.ArchiveMember.
func (m zipMember) Open() (io.ReadCloser, error) {
	if m.file.Flags&zipEncryptedFlag != 0 {
		return nil, errors.New("the member is protected by a password: unpack the archive first")
	}
	content, err := m.file.Open()
	if errors.Is(err, zip.ErrAlgorithm) {
		return nil, fmt.Errorf("zip method %d is not supported, only Deflate and Store: unpack the archive first", m.file.Method)
	} else if err != nil {
		return nil, wrapCodecError("zip", err)
	}
	return struct {
		io.Reader
		io.Closer
	}{&errorWrappingReader{content, "zip"}, content}, nil
}
