package pipeline

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/format/parquet"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/internal/transform/cast"
	"github.com/millrace-io/millrace/test/long"
)

func (f *fixture) parseRules(text string) []ColumnRule {
	f.Helper()
	columns, err := config.ParseColumns(text)
	f.requireNoError(err)
	return convertSlice(columns, func(column config.Column) ColumnRule { return ColumnRule(column) })
}

// writeParquet writes columns such as "a:int,b:string". The cells of a row are separated by |, and ~ is null.
func (f *fixture) writeParquet(name, columns string, rows ...string) {
	f.Helper()
	b := &batch.Batch{Rows: len(rows)}
	for i, rule := range f.parseRules(columns) {
		columnType, err := schema.ParseType(rule.Type)
		f.requireNoError(err)
		var text batch.Column
		for _, row := range rows {
			cell := strings.Split(row, "|")[i]
			text.AppendBytes([]byte(strings.TrimPrefix(cell, "~")))
			text.Nulls = append(text.Nulls, cell == "~")
		}
		column, invalid := cast.New(schema.Type{}, columnType, cast.Syntax{}).Convert(&text)
		if len(invalid) > 0 {
			f.Fatalf("rows %v of %q are not of type %s", invalid, rows, columnType)
		}
		b.Fields, b.Columns = append(b.Fields, schema.Field{Name: rule.Name, Type: columnType}), append(b.Columns, column)
	}
	var file bytes.Buffer
	encoder := parquet.Output.NewEncoder(format.EncoderOptions{})
	f.requireNoError(encoder.Begin(&file, b.Fields))
	f.requireNoError(encoder.Append(b))
	f.requireNoError(encoder.End())
	f.writeFile(name, file.String())
}

func (f *fixture) listColumns() (columns []string) {
	for _, column := range f.loadState().Columns {
		columns = append(columns, column.Name+":"+column.Type)
	}
	return columns
}

func (f *fixture) assertColumns(expected string) {
	f.Helper()
	if actual := strings.Join(f.listColumns(), ","); actual != expected {
		f.Fatalf("columns:\n  actual %s\nexpected %s", actual, expected)
	}
}

// assertHeld runs the pipeline, which must hold exactly one file.
func (f *fixture) assertHeld(fragments ...string) {
	f.Helper()
	result := f.run()
	if result.Files.Held != 1 || len(result.Problems) != 1 {
		f.Fatalf("problems = %v, expected one held file", result.Problems)
	}
	f.assertContains(result.Problems[0].Path+": "+result.Problems[0].Reason, fragments...)
}

func (f *fixture) runClean() *Result {
	f.Helper()
	result := f.run()
	if !result.Clean() {
		f.Fatalf("problems = %v, rows = %+v, expected a clean run", result.Problems, result.Rows)
	}
	return result
}

// Each element of driftingFiles has the columns and the rows of a Parquet file.
var driftingFiles = [][]string{
	{"id:int8,n:int32,t:timestamp_ms,d:decimal(4,1),s:struct<a:int8>,late:null", `1|1|2024-01-02T00:00:00.001Z|1.5|{"a":1}|~`},
	{"id:uint8,n:float32,t:timestamp_ns,d:decimal(5,3),s:struct<a:int32>,late:string", `200|2.5|2024-01-02T00:00:00.000000002Z|1.125|{"a":70000}|~`},
	{"id:int16,n:int,d:decimal(4,1),late:list<float32>", "3|3|~|[0.5]"},
	{"id:string,n:string,t:date"},
	{"id:int8,s:struct<a:int8,b:list<null>>,late:list<float>", `4|{"a":4,"b":[]}|[1.5,null]`},
	{"ID:int8,s:struct<a:null,b:list<uuid>>,t:bool", `5|{"b":["00000000-0000-0000-0000-000000000005"]}|~`},
}

