package export_test

import (
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/export"
	"github.com/millrace-io/millrace/internal/format/avro"
	"github.com/millrace-io/millrace/internal/format/formattest"
	"github.com/millrace-io/millrace/internal/scan"
	"github.com/millrace-io/millrace/internal/scan/scantest"
	"github.com/millrace-io/millrace/internal/schema"
)

func TestRun_SelectsAndSplitsRowsOfAllTypes(t *testing.T) {
	const rowCount = 300
	random := rand.New(rand.NewPCG(1, 0))
	source := formattest.NewBatch(random, append([]schema.Field{{Name: "id", Type: schema.Type{Kind: schema.Int}}}, formattest.NewFields(random, 10)...), rowCount)
	source.Columns[0] = batch.Column{}
	for id := range int64(rowCount) {
		source.Columns[0].Ints = append(source.Columns[0].Ints, id)
	}
	content, err := io.ReadAll(formattest.Encode(t, avro.Output, source))
	requireNoError(t, err)
	allRows, lastIndex := scantest.FormatRows(source), len(source.Fields)-1
	for _, tableFormat := range scantest.ListFormats() {
		t.Run(tableFormat, func(t *testing.T) {
			fixture := scantest.New(t, tableFormat, "")
			fixture.Ingest("a.avro", string(content))

			result, rows := exportAndRead(t, fixture, export.Options{Path: "split.avro", Where: "id >= 7", Limit: new(int64(250)), MaxSize: 40_000})
			scantest.RequireEqualRows(t, rows, allRows[7:257])
			if len(result.Files) < 2 {
				t.Errorf("%d files, expected several", len(result.Files))
			}

			columns := scan.Options{Columns: []string{source.Fields[lastIndex].Name, "id"}}
			_, rows = exportAndRead(t, fixture, export.Options{Path: "sample.parquet", Options: columns, Sample: new(int64(20))})
			var expected [][]string
			for _, row := range allRows {
				if slices.ContainsFunc(rows, func(sampled []string) bool { return sampled[1] == row[0] }) {
					expected = append(expected, []string{row[lastIndex], row[0]})
				}
			}
			scantest.RequireEqualRows(t, rows, expected)
			if len(rows) != 20 {
				t.Errorf("%d sampled rows, expected 20", len(rows))
			}
		})
	}
}

func TestRun_EscapesNegativeDurations(t *testing.T) {
	fixture := scantest.New(t, "parquet", "d:duration,l:list<string>")
	fixture.Ingest("a.jsonl", `{"d":"-PT5S","l":["=1"]}`+"\n"+`{"d":null,"l":[]}`+"\n"+`{"d":"PT5S","l":null}`+"\n")
	path := filepath.Join(t.TempDir(), "a.csv")
	result, err := export.Run(t.Context(), fixture.Snapshot(), export.Options{Path: path})
	requireNoError(t, err)
	const expected = "d,l\n'-PT5S,\"[\"\"=1\"\"]\"\n,[]\nPT5S,\n"
	if actual, _ := os.ReadFile(path); string(actual) != expected || result.EscapedCells != 1 {
		t.Errorf("actual %q with %d escaped cells, expected %q", actual, result.EscapedCells, expected)
	}
}
