// Package monitor serves a process's health checks, Prometheus metrics and status page
// over HTTP. All endpoints are read-only.
package monitor

import (
	"context"
	"errors"
	"time"

	"github.com/millrace-io/millrace/internal/table"
)

// ErrStandby is the only error from Process.Ready that counts as ready.
var ErrStandby = errors.New("standing by: another writer holds the output's lease")

// Process is the monitored process. Its methods are safe for concurrent use.
type Process interface {
	// Ready returns nil, or the reason why the process is not ready. It never blocks.
	Ready() error
	// ReadMetrics returns the current metrics, without network or disk I/O.
	ReadMetrics() Metrics
	// StoredBytes queries the broker for the sizes of the files and rows streams.
	StoredBytes(ctx context.Context) (files, rows uint64, err error)
	// ViewTable calls visit if this process writes the table. Commits block until visit returns.
	ViewTable(visit func(*table.Snapshot))
}

// Metrics is a point-in-time copy of a process's metrics. An inactive component is nil.
type Metrics struct {
	Broker *Broker
	Lister *Lister
	Parser *Parser
	Writer *Writer
}

// Broker holds the metrics of the NATS connection.
type Broker struct {
	Connected bool
	Retries   int64
}

// Lister holds the lister's counters.
type Lister struct {
	Listings, Tasks, Notifications, Malformed, Errors int64
}

// Parser holds the parser's counters and gauges.
type Parser struct {
	Bytes, Rows, Tasks, Malformed, Busy, Workers int64
}

// Writer holds the writer's counters and its pending work.
type Writer struct {
	Commits, ReceivedBytes, Retries, Refusals, Malformed int64

	PendingFiles, PendingBytes int64
	OldestPending              time.Duration
	Rebuilding                 bool
	Parsers                    []Replica
}

// Replica is a parser process that sends heartbeats to the writer.
type Replica struct {
	Name          string
	Workers, Busy int
	Refused       bool
}

func isReady(readiness error) bool { return readiness == nil || errors.Is(readiness, ErrStandby) }
