package parquet

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/parquet-go/bitpack/unsafecast"
	meta "github.com/parquet-go/parquet-go/format"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
)

// valueDecoder turns a page's values into a column without nulls.
type valueDecoder struct {
	leaf  *leafType
	owner *chunkReader // reserves the memory
	// physical has the unconverted values: byte arrays in Spans, and the bits of all numbers in Ints.
	physical batch.Column
	// isZeroSeparated is true if only zero bytes lie between the values in physical.Data.
	isZeroSeparated bool
	converted       batch.Column
	// consumedBytes is the encoded size of the PLAIN values of the last call.
	consumedBytes int

	lengths, prefixLengths []int64
	booleans               []int32
	buffer                 []byte
}

func (d *valueDecoder) getRetainedBytes() int {
	words := cap(d.physical.Ints) + cap(d.physical.Spans) + cap(d.lengths) + cap(d.prefixLengths) +
		cap(d.converted.Ints) + cap(d.converted.Floats) + cap(d.converted.Spans)
	return 8*words + cap(d.buffer) + cap(d.converted.Data)
}

// reserve reserves the memory to decode count values, plus bufferBytes for d.buffer.
func (d *valueDecoder) reserve(encoding meta.Encoding, count, bufferBytes int) error {
	valueBytes := 8 + d.leaf.getMaxConvertedSize()
	if encoding == meta.DeltaLengthByteArray || encoding == meta.DeltaByteArray {
		valueBytes += 16 // lengths and prefixLengths
	}
	if growth := count*valueBytes + bufferBytes - d.getRetainedBytes(); growth > 0 {
		return d.owner.reserve(growth)
	}
	return nil
}

// decode reads count values from data, which has batch.Padding and which it may
// change. The result is valid until the next call.
func (d *valueDecoder) decode(encoding meta.Encoding, data []byte, count int) (_ batch.Column, err error) {
	d.physical = batch.Column{Spans: d.physical.Spans[:0], Ints: d.physical.Ints[:0]}
	d.isZeroSeparated, d.consumedBytes = false, count*d.leaf.width
	if err := d.reserve(encoding, count, 0); err != nil {
		return batch.Column{}, err
	}
	switch physical := d.leaf.physical; {
	case count == 0:
	case encoding == meta.Plain:
		err = d.decodePlain(data, count)
	case encoding == meta.DeltaBinaryPacked && (physical == meta.Int32 || physical == meta.Int64):
		err = d.decodeDeltaIntegers(data, count)
	case encoding == meta.DeltaLengthByteArray && physical == meta.ByteArray:
		err = d.decodeDeltaLengths(data, count)
	case encoding == meta.DeltaByteArray && physical >= meta.ByteArray:
		err = d.decodeDeltaByteArrays(data, count)
	case encoding == meta.ByteStreamSplit && d.leaf.width > 0:
		err = d.decodeByteStreamSplit(data, count)
	default:
		err = unsupportedError(fmt.Sprintf("encoding %s is not supported for %s values", encoding, physical))
	}
	if err != nil {
		return batch.Column{}, err
	}
	if len(d.physical.Data) > format.MaxRecordBytes && getMaxLength(d.physical.Spans) > format.MaxRecordBytes {
		return batch.Column{}, errValueTooLarge
	}
	return d.convert()
}

func getMaxLength(spans []batch.Span) int {
	var length uint32
	for _, span := range spans {
		length = max(length, span.Len)
	}
	return int(length)
}

func (d *valueDecoder) decodePlain(data []byte, count int) error {
	width, out := d.leaf.width, &d.physical
	switch {
	case d.leaf.physical == meta.Boolean: // only in a dictionary
		_, err := d.decodeBooleans(&hybridReader{data: data, bitWidth: 1, packedGroups: len(data)}, count)
		return err
	case d.leaf.physical == meta.ByteArray:
		return d.decodeByteArrays(data, count)
	case count > len(data)/width:
		return errTruncatedPage
	case d.leaf.storesBytes():
		out.Data, out.Spans = data, batch.Resize(out.Spans, count)
		for i := range out.Spans {
			out.Spans[i] = batch.Span{Start: uint32(i * width), Len: uint32(width)}
		}
	case width == 4:
		out.Ints = batch.Resize(out.Ints, count)
		for i := range out.Ints {
			out.Ints[i] = int64(int32(binary.LittleEndian.Uint32(data[4*i:])))
		}
	default:
		out.Ints = batch.Resize(out.Ints, count)
		for i := range out.Ints {
			out.Ints[i] = int64(binary.LittleEndian.Uint64(data[8*i:]))
		}
	}
	return nil
}

