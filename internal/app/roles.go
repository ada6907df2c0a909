package app

import (
	"cmp"
	"context"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/millrace-io/millrace/internal/broker"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format/registry"
	"github.com/millrace-io/millrace/internal/lister"
	"github.com/millrace-io/millrace/internal/parser"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/writer"
)

const (
	defaultDebouncePeriod = time.Second
	defaultMaxDelay       = time.Minute
	defaultInterval       = 30 * time.Second
	// A stopping daemon gives its parser and its writer drainTimeout each, which
	// together fit in the 10 s that container engines allow.
	drainTimeout = 4 * time.Second
	// An embedded broker has one pipeline, whose history is stored in the output.
	embeddedPipelineName = "embedded"
)

// process creates this process's roles, and tracks them for the monitor.
type process struct {
	// daemon is true if the roles run until they are stopped.
	daemon bool
	// locateOnly is true if they only follow moved files.
	locateOnly bool

	broker atomic.Pointer[broker.Broker]
	lister atomic.Pointer[lister.Lister]
	parser atomic.Pointer[parser.Parser]
	writer atomic.Pointer[writer.Writer]
	// standby is true while another process's writer holds the lease.
	standby atomic.Bool
}

// openBroker embeds a server, unless c names one.
func (p *process) openBroker(ctx context.Context, c *resolvedConfig) (link *broker.Broker, err error) {
	options := broker.Options{Pipeline: embeddedPipelineName, Settings: c.cfg.Broker, Clock: c.options.Clock, Log: c.log}
	if c.cfg.Broker.URL == "" {
		options.Settings.Replicas = 0
		link, err = broker.Embed(ctx, options, filepath.Join(c.store.LocalStateDir(), "broker"))
	} else {
		options.Pipeline = cmp.Or(c.cfg.Name, config.Fingerprint(c.store.Location()))
		if link, err = broker.Connect(ctx, options, p.daemon); err == nil {
			if err = link.CreateStreams(ctx, p.daemon); err != nil {
				link.Close()
			}
		}
	}
	if err != nil {
		return nil, err
	}
	p.broker.Store(link)
	return link, nil
}

func (p *process) getDrainTimeout() time.Duration {
	if p.daemon {
		return drainTimeout
	}
	return 0
}

func (p *process) getDebouncePeriod(c *resolvedConfig) time.Duration {
	switch {
	case c.cfg.Settle != nil:
		return time.Duration(*c.cfg.Settle)
	case p.daemon:
		return defaultDebouncePeriod
	}
	return 0
}

func (p *process) newLister(c *resolvedConfig, link *broker.Broker, mode lister.Mode, workers int) *lister.Lister {
	options := lister.Options{
		Broker: link, Log: c.log, Fingerprint: c.getFingerprint(), Mode: mode, Sources: c.sources, Inputs: registry.Inputs(),
		Interval: c.cfg.Interval.Or(defaultInterval), TaskSize: int64(c.cfg.TaskSize), Workers: workers,
	}
	options.DebouncePeriod, options.MaxDelay = p.getDebouncePeriod(c), c.cfg.MaxDelay.Or(defaultMaxDelay)
	if c.desired.Settings.Content.InferTypes {
		options.Infer = c.transform
	}
	role := lister.New(options)
	p.lister.Store(role)
	return role
}

func (p *process) newParser(c *resolvedConfig, link *broker.Broker) *parser.Parser {
	settings := &c.desired.Settings
	role := parser.New(parser.Options{
		Broker: link, Log: c.log, Fingerprint: c.getFingerprint(), Workers: c.getWorkerCount(), DrainTimeout: p.getDrainTimeout(),
		Sources: c.sources, Inputs: registry.Inputs(), Transform: c.transform,
		Output: c.format.Output, Compression: c.format.Compression, Partitions: c.format.Partitions,
		NewStep: c.options.Transform.NewStep, StepFields: c.options.Transform.Fields,
		IgnoreNewColumns: settings.OnNewColumn == config.Ignore,
	})
	p.parser.Store(role)
	return role
}

// newWriter's result must be run, because the monitor's calls wait for its event loop.
func (p *process) newWriter(ctx context.Context, c *resolvedConfig, link *broker.Broker, output *table.Table) (*writer.Writer, error) {
	options := writer.Options{
		Table: output, Broker: link, Log: c.log, Fingerprint: c.getFingerprint(), Desired: &c.desired,
		DeclaredFields: c.options.Transform.Fields, Daemon: p.daemon, DrainTimeout: p.getDrainTimeout(),
		AutoCompact: p.daemon && c.format.TableFormat.Capabilities().Versioned, LocateOnly: p.locateOnly, DebouncePeriod: p.getDebouncePeriod(c),
	}
	if c.cfg.Output.AutoCompact != nil {
		options.AutoCompact = p.daemon && *c.cfg.Output.AutoCompact
	}
	if options.DeclaredFields == nil {
		options.DeclaredFields = c.transform.Declared()
	}
	role, err := writer.New(ctx, options)
	p.writer.Store(role)
	return role, err
}
