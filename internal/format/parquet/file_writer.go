package parquet

import (
	"bytes"
	"encoding/binary"
	"io"
	"reflect"
	"slices"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	meta "github.com/parquet-go/parquet-go/format"

	"github.com/millrace-io/millrace/internal/schema"
)

const (
	magic = "PAR1"
	// Some readers trust statistics only if they can parse this.
	createdBy = "millrace version 1.0.0 (build go)"
)

var compactProtocol thrift.CompactProtocol

// thriftBuffer collects Thrift structures. The zero value is ready to use.
type thriftBuffer struct {
	bytes.Buffer
	encoder *thrift.Encoder
}

func (b *thriftBuffer) add(structure any) error {
	if b.encoder == nil {
		b.encoder = thrift.NewEncoder(compactProtocol.NewWriter(&b.Buffer))
	}
	return b.encoder.Encode(structure)
}

// encodedList is a list of Thrift-encoded structures. Encoded column chunk metadata uses a tenth
// of the memory.
type encodedList struct {
	Count   int
	Encoded []byte
}

func (encodedList) Type() thrift.Type                                   { return thrift.LIST }
func (encodedList) NullFunc() thrift.NullFunc                           { return nil }
func (encodedList) DecodeFunc(thrift.DecodeFuncCache) thrift.DecodeFunc { return nil }

func (encodedList) EncodeFunc(thrift.EncodeFuncCache) thrift.EncodeFunc {
	return func(w thrift.Writer, value reflect.Value, _ thrift.Flags) error {
		list, _ := reflect.TypeAssert[encodedList](value)
		if err := w.WriteList(thrift.List{Size: int32(list.Count), Type: thrift.STRUCT}); err != nil {
			return err
		}
		_, err := w.Writer().Write(list.Encoded)
		return err
	}
}

// groupFooter is meta.RowGroup with its columns encoded.
type groupFooter struct {
	Columns             encodedList `thrift:"1,required"`
	TotalByteSize       int64       `thrift:"2,required"`
	NumRows             int64       `thrift:"3,required"`
	FileOffset          int64       `thrift:"5,required"`
	TotalCompressedSize int64       `thrift:"6,required"`
}

// fileFooter is meta.FileMetaData with its row groups encoded.
type fileFooter struct {
	Version      int32                `thrift:"1,required"`
	Schema       []meta.SchemaElement `thrift:"2,required"`
	NumRows      int64                `thrift:"3,required"`
	RowGroups    encodedList          `thrift:"4,required"`
	KeyValues    []meta.KeyValue      `thrift:"5,optional"`
	CreatedBy    string               `thrift:"6,required"`
	ColumnOrders []meta.ColumnOrder   `thrift:"7,required"`
}

// fileWriter frames column chunks as a file. Callers write each chunk's bytes
// to dst and describe it with addChunk, in the order of the leaves.
type fileWriter struct {
	dst            io.Writer
	schema         *outputSchema
	offset         int64 // of the next chunk
	chunk          columnChunk
	group          groupFooter
	footer         fileFooter
	chunks, groups thriftBuffer
}

func (w *fileWriter) begin(dst io.Writer, fields []schema.Field) error {
	if w.schema == nil || !schema.EqualFields(w.schema.fields, fields) {
		if err := w.setFields(fields); err != nil {
			return err
		}
	}
	w.dst, w.offset = dst, int64(len(magic))
	w.footer.NumRows, w.footer.RowGroups = 0, encodedList{}
	w.groups.Reset()
	w.startGroup()
	_, err := io.WriteString(dst, magic)
	return err
}

func (w *fileWriter) setFields(fields []schema.Field) error {
	output, err := newOutputSchema(fields)
	if err != nil {
		return err
	}
	keyValues, err := output.listKeyValues()
	if err != nil {
		return err
	}
	orders := slices.Repeat([]meta.ColumnOrder{{Value: &meta.TypeDefinedOrder{}}}, len(output.leaves))
	w.schema, w.footer = output, fileFooter{Version: 1, Schema: output.elements, KeyValues: keyValues, CreatedBy: createdBy, ColumnOrders: orders}
	return nil
}

func (w *fileWriter) startGroup() {
	w.group = groupFooter{FileOffset: w.offset}
	w.chunks.Reset()
}

// addChunk records the metadata of the next chunk, which starts with a dictionary page of
// dictionaryBytes, or 0. It sets the chunk's path, type and offsets.
func (w *fileWriter) addChunk(chunk *chunkMetadata, dictionaryBytes int64) error {
	leaf := &w.schema.leaves[w.group.Columns.Count]
	metadata := &w.chunk.MetaData
	*metadata = *chunk
	metadata.Type, metadata.PathInSchema = leaf.physical, leaf.path
	metadata.DataPageOffset, metadata.DictionaryPageOffset = w.offset+dictionaryBytes, 0
	if dictionaryBytes > 0 {
		metadata.DictionaryPageOffset = w.offset
	}
	w.offset += chunk.TotalCompressedSize
	w.group.TotalCompressedSize += chunk.TotalCompressedSize
	w.group.TotalByteSize += chunk.TotalUncompressedSize
	w.group.Columns.Count++
	return w.chunks.add(&w.chunk)
}

func (w *fileWriter) endGroup(rows int64) error {
	w.group.NumRows, w.group.Columns.Encoded = rows, w.chunks.Bytes()
	w.footer.NumRows += rows
	w.footer.RowGroups.Count++
	err := w.groups.add(&w.group)
	w.startGroup()
	return err
}

func (w *fileWriter) end() error {
	w.footer.RowGroups.Encoded = w.groups.Bytes()
	tail := &w.chunks
	if err := tail.add(&w.footer); err != nil {
		return err
	}
	tail.Write(binary.LittleEndian.AppendUint32(tail.AvailableBuffer(), uint32(tail.Len())))
	tail.WriteString(magic)
	_, err := w.dst.Write(tail.Bytes())
	w.dst = nil
	return err
}

func (w *fileWriter) write(buffers ...[]byte) error {
	for _, segment := range buffers {
		if _, err := w.dst.Write(segment); err != nil {
			return err
		}
	}
	return nil
}
