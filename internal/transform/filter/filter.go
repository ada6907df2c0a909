package filter

import (
	"bytes"
	"fmt"
	"regexp"

	"github.com/expr-lang/expr/ast"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform/cast"
)

// Result is the value of a filter for one row.
type Result uint8

// Only True keeps a row. Invalid means that a value could not be compared, and that the rest
// of the expression does not determine the result.
const (
	False Result = iota
	True
	Null
	Invalid
)

var (
	negation    = [4]Result{True, False, Null, Invalid}
	conjunction = [4][4]Result{{False, False, False, False}, {False, True, Null, Invalid}, {False, Null, Null, Invalid}, {False, Invalid, Invalid, Invalid}}
	disjunction = [4][4]Result{{False, True, Null, Invalid}, {True, True, True, True}, {Null, True, Null, Invalid}, {Invalid, True, Invalid, Invalid}}
)

func toResult(condition bool) Result {
	if condition {
		return True
	}
	return False
}

// predicate writes one Result per row to out.
type predicate func(out []Result)

// Filter is an Expression bound to types. It is not safe for concurrent use.
type Filter struct {
	*Expression
	types     []schema.Type
	syntax    cast.Syntax
	predicate predicate
	columns   []batch.Column
	out       []Result
	// explainers holds, for each Invalid row, a function that returns the reason.
	explainers []explainer
	// operands are shared, so that a column is converted once per batch.
	operands map[operandKey]*operand
}

// Bind prepares the filter for Columns of these types, whose text is written in
// the given syntax.
func (e *Expression) Bind(types []schema.Type, syntax cast.Syntax) (*Filter, error) {
	syntax.Comparing = true
	f := &Filter{Expression: e, types: types, syntax: syntax, operands: map[operandKey]*operand{}}
	var err error
	f.predicate, err = f.compile(e.root)
	return f, err
}

// Run evaluates the filter, given one column for each of Columns. The results are valid
// until the next call.
func (f *Filter) Run(columns []batch.Column, rows int) []Result {
	f.columns = columns
	f.out = batch.Resize(f.out, rows)
	f.explainers = batch.Resize(f.explainers, rows)
	for _, o := range f.operands {
		o.load(&columns[o.index])
	}
	f.predicate(f.out)
	return f.out
}

// Explain returns the reason why the last Run reported row as Invalid.
func (f *Filter) Explain(row int) string { return f.explainers[row](row).message }

// ExplainRedacted is Explain without any of the row's values.
func (f *Filter) ExplainRedacted(row int) string { return f.explainers[row](row).redacted }

// explainer returns the reason why a row is Invalid.
type explainer func(row int) *valueError

// valueError has one message that may quote a row's values, and one that does not.
type valueError struct{ message, redacted string }

func (e *valueError) Error() string { return e.message }

func newCastError(prefix string, caster *cast.Caster, row int) *valueError {
	return &valueError{prefix + caster.Explain(row), prefix + caster.ExplainRedacted(row)}
}

func (f *Filter) compile(node ast.Node) (predicate, error) {
	switch n := node.(type) {
	case *ast.IdentifierNode:
		return f.compileComparison(&ast.BinaryNode{Operator: "==", Left: n, Right: &ast.BoolNode{Value: true}})
	case *ast.UnaryNode:
		if isNegation(n.Operator) {
			inner, err := f.compile(n.Node)
			return func(out []Result) {
				inner(out)
				for row, result := range out {
					out[row] = negation[result&3]
				}
			}, err
		}
	case *ast.BinaryNode:
		switch n.Operator {
		case "and", "&&":
			return f.combine(&conjunction, n.Left, n.Right)
		case "or", "||":
			return f.combine(&disjunction, n.Left, n.Right)
		case "in":
			return f.compileIn(n)
		case "contains", "startsWith", "endsWith", "matches":
			return f.compileSearch(n)
		case "==", "!=", "<", "<=", ">", ">=":
			return f.compileComparison(n)
		}
	}
	return f.compileProgram(node)
}

func isPredicateOperator(operator string) bool {
	switch operator {
	case "in", "contains", "startsWith", "endsWith", "matches":
		return true
	}
	return comparisonResults[operator] != [4]Result{}
}

func (f *Filter) combine(table *[4][4]Result, nodes ...ast.Node) (predicate, error) {
	predicates := make([]predicate, len(nodes))
	for i, node := range nodes {
		var err error
		if predicates[i], err = f.compile(node); err != nil {
			return nil, err
		}
	}
	var other []Result
	return func(out []Result) {
		other = batch.Resize(other, len(out))
		predicates[0](out)
		for _, next := range predicates[1:] {
			next(other)
			for row, result := range other {
				out[row] = table[out[row]&3][result&3]
			}
		}
	}, nil
}

// expandIn returns the comparisons that a test for a range or a list consists of, or nil
// if n is none. getInTable combines them.
func expandIn(n *ast.BinaryNode) (comparisons []ast.Node) {
	if n.Operator != "in" {
		return nil
	}
	compare := func(operator string, to ast.Node) ast.Node {
		return &ast.BinaryNode{Operator: operator, Left: n.Left, Right: to}
	}
	if bounds, ok := n.Right.(*ast.BinaryNode); ok && bounds.Operator == ".." {
		return []ast.Node{compare(">=", bounds.Left), compare("<=", bounds.Right)}
	}
	if list, ok := n.Right.(*ast.ArrayNode); ok {
		for _, member := range list.Nodes {
			comparisons = append(comparisons, compare("==", member))
		}
	}
	return comparisons
}

func getInTable(n *ast.BinaryNode) *[4][4]Result {
	if _, isList := n.Right.(*ast.ArrayNode); isList {
		return &disjunction
	}
	return &conjunction
}

func (f *Filter) compileIn(n *ast.BinaryNode) (predicate, error) {
	if getColumnIndex(n.Right) >= 0 || isText(n.Right) {
		return nil, fmt.Errorf("%s: in takes a list such as [\"a\", \"b\"]; to search text, use contains", f.restoreNames(n.String()))
	}
	comparisons := expandIn(n)
	if comparisons == nil {
		return f.compileProgram(n)
	}
	set := map[string]bool{}
	for _, text := range listEqualTexts(n, f.types) {
		set[text] = true
	}
	const maxLinearSearch = 3 // up to here, comparisons are faster than a map lookup
	if len(set) > maxLinearSearch {
		return f.newTextPredicate(getColumnIndex(n.Left), func(text []byte) bool { return set[string(text)] }), nil
	}
	return f.combine(getInTable(n), comparisons...)
}

func (f *Filter) compileSearch(n *ast.BinaryNode) (predicate, error) {
	index := getColumnIndex(n.Left)
	literal, ok := n.Right.(*ast.StringNode)
	if index < 0 || !ok {
		return f.compileProgram(n)
	}
	if n.Operator == "matches" {
		pattern, err := regexp.Compile(literal.Value)
		if err != nil {
			return nil, err
		}
		return f.newTextPredicate(index, pattern.Match), nil
	}
	search := map[string]func(text, part []byte) bool{
		"contains": bytes.Contains, "startsWith": bytes.HasPrefix, "endsWith": bytes.HasSuffix,
	}[n.Operator]
	part := []byte(literal.Value)
	return f.newTextPredicate(index, func(text []byte) bool { return search(text, part) }), nil
}

func (f *Filter) newTextPredicate(index int, condition func([]byte) bool) predicate {
	o := f.getColumnOperand(index, schema.Type{})
	return func(out []Result) {
		for row := range out {
			out[row] = toResult(condition(o.values.Bytes(row)))
		}
		f.markUnknown(o, out)
	}
}
