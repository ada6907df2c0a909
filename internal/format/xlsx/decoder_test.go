package xlsx

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/xuri/excelize/v2"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format"
)

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// decodeToString formats a table as "name|name / line:value|value", with ~ for null.
func decodeToString(content []byte, settings config.ReadOptions) (text, notes string, err error) {
	var names, rows []string
	file := &format.File{Options: &settings, Random: io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content)))}
	extent, err := Input.NewDecoder().Decode(file, func(b *batch.Batch) error {
		names = names[:0]
		for _, field := range b.Fields {
			names = append(names, field.Name)
		}
		for row := range b.Rows {
			cells := make([]string, len(b.Columns))
			for i, column := range b.Columns {
				if cells[i] = string(column.Bytes(row)); column.IsNull(row) {
					cells[i] = "~"
				}
			}
			rows = append(rows, fmt.Sprintf(" / %d:%s", b.Origin.Line(row), strings.Join(cells, "|")))
		}
		return nil
	})
	return strings.Join(names, "|") + strings.Join(rows, ""), strings.Join(extent.Notes, "\n"), err
}

func saveWorkbook(t *testing.T, book *excelize.File) []byte {
	content, err := book.WriteToBuffer()
	requireNoError(t, err)
	requireNoError(t, book.Close())
	return content.Bytes()
}

func newWorkbook(t *testing.T, rows ...[]any) *excelize.File {
	book := excelize.NewFile()
	for i, cells := range rows {
		requireNoError(t, book.SetSheetRow("Sheet1", fmt.Sprint("A", i+1), &cells))
	}
	return book
}

// workbookWithRows returns a workbook whose sheet has the given row XML.
func workbookWithRows(rows string) []byte {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	var last io.Writer
	for _, part := range templateParts {
		last, _ = archive.Create(part.name)
		_, _ = io.WriteString(last, part.content)
	}
	_, _ = io.WriteString(last, rows+sheetEnd)
	_ = archive.Close()
	return out.Bytes()
}

func TestDecode_NumberFormats(t *testing.T) {
	for _, c := range []struct {
		value    any
		code     any // a format, or the number of a built-in one
		from1904 bool
		expected string
	}{
		{31001.0, "0.00", false, "31001"},
		{0.00005, "0%", false, "0.00005"},
		{501, "00000", false, "00501"},
		{-2.5, `[Red]#,##0 "days";0.0E+00\ \m;General`, false, "-2.5"},
		{45293, 14, false, "2024-01-02"},
		{45293.5, `[$-409]d\-mmm;@`, false, "2024-01-02T12:00:00"},
		{45293, 22, false, "2024-01-02T00:00:00"},
		{45293.99999999999, "yyyy-mm-dd hh:mm", false, "2024-01-03T00:00:00"},
		{59, 14, false, "1900-02-28"},
		{61, `yyyy"年"m"月"d"日"`, false, "1900-03-01"},
		{0, 14, true, "1904-01-01"},
		{0.25 + 0.5/86400, "h:mm AM/PM", false, "06:00:00.5"},
		{1.5, "[h]:mm", false, "36:00:00"},
		{-1, 14, false, "-1"},
		{true, 0, false, "true"},
		{" 007 ", 14, false, " 007 "},
	} {
		book := newWorkbook(t, []any{"a"}, []any{c.value})
		cellStyle := &excelize.Style{}
		if code, isCustom := c.code.(string); isCustom {
			cellStyle.CustomNumFmt = &code
		} else {
			cellStyle.NumFmt = c.code.(int)
		}
		id, err := book.NewStyle(cellStyle)
		requireNoError(t, err)
		requireNoError(t, book.SetCellStyle("Sheet1", "A2", "A2", id))
		requireNoError(t, book.SetWorkbookProps(&excelize.WorkbookPropsOptions{Date1904: &c.from1904}))
		if actual, _, err := decodeToString(saveWorkbook(t, book), config.ReadOptions{}); err != nil || actual != "a / 2:"+c.expected {
			t.Errorf("%v as %v: actual %q, %v; expected %q", c.value, c.code, actual, err, c.expected)
		}
	}
}

func TestDecode_CellTypes(t *testing.T) {
	actual, notes, err := decodeToString(workbookWithRows(`<x:row><x:c><x:v>0.10299999999999999</x:v></x:c><c><f>1+1</f><v>2.0</v></c><c><f>A1</f></c>`+
		`<c t="str"><f>A1</f><v>a_x000D_b</v></c><c t="e"><v>#N/A</v></c><c t="d"><v>2024-01-02T00:00:00Z</v></c>`+
		`<c t="inlineStr"><is><r><t>東</t></r> <r><t>京</t></r><rPh><t>トウキョウ</t></rPh></is></c></x:row>`), config.ReadOptions{NoHeader: true})
	if expected := " / 1:0.103|2|~|a\rb|#N/A|2024-01-02|東京"; err != nil || !strings.HasSuffix(actual, expected) || !strings.Contains(notes, "formulas") {
		t.Errorf("actual %q, %q, %v", actual, notes, err)
	}
}

