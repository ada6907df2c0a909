package xlsx

import (
	"encoding/xml"
	"fmt"
	"strconv"
	"strings"

	"github.com/millrace-io/millrace/internal/format"
)

// row is a non-blank row of a sheet, up to its last value.
type row struct {
	number int64
	cells  []string
}

func (r row) countTextBytes() (size int) {
	for _, cell := range r.cells {
		size += len(cell)
	}
	return size
}

type sheetReader struct {
	book     *workbook
	number   int64
	width    int // of the previous row
	uncached int // formulas without a stored result
}

// readRows calls visit for each row that is not blank. visit may retain the row.
func (s *sheetReader) readRows(source sheet, visit func(row) error) error {
	return s.book.walk(source.part, func(p *part, data xml.StartElement) error {
		if data.Name.Local != "sheetData" {
			return nil
		}
		return p.walkChildren(func(element xml.StartElement) error {
			s.number++
			if explicit, err := strconv.ParseInt(getAttribute(element, "r"), 10, 64); err == nil {
				s.number = explicit
			}
			cells, err := s.readCells(p)
			if err != nil || !hasText(cells) {
				return err
			}
			s.width = len(cells)
			return visit(row{s.number, cells})
		})
	})
}

func hasText(cells []string) bool {
	for _, cell := range cells {
		if strings.TrimSpace(cell) != "" {
			return true
		}
	}
	return false
}

func (s *sheetReader) readCells(p *part) ([]string, error) {
	cells := make([]string, 0, s.width)
	column := -1
	size := 0
	err := p.walkChildren(func(element xml.StartElement) error {
		if element.Name.Local != "c" {
			return nil
		}
		column++
		if explicit := parseColumnIndex(getAttribute(element, "r")); explicit >= 0 {
			column = explicit
		}
		text, err := s.readCell(p, element)
		if err != nil || text == "" {
			return err
		}
		if size += len(text); size > format.MaxRecordBytes {
			return s.newRowError(errTooLong.Error())
		}
		if column >= format.MaxColumns {
			return s.newRowError(fmt.Sprintf("the row is wider than the limit of %d columns", format.MaxColumns))
		}
		for len(cells) <= column {
			cells = append(cells, "")
		}
		cells[column] = text
		return nil
	})
	return cells, err
}

func (s *sheetReader) newRowError(reason string) error {
	return &format.LineError{Line: s.number, Reason: reason}
}

// parseColumnIndex parses the letters of a reference such as AB12. It returns -1 if there are
// none.
func parseColumnIndex(reference string) int {
	column := 0
	for i := 0; i < len(reference) && reference[i]|0x20-'a' < 26 && column <= format.MaxColumns; i++ {
		column = column*26 + int(reference[i]|0x20-'a') + 1
	}
	return column - 1
}

func (s *sheetReader) readCell(p *part, cell xml.StartElement) (string, error) {
	var stored []byte
	var inline string
	hasFormula := false
	err := p.walkChildren(func(element xml.StartElement) (err error) {
		switch element.Name.Local {
		case "v":
			stored, err = p.appendText(nil)
		case "is":
			inline, err = p.readRichText()
		case "f":
			hasFormula = true
		}
		return err
	})
	kind := getAttribute(cell, "t")
	value := string(stored)
	if err != nil || value == "" {
		if hasFormula && kind != "str" && inline == "" {
			s.uncached++
		}
		return inline, err
	}
	var cellStyle style
	if index, _ := strconv.Atoi(getAttribute(cell, "s")); index >= 0 && index < len(s.book.styles) {
		cellStyle = s.book.styles[index]
	}
	switch kind {
	case "s":
		index, err := strconv.Atoi(strings.TrimSpace(value))
		if err != nil || index < 0 || index >= s.book.shared.count() {
			return "", s.newRowError("the workbook is corrupt: a cell refers to a shared string that is missing")
		}
		return s.book.shared.get(index)
	case "b":
		return strconv.FormatBool(value == "1" || value == "true"), nil
	case "d":
		return cellStyle.formatISODate(value), nil
	case "", "n":
		return cellStyle.formatNumber(strings.TrimSpace(value), s.book.from1904), nil
	default: // a formula's text, or an error such as #N/A
		return unescape(value), nil
	}
}