func TestRun_TableIndependentOfFileOrder(t *testing.T) {
	expectedColumns := "d:decimal(6,3),id:int16,late:list<float>,n:float,s:struct<a:int32,b:list<uuid>>,t:timestamp_ns"
	expectedRows := []string{
		`d=1.500 id=1 n=1.0 s={"a":1,"b":null} t=2024-01-02t00:00:00.001z`,
		`d=1.125 id=200 n=2.5 s={"a":70000,"b":null} t=2024-01-02t00:00:00.000000002z`,
		"id=3 late=[0.5] n=3.0",
		`id=4 late=[1.5,null] s={"a":4,"b":[]}`,
		`id=5 s={"a":null,"b":["00000000-0000-0000-0000-000000000005"]}`,
	}
	normalize := func(items []string, separator string) string {
		return strings.Join(slices.Sorted(slices.Values(convertSlice(items, strings.ToLower))), separator)
	}
	forEachFormat(t, func(outer *fixture) {
		for seed := range uint64(long.Select(4, 20)) {
			f, random := newFixture(outer.T), rand.New(rand.NewPCG(seed, 0))
			f.cfg.Output.Format, f.cfg.TaskSize = outer.cfg.Output.Format, Size(random.IntN(2))
			for position, index := range random.Perm(len(driftingFiles)) {
				f.writeParquet(fmt.Sprint(position, ".parquet"), driftingFiles[index][0], driftingFiles[index][1:]...)
				if random.IntN(2) == 0 {
					f.runClean()
				}
			}
			f.runClean()
			f.requireResult(Compact(f.Context(), f.cfg, f.options))
			rows := convertSlice(f.readRows(), func(row string) string { return normalize(strings.Fields(row), " ") })
			if columns := normalize(f.listColumns(), ","); columns != expectedColumns || normalize(rows, "\n") != normalize(expectedRows, "\n") {
				f.Fatalf("seed %d: columns = %s, rows = %q", seed, columns, rows)
			}
		}
	})
}

func TestRun_ConflictHoldsOneFileInAnyOrder(t *testing.T) {
	for name, test := range map[string]struct{ first, second, setting, rows string }{
		"text and number":    {"v:int=1", "v:string=x", "v:string", "1,x"},
		"naive and zoned":    {"v:timestamp_ntz=2024-01-02 03:00", "v:timestamp=2024-01-02 04:00Z", "v:timestamp", "2024-01-02T03:00:00Z,2024-01-02T04:00:00Z"},
		"inexact int":        {"v:int=9007199254740993", "v:float=1.5", "v:string", "9007199254740993,1.5"},
		"inexact nested int": {"v:list<int>=[9007199254740993]", "v:list<float>=[1.5]", "v:string", "[9007199254740993],[1.5]"},
		"beyond nanoseconds": {"v:timestamp=9999-12-31", "v:timestamp_ns=2024-01-02", "v:timestamp", "9999-12-31T00:00:00Z,2024-01-02T00:00:00Z"},
	} {
		for variant := range 4 {
			t.Run(fmt.Sprint(name, variant), func(t *testing.T) {
				t.Parallel()
				f, files := newFixture(t), []string{test.first, test.second}
				for i := range files {
					columns, value, _ := strings.Cut(files[(i+variant)%2], "=")
					if f.writeParquet(fmt.Sprint(i, ".parquet"), columns, value); i == 0 && variant >= 2 {
						f.runClean()
					}
				}
				f.assertHeld("1.parquet", "--types "+test.setting)
				f.removeFile("0.parquet")
				f.cfg.Types = f.parseRules(test.setting)
				f.runClean()
				f.assertRows(convertSlice(strings.Split(test.rows, ","), func(value string) string { return "v=" + value })...)
			})
		}
	}
}

func TestRun_InferredTypesWiden(t *testing.T) {
	forEachFormat(t, func(f *fixture) {
		f.cfg.InferTypes = true
		f.writeFile("a.csv", "n,day,late\n1,2024-01-02,\n")
		f.runClean()
		f.writeFile("b.csv", "n,day,late\n"+strings.Repeat("2,2024-01-03,\n", 20_000)+"2.5,2024-01-03 04:05,7\n")
		f.assertContains(fmt.Sprint(f.runClean().Notes), `"n" was int and is now float`)
		f.assertColumns("n:float,day:timestamp,late:int")
		rows := slices.Compact(f.readRows())
		if expected := "[n=1.0 day=2024-01-02T00:00:00Z n=2.0 day=2024-01-03T00:00:00Z n=2.5 day=2024-01-03T04:05:00Z late=7]"; fmt.Sprint(rows) != expected {
			f.Fatalf("rows = %v, expected %s", rows, expected)
		}
		f.writeFile("c.csv", "n\n3\nmany\n")
		f.assertHeld("line 3", `"many"`, "--types n:string")
	})
}

