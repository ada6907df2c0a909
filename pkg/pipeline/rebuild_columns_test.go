package pipeline

import (
	"testing"

	"github.com/millrace-io/millrace/internal/config"
)

// assertRowsAfterReplayAndRebuild checks the table, a replay of it into another, and its rebuild.
func (f *fixture) assertRowsAfterReplayAndRebuild(expected ...string) {
	f.Helper()
	f.assertRows(expected...)
	original, into := f.cfg.Output, Output{Path: f.cfg.Output.Path + "2"}
	f.requireResult(Replay(f.Context(), f.cfg, Choice{}, &into, f.options))
	f.requireResult(Run(f.Context(), f.cfg, Options{Rebuild: true}))
	for _, f.cfg.Output = range []Output{into, original} {
		f.assertRows(expected...)
	}
}

func TestRebuild_KeepsColumnsUnderOnNewColumnIgnore(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.OnNewColumn = config.Ignore
	f.writeFile("c.csv", "id,kept\n1,x\n")
	f.run()
	f.writeFile("a.csv", "id,ssn\n2,secret\n")
	f.run()
	f.assertRowsAfterReplayAndRebuild("id=1 kept=x", "id=2")
}

func TestRebuild_InfersFromAllFilesUnderOnNewColumnIgnore(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.OnNewColumn = config.Ignore
	f.cfg.InferTypes = true
	f.writeFile("a.csv", "n\n1\n")
	f.writeFile("b.csv", "n\n2.5\n")
	f.run()
	f.assertRowsAfterReplayAndRebuild("n=1.0", "n=2.5")
}

func TestRebuild_KeepsTypesThatNoSettingChanges(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.Workers = 1
	f.writeFile("b.csv", "price\n1.10\nabc\n2.20\n")
	f.run()
	f.writeFile("a.parquet", f.encodeFloatParquet("price"))
	f.run()
	rows := f.readRows()
	f.assertContains(rows[0], "price=1.10")
	f.assertRowsAfterReplayAndRebuild(rows...)

	f.cfg.Types = []ColumnRule{{Name: "price", Type: "float"}}
	f.options.Rebuild = true
	if result := f.run(); result.Rows.Rejected != 1 {
		t.Errorf("with a declared type: rows = %+v, expected 1 rejected", result.Rows)
	}
}
