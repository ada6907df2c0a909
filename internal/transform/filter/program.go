package filter

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/vm"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform/cast"
)

// program evaluates a predicate row by row in expr's virtual machine.
type program struct {
	*Filter
	source       string
	code         *vm.Program
	machine      vm.VM
	names        map[int]string // of the columns that it uses
	env          map[string]any
	handlesNulls bool // it has ?? or a null test

	cell                            batch.Column
	ints, floats, bools, timestamps *cast.Caster
}

// errNull stops a program that computes with a null.
var errNull = errors.New("null")

func (f *Filter) compileProgram(node ast.Node) (predicate, error) {
	p := &program{
		Filter: f, source: node.String(), names: map[int]string{}, env: map[string]any{},
		ints:       cast.New(textType, schema.Type{Kind: schema.Int}, f.syntax),
		floats:     cast.New(textType, floatType, f.syntax),
		bools:      cast.New(textType, schema.Type{Kind: schema.Bool}, f.syntax),
		timestamps: cast.New(textType, timestampType, f.syntax),
	}
	var err error
	p.code, err = expr.Compile(p.source, expr.AsBool(), expr.Patch(visitor(p.patch)), expr.Timezone("UTC"),
		expr.Function("$number", func(args ...any) (any, error) { return p.toNumber(args[0]) }),
		expr.Function("$compare", func(args ...any) (any, error) { return p.compare(args[0].(string), args[1], args[2]) }))
	if err != nil {
		return nil, fmt.Errorf("%s: %s", f.restoreNames(p.source), f.describeError(err))
	}
	if n, ok := node.(*ast.BinaryNode); ok && isArithmetic(n.Operator) {
		return nil, fmt.Errorf("%s is not true or false: compare it with something", f.restoreNames(p.source))
	}
	return p.run, nil
}

func isArithmetic(operator string) bool {
	return slices.Contains([]string{"+", "-", "*", "/", "%", "**", "^"}, operator)
}

// isText reports whether node evaluates to text regardless of the column types.
func isText(node ast.Node) bool {
	switch n := node.(type) {
	case *ast.StringNode:
		return true
	case *ast.BinaryNode:
		return n.Operator == "+" && (isText(n.Left) || isText(n.Right))
	case *ast.BuiltinNode:
		return slices.Contains([]string{"string", "lower", "upper"}, n.Name)
	}
	return false
}

// patch inserts a conversion from text wherever a number is required.
func (p *program) patch(node *ast.Node) {
	call := func(name string, args ...ast.Node) ast.Node {
		return &ast.CallNode{Callee: &ast.IdentifierNode{Value: name}, Arguments: args}
	}
	switch n := (*node).(type) {
	case *ast.IdentifierNode:
		if index := getColumnIndex(n); index >= 0 {
			p.names[index] = n.Value
		}
	case *ast.UnaryNode:
		if isArithmetic(n.Operator) {
			n.Node = call("$number", n.Node)
		}
	case *ast.BuiltinNode:
		if slices.Contains([]string{"abs", "ceil", "floor", "round", "int", "float", "min", "max"}, n.Name) {
			for i, argument := range n.Arguments {
				n.Arguments[i] = call("$number", argument)
			}
		}
	case *ast.BinaryNode:
		_, nullTest := matchNullTest(n)
		_, comparison := comparisonResults[n.Operator]
		switch {
		case nullTest || n.Operator == "??":
			p.handlesNulls = true
		case comparison:
			ast.Patch(node, call("$compare", &ast.StringNode{Value: n.Operator}, n.Left, n.Right))
		case isArithmetic(n.Operator) && !isText(n):
			n.Left, n.Right = call("$number", n.Left), call("$number", n.Right)
		}
	}
}

func (p *program) run(out []Result) {
	explain := p.explain
	for row := range out {
		if out[row], _ = p.evaluate(row); out[row] == Invalid {
			p.explainers[row] = explain
		}
	}
}

func (p *program) explain(row int) *valueError {
	_, err := p.evaluate(row)
	// The errors of expr's built-in functions quote their arguments.
	redacted := "the expression cannot be evaluated for the row's values"
	if cause, ok := errors.AsType[*valueError](err); ok {
		redacted = cause.redacted
	}
	prefix := p.restoreNames(p.source) + ": "
	return &valueError{prefix + p.describeError(err), prefix + redacted}
}

