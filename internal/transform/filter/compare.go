package filter

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"time"
	"uuid"

	"github.com/expr-lang/expr/ast"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform/cast"
)

// comparisonResults holds each operator's result for less, equal, greater and NaN.
var comparisonResults = map[string][4]Result{
	"==": {False, True, False, False},
	"!=": {True, False, True, True},
	"<":  {True, False, False, False},
	"<=": {True, True, False, False},
	">":  {False, False, True, False},
	">=": {False, True, True, False},
}

const (
	equal     = 1
	unordered = 3
	// floatDigits is the number of decimal digits that a float64 always preserves.
	floatDigits = 15
)

var (
	textType      = schema.Type{}
	floatType     = schema.Type{Kind: schema.Float}
	timestampType = schema.Type{Kind: schema.Timestamp}
)

type operandKey struct {
	index int
	as    schema.Type
}

// operand is a column or a literal, in the type in which it is compared.
type operand struct {
	index   int // -1 for a literal
	from    schema.Type
	caster  *cast.Caster // nil if it has that type already
	source  *batch.Column
	values  batch.Column
	invalid []int32
	mask    int // applied to row indices: 0 for a literal, -1 for a column
	floats  []float64
	explain explainer
}

func (f *Filter) getColumnOperand(index int, as schema.Type) *operand {
	o := f.operands[operandKey{index, as}]
	if o != nil {
		return o
	}
	o = &operand{index: index, from: f.types[index], mask: -1}
	switch {
	case o.from == as:
	case o.from.Kind == schema.Float && as == floatType:
		// A float32 is compared by its shortest text, so that it equals the literal 0.1. NaN stays valid.
		o.caster = cast.New(o.from, as, cast.Syntax{})
	default:
		o.caster = cast.New(o.from, as, f.syntax)
	}
	o.explain = func(row int) *valueError {
		return newCastError(fmt.Sprintf("column %q: ", f.Columns[index]), o.caster, row)
	}
	f.operands[operandKey{index, as}] = o
	return o
}

func (o *operand) load(column *batch.Column) {
	o.source = column
	switch {
	case o.caster == nil:
		o.values = *column
	case o.from.Kind == schema.Int && o.caster.To() == floatType:
		// Rounding is safe here, because ties are compared exactly.
		o.floats = batch.Resize(o.floats, len(column.Ints))
		for row, value := range column.Ints {
			if o.floats[row] = float64(value); value < 0 && o.from.Unsigned {
				o.floats[row] = float64(uint64(value))
			}
		}
		o.values = batch.Column{Floats: o.floats, Nulls: column.Nulls}
	default:
		o.values, o.invalid = o.caster.Convert(column)
	}
}

// mayBeRounded reports whether the row's float may differ from the exact value.
func (o *operand) mayBeRounded(row int) bool {
	if o.from.Kind == schema.Int {
		return math.Abs(o.values.Floats[row]) >= 1e15
	}
	return len(o.caster.Text(row&o.mask)) > floatDigits
}

func (o *operand) getExact(row int) *big.Rat {
	if o.from.Unsigned {
		return new(big.Rat).SetUint64(uint64(o.source.Ints[row]))
	}
	if o.from.Kind == schema.Int {
		return new(big.Rat).SetInt64(o.source.Ints[row])
	}
	return o.caster.Exact(row & o.mask)
}

// markUnknown overrides the result of rows in which o is null or invalid.
func (f *Filter) markUnknown(o *operand, out []Result) {
	for row, null := range o.values.Nulls {
		if null && out[row] != Invalid {
			out[row] = Null
		}
	}
	for _, row := range o.invalid {
		out[row] = Invalid
		f.explainers[row] = o.explain
	}
}

// parseLiteral returns a literal's text and type.
func parseLiteral(node ast.Node) (text string, valueType schema.Type, ok bool) {
	switch n := node.(type) {
	case *ast.StringNode:
		return n.Value, textType, true
	case *ast.BoolNode:
		return strconv.FormatBool(n.Value), schema.Type{Kind: schema.Bool}, true
	case *ast.IntegerNode:
		return strconv.Itoa(n.Value), floatType, true
	case *ast.FloatNode:
		return strconv.FormatFloat(n.Value, 'g', -1, 64), floatType, true
	case *ast.UnaryNode:
		text, valueType, ok = parseLiteral(n.Node)
		return "-" + text, valueType, ok && n.Operator == "-" && valueType == floatType && text[0] != '-'
	case *ast.BuiltinNode:
		return parseLiteralCall(n)
	}
	return "", textType, false
}

