package transform

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/schema"
)

func TestApply_Columns(t *testing.T) {
	type transformConfig = config.TransformConfig
	type batches = []*batch.Batch
	jsonl := File{Path: "a.JSONL.gz"}
	for _, c := range []struct {
		name            string
		transformConfig transformConfig
		file            File
		in              batches
		expected        string
	}{
		{"select", transformConfig{Columns: parseColumns("B:int,a")}, File{}, batches{newBatch("a,b,c", " x ,1,z", "y,oops,z", "~, 3 ,z")}, "B:int,a|1, x |3,~|!3"},
		{"types", transformConfig{Types: parseColumns("B:decimal(4;2)")}, File{}, batches{newBatch("a,b", "007,1.1")}, "a,b:decimal(4,2)|007,1.10"},
		{"one reject a row", transformConfig{Types: parseColumns("a:int,b:int")}, File{}, batches{newBatch("a,b", "1,x", "x,x", "1,2")}, "a:int,b:int|1,2|!2|!3"},
		{"own types stay", transformConfig{Columns: parseColumns("n")}, File{Path: "a.parquet"}, batches{newBatch("n:int", "1")}, "n:int|1"},
		{"pinned types win", transformConfig{}, File{Known: schema.New(parseFields("N:float,s"), schema.NewPinnedProvenance(schema.FormatFields(parseFields("N,s"))))}, batches{newBatch("n:int,s:date", "1,2024-01-02")}, "N:float,s|1.0,2024-01-02"},
		{"a code conflicts with an int", transformConfig{}, File{Known: schema.New(parseFields("zip:int"), nil)}, batches{newBatch("zip", "1234", "0870")}, "error: --types zip:string"},
		{"declared types do not", transformConfig{Types: parseColumns("zip:int")}, File{}, batches{newBatch("zip", "0870")}, "zip:int|870"},
		{"literals", transformConfig{Types: parseColumns("b:string,c:json")}, jsonl, batches{newBatch("a,b,c", "=1,=1,1", "x,x,=[1]")}, `a,b,c:json|=1,1,"1"|x,x,[1]`},
		{
			"nulls and defaults",
			transformConfig{Columns: config.Columns{{Name: "a", Default: new("unknown")}, {Name: "n", Type: "float", Default: new("0.5")}, {Name: "b"}, {Name: "c", Default: new("x")}, {Name: "d", Type: "date", Optional: true}}},
			File{ReadOptions: &config.ReadOptions{NullValues: []string{"NA", "-999"}, DecimalComma: true}},
			batches{newBatch("a,n,b", "NA, NA , NA", ",-999,NA", "~,2,~", "z,bad,z")},
			"a,n:float,b,c,d:date|unknown,0.5, NA,x,~|,0.5,~,x,~|unknown,2.0,~,x,~|!5",
		},
		{
			"aliases", transformConfig{Columns: config.Columns{{Name: "lat", Aliases: []string{"Latitude"}, Rename: "y"}}}, jsonl,
			batches{newBatch("LATITUDE", "=1"), newBatch("LATITUDE,lat", "=2,~", "~,=3")}, "y|=1\ny|=2|=3",
		},
		{"rename in place", transformConfig{Types: config.Columns{{Name: "a", Rename: "z", Type: "int"}}}, File{}, batches{newBatch("a,b", "1,2")}, "z:int,b|1,2"},
		{"rename clash", transformConfig{Types: config.Columns{{Name: "a", Rename: "B"}}}, File{}, batches{newBatch("a,b", "1,2")}, "error: renamed to"},
		{"missing", transformConfig{Columns: parseColumns("citty")}, File{}, batches{newBatch("id,City")}, `error: no column "citty" (did you mean "City"?)`},
		{"absent in types", transformConfig{Types: parseColumns("rd1:int,rd2:int")}, File{}, batches{newBatch("rd1,city", "1,x")}, "rd1:int,city|1,x"},
		{"mistyped in types", transformConfig{Types: parseColumns("citty:int")}, File{}, batches{newBatch("id,city")}, `error: types: there is no column "citty" (did you mean "city"?)`},
		{"absent but tested", transformConfig{Types: parseColumns("q:int"), Where: "q > 1"}, File{}, batches{newBatch("id,city")}, `error: types: there is no column "q" (there are "id", "city")`},
		{"unknown in where", transformConfig{Where: "city == Seoul"}, File{}, batches{newBatch("city")}, `error: where: there is no column "Seoul"`},
		{"known but absent", transformConfig{Types: parseColumns("q:int"), Where: "r == null"}, File{Known: schema.New(parseFields("q:int,r"), nil)}, batches{newBatch("a", "1")}, "a|1"},
		{"late key", transformConfig{Columns: parseColumns("a,b:int")}, jsonl, batches{newBatch("a", "x"), newBatch("a,b", "y,=1")}, "a,b:int|x,~\na,b:int|y,1"},
		{"key never appears", transformConfig{Columns: parseColumns("a,b")}, jsonl, batches{newBatch("a", "x")}, `error: no column "b"`},
		{"empty file", transformConfig{Columns: parseColumns("a"), Where: "b > 1"}, File{}, batches{newBatch("")}, "a"},
		{
			"by position", transformConfig{Columns: parseColumns("day,id:int,name")}, File{ReadOptions: &config.ReadOptions{NoHeader: true}, Constants: []Constant{{Name: "day", Value: "mon"}}},
			batches{newBatch("column_1,column_2,column_3", "1,x,y")}, "day,id:int,name|mon,1,x",
		},
		{
			"lineage", transformConfig{Lineage: true, Where: "a > 1"},
			File{Path: "d/f.csv", Modified: time.Unix(60, 0), LineBase: 10, Constants: []Constant{{Name: "drop", Value: "d"}}}, batches{newBatch("a,DROP", "1,p", "2,q")},
			"a,DROP_2,drop,_source_file,_source_modified:timestamp,_source_line:int|2,q,d,d/f.csv,1970-01-01T00:01:00Z,13",
		},
		{
			"lineage with columns", transformConfig{Lineage: true, Columns: parseColumns("_source_line,a")}, File{Path: "f"}, batches{newBatch("a,b", "1,2")},
			"_source_line:int,a,_source_file,_source_modified:timestamp|2,1,f,~",
		},
		{
			"filter first", transformConfig{Columns: parseColumns("n:int"), Where: "kind = 'x' and size > 9"}, File{},
			batches{newBatch("kind,size,n", "x,10,1", "y,?,?", "x,?,2", "x,9,?", "x,11,?", "x,12,3")}, "n:int|1|3|!4|!6",
		},
		{
			"filter sees the table", transformConfig{Columns: config.Columns{{Name: "a", Rename: "b", Type: "int", Default: new("5")}}, Where: "B == 5 and a < 6"}, File{},
			batches{newBatch("a", "~", "6", "x", "5")}, "b:int|5|5|!4",
		},
		{
			"infer", transformConfig{InferTypes: true, Types: parseColumns("d:string")}, File{Known: schema.New(parseFields("c"), nil), Constants: []Constant{{Name: "day", Value: "2024-01-02"}}},
			batches{newBatch("a,b,c,d", "1,0870,1,1"), newBatch("a,b,c,d,e", "1.5,1,1,1,2.5")}, "a:int,b,c,d,day:date|1,0870,1,1,2024-01-02\na:float,b,c,d,e:float,day:date|1.5,1,1,1,2.5,2024-01-02",
		},
		{
			"zone and layout", transformConfig{Types: config.Columns{{Name: "a", Type: "timestamp"}, {Name: "b", Type: "timestamp", Layout: "%d.%m.%Y", Timezone: "UTC"}}},
			File{ReadOptions: &config.ReadOptions{Timezone: "Asia/Seoul"}}, batches{newBatch("a,b", "2024-01-02 09:00,02.01.2024")},
			"a:timestamp,b:timestamp|2024-01-02T00:00:00Z,2024-01-02T00:00:00Z",
		},
	} {
		transformer := mustCompile(t, c.transformConfig).NewTransformer()
		for range 2 {
			assertOutput(t, c.name, transformFile(t, transformer, c.file, c.in...), c.expected)
		}
	}
}

