package xlsx

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/format/header"
)

type decoder struct{}

// Decode implements format.Decoder.
func (decoder) Decode(file *format.File, emit format.Emit) (format.Extent, error) {
	if file.Range.From != 0 || file.Range.To != 0 {
		return format.Extent{}, format.ErrNotSplittable
	}
	shared := &sharedStrings{memoryLimit: defaultSharedMemory}
	defer shared.close()
	book, err := openWorkbook(file.Random, shared)
	if err != nil {
		return format.Extent{}, err
	}
	chosen, unread, err := book.selectSheet(file.Options.Sheet)
	if err != nil {
		return format.Extent{}, err
	}
	reader := &sheetReader{book: book}
	rows := &batchBuilder{options: file.Options, emit: emit}
	if err := reader.readRows(chosen, rows.add); err != nil {
		return format.Extent{}, err
	}
	if err := rows.finish(); err != nil {
		return format.Extent{}, err
	}
	notes := rows.notes
	if len(unread) > 0 {
		notes = append(notes, fmt.Sprintf("read the sheet %q and not %s", chosen.name, formatSheetNames(unread))+format.OtherSheetAdvice)
	}
	if reader.uncached > 0 {
		notes = append(notes, fmt.Sprintf("formulas without a stored result were read as null (%d); save the workbook in a spreadsheet to compute them", reader.uncached))
	}
	return format.Extent{End: file.Random.Size(), Notes: notes}, nil
}

// selectSheet returns the sheet to read, and the other sheets that have data.
func (w *workbook) selectSheet(requested string) (chosen sheet, unread []sheet, err error) {
	var tables []sheet
	for _, candidate := range w.sheets {
		hasData, isTable := w.probeSheet(candidate)
		if hasData {
			unread = append(unread, candidate)
		}
		if isTable && !candidate.hidden {
			tables = append(tables, candidate)
		}
	}
	visible := slices.IndexFunc(unread, func(s sheet) bool { return !s.hidden })
	named := slices.IndexFunc(w.sheets, func(s sheet) bool {
		return strings.EqualFold(strings.TrimSpace(s.name), strings.TrimSpace(requested))
	})
	number, _ := strconv.Atoi(requested)
	switch {
	case requested == "" && len(tables) > 0 && tables[0] != unread[visible]:
		return chosen, nil, fmt.Errorf("the sheet %q may be a cover page, with the table in %q: give --sheet one of them", unread[visible].name, tables[0].name)
	case requested == "" && visible >= 0:
		chosen = unread[visible]
	case requested == "" && len(unread) > 0:
		return chosen, nil, fmt.Errorf("only hidden sheets have data: give --sheet one of %s", formatSheetNames(unread))
	case requested == "":
		chosen = w.sheets[0]
	case named >= 0:
		chosen = w.sheets[named]
	case number >= 1 && number <= len(w.sheets):
		chosen = w.sheets[number-1]
	default:
		return chosen, nil, fmt.Errorf("there is no sheet %q: give --sheet one of %s", requested, formatSheetNames(w.sheets))
	}
	return chosen, slices.DeleteFunc(unread, func(s sheet) bool { return s == chosen }), nil
}

// probeSheet inspects a sheet's first rows. A table has values in more than one column. A sheet
// with an error counts as a table, so that the error is reported if that sheet is read.
func (w *workbook) probeSheet(at sheet) (hasData, isTable bool) {
	errTable := errors.New("the sheet is a table")
	seen := 0
	reader := sheetReader{book: w}
	err := reader.readRows(at, func(r row) error {
		if seen++; hasText(r.cells[:len(r.cells)-1]) || seen == header.SampleRows {
			return errTable
		}
		return nil
	})
	return seen > 0 || err != nil, err != nil
}

func formatSheetNames(sheets []sheet) string {
	quoted := make([]string, len(sheets))
	for i, s := range sheets {
		quoted[i] = strconv.Quote(s.name)
	}
	return strings.Join(quoted, ", ")
}