func TestDecode_DetectsHeader(t *testing.T) {
	type rows = [][]any
	for name, c := range map[string]struct {
		rows           rows
		settings       config.ReadOptions
		expected, note string
	}{
		"empty":       {},
		"header only": {rows: rows{{"a", "b"}}, expected: "a|b"},
		"names":       {rows: rows{{"a", "A", nil, nil, "b"}, {1, 2, nil, 4, 5}, {6}}, expected: "a|A|column_4|b / 2:1|2|4|5 / 3:6|~|~|~"},
		"margins":     {rows: rows{{}, {nil, "a", "b"}, {" "}, {nil, 1, 2}}, expected: "a|b / 4:1|2"},
		"title":       {rows: rows{{"Sales in May"}, {}, {"a", "b"}, {1, 2}}, expected: "a|b / 4:1|2", note: "title"},
		"units":       {rows: rows{{"a", "b"}, {"kg", "m"}, {1, 2}, {3, 4}}, expected: "a|b / 2:kg|m / 3:1|2 / 4:3|4", note: "line 2 looks like units"},
		"total":       {rows: rows{{"a", "b"}, {"x", 2}, {"Total", 2}}, expected: "a|b / 2:x|2 / 3:Total|2", note: "--skip-footer 1"},
		"skip":        {rows: rows{{"x", "y"}, {}, {"a", "b"}, {1, 2}, {"Total", 2}}, settings: config.ReadOptions{SkipRows: new(2), SkipFooter: 1}, expected: "a|b / 4:1|2"},
		"no header":   {rows: rows{{1, nil, 3}}, settings: config.ReadOptions{NoHeader: true}, expected: "column_1|column_2|column_3 / 1:1|~|3"},
	} {
		actual, notes, err := decodeToString(saveWorkbook(t, newWorkbook(t, c.rows...)), c.settings)
		if err != nil || actual != c.expected || !strings.Contains(notes, c.note) || c.note == "" && notes != "" {
			t.Errorf("%s: actual %q, %q, %v; expected %q", name, actual, notes, err, c.expected)
		}
	}
}

func TestDecode_SelectsSheet(t *testing.T) {
	book := newWorkbook(t)
	for _, name := range []string{"Hidden", "May", "1"} {
		_, err := book.NewSheet(name)
		requireNoError(t, err)
		requireNoError(t, book.SetCellStr(name, "A1", "in "+name))
	}
	requireNoError(t, book.SetSheetVisible("Hidden", false))
	content := saveWorkbook(t, book)
	for sheet, expected := range map[string]string{"": "in May", "hidden": "in Hidden", "3": "in May", "1": "in 1"} {
		actual, notes, err := decodeToString(content, config.ReadOptions{Sheet: sheet})
		if err != nil || actual != expected || !strings.Contains(notes, `"Hidden"`) || strings.Contains(notes, "Sheet1") {
			t.Errorf("%q: actual %q, %q, %v", sheet, actual, notes, err)
		}
	}
	if _, _, err := decodeToString(content, config.ReadOptions{Sheet: "June"}); err == nil || !strings.Contains(err.Error(), `"May"`) {
		t.Errorf("actual %v", err)
	}
}

func TestDecode_RejectsAmbiguousCoverSheet(t *testing.T) {
	book := newWorkbook(t, []any{"Exported today"})
	_, err := book.NewSheet("Sales")
	requireNoError(t, err)
	requireNoError(t, book.SetSheetRow("Sales", "A1", &[]any{"a", "b"}))
	if _, _, err := decodeToString(saveWorkbook(t, book), config.ReadOptions{}); err == nil || !strings.Contains(err.Error(), `"Sales": give --sheet`) {
		t.Errorf("actual %v", err)
	}
}

func TestDecode_RejectsInvalidFile(t *testing.T) {
	whole := workbookWithRows(`<row><c><v>1</v></c></row>`)
	for expected, content := range map[string][]byte{
		"truncated":       whole[:len(whole)-10],
		"corrupt in":      workbookWithRows(`<row><c><v>1</v></c></row><row>`),
		"that is missing": workbookWithRows(`<row><c t="s"><v>1</v></c></row>`),
		"10000 columns":   workbookWithRows(`<row><c r="XFD1"><v>1</v></c></row>`),
		"16 MiB":          workbookWithRows(`<row><c><v>` + strings.Repeat("1", format.MaxRecordBytes+1<<16) + `</v></c></row>`),
		"--skip-rows 1":   saveWorkbook(t, newWorkbook(t, []any{"People"}, []any{"name", "city"}, []any{"Ann", "Rome"})),
	} {
		if _, _, err := decodeToString(content, config.ReadOptions{}); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("actual %v, expected %q", err, expected)
		}
	}
}

func FuzzSheet(f *testing.F) {
	f.Add(`<row r="2"><c r="B2" s="1"><v>45000.5</v></c><c t="inlineStr"><is><t>_x0041_</t></is></c></row><row><c t="b"><v>1</v></c></row>`)
	f.Fuzz(func(t *testing.T, rows string) {
		if actual, _, err := decodeToString(workbookWithRows(rows), config.ReadOptions{}); err == nil && strings.ToValidUTF8(actual, "") != actual {
			t.Errorf("%q is not UTF-8", actual)
		}
	})
}

func TestSharedStrings_SpillToFile(t *testing.T) {
	shared := &sharedStrings{memoryLimit: 2*sharedOverhead + 3}
	defer shared.close()
	values := []string{"a", "bc", "", "서울", strings.Repeat("x", 2*flushSize), "d", ""}
	for _, value := range values {
		requireNoError(t, shared.add(value))
	}
	if len(shared.inMemory) != 2 || shared.count() != len(values) {
		t.Fatalf("actual %d of %d strings in memory, expected 2 of %d", len(shared.inMemory), shared.count(), len(values))
	}
	for index, expected := range values {
		if actual, err := shared.get(index); err != nil || actual != expected {
			t.Errorf("string %d: actual %.20q, %v; expected %.20q", index, actual, err, expected)
		}
	}
}
