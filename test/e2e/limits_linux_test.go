package e2e

import (
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/test/harness"
	"github.com/millrace-io/millrace/test/long"
)

// memoryLimitKiB is RLIMIT_DATA, which counts writable mappings even if they are not resident.
const memoryLimitKiB = 512 << 10

// buildGzipBomb compresses prefix followed by 1 GiB of repeated filler.
func buildGzipBomb(prefix, filler string) string {
	return gzipText(prefix) + strings.Repeat(gzipText(strings.Repeat(filler, 1<<20/len(filler))), 1<<10)
}

func buildWideJSONLines() string {
	var lines strings.Builder
	for key := range 10_001 {
		fmt.Fprintf(&lines, `{"k%d":1}`+"\n", key)
	}
	return lines.String()
}

// buildWorkbook returns an XLSX file with one row, and itemCount copies of item as shared strings.
func buildWorkbook(row, item string, itemCount int) string {
	const relation = `<Relationship Id="%s" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/%[1]s" Target="%s"/>`
	sharedStrings := slices.Repeat([]string{"<si><t>" + item + "</t></si>"}, itemCount)
	return buildZip(map[string][]string{
		"_rels/.rels":                {"<Relationships>" + fmt.Sprintf(relation, "officeDocument", "xl/workbook.xml") + "</Relationships>"},
		"xl/workbook.xml":            {`<workbook xmlns:r="http://schemas.openxmlformats.org/officeDocument/2006/relationships"><sheets><sheet name="s" r:id="worksheet"/></sheets></workbook>`},
		"xl/_rels/workbook.xml.rels": {"<Relationships>" + fmt.Sprintf(relation, "worksheet", "s.xml") + fmt.Sprintf(relation, "sharedStrings", "sharedStrings.xml") + "</Relationships>"},
		"xl/s.xml":                   {"<worksheet><sheetData><row>" + row + "</row></sheetData></worksheet>"},
		"xl/sharedStrings.xml":       slices.Concat([]string{"<sst>"}, sharedStrings, []string{"</sst>"}),
	})
}

func buildAvroWithBlockSize(size int64) string {
	const schema, sync = `{"type":"record","name":"r","fields":[{"name":"a","type":"int"}]}`, "0123456789abcdef"
	encodeLong := func(n int64) string { return string(binary.AppendVarint(nil, n)) }
	text := func(s string) string { return encodeLong(int64(len(s))) + s }
	return "Obj\x01" + encodeLong(1) + text("avro.schema") + text(schema) + encodeLong(0) + sync + encodeLong(1) + encodeLong(size) + strings.Repeat("\x00", int(size)) + sync
}

func TestRun_RejectsOversizedInputUnderMemoryLimit(t *testing.T) {
	long.SkipUnlessEnabled(t)
	t.Parallel()
	// The test binary maps more memory than the real program, and far more with -race.
	millrace := harness.BuildProgram(t, "millrace")
	for _, test := range []struct{ name, content, message string }{
		{"long-record.csv.gz", buildGzipBomb("a,b\n1,", "x"), "16 MiB"},
		{"long-header.csv.gz", buildGzipBomb("", "x"), "16 MiB"},
		{"open-quote.csv.gz", buildGzipBomb("a,b\n1,\"", "2,y\n"), "16 MiB"},
		{"wide-header.csv.gz", gzipText(strings.Repeat("a,", 1<<20) + "\n"), "10000 columns"},
		{"wide-row.csv.gz", buildGzipBomb(cleanCSV, "a,"), "10000 columns"},
		{"long-record.jsonl.gz", buildGzipBomb(`{"a":"`, "x"), "16 MiB"},
		{"long-record.json.gz", buildGzipBomb(`[{"a":[`, "1,"), "16 MiB"},
		{"deep.json.gz", buildGzipBomb(`[{"a":`, "["), "128"},
		{"deep.jsonl", `{"a":` + strings.Repeat("[", 200) + strings.Repeat("]", 200) + "}\n", "128"},
		{"wide.jsonl", buildWideJSONLines(), "10000"},
		{"window.csv.zst", "\x28\xb5\x2f\xfd\x00\xa0\x09\x00\x00a", "64 MiB"}, // a frame with a 1 GiB window
		{"block.avro", buildAvroWithBlockSize(65 << 20), "64 MiB"},
		{"wide.xlsx", buildWorkbook(`<c r="XFD1"><v>1</v></c>`, "", 0), "10000"},
		{"texts.xlsx", buildWorkbook(`<c t="s"><v>0</v></c>`, strings.Repeat("x", 30_000), 4_500), "128 MiB"},
	} {
		t.Run(test.name, func(t *testing.T) {
			source, output := t.TempDir(), t.TempDir()
			harness.WriteFile(t, filepath.Join(source, test.name), test.content)
			validInput := harness.NewInput(source)
			harness.RequireNoError(t, validInput.AddFile("good.csv", 10))
			command := exec.Command("sh", "-c", fmt.Sprintf(`ulimit -d %d && exec "$@"`, memoryLimitKiB), "sh",
				millrace, "run", source, "-o", output, "--memory", "256MiB")
			command.Env = append(os.Environ(), "GOMAXPROCS=2")
			run := harness.StartCommand(t, command)
			run.RequireExitCode(3)
			if log := run.Log(); !strings.Contains(strings.ReplaceAll(log, ",000", "000"), test.message) || !strings.Contains(log, "limit") {
				t.Errorf("the error does not name the limit of %s", test.message)
			}
			harness.RequireNoError(t, validInput.VerifyTable(os.DirFS(output)))
		})
	}
}
