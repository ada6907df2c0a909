package avro

import (
	"cmp"
	"math"

	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
)

const uuidSize = 16

var jsonType = schema.Type{Kind: schema.JSON}

// nativeTypes is the inverse of scalarMappings, without the annotated types.
var nativeTypes = func() map[scalarMapping]schema.Type {
	types := map[scalarMapping]schema.Type{}
	for name, mapping := range scalarMappings {
		if !mapping.annotated {
			types[mapping], _ = schema.ParseType(name)
		}
	}
	return types
}()

// setScalarType sets columnType from the attributes of a type or else of its field, which may be
// nil. It ignores an invalid logical type or typeProperty.
func (n *node) setScalarType(definition, field object) {
	annotation := cmp.Or(getString(definition, typeProperty), getString(field, typeProperty))
	if definition["logicalType"] == nil {
		definition = field
	}
	logicalType := getString(definition, "logicalType")
	precision, scale := getCount(definition, "precision", -1), getCount(definition, "scale", 0)
	switch nativeType, isNative := nativeTypes[scalarMapping{avroType: n.avroType, logicalType: logicalType}]; {
	case isNative:
		n.columnType = nativeType
	case logicalType == "decimal" && n.isValidDecimal(precision, scale):
		if n.isDecimal, n.scale = true, scale; precision <= schema.MaxDecimal {
			n.columnType = schema.Type{Kind: schema.Decimal, Precision: uint8(precision), Scale: uint8(scale)}
		}
	case n.kind != fixedKind:
		n.columnType = nativeTypes[scalarMapping{avroType: n.avroType}]
	case logicalType == "uuid" && n.size == uuidSize:
		n.columnType = schema.Type{Kind: schema.UUID}
	default:
		// A longer value is over the record limit.
		n.columnType = schema.Type{Kind: schema.Binary, Length: int32(min(n.size, format.MaxRecordBytes))}
	}
	mapping := scalarMappings[annotation]
	if mapping == (scalarMapping{n.avroType, logicalType, true}) && (logicalType == "" || n.isDecimal && n.scale == 0) {
		n.columnType, _ = schema.ParseType(annotation)
	}
	n.setIntegerRange()
}

func (n *node) setIntegerRange() {
	bitWidth := n.columnType.BitWidth()
	if n.avroType == "int" {
		bitWidth = min(bitWidth, 32)
	}
	n.minValue, n.maxValue = math.MinInt64>>(64-bitWidth), math.MaxInt64>>(64-bitWidth)
	if n.columnType.Unsigned {
		n.minValue, n.maxValue = 0, 2*n.maxValue+1
	}
}

func (n *node) isValidDecimal(precision, scale int) bool {
	fitsSize := n.kind == bytesKind || n.kind == fixedKind && float64(precision) <= (8*float64(n.size)-1)*math.Log10(2)
	return fitsSize && precision >= 1 && scale >= 0 && scale <= precision
}
