package export_test

import (
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/xuri/excelize/v2"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/export"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/format/avro"
	ourparquet "github.com/millrace-io/millrace/internal/format/parquet"
	"github.com/millrace-io/millrace/internal/scan"
	"github.com/millrace-io/millrace/internal/scan/scantest"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
	"github.com/millrace-io/millrace/test/long"
)

func TestMain(m *testing.M) { storagetest.RunWithLazyGC(m) }

var requireNoError = scantest.RequireNoError

func newThreePartTable(t *testing.T, format string, rowsPerPart int) (*scantest.Table, [][]string) {
	fixture := scantest.New(t, format, scantest.Types)
	rows := scantest.Rows(3, 0, 3*rowsPerPart)
	for i, part := range slices.Collect(slices.Chunk(rows, rowsPerPart)) {
		fixture.Ingest(fmt.Sprint(i, ".csv"), scantest.CSV(part))
	}
	return fixture, rows
}

// exportAndRead exports into a new directory, and reads all files back.
func exportAndRead(t *testing.T, fixture *scantest.Table, options export.Options) (result *export.Result, rows [][]string) {
	t.Helper()
	directory := t.TempDir()
	options.Path = filepath.Join(directory, options.Path)
	result, err := export.Run(t.Context(), fixture.Snapshot(), options)
	requireNoError(t, err)
	if entries, _ := os.ReadDir(directory); len(entries) != len(result.Files) {
		t.Fatalf("the directory contains %v, expected %d files", entries, len(result.Files))
	}
	for _, file := range result.Files {
		content, err := os.ReadFile(file.Path)
		requireNoError(t, err)
		fileRows := parseRows(t, result.Format, content)
		if int64(len(content)) != file.Bytes || int64(len(fileRows)) != file.Rows {
			t.Fatalf("%+v has %d bytes and %d rows", file, len(content), len(fileRows))
		}
		rows = append(rows, fileRows...)
	}
	return result, rows
}

func parseRows(t *testing.T, name string, content []byte) (rows [][]string) {
	name, gzipped := strings.CutSuffix(name, ".gz")
	if gzipped {
		reader, err := gzip.NewReader(bytes.NewReader(content))
		requireNoError(t, err)
		content, err = io.ReadAll(reader)
		requireNoError(t, err)
	}
	file := io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content)))
	switch name {
	case "csv":
		rows, err := csv.NewReader(file).ReadAll()
		requireNoError(t, err)
		return rows[1:]
	case "jsonl":
		return parseJSON(t, "["+strings.ReplaceAll(strings.TrimSuffix(string(content), "\n"), "\n", ",")+"]")
	case "json":
		return parseJSON(t, string(content))
	case "xlsx":
		workbook, err := excelize.OpenReader(file)
		requireNoError(t, err)
		defer workbook.Close()
		// Formatting dates is slow, and no test compares them.
		rows, err := workbook.GetRows(workbook.GetSheetName(0), excelize.Options{RawCellValue: true})
		requireNoError(t, err)
		return rows[1:]
	case "parquet":
		_, err := parquet.OpenFile(file, file.Size())
		requireNoError(t, err)
	}
	input := map[string]format.Input{"parquet": ourparquet.Input, "avro": avro.Input}[name]
	_, err := input.NewDecoder().Decode(&format.File{Random: file, Options: &config.ReadOptions{}}, func(b *batch.Batch) error {
		rows = append(rows, scantest.FormatRows(b)...)
		return nil
	})
	requireNoError(t, err)
	return rows
}

func parseJSON(t *testing.T, text string) (rows [][]string) {
	var records []map[string]any
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	requireNoError(t, decoder.Decode(&records))
	for _, record := range records {
		var row []string
		for _, name := range scantest.Header {
			if value, present := record[name]; value != nil {
				row = append(row, fmt.Sprint(value))
			} else if present {
				row = append(row, "")
			}
		}
		rows = append(rows, row)
	}
	return rows
}

func extractIDs(rows [][]string) (ids [][]string) {
	for _, row := range rows {
		ids = append(ids, row[:1])
	}
	return ids
}

func TestRun_EveryTableFormatToEveryFileFormat(t *testing.T) {
	for _, tableFormat := range scantest.ListFormats() {
		t.Run(tableFormat, func(t *testing.T) {
			long.SkipSecondaryFormat(t, tableFormat)
			t.Parallel()
			fixture, expected := newThreePartTable(t, tableFormat, 100)
			newest := scan.Options{SinceCommit: fixture.Snapshot().State.Commit}
			for _, fileFormat := range append(export.ListFormats(), "csv.gz", "json.gz") {
				_, rows := exportAndRead(t, fixture, export.Options{Path: "all." + fileFormat, Raw: true})
				if fileFormat == "xlsx" { // xlsx has its own representation of dates and numbers.
					scantest.RequireEqualRows(t, extractIDs(rows), extractIDs(expected))
				} else {
					scantest.RequireEqualRows(t, rows, expected)
				}
				_, rows = exportAndRead(t, fixture, export.Options{Path: "none." + fileFormat, Options: newest})
				scantest.RequireEqualRows(t, rows, nil)
			}
		})
	}
}

