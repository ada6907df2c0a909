package parquet

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	flatbuffers "github.com/google/flatbuffers/go"
	meta "github.com/parquet-go/parquet-go/format"

	"github.com/millrace-io/millrace/internal/schema"
)

// arrowSchemaKey is the footer key of an Arrow schema: an IPC message in Base64. Parquet has no
// duration type, so only this distinguishes a duration from an int64.
const arrowSchemaKey = "ARROW:schema"

var (
	arrowUnits  = [...]arrow.TimeUnit{schema.Seconds: arrow.Second, schema.Millis: arrow.Millisecond, schema.Micros: arrow.Microsecond, schema.Nanos: arrow.Nanosecond}
	arrowScalar = map[schema.Type]arrow.DataType{
		{Kind: schema.String}: arrow.BinaryTypes.String,
		{Kind: schema.JSON}:   arrow.BinaryTypes.String,
		{Kind: schema.Binary}: arrow.BinaryTypes.Binary,
		{Kind: schema.Bool}:   arrow.FixedWidthTypes.Boolean,
		{Kind: schema.Date}:   arrow.FixedWidthTypes.Date32,
		{Kind: schema.Null}:   arrow.Null,

		{Kind: schema.Int, Bits: 8}:                  arrow.PrimitiveTypes.Int8,
		{Kind: schema.Int, Bits: 16}:                 arrow.PrimitiveTypes.Int16,
		{Kind: schema.Int, Bits: 32}:                 arrow.PrimitiveTypes.Int32,
		{Kind: schema.Int}:                           arrow.PrimitiveTypes.Int64,
		{Kind: schema.Int, Bits: 8, Unsigned: true}:  arrow.PrimitiveTypes.Uint8,
		{Kind: schema.Int, Bits: 16, Unsigned: true}: arrow.PrimitiveTypes.Uint16,
		{Kind: schema.Int, Bits: 32, Unsigned: true}: arrow.PrimitiveTypes.Uint32,
		{Kind: schema.Int, Unsigned: true}:           arrow.PrimitiveTypes.Uint64,
		{Kind: schema.Float, Bits: 32}:               arrow.PrimitiveTypes.Float32,
		{Kind: schema.Float}:                         arrow.PrimitiveTypes.Float64,

		{Kind: schema.Time, Unit: schema.Millis}: arrow.FixedWidthTypes.Time32ms,
		{Kind: schema.Time, Unit: schema.Micros}: arrow.FixedWidthTypes.Time64us,
		{Kind: schema.Time, Unit: schema.Nanos}:  arrow.FixedWidthTypes.Time64ns,
	}
)

func encodeArrowSchema(fields []schema.Field) (string, error) {
	var stream bytes.Buffer
	if err := ipc.NewWriter(&stream, ipc.WithSchema(arrow.NewSchema(convertToArrowFields(fields), nil))).Close(); err != nil {
		return "", err
	}
	const endOfStreamBytes = 8
	return base64.StdEncoding.EncodeToString(stream.Bytes()[:stream.Len()-endOfStreamBytes]), nil
}

func convertToArrowFields(fields []schema.Field) []arrow.Field {
	converted := make([]arrow.Field, len(fields))
	for i, field := range fields {
		converted[i] = arrow.Field{Name: field.Name, Type: convertToArrowType(field.Type), Nullable: true}
		if field.Type.Kind == schema.UUID {
			converted[i].Metadata = arrow.NewMetadata([]string{ipc.ExtensionTypeKeyName, ipc.ExtensionMetadataKeyName}, []string{"arrow.uuid", ""})
		}
	}
	return converted
}

func convertToArrowType(dataType schema.Type) arrow.DataType {
	if scalar, found := arrowScalar[dataType]; found {
		return scalar
	}
	switch children := convertToArrowFields(dataType.Children()); dataType.Kind {
	case schema.List:
		return arrow.ListOfField(children[0])
	case schema.Struct:
		return arrow.StructOf(children...)
	case schema.Map:
		children[0].Nullable = false
		return arrow.MapOfFields(children[0], children[1])
	case schema.Decimal:
		return &arrow.Decimal128Type{Precision: int32(dataType.Precision), Scale: int32(dataType.Scale)}
	case schema.Duration:
		return &arrow.DurationType{Unit: arrowUnits[dataType.Unit]}
	case schema.Timestamp:
		if dataType.Naive {
			return &arrow.TimestampType{Unit: arrowUnits[dataType.Unit]}
		}
		return &arrow.TimestampType{Unit: arrowUnits[dataType.Unit], TimeZone: "UTC"}
	default:
		return &arrow.FixedSizeBinaryType{ByteWidth: newColumnType(dataType).getByteLength()}
	}
}

