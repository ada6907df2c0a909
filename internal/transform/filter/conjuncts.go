package filter

import (
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/ast"

	"github.com/millrace-io/millrace/internal/schema"
)

func isConjunction(operator string) bool { return operator == "and" || operator == "&&" }
func isDisjunction(operator string) bool { return operator == "or" || operator == "||" }
func isNegation(operator string) bool    { return operator == "not" || operator == "!" }

// listConjuncts splits node at its top-level conjunctions.
func listConjuncts(node ast.Node) []ast.Node {
	if n, ok := node.(*ast.BinaryNode); ok && isConjunction(n.Operator) {
		return append(listConjuncts(n.Left), listConjuncts(n.Right)...)
	}
	return []ast.Node{node}
}

// listColumnIndices returns the distinct indices of the columns that nodes reference.
func listColumnIndices(nodes ...ast.Node) (indices []int) {
	for _, node := range nodes {
		ast.Walk(&node, visitor(func(node *ast.Node) {
			if index := getColumnIndex(*node); index >= 0 && !slices.Contains(indices, index) {
				indices = append(indices, index)
			}
		}))
	}
	return indices
}

// SplitBounds splits the filter at its top-level conjunctions. bounds is a filter of the
// conjuncts that reveal no value of a matching row, or "" if there are none. keyIndices
// are the indices in Columns of the columns that the other conjuncts reference.
func (e *Expression) SplitBounds() (bounds string, keyIndices []int) {
	var texts []string
	var others []ast.Node
	for _, conjunct := range listConjuncts(e.root) {
		switch {
		case len(listColumnIndices(conjunct)) == 0: // It is true if any row matches.
		case isBound(conjunct, false):
			texts = append(texts, e.formatBound(conjunct))
		default:
			others = append(others, conjunct)
		}
	}
	return strings.Join(texts, " and "), listColumnIndices(others...)
}

// isBound reports whether node, or its negation if negated is true, is deterministic and
// has no literal that a matching row's value must equal.
func isBound(node ast.Node, negated bool) bool {
	if n, ok := node.(*ast.UnaryNode); ok && isNegation(n.Operator) {
		return isBound(n.Node, !negated)
	}
	n, ok := node.(*ast.BinaryNode)
	if !ok {
		return false
	}
	if isConjunction(n.Operator) || isDisjunction(n.Operator) {
		return isBound(n.Left, negated) && isBound(n.Right, negated)
	}
	if comparisons := expandIn(n); comparisons != nil {
		return !slices.ContainsFunc(comparisons, func(comparison ast.Node) bool { return !isBound(comparison, negated) })
	}
	if _, ok := comparisonResults[n.Operator]; !ok || !isOperand(n.Left) || !isOperand(n.Right) {
		return false
	}
	if _, nullTest := matchNullTest(n); nullTest || !isEquality(n.Operator) || (n.Operator == "==") == negated {
		return true
	}
	// An equation can be solved for its only column, unless it compares a remainder.
	return len(listColumnIndices(n)) > 1 || isRemainder(n.Left) || isRemainder(n.Right)
}

func isRemainder(node ast.Node) bool {
	n, ok := node.(*ast.BinaryNode)
	return ok && n.Operator == "%"
}

// isOperand reports whether node is a column, a literal, or arithmetic without text.
func isOperand(node ast.Node) bool {
	isNumeric := func(node ast.Node) bool { return !isText(node) && isOperand(node) }
	switch n := node.(type) {
	case *ast.IdentifierNode, *ast.StringNode, *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode, *ast.NilNode:
		return true
	case *ast.BuiltinNode:
		_, _, isLiteral := parseLiteral(n)
		return isLiteral
	case *ast.UnaryNode:
		return isArithmetic(n.Operator) && isNumeric(n.Node)
	case *ast.BinaryNode:
		return isArithmetic(n.Operator) && isNumeric(n.Left) && isNumeric(n.Right)
	}
	return false
}

// formatBound returns a node that isBound accepts as text that Parse accepts.
func (e *Expression) formatBound(node ast.Node) string {
	switch n := node.(type) {
	case *ast.IdentifierNode:
		return "`" + strings.ReplaceAll(e.Columns[getColumnIndex(n)], "`", "``") + "`"
	case *ast.FloatNode:
		return strconv.FormatFloat(n.Value, 'e', -1, 64) // String would make an integer of 1.0.
	case *ast.UnaryNode:
		return "(" + n.Operator + " " + e.formatBound(n.Node) + ")"
	case *ast.BinaryNode:
		return "(" + e.formatBound(n.Left) + " " + n.Operator + " " + e.formatBound(n.Right) + ")"
	case *ast.ArrayNode:
		members := make([]string, len(n.Nodes))
		for i, member := range n.Nodes {
			members[i] = e.formatBound(member)
		}
		return "[" + strings.Join(members, ", ") + "]"
	}
	return node.String()
}

// ListRequiredTexts returns texts of which every matching row has one as the value of a
// column, or nil if the filter implies none. types has the type of each of Columns.
func (e *Expression) ListRequiredTexts(types []schema.Type) []string {
	for _, conjunct := range listConjuncts(e.root) {
		if texts := listEqualTexts(conjunct, types); texts != nil {
			return texts
		}
	}
	return nil
}

func listEqualTexts(node ast.Node, types []schema.Type) (texts []string) {
	n, ok := node.(*ast.BinaryNode)
	if !ok {
		return nil
	}
	if literal, ok := n.Right.(*ast.StringNode); ok && n.Operator == "==" {
		if index := getColumnIndex(n.Left); index >= 0 && types[index] == textType {
			return []string{literal.Value}
		}
	}
	alternatives := expandIn(n)
	if isDisjunction(n.Operator) {
		alternatives = []ast.Node{n.Left, n.Right}
	}
	for _, alternative := range alternatives {
		more := listEqualTexts(alternative, types)
		if more == nil {
			return nil
		}
		texts = append(texts, more...)
	}
	return texts
}

// ListLiterals returns the text of each string and integer in the filter.
func (e *Expression) ListLiterals() (literals []string) {
	ast.Find(e.root, func(node ast.Node) bool {
		switch literal := node.(type) {
		case *ast.StringNode:
			literals = append(literals, literal.Value)
		case *ast.IntegerNode:
			literals = append(literals, strconv.Itoa(literal.Value))
		}
		return false
	})
	return literals
}
