package csv

import (
	"bytes"
	"strings"
)

const repeatedHeaderNote = "skipped rows that repeat the header, as in concatenated files; --no-header --skip-rows 1 keeps them"

// headerPattern recognizes rows that repeat the header, as in concatenated files. It holds the
// header's cells, because field names differ from empty or duplicate ones.
type headerPattern struct {
	cells []string
	// keyColumn prefilters the rows. It is the first named column after column 0, which may start
	// with a byte-order mark. If there is none it is 0, and every row is compared.
	keyColumn                int
	trimmedKey, untrimmedKey uint32
}

func (p *headerPattern) addCell(name, untrimmed []byte) {
	if p.keyColumn == 0 && len(name) > 0 && len(untrimmed) > 0 {
		p.keyColumn = len(p.cells)
		p.trimmedKey = computeCellKey(uint32(len(name)), name[0])
		p.untrimmedKey = computeCellKey(uint32(len(untrimmed)), untrimmed[0])
	}
	p.cells = append(p.cells, string(trimCell(name)))
}

func computeCellKey(length uint32, firstByte byte) uint32 { return length<<8 | uint32(firstByte) }

func trimCell(cell []byte) []byte { return bytes.Trim(cell, "\uFEFF\" ") }

// findRepeatedHeaders sets b.headerRows. It must precede selectColumns, whose result depends on
// the earlier rows and therefore on where the file was split.
func (b *block) findRepeatedHeaders() {
	b.headerRows = b.headerRows[:0]
	if !b.skipHeaders {
		return
	}
	pattern := b.columns.pattern
	data := b.allColumns[pattern.keyColumn].Data
	for row, span := range b.allColumns[pattern.keyColumn].Spans {
		key := computeCellKey(span.Len, data[span.Start])
		if (pattern.keyColumn == 0 || key == pattern.trimmedKey || key == pattern.untrimmedKey) && b.isHeader(row) {
			b.headerRows = append(b.headerRows, row)
		}
	}
}

func (b *block) isHeader(row int) bool {
	for i, cell := range b.columns.pattern.cells {
		if string(trimCell(b.allColumns[i].Bytes(row))) != cell {
			// Spaces or a byte-order mark before a quote change how a row's field is parsed.
			return strings.TrimPrefix(b.Raw(row), "\uFEFF") == b.columns.header
		}
	}
	return true
}

// dropRepeatedHeaders removes b.headerRows from the batch.
func (b *block) dropRepeatedHeaders() {
	remaining := b.headerRows
	if len(remaining) == 0 {
		return
	}
	b.droppedHeader = true
	kept := 0
	for row := range b.rows {
		if len(remaining) > 0 && remaining[0] == row {
			remaining = remaining[1:]
			continue
		}
		b.rows[kept] = b.rows[row]
		for i := range b.out.Columns {
			column := &b.out.Columns[i]
			column.Spans[kept] = column.Spans[row]
			if column.Nulls != nil {
				column.Nulls[kept] = column.Nulls[row]
			}
		}
		kept++
	}
	b.rows, b.out.Rows = b.rows[:kept], kept
	for i := range b.out.Columns {
		column := &b.out.Columns[i]
		column.Spans = column.Spans[:kept]
		column.Nulls = column.Nulls[:min(kept, len(column.Nulls))]
	}
}
