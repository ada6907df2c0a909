//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/millrace-io/millrace/test/harness"
	"github.com/millrace-io/millrace/test/long"
)

const growingFileName = "growing.csv"

// growingFile writes a generated CSV file in increments that may end inside a record.
type growingFile struct {
	*testPipeline
	file    *os.File
	content string
	size    int
}

func newGrowingFile(p *testPipeline, rowCount int) *growingFile {
	file, err := os.Create(filepath.Join(p.Dir, growingFileName))
	harness.RequireNoError(p.t, err)
	p.t.Cleanup(func() { _ = file.Close() })
	return &growingFile{testPipeline: p, file: file, content: p.GenerateCSV(growingFileName, rowCount)}
}

// getRowOffset returns the byte offset at which the row at rowIndex starts.
func (g *growingFile) getRowOffset(rowIndex int) int {
	return strings.Index(g.content, fmt.Sprintf("\n%s,%d,", growingFileName, rowIndex)) + 1
}

func (g *growingFile) extendTo(size int) error {
	_, err := g.file.WriteString(g.content[g.size:size])
	g.size = size
	return err
}

// countRows fails the test on a partial or duplicate row.
func (g *growingFile) countRows() int {
	g.t.Helper()
	rowCount, err := g.CountValidRows(g.table)
	harness.RequireNoError(g.t, err)
	return rowCount
}

func (g *growingFile) waitForMinimumRowCount(expected int) (actual int) {
	g.t.Helper()
	harness.WaitUntil(g.t, func() error {
		if actual = g.countRows(); actual < expected {
			return fmt.Errorf("the table has %d of %d rows", actual, expected)
		}
		return nil
	})
	return actual
}

func (g *growingFile) requirePending() {
	g.t.Helper()
	status := g.getStatus()
	if status.Files.Pending != 1 || status.Files.Done != 0 || len(status.Pending) != 1 || filepath.Base(status.Pending[0].Path) != growingFileName {
		g.t.Fatalf("file counts are %+v and pending files %+v, expected only %s as pending", status.Files, status.Pending, growingFileName)
	}
}

// getReadByteCount returns the bytes that all read system calls of process have returned.
func getReadByteCount(t *testing.T, process *harness.Process) int {
	t.Helper()
	counters, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", process.PID()))
	harness.RequireNoError(t, err)
	byteCount, err := strconv.Atoi(findSubmatches(t, `rchar: (\d+)`, string(counters))[0])
	harness.RequireNoError(t, err)
	return byteCount
}

// The file cannot settle, so only max_delay causes commits, at offsets that the test chooses.
func TestGrowingFile_CommitsCompleteRecordsFromNewBytes(t *testing.T) {
	t.Parallel()
	const (
		// Every 17th generated row, including this one, has a quoted field with a line break.
		multilineRowPeriod = 17
		firstMultilineRow  = 2000*multilineRowPeriod + 3
	)
	p := newTestPipeline(t, "settle: 1h\nmax_delay: 100ms")
	daemon := p.startWatch()
	g := newGrowingFile(p, firstMultilineRow+10*multilineRowPeriod)
	prefixSize := g.getRowOffset(firstMultilineRow)
	harness.RequireNoError(t, g.extendTo(g.getRowOffset(firstMultilineRow-1000)))
	// A file counts as growing only if it changes after the daemon has first listed it.
	harness.WaitUntil(t, func() error {
		harness.RequireNoError(t, g.extendTo(g.size+1))
		if g.countRows() == 0 {
			return harness.ErrIncomplete
		}
		return nil
	})
	harness.RequireNoError(t, g.extendTo(prefixSize))
	g.waitForMinimumRowCount(firstMultilineRow)

	initialByteCount := getReadByteCount(t, daemon)
	// Each increment ends after this text in a row whose last field is "...\nx,""é"",y".
	for index, suffix := range []string{"growing", ",g", `,"`, "\n", "\nx,\"", "\xc3", `,y"`} {
		rowIndex := firstMultilineRow + (index+1)*multilineRowPeriod
		offset := g.getRowOffset(rowIndex)
		harness.RequireNoError(t, g.extendTo(offset+strings.Index(g.content[offset:], suffix)+len(suffix)))
		if actual := g.waitForMinimumRowCount(rowIndex); actual != rowIndex {
			t.Fatalf("the table has %d rows when the file ends in %q, expected %d", actual, suffix, rowIndex)
		}
		g.requirePending()
	}
	if byteCount := getReadByteCount(t, daemon) - initialByteCount; byteCount > prefixSize/2 {
		t.Errorf("the daemon read %d bytes for %d new bytes after a prefix of %d", byteCount, g.size-prefixSize, prefixSize)
	}
	daemon.Stop()
	assertNoHeldOrFailedFile(t, daemon)

	harness.RequireNoError(t, g.extendTo(len(g.content)))
	p.runMillrace(0, "run", "-c", p.configPath, "--settle", "0s")
	harness.RequireNoError(t, p.checkComplete())
	harness.RequireNoError(t, p.checkAllFilesDone())
}

func TestGrowingFile_IsPendingUntilItSettles(t *testing.T) {
	t.Parallel()
	// settle exceeds any stall of the appender on a loaded machine.
	p := newTestPipeline(t, "settle: 3s\nmax_delay: 100ms")
	daemon := p.startWatch()
	g := newGrowingFile(p, 10_000)
	stopAppender := runPeriodically(10*time.Millisecond, func() error { return g.extendTo(min(g.size+61, len(g.content))) }, t)
	rowCount := 0
	for range long.Select(3, 30) {
		rowCount = g.waitForMinimumRowCount(rowCount + 1)
		g.requirePending()
	}
	stopAppender()
	harness.RequireNoError(t, g.extendTo(len(g.content)))
	p.waitUntilComplete()
	harness.WaitUntil(t, p.checkAllFilesDone)
	daemon.Stop()
	assertNoHeldOrFailedFile(t, daemon)
	harness.RequireNoError(t, p.checkComplete())
}
