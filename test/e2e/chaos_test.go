//go:build linux

package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/millrace-io/millrace/internal/clock"
	"github.com/millrace-io/millrace/test/harness"
	"github.com/millrace-io/millrace/test/long"
)

const (
	// After each burst of faults the table must be complete within recoveryTimeout.
	faultsPerBurst  = 25
	recoveryTimeout = 45 * time.Second
	// Some outages are extended by longOutage, which exceeds every lease timeout.
	longOutage = 11 * time.Second
)

// Each kind of fault once, with shortened timeouts. TestRealTime_Chaos adds a
// cluster, whose elections no clock shortens.
func TestChaos_SingleBroker(t *testing.T) {
	long.SkipUnlessEnabled(t)
	t.Parallel()
	c := newChaosRun(t, harness.NewClock(timeoutSpeedup), 1, []*harness.NATS{harness.StartNATS(t, "")})
	c.run(len(c.listFaults()))
}

// chaosRun is two replicas of each role, connected to the broker through proxies.
// One goroutine injects and reverts all faults, which overlap.
type chaosRun struct {
	*testPipeline
	seed       uint64
	random     *rand.Rand
	nodes      []*harness.NATS
	proxy      harness.FaultProxy
	admin      jetstream.JetStream
	daemons    []*daemon
	outputDisk *faultDisk

	outages     []outage
	faultCounts map[string]int
	events      []string
}

type daemon struct {
	role string
	*harness.Process
}

// outage is a fault that has not been reverted yet.
type outage struct {
	targets []any
	end     time.Time
	restore func()
}

func newChaosRun(t *testing.T, clock clock.Clock, seed uint64, nodes []*harness.NATS) *chaosRun {
	c := &chaosRun{seed: seed, random: rand.New(rand.NewPCG(seed, uint64(len(nodes)))), nodes: nodes, faultCounts: map[string]int{}}
	var direct, proxied []string
	for _, node := range nodes {
		direct = append(direct, node.URL())
		proxied = append(proxied, "nats://"+c.proxy.Start(t, node.Address))
	}
	c.admin = harness.ConnectJetStream(t, strings.Join(direct, ","))
	c.testPipeline = newTestPipeline(t, fmt.Sprintf("name: p\nbroker: {url: %q, replicas: %d}\nsettle: 0s\ntask_size: 400KiB", strings.Join(proxied, ","), len(nodes)))
	c.clock = clock
	c.outputDisk = newFaultDisk(t, c.output)
	for _, role := range []string{"lister", "parser", "writer", "lister", "parser", "writer"} {
		c.daemons = append(c.daemons, &daemon{role, c.startProgram(role)})
	}
	return c
}

func (c *chaosRun) run(faultCount int) {
	defer func() {
		if c.t.Failed() {
			c.t.Logf("seed %d; the last events:\n%s", c.seed, strings.Join(c.events[max(len(c.events)-3*faultsPerBurst, 0):], "\n"))
		}
	}()
	defer runPeriodically(50*time.Millisecond, func() error {
		_, err := c.CountValidRows(c.table)
		return err
	}, c.t)()
	c.writeMixedInputs("first")
	c.waitUntilComplete()

	var maxRecoveryTime time.Duration
	var faultQueue []fault
	for injected := 0; injected < faultCount; {
		stopInputWriter := c.startInputWriter(injected)
		for end := min(injected+faultsPerBurst, faultCount); injected < end; injected++ {
			if len(faultQueue) == 0 {
				faultQueue = c.listFaults()
				c.random.Shuffle(len(faultQueue), func(i, j int) { faultQueue[i], faultQueue[j] = faultQueue[j], faultQueue[i] })
			}
			c.superviseFor(c.clock.Scale(c.randomDuration(time.Second)))
			c.injectFault(faultQueue[0], injected)
			faultQueue = faultQueue[1:]
		}
		for len(c.outages) > 0 {
			c.superviseFor(10 * time.Millisecond)
		}
		stopInputWriter()
		c.logEvent("all faults reverted")
		elapsed := harness.WaitUntilWithTimeout(c.t, recoveryTimeout, c.checkComplete)
		maxRecoveryTime = max(maxRecoveryTime, elapsed)
		c.t.Logf("%d faults: recovered in %v", injected, elapsed.Round(time.Millisecond))
	}
	for _, d := range c.daemons {
		d.WaitForLog(logStarted)
		d.Stop()
	}
	harness.RequireNoError(c.t, c.VerifyTable(c.table))
	c.t.Logf("seed %d: %d rows, longest recovery %v; %v", c.seed, c.RowCount(), maxRecoveryTime.Round(time.Millisecond), c.faultCounts)
}

