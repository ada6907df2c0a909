package pipeline

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format/registry"
	"github.com/millrace-io/millrace/internal/policy"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
	"github.com/millrace-io/millrace/test/long"
)

var (
	modelSeed  = flag.Uint64("model.seed", 1, "first seed of the model test")
	modelSeeds = flag.Int("model.seeds", long.Select(1, 7), "seeds for each format")
)

var modelSteps = long.Select(12, 24)

// model is a pipeline on a disk that can lose power, and the rows that its table
// must have. It never passes Force or an explicit decision about a file, so no
// row may disappear unless on_change, a filter or a deleted part accounts for it.
type model struct {
	*crashFixture
	random *rand.Rand
	lastID int

	files    map[string]sourceFile
	ingested map[string]*ingestedFile
	badFiles []string
	// excludedGroup is what the filter drops. mixedFilters is true if it has changed since the last rebuild.
	excludedGroup string
	mixedFilters  bool
	// countsVary is true if the order of the files decides whether one counts as moved or as done.
	countsVary bool
	// repartitioned is true if rows may be in the order of earlier partitions.
	repartitioned bool
}

// ingestedFile is what the table has from one path.
type ingestedFile struct {
	content                   sourceFile
	rows, previousRows        []string
	hasPrevious               bool
	lostRows, lostPreviousRow bool
}

func newModel(t *testing.T, format string, seed uint64) *model {
	m := &model{crashFixture: newCrashFixture(t), random: rand.New(rand.NewPCG(seed, 0)), files: map[string]sourceFile{}, ingested: map[string]*ingestedFile{}}
	m.cfg.Output.Format = format
	return m
}

func (m *model) filterRows(rows []string) []string {
	return slices.DeleteFunc(slices.Clone(rows), func(row string) bool { return strings.Contains(row, " group="+m.excludedGroup+" ") })
}

func (m *model) isRewritten(name string) bool {
	file, exists := m.files[name]
	return exists && m.ingested[name] != nil && !strings.HasPrefix(file.data, m.ingested[name].content.data)
}

func (m *model) replaceRows(name string) {
	if m.ingested[name] == nil {
		m.ingested[name] = &ingestedFile{}
	}
	ingested := m.ingested[name]
	ingested.content = m.files[name]
	ingested.rows = m.filterRows(ingested.content.rows)
	ingested.lostRows = false
}

// applyRun updates the model for a run. With reprocess it does so for a retry of every file.
func (m *model) applyRun(reprocess bool) {
	if m.cfg.OnChange == config.Rebuild && slices.ContainsFunc(slices.Collect(maps.Keys(m.files)), m.isRewritten) && m.applyRebuild() {
		return
	}
	for name, file := range m.files {
		old, rewritten := m.ingested[name], m.isRewritten(name)
		switch {
		case old == nil || rewritten && m.cfg.OnChange == config.Replace || !rewritten && (reprocess || old.lostRows):
			m.replaceRows(name)
		case rewritten && m.cfg.OnChange == config.Append:
			old.previousRows = append(old.previousRows, old.rows...)
			old.hasPrevious = true
			old.lostPreviousRow = old.lostPreviousRow || old.lostRows
			m.replaceRows(name)
		case !rewritten && file.data != old.content.data:
			complete := old.content.rows
			if old.content.unterminated {
				complete = complete[:len(complete)-1]
				old.rows = slices.DeleteFunc(old.rows, func(row string) bool { return !slices.Contains(complete, row) })
			}
			old.rows = append(old.rows, m.filterRows(file.rows[len(complete):])...)
			old.content = file
		}
	}
}

// applyRebuild updates the model, unless a rebuild must be refused.
func (m *model) applyRebuild() bool {
	for name, ingested := range m.ingested {
		_, exists := m.files[name]
		if !exists || ingested.hasPrevious || m.isRewritten(name) && m.cfg.OnChange != config.Replace && m.cfg.OnChange != config.Rebuild {
			return false
		}
	}
	for name := range m.files {
		m.replaceRows(name)
	}
	m.mixedFilters = false
	return true
}

// hasProblem reports whether a command must end with exit code 3.
func (m *model) hasProblem(needsAllContent bool) bool {
	for name, ingested := range m.ingested {
		_, exists := m.files[name]
		if ingested.lostRows || ingested.lostPreviousRow || needsAllContent && !exists || m.isRewritten(name) && (needsAllContent || m.cfg.OnChange != config.Ignore) {
			return true
		}
	}
	return len(m.badFiles) > 0
}

// execute runs command, possibly after an attempt that loses power, and checks
// that a dry run predicts its result.
func (m *model) execute(command func(Config) (*Result, error)) (*Result, error) {
	if m.random.IntN(3) == 0 {
		m.disk.FailAt(1+m.random.IntN(60), true)
		_, _ = command(m.cfg)
		m.mount(m.disk.Crash(m.random.Uint64()))
	}
	dryRun := m.cfg
	dryRun.DryRun = true
	predicted, predictedErr := command(dryRun)
	actual, err := command(m.cfg)
	if fmt.Sprint(predictedErr) != fmt.Sprint(err) {
		m.Fatalf("err = %v, but the dry run's = %v", err, predictedErr)
	}
	if err == nil {
		m.assertPredicted(actual, predicted)
	}
	if m.random.IntN(2) == 0 {
		m.mount(m.disk.Crash(0))
	}
	return actual, err
}