func TestRun_LaterValuesFollowRulesOfInference(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.InferTypes = true
	f.writeFile("a.csv", "n,day,flag\n1,2024-01-02,true\n")
	f.runClean()
	f.writeFile("b.csv", "n,day,flag\n2.0,2024-01-03 00:00,false\n")
	f.runClean()
	f.assertColumns("n:float,day:timestamp,flag:bool")
	f.writeFile("c.csv", "flag\n1\n")
	f.assertHeld("--types flag:bool")
}

func TestRun_TextTakesTypesOfTypedFile(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("a.csv", "n\n2\n")
	f.writeParquet("b.parquet", "n:int32", "1")
	f.runClean()
	f.assertColumns("n:int32")
	f.assertRows("n=1", "n=2")
}

func TestRun_WideningOfPartitionKeyIsHeld(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.Output.PartitionBy = []string{"k"}
	f.writeParquet("a.parquet", "k:int8,v:int", "1|1")
	f.writeParquet("b.parquet", "k:int32,v:int", "1|2")
	f.runClean()
	f.writeParquet("c.parquet", "k:float,v:int", "1|3")
	f.assertHeld("--types k:float")
	f.cfg.Types = f.parseRules("k:float")
	f.runClean()
	f.assertRows("k=1.0 v=1", "k=1.0 v=2", "k=1.0 v=3")
}

func TestRun_MatchesNames(t *testing.T) {
	for name, test := range map[string]struct {
		files []string
		rows  []string
	}{
		"exact wins":     {[]string{"e,E\n1,2\n", "E,e\n4,3\n", "E\n6\n"}, []string{"e=1 E_2=2", "e=3 E_2=4", "E_2=6"}},
		"word forms":     {[]string{"Order ID\n1\n", "order_id\n2\n", "OrderId\n3\n"}, []string{"Order ID=1", "Order ID=2", "Order ID=3"}},
		"digits":         {[]string{"k,x1_1\n1,a\n", "k,x11\n2,b\n"}, []string{"k=1 x1_1=a", "k=2 x11=b"}},
		"both in a file": {[]string{"a_b,aB\n1,2\n", "aB\n3\n"}, []string{"a_b=1 aB=2", "aB=3"}},
		"JSON keys":      {[]string{`{"user_id":1}` + "\n" + `{"userId":2}`, `{"e":1,"user_id":3,"E":2}` + "\n" + `{"E":4}`}, []string{"user_id=1", "user_id=2", "user_id=3 e=1 E_2=2", "E_2=4"}},
	} {
		for _, separateRuns := range []bool{false, true} {
			t.Run(fmt.Sprint(name, separateRuns), func(t *testing.T) {
				t.Parallel()
				f := newFixture(t)
				for i, content := range test.files {
					extension := map[bool]string{false: ".csv", true: ".jsonl"}[content[0] == '{']
					if f.writeFile(fmt.Sprint(i, extension), content); separateRuns {
						f.runClean()
					}
				}
				f.runClean()
				sortCells := func(row string) string { return fmt.Sprint(slices.Sorted(strings.FieldsSeq(row))) }
				if actual := convertSlice(f.readRows(), sortCells); !slices.Equal(slices.Sorted(slices.Values(actual)), slices.Sorted(slices.Values(convertSlice(test.rows, sortCells)))) {
					t.Fatalf("rows = %q, expected %q", actual, test.rows)
				}
			})
		}
	}
}

func TestRun_HoldsFileWithTwoSpellingsOfOneColumn(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("a.csv", "e\n1\n")
	f.writeFile("b.csv", "E\n2\n")
	f.assertContains(fmt.Sprint(f.runClean().Notes), `"E" is read as "e"`)
	f.writeFile("c.csv", "e,E\n3,4\n")
	f.assertHeld("read as one column", "--rebuild")
	f.cfg.Types, f.options.Rebuild = []ColumnRule{{Name: "e", Optional: true}, {Name: "E", Rename: "upper", Optional: true}}, true
	f.runClean()
	f.assertRows("e=1", "upper=2", "e=3 upper=4")
}

