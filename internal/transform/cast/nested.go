package cast

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json/jsontext"
	"math"
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform/jsonsplit"
)

// maxFieldsPerValue bounds the memory of one value, because an empty object expands to every field of its struct.
const maxFieldsPerValue = 2_000_000

// nestedState is the part of a Caster to a nested type. The items of the input rows are
// gathered into inputs, in row order, and a Caster for each child converts them.
type nestedState struct {
	casters []*Caster
	inputs  []batch.Column
	outputs []batch.Column
	// itemEnds holds, for each row, the number of items up to and including it.
	itemEnds []int32

	// For a nested input:
	sources       []int // per child, the input's child or -1
	extraFields   []int // the input's children that match none
	selectedItems []int32

	// For JSON text:
	splitter   jsonsplit.Splitter
	names      *schema.NameIndex
	signature  []byte           // the keys of one object
	targets    map[string][]int // by signature, the field of each key or -1
	maxObjects int              // in one value
	members    []int            // per field, the object's member or -1
}

func newNestedState(to schema.Type) *nestedState {
	count := len(to.Children())
	return &nestedState{inputs: make([]batch.Column, count), outputs: make([]batch.Column, count)}
}

func (n *nestedState) addCaster(from, to schema.Type, syntax Syntax) {
	child := New(from, to, syntax)
	child.isChild = true
	n.casters = append(n.casters, child)
}

// newStructuralState is for nested types of one kind.
func newStructuralState(from, to schema.Type, syntax Syntax) *nestedState {
	n := newNestedState(to)
	n.sources = slices.Repeat([]int{-1}, len(to.Children()))
	for source, target := range schema.MatchFields(from.Children(), to.Children()) {
		if target < 0 {
			n.extraFields = append(n.extraFields, source)
		} else {
			n.sources[target] = source
		}
	}
	for i, field := range to.Children() {
		sourceType := schema.Type{Kind: schema.Null}
		if n.sources[i] >= 0 {
			sourceType = from.Children()[n.sources[i]].Type
		}
		n.addCaster(sourceType, field.Type, syntax)
	}
	return n
}

func newSplittingState(to schema.Type, syntax Syntax) *nestedState {
	n := newNestedState(to)
	width := 1
	to.Contains(func(nested schema.Type) bool { width = max(width, len(nested.Children())); return false })
	if n.maxObjects = maxFieldsPerValue / width; syntax.IsOwnText {
		n.maxObjects = math.MaxInt
	}
	n.names, n.targets = schema.NewNameIndex(to.Children()), map[string][]int{}
	for i, field := range to.Children() {
		syntax.FromJSON = to.Kind != schema.Map || i > 0 // A key is the text of its value.
		n.addCaster(schema.Type{}, field.Type, syntax)
	}
	return n
}

func (c *Caster) convertStructurally(in *batch.Column) {
	n := c.nested
	n.selectedItems, n.itemEnds = n.selectedItems[:0], n.itemEnds[:0]
	for row, span := range in.Spans {
		for index := range span.Len {
			n.selectedItems = append(n.selectedItems, int32(span.Start+index))
		}
		n.itemEnds = append(n.itemEnds, int32(len(n.selectedItems)))
		for _, source := range n.extraFields {
			if span.Len > 0 && !in.Children[source].IsNull(int(span.Start)) {
				c.failures = append(c.failures, failure{row: int32(row), err: errUnknownField, key: c.from.Children()[source].Name})
				break
			}
		}
	}
	for i, source := range n.sources {
		if source < 0 {
			n.inputs[i].FillNulls(schema.Type{Kind: schema.Null}, len(n.selectedItems))
		} else {
			n.inputs[i].Take(&in.Children[source], n.selectedItems)
		}
	}
	c.out.Nulls = append(c.out.Nulls, in.Nulls...)
	c.convertChildren()
}

// convertJSONText converts c.text to a nested type.
func (c *Caster) convertJSONText() {
	n := c.nested
	n.itemEnds = n.itemEnds[:0]
	clear(n.targets)
	for i := range n.inputs {
		n.inputs[i].Reset()
	}
	for row := range c.text.Spans {
		text := bytes.TrimSpace(c.text.Bytes(row))
		isNull := c.text.IsNull(row) || c.from.Kind <= schema.JSON && (len(text) == 0 || jsonsplit.IsNull(text))
		if !isNull {
			if key, err := c.splitRow(text); err != nil {
				c.failures = append(c.failures, failure{row: int32(row), err: err, key: key})
			}
		}
		c.out.Nulls = append(c.out.Nulls, isNull)
		n.itemEnds = append(n.itemEnds, int32(n.inputs[0].Len()))
	}
	c.convertChildren()
}

