//go:build linux

package e2e

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/millrace-io/millrace/test/harness"
)

// fault is one kind of failure. tryInject returns false if it cannot be injected
// yet, for example because its target is already down.
type fault struct {
	name      string
	tryInject func() bool
}

func (c *chaosRun) listFaults() []fault {
	all := []fault{
		{"restart broker", func() bool { return c.restartBroker(false) }},
		{"delete broker store", func() bool { return c.restartBroker(true) }},
		{"fill disk", c.fillDisk},
		{"disconnect while sending to broker", c.newDisconnectFault(harness.ToServer)},
		{"disconnect while receiving from broker", c.newDisconnectFault(harness.ToClient)},
		{"suspend leader", func() bool { return c.disruptLeader(false) }},
	}
	if len(c.nodes) > 1 {
		all = append(all, fault{"kill leader", func() bool { return c.disruptLeader(true) }})
	}
	for _, role := range []string{"lister", "parser", "writer"} {
		all = append(all,
			fault{"kill " + role, func() bool { return c.disruptDaemon(role, true) }},
			fault{"suspend " + role, func() bool { return c.disruptDaemon(role, false) }})
	}
	return all
}

func (c *chaosRun) disruptDaemon(role string, kill bool) bool {
	targets := slices.DeleteFunc(slices.Clone(c.daemons), func(d *daemon) bool { return d.role != role || !c.isHealthy(d) })
	if len(targets) == 0 {
		return false
	}
	d := targets[c.random.IntN(len(targets))]
	c.logEvent(d.Name)
	if kill {
		d.Kill()
		c.scheduleRecovery(func() { d.Process = c.startProgram(role) }, d)
	} else {
		d.Suspend()
		c.scheduleRecovery(d.Resume, d)
	}
	return true
}

func (c *chaosRun) restartBroker(deleteStore bool) bool {
	var targets []any
	for _, node := range c.nodes {
		targets = append(targets, node)
	}
	if !c.isHealthy(targets...) {
		return false
	}
	for _, node := range c.nodes {
		node.Kill()
		if deleteStore {
			node.DeleteStore()
		}
	}
	c.scheduleRecovery(func() {
		for _, node := range c.nodes {
			node.Start()
		}
	}, targets...)
	return true
}

func (c *chaosRun) disruptLeader(kill bool) bool {
	node := c.findLeader([]string{"millrace-p-files", "millrace-p-rows"}[c.random.IntN(2)])
	switch {
	case node == nil || !c.isHealthy(node):
		return false
	case kill:
		node.Kill()
		c.scheduleRecovery(node.Start, node)
	default:
		node.Suspend()
		c.scheduleRecovery(node.Resume, node)
	}
	return true
}

// findLeader returns the leader of the stream, or nil during an election.
func (c *chaosRun) findLeader(name string) *harness.NATS {
	if len(c.nodes) == 1 {
		return c.nodes[0]
	}
	ctx, cancel := context.WithTimeout(c.t.Context(), 500*time.Millisecond)
	defer cancel()
	stream, err := c.admin.Stream(ctx, name)
	for i, node := range c.nodes {
		if err == nil && stream.CachedInfo().Cluster != nil && stream.CachedInfo().Cluster.Leader == harness.NodeName(i) {
			return node
		}
	}
	return nil
}

func (c *chaosRun) newDisconnectFault(direction harness.Direction) func() bool {
	arm := sync.OnceFunc(func() { c.proxy.DisconnectNext(direction) })
	return func() bool {
		arm()
		return !c.proxy.HasPendingDisconnect()
	}
}

func (c *chaosRun) fillDisk() bool {
	if !c.isHealthy(c.outputDisk) {
		return false
	}
	writers := func() (running []*harness.Process) {
		for _, d := range c.daemons {
			if d.role == "writer" && d.Running() {
				running = append(running, d.Process)
			}
		}
		return running
	}
	c.outputDisk.fill(c.random.Uint64N(100<<10), writers()...)
	c.scheduleRecovery(func() { c.outputDisk.restore(writers()...) }, c.outputDisk)
	return true
}
