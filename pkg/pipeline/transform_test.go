package pipeline

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/millrace-io/millrace/pkg/messages"
)

func TestTransform_FiltersChangesAndAddsRows(t *testing.T) {
	forEachFormat(t, func(f *fixture) {
		f.options.Transform = &Transform{
			Version: "1",
			Columns: []Column{{Name: "n", Type: "int"}, {Name: "s"}, {Name: "half", Type: "decimal(5,2)"}, {Name: "day", Type: "date"}},
			Apply: func(in *Batch, out *Builder) error {
				for row := range in.Rows() {
					for range row.Int("N") {
						out.Copy(row).Set("half", row.Float("n")/2)
					}
					if row.IsNull("s") {
						out.Add().Set("s", "was null").Set("day", time.Date(2024, 2, 29, 23, 0, 0, 0, time.UTC))
					}
				}
				return nil
			},
		}
		f.writeFile("a.csv", "n,s,unused\n0,x,u\n1,,u\n3,z,u\n")
		f.writeFile("b.csv", "n,s\n0,y\n")
		if result := f.run(); result.Rows != (messages.Counts{Read: 4, Added: 2, Filtered: 1, Written: 5}) {
			f.Fatalf("%+v", result)
		}
		f.assertRows("n=1 half=0.50", "s=was null day=2024-02-29", "n=3 s=z half=1.50", "n=3 s=z half=1.50", "n=3 s=z half=1.50")
	})
}

func TestTransform_ErrorFailsOnlyItsFile(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	faults := map[string]func(Row, NewRow) error{
		"no luck":               func(Row, NewRow) error { return errors.New("no luck") },
		"panic: boom":           func(Row, NewRow) error { panic("boom") },
		"no column":             func(row Row, _ NewRow) error { row.Text("typo"); return nil },
		"is string, not":        func(row Row, _ NewRow) error { row.Int("case"); return nil },
		"not among":             func(_ Row, out NewRow) error { out.Set("typo", 1); return nil },
		"does not fit its type": func(_ Row, out NewRow) error { out.Set("n", 1.5); return nil },
		"cannot hold":           func(_ Row, out NewRow) error { out.Set("case", "\xff"); return nil },
		"well":                  func(_ Row, out NewRow) error { out.Set("n", 7).Set("case", nil); return nil },
	}
	for name := range faults {
		f.writeFile(name+".csv", fmt.Sprintf("case,pad\n%q,\n", name))
	}
	f.options.Transform = &Transform{Version: "1", Columns: []Column{{Name: "case"}, {Name: "n", Type: "int"}}, Apply: func(in *Batch, out *Builder) error {
		out.CopyAll()
		return faults[in.Row(0).Text("case")](in.Row(0), out.Row(0))
	}}
	result := f.run()
	f.assertFiles(result, FileCounts{Done: 1, Failed: len(faults) - 1})
	for _, problem := range result.Problems {
		f.assertContains(problem.Reason, problem.Path[len(f.sourceDir)+1:len(problem.Path)-len(".csv")])
	}
	f.assertRows("n=7")
}

func TestTransform_ChangedVersion(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	stamp := func(version string) *Transform {
		return &Transform{Version: version, Columns: []Column{{Name: "n"}, {Name: "v"}}, Apply: func(in *Batch, out *Builder) error {
			for row := range in.Rows() {
				out.Copy(row).Set("v", version)
			}
			return nil
		}}
	}
	f.options.Transform = stamp("1")
	f.writeFile("a.csv", "")
	if result := f.run(); len(result.Table.Columns) != 2 || result.Table.Parts != 1 {
		t.Fatalf("an empty result has no schema: %+v", result.Table)
	}
	f.writeFile("a.csv", "n\n1\n")
	f.run()
	f.writeFile("b.csv", "n\n2\n")
	f.options.Transform = stamp("2")
	f.assertRunFails("transform was '1' and is now '2'", "--from-now")
	f.options.FromNow = true
	f.run()
	f.assertRows("n=1 v=1", "n=2 v=2")
	f.options.Transform.Columns[1].Type = "int"
	f.assertRunFails("the list of columns", "--rebuild")
	if _, err := Retry(f.Context(), Config{Output: f.cfg.Output}, Choice{Paths: []string{"a.csv"}}, Options{}); err == nil {
		t.Fatal("a retry ran without the transform")
	}
}

func TestTable_RowsSince(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("a.csv", "n\n1\n")
	first := f.run().Commit
	f.writeFile("b.csv", "n\n2\n")
	f.run()
	f.requireResult(Compact(f.Context(), f.cfg, Options{}))
	since := func() (values []any, err error) {
		opened, err := Open(f.Context(), f.cfg.Output)
		f.requireNoError(err)
		for row, err := range opened.RowsSince(f.Context(), first) {
			if err != nil {
				return values, err
			}
			values = append(values, row.Value("n"))
		}
		return values, nil
	}
	if values, err := since(); err != nil || fmt.Sprint(values) != "[2]" {
		t.Fatalf("%v, %v", values, err)
	}
	f.retry(Choice{Paths: []string{"a.csv"}})
	if values, err := since(); !errors.Is(err, ErrReplaced) || len(values) > 0 {
		t.Fatalf("%v, %v", values, err)
	}
}
