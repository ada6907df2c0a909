// Package filter decides which rows a filter keeps. Expressions are those of
// expr-lang/expr, with nulls treated as SQL treats them.
package filter

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"

	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform/cast"
)

// In the syntax tree, a column is named by columnPrefix and its index in
// Expression.Columns.
const columnPrefix = "$column"

// Expression is a parsed filter. It is safe for concurrent use.
type Expression struct {
	// Columns are the names that the filter uses, as first written.
	Columns []string
	root    ast.Node
}

// Parse parses a filter, and reports every error that does not depend on column types.
func Parse(text string) (*Expression, error) {
	for _, token := range tokenPattern.FindAllString(text, -1) {
		if token[0]-'0' <= 9 && strings.Contains(token, "-") {
			return nil, fmt.Errorf("%s would be a subtraction: put dates in quotes", token)
		}
	}
	e := &Expression{}
	tree, err := parser.Parse(tokenPattern.ReplaceAllStringFunc(text, e.translateToken))
	if err != nil {
		return nil, fmt.Errorf("%s: write it like city == \"Seoul\" and `unit price` > 9.5 and size in [1, 2]", e.describeError(err))
	}
	e.root = tree.Node
	if err := e.resolveNames(); err != nil {
		return nil, err
	}
	if len(e.Columns) == 0 {
		return nil, errors.New("it uses no column: put `backticks` around names, and quotes only around values")
	}
	_, err = e.Bind(make([]schema.Type, len(e.Columns)), cast.Syntax{})
	return e, err
}

var tokenPattern = regexp.MustCompile(`(?is)"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|` + "`(?:[^`]|``)*`" +
	`|\d{4}-\d\d?-\d\d?|\d*\.\d+|is\s+(?:not\s+)?null\b|[\pL\pN_$]+|<>|[=!<>]=|=`)

// translateToken converts quoted names and SQL keywords to expr syntax.
func (e *Expression) translateToken(token string) string {
	if token[0] == '`' {
		return " " + e.addReference(strings.ReplaceAll(token[1:len(token)-1], "``", "`")) + " "
	}
	if isLongInteger(token) {
		return `float("` + token + `")`
	}
	switch word := strings.ToLower(strings.Join(strings.Fields(token), " ")); word {
	case "and", "or", "not", "in", "true", "false":
		return word
	case "null":
		return "nil"
	case "is null":
		return "== nil"
	case "is not null":
		return "!= nil"
	case "=":
		return "=="
	case "<>":
		return "!="
	default:
		return token
	}
}

// isLongInteger reports whether text is the digits of an integer that exceeds an int64.
func isLongInteger(text string) bool {
	_, err := strconv.ParseInt(text, 10, 64)
	return errors.Is(err, strconv.ErrRange) && strings.Trim(text, "0123456789") == ""
}

func (e *Expression) addReference(name string) string {
	index := slices.IndexFunc(e.Columns, func(other string) bool { return schema.NormalizeName(other) == schema.NormalizeName(name) })
	if index < 0 {
		index = len(e.Columns)
		e.Columns = append(e.Columns, name)
	}
	return columnPrefix + strconv.Itoa(index)
}

// getColumnIndex returns the index of the column that node names, or -1.
func getColumnIndex(node ast.Node) int {
	if name, ok := node.(*ast.IdentifierNode); ok {
		if digits, found := strings.CutPrefix(name.Value, columnPrefix); found {
			if index, err := strconv.Atoi(digits); err == nil {
				return index
			}
		}
	}
	return -1
}

type visitor func(*ast.Node)

func (v visitor) Visit(node *ast.Node) { v(node) }

func (e *Expression) resolveNames() (err error) {
	ast.Walk(&e.root, visitor(func(node *ast.Node) {
		switch n := (*node).(type) {
		case *ast.IdentifierNode:
			if index := getColumnIndex(n); index < 0 || index >= len(e.Columns) {
				n.Value = e.addReference(n.Value)
			}
		case *ast.CallNode:
			if index := getColumnIndex(n.Callee); index >= 0 {
				err = fmt.Errorf("unknown function %s: there are lower, upper, trim, len, abs, round, date and the others of expr-lang.org", e.Columns[index])
			}
		case *ast.BinaryNode:
			// expr parses "not a == b" as "(not a) == b". Use SQL's precedence instead.
			if negation, ok := n.Left.(*ast.UnaryNode); ok && negation.Operator == "not" && isPredicateOperator(n.Operator) {
				n.Left = negation.Node
				*node = &ast.UnaryNode{Operator: "!", Node: n}
			}
		}
	}))
	return err
}

var referencePattern = regexp.MustCompile(regexp.QuoteMeta(columnPrefix) + `\d+`)

// restoreNames replaces the column references in text with column names.
func (e *Expression) restoreNames(text string) string {
	return referencePattern.ReplaceAllStringFunc(text, func(reference string) string {
		if index := getColumnIndex(&ast.IdentifierNode{Value: reference}); index >= 0 && index < len(e.Columns) {
			return e.Columns[index]
		}
		return reference
	})
}

// describeError formats err without expr's snippet of the translated source.
func (e *Expression) describeError(err error) string {
	if located, ok := errors.AsType[*file.Error](err); ok {
		return e.restoreNames(located.Message)
	}
	return e.restoreNames(err.Error())
}
