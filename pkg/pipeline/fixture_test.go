package pipeline

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-io/millrace/internal/format/registry"
	"github.com/millrace-io/millrace/internal/storage"
	storageregistry "github.com/millrace-io/millrace/internal/storage/registry"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/test/long"
)

// testTimeout allows for the race detector on a busy machine.
const testTimeout = 10 * time.Minute

func TestMain(m *testing.M) { storagetest.RunWithLazyGC(m) }

// fixture is a source directory, an output and a pipeline between them.
type fixture struct {
	*testing.T
	sourceDir string
	cfg       Config
	options   Options
	ctx       context.Context
	now       time.Time
}

func newFixture(t *testing.T) *fixture {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	f := &fixture{T: t, sourceDir: filepath.Join(root, "in"), now: time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)}
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	t.Cleanup(cancel)
	f.ctx = ctx
	f.cfg = Config{Sources: []Source{{Path: f.sourceDir}}, Output: Output{Path: filepath.Join(root, "out")}}
	f.requireNoError(os.Mkdir(f.sourceDir, 0o777))
	return f
}

// Context ends at the test's deadline.
func (f *fixture) Context() context.Context { return f.ctx }

func (f *fixture) requireNoError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) getPath(name string) string { return filepath.Join(f.sourceDir, name) }

// writeFile gives each version a distinct modification time.
func (f *fixture) writeFile(name, content string) {
	f.Helper()
	f.requireNoError(os.MkdirAll(filepath.Dir(f.getPath(name)), 0o777))
	f.requireNoError(os.WriteFile(f.getPath(name), []byte(content), 0o666))
	f.now = f.now.Add(time.Second)
	f.requireNoError(os.Chtimes(f.getPath(name), f.now, f.now))
}

func (f *fixture) requireResult(result *Result, err error) *Result {
	f.Helper()
	f.requireNoError(err)
	return result
}

func (f *fixture) run() *Result {
	f.Helper()
	return f.requireResult(Run(f.Context(), f.cfg, f.options))
}

// retry names only the output, as the command does.
func (f *fixture) retry(choice Choice) *Result {
	f.Helper()
	return f.requireResult(Retry(f.Context(), Config{Output: Output{Path: f.cfg.Output.Path}}, choice, f.options))
}

func (f *fixture) assertRunFails(fragments ...string) {
	f.Helper()
	_, err := Run(f.Context(), f.cfg, f.options)
	if err == nil {
		f.Fatalf("the run succeeded; expected an error with %q", fragments)
	}
	f.assertContains(err.Error(), fragments...)
}

func (f *fixture) assertContains(text string, fragments ...string) {
	f.Helper()
	for _, fragment := range fragments {
		if !strings.Contains(text, fragment) {
			f.Errorf("%q lacks %q", text, fragment)
		}
	}
}

func (f *fixture) assertFiles(result *Result, expected FileCounts) {
	f.Helper()
	if result.Files != expected {
		f.Fatalf("files: actual %+v, expected %+v; problems: %v", result.Files, expected, result.Problems)
	}
}

func (f *fixture) openStore() storage.Store {
	f.Helper()
	if f.options.store != nil {
		return f.options.store
	}
	store, err := storageregistry.OpenStore(f.cfg.Output.toInternal())
	f.requireNoError(err)
	return store
}

func (f *fixture) loadState() *ledger.State {
	f.Helper()
	state, _, err := ledger.Load(f.Context(), f.openStore())
	f.requireNoError(cmp.Or(err, f.ctx.Err()))
	return state
}

// readRows reads the table through the API, as "a=1 b=x" with nulls left out.
func (f *fixture) readRows() []string {
	f.Helper()
	opened, err := open(f.Context(), f.openStore())
	f.requireNoError(err)
	var rows []string
	columns := opened.Columns()
	for row, err := range opened.Rows(f.Context()) {
		f.requireNoError(err)
		var cells []string
		for _, column := range columns {
			if !row.IsNull(column.Name) {
				cells = append(cells, column.Name+"="+row.Text(column.Name))
			}
		}
		rows = append(rows, strings.Join(cells, " "))
	}
	return rows
}

func (f *fixture) assertRows(expected ...string) {
	f.Helper()
	actual := f.readRows()
	if !slices.Equal(slices.Sorted(slices.Values(actual)), slices.Sorted(slices.Values(expected))) {
		f.Fatalf("rows:\n actual %q\nexpected %q", actual, expected)
	}
}

func forEachFormat(t *testing.T, test func(*fixture)) {
	for _, output := range registry.Outputs() {
		t.Run(output.Name, func(t *testing.T) {
			long.SkipSecondaryFormat(t, output.Name)
			t.Parallel()
			f := newFixture(t)
			f.cfg.Output.Format = output.Name
			test(f)
		})
	}
}