func (m *model) assertPredicted(actual, predicted *Result) {
	counts := []FileCounts{actual.Files, predicted.Files}
	if m.countsVary {
		for i, files := range counts {
			counts[i] = FileCounts{Failed: files.Failed, Held: files.Held}
		}
	}
	if len(m.badFiles) > 0 { // A dry run parses no file, so it expects these to be ingested.
		for i, files := range counts {
			counts[i] = FileCounts{Done: files.Done + files.Failed + files.Held, Unchanged: files.Unchanged, Skipped: files.Skipped}
		}
	}
	if counts[0] != counts[1] || actual.Rebuilt && !predicted.Rebuilt {
		m.Fatalf("the dry run does not predict the result:\n   actual %+v\npredicted %+v", actual, predicted)
	}
}

func (m *model) runPipeline(cfg Config) (*Result, error) { return Run(m.Context(), cfg, m.options) }

func (m *model) retryWith(choice Choice) *Result {
	return m.requireResult(m.execute(func(cfg Config) (*Result, error) {
		return Retry(m.Context(), Config{Output: cfg.Output, Operation: cfg.Operation}, choice, m.options)
	}))
}

// runStep changes the source, and runs the pipeline.
func (m *model) runStep(step int) {
	for range 1 + m.random.IntN(min(step+1, 2)) {
		m.Log(step, m.changeSource())
	}
	if step > 0 && m.random.IntN(12) == 0 {
		m.badFiles = m.addBadFiles()
		m.Log(step, "add", m.badFiles)
	}
	if m.options.FromNow = step > 0 && m.random.IntN(8) == 0 && m.cfg.OnChange != config.Rebuild && !m.repartitioned; m.options.FromNow {
		m.excludedGroup = fmt.Sprint("g", m.random.IntN(3))
		m.cfg.Where = fmt.Sprintf("group != %q", m.excludedGroup)
		m.mixedFilters = true
		m.Log(step, "from now", m.cfg.Where)
	}
	result := m.requireResult(m.execute(m.runPipeline))
	m.applyRun(false)
	m.assertClean(result, !m.hasProblem(false))
	if len(m.badFiles) > 0 {
		for _, name := range m.badFiles {
			m.requireNoError(os.Remove(m.getPath(name)))
		}
		m.badFiles = nil
		m.run()
	}
}

func (m *model) assertClean(result *Result, expected bool) {
	m.Helper()
	if result.Clean() != expected {
		m.Fatalf("Clean() = %v, expected %v: %+v", result.Clean(), expected, result)
	}
}

// runRandomCommand returns its name, or "" if it runs none.
func (m *model) runRandomCommand() string {
	switch m.random.IntN(13) {
	case 0:
		m.requireResult(m.execute(func(cfg Config) (*Result, error) { return Compact(m.Context(), cfg, m.options) }))
		return "compact"
	case 1:
		result := m.requireResult(m.execute(func(cfg Config) (*Result, error) { return Replay(m.Context(), cfg, Choice{}, nil, m.options) }))
		m.applyRun(true)
		m.assertClean(result, !m.hasProblem(true))
		return "replay"
	case 2:
		m.assertClean(m.retryWith(Choice{}), !m.hasProblem(false))
		return "retry"
	case 3:
		m.retryWith(Choice{Glob: []string{"**"}})
		m.applyRun(true)
		return "retry --glob"
	case 4, 5:
		return m.rebuild()
	case 6:
		return m.deletePart()
	case 7, 8:
		return m.convert()
	}
	return ""
}

// rebuild uses the flag, or a higher version with a random format.
func (m *model) rebuild() string {
	before := m.cfg
	if m.options.Rebuild = m.random.IntN(2) == 0; !m.options.Rebuild {
		m.cfg.Version++
		m.cfg.Output.Format = []string{"parquet", "delta", m.cfg.Output.Format}[m.random.IntN(3)]
	}
	_, err := m.execute(m.runPipeline)
	m.options.Rebuild = false
	if m.applyRebuild() {
		m.requireNoError(err)
		return "rebuild as " + m.cfg.Output.Format
	}
	if _, refused := errors.AsType[*policy.RebuildRefusedError](err); !refused {
		m.Fatalf("err = %v, expected a refused rebuild", err)
	}
	m.cfg = before
	return "refused rebuild"
}