// injectFault first writes an input file, so that the fault hits in-flight work.
func (c *chaosRun) injectFault(f fault, index int) {
	c.writeInput(fmt.Sprintf("in-flight/%d.csv", index), 1+c.random.IntN(6000))
	c.superviseFor(c.randomDuration(30 * time.Millisecond))
	harness.WaitUntil(c.t, func() error {
		if f.tryInject() {
			return nil
		}
		c.superviseFor(time.Millisecond)
		return fmt.Errorf("fault %q could not be injected", f.name)
	})
	c.logEvent(f.name)
	c.faultCounts[f.name]++
}

func (c *chaosRun) logEvent(event string) {
	c.events = append(c.events, time.Now().Format("15:04:05.000 ")+event)
}

func (c *chaosRun) randomDuration(limit time.Duration) time.Duration {
	return time.Duration(c.random.Int64N(int64(limit)))
}

// superviseFor reverts expired outages during period, and checks that no daemon
// exits by itself.
func (c *chaosRun) superviseFor(period time.Duration) {
	for end := time.Now().Add(period); time.Now().Before(end); time.Sleep(min(time.Until(end), 20*time.Millisecond)) {
		c.outages = slices.DeleteFunc(c.outages, func(o outage) bool {
			due := time.Now().After(o.end)
			if due {
				o.restore()
			}
			return due
		})
		for _, d := range c.daemons {
			if c.isHealthy(d) && !d.Running() {
				c.t.Errorf("%s exited with %d", d.Name, d.Wait())
			}
		}
		if c.t.Failed() {
			c.t.FailNow()
		}
	}
}

func (c *chaosRun) isHealthy(targets ...any) bool {
	return !slices.ContainsFunc(c.outages, func(o outage) bool {
		return slices.ContainsFunc(targets, func(target any) bool { return slices.Contains(o.targets, target) })
	})
}

func (c *chaosRun) scheduleRecovery(restore func(), targets ...any) {
	period := c.randomDuration(2 * time.Second)
	if c.random.IntN(8) == 0 {
		period += longOutage
	}
	period = c.clock.Scale(period)
	c.logEvent(fmt.Sprintf("for %v:", period.Round(time.Millisecond)))
	c.outages = append(c.outages, outage{targets, time.Now().Add(period), restore})
}

func (c *chaosRun) startInputWriter(round int) (stop func()) {
	random := rand.New(rand.NewPCG(c.random.Uint64(), 0))
	count := 0
	return runPeriodically(200*time.Millisecond, func() error {
		count++
		maxRows := []int{2, 20, 20, 20, 200, 200, 200, 1000}[random.IntN(8)]
		return c.AddFile(fmt.Sprintf("%d/%d/%d.csv", round, count/20, count), random.IntN(maxRows))
	}, c.t)
}

// runPeriodically calls action on a goroutine until it fails, stop is called or the test ends.
func runPeriodically(interval time.Duration, action func() error, t *testing.T) (stop func()) {
	done := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(interval):
			}
			if err := action(); err != nil {
				t.Error(err)
				return
			}
		}
	})
	stop = sync.OnceFunc(func() {
		close(done)
		running.Wait()
	})
	t.Cleanup(stop)
	return stop
}
