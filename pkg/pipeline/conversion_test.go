package pipeline

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/storage/storagetest"
)

// newOrphanedTable ingests content, and deletes its source file.
func (f *fixture) newOrphanedTable(content string) {
	f.writeFile("gone.csv", content)
	f.runClean()
	f.removeFile("gone.csv")
}

func TestRun_ConvertsStoredRows(t *testing.T) {
	forEachFormat(t, func(f *fixture) {
		f.newOrphanedTable("id,price,old,city\n1,1.5,a,Seoul\n2,,b,\n")
		ids := f.loadState().FieldIDs

		f.cfg.Types = []ColumnRule{
			{Name: "id", Type: "int8"}, {Name: "price", Type: "decimal(4,2)", Default: new("0")},
			{Name: "old", Rename: "name", Aliases: []string{"new"}}, {Name: "unseen", Type: "int"},
		}
		f.writeFile("b.csv", "id,price,new,city\n3,2,c,Seoul\n")
		f.assertContains(fmt.Sprint(f.runAndPredict(FileCounts{Done: 1}).Notes), `"old" is renamed to "name"`)
		f.assertRows("id=1 price=1.50 name=a city=Seoul", "id=2 price=0.00 name=b", "id=3 price=2.00 name=c city=Seoul")

		f.cfg.Columns, f.cfg.Output.PartitionBy = append(f.parseRules("city,old,id,price"), ColumnRule{Name: "note", Optional: true}), []string{"city"}
		f.cfg.Types = f.cfg.Types[:3]
		f.runClean()
		f.assertColumns("city:string,name:string,id:int8,price:decimal(4,2),note:string")
		if actual := f.loadState().FieldIDs; !slices.Equal(actual, []int{ids[3], ids[2], ids[0], ids[1], 5}) {
			f.Errorf("field IDs = %v, expected those of %v in the new order", actual, ids)
		}

		f.cfg.Columns, f.cfg.Types = f.cfg.Columns[:3], []ColumnRule{f.cfg.Types[0], f.cfg.Types[2]}
		f.assertRunFails(`"price"`, "--force")
		f.cfg.Output.Format, f.cfg.Output.Compression, f.cfg.Output.PartitionBy, f.options.Force = "delta", "zstd", nil, true
		f.runClean()
		f.assertRows("city=Seoul name=a id=1", "name=b id=2", "city=Seoul name=c id=3")
	})
}

func TestRun_RefusesChangeThatStoredRowsCannotFollow(t *testing.T) {
	for name, test := range map[string]struct {
		change    func(*fixture)
		fragments []string
	}{
		"not a number":   {func(f *fixture) { f.cfg.Types = f.parseRules("b:int") }, []string{`"x"`, "unchanged"}},
		"leading zero":   {func(f *fixture) { f.cfg.Types = f.parseRules("a:int") }, []string{`"007"`}},
		"omitted column": {func(f *fixture) { f.cfg.Columns = f.parseRules("a,b,n:int,left_out") }, []string{`had "left_out"`, "--from-now"}},
		"omitted alias":  {func(f *fixture) { f.cfg.Columns[0].Aliases = []string{"Left Out"} }, []string{`had "Left Out"`}},
		"all columns":    {func(f *fixture) { f.cfg.Columns, f.cfg.Types = nil, f.parseRules("n:int") }, []string{"columns is no longer set"}},
		"removed type":   {func(f *fixture) { f.cfg.Columns = f.parseRules("a,b,n") }, []string{`"n" no longer has the type int`}},
		"lineage":        {func(f *fixture) { f.cfg.Lineage = true }, []string{"lineage was not set"}},
		"merged values": {func(f *fixture) {
			f.cfg.Columns = []ColumnRule{{Name: "a", Aliases: []string{"b"}}, {Name: "n", Type: "int"}}
		}, []string{"--force"}},
		"missing key": {func(f *fixture) { f.cfg.Output.PartitionBy = []string{"z"} }, []string{`no column "z"`}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.cfg.Columns = f.parseRules("a,b,n:int")
			f.newOrphanedTable("a,b,n,left_out\n007,x,1,y\n")
			test.change(f)
			for _, f.cfg.DryRun = range []bool{true, false} {
				f.assertRunFails(test.fragments...)
			}
			f.assertRows("a=007 b=x n=1")
		})
	}
}

func TestRun_FromNowAddsOmittedColumn(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.Columns = f.parseRules("a")
	f.newOrphanedTable("a,b\n1,x\n")
	f.writeFile("b.csv", "a,B\n2,y\n")
	f.cfg.Columns, f.options.FromNow = f.parseRules("a,b"), true
	f.runClean()
	f.assertRows("a=1", "a=2 b=y")
}