// convert changes a type, the format or the partitions without a rebuild.
func (m *model) convert() string {
	output := &m.cfg.Output
	switch {
	case m.random.IntN(3) == 0:
		m.cfg.Types = []ColumnRule{{Name: "id", Type: []string{"int32", "int", "string"}[m.random.IntN(3)]}}
	case m.random.IntN(2) == 0:
		output.Format = registry.Outputs()[m.random.IntN(len(registry.Outputs()))].Name
	case m.mixedFilters: // A grown file would be held, because it is parsed again after its rows have moved.
	case len(output.PartitionBy) == 0:
		output.PartitionBy, m.repartitioned = []string{"group"}, true
	default:
		output.PartitionBy, m.repartitioned = nil, true
	}
	m.requireResult(m.execute(m.runPipeline))
	m.applyRun(false)
	return fmt.Sprint("convert to ", output.Format, output.PartitionBy, m.cfg.Types)
}

// deletePart removes a part, and repairs the table as the error advises.
func (m *model) deletePart() string {
	parts := m.loadState().Parts
	if len(parts) == 0 || m.mixedFilters {
		return ""
	}
	name := parts[m.random.IntN(len(parts))].Name
	ids, _, err := readPart(m.Context(), m.options.store, name)
	m.requireNoError(errors.Join(err, m.options.store.Remove(m.Context(), name)))
	if _, err = m.runPipeline(m.cfg); err == nil {
		return "publish again " + name // A power loss has restored its staged copy.
	}
	m.assertContains(err.Error(), name, "millrace retry")
	isLost := func(row string) bool { return slices.Contains(ids, strings.TrimPrefix(strings.Fields(row)[0], "id=")) }
	for _, ingested := range m.ingested {
		ingested.lostRows = ingested.lostRows || slices.ContainsFunc(ingested.rows, isLost)
		ingested.lostPreviousRow = ingested.lostPreviousRow || slices.ContainsFunc(ingested.previousRows, isLost)
		ingested.rows = slices.DeleteFunc(ingested.rows, isLost)
		ingested.previousRows = slices.DeleteFunc(ingested.previousRows, isLost)
	}
	result := m.retryWith(Choice{})
	m.applyRun(false)
	m.assertClean(result, !m.hasProblem(false))
	return "delete " + name
}

func (m *model) assertTable() {
	m.Helper()
	var expected []string
	actual := m.readRows()
	for _, ingested := range m.ingested {
		expected = slices.Concat(expected, ingested.previousRows, ingested.rows)
		ordered := slices.DeleteFunc(slices.Clone(actual), func(row string) bool { return !slices.Contains(ingested.rows, row) })
		if len(m.cfg.Output.PartitionBy) == 0 && !m.repartitioned && !slices.Equal(ordered, ingested.rows) {
			m.Fatalf("a file's rows are %q, expected %q", ordered, ingested.rows)
		}
	}
	m.assertRows(expected...)
	if ids, globbed := m.readByGlob(); globbed && len(ids) != len(expected) {
		m.Fatalf("a glob has %d rows, expected %d", len(ids), len(expected))
	}
	totals := m.loadState().Totals
	if counts := totals.Rows; counts.Written != int64(len(expected)) || counts.Read != counts.Written+counts.Filtered+totals.LostRows {
		m.Fatalf("the ledger's totals are %+v for %d rows", totals, len(expected))
	}
}

func TestModel(t *testing.T) {
	policies := []string{config.Hold, config.Replace, config.Append, config.Hold, config.Ignore, config.Replace, config.Rebuild}
	for i, output := range registry.Outputs() {
		for n := range *modelSeeds {
			seed := *modelSeed + uint64(n*len(registry.Outputs())+i)
			t.Run(fmt.Sprintf("%s/seed=%d", output.Name, seed), func(t *testing.T) {
				long.SkipSecondaryFormat(t, output.Name)
				t.Parallel()
				m := newModel(t, output.Name, seed)
				m.cfg.OnChange = policies[seed%uint64(len(policies))]
				m.cfg.TaskSize = []Size{0, 0, 40}[m.random.IntN(3)]
				if (n+i)%2 == 1 {
					m.cfg.Output.PartitionBy = []string{"group"}
				}
				for step := range modelSteps {
					m.runStep(step)
					m.assertTable()
					if command := m.runRandomCommand(); command != "" {
						t.Log(step, command)
						m.assertTable()
					}
				}
			})
		}
	}
}

// The run adds a file with a new column, replaces one and completes an unterminated line.
func TestRun_FailureAtEachFileOperation(t *testing.T) {
	t.Parallel()
	f := newCrashFixture(t)
	f.cfg.OnChange = config.Replace
	f.writeFile("a.csv", "id,value\n1,a\n2,b\n")
	f.writeFile("log.csv", "id,value\n3,12")
	f.run()
	f.writeFile("a.csv", "id,value\n4,c\n")
	f.writeFile("log.csv", "id,value\n3,1234\n5,d\n")
	f.writeFile("new.csv", "id,value,extra\n6,e,x\n")
	f.failAtEachStep(func(disk *storagetest.Disk, step int) {
		f.mount(disk.Crash(uint64(step % 3 * step)))
		f.run()
		f.assertRows("id=3 value=1234", "id=4 value=c", "id=5 value=d", "id=6 value=e extra=x")
		if ids, _ := f.readByGlob(); len(ids) != 4 {
			t.Fatalf("a glob has the ids %v, expected 4", ids)
		}
	})
}
