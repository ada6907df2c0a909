//go:build unix

// Package e2e tests the programs as real processes on loopback, as well as the
// documentation's commands and what compose.yaml describes. It is one package
// because each test binary takes seconds to link.
package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/millrace-io/millrace/internal/clock"
	"github.com/millrace-io/millrace/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// Fragments of the daemons' logs.
const (
	logStarted    = "msg=started"
	logWriting    = "msg=writing"
	logStandingBy = "standing by"
)

// notifyOnlyConfig disables polling in effect, so only a notification triggers ingestion.
const notifyOnlyConfig = "settle: 0s\ninterval: 1h\n"

// timeoutSpeedup shortens the 8 s lease to 2 s, which a healthy process still
// renews on a loaded machine.
const timeoutSpeedup = 4

// testPipeline is one pipeline's directories and configuration file.
type testPipeline struct {
	*harness.Input
	t          *testing.T
	rootDir    string
	output     string
	configPath string
	table      fs.FS
	clock      clock.Clock // of all its processes; set it before starting the first
}

// newTestPipeline configures a pipeline from in/ to out/. settings is appended to its YAML.
func newTestPipeline(t *testing.T, settings string) *testPipeline {
	rootDir := t.TempDir()
	p := &testPipeline{Input: harness.NewInput(filepath.Join(rootDir, "in")), t: t, rootDir: rootDir, output: filepath.Join(rootDir, "out")}
	p.table = os.DirFS(p.output)
	p.configPath = p.writeConfig("pipeline.yaml", settings)
	harness.RequireNoError(t, os.Mkdir(p.Dir, 0o777))
	return p
}

func (p *testPipeline) writeConfig(name, settings string) string {
	return harness.WriteFile(p.t, filepath.Join(p.rootDir, name), fmt.Sprintf("sources: [%q]\noutput: {path: %q}\n%s\n", p.Dir, p.output, settings))
}

// brokerConfig returns the YAML for a pipeline named p on the broker at url.
func brokerConfig(url string) string { return fmt.Sprintf("name: p\nbroker: {url: %q}\n", url) }

func (p *testPipeline) startProgram(role string, args ...string) *harness.Process {
	return harness.StartWithClock(p.t, p.clock, role, append(args, "-c", p.configPath)...)
}

// runMillrace is harness.Run with the pipeline's clock.
func (p *testPipeline) runMillrace(exitCode int, args ...string) *harness.Process {
	p.t.Helper()
	process := harness.StartWithClock(p.t, p.clock, "millrace", args...)
	process.RequireExitCode(exitCode)
	return process
}

func (p *testPipeline) startRoles() []*harness.Process {
	return []*harness.Process{p.startProgram("lister"), p.startProgram("parser"), p.startProgram("writer")}
}

func (p *testPipeline) startWatch() *harness.Process {
	daemon := p.startProgram("millrace", "run", "--watch")
	daemon.WaitForLog(logWriting)
	return daemon
}

func (p *testPipeline) writeInput(file string, rows int) {
	p.t.Helper()
	harness.RequireNoError(p.t, p.AddFile(file, rows))
}

// writeMixedInputs writes an empty file, small files, and one of about 1 MB.
func (p *testPipeline) writeMixedInputs(dir string) {
	p.t.Helper()
	for i, rows := range []int{0, 1, 7, 60, 200, 10_000} {
		p.writeInput(fmt.Sprintf("%s/%d.csv", dir, i), rows)
	}
}

// checkComplete returns ErrIncomplete if rows are missing, and fails the test on
// any other difference from the input.
func (p *testPipeline) checkComplete() error {
	p.t.Helper()
	err := p.VerifyTable(p.table)
	if !errors.Is(err, harness.ErrIncomplete) {
		harness.RequireNoError(p.t, err)
	}
	return err
}

func (p *testPipeline) waitUntilComplete() time.Duration {
	p.t.Helper()
	return harness.WaitUntil(p.t, p.checkComplete)
}

// requireStableRowCount fails the test if the row count differs from expected during period.
func (p *testPipeline) requireStableRowCount(expected int, period time.Duration) {
	p.t.Helper()
	for end := time.Now().Add(period); time.Now().Before(end); time.Sleep(50 * time.Millisecond) {
		if rows, err := p.CountValidRows(p.table); err != nil || rows != expected {
			p.t.Fatalf("the table has %d rows, expected %d (error: %v)", rows, expected, err)
		}
	}
}

func stopAll(daemons ...*harness.Process) {
	for _, daemon := range daemons {
		daemon.Stop()
	}
}

func assertContains(t *testing.T, text, expected string) {
	t.Helper()
	if !strings.Contains(text, expected) {
		t.Errorf("expected %q in:\n%s", expected, text)
	}
}
