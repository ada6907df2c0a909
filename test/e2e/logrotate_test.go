//go:build linux && servers

package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace-io/millrace/test/harness"
)

const (
	logFileName   = "app.jsonl"
	rotationCount = 6
)

// The commands that logrotate's scripts send to a logAppender.
const (
	commandPause  = "pause"
	commandResume = "resume"
	commandReopen = "reopen"
)

type rotationCase struct {
	directives []string
	// The commands for the appender, if any.
	prerotate, postrotate string
	// lossy is true if logrotate discards the lines written between its copy and its truncation.
	lossy bool
}

// The default dateformat permits only one rotation a day.
const dateFormatDirective = "dateformat -%Y%m%d%H%M%S"

var rotationCases = map[string]rotationCase{
	"create":                     {directives: []string{"create"}, postrotate: commandReopen},
	"create delaycompress":       {directives: []string{"create", "delaycompress"}, postrotate: commandReopen},
	"create dateext":             {directives: []string{"create", "dateext", dateFormatDirective}, postrotate: commandReopen},
	"copytruncate":               {directives: []string{"copytruncate"}, prerotate: commandPause, postrotate: commandResume},
	"copytruncate delaycompress": {directives: []string{"copytruncate", "delaycompress"}, prerotate: commandPause, postrotate: commandResume},
	"copytruncate unpaused":      {directives: []string{"copytruncate"}, lossy: true},
}

func TestLogrotate_IngestsEachLineOnce(t *testing.T) {
	t.Parallel()
	for name, rotation := range rotationCases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			runRotationCase(t, rotation)
		})
	}
}

func runRotationCase(t *testing.T, rotation rotationCase) {
	p := newTestPipeline(t, "")
	daemon := p.startProgram("millrace", "run", "--watch", "--max-delay", "300ms")
	daemon.WaitForLog(logWriting)
	appender := newLogAppender(t, filepath.Join(p.Dir, logFileName))
	stopAppender := runPeriodically(2*time.Millisecond, appender.step, t)
	configPath := harness.WriteFile(t, filepath.Join(p.rootDir, "logrotate.conf"), appender.formatLogrotateConfig(rotation))

	var lastRotation time.Time
	for index := range rotationCount {
		// Every third file is rotated without waiting for a commit of its lines.
		appender.waitForNewLines(20)
		if index%3 != 2 {
			lineID := appender.lineCount.Load() - 1
			harness.WaitUntil(t, func() error { return p.checkLinesIngested([]int64{lineID}) })
		}
		if slices.Contains(rotation.directives, "dateext") {
			waitForNextSecond(t, lastRotation)
		}
		harness.RunCommand(t, exec.Command("logrotate", "--force", "--state", filepath.Join(p.rootDir, "logrotate.state"), configPath), harness.DefaultTimeout)
		lastRotation = time.Now()
	}
	appender.waitForNewLines(20)
	stopAppender()

	lineIDs, fileCount := readLogLineIDs(t, p.Dir)
	if fileCount != rotationCount+1 {
		t.Fatalf("the source has %d files, expected %d", fileCount, rotationCount+1)
	}
	if written := appender.lineCount.Load(); !rotation.lossy && int64(len(lineIDs)) != written {
		t.Fatalf("logrotate kept %d of %d lines", len(lineIDs), written)
	}
	harness.WaitUntil(t, func() error { return p.checkLinesIngested(lineIDs) })
	harness.WaitUntil(t, p.checkAllFilesDone)
	daemon.Stop()
	assertNoHeldOrFailedFile(t, daemon)
	p.runMillrace(0, "run", "-c", p.configPath)
	harness.RequireNoError(t, p.checkLinesIngested(lineIDs))
}

// waitForNextSecond waits until dateFormatDirective gives another suffix than at previous.
func waitForNextSecond(t *testing.T, previous time.Time) {
	harness.WaitUntil(t, func() error {
		// logrotate reads a coarse clock, which lags by up to a scheduler tick.
		if time.Now().Add(-20*time.Millisecond).Unix() <= previous.Unix() {
			return errors.New("the clock is still in the second of the last rotation")
		}
		return nil
	})
}

// logAppender writes numbered JSON lines. A command is a file in commandDir,
// which the appender removes as its acknowledgement.
type logAppender struct {
	t                *testing.T
	path, commandDir string
	file             *os.File
	paused           bool
	lineCount        atomic.Int64
}

