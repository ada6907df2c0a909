//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/inspect"
	"github.com/millrace-io/millrace/test/harness"
)

// getStatus returns the output of millrace status --json.
func (p *testPipeline) getStatus() (totals inspect.Totals) {
	p.t.Helper()
	process := harness.Start(p.t, "millrace", "status", p.output, "--json")
	process.Wait()
	harness.RequireNoError(p.t, json.Unmarshal([]byte(process.Stdout()), &totals))
	return totals
}

// checkAllFilesDone returns an error if a file is pending. It fails the test if
// a file is held, failed or skipped.
func (p *testPipeline) checkAllFilesDone() error {
	p.t.Helper()
	status := p.getStatus()
	if files := status.Files; files.Held+files.Failed+files.Skipped > 0 {
		p.t.Fatalf("file counts are %+v, expected only done and pending; unresolved: %+v", files, status.Unresolved)
	}
	if status.Files.Pending > 0 || status.Files.Done == 0 {
		return fmt.Errorf("file counts are %+v, expected only done; pending: %+v", status.Files, status.Pending)
	}
	return nil
}

// assertNoHeldOrFailedFile also detects a state that a later commit has replaced.
func assertNoHeldOrFailedFile(t *testing.T, daemon *harness.Process) {
	t.Helper()
	for line := range strings.Lines(daemon.Log()) {
		if strings.Contains(line, `msg="file held"`) || strings.Contains(line, `msg="file failed"`) {
			t.Errorf("%s logged: %s", daemon.Name, line)
		}
	}
}
