package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

type nodeKind int

const (
	emptyNode nodeKind = iota // a key without a value
	scalarNode
	sequenceNode
	mappingNode
)

// node is a YAML value in its source form, with aliases and merges resolved. YAML's
// implicit typing is not used, because it turns 007 into 7.
type node struct {
	kind    nodeKind
	line    int
	text    string
	isNull  bool // an unquoted null or ~
	items   []*node
	entries []mappingEntry
}

type mappingEntry struct {
	key   string
	line  int
	value *node
}

// lineError is an error at a line of a pipeline file.
type lineError struct {
	line int
	err  error
}

const quoteHint = "put a value in single quotes if it starts with one of * ! & { [ % @ or contains \": \""

// parseDocument parses one YAML document. Its errors never quote text, which may contain a
// secret.
func parseDocument(text string) (*node, *lineError) {
	tokens := lexer.Tokenize(strings.ReplaceAll(text, "\r\n", "\n"))
	if lineErr := checkDepth(tokens); lineErr != nil {
		return nil, lineErr
	}
	file, err := parser.Parse(tokens, 0)
	if err != nil {
		return nil, newSyntaxError(err)
	}
	reader := treeReader{anchors: map[string]*node{}}
	root := &node{}
	for _, document := range file.Docs {
		if document.Body == nil || document.Body.Type() == ast.DirectiveType {
			continue
		}
		if root.kind != emptyNode {
			return nil, &lineError{document.Body.GetToken().Position.Line, errors.New("a second document starts here; a file defines one pipeline")}
		}
		root = reader.readNode(document.Body)
	}
	return root, reader.firstError
}

// checkDepth rejects deep nesting, which costs the parser quadratic memory.
func checkDepth(tokens token.Tokens) *lineError {
	const maxDepth = 32
	brackets, dashes := 0, 0
	for _, next := range tokens {
		switch next.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets--
		case token.SequenceEntryType:
			dashes++
		default:
			dashes = 0
		}
		if brackets+dashes > maxDepth {
			return &lineError{next.Position.Line, fmt.Errorf("nested deeper than the limit of %d levels", maxDepth)}
		}
	}
	return nil
}

func newSyntaxError(err error) *lineError {
	syntax, ok := errors.AsType[yaml.Error](err)
	if !ok || syntax.GetToken() == nil {
		return &lineError{1, errors.New("not valid YAML")}
	}
	message, line := syntax.GetMessage(), syntax.GetToken().Position.Line
	if strings.HasPrefix(message, "mapping key ") { // Duplicate key.
		return &lineError{line, errors.New(message)}
	}
	// A block scalar's header is the only value that the library's messages quote.
	if strings.Contains(message, "header") {
		message = "a value starts with | or >"
	}
	return &lineError{line, fmt.Errorf("not valid YAML (%s); check the indentation, and %s", message, quoteHint)}
}

type treeReader struct {
	anchors    map[string]*node
	firstError *lineError
}

func (r *treeReader) recordError(line int, message string) *node {
	if r.firstError == nil {
		r.firstError = &lineError{line, errors.New(message)}
	}
	return &node{line: line}
}

func (r *treeReader) readNode(astNode ast.Node) *node {
	start := astNode.GetToken()
	line := start.Position.Line
	switch astNode := astNode.(type) {
	case *ast.AnchorNode:
		value := r.readNode(astNode.Value)
		if value.kind == emptyNode {
			return r.recordError(line, "an anchor without a value; "+quoteHint)
		}
		r.anchors[astNode.Name.GetToken().Value] = value
		return value
	case *ast.AliasNode:
		if value, found := r.anchors[astNode.Value.GetToken().Value]; found {
			return value
		}
		return r.recordError(line, "an alias without an anchor; "+quoteHint)
	case *ast.TagNode:
		return r.recordError(line, "YAML tags are not supported; "+quoteHint)
	case *ast.MappingKeyNode:
		return r.readNode(astNode.Value)
	case *ast.MappingNode:
		return r.readMapping(line, astNode.Values)
	case *ast.SequenceNode:
		list := &node{kind: sequenceNode, line: line}
		for _, item := range astNode.Values {
			list.items = append(list.items, r.readNode(item))
		}
		return list
	case *ast.LiteralNode:
		return &node{kind: scalarNode, line: line, text: strings.TrimRight(astNode.Value.Value, "\n")}
	}
	if start.Type == token.ImplicitNullType {
		return &node{line: line}
	}
	return &node{kind: scalarNode, line: line, text: start.Value, isNull: astNode.Type() == ast.NullType}
}

func (r *treeReader) readMapping(line int, pairs []*ast.MappingValueNode) *node {
	result := &node{kind: mappingNode, line: line}
	var merged []*node
	for _, pair := range pairs {
		key, value := r.readNode(pair.Key), r.readNode(pair.Value)
		switch {
		case !pair.Key.IsMergeKey():
			result.entries = append(result.entries, mappingEntry{key.text, key.line, value})
		case value.kind == sequenceNode:
			merged = append(merged, value.items...)
		default:
			merged = append(merged, value)
		}
	}
	for _, base := range merged {
		if base.kind != mappingNode {
			return r.recordError(base.line, "only mappings can be merged with <<")
		}
		for _, inherited := range base.entries {
			if !slices.ContainsFunc(result.entries, func(existing mappingEntry) bool { return existing.key == inherited.key }) {
				result.entries = append(result.entries, inherited)
			}
		}
	}
	return result
}
