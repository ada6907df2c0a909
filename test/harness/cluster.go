package harness

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	clusterSize       = 3
	maxBootstrapCount = 5
	bootstrapTimeout  = 15 * time.Second
	probeTimeout      = time.Second
	probeInterval     = 100 * time.Millisecond
)

// StartCluster starts a cluster, and waits until it can replicate a stream to every server.
// About 1 in 20 new NATS 2.10 clusters never can, so such a cluster is replaced.
func StartCluster(t testing.TB) []*NATS {
	t.Helper()
	for bootstrapCount := 1; ; bootstrapCount++ {
		nodes := startNodes(t)
		js := ConnectJetStream(t, nodes[0].URL())
		err := probeReplication(t.Context(), js)
		for deadline := time.Now().Add(bootstrapTimeout); err != nil && time.Now().Before(deadline); {
			time.Sleep(probeInterval)
			err = probeReplication(t.Context(), js)
		}
		js.Conn().Close()
		if err == nil {
			return nodes
		}
		if bootstrapCount == maxBootstrapCount {
			t.Fatalf("none of %d clusters replicated a stream within %v; last error: %v", bootstrapCount, bootstrapTimeout, err)
		}
		for _, node := range nodes {
			node.Kill()
		}
	}
}

// NodeName returns the server_name of the cluster node at index.
func NodeName(index int) string { return fmt.Sprint("node", index) }

func startNodes(t testing.TB) []*NATS {
	t.Helper()
	routes := [clusterSize]string{FreeAddress(t), FreeAddress(t), FreeAddress(t)}
	var nodes []*NATS
	for i, route := range routes {
		nodes = append(nodes, StartNATS(t, fmt.Sprintf(
			"server_name: %s\ncluster { name: test, listen: %q, no_advertise: true, routes: [\"nats://%s\", \"nats://%s\"] }",
			NodeName(i), route, routes[(i+1)%clusterSize], routes[(i+2)%clusterSize])))
	}
	return nodes
}

// probeReplication creates and deletes a stream with clusterSize replicas.
func probeReplication(ctx context.Context, js jetstream.JetStream) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if _, err := js.CreateOrUpdateStream(ctx, jetstream.StreamConfig{Name: "probe", Replicas: clusterSize}); err != nil {
		return err
	}
	return js.DeleteStream(ctx, "probe")
}
