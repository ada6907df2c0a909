//go:build linux && long

package e2e

import (
	"flag"
	"testing"

	"github.com/millrace-io/millrace/internal/clock"
	"github.com/millrace-io/millrace/test/harness"
)

// A long run: go test -tags long ./test/e2e -run RealTime_Chaos -v -timeout 0 -chaos.seed 2 -chaos.faults 500
var (
	chaosSeed   = flag.Uint64("chaos.seed", 1, "seed for the files, the faults and their timing")
	chaosFaults = flag.Int("chaos.faults", 13, "number of faults on a single server, and again on a cluster; 13 covers every kind")
)

func TestRealTime_Chaos(t *testing.T) {
	t.Parallel()
	t.Run("single", func(t *testing.T) {
		t.Parallel()
		newChaosRun(t, clock.Clock{}, *chaosSeed, []*harness.NATS{harness.StartNATS(t, "")}).run(*chaosFaults)
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		newChaosRun(t, clock.Clock{}, *chaosSeed, harness.StartCluster(t)).run(*chaosFaults)
	})
}

func TestRealTime_FailoverFromSuspendedWriter(t *testing.T) {
	t.Parallel()
	checkSuspendedWriterFailover(t, clock.Clock{})
}

func TestRealTime_PoisonFileFails(t *testing.T) {
	t.Parallel()
	checkPoisonFileFails(t, clock.Clock{})
}
