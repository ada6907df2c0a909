package parquet

import (
	"bytes"

	"github.com/parquet-go/bitpack/unsafecast"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
)

const errNullKey = unsupportedError("a map has a null key")

// nestedReader assembles nested columns from the levels of their leaves, one node at a time.
type nestedReader struct {
	roots   []*node
	columns []batch.Column // one per root
	leaves  []leafReader   // one per leaf of the file; only those of roots have a chunkReader

	maxRecordBytes int
	maxEntries     int // per leaf and batch
	// copiedBytes and itemCount measure the current batch. Only a batch of one row can exceed
	// maxRecordBytes in either.
	copiedBytes, itemCount int
	// retainedBytes is the sum of the leaves' largestRowBytes.
	retainedBytes int
}

// addColumn adds a column to read. chunks has one reader per leaf of the file.
func (r *nestedReader) addColumn(root *node, chunks []chunkReader) {
	r.roots, r.columns, r.leaves = append(r.roots, root), append(r.columns, batch.Column{}), batch.Resize(r.leaves, len(chunks))
	for i := root.firstLeaf; i < root.endLeaf; i++ {
		r.leaves[i].chunkReader = &chunks[i]
	}
}

func (r *nestedReader) getLeaves(n *node) []leafReader { return r.leaves[n.firstLeaf:n.endLeaf] }

// reset frees all buffers, and discards the lookahead.
func (r *nestedReader) reset() {
	clear(r.columns)
	r.retainedBytes = 0
	for i := range r.leaves {
		r.leaves[i] = leafReader{chunkReader: r.leaves[i].chunkReader}
	}
}

// countRows returns how many rows, from 1 to maxRows, the next batch may have. Each leaf must have
// a current page.
func (r *nestedReader) countRows(maxRows, maxEntries int) (_ int, err error) {
	r.maxEntries = maxEntries
	for _, root := range r.roots {
		leaves := r.getLeaves(root)
		for i := range leaves {
			if maxRows, err = leaves[i].countRows(maxRows, maxEntries); err != nil {
				return 0, wrapColumnError(leaves[i].chunkReader, err)
			}
		}
	}
	return maxRows, nil
}

// read sets r.columns to the next rows, which countRows has allowed.
func (r *nestedReader) read(rowCount int) error {
	// Otherwise each column would retain the capacity for its largest value.
	if r.retainedBytes > format.MaxRecordBytes {
		r.retainedBytes = 0
		clear(r.columns)
		for i := range r.leaves {
			r.leaves[i].releaseBuffers()
		}
	}
	r.copiedBytes, r.itemCount = 0, 0
	for i, root := range r.roots {
		if err := r.readColumn(&r.columns[i], root, rowCount); err != nil {
			return wrapColumnError(r.leaves[root.firstLeaf].chunkReader, err)
		}
	}
	return nil
}

func (r *nestedReader) readColumn(out *batch.Column, root *node, rowCount int) error {
	leaves := r.getLeaves(root)
	for i := range leaves {
		size, err := leaves[i].readRows(rowCount, r.maxEntries, r.maxRecordBytes-r.copiedBytes)
		if err != nil {
			return err
		}
		r.copiedBytes += size
		if growth := size - leaves[i].largestRowBytes; growth > 0 {
			leaves[i].largestRowBytes, r.retainedBytes = size, r.retainedBytes+growth
		}
	}
	return r.assemble(out, root, levels{}, rowCount)
}

// assemble sets out to the rowCount values of n. An entry starts one of them if its definition level
// is at least that of parent, and its repetition level at most that of parent.
func (r *nestedReader) assemble(out *batch.Column, n *node, parent levels, rowCount int) error {
	first := &r.leaves[n.firstLeaf]
	if n.kind == scalarNode {
		first.assembleLeaf(out, parent.definition, rowCount)
		return nil
	}
	items := n.itemLevels
	if n.kind == structNode {
		items = levels{n.definitionLevel, parent.repetition}
	} else if !hasValidItems(&first.block, items) {
		return errInvalidLevels
	}
	itemCount := assembleSpans(out, &first.block, parent, n.definitionLevel, items, rowCount)
	if r.itemCount += itemCount * len(n.children); r.itemCount > r.maxRecordBytes/itemBytes {
		return errRecordTooLarge
	}
	out.Children = batch.Resize(out.Children, len(n.children))
	for i, child := range n.children {
		if i > 0 && !haveSameParents(&first.block, &r.leaves[child.firstLeaf].block, items) {
			return errInvalidLevels
		}
		if err := r.assemble(&out.Children[i], child, items, itemCount); err != nil {
			return err
		}
	}
	if n.kind == mapNode && containsTrue(out.Children[0].Nulls) {
		return errNullKey
	}
	return nil
}

