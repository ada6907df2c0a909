// Package compat opens outputs that earlier versions wrote. record.sh recorded
// those in testdata, and they must never change.
package compat

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-io/millrace/test/harness"
	"github.com/millrace-io/millrace/test/long"
)

func TestMain(m *testing.M) { harness.Main(m) }

const recordedRows = `1,Seoul,2024-01-01,
2,,2024-01-03,
3,Busan,2024-01-04,
4,Seoul,2024-01-05,
5,Busan,2024-01-06,
6,Seoul,2024-01-07,
7,Busan,2024-01-08,
8,New York,2024-01-09,007
`

func TestRecordedOutput_OpensAndGrows(t *testing.T) {
	configPaths, err := filepath.Glob("testdata/*/*.yaml")
	if err != nil || len(configPaths) < 10 {
		t.Fatalf("found pipelines %v, expected at least 10 (error: %v)", configPaths, err)
	}
	for _, configPath := range configPaths {
		t.Run(configPath, func(t *testing.T) {
			if strings.Contains(configPath, "-formats") && !strings.HasSuffix(configPath, "/csv-partitioned.yaml") {
				long.SkipUnlessEnabled(t)
			}
			t.Parallel()
			output := copyRecordedOutput(t, configPath)
			openedAt := time.Now().Format(time.RFC3339Nano)
			output.checkRecordedState()
			output.checkIngestion()
			output.checkReplay(openedAt)
			output.checkRetryOfHeldFile()
			output.checkCompaction()
		})
	}
}

// recordedOutput is a temporary copy of one recorded table, its pipeline and its sources.
type recordedOutput struct {
	t            *testing.T
	dir          string
	name         string // of the table's directory in dir
	configFile   string
	pendingRetry bool // the ledger has an unfinished retry of grown.csv
	expectedRows string
}

func copyRecordedOutput(t *testing.T, configPath string) *recordedOutput {
	recordingDir, configFile := filepath.Dir(configPath), filepath.Base(configPath)
	o := &recordedOutput{
		t: t, dir: t.TempDir(), name: strings.TrimSuffix(configFile, ".yaml"), configFile: configFile,
		pendingRetry: strings.HasSuffix(recordingDir, "-formats"), expectedRows: recordedRows,
	}
	for _, subdir := range []string{o.name, "drop"} {
		harness.RequireNoError(t, os.CopyFS(filepath.Join(o.dir, subdir), os.DirFS(filepath.Join(recordingDir, subdir))))
	}
	config, err := os.ReadFile(configPath)
	harness.RequireNoError(t, err)
	harness.WriteFile(t, filepath.Join(o.dir, configFile), string(config))
	return o
}

// These types repeat the --json keys, so that renaming a key fails the test.
type (
	fileCounts struct{ Done, Failed, Held int }
	rowCounts  struct{ Read, Written, Rejected int }
	fileNote   struct{ Path string }

	summary struct {
		Files       fileCounts
		Rows        rowCounts
		RowsRemoved int `json:"rows_removed"`
		Planned     []fileNote
	}
)

func (o *recordedOutput) checkRecordedState() {
	assertEqual(o.t, "verified rows", runJSON[struct{ Rows int }](o, 0, "verify", o.name).Rows, 8)
	o.assertRows(o.name, recordedRows)
	o.assertRejectedRow("/data/drop/rejects.csv")

	status := runJSON[struct {
		Files    fileCounts
		Rows     rowCounts
		Columns  []struct{ Name, Type string }
		Troubled []fileNote
	}](o, 0, "status", o.name)
	assertEqual(o.t, "status files", status.Files, fileCounts{Done: 4, Held: 1})
	assertEqual(o.t, "status rows", status.Rows, rowCounts{Read: 9, Written: 8, Rejected: 1})
	assertEqual(o.t, "status columns", fmt.Sprint(status.Columns), "[{id int} {city string} {day date} {note string}]")
	expectedUnresolved := "held.csv"
	if o.pendingRetry {
		expectedUnresolved = "grown.csv held.csv"
	}
	assertEqual(o.t, "unresolved files", joinBaseNames(status.Troubled), expectedUnresolved)
}

// The copied sources have new modification times, so only the recorded hashes
// prevent duplicate rows.
func (o *recordedOutput) checkIngestion() {
	harness.WriteFile(o.t, filepath.Join(o.dir, "drop", "later.csv"), "id,city,day\n9,Seoul,2024-01-10\n")
	expected := summary{Files: fileCounts{Done: 1, Held: 1}, Rows: rowCounts{Read: 1, Written: 1}}
	if o.pendingRetry { // The two rows of grown.csv are replaced too.
		expected = summary{Files: fileCounts{Done: 2, Held: 1}, Rows: rowCounts{Read: 3, Written: 3}, RowsRemoved: 2}
	}
	o.assertCounts("run", runJSON[summary](o, 3, "run", "-c", o.configFile), expected)
	o.expectedRows += "9,Seoul,2024-01-10,\n"
	o.assertRows(o.name, o.expectedRows)
}

