package pipeline

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/filename"
	"github.com/millrace-io/millrace/internal/format/registry"
	"github.com/millrace-io/millrace/internal/policy"
	"github.com/millrace-io/millrace/test/long"
)

const (
	logName      = "logs/app.csv"
	rotatedCount = 3
)

// lifecycleModel moves, compresses, rotates, resends and deletes files. Whatever
// happens, the table must have each row that was ever written once, unless it was deleted.
type lifecycleModel struct {
	*model
	deliveries map[string]*delivery // by current name
	all        []*delivery
	// deleted has the rows that a delete command has removed.
	deleted map[string]bool
	// renamed has the deliveries whose name or inode has changed since the last run.
	// A second such change could leave nothing that shows the move.
	renamed map[*delivery]bool
}

// delivery is a file under all of its names.
type delivery struct {
	sourceFile     // data is not compressed
	ingested   int // rows
	// missing is true once it is neither in the source nor in the archive.
	missing bool
}

func (m *lifecycleModel) store(name string, file *delivery) {
	m.deliveries[name] = file
	switch path.Ext(name) {
	case ".gz":
		m.writeFile(name, compressGzip(file.data))
	case ".zip":
		m.writeFile(name, encodeZip("data.csv", file.data))
	default:
		m.writeFile(name, file.data)
	}
}

func (m *lifecycleModel) add(name string) {
	file := &delivery{header: "id,group,value"}
	if file.data = file.header + "\n"; len(m.all) == 0 || m.cfg.Cleanup.Mode != "" || m.cfg.OnDelete != "" || m.random.IntN(4) > 0 {
		file.data += m.appendLines(&file.sourceFile, false)
	}
	m.all = append(m.all, file)
	m.store(name, file)
}

func (m *lifecycleModel) rename(from, to string) {
	m.requireNoError(os.MkdirAll(filepath.Dir(m.getPath(to)), 0o777))
	m.requireNoError(os.Rename(m.getPath(from), m.getPath(to)))
	m.deliveries[to] = m.deliveries[from]
	delete(m.deliveries, from)
}

// copyAndRemove gives the file another inode and time, as a compressor or a bucket does.
func (m *lifecycleModel) copyAndRemove(from, to string) {
	m.store(to, m.deliveries[from])
	m.remove(from)
}

func (m *lifecycleModel) remove(name string) {
	m.requireNoError(os.Remove(m.getPath(name)))
	delete(m.deliveries, name)
}

// rotate does what logrotate does with compress and delaycompress.
func (m *lifecycleModel) rotate(copyTruncate bool) string {
	getName := func(count int) string { return fmt.Sprint(logName, ".", count, ".gz") }
	if oldest := m.deliveries[getName(rotatedCount)]; oldest != nil {
		if oldest.ingested < len(oldest.rows) {
			return "no rotation"
		}
		oldest.missing = true
		m.remove(getName(rotatedCount))
	}
	if m.deliveries[getName(2)] != nil {
		m.rename(getName(2), getName(3))
	}
	if m.deliveries[logName+".1"] != nil {
		m.copyAndRemove(logName+".1", getName(2))
	}
	if log := m.deliveries[logName]; log != nil && copyTruncate {
		m.store(logName+".1", log)
	} else if log != nil {
		m.rename(logName, logName+".1")
	}
	m.add(logName)
	return fmt.Sprint("rotate, copytruncate=", copyTruncate)
}

