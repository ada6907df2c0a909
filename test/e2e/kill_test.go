//go:build unix

package e2e

import (
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/millrace-io/millrace/internal/format/registry"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
	"github.com/millrace-io/millrace/test/harness"
	"github.com/millrace-io/millrace/test/long"
)

var minKillCount = flag.Int("chaos.kills", long.Select(3, 10), "number of runs that each TestKilledRuns scenario kills after one has completed")

// killScenario is a command that is killed repeatedly, with new input files each time.
type killScenario struct {
	args, env []string
	put       func(name string, data []byte)
	table     func() fs.FS
}

func (s killScenario) run(t *testing.T) {
	input := harness.NewInput("")
	random := rand.New(rand.NewPCG(1, uint64(len(t.Name()))))
	cacheDir := t.TempDir()
	startRun := func(round int) *harness.Process {
		for i, maxRows := range []int{2, 30, 300, 2500} {
			name := fmt.Sprintf("%d/%d.csv", round%3, 4*round+i)
			s.put(name, []byte(input.GenerateCSV(name, random.IntN(maxRows))))
		}
		command := harness.Command("millrace", append([]string{"run", "--task-size", "100KiB"}, s.args...)...)
		command.Env = append(append(command.Env, s.env...), "HOME="+cacheDir, "XDG_CACHE_HOME="+cacheDir)
		return harness.StartCommand(t, command)
	}
	// window tracks the duration of a run, so that kills also hit its final steps.
	window := 30 * time.Millisecond
	round := 0
	deadline := time.Now().Add(2 * harness.DefaultTimeout)
	for killed, completed := 0, 0; killed < *minKillCount || completed == 0; round++ {
		if time.Now().After(deadline) {
			t.Fatalf("timed out with %d of %d runs killed and %d completed", killed, *minKillCount, completed)
		}
		run := startRun(round)
		select {
		case <-run.Done():
		case <-time.After(window/3 + time.Duration(random.Int64N(int64(window)))):
			run.Kill()
		}
		if run.Wait() == -1 {
			killed += min(completed, 1)
			window = window * 5 / 4
			_, err := input.CountValidRows(s.table())
			harness.RequireNoError(t, err)
		} else {
			completed++
			window = window * 2 / 3
			run.RequireExitCode(0)
			harness.RequireNoError(t, input.VerifyTable(s.table()))
		}
	}
	startRun(round).RequireExitCode(0)
	harness.RequireNoError(t, input.VerifyTable(s.table()))
}

// newLocalScenario reads a source that put fills, and writes a local directory.
func newLocalScenario(t *testing.T, source string, put func(string, []byte), args ...string) killScenario {
	output := filepath.Join(t.TempDir(), "out")
	return killScenario{args: append([]string{source, "-o", output}, args...), put: put, table: func() fs.FS { return os.DirFS(output) }}
}

func newFileWriter(t *testing.T, dir string) func(string, []byte) {
	return func(name string, data []byte) { storagetest.WriteFile(t, dir, name, data) }
}

func TestKilledRuns_EachFormat(t *testing.T) {
	t.Parallel()
	for _, output := range registry.Outputs() {
		t.Run(output.Name, func(t *testing.T) {
			if output.Name != "parquet" {
				long.SkipUnlessEnabled(t)
			}
			dir := t.TempDir()
			newLocalScenario(t, dir, newFileWriter(t, dir), "--format", output.Name).run(t)
		})
	}
}

func TestKilledRuns_Partitioned(t *testing.T) {
	long.SkipUnlessEnabled(t)
	t.Parallel()
	dir := t.TempDir()
	newLocalScenario(t, dir, newFileWriter(t, dir), "--partition-by", "group").run(t)
}

func TestKilledRuns_HTTPSource(t *testing.T) {
	long.SkipUnlessEnabled(t)
	t.Parallel()
	dir := t.TempDir()
	newLocalScenario(t, storagetest.StartHTTP(t, dir, storagetest.HTTPOptions{}).URL+"/", newFileWriter(t, dir)).run(t)
}

// newS3Scenario reads the prefix in/ of a bucket, and writes its prefix out/.
func newS3Scenario(endpoint string, put func(string, []byte), objects func() map[string][]byte) killScenario {
	return killScenario{
		args: []string{"s3://" + storagetest.Bucket + "/in/", "-o", "s3://" + storagetest.Bucket + "/out"},
		env:  storagetest.S3Env(endpoint),
		put:  func(name string, data []byte) { put("in/"+name, data) },
		table: func() fs.FS {
			table := fstest.MapFS{}
			for key, data := range objects() {
				if name, inside := strings.CutPrefix(key, "out/"); inside {
					table[name] = &fstest.MapFile{Data: data}
				}
			}
			return table
		},
	}
}

func TestKilledRuns_S3(t *testing.T) {
	long.SkipUnlessEnabled(t)
	t.Parallel()
	server := storagetest.StartS3(t, storagetest.S3Options{})
	newS3Scenario(server.URL, server.Put, server.Objects).run(t)
	if incomplete := server.Uploads(); len(incomplete) > 0 {
		t.Errorf("incomplete uploads remain: %q", incomplete)
	}
}
