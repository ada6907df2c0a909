package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	meta "github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"
)

var errPageSize = errors.New("page size does not match the page header")

// getZstdDecoder returns a shared decoder that never writes beyond the capacity of its
// destination.
var getZstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true))
})

// decompressor calls the codecs' own libraries: parquet-go's wrappers grow
// their output without limit.
type decompressor struct {
	input  bytes.Reader
	gzip   gzip.Reader
	brotli *brotli.Reader
}

// decompress fills dst, which has batch.Padding, with exactly the content of src.
func (d *decompressor) decompress(codec meta.CompressionCodec, dst, src []byte) (err error) {
	var out []byte
	switch codec {
	case meta.Snappy:
		if declared, _ := s2.DecodedLen(src); declared != len(dst) {
			return errPageSize
		}
		out, err = s2.Decode(dst, src)
	case meta.Zstd:
		var decoder *zstd.Decoder
		if decoder, err = getZstdDecoder(); err == nil {
			out, err = decoder.DecodeAll(src, dst[:0])
		}
	case meta.Lz4, meta.Lz4Raw:
		// Writers use the Lz4 codec both with and without Hadoop framing.
		if codec == meta.Lz4 && decodeHadoopLZ4(dst, src) {
			return nil
		}
		var n int
		n, err = lz4.UncompressBlock(src, dst)
		out = dst[:n]
	default:
		d.input.Reset(src)
		return d.decompressReader(codec, dst, &d.input)
	}
	if err == nil && len(out) != len(dst) {
		return errPageSize
	}
	return err
}

// decompressReader is decompress for the codecs that have only a streaming decoder.
func (d *decompressor) decompressReader(codec meta.CompressionCodec, dst []byte, src io.Reader) error {
	switch codec {
	case meta.Gzip:
		if err := d.gzip.Reset(src); err != nil {
			return err
		}
		return readExactly(dst, &d.gzip)
	case meta.Brotli:
		if d.brotli == nil {
			d.brotli = brotli.NewReader(nil)
		}
		if err := d.brotli.Reset(src); err != nil {
			return err
		}
		return readExactly(dst, d.brotli)
	default:
		return unsupportedError(fmt.Sprintf("compression %s is not supported: write the file with Snappy, zstd, gzip, Brotli or LZ4", codec))
	}
}

// readExactly reads stream to EOF, which verifies its checksum, into dst, which has batch.Padding.
// It returns errPageSize unless the stream has len(dst) bytes.
func readExactly(dst []byte, stream io.Reader) error {
	for filled := 0; filled <= len(dst); {
		n, err := stream.Read(dst[filled : len(dst)+1])
		filled += n
		switch {
		case errors.Is(err, io.EOF) && filled == len(dst):
			return nil
		case errors.Is(err, io.EOF):
			return errPageSize
		case err != nil:
			return err
		}
	}
	return errPageSize
}

func decodeHadoopLZ4(dst, src []byte) bool {
	for len(src) >= 8 {
		size, packed := int(binary.BigEndian.Uint32(src)), int(binary.BigEndian.Uint32(src[4:]))
		if src = src[8:]; size > len(dst) || packed > len(src) {
			return false
		}
		if n, err := lz4.UncompressBlock(src[:packed], dst[:size]); err != nil || n != size {
			return false
		}
		dst, src = dst[size:], src[packed:]
	}
	return len(dst) == 0 && len(src) == 0
}