func TestRun_FilterLimitAndSample(t *testing.T) {
	t.Parallel()
	fixture, all := newThreePartTable(t, "parquet", 9000) // Each part is several chunks.
	var oslo [][]string
	for _, row := range all {
		if row[1] == "Oslo" {
			oslo = append(oslo, []string{row[0], row[2]})
		}
	}
	exportRows := func(options export.Options) [][]string {
		t.Helper()
		_, rows := exportAndRead(t, fixture, options)
		return rows
	}
	scantest.RequireEqualRows(t, exportRows(export.Options{Path: "a.json"}), all)
	filter := export.Options{Path: "a.csv", Where: `city == "Oslo"`, Columns: []string{"id", "note"}}
	scantest.RequireEqualRows(t, exportRows(filter), oslo)
	for _, limit := range []int{0, 1, 4500, 9000, 9001, 30_000} {
		scantest.RequireEqualRows(t, exportRows(export.Options{Path: "a.parquet", Limit: new(int64(limit))}), all[:min(limit, len(all))])
		filter.Limit = new(int64(limit))
		scantest.RequireEqualRows(t, exportRows(filter), oslo[:min(limit, len(oslo))])
	}

	filter.Limit, filter.Sample = nil, new(int64(len(oslo)+1))
	scantest.RequireEqualRows(t, exportRows(filter), oslo)
	filter.Sample = new(int64(500))
	unfiltered := export.Options{Path: "a.csv", Sample: filter.Sample}
	sample, unfilteredSample := exportRows(filter), exportRows(unfiltered)
	for _, drawn := range [][2][][]string{{sample, oslo}, {unfilteredSample, all}} {
		rest := drawn[1]
		for _, row := range drawn[0] {
			index := slices.IndexFunc(rest, func(other []string) bool { return slices.Equal(row, other) })
			if index < 0 {
				t.Fatalf("%q is out of order, repeated or not from the table", row)
			}
			rest = rest[index+1:]
		}
		if middle, _ := strconv.Atoi(drawn[0][250][0]); len(drawn[0]) != 500 || middle < 11_000 || middle > 16_000 {
			t.Fatalf("the sample has %d rows, with id %d in the middle", len(drawn[0]), middle)
		}
	}
	fixture.Compact()
	scantest.RequireEqualRows(t, exportRows(filter), sample)
	scantest.RequireEqualRows(t, exportRows(unfiltered), unfilteredSample)
	filter.Seed = 1
	if slices.EqualFunc(exportRows(filter), sample, slices.Equal) {
		t.Error("a different seed selected the same sample")
	}
}

func TestRun_SplitFilesWithinMaxSize(t *testing.T) {
	t.Parallel()
	fixture, expected := newThreePartTable(t, "parquet", 1000)
	largeRows := scantest.Rows(4, len(expected), 16)
	for _, row := range largeRows {
		row[2] = fmt.Sprintf("%x", scantest.Rows(5, len(expected), 15))
		expected = append(expected, row)
	}
	fixture.Ingest("huge.csv", scantest.CSV(largeRows))
	for _, fileFormat := range append(export.ListFormats(), "csv.gz") {
		unfiltered, _ := exportAndRead(t, fixture, export.Options{Path: "all." + fileFormat})
		limit := unfiltered.Bytes / 5
		result, rows := exportAndRead(t, fixture, export.Options{Path: "all." + fileFormat, MaxSize: limit})
		scantest.RequireEqualRows(t, extractIDs(rows), extractIDs(expected))
		if fileFormat != "xlsx" {
			scantest.RequireEqualRows(t, rows, expected)
		}
		for i, file := range result.Files {
			if filepath.Base(file.Path) != fmt.Sprintf("all-%04d.%s", i+1, fileFormat) || file.Bytes > limit || file.Bytes < limit*3/4 && i < len(result.Files)-1 {
				t.Errorf("with a limit of %d, file %d is %+v", limit, i, file)
			}
		}
	}
}

