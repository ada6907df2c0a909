package writer

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/millrace-io/millrace/internal/clock"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
)

const parserHeartbeatTimeout = 7 * time.Second

// Counters are totals since the Writer was created.
type Counters struct {
	Commits, ChunkBytes, GrantedBytes atomic.Int64
	// Retries counts the files that had to be read again, and ConfigMismatches the
	// requests from replicas with other settings.
	Retries, ConfigMismatches, Malformed atomic.Int64
}

// Parser is a parser process as of its last heartbeat.
type Parser struct {
	Name           string
	Workers, Busy  int
	ConfigMismatch bool
	heartbeatAt    time.Time
}

// Status is the work in progress.
type Status struct {
	PendingFiles  int
	PendingBytes  int64
	OldestPending time.Time // zero if there is none
	// UnsettledFiles are not among PendingFiles, and are still being written.
	UnsettledFiles int
	Rebuilding     bool
	Parsers        []Parser
}

// GetStatus visits every pending file, so keep it off hot paths.
func (w *Writer) GetStatus() (status Status) {
	w.loop.do(func() {
		status.PendingFiles, status.PendingBytes = w.session.queue.GetDeferred()
		for file := range w.session.files.All() {
			status.PendingFiles++
			status.PendingBytes += file.Size()
			if status.OldestPending.IsZero() || file.IssuedAt.Before(status.OldestPending) {
				status.OldestPending = file.IssuedAt
			}
		}
		w.View(func(snapshot *table.Snapshot) {
			for path, record := range snapshot.State.Unresolved {
				if record.State == ledger.Pending && w.session.files.Get(path) == nil {
					status.UnsettledFiles++
				}
			}
		})
		status.Rebuilding = w.session.rebuild != nil
		status.Parsers = w.parsers.list()
	})
	return status
}

// parserRegistry tracks the live parsers.
type parserRegistry struct {
	timeout time.Duration
	log     *slog.Logger
	byName  map[string]Parser
}

func newParserRegistry(clock clock.Clock, log *slog.Logger) *parserRegistry {
	return &parserRegistry{timeout: clock.Scale(parserHeartbeatTimeout), log: log, byName: map[string]Parser{}}
}

func (r *parserRegistry) update(heartbeat *messages.ParserHeartbeat, configMismatch bool) {
	if heartbeat.Deregister {
		delete(r.byName, heartbeat.Parser)
		return
	}
	r.evictExpired()
	switch _, known := r.byName[heartbeat.Parser]; {
	case known:
	case configMismatch:
		r.log.Error("refused a parser with other settings", "parser", heartbeat.Parser)
	default:
		r.log.Info("a parser joined", "parser", heartbeat.Parser, "workers", heartbeat.Workers)
	}
	r.byName[heartbeat.Parser] = Parser{heartbeat.Parser, heartbeat.Workers, heartbeat.Busy, configMismatch, time.Now()}
}

func (r *parserRegistry) evictExpired() {
	maps.DeleteFunc(r.byName, func(_ string, parser Parser) bool { return time.Since(parser.heartbeatAt) > r.timeout })
}

func (r *parserRegistry) list() []Parser {
	r.evictExpired()
	return slices.SortedFunc(maps.Values(r.byName), func(a, b Parser) int { return cmp.Compare(a.Name, b.Name) })
}

func (r *parserRegistry) countWorkers() (workers int) {
	for _, parser := range r.list() {
		if !parser.ConfigMismatch {
			workers += parser.Workers
		}
	}
	return workers
}