// markDurations changes the int64 leaves that the Arrow schema declares as durations. Other tools
// copy that schema into files of their own, so a column must have the same name and leaf count.
func (s *fileSchema) markDurations(encoded string) error {
	if encoded == "" || !slices.ContainsFunc(s.leaves, isPlainInt64) {
		return nil
	}
	message, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return newCorruptionError("footer key %s is not valid Base64", arrowSchemaKey)
	}
	hasDuration, isValid := inspectArrowSchema(message)
	if !isValid {
		return newCorruptionError("footer key %s is not a valid Arrow schema", arrowSchemaKey)
	} else if !hasDuration {
		return nil
	}
	reader, err := ipc.NewReader(bytes.NewReader(message), ipc.WithMetadataSizeLimit(int64(len(message))), ipc.WithBodySizeLimit(1))
	if err != nil {
		return newCorruptionError("footer key %s: %s", arrowSchemaKey, err.Error())
	}
	defer reader.Release()
	occurrences := map[string]int{}
	for _, column := range s.nodes {
		indices, occurrence := reader.Schema().FieldIndices(column.name), occurrences[column.name]
		if occurrences[column.name]++; occurrence < len(indices) {
			markDurationLeaves(s.leaves[column.firstLeaf:column.endLeaf], appendArrowLeaves(nil, reader.Schema().Field(indices[occurrence]).Type))
		}
	}
	return nil
}

func isPlainInt64(l leaf) bool {
	return l.physical == meta.Int64 && l.Type == schema.Type{Kind: schema.Int}
}

func markDurationLeaves(leaves []leaf, arrowTypes []arrow.DataType) {
	if len(leaves) != len(arrowTypes) {
		return
	}
	for i, arrowType := range arrowTypes {
		if duration, is := arrowType.(*arrow.DurationType); is && isPlainInt64(leaves[i]) {
			leaves[i].Type = schema.Type{Kind: schema.Duration, Unit: schema.Unit(slices.Index(arrowUnits[:], duration.Unit))}
		}
	}
}

func appendArrowLeaves(leaves []arrow.DataType, dataType arrow.DataType) []arrow.DataType {
	switch dataType := dataType.(type) {
	case *arrow.DictionaryType:
		return appendArrowLeaves(leaves, dataType.ValueType)
	case arrow.ExtensionType:
		return appendArrowLeaves(leaves, dataType.StorageType())
	case arrow.NestedType:
		for _, field := range dataType.Fields() {
			leaves = appendArrowLeaves(leaves, field.Type)
		}
		return leaves
	default:
		return append(leaves, dataType)
	}
}

// Offsets in the vtables of Arrow's Message.fbs and Schema.fbs, and a value of its union Type.
const (
	messageHeaderSlot  = 8
	schemaFieldsSlot   = 6
	schemaMetadataSlot = 8
	fieldTypeSlot      = 8
	fieldChildrenSlot  = 14
	fieldMetadataSlot  = 16
	arrowDurationType  = 18
)

// inspectArrowSchema reports whether message has a duration, without allocating. It also checks
// the vector lengths and the depth: package ipc trusts them, so a corrupt one would exhaust memory.
func inspectArrowSchema(message []byte) (hasDuration, isValid bool) {
	defer func() { isValid = recover() == nil && isValid }() // Package flatbuffers panics on an invalid offset.
	if int32(binary.LittleEndian.Uint32(message)) == -1 {    // Arrow 0.15 added this marker.
		message = message[4:]
	}
	message = message[4:] // the length
	root, header := flatbuffers.Table{Bytes: message, Pos: flatbuffers.GetUOffsetT(message)}, flatbuffers.Table{}
	root.Union(&header, flatbuffers.UOffsetT(root.Offset(messageHeaderSlot)))
	remainingItems := len(message) / flatbuffers.SizeUOffsetT
	var inspect func(table flatbuffers.Table, fieldsSlot, metadataSlot flatbuffers.VOffsetT, depth int) bool
	inspect = func(table flatbuffers.Table, fieldsSlot, metadataSlot flatbuffers.VOffsetT, depth int) bool {
		start, fieldCount := getVector(table, fieldsSlot)
		_, pairCount := getVector(table, metadataSlot)
		remainingItems -= fieldCount + pairCount
		isValid := remainingItems >= 0 && depth <= maxElementDepth+1
		for i := 0; i < fieldCount && isValid; i++ {
			field := flatbuffers.Table{Bytes: message, Pos: table.Indirect(start + flatbuffers.UOffsetT(i*flatbuffers.SizeUOffsetT))}
			hasDuration = hasDuration || field.GetByteSlot(fieldTypeSlot, 0) == arrowDurationType
			isValid = inspect(field, fieldChildrenSlot, fieldMetadataSlot, depth+1)
		}
		return isValid
	}
	isValid = inspect(header, schemaFieldsSlot, schemaMetadataSlot, 0)
	return hasDuration, isValid
}

func getVector(table flatbuffers.Table, slot flatbuffers.VOffsetT) (start flatbuffers.UOffsetT, length int) {
	if offset := flatbuffers.UOffsetT(table.Offset(slot)); offset != 0 {
		return table.Vector(offset), table.VectorLen(offset)
	}
	return 0, 0
}