func TestRun_EscapesFormulasOnlyInCSVFiles(t *testing.T) {
	t.Parallel()
	formulas := []string{"=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =cmd|x", "-1 1", "+1-555-0100"}
	harmless := []string{"007", "-5", "+1.5e3", "-.5", "-1,5", "-3%", "-", "a=b", " x"}
	fixture := scantest.New(t, "csv", "")
	var source strings.Builder
	var original, escaped [][]string
	for i, cell := range slices.Concat(formulas, harmless) {
		fmt.Fprintf(&source, "%d,\"%s\"\n", i, cell)
		original = append(original, []string{strconv.Itoa(i), cell})
		if i < len(formulas) {
			cell = "'" + cell
		}
		escaped = append(escaped, []string{strconv.Itoa(i), cell})
	}
	fixture.Ingest("a.csv", "id,=name\n"+source.String())
	result, rows := exportAndRead(t, fixture, export.Options{Path: "a.csv"})
	scantest.RequireEqualRows(t, rows, escaped)
	if content, _ := os.ReadFile(result.Files[0].Path); result.EscapedCells != int64(len(formulas))+1 || !bytes.HasPrefix(content, []byte("id,'=name\n")) {
		t.Errorf("%d cells were counted in %q", result.EscapedCells, content)
	}
	for _, options := range []export.Options{{Path: "a.csv", Raw: true}, {Path: "a.xlsx"}, {Path: "a.parquet"}} {
		_, rows := exportAndRead(t, fixture, options)
		scantest.RequireEqualRows(t, rows, original)
	}
	var stream bytes.Buffer
	_, err := export.Run(t.Context(), fixture.Snapshot(), export.Options{Path: export.StreamPath, Stream: &stream})
	requireNoError(t, err)
	scantest.RequireEqualRows(t, parseRows(t, "csv", stream.Bytes()), original)
}

func TestRun_FailureChangesNoFile(t *testing.T) {
	t.Parallel()
	fixture, _ := newThreePartTable(t, "csv", 5000)
	last := fixture.Path(fixture.Snapshot().State.Parts[2].Name)
	content, err := os.ReadFile(last)
	requireNoError(t, err)
	requireNoError(t, os.WriteFile(last, bytes.Replace(content, []byte("Oslo"), []byte("Olso"), 1), 0o666))
	directory := t.TempDir()
	path := filepath.Join(directory, "old.csv")
	requireNoError(t, os.WriteFile(path, []byte("old"), 0o666))
	for _, options := range []export.Options{{Path: path}, {Path: path, Raw: true}, {Path: path, MaxSize: 100_000}} {
		_, err := export.Run(t.Context(), fixture.Snapshot(), options)
		entries, _ := os.ReadDir(directory)
		if old, _ := os.ReadFile(path); err == nil || len(entries) != 1 || string(old) != "old" {
			t.Errorf("Run(%+v) returned %v and left %v, expected an error and only the unchanged old.csv", options, err, entries)
		}
	}
	var stream bytes.Buffer
	if _, err := export.Run(t.Context(), fixture.Snapshot(), export.Options{Path: export.StreamPath, Format: "csv.gz", Stream: &stream}); err == nil {
		t.Error("exporting a corrupt part to a stream returned no error")
	}
	if reader, err := gzip.NewReader(&stream); err == nil {
		if _, err := io.ReadAll(reader); err == nil {
			t.Error("the truncated stream is a valid gzip file")
		}
	}
}

func TestRun_ConsistentWithConcurrentWriter(t *testing.T) {
	long.SkipUnlessEnabled(t)
	t.Parallel()
	fixture := scantest.New(t, "parquet", "")
	const perFile = 50
	all := scantest.Rows(6, 0, 12*perFile)
	fixture.Ingest("0.csv", scantest.CSV(all[:perFile]))
	done := make(chan struct{})
	go func() {
		defer close(done)
		for index := perFile; index < len(all); index += perFile {
			fixture.Ingest(fmt.Sprint(index, ".csv"), scantest.CSV(all[index:index+perFile]))
			fixture.Compact()
		}
	}()
	defer func() { <-done }()
	deadline := time.Now().Add(30 * time.Second)
	for seen := 0; seen < len(all) && !t.Failed(); {
		if time.Now().After(deadline) {
			t.Fatalf("timed out with %d of %d rows exported", seen, len(all))
		}
		var stream bytes.Buffer
		_, err := export.Run(t.Context(), fixture.Snapshot(), export.Options{Path: export.StreamPath, Stream: &stream})
		requireNoError(t, err)
		rows := parseRows(t, "csv", stream.Bytes())
		if len(rows) < seen || len(rows)%perFile != 0 {
			t.Fatalf("%d rows after %d", len(rows), seen)
		}
		seen = len(rows)
		scantest.RequireEqualRows(t, rows, all[:seen])
	}
}