// changeSource makes one random change, and describes it.
func (m *lifecycleModel) changeSource() string {
	names, kind := slices.Sorted(maps.Keys(m.deliveries)), m.random.IntN(12)
	if kind < 3 {
		return m.rotate(m.random.IntN(2) == 0)
	}
	if len(names) == 0 || kind < 5 {
		name := fmt.Sprintf("d0/f%d.csv", m.lastID)
		m.add(name)
		return "add " + name
	}
	name := names[m.random.IntN(len(names))]
	file := m.deliveries[name]
	var target string
	switch {
	case strings.HasPrefix(name, logName+"."):
		return "nothing"
	case path.Ext(name) != ".zip" && (kind < 7 || name == logName || m.renamed[file]):
		file.data += m.appendLines(&file.sourceFile, false)
		m.store(name, file)
		return "grow " + name
	case m.renamed[file]:
		return "nothing"
	case kind == 7 && file.ingested == len(file.rows) && len(names) > 1:
		file.missing = true
		m.remove(name)
		return "remove " + name
	case kind < 9:
		m.lastID++
		target = fmt.Sprintf("d%d/renamed%d%s", m.random.IntN(2), m.lastID, getExtensions(name))
		m.rename(name, target)
	case kind == 9:
		m.lastID++
		target = fmt.Sprintf("copied%d/%s", m.lastID, path.Base(name))
		m.copyAndRemove(name, target)
	default:
		if target = filename.TrimPacking(name) + []string{"", ".gz", ".zip"}[m.random.IntN(3)]; target == name || path.Ext(target) == ".zip" && file.ingested < len(file.rows) {
			return "nothing"
		}
		m.copyAndRemove(name, target)
	}
	m.renamed[file] = true
	return "move " + name + " to " + target
}

// run must end with exactly heldCount problems.
func (m *lifecycleModel) run(heldCount int) {
	m.Helper()
	result := m.requireResult(m.execute(m.runPipeline))
	if result.Files.Held != heldCount || len(result.Problems) != heldCount {
		m.Fatalf("problems = %v, expected %d held files", result.Problems, heldCount)
	}
	m.applyRun()
}

func (m *lifecycleModel) applyRun() {
	clear(m.renamed)
	for _, file := range m.all {
		file.ingested = len(file.rows)
	}
	if m.cfg.Cleanup.Mode != "" {
		for name, file := range m.deliveries {
			if _, err := os.Stat(m.getPath(name)); err == nil {
				m.Fatalf("%s is still in the source", name)
			}
			file.missing = m.cfg.Cleanup.Mode == config.Delete
		}
		clear(m.deliveries)
	}
	m.assertTable()
}

func (m *lifecycleModel) listExpectedRows(file *delivery) []string {
	if file.missing && m.cfg.OnDelete == config.Delete {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(file.rows), func(row string) bool { return m.deleted[row] })
}

func (m *lifecycleModel) assertTable() {
	m.Helper()
	var expected []string
	for _, file := range m.all {
		expected = append(expected, m.listExpectedRows(file)...)
	}
	m.assertRows(expected...)
	if counts := m.loadState().Totals.Rows; counts.Written != int64(len(expected)) || counts.Read != counts.Written+counts.Deleted {
		m.Fatalf("the ledger's totals are %+v for %d rows", counts, len(expected))
	}
}

// runRandomCommand runs a command, or a delivery that must be held, and describes it.
func (m *lifecycleModel) runRandomCommand() string {
	names, kind := slices.Sorted(maps.Keys(m.deliveries)), m.random.IntN(10)
	switch {
	case kind == 0:
		return m.deleteMatchingRows()
	case kind == 1:
		m.requireResult(m.execute(func(cfg Config) (*Result, error) { return Replay(m.Context(), cfg, Choice{}, nil, m.options) }))
		return "replay"
	case kind == 2:
		m.retryWith(Choice{Glob: []string{"**"}})
		return "retry --glob"
	case kind < 5:
		return m.rebuild()
	case len(names) == 0 || kind > 7:
		return ""
	}
	name := names[m.random.IntN(len(names))]
	file := m.deliveries[name]
	switch {
	case kind == 5:
		m.deleteRows(Deletion{Paths: []string{m.getPath(name)}})
		for _, row := range file.rows {
			m.deleted[row] = true
		}
		return "delete " + name
	case kind == 6 && len(file.rows) > 0:
		m.writeFile("resent.csv", file.data)
		m.run(1)
		m.requireNoError(os.Remove(m.getPath("resent.csv")))
		m.run(0)
		return "resend " + name
	case len(file.rows) > 1 && m.cfg.OnChange != config.Replace:
		older := *file
		older.data = file.data[:strings.LastIndex(strings.TrimSuffix(file.data, "\n"), "\n")+1]
		m.store(name, &older)
		m.run(1)
		m.store(name, file)
		m.run(0)
		return "restore " + name
	}
	return ""
}

