package parser_test

import (
	"archive/zip"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/app"
	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format/csv"
	"github.com/millrace-io/millrace/internal/format/registry"
	"github.com/millrace-io/millrace/internal/parser"
	"github.com/millrace-io/millrace/internal/scan/scantest"
	"github.com/millrace-io/millrace/internal/source"
	"github.com/millrace-io/millrace/internal/transform"
	"github.com/millrace-io/millrace/pkg/messages"
	"github.com/millrace-io/millrace/test/long"
)

// fixture is a table with one file, which it parses again under other settings.
type fixture struct {
	*testing.T
	table   *scantest.Table
	name    string
	plan    messages.Plan
	deleted messages.DeletedRows
	newStep func() parser.Step
}

func newFixture(t *testing.T, format, types string) *fixture {
	return &fixture{T: t, table: scantest.New(t, format, types), name: "a.csv"}
}

func (f *fixture) deleteRows(selection app.Deletion) {
	f.Helper()
	_, err := app.Delete(f.Context(), f.table.Config, selection, app.Options{})
	scantest.RequireNoError(f, err)
	state := f.table.Snapshot().State
	f.plan.DeleteFilters = state.DeleteFilters
	for _, file := range state.Files {
		f.deleted = file.GetDeletedRows()
	}
}

func (f *fixture) parse(settings config.TransformConfig, content string) (parser.ParsedFile, error) {
	f.Helper()
	plan, err := transform.Compile(settings)
	scantest.RequireNoError(f, err)
	sources, err := source.Open(f.table.Config.EffectiveSources(), f.table.Config.Output.Path)
	scantest.RequireNoError(f, err)
	options := &parser.Options{Log: slog.Default(), Inputs: registry.Inputs(), Transform: plan, Output: csv.Output, NewStep: f.newStep}
	file := &messages.TaskFile{Path: f.name, Deleted: &messages.DeletedByComparison{Rows: f.deleted}}
	return parser.ParseContent(options, &f.plan, &source.ResolvedSource{Source: sources[0]}, file, content)
}

func (f *fixture) assertParsed(settings config.TransformConfig, content, expectedRows string, expectedCounts messages.Counts) (rejects string) {
	f.Helper()
	parsed, err := f.parse(settings, content)
	if err != nil || parsed.Rows != expectedRows || parsed.Counts != expectedCounts {
		f.Fatalf("actual %q %+v %v, expected %q %+v", parsed.Rows, parsed.Counts, err, expectedRows, expectedCounts)
	}
	return parsed.Rejects
}

func (f *fixture) assertFails(content, fragment string) {
	f.Helper()
	if _, err := f.parse(config.TransformConfig{}, content); !strings.Contains(fmt.Sprint(err), fragment) {
		f.Fatalf("err = %v, expected %q", err, fragment)
	}
}

func selectColumns(names ...string) (settings config.TransformConfig) {
	for _, name := range names {
		settings.Columns = append(settings.Columns, config.Column{Name: name})
	}
	return settings
}

func TestParse_DropsLeadingRecords(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "csv", "")
	const content = "id,x\n1,a\n2,too,many\n3,c\n4,too,many\n5,e"
	f.deleted.Records = 3
	rejects := f.assertParsed(config.TransformConfig{Lineage: true, Columns: selectColumns("id", "_source_line").Columns}, content,
		"id,_source_line,_source_file,_source_modified\n5,6,a.csv,\n", messages.Counts{Read: 5, Written: 1, Rejected: 1, Deleted: 3})
	if !strings.HasPrefix(rejects, `{"line":5,`) || strings.Count(rejects, "\n") != 1 {
		t.Errorf("rejects = %s", rejects)
	}
	f.deleted.Records = 5
	f.assertParsed(selectColumns("absent"), content, "", messages.Counts{Read: 5, Deleted: 5})
}

func TestParse_KeepsMemberNamesInSplitBatches(t *testing.T) {
	t.Parallel()
	var content strings.Builder
	archive := zip.NewWriter(&content)
	member, err := archive.Create("inner.csv")
	scantest.RequireNoError(t, err)
	fmt.Fprint(member, "id\n1\nx\n3\n")
	scantest.RequireNoError(t, archive.Close())
	f := newFixture(t, "csv", "")
	f.name, f.deleted.Records = "a.zip", 1
	rejects := f.assertParsed(config.TransformConfig{Types: config.Columns{{Name: "id", Type: "int"}}}, content.String(),
		"id\n3\n", messages.Counts{Read: 3, Written: 1, Rejected: 1, Deleted: 1})
	if !strings.Contains(rejects, `"member":"inner.csv"`) {
		t.Errorf("rejects = %s", rejects)
	}
}

