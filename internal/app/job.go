package app

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/millrace-io/millrace/internal/commandqueue"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/lister"
	"github.com/millrace-io/millrace/internal/policy"
	"github.com/millrace-io/millrace/internal/result"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/lease"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

var errDaemonActive = errors.New("a daemon is writing the output")

// job is a command that changes the table and then ends.
type job struct {
	base    *resolvedConfig
	resolve configResolver
	// newCommand builds the command from the newest state.
	newCommand        func(*resolvedConfig, *ledger.State) (*commandqueue.Command, error)
	allowMissingParts bool
}

func (j *job) prepare(state *ledger.State) (*resolvedConfig, *commandqueue.Command, error) {
	c, err := j.resolve(state)
	if err != nil {
		return nil, nil, err
	}
	command, err := j.newCommand(c, state)
	return c, command, err
}

// run passes the job to the daemon that holds the output's lease or, if there is
// none, runs the roles in p.
func (j *job) run(ctx context.Context, p *process) (*result.Summary, error) {
	var command *commandqueue.Command
	resolve := func(state *ledger.State) (c *resolvedConfig, err error) {
		c, command, err = j.prepare(state)
		return c, err
	}
	logWaiting := sync.OnceFunc(func() { j.base.log.Warn("waiting for another run on this output to end") })
	options := table.AcquireOptions{AllowMissingParts: j.allowMissingParts, OnBusy: func(holder lease.Holder) error {
		if holder.Daemon {
			return errDaemonActive
		}
		logWaiting()
		return nil
	}}
	for {
		c, output, err := acquireTable(ctx, j.base, resolve, options)
		if errors.Is(err, errDaemonActive) {
			if summary, err := j.sendToDaemon(ctx); !errors.Is(err, commandqueue.ErrNoWriter) {
				return summary, err
			}
			continue
		}
		if err != nil {
			return nil, err
		}
		defer output.Close()
		switch required := c.desired.Settings.Content.Transform; {
		case command.Kind == commandqueue.List:
			return p.runRoles(ctx, c, output, lister.Once, nil)
		case command.Kind == commandqueue.Delete:
			return deleteRows(ctx, output, command.Delete)
		case command.Kind == commandqueue.Reingest && required != c.options.Transform.Version:
			return nil, policy.NewTransformRequiredError(required)
		}
		if !mayHaveMoved(ctx, c, output.State, command) {
			return p.runRoles(ctx, c, output, lister.OnDemand, command)
		}
		located, err := (&process{locateOnly: true}).runRoles(ctx, c, output, lister.Once, nil)
		if _, refused := errors.AsType[*config.Error](err); refused || located == nil || ctx.Err() != nil {
			return nil, err
		}
		// The command reports each file of a source that could not be listed.
		if c, err = resolve(output.State); err != nil {
			return nil, err
		}
		summary, err := p.runRoles(ctx, c, output, lister.OnDemand, command)
		if summary != nil {
			summary.Files.Moved += located.Files.Moved
		}
		return summary, err
	}
}

func (j *job) sendToDaemon(ctx context.Context) (*result.Summary, error) {
	base := j.base
	if base.desired.Rebuild {
		return nil, config.Errorf("a daemon is writing this output: to rebuild, raise version in its pipeline file and restart it")
	}
	state, _, err := ledger.Load(ctx, base.store)
	if err != nil {
		return nil, err
	}
	c, command, err := j.prepare(state)
	if err != nil {
		return nil, err
	}
	if active := cmp.Or(state.Settings.OnChange, config.Hold); cmp.Or(base.cfg.OnChange, active) != active {
		return nil, config.Errorf("a daemon is writing this output with on_change %s: restart it with %s, or decide for single files with millrace retry --on-change",
			active, base.cfg.OnChange)
	}
	if command.Kind != commandqueue.Compact && len(base.cfg.Sources) > 0 {
		command.Content = &c.desired.Settings.Content
	}
	base.log.Info("passing the work to the daemon that writes this output")
	reply, err := commandqueue.Send(ctx, base.store, base.options.Clock, command)
	if reply == nil {
		return nil, err
	}
	return reply.Summary, err
}

// acquireTable returns the output, and the configuration that resolve made for its state.
func acquireTable(ctx context.Context, base *resolvedConfig, resolve configResolver, options table.AcquireOptions) (c *resolvedConfig, output *table.Table, err error) {
	options.Clock = base.options.Clock
	options.Retention = time.Duration(base.cfg.Output.Retention)
	options.Accept = func(state *ledger.State) (settings ledger.Settings, err error) {
		if c, err = resolve(state); err != nil {
			return settings, err
		}
		return c.desired.Settings, nil
	}
	output, err = table.Acquire(ctx, base.store, options)
	return c, output, err
}

// setDuration is deferred by each command.
func setDuration(summary **result.Summary, start time.Time) {
	if *summary != nil {
		(*summary).Seconds = time.Since(start).Seconds()
	}
}
