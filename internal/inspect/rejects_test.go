package inspect_test

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/millrace-io/millrace/internal/app"
	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/format/avro"
	"github.com/millrace-io/millrace/internal/format/parquet"
	"github.com/millrace-io/millrace/internal/format/xlsx"
	"github.com/millrace-io/millrace/internal/inspect"
	"github.com/millrace-io/millrace/internal/parser"
	"github.com/millrace-io/millrace/internal/scan/scantest"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
)

const (
	secret    = "s3cr3t"
	secretRow = "x," + secret
	secretCSV = "id,pin\n1,a\n" + secretRow + "\n3,c\n"
)

// newProjectedTable returns a CSV table that leaves out every column except id.
func newProjectedTable(t *testing.T) *scantest.Table {
	fixture := scantest.New(t, "csv", "")
	fixture.Config.Columns = config.Columns{{Name: "id", Type: "int"}}
	return fixture
}

func writeSource(t *testing.T, fixture *scantest.Table, name, content string) {
	t.Helper()
	scantest.RequireNoError(t, os.WriteFile(filepath.Join(fixture.SourceDir, name), []byte(content), 0o666))
}

func ingest(t *testing.T, fixture *scantest.Table, options app.Options) {
	t.Helper()
	_, err := app.Run(t.Context(), fixture.Config, options)
	scantest.RequireNoError(t, err)
}

func assertSecretNotStored(t *testing.T, fixture *scantest.Table) {
	t.Helper()
	output := os.DirFS(fixture.Config.Output.Path)
	scantest.RequireNoError(t, fs.WalkDir(output, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(output, name)
		if bytes.Contains(content, []byte(secret)) {
			t.Errorf("%s contains the secret: %q", name, content)
		}
		return err
	}))
}

// assertRawText compares "file:member:line raw" of each reject with expected, and the
// causes of missing raw text with expectedCause, which is a substring or empty.
func assertRawText(t *testing.T, fixture *scantest.Table, sources []config.Source, expectedCause string, expected ...string) {
	t.Helper()
	var actual, causes []string
	options := inspect.RawTextOptions{Sources: sources, OnUnavailable: func(_ string, cause error) { causes = append(causes, cause.Error()) }}
	snapshot := fixture.Snapshot()
	scantest.RequireNoError(t, inspect.ReadRejectsWithRawText(t.Context(), snapshot, inspect.ListFilesWithRejects(snapshot.State), options, func(reject inspect.Reject) error {
		actual = append(actual, fmt.Sprintf("%s:%s:%d %s", filepath.Base(reject.File), reject.Member, reject.Line, reject.Raw))
		return nil
	}))
	if !slices.Equal(actual, expected) {
		t.Errorf("rejects are %q, expected %q", actual, expected)
	}
	if len(causes) != min(len(expectedCause), 1) || !strings.Contains(strings.Join(causes, ""), expectedCause) {
		t.Errorf("causes of missing raw text are %q, expected %q", causes, expectedCause)
	}
}

// encodeSecretRows returns the rows of secretCSV in another format.
func encodeSecretRows(t *testing.T, output format.Output) string {
	rows := batch.Batch{Fields: []schema.Field{{Name: "id"}, {Name: "pin"}}, Columns: make([]batch.Column, 2), Rows: 3}
	for i, cell := range []string{"1", "a", "x", secret, "3", "c"} {
		rows.Columns[i%2].AppendBytes([]byte(cell))
	}
	var file bytes.Buffer
	encoder := output.NewEncoder(format.EncoderOptions{})
	scantest.RequireNoError(t, encoder.Begin(&file, rows.Fields))
	scantest.RequireNoError(t, encoder.Append(&rows))
	scantest.RequireNoError(t, encoder.End())
	return file.String()
}

func encodeGzip(t *testing.T, content string) string {
	var file bytes.Buffer
	writer := gzip.NewWriter(&file)
	_, err := writer.Write([]byte(content))
	scantest.RequireNoError(t, err)
	scantest.RequireNoError(t, writer.Close())
	return file.String()
}

// encodeZip takes pairs of member name and content.
func encodeZip(t *testing.T, members ...string) string {
	var file bytes.Buffer
	writer := zip.NewWriter(&file)
	for pair := range slices.Chunk(members, 2) {
		member, err := writer.Create(pair[0])
		scantest.RequireNoError(t, err)
		_, err = member.Write([]byte(pair[1]))
		scantest.RequireNoError(t, err)
	}
	scantest.RequireNoError(t, writer.Close())
	return file.String()
}

