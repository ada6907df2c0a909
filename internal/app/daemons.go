package app

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/millrace-io/millrace/internal/broker"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/lister"
	"github.com/millrace-io/millrace/internal/policy"
	"github.com/millrace-io/millrace/internal/result"
	"github.com/millrace-io/millrace/internal/retry"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/lease"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

var restartBackoff = retry.Policy{InitialInterval: 250 * time.Millisecond, MaxInterval: 5 * time.Second}

// RunLister runs a lister against cfg.Broker until ctx ends.
func RunLister(ctx context.Context, cfg config.Config, options Options) error {
	return runRole(ctx, cfg, options, "lister", func(p *process, c *resolvedConfig, link *broker.Broker) error {
		return p.newLister(c, link, lister.Watch, 1).Run(ctx)
	})
}

// RunParser runs a parser against cfg.Broker until ctx ends.
func RunParser(ctx context.Context, cfg config.Config, options Options) error {
	return runRole(ctx, cfg, options, "parser", func(p *process, c *resolvedConfig, link *broker.Broker) error {
		return p.newParser(c, link).Run(ctx)
	})
}

// RunWriter runs a writer against cfg.Broker until ctx ends. While another
// writer holds the output's lease, it is a standby.
func RunWriter(ctx context.Context, cfg config.Config, options Options) error {
	return runRole(ctx, cfg, options, "writer", func(p *process, c *resolvedConfig, link *broker.Broker) error {
		return p.superviseWriter(ctx, c, (*resolvedConfig).checkAgainst, func(c *resolvedConfig, output *table.Table) error {
			role, err := p.newWriter(ctx, c, link, output)
			if err != nil {
				return err
			}
			return role.Run(ctx)
		})
	})
}

func runRole(ctx context.Context, cfg config.Config, options Options, role string, run func(*process, *resolvedConfig, *broker.Broker) error) error {
	c, err := resolveWithSources(cfg, options)
	if err != nil {
		return err
	}
	if cfg.Broker.URL == "" {
		return config.Errorf("a role on its own needs broker.url in the pipeline file; millrace run --watch needs no broker")
	}
	if cfg.DryRun {
		return config.Errorf("a daemon cannot do a dry run: remove dry_run from the pipeline file")
	}
	p := &process{daemon: true}
	stop, err := p.startMonitor(c, role)
	if err != nil {
		return err
	}
	defer stop()
	link, err := p.openBroker(ctx, c)
	if err == nil {
		defer link.Close()
		c.log.Info("started", "role", role, "pipeline", link.Pipeline, "settings", c.getFingerprint())
		err = run(p, c, link)
	}
	return ignoreCancellation(ctx, err)
}

func ignoreCancellation(ctx context.Context, err error) error {
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return nil
	}
	return err
}

func (p *process) watch(ctx context.Context, c *resolvedConfig) (summary *result.Summary, err error) {
	err = p.superviseWriter(ctx, c, (*resolvedConfig).withStoredDefaults, func(c *resolvedConfig, output *table.Table) (err error) {
		summary, err = p.runRoles(ctx, c, output, lister.Watch, nil)
		return err
	})
	return summary, ignoreCancellation(ctx, err)
}

// superviseWriter acquires the output and calls write. It does so again after
// being fenced, and after any error that may be temporary, such as a full disk.
func (p *process) superviseWriter(ctx context.Context, base *resolvedConfig,
	resolve func(*resolvedConfig, *ledger.State) (*resolvedConfig, error), write func(*resolvedConfig, *table.Table) error,
) error {
	return restartBackoff.Do(ctx, func() error {
		resolver := func(state *ledger.State) (*resolvedConfig, error) { return resolve(base, state) }
		enterStandby := sync.OnceValue(func() error {
			p.standby.Store(true)
			base.log.Info("standing by: another writer has the output")
			state, _, err := ledger.Load(ctx, base.store)
			if err == nil {
				_, err = resolver(state) // Reports conflicting settings now, not during a failover.
			}
			return err
		})
		c, output, err := acquireTable(ctx, base, resolver, table.AcquireOptions{Daemon: true, OnBusy: func(lease.Holder) error { return enterStandby() }})
		p.standby.Store(false)
		if err == nil {
			c.log.Info("writing", "output", c.store.Location(), "epoch", output.State.Epoch)
			err = write(c, output)
			p.writer.Store(nil)
			output.Close()
			if output.State.LastReplaced >= output.State.Epoch {
				base = base.withoutRebuild()
			}
		}
		switch {
		case err == nil || ctx.Err() != nil || isPermanentError(err):
			return retry.Permanent(err)
		case errors.Is(err, ledger.ErrFenced):
			base.log.Warn("another writer has taken the output over")
		default:
			base.log.Error("the writer stopped, and will try again", "err", err)
		}
		return err
	})
}

// withoutRebuild drops the flags of a rebuild that has been committed.
func (c *resolvedConfig) withoutRebuild() *resolvedConfig {
	next := *c
	next.desired.Rebuild, next.desired.Force = false, false
	return &next
}

func isPermanentError(err error) bool {
	_, invalidConfig := errors.AsType[*config.Error](err)
	_, corrupt := errors.AsType[*ledger.CorruptionError](err)
	_, mismatch := errors.AsType[*table.MismatchError](err)
	_, refused := errors.AsType[*policy.RebuildRefusedError](err)
	return invalidConfig || corrupt || mismatch || refused
}