func TestParse_FilterUsesItsOwnRulesAndScope(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "parquet", "")
	f.table.Config.Types = config.Columns{
		{Name: "mail", Rename: "email", Aliases: []string{"address"}, Default: new("none")},
		{Name: "when", Type: "timestamp", Layout: "%d.%m.%Y %H:%M", Timezone: "Asia/Seoul"}, {Name: "size", Type: "int"},
	}
	const content = "id,address,when,size\n1,ann,01.01.2024 08:00,1\n2,,01.01.2024 08:00,2\n3,ann,01.01.2024 10:00,3\n4,bob,01.01.2024 08:00,4\n5,ann,01.01.2024 08:00,x\n"
	f.table.Ingest(f.name, content)
	f.deleteRows(app.Deletion{Where: `email in ["ann", "none"] and when < "2024-01-01"`})
	const grown = content + "6,ann,01.01.2024 08:00,6\n"
	f.assertParsed(selectColumns("id"), grown, "id\n3\n4\n6\n", messages.Counts{Read: 6, Written: 3, Deleted: 3})
	f.deleted.Filters[0].Records = math.MaxInt64
	f.assertParsed(selectColumns("id"), grown, "id\n3\n4\n", messages.Counts{Read: 6, Written: 2, Deleted: 4})
}

func TestParse_FilterOnSyntheticAndPositionalColumns(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "parquet", "")
	f.name = "east.csv"
	f.table.Config.Sources[0].Glob = []string{"{region}.csv"}
	f.table.Config.NoHeader, f.table.Config.Lineage = true, true
	f.table.Config.Columns = selectColumns("region", "id", "name").Columns
	const content = "1,ann\n2,ann\n3,bob\n"
	f.table.Ingest(f.name, content)
	f.deleteRows(app.Deletion{Where: `region == "east" and name == "ann" and _source_line > 1 and _source_file endsWith "t.csv"`})
	f.assertParsed(selectColumns("number"), content, "number\n1\n3\n", messages.Counts{Read: 3, Written: 2, Deleted: 1})
	f.table.Config.Sources[0].Glob = nil
	f.assertFails(content, "no longer has the column")
	f.plan.DeleteFilters = nil
	f.assertFails(content, "the table has no delete filter")
}

// The digests come from the parts, and must equal those of the source's values.
func TestParse_DigestsAgreeInEveryFormat(t *testing.T) {
	const content = `{"id":1,"text":"","note":null,"ratio":-0.0,"ok":true,"day":"2024-01-02","at":"2024-01-02T03:04:05.123456789Z","price":1.5,"tree":{"a": [1, 2]}}
{"id":2,"text":" a,\"b\"\n","note":7,"ratio":1e-9,"ok":false,"day":null,"at":null,"price":-2,"tree":"leaf"}
{"id":3,"text":null,"note":"","ratio":0.1}
{"id":4,"text":"kept"}
`
	for _, format := range scantest.ListFormats() {
		for _, partitionBy := range [][]string{nil, {"text", "ratio"}} {
			t.Run(fmt.Sprint(format, partitionBy), func(t *testing.T) {
				long.SkipSecondaryFormat(t, format)
				t.Parallel()
				f := newFixture(t, format, "ratio:float,ok:bool,day:date,at:timestamp_ns,price:decimal(20,2),tree:json")
				f.name, f.table.Config.Output.PartitionBy = "a.jsonl", partitionBy
				f.table.Ingest(f.name, content)
				f.deleteRows(app.Deletion{Where: `id in ["1", "2", "3"] or text == "?" and note == "?" and ratio == 7 and ok and day == null and at == null and price == 7 and tree == "?"`})
				f.assertParsed(selectColumns("id"), content, "id\n4\n", messages.Counts{Read: 4, Written: 1, Deleted: 3})
			})
		}
	}
}

func TestParse_FilterMatchesTextThatItsPartitionSelected(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "parquet", "")
	f.table.Config.Output.PartitionBy = []string{"day(at)"}
	const content = "id,at\n1,2024-01-01T23:59:59.999999999Z\n2,2024-01-02T00:00:00.000000001Z\n3,\n"
	f.table.Ingest(f.name, content)
	f.deleteRows(app.Deletion{Where: `at < "2024-01-02"`})
	f.assertParsed(selectColumns("id"), content, "id\n2\n3\n", messages.Counts{Read: 3, Written: 2, Deleted: 1})
}

func TestParse_FilterFollowsTransform(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "parquet", "")
	f.newStep = func() parser.Step {
		return func(in *batch.Batch) (*batch.Batch, error) {
			swapped := *in
			swapped.Columns = []batch.Column{in.Columns[1], in.Columns[0]}
			return &swapped, nil
		}
	}
	const content = "a,b\n1,2\n2,1\n"
	f.table.Options.Transform = app.Transform{Version: "1", NewStep: f.newStep}
	f.table.Ingest(f.name, content)
	f.deleteRows(app.Deletion{Where: `a == "2"`})
	f.assertParsed(config.TransformConfig{}, content+"3,2\n", "a,b\n1,2\n2,3\n", messages.Counts{Read: 3, Written: 2, Deleted: 1})
	f.newStep = nil
	f.assertFails(content, "Go transform")
}

func TestParse_PurgedRejectsStayWithoutValues(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "parquet", "size:int")
	const content = "name,size\nann,1\nann,2\nbob,x\nbob,1,2\nann,3\n"
	f.table.Ingest(f.name, content)
	f.deleteRows(app.Deletion{Where: `name == "bob"`, Purge: true})
	rejects := f.assertParsed(f.table.Config.TransformConfig, content, "name,size\nann,1\nann,2\nann,3\n", messages.Counts{Read: 5, Written: 3, Rejected: 1, Deleted: 1})
	if strings.Contains(rejects, "bob") {
		t.Errorf("rejects = %s", rejects)
	}
}
