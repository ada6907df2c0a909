package filter

import (
	"bytes"
	"slices"

	"github.com/expr-lang/expr/ast"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform/cast"
)

// Statistics describe a column's values in a set of rows. The zero value describes any.
type Statistics struct {
	// Bounds is empty, or has two rows: no value is less than the first or greater than the
	// second. BoundsType is the column's type, or a timestamp if the column's text is dates.
	Bounds     batch.Column
	BoundsType schema.Type
	NoNulls    bool
	// Constant is true if both rows of Bounds have the value of every row, which may be null.
	Constant bool
}

// ResultSet is a set of Results.
type ResultSet uint8

const anyResult ResultSet = 1<<(Invalid+1) - 1

// Contains reports whether result is in s.
func (s ResultSet) Contains(result Result) bool { return s>>result&1 != 0 }

// IsOnly reports whether s has result and no other.
func (s ResultSet) IsOnly(result Result) bool { return s == 1<<result }

// mapResults returns the set of the values of mapping for the elements of s.
func (s ResultSet) mapResults(mapping *[4]Result) (mapped ResultSet) {
	for result, value := range mapping {
		if s.Contains(Result(result)) {
			mapped |= 1 << value
		}
	}
	return mapped
}

// PredictResults returns the results that the filter may have on a set of rows, given the
// type and the statistics of each of Columns.
func (e *Expression) PredictResults(types []schema.Type, statistics []Statistics) ResultSet {
	return (&predictor{e, types, statistics}).predict(e.root)
}

type predictor struct {
	expression *Expression
	types      []schema.Type
	statistics []Statistics
}

func (p *predictor) predict(node ast.Node) ResultSet {
	if n, ok := node.(*ast.UnaryNode); ok && isNegation(n.Operator) {
		return p.predict(n.Node).mapResults(&negation)
	}
	n, isBinary := node.(*ast.BinaryNode)
	switch {
	case isBinary && isConjunction(n.Operator):
		return p.combine(&conjunction, n.Left, n.Right)
	case isBinary && isDisjunction(n.Operator):
		return p.combine(&disjunction, n.Left, n.Right)
	case !slices.ContainsFunc(listColumnIndices(node), func(index int) bool { return !p.statistics[index].Constant }):
		return 1 << p.evaluateOnBounds(node, p.types)[0]
	case !isBinary:
		return anyResult
	}
	if comparisons := expandIn(n); comparisons != nil {
		return p.combine(getInTable(n), comparisons...)
	}
	if _, ok := comparisonResults[n.Operator]; ok {
		return p.predictComparison(n)
	}
	return anyResult
}

func (p *predictor) combine(table *[4][4]Result, nodes ...ast.Node) ResultSet {
	combined := p.predict(nodes[0])
	for _, node := range nodes[1:] {
		left, right := combined, p.predict(node)
		combined = 0
		for result := range table {
			if left.Contains(Result(result)) {
				combined |= right.mapResults(&table[result])
			}
		}
	}
	return combined
}

// evaluateOnBounds returns the results of node for the lower and the upper bounds.
func (p *predictor) evaluateOnBounds(node ast.Node, types []schema.Type) []Result {
	bound, err := (&Expression{p.expression.Columns, node}).Bind(types, cast.Syntax{})
	if err != nil {
		return []Result{Invalid, Invalid}
	}
	columns := make([]batch.Column, len(p.statistics))
	for i := range columns {
		columns[i] = p.statistics[i].Bounds
	}
	return bound.Run(columns, 2)
}

func (p *predictor) predictComparison(n *ast.BinaryNode) (results ResultSet) {
	index, other := getColumnIndex(n.Left), n.Right
	if index < 0 {
		index, other = getColumnIndex(n.Right), n.Left
	}
	if index < 0 {
		return anyResult
	}
	statistics := &p.statistics[index]
	if _, nullTest := other.(*ast.NilNode); nullTest {
		if statistics.NoNulls {
			return 1 << toResult(n.Operator == "!=")
		}
		return 1<<True | 1<<False
	}
	orders, ok := p.compareBounds(n, index, other)
	if !ok {
		return anyResult
	}
	for order := min(orders[0], orders[1]); order <= max(orders[0], orders[1]); order++ {
		results |= 1 << comparisonResults[n.Operator][order]
	}
	if !statistics.NoNulls {
		results |= 1 << Null
	}
	return results
}

// compareBounds returns the order of n's operands, a column and other, for each of the
// column's bounds. ok is false if the bounds do not order the values as n does.
func (p *predictor) compareBounds(n *ast.BinaryNode, index int, other ast.Node) (orders [2]int, ok bool) {
	statistics := &p.statistics[index]
	text, literalType, isLiteral := parseLiteral(other)
	if !isLiteral || statistics.Bounds.Len() == 0 || p.types[index].Kind == schema.JSON || p.types[index].Kind == schema.Binary || p.types[index].IsNested() {
		return orders, false
	}
	comparesDates := !isEquality(n.Operator) && isDate(other)
	if statistics.BoundsType == textType {
		for row := range orders {
			order := bytes.Compare(statistics.Bounds.Bytes(row), []byte(text))
			if other == n.Left {
				order = -order
			}
			orders[row] = equal + order
		}
		return orders, literalType == textType && !comparesDates
	}
	types := slices.Clone(p.types)
	types[index] = statistics.BoundsType
	less := p.evaluateOnBounds(&ast.BinaryNode{Operator: "<", Left: n.Left, Right: n.Right}, types)
	greater := p.evaluateOnBounds(&ast.BinaryNode{Operator: ">", Left: n.Left, Right: n.Right}, types)
	for row := range orders {
		if less[row] > True || greater[row] > True {
			return orders, false
		}
		orders[row] = equal - int(less[row]) + int(greater[row])
	}
	return orders, p.types[index] != textType || comparesDates
}
