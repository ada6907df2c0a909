package xlsx

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/millrace-io/millrace/internal/format"
)

var errTooLong = fmt.Errorf("a row or a text is longer than the limit of %d MiB", format.MaxRecordBytes>>20)

// part streams one XML file of a workbook.
type part struct {
	name      string
	content   io.ReadCloser
	xml       *xml.Decoder
	remaining int // bytes that the current token may still consume
	depth     int
}

func (p *part) Read(buffer []byte) (int, error) {
	if p.remaining < 0 {
		return 0, errTooLong
	}
	n, err := p.content.Read(buffer)
	p.remaining -= n
	return n, err
}

// nextToken returns io.EOF only after a complete document with a valid checksum.
func (p *part) nextToken() (xml.Token, error) {
	p.remaining = format.MaxRecordBytes
	token, err := p.xml.RawToken()
	switch token.(type) {
	case xml.StartElement:
		p.depth++
	case xml.EndElement:
		p.depth--
	}
	if errors.Is(err, io.EOF) && p.depth > 0 {
		err = io.ErrUnexpectedEOF
	}
	if err == nil || errors.Is(err, io.EOF) || errors.Is(err, errTooLong) {
		return token, err
	}
	if _, isSyntax := errors.AsType[*xml.SyntaxError](err); isSyntax {
		// The message of a syntax error can quote part of a cell.
		err = fmt.Errorf("invalid XML at byte %d", p.xml.InputOffset())
	}
	return nil, fmt.Errorf("the workbook is corrupt in %s: %w", p.name, err)
}

// walkChildren calls visit for each element, at any depth, up to the end of the open element or of
// the document.
func (p *part) walkChildren(visit func(xml.StartElement) error) error {
	for depth := p.depth; p.depth >= depth; {
		token, err := p.nextToken()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if start, isStart := token.(xml.StartElement); isStart {
			err = visit(start)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// appendText appends the character data of the open element.
func (p *part) appendText(dst []byte) ([]byte, error) {
	for depth := p.depth; p.depth >= depth; {
		token, err := p.nextToken()
		if err != nil {
			return nil, err
		}
		if characters, isText := token.(xml.CharData); isText {
			if dst = append(dst, characters...); len(dst) > format.MaxRecordBytes {
				return nil, errTooLong
			}
		}
	}
	return dst, nil
}

// readRichText concatenates the runs of the open string, and omits phonetic hints.
func (p *part) readRichText() (string, error) {
	var text []byte
	err := p.walkChildren(func(element xml.StartElement) (err error) {
		switch element.Name.Local {
		case "t":
			text, err = p.appendText(text)
		case "rPh":
			_, err = p.appendText(nil)
		}
		return err
	})
	return unescape(string(text)), err
}

func getAttribute(element xml.StartElement, name string) string {
	for _, found := range element.Attr {
		if found.Name.Local == name && found.Name.Space != "xmlns" {
			return found.Value
		}
	}
	return ""
}

// escapes matches Excel's escape sequences for characters that XML cannot represent.
var escapes = regexp.MustCompile(`(?:_x[0-9A-Fa-f]{4}_)+`)

const escapeSize = len("_x0000_")

func unescape(text string) string {
	if !strings.Contains(text, "_x") {
		return text
	}
	return escapes.ReplaceAllStringFunc(text, func(run string) string {
		var units []uint16
		for ; run != ""; run = run[escapeSize:] {
			unit, _ := strconv.ParseUint(run[2:6], 16, 16)
			units = append(units, uint16(unit))
		}
		return string(utf16.Decode(units))
	})
}