func TestRun_ReportsOmittedColumnOnce(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.Columns = f.parseRules("a")
	for i, test := range []struct{ content, notes string }{{"a,old\n1,x\n", "[]"}, {"a,new,old\n2,x,x\n", `leaves out: "new"}]`}, {"a,NEW\n3,x\n", "[]"}} {
		f.writeFile(fmt.Sprint(i, ".csv"), test.content)
		f.assertContains(fmt.Sprint(f.runClean().Notes), test.notes)
	}
	f.cfg.OnNewColumn = config.Hold
	f.writeFile("held.csv", "a,old,newer\n4,x,x\n")
	f.assertHeld(`("newer")`, "millrace retry")
	f.retry(Choice{Paths: []string{"held.csv"}})
	f.assertRows("a=1", "a=2", "a=3", "a=4")
}

func TestRun_SelectsNestedFields(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.Columns = f.parseRules("id:int,user.geo.country,tags:list<string>")
	f.writeFile("a.jsonl", `{"id":1,"user":{"geo":{"country":"KR"}},"tags":["x"]}`+"\n"+`{"id":2,"user":null,"tags":[]}`)
	f.writeParquet("b.parquet", "id:int,user:struct<geo:struct<country:string>>,tags:list<string>", `3|{"geo":{"country":"DE"}}|~`)
	f.runClean()
	f.assertRows(`id=1 user.geo.country=KR tags=["x"]`, "id=2 tags=[]", "id=3 user.geo.country=DE")
	f.writeFile("c.jsonl", `{"id":4,"user":{"geo":{"nation":"KR"}},"tags":[]}`)
	f.assertContains(fmt.Sprint(f.run().Problems), `no record has the field "user.geo.country"`)
}

func TestRun_HiveDirectories(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("city=New%20York/_day=1/a.csv", "n\n1\n")
	f.writeFile("city=__HIVE_DEFAULT_PARTITION__/_day=100%/a.csv", "n\n1\n")
	f.writeFile("city=ignored/a.csv", "n,city\n2,own\n")
	f.runAndPredict(FileCounts{Done: 3})
	f.assertRows("n=1 city=New York _day=1", "n=1 _day=100%", "n=2 city=own")

	f.cfg.HivePartitioning = new(false)
	f.assertRunFails("hive_partitioning was true and is now false", "--from-now")
	f.options.FromNow = true
	f.runClean()
	f.cfg.HivePartitioning, f.options.FromNow = nil, false
	f.writeFile("city=Seoul/a.csv", "n\n3\n")
	f.runClean()
	f.assertRows("n=1 city=New York _day=1", "n=1 _day=100%", "n=2 city=own", "n=3")
}

func TestRun_SidecarNeverDefinesTable(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("export-Manifest.json", `{"id":"x1","count":2}`)
	f.assertHeld("--exclude export-Manifest.json")
	f.writeFile("part.csv", "id,v\n1,a\n")
	f.retry(Choice{})
	f.assertHeld("export-Manifest.json")
	f.assertColumns("id:string,v:string")
	f.assertRows("id=1 v=a")
}

func TestRun_StrayFileAddsNoRowOfOptionalColumns(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.Columns = []ColumnRule{{Name: "id", Optional: true}}
	f.writeFile("a.csv", "other\nx\n")
	f.writeFile("b.csv", "id\n1\n")
	f.assertHeld("a.csv", "--exclude")
	f.assertRows("id=1")
}

func TestRun_DeclaredColumnsAndEmptySource(t *testing.T) {
	forEachFormat(t, func(f *fixture) {
		f.cfg.Columns = f.parseRules("id:int,v")
		f.runClean()
		f.runClean()
		f.assertColumns("id:int,v:string")
		f.assertRows()
		f.writeParquet("a.parquet", "id:int8,v:float32", "1|0.5")
		f.runClean()
		f.assertColumns("id:int,v:float32")
		f.assertRows("id=1 v=0.5")
	})
}

