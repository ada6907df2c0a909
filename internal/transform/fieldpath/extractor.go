// Package fieldpath selects a nested field, such as user.geo.country, from a column.
package fieldpath

import (
	"encoding/json/jsontext"
	"slices"
	"strings"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform/jsonsplit"
)

// Extractor reads one path from one column after another. It is not safe for concurrent use.
type Extractor struct {
	from, to schema.Type
	// branches is empty at the end of the path.
	branches []branch
	splitter jsonsplit.Splitter
	out      batch.Column
}

// branch is one way to continue a path. A name may contain dots, so it may span several segments.
type branch struct {
	name  string
	child int // of a struct or a map
	next  *Extractor
}

// New returns the Extractor of path in values of type from, or false if they cannot have it.
func New(from schema.Type, path []string) (*Extractor, bool) {
	e := &Extractor{from: from, to: from}
	switch {
	case len(path) == 0:
		return e, true
	case from.Kind == schema.Null:
		e.branches = []branch{{}}
		return e, true
	case from.Kind == schema.String || from.Kind == schema.JSON:
		return newJSONExtractor(path), true
	case from.Kind == schema.Struct:
		index := schema.NewNameIndex(from.Children())
		e.addBranches(path, index.FindExact)
		if len(e.branches) == 0 {
			e.addBranches(path, index.Find)
		}
	case from.Kind == schema.Map && from.Children()[0].Type.Kind == schema.String:
		e.addBranches(path, func(string) int { return 1 })
	}
	return e, len(e.branches) > 0
}

// addBranches adds the prefixes of path that name a child with the rest of it. The first
// determines the type.
func (e *Extractor) addBranches(path []string, findChild func(name string) int) {
	for i := range path {
		name := strings.Join(path[:i+1], ".")
		child := findChild(name)
		if child < 0 {
			continue
		}
		if next, ok := New(e.from.Children()[child].Type, path[i+1:]); ok && (len(e.branches) == 0 || next.to == e.to) {
			e.to = next.to
			e.branches = append(e.branches, branch{name: name, child: child, next: next})
		}
	}
}

// newJSONExtractor shares one Extractor for each suffix of path.
func newJSONExtractor(path []string) *Extractor {
	suffixes := make([]*Extractor, len(path)+1)
	for start := len(path) - 1; start >= 0; start-- {
		suffixes[start] = &Extractor{}
		for end := start + 1; end <= len(path); end++ {
			suffixes[start].branches = append(suffixes[start].branches, branch{name: strings.Join(path[start:end], "."), next: suffixes[end]})
		}
	}
	return suffixes[0]
}

// Type returns the type of Extract's result.
func (e *Extractor) Type() schema.Type { return e.to }

// Extract returns each row's value at the path, or null. The result is valid until the next
// call. found is true if a row has the path, even with a null, and always for a struct's field.
func (e *Extractor) Extract(in *batch.Column) (out batch.Column, found bool) {
	if len(e.branches) == 0 {
		return *in, true
	}
	e.out.ResetAs(e.to)
	found = e.isStatic()
	for row := range in.Len() {
		if e.appendRow(&e.out, in, row) {
			found = true
		} else {
			e.out.AppendNull(e.to)
		}
		if len(e.out.Literals) == row {
			e.out.Literals = append(e.out.Literals, false)
		}
	}
	out = e.out
	if !slices.Contains(out.Nulls, true) {
		out.Nulls = nil
	}
	if !slices.Contains(out.Literals, true) {
		out.Literals = nil
	}
	return out, found
}

// isStatic reports whether the type alone shows that the path exists.
func (e *Extractor) isStatic() bool {
	return len(e.branches) == 0 || e.from.Kind == schema.Struct && slices.ContainsFunc(e.branches, func(b branch) bool { return b.next.isStatic() })
}

// appendRow appends the value at the path in a row of in to out, if the row has the path.
func (e *Extractor) appendRow(out, in *batch.Column, row int) (found bool) {
	switch {
	case len(e.branches) == 0:
		out.AppendRow(in, e.to, row)
		return true
	case in.IsNull(row):
		return false
	case !e.from.IsNested():
		return e.appendFromJSON(out, in.Bytes(row))
	case e.from.Kind == schema.Struct:
		return slices.ContainsFunc(e.branches, func(b branch) bool {
			return b.next.appendRow(out, &in.Children[b.child], int(in.Spans[row].Start))
		})
	}
	return e.searchKeys(&in.Children[0], in.Spans[row], func(b *branch, index int) bool {
		return b.next.appendRow(out, &in.Children[b.child], index)
	})
}

func (e *Extractor) appendFromJSON(out *batch.Column, text []byte) (found bool) {
	if !e.splitter.Split(text, jsontext.KindBeginObject) {
		return false
	}
	return e.searchKeys(&e.splitter.Keys, batch.Span{Len: uint32(e.splitter.Keys.Len())}, func(b *branch, index int) bool {
		value := e.splitter.Values.Bytes(index)
		if b.next != nil {
			return b.next.appendFromJSON(out, value)
		}
		jsonsplit.AppendValue(out, value)
		return true
	})
}

// searchKeys calls descend for each branch whose name is one of the keys in span, until it
// returns true. Keys match only exactly, because one row cannot show that two spellings mean the same.
func (e *Extractor) searchKeys(keys *batch.Column, span batch.Span, descend func(b *branch, index int) bool) bool {
	for i := range e.branches {
		if index := e.branches[i].findExactKey(keys, span); index >= 0 && descend(&e.branches[i], index) {
			return true
		}
	}
	return false
}

// findExactKey returns the index of the last key that equals b.name, or -1.
func (b *branch) findExactKey(keys *batch.Column, span batch.Span) int {
	for index := int(span.Start+span.Len) - 1; index >= int(span.Start); index-- {
		if string(keys.Bytes(index)) == b.name {
			return index
		}
	}
	return -1
}
