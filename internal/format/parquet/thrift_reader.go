package parquet

import (
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"

	"github.com/parquet-go/parquet-go/encoding/thrift"
)

const (
	// maxListItems is far more columns or row groups than a real file has.
	maxListItems = 1 << 18
	// maxRowGroupListItems allows 100 path elements, encodings and statistics per column.
	maxRowGroupListItems = 1 << 20
	maxThriftDepth       = 32
)

// listLimits limits the item count of each list field of a structure, and of all lists within it.
// An item of one encoded byte can occupy hundreds when decoded.
type listLimits struct{ topLevel, total int }

// thriftReader decodes Thrift that may be corrupt. The library allocates any declared list size
// and has no recursion limit, so a first pass checks both without allocating.
type thriftReader struct {
	thrift.BytesReader
	data    []byte
	decoder *thrift.Decoder
	limits  listLimits // total decreases as lists are skipped
}

// decode fills structure, which then refers to data, and returns the bytes used.
func (r *thriftReader) decode(data []byte, structure any, limits listLimits) (int, error) {
	if r.decoder == nil {
		r.BytesReader = compactProtocol.NewReaderFromBytes(nil)
		r.decoder = thrift.NewDecoder(r)
	}
	r.data = data
	r.limits = limits
	r.ResetBytes(data)
	if err := r.skip(thrift.STRUCT, 0); err != nil {
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		return 0, err
	}
	r.ResetBytes(data)
	r.limits = listLimits{topLevel: math.MaxInt, total: math.MaxInt} // An encodedStruct is skipped again.
	err := r.decoder.Decode(structure)
	return r.BytesRead(), err
}

// Discard is called by the library to skip unknown fields.
func (r *thriftReader) Discard(n int) (int, error) {
	return r.BytesReader.(interface{ Discard(int) (int, error) }).Discard(n)
}

func (r *thriftReader) skip(dataType thrift.Type, depth int) (err error) {
	if depth > maxThriftDepth {
		return errors.New("structures are nested too deeply")
	}
	switch dataType {
	case thrift.TRUE, thrift.FALSE, thrift.I8:
		_, err = r.ReadInt8()
	case thrift.I16, thrift.I32, thrift.I64:
		_, err = r.ReadInt64()
	case thrift.DOUBLE:
		_, err = r.ReadFloat64()
	case thrift.BINARY:
		_, err = r.ReadBytes()
	case thrift.LIST, thrift.SET:
		return r.skipList(depth)
	case thrift.STRUCT:
		return r.skipStruct(depth)
	default:
		return errors.New("a field has a type that Parquet does not use")
	}
	return err
}

func (r *thriftReader) skipList(depth int) error {
	list, err := r.ReadList()
	limit := min(maxListItems, r.limits.total)
	if depth == 1 {
		limit = min(limit, r.limits.topLevel)
	}
	if int(list.Size) > limit {
		return fmt.Errorf("a list of %d items exceeds the limit of %d", list.Size, limit)
	}
	r.limits.total -= max(int(list.Size), 0)
	for i := int32(0); i < list.Size && err == nil; i++ {
		err = r.skip(list.Type, depth+1)
	}
	return err
}

func (r *thriftReader) skipStruct(depth int) error {
	for {
		field, err := r.ReadField()
		if err != nil || field.Type == thrift.STOP {
			return err
		}
		if field.Type == thrift.TRUE || field.Type == thrift.FALSE {
			continue // the type is the value
		}
		if err := r.skip(field.Type, depth+1); err != nil {
			return err
		}
	}
}

// encodedStruct is a structure that a thriftReader leaves to be decoded later.
type encodedStruct struct{ Encoded []byte }

func (encodedStruct) Type() thrift.Type                                   { return thrift.STRUCT }
func (encodedStruct) NullFunc() thrift.NullFunc                           { return nil }
func (encodedStruct) EncodeFunc(thrift.EncodeFuncCache) thrift.EncodeFunc { return nil }

func (encodedStruct) DecodeFunc(thrift.DecodeFuncCache) thrift.DecodeFunc {
	return func(reader thrift.Reader, value reflect.Value, _ thrift.Flags) error {
		r := reader.(*thriftReader)
		start := r.BytesRead()
		err := r.skipStruct(0)
		value.Field(0).SetBytes(r.data[start:r.BytesRead()])
		return err
	}
}
