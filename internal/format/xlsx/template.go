package xlsx

const (
	declaration        = `<?xml version="1.0" encoding="UTF-8" standalone="yes"?>` + "\n"
	schemas            = "http://schemas.openxmlformats.org/"
	mainNamespace      = ` xmlns="` + schemas + `spreadsheetml/2006/main"`
	relationshipTypes  = schemas + "officeDocument/2006/relationships"
	relationshipsStart = `<Relationships xmlns="` + schemas + `package/2006/relationships">`
	contentType        = "application/vnd.openxmlformats-officedocument.spreadsheetml."

	// These are indices into cellXfs below.
	dateStyle      = ` s="1"`
	timestampStyle = ` s="2"`
	textStyle      = ` s="3"` // keeps text from becoming a formula when its cell is edited

	sheetEnd = `</sheetData></worksheet>`
)

// templateParts is a workbook up to the first row of its sheet, which comes last.
var templateParts = []struct{ name, content string }{
	{"[Content_Types].xml", `<Types xmlns="` + schemas + `package/2006/content-types">` +
		`<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>` +
		`<Default Extension="xml" ContentType="application/xml"/>` +
		`<Override PartName="/xl/workbook.xml" ContentType="` + contentType + `sheet.main+xml"/>` +
		`<Override PartName="/xl/styles.xml" ContentType="` + contentType + `styles+xml"/>` +
		`<Override PartName="/xl/worksheets/sheet1.xml" ContentType="` + contentType + `worksheet+xml"/></Types>`},
	{"_rels/.rels", relationshipsStart +
		`<Relationship Id="rId1" Type="` + relationshipTypes + `/officeDocument" Target="xl/workbook.xml"/></Relationships>`},
	{"xl/workbook.xml", `<workbook` + mainNamespace + ` xmlns:r="` + relationshipTypes + `">` +
		`<sheets><sheet name="Sheet1" sheetId="1" r:id="rId1"/></sheets></workbook>`},
	{"xl/_rels/workbook.xml.rels", relationshipsStart +
		`<Relationship Id="rId1" Type="` + relationshipTypes + `/worksheet" Target="worksheets/sheet1.xml"/>` +
		`<Relationship Id="rId2" Type="` + relationshipTypes + `/styles" Target="styles.xml"/></Relationships>`},
	{"xl/styles.xml", `<styleSheet` + mainNamespace + `><numFmts count="2">` +
		`<numFmt numFmtId="164" formatCode="yyyy\-mm\-dd"/><numFmt numFmtId="165" formatCode="yyyy\-mm\-dd\ hh:mm:ss"/></numFmts>` +
		`<fonts count="1"><font><sz val="11"/><name val="Calibri"/></font></fonts>` +
		`<fills count="2"><fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/></fill></fills>` +
		`<borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border></borders>` +
		`<cellStyleXfs count="1"><xf numFmtId="0" fontId="0" fillId="0" borderId="0"/></cellStyleXfs><cellXfs count="4">` +
		`<xf numFmtId="0" fontId="0" fillId="0" borderId="0" xfId="0"/>` +
		`<xf numFmtId="164" fontId="0" fillId="0" borderId="0" xfId="0" applyNumberFormat="1"/>` +
		`<xf numFmtId="165" fontId="0" fillId="0" borderId="0" xfId="0" applyNumberFormat="1"/>` +
		`<xf numFmtId="49" fontId="0" fillId="0" borderId="0" xfId="0" applyNumberFormat="1"/></cellXfs>` +
		`<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>`},
	// The columns are wide enough for a timestamp, which would otherwise display as ####.
	{"xl/worksheets/sheet1.xml", `<worksheet` + mainNamespace + `><sheetFormatPr defaultColWidth="20" defaultRowHeight="15"/><sheetData>`},
}