// splitRow appends the items of text to the inputs. key is the one that err is about, if any.
func (c *Caster) splitRow(text []byte) (key string, err error) {
	n, kind := c.nested, jsontext.KindBeginObject
	if c.to.Kind == schema.List {
		kind = jsontext.KindBeginArray
	}
	if len(text) > n.maxObjects && bytes.Count(text, []byte("{")) > n.maxObjects {
		return "", errTooManyFields
	}
	if !n.splitter.Split(text, kind) {
		return "", errSyntax
	}
	if n.splitter.HasInexactKey {
		return "", errSurrogate
	}
	if c.to.Kind == schema.Struct {
		return n.appendStruct()
	}
	for index := range n.splitter.Values.Spans {
		if c.to.Kind == schema.Map {
			n.inputs[0].AppendBytes(n.splitter.Keys.Bytes(index))
		}
		err = cmp.Or(err, n.appendItem(len(n.inputs)-1, n.splitter.Values.Bytes(index)))
	}
	return "", err
}

func (n *nestedState) appendItem(child int, value []byte) error {
	if n.casters[child].to.Kind == schema.JSON {
		jsonsplit.AppendLiteral(&n.inputs[child], value)
	} else if !jsonsplit.AppendValue(&n.inputs[child], value) {
		return errSurrogate
	}
	return nil
}

func (n *nestedState) appendStruct() (key string, err error) {
	n.members = batch.Resize(n.members, len(n.inputs))
	for field := range n.members {
		n.members[field] = -1
	}
	for member, field := range n.matchKeys() {
		switch {
		case jsonsplit.IsNull(n.splitter.Values.Bytes(member)):
		case field < 0:
			return string(n.splitter.Keys.Bytes(member)), errUnknownField
		case n.members[field] >= 0:
			return string(n.splitter.Keys.Bytes(member)), errRepeatedField
		default:
			n.members[field] = member
		}
	}
	for field, member := range n.members {
		value := []byte("null")
		if member >= 0 {
			value = n.splitter.Values.Bytes(member)
		}
		err = cmp.Or(err, n.appendItem(field, value))
	}
	return "", err
}

// matchKeys returns the field of each key of the object just split, or -1.
func (n *nestedState) matchKeys() []int {
	keys := &n.splitter.Keys
	n.signature = n.signature[:0]
	for index, span := range keys.Spans {
		n.signature = append(binary.AppendUvarint(n.signature, uint64(span.Len)), keys.Bytes(index)...)
	}
	targets, found := n.targets[string(n.signature)]
	if !found {
		names := make([]string, keys.Len())
		for index := range names {
			names[index] = string(keys.Bytes(index))
		}
		targets = n.names.Match(names)
		n.targets[string(n.signature)] = targets
	}
	return targets
}

// convertChildren completes c.out. A row is invalid if one of its items is.
func (c *Caster) convertChildren() {
	n := c.nested
	start := int32(0)
	for _, end := range n.itemEnds {
		c.out.Spans = append(c.out.Spans, batch.Span{Start: uint32(start), Len: uint32(end - start)})
		start = end
	}
	for i, child := range n.casters {
		var invalid []int32
		n.outputs[i], invalid = child.Convert(&n.inputs[i])
		n.outputs[i].Literals = nil
		if !slices.Contains(n.outputs[i].Nulls, true) {
			n.outputs[i].Nulls = nil
		}
		for _, item := range invalid {
			c.addItemFailure(failure{child: i, item: item})
		}
	}
	if c.to.Kind == schema.Map {
		for item, isNull := range n.outputs[0].Nulls {
			if isNull {
				c.addItemFailure(failure{err: errNullKey, item: int32(item)})
			}
		}
	}
	c.out.Children = n.outputs
	slices.SortStableFunc(c.failures, func(a, b failure) int { return cmp.Compare(a.row, b.row) })
	c.failures = slices.CompactFunc(c.failures, func(a, b failure) bool { return a.row == b.row })
	for _, failed := range c.failures {
		c.invalid = append(c.invalid, failed.row)
		c.out.SetNull(int(failed.row))
	}
	for row, isNull := range c.out.Nulls {
		if isNull {
			c.out.Spans[row] = batch.Span{}
		}
	}
	if !slices.Contains(c.out.Nulls, true) {
		c.out.Nulls = c.out.Nulls[:0]
	}
}

// addItemFailure records failed for the row that has failed.item.
func (c *Caster) addItemFailure(failed failure) {
	row, _ := slices.BinarySearch(c.nested.itemEnds, failed.item+1)
	if failed.row = int32(row); len(c.failures) == 0 || c.failures[len(c.failures)-1].row != failed.row {
		c.failures = append(c.failures, failed)
	}
}
