// Package scantest builds real tables for the tests of packages that read them.
package scantest

import (
	"encoding/csv"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/app"
	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format/registry"
	storageregistry "github.com/millrace-io/millrace/internal/storage/registry"
	"github.com/millrace-io/millrace/internal/table"
)

// Table is a source directory and the pipeline that ingests it.
type Table struct {
	t         testing.TB
	SourceDir string
	Config    config.Config
	Options   app.Options
}

// ListFormats returns the names of all table formats.
func ListFormats() (names []string) {
	for _, output := range registry.Outputs() {
		names = append(names, output.Name)
	}
	return names
}

// New creates a pipeline in a temporary directory. types has the syntax of --types.
func New(t testing.TB, format, types string) *Table {
	root, err := filepath.EvalSymlinks(t.TempDir())
	RequireNoError(t, err)
	fixture := &Table{t: t, SourceDir: filepath.Join(root, "in")}
	RequireNoError(t, os.Mkdir(fixture.SourceDir, 0o777))
	fixture.Config = config.Config{Sources: []config.Source{{Path: fixture.SourceDir}}, Output: config.Output{Path: filepath.Join(root, "out"), Format: format}}
	if types != "" {
		fixture.Config.Types, err = config.ParseColumns(types)
		RequireNoError(t, err)
	}
	return fixture
}

// RequireNoError fails the test immediately if err is not nil.
func RequireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Ingest writes a source file, runs the pipeline, and returns the newest commit number.
func (f *Table) Ingest(name, content string) int64 {
	f.t.Helper()
	RequireNoError(f.t, os.WriteFile(filepath.Join(f.SourceDir, name), []byte(content), 0o666))
	result, err := app.Run(f.t.Context(), f.Config, f.Options)
	RequireNoError(f.t, err)
	return result.Commit
}

// Compact merges the parts.
func (f *Table) Compact() {
	f.t.Helper()
	_, err := app.Compact(f.t.Context(), f.Config, app.Options{})
	RequireNoError(f.t, err)
}

// Snapshot reads the table's newest snapshot.
func (f *Table) Snapshot() *table.Snapshot {
	f.t.Helper()
	store, err := storageregistry.OpenStore(f.Config.Output)
	RequireNoError(f.t, err)
	snapshot, err := table.ReadSnapshot(f.t.Context(), store)
	RequireNoError(f.t, err)
	return snapshot
}

// Path returns the path of the named file in a local output.
func (f *Table) Path(name string) string { return filepath.Join(f.Config.Output.Path, name) }

// Types are those of Header's columns.
const Types = "id:int,ratio:float,ok:bool,day:date,at:timestamp,price:decimal(20,2)"

// Header names the columns of Rows.
var Header = []string{"id", "city", "note", "ratio", "ok", "day", "at", "price"}

// Rows generates count rows, formatted as in text outputs, with ids starting at firstID.
// An empty cell is null.
func Rows(seed uint64, firstID, count int) [][]string {
	random := rand.New(rand.NewPCG(seed, uint64(firstID)))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	rows := make([][]string, count)
	for i := range rows {
		rows[i] = []string{
			fmt.Sprint(firstID + i), pick("Oslo", "São Paulo", "a/b", ""),
			pick("007", "NA", "a,b", "two\nlines", `5" pipe`, "", strings.Repeat("long ", 1+random.IntN(40))+"end"),
			pick("1.5", "-0.25", "1e+300", ""), pick("true", "false", ""), pick("2024-02-29", "1969-12-31", ""),
			pick("2024-05-01T09:00:00Z", "1999-12-31T23:59:59.123456Z", ""), pick("123456789012345678.90", "-0.01", ""),
		}
	}
	return rows
}

// CSV returns a CSV file with Header and rows.
func CSV(rows [][]string) string {
	var text strings.Builder
	_ = csv.NewWriter(&text).WriteAll(append([][]string{Header}, rows...)) // A Builder does not fail.
	return text.String()
}

// FormatRows formats a batch's rows in the same way as Rows.
func FormatRows(b *batch.Batch) [][]string {
	rows := make([][]string, b.Rows)
	for row := range rows {
		rows[row] = make([]string, len(b.Fields))
		for i, field := range b.Fields {
			if !b.Columns[i].IsNull(row) {
				rows[row][i] = string(b.Columns[i].AppendText(nil, field.Type, row))
			}
		}
	}
	return rows
}

// RequireEqualRows fails the test immediately unless actual equals expected.
func RequireEqualRows(t testing.TB, actual, expected [][]string) {
	t.Helper()
	for i := range min(len(actual), len(expected)) {
		if !slices.Equal(actual[i], expected[i]) {
			t.Fatalf("row %d is %q, expected %q", i, actual[i], expected[i])
		}
	}
	if len(actual) != len(expected) {
		t.Fatalf("%d rows, expected %d", len(actual), len(expected))
	}
}