// assembleSpans sets the Spans and Nulls of a nested column, and returns the length of its children.
func assembleSpans(out *batch.Column, block *entryBlock, parent levels, definitionLevel int32, items levels, rowCount int) int {
	// The extra row absorbs the writes of entries that start no value, which avoids a branch.
	spans, nulls := batch.Resize(out.Spans, rowCount+1), batch.Resize(out.Nulls, rowCount+1)
	row, itemCount, repetitions := uint(0), uint(0), block.repetitions[:len(block.definitions)]
	for i, definition := range block.definitions {
		spans[row].Start, nulls[row] = uint32(itemCount), definition < definitionLevel
		row += parent.startsValue(definition, repetitions[i])
		itemCount += items.startsValue(definition, repetitions[i])
	}
	spans[rowCount].Start = uint32(itemCount)
	for i := range rowCount {
		spans[i].Len = spans[i+1].Start - spans[i].Start
	}
	if out.Spans, out.Nulls = spans[:rowCount], nulls[:rowCount]; !containsTrue(out.Nulls) {
		out.Nulls = nulls[:0]
	}
	return int(itemCount)
}

// startsValue returns 1 if an entry starts a child of the node that has levels l, and 0 otherwise.
func (l levels) startsValue(definition, repetition int32) uint {
	return uint(uint32(^((definition - l.definition) | (l.repetition - repetition))) >> 31)
}

// hasValidItems reports whether each entry that continues a list is an item, and follows an item.
func hasValidItems(block *entryBlock, items levels) bool {
	invalid, previous, repetitions := uint(0), int32(0), block.repetitions[:len(block.definitions)]
	for i, definition := range block.definitions {
		invalid |= boolToBit(repetitions[i] == items.repetition) & boolToBit(min(previous, definition) < items.definition)
		previous = definition
	}
	return invalid == 0
}

// haveSameParents reports whether two leaves agree about their common ancestor, whose children
// have the levels parent, and about all nodes above it.
func haveSameParents(a, b *entryBlock, parent levels) bool {
	if areLevelsEqual(a.repetitions, b.repetitions) && areLevelsEqual(a.definitions, b.definitions) {
		return true
	}
	for i, j := 0, 0; ; i, j = i+1, j+1 {
		for i < len(a.repetitions) && a.repetitions[i] > parent.repetition {
			i++
		}
		for j < len(b.repetitions) && b.repetitions[j] > parent.repetition {
			j++
		}
		if i == len(a.repetitions) || j == len(b.repetitions) {
			return i == len(a.repetitions) && j == len(b.repetitions)
		}
		if a.repetitions[i] != b.repetitions[j] || min(a.definitions[i], parent.definition) != min(b.definitions[j], parent.definition) {
			return false
		}
	}
}

func areLevelsEqual(a, b []int32) bool {
	return bytes.Equal(unsafecast.Slice[byte](a), unsafecast.Slice[byte](b))
}

// assembleLeaf sets out to the rowCount entries whose definition level is at least parentDefinition.
func (r *leafReader) assembleLeaf(out *batch.Column, parentDefinition int32, rowCount int) {
	if r.block.values.Len() == rowCount {
		*out = r.block.values
		return
	}
	nulls, row, maximum := r.expander.resizeNulls(rowCount+1), uint(0), r.leaf.definition
	for _, definition := range r.block.definitions {
		nulls[row] = definition != maximum
		row += boolToBit(definition >= parentDefinition)
	}
	*out = r.expander.expand(&r.block.values, nulls[:rowCount], r.leaf.Type)
}