// --until restricts the replay to the messages that the earlier version published.
func (o *recordedOutput) checkReplay(until string) {
	replay := func(exitCode int, args ...string) summary {
		return runJSON[summary](o, exitCode, append([]string{"replay", "-c", o.configFile, "--until", until}, args...)...)
	}
	plan := replay(3, "--dry-run")
	assertEqual(o.t, "dry run file count", plan.Files, fileCounts{Done: 4, Held: 1})
	assertEqual(o.t, "dry run files", joinBaseNames(plan.Planned), "appended.csv grown.csv new-column.jsonl rejects.csv")

	// The rows of held.csv and of the earlier content of appended.csv must survive.
	o.assertCounts("replay", replay(3),
		summary{Files: fileCounts{Done: 4, Held: 1}, Rows: rowCounts{Read: 7, Written: 6, Rejected: 1}, RowsRemoved: 6})
	o.assertRows(o.name, o.expectedRows)

	// A new table gets only the current content of the files.
	replay(3, "-o", "replayed")
	o.assertRows("replayed", strings.NewReplacer("3,Busan", "30,Busan", "4,Seoul,2024-01-05,\n", "").Replace(recordedRows))
}

func (o *recordedOutput) checkRetryOfHeldFile() {
	o.runMillrace(0, "retry", "-c", o.configFile, o.name, "held.csv", "--on-change", "replace")
	o.expectedRows = strings.Replace(o.expectedRows, "3,Busan", "30,Busan", 1)
	o.assertRows(o.name, o.expectedRows)
}

func (o *recordedOutput) checkCompaction() {
	o.runMillrace(0, "compact", o.name)
	parts, err := harness.ListParts(os.DirFS(filepath.Join(o.dir, o.name)))
	harness.RequireNoError(o.t, err)
	partitions := map[string]bool{}
	for _, part := range parts {
		partitions[filepath.Dir(part)] = true
	}
	if len(parts) != len(partitions) {
		o.t.Errorf("parts after compaction are %q, expected one for each partition", parts)
	}
	o.assertRows(o.name, o.expectedRows)
	o.assertRejectedRow("rejects.csv")
	assertEqual(o.t, "verified rows", runJSON[struct{ Rows int }](o, 0, "verify", "-c", o.configFile, "--sources").Rows, 9)
}

// runMillrace runs a command in o.dir, and returns its standard output.
func (o *recordedOutput) runMillrace(exitCode int, args ...string) string {
	o.t.Helper()
	command := harness.Command("millrace", args...)
	command.Dir = o.dir
	process := harness.StartCommand(o.t, command)
	process.RequireExitCode(exitCode)
	return process.Stdout()
}

func runJSON[T any](o *recordedOutput, exitCode int, args ...string) (result T) {
	o.t.Helper()
	harness.RequireNoError(o.t, json.Unmarshal([]byte(o.runMillrace(exitCode, append(args, "--json")...)), &result))
	return result
}

// assertRows reads a table with millrace export and with a third-party reader.
func (o *recordedOutput) assertRows(table, expected string) {
	o.t.Helper()
	exported := o.runMillrace(0, "export", table, "-o", "-", "--columns", "id,city,day,note")
	if !slices.Equal(slices.Sorted(strings.Lines(exported)), slices.Sorted(strings.Lines("id,city,day,note\n"+expected))) {
		o.t.Fatalf("exported rows are\n%sexpected\n%s", exported, expected)
	}
	rows, err := harness.ReadTable(os.DirFS(filepath.Join(o.dir, table)))
	harness.RequireNoError(o.t, err)
	var actualIDs, expectedIDs []string
	for _, row := range rows {
		actualIDs = append(actualIDs, row["id"])
	}
	for line := range strings.Lines(expected) {
		id, _, _ := strings.Cut(line, ",")
		expectedIDs = append(expectedIDs, id)
	}
	slices.Sort(actualIDs)
	slices.Sort(expectedIDs)
	assertEqual(o.t, "ids in the parts", fmt.Sprint(actualIDs), fmt.Sprint(expectedIDs))
}

func (o *recordedOutput) assertRejectedRow(pathSuffix string) {
	o.t.Helper()
	rejects := o.runMillrace(0, "rejects", o.name)
	if strings.Count(rejects, "\n") != 1 || !strings.Contains(rejects, pathSuffix+":3\t") || !strings.HasSuffix(rejects, "\tx,Seoul,2024-01-02\n") {
		o.t.Errorf("rejects are %q, expected only line 3 of %s", rejects, pathSuffix)
	}
}

func (o *recordedOutput) assertCounts(command string, actual, expected summary) {
	o.t.Helper()
	assertEqual(o.t, command+" files", actual.Files, expected.Files)
	assertEqual(o.t, command+" rows", actual.Rows, expected.Rows)
	assertEqual(o.t, command+" rows_removed", actual.RowsRemoved, expected.RowsRemoved)
}

func assertEqual[T comparable](t *testing.T, description string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s: actual %+v, expected %+v", description, actual, expected)
	}
}

func joinBaseNames(notes []fileNote) string {
	var names []string
	for _, note := range notes {
		names = append(names, filepath.Base(note.Path))
	}
	return strings.Join(names, " ")
}