// decodeByteArrays decodes PLAIN byte arrays. It zeroes the length prefixes, so that a single pass
// can validate the UTF-8 of all values.
func (d *valueDecoder) decodeByteArrays(data []byte, count int) error {
	if count > len(data)/4 {
		return errTruncatedPage
	}
	spans, offset := batch.Resize(d.physical.Spans, count), 0
	for i := range spans {
		if offset+4 > len(data) {
			return errTruncatedPage
		}
		prefix := data[offset : offset+4]
		spans[i] = batch.Span{Start: uint32(offset + 4), Len: binary.LittleEndian.Uint32(prefix)}
		offset += 4 + int(spans[i].Len)
		binary.LittleEndian.PutUint32(prefix, 0)
	}
	if offset > len(data) {
		return errTruncatedPage
	}
	d.physical.Data, d.physical.Spans, d.isZeroSeparated, d.consumedBytes = data[:offset], spans, true, offset
	return nil
}

func (d *valueDecoder) decodeBooleans(bits *hybridReader, count int) (batch.Column, error) {
	d.physical.Ints = batch.Resize(d.physical.Ints, count)
	for block := range slices.Chunk(d.physical.Ints, blockRows) {
		d.booleans = batch.Resize(d.booleans, len(block))
		if err := bits.read(d.booleans); err != nil {
			return batch.Column{}, err
		}
		for i, value := range d.booleans {
			block[i] = int64(boolToBit(value != 0))
		}
	}
	return batch.Column{Ints: d.physical.Ints}, nil
}

func (d *valueDecoder) decodeDeltaIntegers(data []byte, count int) (err error) {
	d.physical.Ints, _, err = decodeDeltas(d.physical.Ints, data, count)
	if d.leaf.physical == meta.Int32 {
		for i, value := range d.physical.Ints {
			d.physical.Ints[i] = int64(int32(value))
		}
	}
	return err
}

// decodeByteStreamSplit decodes count BYTE_STREAM_SPLIT values.
func (d *valueDecoder) decodeByteStreamSplit(data []byte, count int) error {
	width := d.leaf.width
	if len(data) != count*width {
		return errTruncatedPage
	}
	if err := d.reserve(meta.ByteStreamSplit, count, len(data)); err != nil {
		return err
	}
	d.buffer = resizePadded(d.buffer, len(data))
	for stream := range width {
		for i, b := range data[stream*count:][:count] {
			d.buffer[i*width+stream] = b
		}
	}
	return d.decodePlain(d.buffer, count)
}

// convert converts physical to the logical type, and validates the values.
func (d *valueDecoder) convert() (batch.Column, error) {
	switch {
	case d.leaf.conversion == fromNull && d.physical.Len() > 0:
		return batch.Column{}, errOverflow
	case d.leaf.conversion != noConversion && !d.leaf.storesBytes():
		return d.leaf.convertNumbers(d.physical.Ints)
	case d.leaf.conversion != noConversion:
		d.converted.Reset()
		err := d.leaf.convertByteArrays(&d.converted, &d.physical)
		return d.converted, err
	case d.leaf.Kind == schema.Float:
		return batch.Column{Floats: unsafecast.Slice[float64](d.physical.Ints)}, nil
	case d.leaf.Kind == schema.String:
		return d.physical, validateUTF8(&d.physical, d.isZeroSeparated)
	case d.leaf.Kind == schema.JSON:
		return d.physical, normalizeJSON(&d.physical, d.isZeroSeparated)
	default:
		return d.physical, nil
	}
}
