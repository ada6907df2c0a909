package csv

import (
	"encoding/base64"
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
)

// valueChunkBytes is a multiple of 3, so that chunks of a binary value need no base64 padding.
const valueChunkBytes = 48 << 10

// writeLargeRow writes the same bytes as render, but in chunks, so that no buffer grows to the size
// of the row.
func (e *encoder) writeLargeRow(b *batch.Batch, row int) error {
	e.text = e.text[:0]
	for i, field := range e.fields {
		column := &b.Columns[i]
		if i > 0 {
			e.text = append(e.text, ',')
		}
		var err error
		switch kind := field.Type.Kind; {
		case column.IsNull(row):
		case kind == schema.String || kind == schema.JSON || kind == schema.Binary:
			err = e.writeInChunks(column.Bytes(row), kind)
		case field.Type.IsNested():
			if err = column.CheckTextSize(field, row); err == nil {
				err = e.writeInChunks(column.AppendText(nil, field.Type, row), schema.JSON)
			}
		default:
			e.text = column.AppendText(e.text, field.Type, row)
		}
		if err != nil {
			return err
		}
	}
	e.text = append(e.text, '\n')
	_, err := e.dst.Write(e.text)
	return err
}

func (e *encoder) writeInChunks(value []byte, kind schema.Kind) error {
	quoted := len(value) == 0 || kind != schema.Binary && (needsQuotes(value) || e.isBlankLine(value))
	if quoted {
		e.text = append(e.text, '"')
	}
	for chunk := range slices.Chunk(value, valueChunkBytes) {
		if kind == schema.Binary {
			e.text = base64.StdEncoding.AppendEncode(e.text, chunk)
		} else {
			e.text = appendEscaped(e.text, chunk)
		}
		if len(e.text) >= maxRenderBytes {
			if _, err := e.dst.Write(e.text); err != nil {
				return err
			}
			e.text = e.text[:0]
		}
	}
	if quoted {
		e.text = append(e.text, '"')
	}
	return nil
}
