package json

import (
	"bytes"

	"github.com/millrace-io/millrace/internal/batch"
)

// Cell kinds.
const (
	cellAbsent byte = iota
	cellNull
	cellString
	cellLiteral
)

const (
	// maxRows is not a power of two, so that columns do not share cache sets.
	maxRows  = 2040
	maxCells = 1 << 18
)

var allTrue = func() (flags [maxRows]bool) {
	for i := range flags {
		flags[i] = true
	}
	return flags
}()

// cellMatrix stores the rows of the next batch. A cell's index is column*stride+row.
type cellMatrix struct {
	spans           []batch.Span
	kinds           []byte
	nulls, literals []bool
	width, stride   int
	rows            int
}

func (c *cellMatrix) reset() {
	clear(c.kinds)
	c.width = 0
	c.stride = maxRows
	c.rows = 0
}

// canWiden reports whether the matrix can grow to width without changing its stride.
func (c *cellMatrix) canWiden(width int) bool { return width*c.stride <= maxCells }

// widen adds columns. The matrix must have no rows unless canWiden(width) is true.
func (c *cellMatrix) widen(width int) {
	for !c.canWiden(width) {
		c.stride /= 2
	}
	c.width = width
	size := width * c.stride
	c.spans = batch.Resize(c.spans, size)
	c.kinds = batch.Resize(c.kinds, size)
	c.nulls = batch.Resize(c.nulls, size)
	c.literals = batch.Resize(c.literals, size)
}

// clearRows marks every cell as absent.
func (c *cellMatrix) clearRows() {
	for column := range c.width {
		clear(c.kinds[column*c.stride:][:c.rows])
	}
	c.rows = 0
}

// discardRow discards the partially filled row.
func (c *cellMatrix) discardRow() {
	for column := range c.width {
		c.kinds[column*c.stride+c.rows] = cellAbsent
	}
}

func (c *cellMatrix) column(index int, data []byte) batch.Column {
	from := index * c.stride
	to := index*c.stride + c.rows
	kinds := c.kinds[from:to]
	column := batch.Column{Data: data, Spans: c.spans[from:to:to]}
	strings := bytes.Count(kinds, []byte{cellString})
	literals := bytes.Count(kinds, []byte{cellLiteral})
	if strings+literals < c.rows {
		column.Nulls = c.nulls[from:to:to]
		for row, kind := range kinds {
			column.Nulls[row] = kind <= cellNull
			if kind == cellAbsent {
				column.Spans[row] = batch.Span{}
			}
		}
	}
	switch literals {
	case 0:
	case c.rows:
		column.Literals = allTrue[:c.rows:c.rows]
	default:
		column.Literals = c.literals[from:to:to]
		for row, kind := range kinds {
			column.Literals[row] = kind == cellLiteral
		}
	}
	return column
}