func TestRun_AliasMergesStoredColumns(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.newOrphanedTable("id,zip\n1,a\n")
	f.writeFile("b.csv", "id,postcode\n2,b\n")
	f.runClean()
	f.cfg.Types = []ColumnRule{{Name: "zip", Aliases: []string{"postcode"}}}
	f.runClean()
	f.assertColumns("id:string,zip:string")
	f.assertRows("id=1 zip=a", "id=2 zip=b")
}

func TestRun_ConversionKeepsUnterminatedRecordReplaceable(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.Output.PartitionBy = []string{"k"}
	f.writeFile("a.csv", "k,v\nz,1\na,2")
	f.runClean()
	f.cfg.Output.PartitionBy = nil
	f.runClean()
	f.writeFile("a.csv", "k,v\nz,1\na,23\n")
	f.runClean()
	f.assertRows("k=z v=1", "k=a v=23")
}

func TestRun_ConversionSurvivesFailureAtEachStep(t *testing.T) {
	t.Parallel()
	f := newCrashFixture(t)
	f.cfg.Output.Format = "delta"
	f.newOrphanedTable("id,k\n1,a\n2,b\n")
	f.cfg.Output.Format, f.cfg.Output.PartitionBy, f.cfg.Types = "parquet", []string{"k"}, f.parseRules("id:float")
	f.failAtEachStep(func(disk *storagetest.Disk, step int) {
		f.mount(disk.Crash(uint64(step)))
		f.run()
		f.assertRows("id=1.0 k=a", "id=2.0 k=b")
	})
}

func TestRun_DroppedColumnLeavesRejects(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.Types = f.parseRules("n:int")
	f.writeFile("a.csv", "n,pin\n1,x\n2,x\nthree,secret\n")
	f.run()
	f.cfg.Columns, f.options.Force = f.parseRules("n"), true
	f.run()
	names, err := filepath.Glob(f.cfg.Output.Path + "/_millrace/rejects/*")
	if err != nil || len(names) != 1 {
		t.Fatalf("rejects files = %v, %v, expected one", names, err)
	}
	stored, err := os.ReadFile(names[0])
	if err != nil || strings.Contains(string(stored), "secret") || !strings.Contains(string(stored), `"line":4`) {
		t.Fatalf("rejects = %s, %v", stored, err)
	}
}

func TestRun_RefusesConversionThatDiffersFromNewTable(t *testing.T) {
	retype := func(types string) func(*fixture) { return func(f *fixture) { f.cfg.Types = f.parseRules(types) } }
	setRules := func(rules ...ColumnRule) func(*fixture) { return func(f *fixture) { f.cfg.Types = rules } }
	for name, test := range map[string]struct {
		file, content string
		setup, change func(*fixture)
		fragment      string
	}{
		"JSON number": {"a.jsonl", `{"v":1.250}`, func(f *fixture) { f.cfg.DecimalComma, f.cfg.Thousands = true, '.' }, retype("v:float"), "decimal_comma"},
		"JSON string": {"a.jsonl", `{"v":"123"}`, setRules(), retype("v:json"), "JSON string"},
		"filter":      {"a.csv", "v\n9\n10\n", func(f *fixture) { f.cfg.Where = `v > "5"` }, retype("v:int"), `where tests the column "v"`},
		"spellings":   {"a.jsonl", `{"a_b":1}` + "\n" + `{"aB":2}`, setRules(), setRules(ColumnRule{Name: "a_b"}, ColumnRule{Name: "aB", Rename: "c"}), "read as one column"},
		"timezone":    {"a.csv", "t\n2024-01-01 10:00\n", retype("t:timestamp"), setRules(ColumnRule{Name: "t", Type: "timestamp_ns", Timezone: "+09:00"}), "timezone"},
		"alias order": {"a.csv", "x,y\n1,2\n", setRules(ColumnRule{Name: "x", Aliases: []string{"y"}}), setRules(ColumnRule{Name: "y", Aliases: []string{"x"}}), "another position"},
		"default": {
			"a.csv", "x,y\n,2\n", setRules(ColumnRule{Name: "x", Default: new("0")}), setRules(ColumnRule{Name: "x", Default: new("0"), Aliases: []string{"y"}}), "stored defaults",
		},
		"position": {
			"a.csv", "1,2\n", func(f *fixture) { f.cfg.NoHeader, f.cfg.Columns = true, f.parseRules("a") }, func(f *fixture) { f.cfg.Columns = f.parseRules("a,b") }, "more fields",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			test.setup(f)
			f.writeFile(test.file, test.content)
			f.runClean()
			test.change(f)
			f.assertRunFails(test.fragment, "--rebuild")
		})
	}
}

func TestRun_ColumnsNameNumberedColumns(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.NoHeader = true
	f.newOrphanedTable("1,2\n")
	f.cfg.Columns = f.parseRules("a,b:float")
	f.writeFile("b.csv", "3,4\n")
	f.runClean()
	f.assertRows("a=1 b=2.0", "a=3 b=4.0")
}