func TestBegin_UsesSettingsOfEachFile(t *testing.T) {
	s := mustCompile(t, config.TransformConfig{InferTypes: true}).NewTransformer()
	in := newBatch("a", "1")
	assertOutput(t, "inferred", transformFile(t, s, File{}, in), "a:int|1")
	assertOutput(t, "inferred again", transformFile(t, s, File{}, newBatch("a", "x")), "a|x")
	assertOutput(t, "pinned", transformFile(t, s, File{Known: schema.New(parseFields("a:float"), nil)}, in), "a:float|1.0")
	assertOutput(t, "pinned otherwise", transformFile(t, s, File{Known: schema.New(parseFields("a"), nil)}, in), "a|1")
	assertOutput(t, "nulls", transformFile(t, s, File{Known: schema.New(parseFields("a"), nil), ReadOptions: &config.ReadOptions{NullValues: []string{"1"}}}, in), "a|~")
	assertOutput(t, "bad zone", transformFile(t, s, File{ReadOptions: &config.ReadOptions{Timezone: "?"}}, in), "error: timezone")
	assertOutput(t, "Parquet text", transformFile(t, s, File{Format: "parquet"}, in), "a|1")
}

func TestApply_RejectNamesColumnValueAndSetting(t *testing.T) {
	s := mustCompile(t, config.TransformConfig{Types: parseColumns("day:date")}).NewTransformer()
	s.Begin(&File{})
	in := newBatch("id,day", "1,01/02/2024")
	in.Rejects = []batch.Reject{{Line: 3, Reason: "too few fields"}}
	out, _, err := s.Apply(in)
	expected := []batch.Reject{{
		Line: 2, Raw: "1,01/02/2024",
		Reason: `column "day": as date, "01/02/2024" does not show the order of day, month and year: use --date-order dmy or --date-order mdy`,
	}, in.Rejects[0]}
	if err != nil || !reflect.DeepEqual(out.Rejects, expected) {
		t.Errorf("Apply returned %+v, %v; expected rejects %+v", out, err, expected)
	}
}

