package json

import (
	"fmt"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
)

// maxKeyVariants bounds the memory for keys that differ only in letter case.
const maxKeyVariants = 10 * format.MaxColumns

// maxKeyBytes bounds the total length of a file's keys, each of which is stored several times.
const maxKeyBytes = 4 << 20

// fullBatchWidth is the column count above which batches have fewer than maxRows rows.
const fullBatchWidth = maxCells / maxRows

// parseRecord fills the next row from the value at d.at, and returns the offset of its end or of
// the error. The caller must keep the row or call discardRow.
func (d *decoder) parseRecord() (end int, status scanStatus, err error) {
	if d.text[d.at] != '{' {
		return d.validate(notObject)
	}
	rewritten := len(d.rewritten)
	if end, status = d.parseObject(d.at); status == unpairedSurrogate {
		return d.validate(status)
	} else if status != newKey {
		return end, status, nil
	}
	d.cells.discardRow()
	d.rewritten = d.rewritten[:rewritten]
	// Only a valid record may add columns.
	if end, status = d.scanRecord(d.at); status != scanOK {
		return end, status, nil
	}
	if status, err = d.addColumns(d.at, end); status != scanOK || err != nil {
		return end, status, err
	}
	return d.parseRecord()
}

// validate returns the record's syntax error, or fallback if there is none.
func (d *decoder) validate(fallback scanStatus) (end int, status scanStatus, err error) {
	if end, status = d.scanRecord(d.at); status == scanOK {
		status = fallback
	}
	return end, status, nil
}

func (d *decoder) scanRecord(at int) (int, scanStatus) {
	end, status := d.scanValue(at, 0)
	if status == scanOK && d.oneLine {
		return d.scanLineEnd(end)
	}
	return end, status
}

func (d *decoder) scanLineEnd(at int) (int, scanStatus) {
	if at = d.skipSpace(at); d.text[at] != '\n' && at < d.end {
		return at, expectedLineEnd
	}
	return at, scanOK
}

// parseObject is the hot loop.
func (d *decoder) parseObject(at int) (int, scanStatus) {
	text := d.text
	spans := d.cells.spans
	kinds := d.cells.kinds
	row, stride := d.cells.rows, d.cells.stride
	for previous := &d.keys.start; ; {
		current, status := previous.next, scanOK
		if after := at + len(previous.prefix); current != nil && after <= d.end && string(text[at:after]) == string(previous.prefix) && text[after] > ' ' {
			at = after
		} else if text[at] == '}' {
			return at + 1, scanOK
		} else if current, at, status = d.lookUpKey(previous, at); current == nil {
			return at, status
		}
		for kinds[current.column*stride+row] != cellAbsent {
			if current = current.duplicate; current == nil {
				return at, newKey
			}
		}
		cell, start := current.column*stride+row, at
		switch c := text[at]; {
		case d.verbatim != nil:
			spans[cell], kinds[cell], at, status = d.parseExactValue(at, current.column)
		case c == '"':
			if at = indexSpecial(text, at+1); text[at] == '"' {
				spans[cell] = newSpan(start+1, at)
				kinds[cell] = cellString
				at++
			} else {
				spans[cell], kinds[cell], at, status = d.parseValue(start)
			}
		case c-'0' <= 9 || c == '-':
			at, status = scanNumber(text, at)
			spans[cell] = newSpan(start, at)
			kinds[cell] = cellLiteral
		default:
			spans[cell], kinds[cell], at, status = d.parseValue(at)
		}
		if status != scanOK {
			return at, status
		}
		previous = current
	}
}

// lookUpKey parses a mispredicted key and updates the prediction. It returns nil at the end of the
// object.
func (d *decoder) lookUpKey(previous *key, at int) (*key, int, scanStatus) {
	rawKey, value, status := d.scanMember(at, previous == &d.keys.start)
	if rawKey == nil {
		return nil, value, status
	}
	found := d.keys.byRawKey[string(rawKey)]
	if found == nil {
		return nil, value, newKey
	}
	const maxPrefixBytes = 256
	if value-at <= maxPrefixBytes {
		previous.prefix = append(previous.prefix[:0], d.text[at:value]...)
		previous.next = found
	}
	return found, value, scanOK
}