// parseLiteralCall handles duration("1h"), and float("18446744073709551615"), which stands for
// an integer that expr cannot parse.
func parseLiteralCall(n *ast.BuiltinNode) (text string, valueType schema.Type, ok bool) {
	if len(n.Arguments) != 1 {
		return "", textType, false
	}
	argument, isString := n.Arguments[0].(*ast.StringNode)
	if !isString {
		return "", textType, false
	}
	if duration, err := time.ParseDuration(argument.Value); n.Name == "duration" && err == nil {
		valueType = schema.Type{Kind: schema.Duration, Unit: schema.Nanos}
		return string((&batch.Column{Ints: []int64{int64(duration)}}).AppendText(nil, valueType, 0)), valueType, true
	}
	if n.Name == "float" && isLongInteger(argument.Value) {
		return argument.Value, floatType, true
	}
	return "", textType, false
}

var isoDate = regexp.MustCompile(`^\d{4}-\d\d-\d\d($|[T ]\d\d:)`)

func isDate(node ast.Node) bool {
	text, _, _ := parseLiteral(node)
	return isoDate.MatchString(text)
}

func isEquality(operator string) bool { return operator == "==" || operator == "!=" }

func (f *Filter) getType(node ast.Node) (valueType schema.Type, simple bool) {
	if index := getColumnIndex(node); index >= 0 {
		return f.types[index], true
	}
	_, valueType, simple = parseLiteral(node)
	return valueType, simple
}

// findCommonType returns the type in which values of types a and b are compared.
func findCommonType(a, b schema.Type) (common schema.Type, ok bool) {
	if a.Kind == schema.Null {
		a = b
	} else if b.Kind == schema.Null {
		b = a
	}
	if a, b = getComparedType(a), getComparedType(b); a.Kind > b.Kind {
		a, b = b, a
	}
	switch {
	case a == b:
		return a, true
	case b.Kind == schema.Timestamp && (a == textType || a.Kind == schema.Date || a.Kind == schema.Timestamp):
		if b.Naive = b.Naive && (a.Naive || a.Kind != b.Kind); a.Unit == schema.Nanos || b.Unit == schema.Millis {
			b.Unit = a.Unit
		}
		return b, true
	case b.Kind == schema.Time && a == textType:
		return schema.Type{Kind: schema.Time, Unit: schema.Nanos}, true
	case b.Kind == schema.Duration && a == floatType: // A duration is then a count of its unit.
		return a, true
	case a.Kind == b.Kind:
		return schema.Widen(a, b)
	}
	return b, a == textType
}

// getComparedType returns the type in which two values of type t are compared.
func getComparedType(t schema.Type) schema.Type {
	switch t.Kind {
	case schema.Int, schema.Float, schema.Decimal:
		return floatType
	case schema.Bool, schema.Date, schema.Timestamp, schema.Time, schema.Duration:
		return t
	}
	return textType
}

// newOperand returns the operand for node, which is compared with a value of type other.
func (f *Filter) newOperand(node ast.Node, as, other schema.Type) (*operand, error) {
	if index := getColumnIndex(node); index >= 0 {
		return f.getColumnOperand(index, as), nil
	}
	text, _, _ := parseLiteral(node)
	if id, err := uuid.Parse(text); err == nil && other.Kind == schema.UUID {
		text = id.String()
	}
	o := &operand{index: -1, caster: cast.New(textType, as, cast.Syntax{Zone: f.syntax.Zone, DateOrder: f.syntax.DateOrder})}
	if o.load(cast.NewTextColumn(text)); o.values.IsNull(0) {
		return nil, fmt.Errorf("%q is not of type %s", text, as)
	}
	return o, nil
}

func (f *Filter) compileComparison(n *ast.BinaryNode) (predicate, error) {
	if subject, ok := matchNullTest(n); ok {
		return f.compileNullTest(n, subject)
	}
	leftType, leftSimple := f.getType(n.Left)
	rightType, rightSimple := f.getType(n.Right)
	if !leftSimple || !rightSimple {
		return f.compileProgram(n)
	}
	as, ok := findCommonType(leftType, rightType)
	if !ok {
		return nil, fmt.Errorf("%s compares %s with %s: write dates in quotes, such as \"2024-01-31\", and booleans as true or false", f.restoreNames(n.String()), leftType, rightType)
	}
	// As text, 1/2/2025 would come before 2024-06-01.
	if as == textType && !isEquality(n.Operator) && (isDate(n.Left) || isDate(n.Right)) {
		as = timestampType
	}
	var sides [2]*operand
	for i, node := range []ast.Node{n.Left, n.Right} {
		var err error
		if sides[i], err = f.newOperand(node, as, [...]schema.Type{rightType, leftType}[i]); err != nil {
			return nil, fmt.Errorf("%s: %w", f.restoreNames(n.String()), err)
		}
	}
	compare := f.newComparison(sides[0], sides[1], as, n.Operator)
	return func(out []Result) {
		compare(out)
		f.markUnknown(sides[0], out)
		f.markUnknown(sides[1], out)
		// A comparison with null is null, even if the other operand is invalid.
		for i, side := range sides {
			for _, row := range side.invalid {
				if sides[1-i].source.IsNull(int(row) & sides[1-i].mask) {
					out[row] = Null
				}
			}
		}
	}, nil
}