func TestApply_AccountsForEveryRow(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	s := mustCompile(t, config.TransformConfig{Columns: parseColumns("b:int,c:int"), Where: "a > 1 and c != 0"}).NewTransformer()
	s.Begin(&File{})
	cell := func() string { return []string{"0", "2", "2", "2", "3", "~", "x"}[random.IntN(7)] }
	for range 2000 {
		var rows, kept, rejected []string
		for range random.IntN(8) {
			a, b, c := cell(), cell(), cell()
			row, passes := a+","+b+","+c, (a == "2" || a == "3") && (c == "2" || c == "3")
			if rows = append(rows, row); c == "x" || a == "x" && c != "0" || passes && b == "x" {
				rejected = append(rejected, row)
			} else if passes {
				kept = append(kept, row)
			}
		}
		out, filtered, err := s.Apply(newBatch("a,b,c", rows...))
		if err != nil || out.Rows != len(kept) || len(out.Rejects) != len(rejected) || filtered != len(rows)-len(kept)-len(rejected) {
			t.Fatalf("%q returned %s, %d filtered, %v", rows, formatBatch(out), filtered, err)
		}
		for row, expected := range kept {
			if out.Origin.Raw(row) != expected || strings.Split(formatBatch(out), "|")[1+row] != expected[2:] {
				t.Fatalf("%q returned %s", rows, formatBatch(out))
			}
		}
		for i, expected := range rejected {
			if line := out.Rejects[i].Line; rows[line-2] != expected {
				t.Fatalf("%q returned %+v", rows, out.Rejects)
			}
		}
	}
}

func TestCompile_ErrorNamesSetting(t *testing.T) {
	for expected, transformConfig := range map[string]config.TransformConfig{
		`columns: column "a": unknown type`: {Columns: parseColumns("a:money")},
		`"A" is there twice`:                {Columns: parseColumns("a,A")},
		`types: "a" is there twice`:         {Types: parseColumns("a:int,a:date")},
		"keep one":                          {Columns: parseColumns("a:int"), Types: parseColumns("a:date")},
		"the name is empty":                 {Columns: parseColumns(":int")},
		`the default "x"`:                   {Types: config.Columns{{Name: "a", Type: "int", Default: new("x")}}},
		"needs type: date":                  {Types: config.Columns{{Name: "a", Layout: "%F"}}},
		"layout: ":                          {Types: config.Columns{{Name: "a", Type: "date", Layout: "dd.MM.yyyy"}}},
		"where: ":                           {Where: "a >"},
	} {
		_, err := Compile(transformConfig)
		assertOutput(t, expected, fmt.Sprint("error: ", err), "error: "+expected)
	}
	for expected, options := range map[string]config.ReadOptions{
		"add --decimal-comma": {Thousands: '.'}, "use --thousands .": {Thousands: ',', DecimalComma: true}, "part of a number": {Thousands: '1'},
		"date_order": {DateOrder: "dym"}, "timezone": {Timezone: "Berlin"}, "timestamp_layout": {TimestampLayout: "2006"},
	} {
		assertOutput(t, expected, fmt.Sprint("error: ", CheckReadOptions(&options)), "error: "+expected)
	}
}

