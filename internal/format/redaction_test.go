package format_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/format/registry"
)

// createWorkbook returns an xlsx file with the given row XML and shared string XML.
func createWorkbook(rows, sharedStrings string) string {
	return createZip(
		"_rels/.rels", `<Relationships><Relationship Id="1" Type="officeDocument" Target="workbook.xml"/></Relationships>`,
		"_rels/workbook.xml.rels", `<Relationships><Relationship Id="1" Type="worksheet" Target="sheet.xml"/>`+
			`<Relationship Id="2" Type="sharedStrings" Target="strings.xml"/></Relationships>`,
		"workbook.xml", `<workbook><sheet name="Sheet1" id="1"/></workbook>`,
		"strings.xml", "<sst>"+sharedStrings+"</sst>",
		"sheet.xml", "<worksheet><sheetData>"+rows+"</sheetData></worksheet>")
}

func TestRead_MessagesDoNotQuoteCells(t *testing.T) {
	reader := registry.Inputs().NewReader()
	for name, content := range map[string]string{
		"title.csv":            "SECRET\n\na,b\n1,2\n",
		"ambiguous title.csv":  "SECRET\nname,city\nAl,Paris\n",
		"field count.csv":      "a,b\n1,2\nSECRET\nSECRET,2,3\n4,5\n6,7\n",
		"unescaped quote.csv":  "a,b\n1,\"SECRET\"x\"\n2,3\n",
		"unclosed quote.csv":   "a,b\n1,\"SECRET\n",
		"encoding.csv":         "a,b\n1,SECRET\xe9\n",
		"bare word.jsonl":      "{\"a\":1}\n{\"a\":SECRET}\n",
		"missing comma.jsonl":  "{\"a\":1}\n{\"a\":1 \"b\":\"SECRET\"}\n",
		"bad escape.jsonl":     "{\"a\":1}\n{\"a\":\"\\SECRET\"}\n",
		"bare word.json":       "[\n{\"a\":SECRET}]",
		"wrapper sibling.json": `{"next":"SECRET","data":[{"a":1}]}`,
		"entity.xlsx":          createWorkbook(`<row><c t="str"><v>x&SECRET;</v></c></row>`, ""),
		"shared string.xlsx":   createWorkbook(`<row><c t="s"><v>SECRET</v></c></row>`, ""),
		"member.zip":           createZip("a.jsonl", "{\"a\":1}\n{\"a\":SECRET}\n"),
	} {
		var rows collector
		extent, err := reader.Read(name, strings.NewReader(content), int64(len(content)), &config.ReadOptions{}, format.Range{}, rows.add)
		messages := extent.Notes
		if err != nil {
			messages = append(messages, err.Error())
		}
		for _, reject := range rows.rejects {
			messages = append(messages, reject.Reason)
		}
		if len(messages) == 0 || strings.Contains(fmt.Sprint(messages), "ECRE") {
			t.Errorf("%s: actual %q, expected at least one message and no cell text", name, messages)
		}
	}
}
