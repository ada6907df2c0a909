package parquet

import (
	meta "github.com/parquet-go/parquet-go/format"

	"github.com/millrace-io/millrace/internal/schema"
)

const (
	longDecimalBytes = 16
	uuidBytes        = 16
	maxInt32Digits   = 9
)

// columnType is a logical type and the physical type that Output writes for it.
type columnType struct {
	schema.Type
	physical meta.Type
}

func newColumnType(dataType schema.Type) columnType {
	switch {
	case dataType.Kind == schema.Decimal && dataType.UsesSpans(), dataType.Kind == schema.UUID, dataType.Length > 0:
		return columnType{dataType, meta.FixedLenByteArray}
	case dataType.UsesSpans():
		return columnType{dataType, meta.ByteArray}
	case dataType.Kind == schema.Float && dataType.Bits == 32:
		return columnType{dataType, meta.Float}
	case dataType.Kind == schema.Float:
		return columnType{dataType, meta.Double}
	case dataType.Kind == schema.Bool:
		return columnType{dataType, meta.Boolean}
	case dataType.Kind == schema.Int && dataType.BitWidth() <= 32, dataType.Kind == schema.Time && dataType.Unit == schema.Millis,
		dataType.Kind == schema.Date, dataType.Kind == schema.Null, dataType.Kind == schema.Decimal && dataType.Precision <= maxInt32Digits:
		return columnType{dataType, meta.Int32}
	default:
		return columnType{dataType, meta.Int64}
	}
}

// getFixedSize returns the size of a PLAIN value, excluding the bytes that its span covers.
func (s columnType) getFixedSize() int {
	switch s.physical {
	case meta.FixedLenByteArray:
		return 0
	case meta.Boolean:
		return 1 // until its page is packed
	case meta.ByteArray, meta.Int32, meta.Float:
		return 4
	default:
		return 8
	}
}

// getByteLength returns the size of a FixedLenByteArray.
func (s columnType) getByteLength() int {
	switch s.Kind {
	case schema.UUID:
		return uuidBytes
	case schema.Decimal:
		return longDecimalBytes
	default:
		return int(s.Length)
	}
}
