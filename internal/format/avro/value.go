package avro

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/google/uuid"
	"github.com/twmb/avro"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
)

const (
	decimalSize = 16
	// maxDecimalText bounds, in bytes and in digits after the point, a decimal
	// that is too long for the type and becomes text.
	maxDecimalText = 1024
)

var (
	errNotUTF8        = errors.New("an Avro string is not valid UTF-8")
	errOutOfRange     = errors.New("an Avro decimal is out of range")
	errTooDeep        = fmt.Errorf("the value is nested deeper than the limit of %d levels", format.MaxDepth)
	errRecordTooLarge = fmt.Errorf("the record is longer than the limit of %d MiB", format.MaxRecordBytes>>20)
)

// cursor reads values from a block. After a failure it returns zeros.
type cursor struct {
	remaining []byte
	// excludedBytes is how much of the block follows remaining, beyond the record size limit.
	excludedBytes int
	err           error
	// decodedBytes is the size that the record has in columns, which maxDecodedBytes limits.
	decodedBytes, maxDecodedBytes int
	// invalidReason is set if a value is well-formed but not valid for its type. Reading continues.
	invalidReason string
	// trustsJSON skips the validation of strings that are annotated as JSON.
	trustsJSON    bool
	jsonBuffer    bytes.Buffer
	leaf          batch.Column
	text, escaped []byte
}

func (c *cursor) fail(err error) {
	if c.remaining = nil; c.err == nil {
		c.err = err
	}
}

// failRead records why size bytes could not be read.
func (c *cursor) failRead(size int64) {
	if size >= 0 && size <= int64(len(c.remaining)+c.excludedBytes) {
		c.fail(errRecordTooLarge)
	} else {
		c.fail(errCorrupt)
	}
}

func (c *cursor) readLong() int64 {
	value, size := binary.Varint(c.remaining)
	if size == 0 {
		c.failRead(int64(len(c.remaining)) + 1)
		return 0
	} else if size < 0 {
		c.fail(errCorrupt)
		return 0
	}
	c.remaining = c.remaining[size:]
	return value
}

func (c *cursor) readBytes(size int64) (value []byte) {
	if size < 0 || size > int64(len(c.remaining)) {
		c.failRead(size)
		return make([]byte, decimalSize)
	}
	value, c.remaining = c.remaining[:size], c.remaining[size:]
	return value
}

func (c *cursor) readString() []byte {
	value := c.readBytes(c.readLong())
	if !utf8.Valid(value) {
		c.fail(errNotUTF8)
	}
	return value
}

func readChoice[T any](c *cursor, choices []T, fallback T) T {
	index := c.readLong()
	if index < 0 || index >= int64(len(choices)) {
		c.fail(errCorrupt)
		return fallback
	}
	return choices[index]
}

var nullNode = &node{columnType: schema.Type{Kind: schema.Null}}

// readBranch returns the type of the next value, reading the branch index if n is a union.
func (c *cursor) readBranch(n *node) *node {
	if n.kind != unionKind {
		return n
	}
	return readChoice(c, n.children, nullNode)
}

// iterateItems yields the index of each item of an array or a map, which the caller must read.
func (c *cursor) iterateItems(yield func(index int) bool) {
	index := 0
	for count := c.readLong(); count != 0; count = c.readLong() {
		if count < 0 {
			count = -count
			c.readLong() // the block's size in bytes
		}
		for ; count != 0 && c.err == nil; count, index = count-1, index+1 {
			if !yield(index) {
				return
			}
		}
	}
}

// readValue appends the next value to a column that ResetAs has prepared for n.columnType.
func (c *cursor) readValue(n *node, column *batch.Column) {
	branch, previousSize := c.readBranch(n), len(column.Data)
	switch {
	case branch.kind == nullKind:
		column.AppendNull(n.columnType)
	case n.columnType.IsNested():
		c.readNested(branch, column)
	case n.columnType.Kind == schema.JSON && (branch.kind != stringKind || n.hasSeveralTypes):
		c.jsonBuffer.Reset()
		if c.writeJSON(branch, 1); c.err == nil {
			column.AppendBytes(c.jsonBuffer.Bytes())
		}
	default:
		c.readScalar(branch, column)
	}
	if branch.kind != nullKind {
		column.Nulls = append(column.Nulls, false)
	}
	if c.decodedBytes += cellBytes + len(column.Data) - previousSize; c.decodedBytes > c.maxDecodedBytes {
		c.fail(errRecordTooLarge)
	}
}

