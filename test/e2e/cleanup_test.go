//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/millrace-io/millrace/test/harness"
	"github.com/millrace-io/millrace/test/long"
)

const cleanupFilesPerRound = 40

func TestCleanup_WatchSurvivesKills(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"archive", "delete"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			newCleanupRun(t, mode, "").run(long.Select(4, 30), []string{"millrace", "run", "--watch"})
		})
	}
}

func TestCleanup_DaemonsSurviveKills(t *testing.T) {
	long.SkipUnlessEnabled(t)
	t.Parallel()
	for _, mode := range []string{"archive", "delete"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			c := newCleanupRun(t, mode, brokerConfig(harness.StartNATS(t, "").URL()))
			c.clock = harness.NewClock(timeoutSpeedup)
			c.run(12, []string{"lister"}, []string{"writer"}, []string{"parser"})
		})
	}
}

// cleanupRun is a pipeline with source clean-up whose processes are killed in turn.
type cleanupRun struct {
	*testPipeline
	archiveDir string            // empty in delete mode
	contents   map[string]string // by relative path
	random     *rand.Rand
}

func newCleanupRun(t *testing.T, mode, settings string) *cleanupRun {
	c := &cleanupRun{contents: map[string]string{}, random: rand.New(rand.NewPCG(1, uint64(len(t.Name()))))}
	cleanup := "{mode: delete}"
	if mode == "archive" {
		c.archiveDir = t.TempDir()
		cleanup = fmt.Sprintf("{mode: archive, path: %q}", c.archiveDir)
	}
	c.testPipeline = newTestPipeline(t, settings+"settle: 0s\ncleanup: "+cleanup)
	return c
}

func (c *cleanupRun) run(killCount int, commands ...[]string) {
	daemons := make([]*harness.Process, len(commands))
	startDaemon := func(index int) { daemons[index] = c.startProgram(commands[index][0], commands[index][1:]...) }
	for index := range commands {
		startDaemon(index)
	}
	for round := range killCount {
		paths := c.writeInputs(round)
		// Even rounds kill once clean-up has begun, and odd rounds after a random delay.
		if round%2 == 0 {
			c.waitForFirstRemoval(paths)
		} else {
			time.Sleep(time.Duration(c.random.Int64N(int64(100 * time.Millisecond))))
		}
		index := round % len(daemons)
		if !daemons[index].Running() {
			c.t.Fatalf("%s exited with %d before it was killed", daemons[index].Name, daemons[index].Wait())
		}
		daemons[index].Kill()
		assertNoHeldOrFailedFile(c.t, daemons[index])
		_, err := c.CountValidRows(c.table)
		harness.RequireNoError(c.t, err)
		startDaemon(index)
	}
	c.waitUntilComplete()
	harness.WaitUntil(c.t, func() error {
		if paths := listRegularFiles(c.t, c.Dir); len(paths) > 0 {
			return fmt.Errorf("the source still has %d files, such as %s", len(paths), paths[0])
		}
		return nil
	})
	for index, daemon := range daemons {
		// A process that has only just been restarted does not handle SIGTERM yet.
		if commands[index][0] == "millrace" {
			daemon.WaitForLog(logWriting)
		} else {
			daemon.WaitForLog(logStarted)
		}
		daemon.Stop()
		assertNoHeldOrFailedFile(c.t, daemon)
	}
	harness.RequireNoError(c.t, c.checkComplete())
	harness.RequireNoError(c.t, c.checkAllFilesDone())
	if done := c.getStatus().Files.Done; done != len(c.contents) {
		c.t.Errorf("the ledger has %d done files, expected %d", done, len(c.contents))
	}
	if c.archiveDir != "" {
		c.verifyArchive()
	}
}

// writeInputs returns the relative paths of the new files. Base names repeat across directories.
func (c *cleanupRun) writeInputs(round int) (paths []string) {
	for index := range cleanupFilesPerRound {
		path := fmt.Sprintf("%d/%d/%d.csv", round, index%4, index/4)
		c.contents[path] = c.GenerateCSV(path, c.random.IntN(50))
		harness.WriteFile(c.t, filepath.Join(c.Dir, path), c.contents[path])
		paths = append(paths, path)
	}
	return paths
}

// waitForFirstRemoval polls faster than WaitUntil, whose backoff would miss a clean-up in progress.
func (c *cleanupRun) waitForFirstRemoval(paths []string) {
	for deadline := time.Now().Add(harness.DefaultTimeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		for _, path := range paths {
			if _, err := os.Stat(filepath.Join(c.Dir, path)); errors.Is(err, fs.ErrNotExist) {
				return
			}
		}
	}
	c.t.Fatalf("none of %d files was cleaned up within %v", len(paths), harness.DefaultTimeout)
}

func (c *cleanupRun) verifyArchive() {
	if paths := listRegularFiles(c.t, c.archiveDir); len(paths) != len(c.contents) {
		c.t.Errorf("the archive has %d files, expected %d: %q", len(paths), len(c.contents), paths)
	}
	for path, expected := range c.contents {
		if actual, err := os.ReadFile(filepath.Join(c.archiveDir, path)); err != nil || string(actual) != expected {
			c.t.Errorf("the archived %s differs from the source file (error: %v)", path, err)
		}
	}
}

// listRegularFiles returns the relative paths of all files below dir, including hidden ones.
func listRegularFiles(t *testing.T, dir string) (paths []string) {
	harness.RequireNoError(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}
