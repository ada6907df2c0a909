package parquet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	meta "github.com/parquet-go/parquet-go/format"

	"github.com/millrace-io/millrace/internal/format"
)

const (
	// tailBytes is the size of the first read, which usually covers the whole footer.
	tailBytes    = 64 << 10
	trailerBytes = 4 + len(magic)
)

func newCorruptionError(reason string, args ...any) error {
	return fmt.Errorf("corrupt Parquet file: "+reason, args...)
}

// readAt fills dst. It returns I/O errors of file unchanged.
func readAt(file io.ReaderAt, dst []byte, offset int64) error {
	n, err := file.ReadAt(dst, offset)
	switch {
	case n == len(dst):
		return nil
	case errors.Is(err, io.EOF):
		return io.ErrUnexpectedEOF
	default:
		return err
	}
}

// footer is a file's metadata. Row groups are decoded one at a time, because a decoded row group
// is ten times its encoded size.
type footer struct {
	schemaElements []meta.SchemaElement
	keyValues      []meta.KeyValue
	encodedGroups  [][]byte
	tail           []byte // the last bytes of the file
	size           int64  // of the file
	isMillrace     bool   // written by Output

	reader thriftReader
	group  rowGroup
}

func readFooter(file *io.SectionReader, maxBytes int) (*footer, error) {
	f := &footer{size: file.Size(), tail: make([]byte, min(file.Size(), tailBytes))}
	if err := readAt(file, f.tail, f.size-int64(len(f.tail))); err != nil {
		return nil, err
	}
	ending := string(f.tail[max(len(f.tail)-len(magic), 0):])
	if ending == "PARE" {
		return nil, errors.New("the Parquet file is encrypted: decrypt it first")
	}
	if ending != magic || len(f.tail) < len(magic)+trailerBytes {
		return nil, errors.New("not a Parquet file, or a truncated one: it does not end in PAR1")
	}
	length := int64(binary.LittleEndian.Uint32(f.tail[len(f.tail)-trailerBytes:])) + int64(trailerBytes)
	if length > f.size-int64(len(magic)) {
		return nil, newCorruptionError("footer length %d exceeds the file size %d", length, f.size)
	}
	if length > int64(maxBytes) {
		return nil, fmt.Errorf("the Parquet footer is over the limit of %d MiB: write the file with fewer row groups", maxBytes>>20)
	}
	if missing := length - int64(len(f.tail)); missing > 0 {
		f.tail = append(make([]byte, missing, length), f.tail...)
		if err := readAt(file, f.tail[:missing], f.size-length); err != nil {
			return nil, err
		}
	}
	if err := f.parse(f.tail[int64(len(f.tail))-length : len(f.tail)-trailerBytes]); err != nil {
		return nil, newCorruptionError("footer: %s", err.Error())
	}
	return f, nil
}

func (f *footer) parse(encoded []byte) error {
	var file struct {
		Schema    thrift.Slice[meta.SchemaElement] `thrift:"2,required"`
		RowGroups thrift.Slice[encodedStruct]      `thrift:"4,required"`
		KeyValues thrift.Slice[meta.KeyValue]      `thrift:"5,optional"`
		CreatedBy string                           `thrift:"6,optional"`
	}
	if _, err := f.reader.decode(encoded, &file, listLimits{topLevel: maxListItems, total: math.MaxInt}); err != nil {
		return err
	}
	if len(file.Schema) == 0 {
		return errors.New("no schema")
	}
	f.schemaElements, f.keyValues, f.isMillrace = file.Schema, file.KeyValues, file.CreatedBy == createdBy
	for _, group := range file.RowGroups {
		f.encodedGroups = append(f.encodedGroups, group.Encoded)
	}
	return nil
}

// decodeRowGroup decodes the row group at index, and checks its column count and that its chunks
// are within the file. The result is valid until the next call.
func (f *footer) decodeRowGroup(index, columns int) (*rowGroup, error) {
	clear(f.group.Columns)
	f.group = rowGroup{Columns: f.group.Columns[:0]}
	if _, err := f.reader.decode(f.encodedGroups[index], &f.group, listLimits{topLevel: max(columns, format.MaxColumns), total: maxRowGroupListItems}); err != nil {
		return nil, newCorruptionError("row group %d: %s", index+1, err.Error())
	}
	if len(f.group.Columns) != columns || f.group.NumRows < 0 {
		return nil, newCorruptionError("row group %d has %d columns and %d rows, expected %d columns", index+1, len(f.group.Columns), f.group.NumRows, columns)
	}
	for i := range f.group.Columns {
		column := &f.group.Columns[i]
		switch start, size := column.MetaData.getStartOffset(), column.MetaData.TotalCompressedSize; {
		case column.CryptoMetadata.Value != nil:
			return nil, errors.New("the Parquet file has encrypted columns: decrypt it first")
		case column.FilePath != "":
			return nil, errors.New("the Parquet file contains only metadata of other files: ingest those instead")
		case start < 0 || size < 0 || start > f.size || size > f.size-start:
			return nil, newCorruptionError("row group %d has a chunk of %d bytes at offset %d, outside the file", index+1, size, start)
		}
	}
	return &f.group, nil
}