func (f *Filter) newComparison(a, b *operand, as schema.Type, operator string) predicate {
	results := comparisonResults[operator]
	equality := isEquality(operator)
	switch {
	case as == floatType:
		return func(out []Result) { compareNumbers(a, b, &results, out) }
	case as != textType:
		return func(out []Result) {
			for row := range out {
				out[row] = results[1+cmp.Compare(a.values.Ints[row&a.mask], b.values.Ints[row&b.mask])]
			}
		}
	case equality && a.index >= 0 && b.index < 0 && b.values.Spans[0].Len <= 8:
		return func(out []Result) { equalShortText(&a.values, b.values.Bytes(0), &results, out) }
	}
	compareText := func(out []Result) {
		for row := range out {
			out[row] = results[1+bytes.Compare(a.values.Bytes(row&a.mask), b.values.Bytes(row&b.mask))]
		}
	}
	if equality || a.index < 0 || b.index < 0 {
		return compareText
	}
	// Two text columns are ordered as numbers in the rows where both are.
	x, y := f.getColumnOperand(a.index, floatType), f.getColumnOperand(b.index, floatType)
	var numeric []Result
	return func(out []Result) {
		numeric = batch.Resize(numeric, len(out))
		compareText(out)
		compareNumbers(x, y, &results, numeric)
		for row := range out {
			switch {
			case !x.values.IsNull(row) && !y.values.IsNull(row):
				out[row] = numeric[row]
			case !x.values.IsNull(row):
				out[row] = f.classifyNonNumeric(y, row)
			case !y.values.IsNull(row):
				out[row] = f.classifyNonNumeric(x, row)
			}
		}
	}
}

// classifyNonNumeric returns the result of comparing non-numeric text with a number:
// Null if the text is blank, otherwise Invalid.
func (f *Filter) classifyNonNumeric(o *operand, row int) Result {
	if len(bytes.TrimSpace(o.caster.Text(row))) == 0 {
		return Null
	}
	f.explainers[row] = o.explain
	return Invalid
}

// compareNumbers relies on rounding being monotonic: only equal floats can hide a
// difference, as between two 19-digit IDs, and those are compared exactly.
func compareNumbers(a, b *operand, results *[4]Result, out []Result) {
	inexact := a.from.Kind != schema.Float && b.from.Kind != schema.Float
	left, right := a.values.Floats, b.values.Floats
	for row := range out {
		x, y := left[row&a.mask], right[row&b.mask]
		order := unordered - 3*int(toResult(x < y)) - 2*int(toResult(x == y)) - int(toResult(x > y))
		if inexact && order == equal && (a.mayBeRounded(row) || b.mayBeRounded(row)) && !a.values.IsNull(row) && !b.values.IsNull(row) {
			if x, y := a.getExact(row), b.getExact(row); x != nil && y != nil {
				order += x.Cmp(y)
			}
		}
		out[row] = results[order&3]
	}
}

// equalShortText compares a word at a time, without a branch to mispredict.
func equalShortText(column *batch.Column, text []byte, results *[4]Result, out []Result) {
	var padded [8]byte
	size := copy(padded[:], text)
	expected := binary.LittleEndian.Uint64(padded[:])
	mask := uint64(1)<<(8*size) - 1
	data := column.Data[:cap(column.Data)]
	for row, span := range column.Spans {
		if int(span.Start)+8 > len(data) {
			out[row] = results[toResult(bytes.Equal(column.Bytes(row), text))]
			continue
		}
		difference := (binary.LittleEndian.Uint64(data[span.Start:])^expected)&mask | uint64(span.Len^uint32(size))
		out[row] = results[toResult(difference == 0)&1]
	}
}

// matchNullTest returns the operand that n compares with nil, if there is one.
func matchNullTest(n *ast.BinaryNode) (subject ast.Node, ok bool) {
	if _, ok := n.Right.(*ast.NilNode); ok {
		return n.Left, true
	}
	_, ok = n.Left.(*ast.NilNode)
	return n.Right, ok
}

func (f *Filter) compileNullTest(n *ast.BinaryNode, subject ast.Node) (predicate, error) {
	index := getColumnIndex(subject)
	matchesNull := n.Operator == "=="
	switch {
	case !isEquality(n.Operator):
		return nil, fmt.Errorf("%s: test for null with == null or != null", f.restoreNames(n.String()))
	case index < 0:
		// An expression over a null is null.
		computed, err := f.compileProgram(n)
		return func(out []Result) {
			computed(out)
			for row, result := range out {
				if result == Null {
					out[row] = toResult(matchesNull)
				}
			}
		}, err
	}
	return func(out []Result) {
		for row := range out {
			out[row] = toResult(f.columns[index].IsNull(row) == matchesNull)
		}
	}, nil
}
