//go:build unix

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-io/millrace/internal/clock"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
	"github.com/millrace-io/millrace/test/harness"
	"github.com/millrace-io/millrace/test/long"
)

// failoverTimeout is the documented limit for a standby writer to take over.
const failoverTimeout = 15 * time.Second

func TestDaemons_StartInAnyOrder(t *testing.T) {
	t.Parallel()
	for i, order := range []string{
		"lister parser writer parser broker",
		"broker writer parser parser lister",
		"parser broker lister lister parser writer",
		"writer lister broker parser parser",
	} {
		t.Run(order, func(t *testing.T) {
			if i > 0 {
				long.SkipUnlessEnabled(t)
			}
			t.Parallel()
			broker := harness.NewNATS(t, "")
			p := newTestPipeline(t, brokerConfig(broker.URL())+notifyOnlyConfig+"task_size: 200KiB")
			p.writeMixedInputs("before")
			var daemons []*harness.Process
			for role := range strings.FieldsSeq(order) {
				if role == "broker" {
					broker.Start()
					continue
				}
				daemon := p.startProgram(role)
				daemons = append(daemons, daemon)
				if broker.Process == nil {
					daemon.WaitForLog("waiting for the broker")
				} else {
					daemon.WaitForLog(logStarted)
				}
			}
			p.waitUntilComplete()
			p.writeMixedInputs("after")
			p.waitUntilComplete()
			stopAll(daemons...)
			harness.RequireNoError(t, p.checkComplete())
		})
	}
}

func TestDaemons_StopWithoutBroker(t *testing.T) {
	t.Parallel()
	for _, daemon := range newTestPipeline(t, brokerConfig("nats://"+harness.FreeAddress(t))).startRoles() {
		daemon.WaitForLog("waiting for the broker")
		daemon.Stop()
	}
}

func TestDaemons_StopDuringIngestion(t *testing.T) {
	long.SkipUnlessEnabled(t)
	t.Parallel()
	p := newTestPipeline(t, brokerConfig(harness.StartNATS(t, "").URL())+notifyOnlyConfig+"task_size: 100KiB")
	for round := range 3 {
		daemons := p.startRoles()
		p.writeInput(fmt.Sprint(round, ".csv"), 1)
		p.waitUntilComplete()
		p.writeMixedInputs(fmt.Sprint(round))
		stopAll(slices.Concat(daemons[round:], daemons[:round])...)
	}
	p.startRoles()
	p.waitUntilComplete()
}

// useHTTPSource makes server the pipeline's source.
func (p *testPipeline) useHTTPSource(server *storagetest.Server, settings string) {
	harness.WriteFile(p.t, p.configPath, fmt.Sprintf("sources: [%q]\noutput: {path: %q}\n%s\n", server.URL+"/", p.output, settings))
}

func TestParser_JoinsAndLeavesMidFile(t *testing.T) {
	long.SkipUnlessEnabled(t)
	t.Parallel()
	p := newTestPipeline(t, "")
	p.clock = harness.NewClock(timeoutSpeedup)
	server := storagetest.StartHTTP(t, p.Dir, storagetest.HTTPOptions{})
	p.useHTTPSource(server, brokerConfig(harness.StartNATS(t, "").URL())+notifyOnlyConfig+"task_size: 128KiB\nworkers: 1")
	p.writeInput("large.csv", 40_000)
	server.Inject(storagetest.Faults{BytesPerSecond: 200 << 10})
	waitForProgress := func() {
		sent := server.SentBytes()
		harness.WaitUntil(t, func() error {
			if server.SentBytes() < sent+300<<10 {
				return fmt.Errorf("only %d bytes have been read", server.SentBytes())
			}
			return nil
		})
	}
	first := p.startRoles()[1]
	waitForProgress()
	second := p.startProgram("parser")
	second.WaitForLog(logStarted)
	first.Stop()
	waitForProgress()
	second.Kill()
	p.requireStableRowCount(0, time.Second)
	server.Inject(storagetest.Faults{})
	p.startProgram("parser")
	p.startProgram("parser")
	p.waitUntilComplete()
}

func TestLister_ReplicaContinuesAfterKill(t *testing.T) {
	t.Parallel()
	p := newTestPipeline(t, brokerConfig(harness.StartNATS(t, "").URL())+notifyOnlyConfig)
	first := p.startRoles()[0]
	p.startProgram("lister").WaitForLog(logStarted)
	p.writeMixedInputs("both")
	p.waitUntilComplete()
	first.Kill()
	p.writeMixedInputs("second")
	p.waitUntilComplete()
}

// startTwoWriters returns when the first has committed and the second is on standby.
func startTwoWriters(t *testing.T, clock clock.Clock) (p *testPipeline, active, standby *harness.Process) {
	p = newTestPipeline(t, brokerConfig(harness.StartNATS(t, "").URL())+notifyOnlyConfig)
	p.clock = clock
	active = p.startRoles()[2]
	p.writeMixedInputs("first")
	p.waitUntilComplete()
	standby = p.startProgram("writer")
	standby.WaitForLog(logStandingBy)
	return p, active, standby
}

func (p *testPipeline) waitForFailover(standby *harness.Process) {
	p.writeInput("late.csv", 5)
	elapsed := harness.WaitUntilWithTimeout(p.t, failoverTimeout, func() error {
		if !strings.Contains(standby.Log(), logWriting) {
			return errors.New("the standby is not writing")
		}
		return nil
	})
	p.t.Logf("failover after %v, table complete after %v", elapsed, elapsed+p.waitUntilComplete())
}

func TestFailover_KilledWriter(t *testing.T) {
	t.Parallel()
	p, active, standby := startTwoWriters(t, clock.Clock{})
	p.writeMixedInputs("in-flight")
	active.Kill()
	p.waitForFailover(standby)
}

