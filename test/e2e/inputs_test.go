//go:build unix

package e2e

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/test/harness"
)

func gzipText(text string) string {
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, _ = writer.Write([]byte(text)) // A Buffer cannot fail.
	_ = writer.Close()
	return compressed.String()
}

// buildZip takes each member as chunks, so that a large one is never in memory uncompressed.
func buildZip(members map[string][]string) string {
	var compressed strings.Builder
	writer := zip.NewWriter(&compressed)
	for name, chunks := range members {
		member, _ := writer.Create(name) // A Builder cannot fail.
		for _, chunk := range chunks {
			_, _ = member.Write([]byte(chunk))
		}
	}
	_ = writer.Close()
	return compressed.String()
}

// scenario is a sequence of files, one per run. files alternates names and contents.
type scenario struct {
	files []string
	flags string
	// The expected table (CSV with sorted rows), fragments of the log and of the
	// --json summary, and exit code of the last run.
	table, message, json string
	exitCode             int
}

func singleCSVFile(content string) []string { return []string{"a.csv", content} }

const (
	cleanCSV  = "a,b\n1,x\n2,y\n"
	cleanRows = "1,x\n2,y\n"
)

var columnScenarios = map[string]scenario{
	"order, case, spaces and composition":  {files: []string{"a.csv", "café,n\nx,1\n", "b.csv", " N ,CAFE\u0301\n2,y\n"}, table: "café,n\nx,1\ny,2\n"},
	"repeated and empty names":             {files: singleCSVFile("p,,p,\n1,2,3,\n"), table: "p,column_2,p_2\n1,2,3\n"},
	"selected":                             {files: singleCSVFile("c,b,a\n0,x,1\n0,y,2\n"), flags: "--columns a,b", table: cleanCSV},
	"selected and missing":                 {files: []string{"a.csv", cleanCSV, "b.csv", "a\n3\n"}, flags: "--columns a,b", table: cleanCSV, message: `"b"`, exitCode: 3},
	"new":                                  {files: []string{"a.csv", "a\n1\n", "b.csv", "z,a\nx,2\n"}, table: "a,z\n1,\n2,x\n", json: `"new_columns":["z"]`},
	"new and held":                         {files: []string{"a.csv", cleanCSV, "b.csv", "a,c\n3,z\n"}, flags: "--on-new-column hold", table: cleanCSV, json: `"held":1`, exitCode: 3},
	"new and ignored":                      {files: []string{"a.csv", cleanCSV, "b.csv", "a,c\n3,z\n"}, flags: "--on-new-column ignore", table: cleanCSV + "3,\n"},
	"typed before it appears":              {files: []string{"a.csv", "a\n1\n", "b.csv", "a,size\n2,+3\n"}, flags: "--types size:int", table: "a,size\n1,\n2,3\n"},
	"none shared":                          {files: []string{"a.csv", cleanCSV, "b.csv", "c,d\n3,z\n"}, table: cleanCSV, json: `"held":1`, exitCode: 3},
	"text stays text":                      {files: singleCSVFile("a,b\n007,NA\n1.10, x \n2,\"\"\n3,\n"), table: "a,b\n007,NA\n1.10, x \n2,\"\"\n3,\n"},
	"text conflicts with an inferred type": {files: []string{"a.csv", "a,b\n1,x\n", "b.csv", "a,b\n2,y\nsoon,z\n2.0,w\n"}, flags: "--infer-types", table: "a,b\n1,x\n", json: `"held":1`, message: "--types a:string", exitCode: 3},
	"thousands separator is not a decimal point": {files: singleCSVFile("a;b\n12;x\n1.500;y\n"), flags: "--infer-types", table: "a,b\n1.500,y\n12,x\n"},
	"single null column survives a new column":   {files: []string{"a.jsonl", `{"a":null}` + "\n" + `{"a":""}`, "b.csv", "a,b\n1,x\n"}, table: "a,b\n\"\",\n,\n1,x\n"},
}