func TestRun_FilesWithKeyEachGiveSmallParts(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for i := range 400 {
		f.writeFile(fmt.Sprintf("%03d.jsonl", i), fmt.Sprintf(`{"id":%d,"k%d":1}`, i, i))
	}
	if result := f.runClean(); result.Table.Bytes > 256<<10 || len(result.NewColumns) != 399 || !slices.Contains(f.readRows(), "id=399 k399=1") {
		t.Fatalf("%d bytes and %d new columns", result.Table.Bytes, len(result.NewColumns))
	}
}

// A table without provenance was written before exact types and Hive columns.
func TestRun_TableWithoutProvenanceKeepsItsTypes(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.HivePartitioning = new(false)
	f.writeParquet("k=1/a.parquet", "n:int,x:float,s:json,t:string,d:int,at:timestamp_ntz", `1|0.1|{"a":1}|01:00:00|90|2024-01-02`)
	f.runClean()
	f.commitMetadata(func(metadata *ledger.TableMetadata) {
		metadata.Provenance, metadata.Settings.HivePartitioning = nil, nil
	})

	f.cfg.HivePartitioning = nil
	f.writeParquet("k=2/b.parquet", "n:int8,x:float32,s:struct<a:int>,t:time,d:duration_s,at:timestamp_ntz_ns", `2|0.1|{"a":1}|01:00|PT90S|2024-01-02`)
	for _, f.options.Rebuild = range []bool{false, true} {
		f.runClean()
		f.assertColumns("n:int,x:float,s:json,t:string,d:int,at:timestamp_ntz")
		const rest = ` x=0.1 s={"a":1} t=01:00:00 d=90 at=2024-01-02T00:00:00`
		f.assertRows("n=1"+rest, "n=2"+rest)
	}
}

func (f *fixture) commitMetadata(change func(*ledger.TableMetadata)) {
	f.Helper()
	store := f.openStore()
	state, log, err := ledger.Load(f.Context(), store)
	f.requireNoError(err)
	staging, err := store.Begin(f.Context(), state.Commit+1)
	f.requireNoError(err)
	metadata := state.TableMetadata
	change(&metadata)
	f.requireNoError(log.Append(f.Context(), staging, state, &ledger.Entry{Commit: state.Commit + 1, Kind: ledger.Admin, Metadata: &metadata}))
	f.requireNoError(os.RemoveAll(staging.Dir))
}

func TestRun_NestedPathIsNotSimilarColumn(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.Columns = f.parseRules("n,user.id")
	f.writeFile("a.jsonl", `{"n":1,"user":{"id":7},"user_id":"other"}`+"\n"+`{"n":2,"user.id":8}`+"\n"+`{"n":3,"User":{"id":9}}`+"\n"+`{"n":4,"user":{"ID":0}}`)
	f.writeFile("b.jsonl", `{"n":5,"user":null}`)
	f.runClean()
	f.assertRows("n=1 user.id=7", "n=2 user.id=8", "n=3 user.id=9", "n=4", "n=5")
}

func TestRun_HiveKeyDoesNotShiftPositions(t *testing.T) {
	for columns, expected := range map[string]string{"k,b": "k=7 b=8", "a,b,k": "a=7 b=8 k=1"} {
		f := newFixture(t)
		f.cfg.NoHeader, f.cfg.Columns = true, f.parseRules(columns)
		f.writeFile("k=1/a.csv", "7,8\n")
		f.runClean()
		f.assertRows(expected)
	}
}

func TestRun_ManifestInArchiveAddsNoRow(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("a.zip", encodeZip("export-manifest.json", `{"rows":1}`, "a.csv", "id\n1\n"))
	f.assertContains(fmt.Sprint(f.runClean().Notes), "export-manifest.json")
	f.assertRows("id=1")
}

func TestRebuild_KeepsSimilarColumnsApart(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.OnDelete = config.Delete
	f.writeFile("a.csv", "id,order_id\n1,a\n")
	f.writeFile("b.csv", "id,OrderId\n2,b\n")
	f.writeFile("c.csv", "id,order_id,OrderId\n3,c,d\n")
	f.runClean()
	f.removeFile("c.csv")
	f.options.Rebuild = true
	f.runClean()
	f.assertRows("id=1 order_id=a", "id=2 OrderId=b")
}
