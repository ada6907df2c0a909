package parquet

import (
	"github.com/parquet-go/parquet-go/encoding/thrift"
	meta "github.com/parquet-go/parquet-go/format"
)

// These are the fields of meta.RowGroup that this package uses. The full struct is several times
// larger, and rejects a chunk metadata key without a value, which the specification allows.
type (
	rowGroup struct {
		Columns thrift.Slice[columnChunk] `thrift:"1,required"`
		NumRows int64                     `thrift:"3,required"`
	}

	columnChunk struct {
		FilePath       string                    `thrift:"1,optional"`
		FileOffset     int64                     `thrift:"2,optional,writezero"`
		MetaData       chunkMetadata             `thrift:"3,optional"`
		CryptoMetadata meta.ColumnCryptoMetaData `thrift:"8,optional"`
	}

	chunkMetadata struct {
		Type                  meta.Type                   `thrift:"1,required"`
		Encoding              thrift.Slice[meta.Encoding] `thrift:"2,required"`
		PathInSchema          thrift.Slice[string]        `thrift:"3,required"`
		Codec                 meta.CompressionCodec       `thrift:"4,required"`
		NumValues             int64                       `thrift:"5,required"`
		TotalUncompressedSize int64                       `thrift:"6,required"`
		TotalCompressedSize   int64                       `thrift:"7,required"`
		DataPageOffset        int64                       `thrift:"9,required"`
		DictionaryPageOffset  int64                       `thrift:"11,optional"`
		Statistics            meta.Statistics             `thrift:"12,optional,writezero"`
	}
)

// getStartOffset returns the offset of the chunk's first page. Some writers use offset 0 for an
// absent page.
func (c *chunkMetadata) getStartOffset() int64 {
	if offset := c.DictionaryPageOffset; offset > 0 && (offset < c.DataPageOffset || c.DataPageOffset == 0) {
		return offset
	}
	return c.DataPageOffset
}