func TestFailover_SuspendedWriter(t *testing.T) {
	t.Parallel()
	checkSuspendedWriterFailover(t, harness.NewClock(timeoutSpeedup))
}

func checkSuspendedWriterFailover(t *testing.T, clock clock.Clock) {
	p, suspended, standby := startTwoWriters(t, clock)
	p.writeMixedInputs("in-flight")
	suspended.Suspend()
	p.waitForFailover(standby)

	suspended.Resume()
	p.writeMixedInputs("resumed")
	suspended.WaitForLog(logStandingBy)
	p.waitUntilComplete()
	if epochs := strings.Count(suspended.Log()+standby.Log(), logWriting); epochs != 2 {
		t.Errorf("the output was acquired %d times, expected 2", epochs)
	}
	standby.Stop()
	p.writeMixedInputs("back")
	p.waitUntilComplete()
}

func TestDaemons_RejectMismatchedSettings(t *testing.T) {
	t.Parallel()
	settings := brokerConfig(harness.StartNATS(t, "").URL()) + notifyOnlyConfig
	p := newTestPipeline(t, settings)
	other := p.writeConfig("other.yaml", settings+"columns: [file, row]")
	writer := p.startProgram("writer")
	p.writeMixedInputs("a")
	for _, role := range []string{"lister", "parser"} {
		harness.Start(t, role, "-c", other).WaitForLog("refused by the writer")
	}
	writer.WaitForLog("refused a parser")
	p.startProgram("lister")
	p.requireStableRowCount(0, time.Second)
	p.startProgram("parser")
	p.waitUntilComplete()

	standby := harness.Start(t, "writer", "-c", other)
	standby.RequireExitCode(2)
	assertContains(t, standby.Log(), "columns")
}

func TestDaemons_PublishNothingWithoutWriter(t *testing.T) {
	t.Parallel()
	broker := harness.StartNATS(t, "")
	p := newTestPipeline(t, brokerConfig(broker.URL())+notifyOnlyConfig)
	js := harness.ConnectJetStream(t, broker.URL())
	writer := p.startRoles()[2]
	p.writeMixedInputs("first")
	p.waitUntilComplete()
	writer.Stop()
	countPublished := func() (last uint64) {
		for _, name := range []string{"millrace-p-files", "millrace-p-rows"} {
			stream, err := js.Stream(harness.NewContext(t), name)
			harness.RequireNoError(t, err)
			last += stream.CachedInfo().State.LastSeq
		}
		return last
	}
	rows := p.RowCount()
	before := countPublished()
	p.writeMixedInputs("no-writer")
	p.requireStableRowCount(rows, 3*time.Second)
	if after := countPublished(); after != before {
		t.Errorf("%d messages were published without a writer", after-before)
	}
	p.startProgram("writer")
	p.waitUntilComplete()
}

func TestParser_PoisonFileFails(t *testing.T) {
	t.Parallel()
	// No lease expires here, and the test waits for six task timeouts in sequence.
	checkPoisonFileFails(t, harness.NewClock(6))
}

func checkPoisonFileFails(t *testing.T, clock clock.Clock) {
	p := newTestPipeline(t, "")
	p.clock = clock
	poisonRequested := make(chan struct{}, 1)
	files := storagetest.NewHTTPHandler(p.Dir, storagetest.HTTPOptions{})
	server := storagetest.StartServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet || r.URL.Path != "/poison.csv" {
			files.ServeHTTP(w, r)
			return
		}
		select {
		case poisonRequested <- struct{}{}:
		case <-r.Context().Done():
		}
		<-r.Context().Done() // The parser is killed, at the latest when the test ends.
	}))
	p.useHTTPSource(server, brokerConfig(harness.StartNATS(t, "").URL())+fmt.Sprint("settle: 0s\ninterval: ", clock.Scale(2*time.Second)))
	harness.WriteFile(t, filepath.Join(p.Dir, "poison.csv"), "file,row,group,text\npoison,0,g0,x\n")
	p.writeInput("valid.csv", 10)
	daemons := p.startRoles()
	killCount := 0
	harness.WaitUntilWithTimeout(t, 2*harness.DefaultTimeout, func() error {
		select {
		case <-poisonRequested:
			daemons[1].Kill()
			daemons[1] = p.startProgram("parser")
			killCount++
			p.writeInput(fmt.Sprint("later-", killCount, ".csv"), 10)
		default:
		}
		if !strings.Contains(daemons[2].Log(), "file failed") {
			return fmt.Errorf("the file has not failed after %d parser kills", killCount)
		}
		return nil
	})
	t.Log("the file failed after", killCount, "parser kills")
	p.waitUntilComplete()
	assertContains(t, daemons[2].Log(), "parsers died")
}

func TestDaemons_ApplyChangedSettings(t *testing.T) {
	t.Parallel()
	settings := brokerConfig(harness.StartNATS(t, "").URL()) + notifyOnlyConfig
	p := newTestPipeline(t, settings)
	p.writeInput("a.csv", 10)
	p.runMillrace(0, "run", "-c", p.configPath)
	for _, step := range []struct{ where, flag, log string }{{"row >= 0", "--from-now", "changed settings"}, {"row >= -1", "--rebuild", "kind=snapshot"}} {
		path := p.writeConfig("changed.yaml", settings+"types: [{name: file, rename: source}]\nwhere: "+step.where)
		harness.Start(t, "writer", "-c", path).RequireExitCode(2)
		var roles []*harness.Process
		for _, role := range []string{"writer", "lister", "parser"} {
			roles = append(roles, harness.Start(t, role, "-c", path, step.flag))
		}
		roles[0].WaitForLog(step.log)
		stopAll(roles...)
	}
}