func newSpan(start, end int) batch.Span {
	return batch.Span{Start: uint32(start), Len: uint32(end - start)}
}

// parseValue parses a member value of any type.
func (d *decoder) parseValue(at int) (_ batch.Span, kind byte, end int, status scanStatus) {
	d.skippedSpace = false
	start := len(d.rewritten)
	switch end, status = d.scanValue(at, 1); {
	case status != scanOK || d.text[at] == 'n':
		return batch.Span{}, cellNull, end, status
	case d.text[at] == '"':
		d.rewritten, status = appendUnescaped(d.rewritten, d.text[at+1:end-1])
		return newSpan(start, len(d.rewritten)), cellString, end, status
	case d.skippedSpace:
		d.rewritten = appendCompact(d.rewritten, d.text, at, end)
		return newSpan(start, len(d.rewritten)), cellLiteral, end, scanOK
	default:
		return newSpan(at, end), cellLiteral, end, scanOK
	}
}

// addColumns adds columns for the valid record in [start, end).
func (d *decoder) addColumns(start, end int) (scanStatus, error) {
	if status, err := d.registerKeys(start); status != scanOK || err != nil {
		return status, err
	}
	if d.cells.width > fullBatchWidth && d.offset+int64(end) > d.keysScannedTo {
		if err := d.registerKeysAhead(end); err != nil {
			return scanOK, err
		}
	}
	width := len(d.keys.fields)
	if !d.cells.canWiden(width) {
		if err := d.flush(); err != nil {
			return scanOK, err
		}
	}
	d.cells.widen(width)
	return scanOK, nil
}

// registerKeysAhead registers the keys of the valid records that follow in the window. If the keys
// are really values, each small batch would otherwise be wider than the last, and reaching
// format.MaxColumns would take gigabytes.
func (d *decoder) registerKeysAhead(at int) error {
	for {
		for at < d.end && (d.text[at] <= ' ' || d.text[at] == ',' && !d.oneLine) {
			at++
		}
		if d.keysScannedTo = d.offset + int64(at); at >= d.end || d.text[at] != '{' {
			return nil
		}
		end, status := d.scanRecord(at)
		if status != scanOK {
			return nil
		}
		if _, err := d.registerKeys(at); err != nil {
			return err
		}
		at = end
	}
}

func (d *decoder) registerKeys(start int) (scanStatus, error) {
	var record []memberName
	keyBytes := 0
	for at := start; len(record) <= format.MaxColumns; {
		rawKey, value, _ := d.scanMember(at, at == start)
		if rawKey == nil {
			break
		}
		if keyBytes += len(rawKey); keyBytes > maxKeyBytes {
			return scanOK, d.newKeysTooLongError(start)
		}
		name, status := appendUnescaped(nil, rawKey)
		if status != scanOK {
			return status, nil
		}
		record = append(record, memberName{string(rawKey), string(name)})
		at, _ = d.scanValue(value, 1)
	}
	if d.verbatim != nil {
		return scanOK, d.errorAt(start, "the record has a key that is not a column of the table")
	}
	if d.keys.register(record); len(d.keys.fields) > format.MaxColumns || len(d.keys.byRawKey) > maxKeyVariants {
		return scanOK, d.errorAt(start, fmt.Sprintf("the records have more keys than the limit of %d columns", format.MaxColumns))
	}
	if max(d.keys.rawKeyBytes, d.keys.nameBytes) > maxKeyBytes {
		return scanOK, d.newKeysTooLongError(start)
	}
	return scanOK, nil
}

func (d *decoder) newKeysTooLongError(at int) error {
	return d.errorAt(at, fmt.Sprintf("the total length of the keys is over the limit of %d MiB", maxKeyBytes>>20))
}