var badInputScenarios = map[string]scenario{
	"semicolons":                       {files: singleCSVFile("a;b\n1;x\n2;y\n"), table: cleanCSV},
	"tabs":                             {files: singleCSVFile("a\tb\n1\tx\n2\ty\n"), table: cleanCSV},
	"pipes":                            {files: singleCSVFile("a|b\n1|x\n2|y\n"), table: cleanCSV},
	"comma and space":                  {files: singleCSVFile("a, b\n1, x\n2, y\n"), table: cleanCSV},
	"sep line and BOM":                 {files: singleCSVFile("\ufeffsep=;\r\na;b\r\n1;x\r\n2;y\r\n"), table: cleanCSV},
	"mixed line ends":                  {files: singleCSVFile("a,b\r1,x\r\n2,y"), table: cleanCSV},
	"inches":                           {files: singleCSVFile("a,b\n1,5\" pipe\n2,y\n"), table: "a,b\n1,\"5\"\" pipe\"\n2,y\n"},
	"empty rows":                       {files: singleCSVFile("a,b\n\n1,x\n,\n  \n2,y\n\n"), table: cleanCSV},
	"trailing separators":              {files: singleCSVFile("a,b,\n1,x,\n2,y,\n"), table: cleanCSV},
	"clear title":                      {files: singleCSVFile("Sales\n\n" + cleanCSV), table: cleanCSV, message: "above the header"},
	"unclear title":                    {files: singleCSVFile("Sales\nname,city\nAl,Paris\n"), message: "--skip-rows 1", exitCode: 3},
	"units":                            {files: singleCSVFile("a,b\nkg,\n" + cleanRows), table: cleanCSV + "kg,\n", message: "line 2 looks like units"},
	"total":                            {files: singleCSVFile(cleanCSV + "합계,2\n"), table: cleanCSV + "합계,2\n", message: "--skip-footer 1"},
	"concatenated files":               {files: singleCSVFile("a,b\n1,x\n\ufeffa,b\n2,y\n"), table: cleanCSV, message: "repeat the header"},
	"concatenated files with an index": {files: singleCSVFile(",a\n0,x\n,a\n1,y\n"), table: "column_1,a\n0,x\n1,y\n", message: "repeat the header"},
	"no header":                        {files: singleCSVFile(cleanRows), table: cleanRows, message: "--no-header"},
	"ragged":                           {files: singleCSVFile(cleanCSV + "3,z\n4\n5,w,w\n"), table: cleanCSV + "3,z\n", json: `"rejected":2`, exitCode: 3},
	"padded":                           {files: singleCSVFile(cleanCSV + "3\n"), flags: "--pad-rows", table: cleanCSV + "3,\n"},
	"invalid value":                    {files: singleCSVFile(cleanCSV + "three,z\n"), flags: "--types a:int", table: cleanCSV, json: `"rejected":1`, exitCode: 3},
	"invalid value in an archive":      {files: []string{"a.zip", buildZip(map[string][]string{"m.csv": {"a\nx\n"}})}, flags: "--types a:int", message: `m.csv: column "a"`, exitCode: 3},
	"a readme in an archive":           {files: []string{"a.zip", buildZip(map[string][]string{"README.txt": {"Hello\nyou\n"}, "m.csv": {cleanCSV}})}, table: cleanCSV, message: "README.txt"},
	"only text in an archive":          {files: []string{"a.zip", buildZip(map[string][]string{"m.txt": {cleanCSV}})}, table: cleanCSV},
	"mostly rejected":                  {files: singleCSVFile("a,b\n1,x\n2\n3\n"), message: "2 of its 3 rows", exitCode: 3},
	"open quote":                       {files: singleCSVFile(cleanCSV + "3,\"z\n4,w\n"), message: "line 4: a quote opens", exitCode: 3},
	"truncated archive":                {files: []string{"a.csv.gz", gzipText(cleanCSV)[:30]}, message: "truncated", exitCode: 3},
	"not UTF-8":                        {files: singleCSVFile(cleanCSV + "3,caf\xe9\n"), message: "line 4: the text is not UTF-8; name its encoding with --encoding", exitCode: 3},
	"named encoding":                   {files: singleCSVFile("a,b\n1,\xc7\xd1\n"), flags: "--encoding cp949", table: "a,b\n1,한\n"},
	"empty":                            {files: []string{"a.csv", "", "b.csv.gz", ""}, json: `"done":1`},
	"header only":                      {files: singleCSVFile("a,b\n"), table: "a,b\n"},
}

func TestRun_ColumnMatching(t *testing.T) { runScenarios(t, columnScenarios) }
func TestRun_MalformedInput(t *testing.T) { runScenarios(t, badInputScenarios) }

func runScenarios(t *testing.T, scenarios map[string]scenario) {
	t.Parallel()
	for name, s := range scenarios {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source, output := t.TempDir(), t.TempDir()
			var lastRun *harness.Process
			for file := range slices.Chunk(s.files, 2) {
				harness.WriteFile(t, filepath.Join(source, file[0]), file[1])
				lastRun = harness.Start(t, "millrace", append([]string{"run", source, "-o", output, "--format", "csv", "--json"}, strings.Fields(s.flags)...)...)
				lastRun.Wait()
			}
			lastRun.RequireExitCode(s.exitCode)
			if actual := readSortedTable(t, output); actual != s.table || !strings.Contains(lastRun.Log(), s.message) {
				t.Errorf("table is %q, expected %q and a log that contains %q", actual, s.table, s.message)
			}
			if !strings.Contains(lastRun.Stdout(), s.json) {
				t.Errorf("summary is %s, expected it to contain %s", lastRun.Stdout(), s.json)
			}
		})
	}
}

// readSortedTable returns each distinct header, of which there should be one, and then the sorted rows.
func readSortedTable(t *testing.T, output string) string {
	parts, err := filepath.Glob(filepath.Join(output, "*.csv"))
	harness.RequireNoError(t, err)
	var headers, lines []string
	for _, part := range parts {
		text, err := os.ReadFile(part)
		harness.RequireNoError(t, err)
		all := slices.Collect(strings.Lines(string(text)))
		headers = append(headers, all[0])
		lines = append(lines, all[1:]...)
	}
	slices.Sort(lines)
	return strings.Join(append(slices.Compact(headers), lines...), "")
}
