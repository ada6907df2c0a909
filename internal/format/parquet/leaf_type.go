package parquet

import (
	"cmp"
	"fmt"
	"time"

	"github.com/parquet-go/parquet-go/deprecated"
	meta "github.com/parquet-go/parquet-go/format"

	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
)

// conversion identifies how a physical value is converted to a batch value.
type conversion uint8

const (
	noConversion conversion = iota
	fromUint32
	fromSmallInt // checks the range
	fromInt96
	fromFloat32
	fromFloat16
	fromInterval
	fromNull // a column with no type, and so with no values
	fromBytesDecimal
	fromTextDecimal // to text
)

// maxTextDecimalDigits limits a decimal that exceeds schema.MaxDecimal and is read as a string.
const maxTextDecimalDigits = 1000

// leafType is the physical type of a column and the logical type that it is read as.
type leafType struct {
	schema.Type
	physical   meta.Type
	width      int // bytes of a plain value; 0 for booleans and byte arrays
	conversion conversion
	scale      int // of a decimal that is read as a string
}

var plainWidths = map[meta.Type]int{
	meta.Boolean: 0, meta.Int32: 4, meta.Int64: 8, meta.Int96: 12, meta.Float: 4, meta.Double: 8, meta.ByteArray: 0,
}

// matchesOutput reports whether Output uses the same physical representation for this type.
func (t *leafType) matchesOutput() bool {
	output := newColumnType(t.Type)
	return t.physical == output.physical && t.conversion != fromTextDecimal &&
		(t.physical != meta.FixedLenByteArray || t.width == output.getByteLength())
}

// getMaxConvertedSize returns an upper bound on the size of a converted value and its span, or 0
// if values need no conversion.
func (t *leafType) getMaxConvertedSize() int {
	switch {
	case t.conversion == noConversion:
		return 0
	case t.conversion == fromTextDecimal:
		// A byte has under three digits. Small values are padded with zeros up to the scale.
		return 16 + max(t.scale, 3*min(cmp.Or(t.width, maxTextDecimalDigits), maxTextDecimalDigits))
	case t.Kind == schema.String:
		return 8 + 40 // an interval is the longest
	case t.UsesSpans():
		return 8 + longDecimalBytes
	default:
		return 8
	}
}

func (t *leafType) storesBytes() bool {
	return t.physical >= meta.ByteArray || t.physical == meta.Int96
}

func parseLeafType(element *meta.SchemaElement) (leafType, error) {
	t := leafType{physical: element.Type.V}
	var known bool
	if t.width, known = plainWidths[t.physical]; t.physical == meta.FixedLenByteArray {
		t.width = int(element.TypeLength.V)
		known = t.width > 0
	}
	if !known || !element.Type.Valid {
		return t, newCorruptionError("column %q has an unknown physical type", element.Name)
	}
	logical := getLogicalType(element)
	if decimal, is := logical.(*meta.DecimalType); is {
		if !t.setDecimal(decimal) {
			return t, fmt.Errorf("column %q cannot be read as %s", element.Name, decimal)
		}
		return t, nil
	}
	if _, is := logical.(*meta.NullType); is {
		t.Kind, t.conversion = schema.Null, fromNull
		return t, nil
	}
	switch t.physical {
	case meta.Boolean:
		t.Kind = schema.Bool
	case meta.Int32, meta.Int64:
		t.setInteger(logical)
	case meta.Int96:
		t.Type, t.conversion = schema.Type{Kind: schema.Timestamp, Unit: schema.Nanos, Naive: true}, fromInt96
	case meta.Float:
		t.Type, t.conversion = schema.Type{Kind: schema.Float, Bits: 32}, fromFloat32
	case meta.Double:
		t.Kind = schema.Float
	default:
		t.setBytes(logical, element.ConvertedType.V == deprecated.Interval)
	}
	return t, nil
}

func (t *leafType) setInteger(logical meta.LogicalTypeValue) {
	if t.Kind = schema.Int; t.physical == meta.Int32 {
		t.Bits = 32
	}
	switch logical := logical.(type) {
	case *meta.IntType:
		t.Unsigned = !logical.IsSigned
		if t.physical == meta.Int32 && (logical.BitWidth == 8 || logical.BitWidth == 16) {
			t.Bits, t.conversion = uint8(logical.BitWidth), fromSmallInt
		} else if t.physical == meta.Int32 && t.Unsigned {
			t.conversion = fromUint32
		}
	case *meta.DateType:
		if t.physical == meta.Int32 {
			t.Type = schema.Type{Kind: schema.Date}
		}
	case *meta.TimeType:
		if logical.Unit.Value != nil {
			t.Type = schema.Type{Kind: schema.Time, Unit: unitsByDuration[logical.Unit.Value.Duration()]}
		}
	case *meta.TimestampType:
		if logical.Unit.Value != nil {
			t.Type = schema.Type{Kind: schema.Timestamp, Unit: unitsByDuration[logical.Unit.Value.Duration()], Naive: !logical.IsAdjustedToUTC}
		}
	}
}