func TestReadRejectsWithRawText_EveryInputFormat(t *testing.T) {
	const record = `{"id":"x","pin":"` + secret + `"}`
	const invalidRecord = `{"id":4,"pin":` + secret + `}`
	fixture := newProjectedTable(t)
	fixture.Config.OnDuplicate = config.Append
	for name, content := range map[string]string{
		"a.csv":     secretCSV + "4," + secret + ",extra\n5,e\n",
		"b.csv.gz":  encodeGzip(t, secretCSV),
		"c.jsonl":   "{\"id\":1}\n" + record + "\n{\"id\":3}\n" + invalidRecord + "\n",
		"d.json":    `[{"id":1},` + record + `,{"id":3}]`,
		"e.xlsx":    encodeSecretRows(t, xlsx.Output),
		"f.parquet": encodeSecretRows(t, parquet.Output),
		"g.avro":    encodeSecretRows(t, avro.Output),
		"h.zip":     encodeZip(t, "z.csv", "id,pin\n1,a\n2,b\n3,c\n", "y.csv", secretCSV, "x.csv", "id,pin\ny,"+secret+"\n2,b\n"),
	} {
		writeSource(t, fixture, name, content)
	}
	ingest(t, fixture, app.Options{})
	assertSecretNotStored(t, fixture)
	assertRawText(t, fixture, nil, "",
		"a.csv::3 "+secretRow, "a.csv::5 4,"+secret+",extra", "b.csv.gz::3 "+secretRow, "c.jsonl::2 "+record, "c.jsonl::4 "+invalidRecord,
		"d.json::2 "+record, "e.xlsx::3 "+secretRow, "f.parquet::2 "+record, "g.avro::2 "+record,
		"h.zip:y.csv:3 "+secretRow, "h.zip:x.csv:2 y,"+secret)
}

func TestRun_StoresNoWithheldValue(t *testing.T) {
	const content = "id,pin\n1,1\n2,2\n3,3\nx,4" + secret + "\n5," + secret + ",extra\n"
	// A file fails if most of its rows are rejected, and the ledger stores the first reason.
	const failingContent = "id,pin\n" + secret + "," + secret + "\n"
	expected := []string{"a.csv::5 x,4" + secret, "a.csv::6 5," + secret + ",extra"}

	t.Run("where", func(t *testing.T) {
		fixture := scantest.New(t, "csv", "")
		fixture.Config.Where = "pin > 0"
		writeSource(t, fixture, "b.csv", failingContent)
		fixture.Ingest("a.csv", content)
		assertSecretNotStored(t, fixture)
		assertRawText(t, fixture, nil, "", expected...)
	})
	t.Run("on_new_column ignore", func(t *testing.T) {
		fixture := scantest.New(t, "csv", "id:int")
		fixture.Config.OnNewColumn = config.Ignore
		fixture.Ingest("first.csv", "id\n0\n")
		fixture.Ingest("a.csv", content)
		assertSecretNotStored(t, fixture)
		assertRawText(t, fixture, nil, "", expected...)
	})
	t.Run("Go transform", func(t *testing.T) {
		fixture := scantest.New(t, "csv", "id:int")
		writeSource(t, fixture, "a.csv", content)
		writeSource(t, fixture, "b.csv", failingContent)
		identity := func(rows *batch.Batch) (*batch.Batch, error) { return rows, nil }
		ingest(t, fixture, app.Options{Transform: app.Transform{Version: "1", NewStep: func() parser.Step { return identity }}})
		assertSecretNotStored(t, fixture)
		assertRawText(t, fixture, nil, "", expected...)
	})
}

func TestReadRejectsWithRawText_SourceChanges(t *testing.T) {
	fixture := newProjectedTable(t)
	fixture.Config.OnChange = config.Append
	fixture.Ingest("a.csv", secretCSV)
	writeSource(t, fixture, "a.csv", secretCSV+"y,new\n")
	assertRawText(t, fixture, nil, "", "a.csv::3 "+secretRow)
	writeSource(t, fixture, "a.csv", secretCSV[:len(secretCSV)-1])
	assertRawText(t, fixture, nil, "has changed", "a.csv::3 ")
	rewritten := strings.Replace(secretCSV, "x", "y", 1)
	writeSource(t, fixture, "a.csv", rewritten)
	assertRawText(t, fixture, nil, "has changed", "a.csv::3 ")
	fixture.Ingest("a.csv", rewritten+"4,d\n")
	assertRawText(t, fixture, nil, "previous version", "a.csv::3 ", "a.csv::3 y,"+secret)
}

