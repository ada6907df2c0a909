package csv

import (
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
)

type settings = config.ReadOptions

var decodeCases = []struct {
	name, text string
	settings   settings
	expected   string
}{
	{"plain", "a,b\n1,2\n", settings{}, "a|b / 1|2"},
	{"values are unchanged", "a,b,c\n007,NA, x \n", settings{}, "a|b|c / 007|NA| x "},
	{"null and empty", "a,b\n,\"\"\n\"\",1\n", settings{}, "a|b / ∅| / |1"},
	{"quoted", "a,b\n\"x,y\",\"p\r\nq\"\n\"say \"\"hi\"\"\",\"\"\"\"\n", settings{}, "a|b / x,y|p\r\nq / say \"hi\"|\""},
	{"semicolons", "a;b\n1,5;2,5\n", settings{}, "a|b / 1,5|2,5"},
	{"semicolons, comma in a name", "a;b, net;c\n1,5;2,5;x\n", settings{}, "a|b, net|c / 1,5|2,5|x"},
	{"tabs", "a\tb\nx, y\t\n", settings{}, "a|b / x, y|∅"},
	{"pipes", "a|b\n1|2\n", settings{}, "a|b / 1|2"},
	{"semicolons only in quotes", "\"a;b\",\"c;d\"\n1,2\n", settings{}, "a;b|c;d / 1|2"},
	{"comma and space", "a, b, c\n1, \"x, y\",  z\n2, , \n", settings{}, "a|b|c / 1|x, y| z / 2|∅|∅"},
	{"no space before quotes", "a, b, c\n1,\"x, y\", z\n", settings{}, "a|b|c / 1|x, y|z"},
	{"space in a quoted name", "a,\"b, c\"\n1, 2\n", settings{}, "a|b, c / 1| 2"},
	{"space in the header only", "a, b\n1, 2\n3,4\n", settings{}, "a|b / 1| 2 / 3|4"},
	{"space in the rows only", "a,b\n1, 2\n", settings{}, "a|b / 1| 2"},
	{"space kept on request", "a, b\n1, 2\n", settings{Delimiter: ','}, "a|b / 1| 2"},
	{"sep line", "sep=;\r\na,x;b\r\n1,1;2\r\n", settings{}, "a,x|b / 1,1|2"},
	{"line ends", "a,b\r1,2\r\n3,4\n5,6\r\r\n7\n", settings{}, "a|b / 1|2 / 3|4 / 5|6 / !6"},
	{"no final newline", "a,b\n1,2\n3,\"4\"", settings{}, "a|b / 1|2 / 3|4"},
	{"inches", "a,b\n5\" pipe,1\n6\"\",2\n\"x\",3\n", settings{}, "a|b / 5\" pipe|1 / 6\"\"|2 / x|3"},
	{"quotes that start a text", "a,b\n\"Big\" Joe,\"x\" \n", settings{}, "a|b / \"Big\" Joe|x"},
	{"undoubled quotes", "a,b\n1,\"say \"hi\"\"\n2,3\n", settings{}, "a|b / 2|3 / !2"},
	{"empty rows", "\n \n,\na,b\n\n,\n  \n,,,\n1,2\n , \n\n", settings{}, "a|b / 1|2"},
	{"trailing separator", "a,b,\n1,2,\n3,4\n", settings{}, "a|b / 1|2 / 3|4"},
	{"trailing separator in the rows", "a,b\n1,2,\n3,,\n", settings{}, "a|b / 1|2 / 3|∅"},
	{"trailing separator in one row", "a,b\n1,2\n3,4,\n", settings{}, "a|b / 1|2 / !3"},
	{"unnamed with a value", "a,,c,\n1,\"\",3,\n4,5,6,\n", settings{}, "a|column_2|c / 1|∅|3 / 4|5|6"},
	{"repeated header", "a,b\n1,x\na,b\n\ufeff\"a\",\"b\"\n2,b\na,b", settings{}, "a|b / 1|x / 2|b"},
	{"repeated header, first cell empty", ",2\na,b\n,2", settings{}, "column_1|2 / a|b"},
	{"repeated header, second cell empty", "a,,c\n1,2,3\na,,c\n4,5,6\n", settings{}, "a|column_2|c / 1|2|3 / 4|5|6"},
	{"repeated header, duplicate names", "a,a\n1,2\na,a\na,a_2\n", settings{}, "a|a_2 / 1|2 / a|a_2"},
	{"repeated header, padded names", "a , b \n1,2\na , b \na,b\n3,4\n", settings{}, "a|b / 1|2 / 3|4"},
	{"repeated header, spaced delimiter", "a, \"b\"\n1, 2\na, \"b\"\n3, 4\n", settings{}, "a|b / 1|2 / 3|4"},
	{"repeated header, only the first column named", "a,\nx,y\na,\n\ufeffa,\nz,w\n", settings{SkipRows: new(0)}, "a|column_2 / x|y / z|w"},
	{"only column's name as a value", "a,\nx,\na,\n", settings{}, "a / x / a"},
	{"repeated names", " Polls ,polls\n1,2\n", settings{}, "Polls|polls / 1|2"},
	{"title", "Sales, by shop: May\n\na;b;c\n1;2;3\n4\n", settings{}, "a|b|c / 1|2|3 / !5"},
	{"export notes", "# Exported: today\n# By: me\na,b\nx,y\n", settings{}, "a|b / x|y"},
	{"ragged", "a,b\n1\n\"x\ny\",2\n1,2,3\n4,5\n", settings{}, "a|b / x\ny|2 / 4|5 / !2 / !5"},
	{"padded", "a,b,c\n\"1\"\r\n1,2,3,4\n5,6\n7,8,9\n", settings{PadRows: true}, "a|b|c / 1|∅|∅ / 5|6|∅ / 7|8|9 / !3"},
	{"one column", "a\nx;y\nz\nw\n\"\"\n", settings{}, "a / x;y / z / w / "},
	{"empty", "", settings{}, ""},
	{"only line breaks", "\n\r\n", settings{}, ""},
	{"header alone", "a,b", settings{}, "a|b"},
	{"delimiter", "a:b\n1,1:2\n", settings{Delimiter: ':'}, "a|b / 1,1|2"},
	{"no delimiter", "a,b\n1,2\n", settings{Delimiter: config.None}, "a,b / 1,2"},
	{"tsv", "a,b\n1,2\n", settings{InputFormat: "tsv"}, "a,b / 1,2"},
	{"quote", "a,b\n'x,''y',\"\n", settings{Quote: '\''}, "a|b / x,'y|\""},
	{"no quote", "a,b\n\"x,\"\"\n", settings{Quote: config.None}, "a|b / \"x|\"\""},
	{"escape", "a,b\n" + `"x\"y\\",p\,q` + "\n" + `\N,r\` + "\ns\n", settings{Escape: '\\'}, "a|b / x\"y\\|p,q / \\N|r\ns"},
	{"comment", "//top,\"\na,b\n//x,\"y\n1,\"\n//z\"\n/,2\n//", settings{Comment: "//"}, "a|b / 1|\n//z / /|2"},
	{"skip rows", "\"x\n\ny,z\na,b\n1\n", settings{SkipRows: new(3)}, "a|b / !5"},
	{"skip no rows", "tags\na;b\nc;d\n", settings{SkipRows: new(0)}, "tags / a;b / c;d"},
	{"skip footer", "a,b\n1,2\n3,4\nTotal,6\n\nEnd", settings{SkipFooter: 2}, "a|b / 1|2 / 3|4"},
	{"all is footer", "a,b\n1,2\n", settings{SkipFooter: 5}, "a|b"},
	{"no header", "1;2\n3;4\n", settings{NoHeader: true}, "column_1|column_2 / 1|2 / 3|4"},
}

func TestDecode_DialectsAndLayouts(t *testing.T) {
	d := Input.NewDecoder()
	for _, test := range decodeCases {
		if actual, err := decode(d, test.text, test.settings); err != nil || actual.String() != test.expected {
			t.Errorf("%s: actual %q, %v; expected %q", test.name, actual, err, test.expected)
		}
	}
}

func TestDecode_RejectsInvalidFile(t *testing.T) {
	rows := strings.Repeat("1,2\n", 100_000)
	for _, test := range []struct {
		name, text string
		line       int64
		reason     string
	}{
		{"unclosed quote", "a,b\n\"x\ny\",\"2\n3,4\n", 3, "never closes"},
		{"unclosed quote far down", "a,b\n" + rows + "\"x,2\n" + rows, 100_002, "never closes"},
		{"closed by a later field", "a,b\n1,\"x\n2,\"y\"\n", 2, "never closes"},
		{"unclosed header", "\"a,b\n1,2\n", 1, "never closes"},
		{"latin1", "a,b\n" + rows + "\"x\n\xe9\",1\n", 100_003, "--encoding"},
		{"latin1 header", "\xe9,b\n1,2\n", 1, "--encoding"},
		{"utf-16", "a\x00,\x00b\x00\n\x00", 1, "--encoding"},
		{"web page", "\n<!DOCTYPE html>\n<html>", 2, "HTML"},
		{"json", `{"error":"denied","code":403}`, 1, "JSON"},
		{"ambiguous title", "Sales\nname,city\nAl,Paris\n", 1, "--skip-rows 1"},
		{"ambiguous delimiter", "a,b;c\n1,2;3\n", 1, "--delimiter"},
		{"long record", "a,b\n" + strings.Repeat("x", format.MaxRecordBytes) + ",1\n", 2, "16 MiB"},
		{"long header", strings.Repeat("x", format.MaxRecordBytes+9), 1, "16 MiB"},
		{"wide header", strings.Repeat("x,", format.MaxColumns) + "x\n", 1, "10000 columns"},
		{"wide row", "a,b\n" + rows + strings.Repeat("x,", 1<<20), 100_002, "10000 columns"},
	} {
		_, err := decode(newDecoder(), test.text, settings{})
		var lineErr *format.LineError
		if !errors.As(err, &lineErr) || lineErr.Line != test.line || !strings.Contains(lineErr.Reason, test.reason) {
			t.Errorf("%s: actual %v; expected %q on line %d", test.name, err, test.reason, test.line)
		}
	}
}

func TestDecode_InputAtLimits(t *testing.T) {
	long := strings.Repeat("x", format.MaxRecordBytes-2)
	if actual, err := decode(newDecoder(), "a,b\r\n"+long+",1\r\n2,3\r\n", settings{}); err != nil || len(actual.rows) != 2 || actual.rows[0]["a"] != long {
		t.Errorf("longest record: %d rows, %v", len(actual.rows), err)
	}
	d, cells := newDecoder(), 0
	text := strings.Repeat("x,", format.MaxColumns-1) + "x\n" + strings.Repeat("1\n", 300)
	_, err := d.Decode(&format.File{Options: &settings{PadRows: true}, Stream: strings.NewReader(text)}, func(b *batch.Batch) error {
		cells += b.Rows * len(b.Columns)
		return nil
	})
	if err != nil || cells != 300*format.MaxColumns || cap(d.block.spans) > 3*maxPaddedFields {
		t.Errorf("MaxColumns: %d cells, span capacity %d, %v", cells, cap(d.block.spans), err)
	}
}

func TestDecode_OriginAndExtent(t *testing.T) {
	const whole = "Report\n\na,b\r\n\"x\r\n\"\"y\",1\r\n\r\n2,3\r\n"
	actual, err := decode(newDecoder(), whole+"\"4\n\",5", settings{})
	if err != nil {
		t.Fatal(err)
	}
	if expected := []string{"\"x\r\n\"\"y\",1", "2,3", "\"4\n\",5"}; !reflect.DeepEqual(actual.raws, expected) || !reflect.DeepEqual(actual.lines, []int64{4, 7, 8}) {
		t.Errorf("records %q on lines %v", actual.raws, actual.lines)
	}
	size := int64(len(whole))
	expected := format.Extent{End: size + 6, Resume: size, Lines: 7, Notes: []string{"skipped the text above the header on line 3"}}
	if !reflect.DeepEqual(actual.extent, expected) || actual.unterminated != 1 {
		t.Errorf("extent %+v, %d unterminated", actual.extent, actual.unterminated)
	}
}

func TestDecode_KeepsAndReportsTotalRow(t *testing.T) {
	for text, notes := range map[string]int{"a,b\nx,1\nTOTAL:,1\n\n": 1, "a,b\nTotal,1\nx,1\n": 0} {
		actual, err := decode(newDecoder(), text, settings{})
		if err != nil || len(actual.rows) != 2 || len(actual.extent.Notes) != notes {
			t.Errorf("%q: %q with notes %q, %v", text, actual, actual.extent.Notes, err)
		}
	}
}

func TestDecode_KeepsAndReportsUnitsRow(t *testing.T) {
	const rows = "\nAl,70,1.8\nBo,-2,1.6\n"
	for first, notes := range map[string]int{",kg,m2": 1, "-,[kg],[m]": 1, ",-,$": 1, "Cy,NA,NA": 0, "Cy,,": 0, "Cy,?,": 0, "Cy,tall,2": 0} {
		actual, err := decode(newDecoder(), "name,mass,size\n"+first+rows, settings{})
		if err != nil || len(actual.rows) != 3 || len(actual.extent.Notes) != notes {
			t.Errorf("%q: %q with notes %q, %v", first, actual, actual.extent.Notes, err)
		}
	}
}

func TestDecode_FooterAcrossBlocks(t *testing.T) {
	actual, err := decode(newDecoder(), "a,b\n"+strings.Repeat("1,2\n", 100_000), settings{SkipFooter: 70_000})
	if err != nil || len(actual.rows) != 30_000 || actual.extent.Resume != 0 {
		t.Errorf("%d rows, %+v, %v", len(actual.rows), actual.extent, err)
	}
}

func TestDecode_PropagatesReadAndEmitErrors(t *testing.T) {
	truncated := io.MultiReader(strings.NewReader("a,b\n1,2\n"), iotest.ErrReader(io.ErrUnexpectedEOF))
	if _, err := newDecoder().Decode(&format.File{Stream: truncated}, (&table{}).add); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("truncated stream: %v", err)
	}
	failingEmit := func(*batch.Batch) error { return io.ErrClosedPipe }
	if _, err := newDecoder().Decode(&format.File{Stream: strings.NewReader("a\n1\n")}, failingEmit); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("failing receiver: %v", err)
	}
}

func TestDecode_SameHeaderDoesNotAllocate(t *testing.T) {
	text := "id,name\n" + strings.Repeat("1,\"x \"\"y\"\"\"\n2,\n", 40_000)
	d, stream := newDecoder(), strings.NewReader("")
	file := &format.File{Name: "x.csv", Stream: stream}
	var first *schema.Field
	emit := func(b *batch.Batch) error {
		if first == nil {
			first = &b.Fields[0]
		} else if first != &b.Fields[0] {
			t.Error("the fields were reallocated")
		}
		return nil
	}
	allocations := testing.AllocsPerRun(3, func() {
		stream.Reset(text)
		if _, err := d.Decode(file, emit); err != nil {
			t.Fatal(err)
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations per file", allocations)
	}
}