func (t *leafType) setBytes(logical meta.LogicalTypeValue, interval bool) {
	t.Type = schema.Type{Kind: schema.Binary}
	if t.width <= format.MaxRecordBytes { // A longer one can only be null.
		t.Length = int32(t.width)
	}
	switch logical.(type) {
	case *meta.StringType, *meta.EnumType:
		t.Type = schema.Type{Kind: schema.String}
	case *meta.JsonType:
		t.Type = schema.Type{Kind: schema.JSON}
	case *meta.UUIDType:
		if t.width == uuidBytes {
			t.Type = schema.Type{Kind: schema.UUID}
		}
	case *meta.Float16Type:
		if t.width == 2 {
			t.Type, t.conversion = schema.Type{Kind: schema.Float, Bits: 32}, fromFloat16
		}
	default:
		if interval && t.width == 12 {
			t.Type, t.conversion = schema.Type{Kind: schema.String}, fromInterval
		}
	}
}

func (t *leafType) setDecimal(decimal *meta.DecimalType) bool {
	precision, scale := int(decimal.Precision), int(decimal.Scale)
	if precision < 1 || precision > maxTextDecimalDigits || scale < 0 || scale > precision {
		return false
	}
	t.Type = schema.Type{Kind: schema.Decimal, Precision: uint8(precision), Scale: uint8(scale)}
	switch {
	case t.physical == meta.Int32 || t.physical == meta.Int64:
		return precision <= schema.MaxShortDecimal
	case t.physical < meta.ByteArray:
		return false
	case precision > schema.MaxDecimal:
		t.Type, t.conversion, t.scale = schema.Type{Kind: schema.String}, fromTextDecimal, scale
	case !t.UsesSpans() || t.width != longDecimalBytes:
		t.conversion = fromBytesDecimal
	}
	return true
}

var (
	millis = meta.TimeUnit{Value: &meta.MilliSeconds{}}
	micros = meta.TimeUnit{Value: &meta.MicroSeconds{}}

	unitsByDuration = map[time.Duration]schema.Unit{time.Millisecond: schema.Millis, time.Microsecond: schema.Micros, time.Nanosecond: schema.Nanos}

	convertedTypes = map[deprecated.ConvertedType]meta.LogicalTypeValue{
		deprecated.UTF8:            &meta.StringType{},
		deprecated.Enum:            &meta.EnumType{},
		deprecated.Json:            &meta.JsonType{},
		deprecated.Date:            &meta.DateType{},
		deprecated.List:            &meta.ListType{},
		deprecated.Map:             &meta.MapType{},
		deprecated.MapKeyValue:     &meta.MapType{},
		deprecated.TimeMillis:      &meta.TimeType{Unit: millis},
		deprecated.TimeMicros:      &meta.TimeType{Unit: micros},
		deprecated.TimestampMillis: &meta.TimestampType{IsAdjustedToUTC: true, Unit: millis},
		deprecated.TimestampMicros: &meta.TimestampType{IsAdjustedToUTC: true, Unit: micros},
		deprecated.Int8:            &meta.IntType{BitWidth: 8, IsSigned: true},
		deprecated.Int16:           &meta.IntType{BitWidth: 16, IsSigned: true},
		deprecated.Uint8:           &meta.IntType{BitWidth: 8},
		deprecated.Uint16:          &meta.IntType{BitWidth: 16},
		deprecated.Uint32:          &meta.IntType{BitWidth: 32},
		deprecated.Uint64:          &meta.IntType{BitWidth: 64},
	}
)

// getLogicalType returns the logical type, falling back to the legacy converted type, or nil.
func getLogicalType(element *meta.SchemaElement) meta.LogicalTypeValue {
	switch converted, declared := element.ConvertedType.Get(); {
	case element.LogicalType.Value != nil || !declared:
		return element.LogicalType.Value
	case converted == deprecated.Decimal:
		return &meta.DecimalType{Precision: element.Precision.V, Scale: element.Scale.V}
	default:
		return convertedTypes[converted]
	}
}
