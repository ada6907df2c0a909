//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/result"
	"github.com/millrace-io/millrace/test/harness"
)

func TestCommands_WithRunningDaemons(t *testing.T) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		p := newTestPipeline(t, "interval: 1h") // A run must wait for its files to settle.
		p.clock = harness.NewClock(timeoutSpeedup)
		p.checkCommandsWithDaemons(p.startWatch())
	})
	t.Run("external", func(t *testing.T) {
		t.Parallel()
		p := newTestPipeline(t, brokerConfig(harness.StartNATS(t, "").URL())+notifyOnlyConfig)
		p.clock = harness.NewClock(timeoutSpeedup)
		p.checkCommandsWithDaemons(p.startRoles()...)
	})
}

func (p *testPipeline) runCommand(args ...string) (summary result.Summary) {
	p.t.Helper()
	harness.RequireNoError(p.t, json.Unmarshal([]byte(p.runMillrace(0, append(args, "--json")...).Stdout()), &summary))
	harness.RequireNoError(p.t, p.checkComplete())
	return summary
}

// checkCommandsWithDaemons requires the writer to be the last of daemons.
func (p *testPipeline) checkCommandsWithDaemons(daemons ...*harness.Process) {
	t := p.t
	for i := range 3 {
		p.writeInput(fmt.Sprint(i, ".csv"), 10)
		p.waitUntilComplete()
	}
	p.writeInput("3.csv", 10)
	if actual := p.runCommand("run", "-c", p.configPath); actual.Files.Done+actual.Files.Unchanged != 4 || actual.Table.Rows != 40 {
		t.Errorf("run: %+v", actual)
	}
	if actual := p.runCommand("retry", p.output, "1.csv"); actual.Files.Done != 1 || actual.Removed != 10 {
		t.Errorf("retry: %+v", actual)
	}
	if actual := p.runCommand("replay", "-c", p.configPath); actual.Files.Done != 4 || actual.Removed != 40 {
		t.Errorf("replay: %+v", actual)
	}
	copied := filepath.Join(p.rootDir, "copy")
	p.runCommand("replay", "-c", p.configPath, "-o", copied, "--format", "csv")
	harness.RequireNoError(t, p.VerifyTable(os.DirFS(copied)))

	p.writeInput("4.csv", 10)
	p.waitUntilComplete()
	actual := p.runCommand("compact", p.output)
	if parts, err := harness.ListParts(p.table); len(parts) != 1 || actual.PartsRetired < 2 {
		t.Errorf("compact left %q: %+v, %v", parts, actual, err)
	}
	assertContains(t, p.runMillrace(2, "run", "-c", p.configPath, "--columns", "row").Log(), "columns")

	p.writeInput("5.csv", 10)
	p.waitUntilComplete()
	if epochs := strings.Count(daemons[len(daemons)-1].Log(), logWriting); epochs != 1 {
		t.Errorf("the daemon acquired the output %d times, expected 1", epochs)
	}
	stopAll(daemons...)
}