func newLogAppender(t *testing.T, path string) *logAppender {
	a := &logAppender{t: t, path: path, commandDir: t.TempDir()}
	harness.RequireNoError(t, a.openFile())
	t.Cleanup(func() { _ = a.file.Close() })
	return a
}

func (a *logAppender) openFile() (err error) {
	a.file, err = os.OpenFile(a.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	return err
}

// step executes the pending commands, and then appends a line unless paused.
func (a *logAppender) step() error {
	commands, err := os.ReadDir(a.commandDir)
	if err != nil {
		return err
	}
	for _, command := range commands {
		a.paused = command.Name() == commandPause
		if command.Name() == commandReopen {
			err = errors.Join(a.file.Close(), a.openFile())
		}
		if err := errors.Join(err, os.Remove(filepath.Join(a.commandDir, command.Name()))); err != nil {
			return err
		}
	}
	if a.paused {
		return nil
	}
	lineID := a.lineCount.Load()
	if _, err := fmt.Fprintf(a.file, "{\"id\":\"%d\",\"message\":%q}\n", lineID, formatLogMessage(lineID)); err != nil {
		return err
	}
	a.lineCount.Add(1)
	return nil
}

func formatLogMessage(lineID int64) string { return fmt.Sprintf("request %d completed", lineID) }

func (a *logAppender) waitForNewLines(count int64) {
	a.t.Helper()
	expected := a.lineCount.Load() + count
	harness.WaitUntil(a.t, func() error {
		if actual := a.lineCount.Load(); actual < expected {
			return fmt.Errorf("the appender has written %d of %d lines", actual, expected)
		}
		return nil
	})
}

func (a *logAppender) formatLogrotateConfig(rotation rotationCase) string {
	lines := append([]string{fmt.Sprintf("%q {", a.path), fmt.Sprint("rotate ", rotationCount), "compress"}, rotation.directives...)
	for script, command := range map[string]string{"prerotate": rotation.prerotate, "postrotate": rotation.postrotate} {
		if command != "" {
			path := filepath.Join(a.commandDir, command)
			lines = append(lines, script, fmt.Sprintf(": >%q; while [ -e %[1]q ]; do sleep 0.01; done", path), "endscript")
		}
	}
	return strings.Join(lines, "\n") + "\n}\n"
}

// readLogLineIDs returns the IDs of the lines in all files of dir, compressed or not.
func readLogLineIDs(t *testing.T, dir string) (lineIDs []int64, fileCount int) {
	entries, err := os.ReadDir(dir)
	harness.RequireNoError(t, err)
	for _, entry := range entries {
		content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		harness.RequireNoError(t, err)
		if strings.HasSuffix(entry.Name(), ".gz") {
			reader, err := gzip.NewReader(bytes.NewReader(content))
			harness.RequireNoError(t, err)
			content, err = io.ReadAll(reader)
			harness.RequireNoError(t, err)
		}
		for line := range bytes.Lines(content) {
			var record struct {
				ID int64 `json:"id,string"`
			}
			harness.RequireNoError(t, json.Unmarshal(line, &record))
			lineIDs = append(lineIDs, record.ID)
		}
	}
	return lineIDs, len(entries)
}

// checkLinesIngested returns an error if the table lacks one of lineIDs. It fails
// the test on a duplicate or corrupt row.
func (p *testPipeline) checkLinesIngested(lineIDs []int64) error {
	p.t.Helper()
	rows, err := harness.ReadTable(p.table)
	if errors.Is(err, fs.ErrNotExist) {
		return err // A part was removed after the listing.
	}
	harness.RequireNoError(p.t, err)
	ingested := map[int64]bool{}
	for _, row := range rows {
		lineID, err := strconv.ParseInt(row["id"], 10, 64)
		if err != nil || row["message"] != formatLogMessage(lineID) {
			p.t.Fatalf("the table has a row that the appender did not write: %q", row)
		}
		if ingested[lineID] {
			p.t.Fatalf("line %d is in the table twice", lineID)
		}
		ingested[lineID] = true
	}
	for _, lineID := range lineIDs {
		if !ingested[lineID] {
			return fmt.Errorf("line %d is not among the table's %d rows", lineID, len(rows))
		}
	}
	return nil
}