func (c *cursor) readNested(n *node, column *batch.Column) {
	start := column.Children[0].Len()
	if n.kind == recordKind {
		c.readChildren(n, column)
	} else {
		for range c.iterateItems {
			c.readChildren(n, column)
		}
	}
	column.Spans = append(column.Spans, batch.Span{Start: uint32(start), Len: uint32(column.Children[0].Len() - start)})
	if n.columnType.Kind == schema.Map && c.err == nil && slices.Contains(column.Children[0].Nulls[start:], true) {
		c.invalidReason = "a map key is null"
	}
}

// readChildren reads a struct's fields, a list's element, or a map's key and value.
func (c *cursor) readChildren(n *node, column *batch.Column) {
	for i, child := range n.columns {
		c.readValue(child, &column.Children[i])
	}
}

// readScalar appends a value that is neither null nor nested to a column of type n.columnType.
func (c *cursor) readScalar(n *node, column *batch.Column) {
	switch n.kind {
	case booleanKind:
		value := c.readBytes(1)[0]
		if value > 1 {
			c.fail(errCorrupt)
		}
		column.Ints = append(column.Ints, int64(value))
	case longKind:
		value := c.readLong()
		if value < n.minValue || value > n.maxValue {
			c.markInvalid(n)
		}
		column.Ints = append(column.Ints, value)
	case floatKind:
		column.Floats = append(column.Floats, float64(math.Float32frombits(binary.LittleEndian.Uint32(c.readBytes(4)))))
	case doubleKind:
		column.Floats = append(column.Floats, math.Float64frombits(binary.LittleEndian.Uint64(c.readBytes(8))))
	case stringKind:
		c.appendString(n, c.readString(), column)
	case enumKind:
		column.AppendBytes([]byte(readChoice(c, n.names, "")))
	case fixedKind:
		c.appendBinary(n, c.readBytes(int64(n.size)), column)
	default:
		c.appendBinary(n, c.readBytes(c.readLong()), column)
	}
}

func (c *cursor) markInvalid(n *node) {
	c.invalidReason = "a value is not of type " + n.columnType.String()
}

func (c *cursor) appendString(n *node, value []byte, column *batch.Column) {
	switch n.columnType.Kind {
	case schema.UUID:
		parsed, err := uuid.ParseBytes(value)
		if err != nil {
			c.markInvalid(n)
		}
		column.AppendBytes(parsed[:])
		return
	case schema.JSON:
		if !c.trustsJSON && c.err == nil && (!json.Valid(value) || bytes.ContainsAny(value, "\r\n")) {
			c.fail(errors.New("a field that is marked as JSON is not single-line JSON"))
		}
	}
	column.AppendBytes(value)
}

func (c *cursor) appendBinary(n *node, value []byte, column *batch.Column) {
	switch {
	case !n.isDecimal:
		column.AppendBytes(value)
	case n.columnType.Kind == schema.Decimal:
		c.appendDecimal(n.columnType, trimSignExtension(value), column)
	case len(value) > maxDecimalText || n.scale > maxDecimalText:
		c.fail(errOutOfRange)
	case n.columnType == schema.Uint64:
		number := batch.ParseUnscaled(value)
		if !number.IsUint64() {
			c.fail(errOutOfRange)
		}
		column.Ints = append(column.Ints, int64(number.Uint64()))
	default:
		column.AppendBytes([]byte(avro.RatFromBytes(value, n.scale).FloatString(n.scale)))
	}
}

func (c *cursor) appendDecimal(dataType schema.Type, value []byte, column *batch.Column) {
	if len(value) > decimalSize || len(value) > 8 && !dataType.UsesSpans() {
		c.fail(errOutOfRange)
		return
	}
	var wide [decimalSize]byte
	for i := range decimalSize - len(value) {
		wide[i] = getSignByte(value)
	}
	copy(wide[decimalSize-len(value):], value)
	if dataType.UsesSpans() {
		column.AppendBytes(wide[:])
	} else {
		column.Ints = append(column.Ints, int64(binary.BigEndian.Uint64(wide[8:])))
	}
}