func (p *program) evaluate(row int) (Result, error) {
	hasNull := false
	for index, name := range p.names {
		p.env[name] = getCell(&p.columns[index], p.types[index], row)
		hasNull = hasNull || p.columns[index].IsNull(row)
	}
	if hasNull && !p.handlesNulls {
		return Null, nil
	}
	result, err := p.machine.Run(p.code, p.env)
	switch {
	case err == nil:
		return toResult(result == true), nil
	case errors.Is(err, errNull), hasNull && strings.Contains(p.describeError(err), "nil"):
		return Null, nil
	default:
		return Invalid, err
	}
}

func getCell(column *batch.Column, valueType schema.Type, row int) any {
	if column.IsNull(row) {
		return nil
	}
	switch kind := valueType.Kind; {
	case kind == schema.Decimal, kind == schema.Float && valueType.Bits == 32, valueType.Unsigned && column.Ints[row] < 0:
		nearest, _ := strconv.ParseFloat(string(column.AppendText(nil, valueType, row)), 64)
		return nearest
	case kind == schema.Int, kind == schema.Duration:
		return int(column.Ints[row])
	case kind == schema.Float:
		return column.Floats[row]
	case kind == schema.Bool:
		return column.Ints[row] != 0
	case kind == schema.Date, kind == schema.Timestamp:
		return valueType.Time(column.Ints[row])
	case kind <= schema.Binary:
		return string(column.Bytes(row))
	default:
		return string(column.AppendText(nil, valueType, row))
	}
}

// convert casts value if it is text, and returns other values unchanged.
func (p *program) convert(value any, caster *cast.Caster) (any, error) {
	if text, ok := value.(string); ok {
		p.cell.Reset()
		p.cell.AppendBytes([]byte(text))
		converted, invalid := caster.Convert(&p.cell)
		if len(invalid) > 0 {
			return nil, newCastError("", caster, 0)
		}
		value = getCell(&converted, caster.To(), 0)
	}
	if value == nil {
		return nil, errNull
	}
	return value, nil
}

func (p *program) toNumber(value any) (any, error) {
	number, err := p.convert(value, p.floats)
	if f, ok := number.(float64); ok && number != value && f == math.Trunc(f) {
		if integer, invalid := p.ints.Convert(&p.cell); len(invalid) == 0 {
			return int(integer.Ints[0]), nil
		}
	}
	return number, err
}

// coerceLike converts text to the type of other.
func (p *program) coerceLike(value, other any) (any, error) {
	switch other.(type) {
	case nil:
		return nil, errNull
	case int, float64:
		return p.toNumber(value)
	case bool:
		return p.convert(value, p.bools)
	case time.Time:
		return p.convert(value, p.timestamps)
	}
	return value, nil
}

func (p *program) compare(operator string, a, b any) (_ any, err error) {
	if a, err = p.coerceLike(a, b); err != nil {
		return nil, err
	}
	if b, err = p.coerceLike(b, a); err != nil {
		return nil, err
	}
	order, ok := compareValues(a, b)
	if !ok {
		return nil, &valueError{fmt.Sprintf("cannot compare %v with %v", a, b), fmt.Sprintf("cannot compare %T with %T", a, b)}
	}
	return comparisonResults[operator][order] == True, nil
}

// compareValues returns an index into an entry of comparisonResults.
func compareValues(a, b any) (order int, ok bool) {
	switch x := a.(type) {
	case string:
		y, ok := b.(string)
		return equal + cmp.Compare(x, y), ok
	case bool:
		y, ok := b.(bool)
		return equal + cmp.Compare(toResult(x), toResult(y)), ok
	case time.Time:
		y, ok := b.(time.Time)
		return equal + x.Compare(y), ok
	case time.Duration:
		y, ok := b.(time.Duration)
		return equal + cmp.Compare(x, y), ok
	case int:
		if y, ok := b.(int); ok {
			return equal + cmp.Compare(x, y), true
		}
		return compareValues(float64(x), b)
	case float64:
		y, ok := b.(float64)
		if integer, isInt := b.(int); isInt {
			y = float64(integer)
			ok = true
		}
		if math.IsNaN(x) || math.IsNaN(y) {
			return unordered, ok
		}
		return equal + cmp.Compare(x, y), ok
	}
	return 0, false
}