func TestReadRejectsWithRawText_SplitAndAppendedFile(t *testing.T) {
	fixture := newProjectedTable(t)
	fixture.Config.TaskSize = 128 << 10
	fixture.Config.Delimiter = '|'
	validRows := strings.Repeat("1|\"two\nlines\"\n", 10_000)
	content := "id|pin\n"
	var expected []string
	for i := range 4 {
		content += validRows
		row := fmt.Sprintf("x%d|%s", i, secret)
		expected = append(expected, fmt.Sprintf("a.csv::%d %s", strings.Count(content, "\n")+1, row))
		content += row + "\n"
		if i >= 2 {
			fixture.Ingest("a.csv", content)
		}
	}
	assertSecretNotStored(t, fixture)
	assertRawText(t, fixture, nil, "", expected...)
}

func TestReadRejectsWithRawText_AmbiguousRecord(t *testing.T) {
	fixture := newProjectedTable(t)
	fixture.Ingest("a.json", "[\n{\"id\":1,\"pin\":1},{\"id\":\"x\"},{\"id\":3}\n]")
	assertRawText(t, fixture, nil, "3 records start at line 2", "a.json::2 ")

	fixture = newProjectedTable(t)
	fixture.Ingest("a.zip", encodeZip(t, "a.csv", "id,pin\n1,a\n2,b\n", "a.csv", secretCSV))
	assertRawText(t, fixture, nil, "several members", "a.zip:a.csv:3 ")
}

func TestReadRejectsWithRawText_HTTPCredentials(t *testing.T) {
	compressed := encodeGzip(t, secretCSV)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer token" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		// Flushing omits Content-Length. The server also ignores ranges.
		_ = http.NewResponseController(w).Flush()
		fmt.Fprint(w, compressed)
	}))
	defer server.Close()
	fixture := newProjectedTable(t)
	fixture.Config.Sources = []config.Source{{Path: server.URL + "/in/a.csv.gz", BearerToken: "token"}}
	ingest(t, fixture, app.Options{})
	assertRawText(t, fixture, fixture.Config.Sources, "", "a.csv.gz::3 "+secretRow)
	assertRawText(t, fixture, nil, "-c FILE", "a.csv.gz::3 ")
}

func TestReadRejectsWithRawText_StopsTryingFailingSource(t *testing.T) {
	var isForbidden atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if isForbidden.Load() {
			w.WriteHeader(http.StatusForbidden)
		}
		fmt.Fprint(w, secretCSV)
	}))
	defer server.Close()
	fixture := newProjectedTable(t)
	fixture.Config.Sources, fixture.Config.OnDuplicate = nil, config.Append
	for i := range 5 {
		fixture.Config.Sources = append(fixture.Config.Sources, config.Source{Path: fmt.Sprintf("%s/in/%d.csv", server.URL, i)})
	}
	ingest(t, fixture, app.Options{})
	isForbidden.Store(true)
	var tried []bool
	options := inspect.RawTextOptions{OnUnavailable: func(_ string, cause error) { tried = append(tried, !strings.HasPrefix(cause.Error(), "not tried")) }}
	snapshot := fixture.Snapshot()
	scantest.RequireNoError(t, inspect.ReadRejectsWithRawText(t.Context(), snapshot, inspect.ListFilesWithRejects(snapshot.State), options, func(inspect.Reject) error { return nil }))
	if expected := []bool{true, true, true, false, false}; !slices.Equal(tried, expected) {
		t.Errorf("files tried: %v, expected %v", tried, expected)
	}
}

func TestReadRejectsWithRawText_S3Source(t *testing.T) {
	server := storagetest.StartS3(t, storagetest.S3Options{})
	storagetest.UseS3(t, server.URL)
	server.Put("in/a.zip", []byte(encodeZip(t, "a.csv", secretCSV)))
	fixture := newProjectedTable(t)
	fixture.Config.Sources = []config.Source{{Path: "s3://" + storagetest.Bucket + "/in/"}}
	ingest(t, fixture, app.Options{})
	assertRawText(t, fixture, nil, "", "a.zip:a.csv:3 "+secretRow)
}

func TestReadRejectsWithRawText_StoredRawTextNeedsNoSource(t *testing.T) {
	fixture := newProjectedTable(t)
	fixture.Ingest("a.csv", secretCSV)
	// Earlier releases always stored these three keys, and no others.
	span := inspect.ListFilesWithRejects(fixture.Snapshot().State)[0].Detail.Rejects[0]
	scantest.RequireNoError(t, os.WriteFile(fixture.Path(span.Name), []byte(`{"line":3,"reason":"invalid","raw":"x,old"}`+"\n"), 0o666))
	scantest.RequireNoError(t, os.RemoveAll(fixture.SourceDir))
	assertRawText(t, fixture, nil, "", "a.csv::3 x,old")
}