func TestDeclared_ReturnsSelectedColumns(t *testing.T) {
	assertOutput(t, "without columns", formatHeader(mustCompile(t, config.TransformConfig{Types: parseColumns("a:int"), Lineage: true}).Declared()), "")
	plan := mustCompile(t, config.TransformConfig{Columns: config.Columns{{Name: "a", Rename: "z"}, {Name: "b"}}, Types: parseColumns("A:int,c:int"), Lineage: true})
	assertOutput(t, "with columns", formatHeader(plan.Declared()), "z:int,b,_source_file,_source_modified:timestamp,_source_line:int")
}

func TestSampler_InfersAcrossFiles(t *testing.T) {
	s := mustCompile(t, config.TransformConfig{Types: config.Columns{{Name: "id", Type: "string", Rename: "key"}, {Name: "grade", Default: new("none")}}}).NewSampler()
	s.Begin(File{Path: "a.csv", ReadOptions: &config.ReadOptions{NullValues: []string{"NA"}}})
	s.Add(newBatch("id,n,zip,empty,grade,typed,day", "1,1,1234,~,1,1,01/02/2024", "2,NA,5678,~,~,2,13/02/2024"))
	s.Begin(File{Path: "b.jsonl"})
	s.Add(newBatch("N,zip,flag", "=2.5,1234,=true"))
	s.Begin(File{Path: "c.parquet"})
	s.Add(newBatch("typed:decimal(4;1),text", "1.5,12"))
	s.Begin(File{Path: "d.csv", ReadOptions: &config.ReadOptions{DateOrder: "dmy"}})
	s.Add(newBatch("ordered", "01/02/2024"))
	assertOutput(t, "fields", formatHeader(s.Fields()), "key,n:float,zip,empty,grade,typed:decimal(4,1),day,flag:bool,text,ordered:date")
}

func newTaxiBatch() *batch.Batch {
	random := rand.New(rand.NewPCG(1, 2))
	rows := make([]string, 2048)
	for i := range rows {
		rows[i] = fmt.Sprintf("%s,%s,%d,%.6f,%.2f", []string{"CMT", "VTS"}[random.IntN(2)],
			time.Unix(random.Int64N(2e9), 0).UTC().Format(time.DateTime), random.IntN(3600), random.NormFloat64()-74, random.Float64()*30)
	}
	in := newBatch("vendor,at,seconds,longitude,fare", rows...)
	for i := range in.Columns {
		in.Columns[i].Nulls, in.Columns[i].Literals = nil, nil
	}
	return in
}

var workloads = map[string]config.TransformConfig{
	"pass-through": {},
	"typed":        {Types: parseColumns("at:timestamp,seconds:int,longitude:float,fare:float")},
	"text filter":  {Columns: parseColumns("at,fare"), Where: `vendor == "CMT"`},
	"mixed filter": {Columns: parseColumns("at,fare"), Where: `vendor == "CMT" and fare > 10`},
}

func TestApply_NextFileDoesNotAllocate(t *testing.T) {
	in, file := newTaxiBatch(), &File{Path: "a.csv"}
	for name, transformConfig := range workloads {
		s := mustCompile(t, transformConfig).NewTransformer()
		count := testing.AllocsPerRun(3, func() {
			s.Begin(file)
			if out, _, err := s.Apply(in); err != nil || (out == in) != (name == "pass-through") {
				t.Fatalf("%s: %v", name, err)
			}
		})
		if count > 0 {
			t.Errorf("%s: %v allocations", name, count)
		}
	}
}

func BenchmarkApply(b *testing.B) {
	in := newTaxiBatch()
	run := func(name string, transformConfig config.TransformConfig) {
		b.Run(name, func(b *testing.B) {
			s := mustCompile(b, transformConfig).NewTransformer()
			s.Begin(&File{})
			for b.Loop() {
				if _, _, err := s.Apply(in); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*in.Rows), "ns/row")
		})
	}
	for name, transformConfig := range workloads {
		run(name, transformConfig)
	}
	run("computed filter", config.TransformConfig{Where: "fare * 60 / seconds > 1"})
}
