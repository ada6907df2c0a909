package parquet

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/parquet-go/bitpack"
	meta "github.com/parquet-go/parquet-go/format"

	"github.com/millrace-io/millrace/internal/batch"
)

var errInvalidDelta = errors.New("a delta-encoded page is malformed")

// varintReader reads variable-length integers. failed is set after the first invalid one.
type varintReader struct {
	data   []byte
	failed bool
}

func (v *varintReader) readUnsigned() uint64 {
	value, n := binary.Uvarint(v.data)
	v.data, v.failed = v.data[max(n, 0):], v.failed || n <= 0
	return value
}

func (v *varintReader) readSigned() int64 {
	value := v.readUnsigned()
	return int64(value>>1) ^ -int64(value&1)
}

// decodeDeltas decodes exactly count DELTA_BINARY_PACKED integers and returns the rest of data.
// parquet-go's decoder allocates for any count that the data declares.
func decodeDeltas(dst []int64, data []byte, count int) ([]int64, []byte, error) {
	in := varintReader{data: data}
	blockSize, miniblockCount, total, first := in.readUnsigned(), in.readUnsigned(), in.readUnsigned(), in.readSigned()
	if in.failed || total != uint64(count) || miniblockCount == 0 || miniblockCount > blockSize || blockSize > maxDeltaBlockValues || blockSize%(8*miniblockCount) != 0 {
		return nil, nil, errInvalidDelta
	}
	dst, miniblockSize := append(slices.Grow(dst[:0], count), first), int(blockSize/miniblockCount)
	for len(dst) < count {
		minimum := in.readSigned()
		if in.failed || int(miniblockCount) > len(in.data) {
			return nil, nil, errInvalidDelta
		}
		widths := in.data[:miniblockCount]
		for in.data = in.data[miniblockCount:]; len(widths) > 0 && len(dst) < count; widths = widths[1:] {
			width, done, n := uint(widths[0]), len(dst), min(miniblockSize, count-len(dst))
			size := bitpack.ByteCount(width * uint(n))
			if width > 64 || size > len(in.data) {
				return nil, nil, errInvalidDelta
			}
			dst = batch.Resize(dst, done+n)
			if clear(dst[done:]); width > 0 {
				bitpack.Unpack(dst[done:], in.data[:size+bitpack.PaddingInt64], width)
			}
			for i := done; i < len(dst); i++ {
				dst[i] += dst[i-1] + minimum
			}
			in.data = in.data[min(miniblockSize/8*int(width), len(in.data)):]
		}
	}
	return dst[:count], in.data, nil
}

// decodeDeltaLengths decodes count DELTA_LENGTH_BYTE_ARRAY values.
func (d *valueDecoder) decodeDeltaLengths(data []byte, count int) (err error) {
	if d.lengths, data, err = decodeDeltas(d.lengths, data, count); err != nil {
		return err
	}
	d.physical.Data, d.physical.Spans = data, batch.Resize(d.physical.Spans, count)
	offset := 0
	for i, length := range d.lengths {
		size := uint32(length)
		if int(size) > len(data)-offset {
			return errTruncatedPage
		}
		d.physical.Spans[i] = batch.Span{Start: uint32(offset), Len: size}
		offset += int(size)
	}
	return nil
}

// decodeDeltaByteArrays decodes count DELTA_BYTE_ARRAY values, each of which shares a prefix with
// its predecessor.
func (d *valueDecoder) decodeDeltaByteArrays(data []byte, count int) (err error) {
	if d.prefixLengths, data, err = decodeDeltas(d.prefixLengths, data, count); err != nil {
		return err
	}
	if err := d.decodeDeltaLengths(data, count); err != nil {
		return err
	}
	totalSize, previousSize := 0, 0
	for i, prefix := range d.prefixLengths {
		size := int(uint32(prefix)) + int(d.physical.Spans[i].Len)
		if int(uint32(prefix)) > previousSize || d.leaf.width > 0 && size != d.leaf.width {
			return errInvalidDelta
		}
		totalSize += size
		previousSize = size
	}
	if err := d.reserve(meta.DeltaByteArray, count, totalSize); err != nil {
		return err
	}
	var last batch.Span
	d.buffer = resizePadded(d.buffer, totalSize)[:0]
	for i, prefix := range d.prefixLengths {
		suffix, shared, start := d.physical.Bytes(i), uint32(prefix), len(d.buffer)
		size := int(shared) + len(suffix)
		d.buffer = append(append(d.buffer, d.buffer[last.Start:][:shared]...), suffix...)
		last = batch.Span{Start: uint32(start), Len: uint32(size)}
		d.physical.Spans[i] = last
	}
	d.physical.Data = d.buffer
	return nil
}
