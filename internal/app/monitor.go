package app

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/millrace-io/millrace/internal/monitor"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/writer"
)

var (
	errNoBroker = errors.New("not connected to the broker")
	errNoOutput = errors.New("the output has not been acquired yet; if this persists, the log says why")
)

// startMonitor serves cfg.HTTP, if it is set, for the named roles.
func (p *process) startMonitor(c *resolvedConfig, roles ...string) (stop func(), err error) {
	if c.cfg.HTTP == "" {
		return func() {}, nil
	}
	view := &monitorView{live: p, hasWriter: slices.Contains(roles, "writer"), singleRole: len(roles) == 1}
	server, err := monitor.Start(monitor.Options{Address: c.cfg.HTTP, Process: view, Log: c.log, Name: c.cfg.Name, Roles: roles})
	if err != nil {
		return nil, err
	}
	return server.Stop, nil
}

// monitorView exposes the live roles to the monitor.
type monitorView struct {
	live *process
	// singleRole is true if the process has one role, whose broker connection outlives its writer.
	hasWriter, singleRole bool
}

func (m *monitorView) Ready() error {
	idle := m.hasWriter && m.live.writer.Load() == nil
	if b := m.live.broker.Load(); (m.singleRole || !idle) && (b == nil || !b.Connected()) {
		return errNoBroker
	}
	if idle && m.live.standby.Load() {
		return monitor.ErrStandby
	}
	if idle {
		return errNoOutput
	}
	if listerRole := m.live.lister.Load(); listerRole != nil && listerRole.Ready() != nil {
		return listerRole.Ready()
	}
	if parserRole := m.live.parser.Load(); parserRole != nil {
		return parserRole.Ready()
	}
	return nil
}

func (m *monitorView) ReadMetrics() (metrics monitor.Metrics) {
	if writerRole := m.live.writer.Load(); writerRole != nil {
		metrics.Writer = getWriterMetrics(writerRole)
	} else if !m.singleRole {
		return metrics // The other roles and the broker stop with the writer.
	}
	if b := m.live.broker.Load(); b != nil {
		metrics.Broker = &monitor.Broker{Connected: b.Connected(), Retries: b.RetryCount()}
	} else {
		metrics.Broker = &monitor.Broker{}
	}
	if listerRole := m.live.lister.Load(); listerRole != nil {
		c := &listerRole.Counters
		metrics.Lister = &monitor.Lister{
			Listings: c.Listings.Load(), Tasks: c.Tasks.Load(), Notifications: c.Notifications.Load(), Malformed: c.Malformed.Load(), Errors: c.ListingErrors.Load(),
		}
	}
	if parserRole := m.live.parser.Load(); parserRole != nil {
		c := &parserRole.Counters
		metrics.Parser = &monitor.Parser{
			Bytes: c.Bytes.Load(), Rows: c.Rows.Load(), Tasks: c.Tasks.Load(), Malformed: c.Malformed.Load(),
			Busy: c.Busy.Load(), Workers: int64(parserRole.Workers),
		}
	}
	return metrics
}

func getWriterMetrics(writerRole *writer.Writer) *monitor.Writer {
	c, status := &writerRole.Counters, writerRole.GetStatus()
	metrics := &monitor.Writer{
		Commits: c.Commits.Load(), ReceivedBytes: c.ChunkBytes.Load(), Retries: c.Retries.Load(), Refusals: c.ConfigMismatches.Load(), Malformed: c.Malformed.Load(),
		PendingFiles: int64(status.PendingFiles + status.UnsettledFiles), PendingBytes: status.PendingBytes, Rebuilding: status.Rebuilding,
	}
	if !status.OldestPending.IsZero() {
		metrics.OldestPending = time.Since(status.OldestPending)
	}
	for _, p := range status.Parsers {
		metrics.Parsers = append(metrics.Parsers, monitor.Replica{Name: p.Name, Workers: p.Workers, Busy: p.Busy, Refused: p.ConfigMismatch})
	}
	return metrics
}

func (m *monitorView) StoredBytes(ctx context.Context) (files, rows uint64, err error) {
	b := m.live.broker.Load()
	if b == nil || !b.Connected() {
		return 0, 0, errNoBroker
	}
	return b.StoredBytes(ctx)
}

func (m *monitorView) ViewTable(read func(*table.Snapshot)) {
	if writerRole := m.live.writer.Load(); writerRole != nil {
		writerRole.View(read)
	}
}
