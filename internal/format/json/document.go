package json

import (
	"bytes"
	"fmt"
	"strconv"
)

// readDocument reads JSON in which line breaks do not separate records. A syntax error fails the
// file, because the next record cannot be located.
func (d *decoder) readDocument(found layout) error {
	d.numbered = bytes.IndexByte(bytes.TrimSpace(d.text[:min(d.end, windowSize)]), '\n') < 0
	for wrapped := found.wrapped; ; wrapped = false {
		next, err := d.peek()
		switch {
		case err != nil:
			return err
		case d.at == d.end:
			return d.flush()
		case wrapped:
			err = d.readWrapper(found.wrapper)
		case found.wrapped:
			err = d.errorAt(d.at, "more follows the object that wraps the records")
		case next == '[':
			err = d.readArray()
		default:
			err = d.readRecord()
		}
		if err != nil {
			return err
		}
	}
}

// peek skips white space and returns the next byte, or 0 at EOF.
func (d *decoder) peek() (byte, error) {
	for {
		if d.at = d.skipSpace(d.at); d.at < d.end || d.eof {
			return d.text[d.at], nil
		}
		if err := d.readMore(); err != nil {
			return 0, err
		}
	}
}

func (d *decoder) syntaxError(at int, status scanStatus) error {
	reason := status.describe(d.text[at:d.end])
	if d.numbered {
		reason += fmt.Sprintf(" at byte %d", d.offset+int64(at)+1)
	}
	return d.errorAt(at, reason)
}

func (d *decoder) readArray() error {
	d.at++
	next, err := d.peek()
	for more := next != ']'; more && err == nil; {
		if err := d.readRecord(); err != nil {
			return err
		}
		if next, err = d.peek(); err != nil {
			return err
		}
		if more = next == ','; more {
			d.at++
			_, err = d.peek()
		} else if next != ']' {
			return d.syntaxError(d.at, expectedComma)
		}
	}
	d.at++
	return err
}

func (d *decoder) readRecord() error {
	for {
		end, status, err := d.parseRecord()
		switch {
		case err != nil:
			return err
		case status == scanOK:
			return d.finishRecord(end, end, "")
		case end >= d.end && !d.eof:
			d.cells.discardRow()
			if err := d.readMore(); err != nil {
				return err
			}
		case status == notObject || status == unpairedSurrogate:
			return d.finishRecord(end, end, status.describe(nil))
		default:
			return d.syntaxError(end, status)
		}
	}
}

// consume advances past the text that scan accepts, refilling the window as needed.
func (d *decoder) consume(scan func() (int, scanStatus)) error {
	for {
		end, status := scan()
		switch {
		case end >= d.end && !d.eof:
			if err := d.readMore(); err != nil {
				return err
			}
		case status != scanOK:
			return d.syntaxError(end, status)
		default:
			d.at = end
			return nil
		}
	}
}

// readWrapper reads the array under the key wrapper, and adds a note that lists the other keys.
func (d *decoder) readWrapper(wrapper string) error {
	var others []string
	for first, found := true, false; ; first = false {
		var rawKey []byte
		err := d.consume(func() (next int, status scanStatus) {
			rawKey, next, status = d.scanMember(d.at, first)
			return next, status
		})
		switch {
		case err != nil:
			return err
		case rawKey == nil:
			if len(others) > 0 {
				d.notes = append(d.notes, formatWrapperNote(wrapper, others))
			}
			return nil
		case !found && string(rawKey) == wrapper && d.text[d.at] == '[':
			found, err = true, d.readArray()
		default:
			name := string(rawKey)
			if len(others) <= maxKeysInNote {
				others = append(others, strconv.Quote(name))
			}
			err = d.skipSibling(wrapper, name)
		}
		if err != nil {
			return err
		}
	}
}

// skipSibling skips a sibling of the record array. It fails if the sibling is also a record array.
func (d *decoder) skipSibling(wrapper, name string) error {
	isRecordArray := false
	err := d.consume(func() (int, scanStatus) {
		if isRecordArray = d.startsRecords(d.at) && !isEnvelopeKey(name); isRecordArray {
			return d.at, scanOK
		}
		return d.scanValue(d.at, 1)
	})
	if isRecordArray {
		return d.errorAt(d.at, fmt.Sprintf("both %q and %q hold records: save each array as a file of its own", wrapper, name))
	}
	return err
}