func (m *lifecycleModel) deleteRows(deletion Deletion) {
	if m.random.IntN(3) == 0 {
		m.disk.FailAt(1+m.random.IntN(40), true)
		_, _ = Delete(m.Context(), Config{Output: m.cfg.Output}, deletion, m.options)
		m.mount(m.disk.Crash(m.random.Uint64()))
	}
	m.requireResult(Delete(m.Context(), Config{Output: m.cfg.Output}, deletion, m.options))
}

func (m *lifecycleModel) deleteMatchingRows() string {
	group, limit := fmt.Sprint("g", m.random.IntN(3)), m.random.IntN(m.lastID)
	where := fmt.Sprintf("group == %q and id > %d", group, limit)
	m.deleteRows(Deletion{Where: where, Purge: m.random.IntN(2) == 0})
	for _, file := range m.all {
		for _, row := range file.rows {
			var id int
			if _, _ = fmt.Sscanf(row, "id=%d", &id); id > limit && strings.Contains(row, "group="+group) {
				m.deleted[row] = true
			}
		}
	}
	return "delete --where " + where
}

// rebuild follows a change that no run has seen.
func (m *lifecycleModel) rebuild() string {
	losesRows := func(file *delivery) bool { return file.missing && len(m.listExpectedRows(file)) > 0 }
	change := m.changeSource()
	m.options.Rebuild = true
	_, err := m.execute(m.runPipeline)
	m.options.Rebuild = false
	if _, refused := errors.AsType[*policy.RebuildRefusedError](err); refused != slices.ContainsFunc(m.all, losesRows) || !refused && err != nil {
		m.Fatalf("%s, then a rebuild: err = %v", change, err)
	}
	m.run(0)
	return fmt.Sprint(change, ", then a rebuild: ", err)
}

func TestModel_FileLifecycle(t *testing.T) {
	variants := []func(m *lifecycleModel){
		func(*lifecycleModel) {},
		func(m *lifecycleModel) { m.cfg.Cleanup = Cleanup{Mode: config.Archive, Path: m.getPath("archive")} },
		func(m *lifecycleModel) { m.cfg.OnChange = config.Append },
		func(m *lifecycleModel) { m.cfg.OnDelete = config.Delete },
		func(m *lifecycleModel) { m.cfg.OnChange = config.Replace },
		func(m *lifecycleModel) { m.cfg.Cleanup.Mode = config.Delete },
	}
	outputs := registry.Outputs()
	for n := range *modelSeeds * long.Select(3, len(variants)) {
		seed := *modelSeed + uint64(n)
		format := outputs[seed/uint64(len(variants))%uint64(len(outputs))].Name
		t.Run(fmt.Sprintf("%s/seed=%d", format, seed), func(t *testing.T) {
			t.Parallel()
			m := &lifecycleModel{model: newModel(t, format, seed), deliveries: map[string]*delivery{}, deleted: map[string]bool{}, renamed: map[*delivery]bool{}}
			variants[(seed-1)%uint64(len(variants))](m)
			m.countsVary = m.cfg.OnChange == config.Replace || m.cfg.OnDelete != "" || m.cfg.Cleanup.Mode != ""
			m.cfg.TaskSize = []Size{0, 0, 40}[m.random.IntN(3)]
			if m.random.IntN(3) == 0 {
				m.cfg.Output.PartitionBy = []string{"group"}
			}
			m.add(logName)
			for step := range modelSteps {
				for range 1 + m.random.IntN(3) {
					t.Log(step, m.changeSource())
				}
				m.run(0)
				if command := m.runRandomCommand(); command != "" {
					t.Log(step, command)
					m.assertTable()
				}
			}
		})
	}
}
