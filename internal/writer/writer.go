// Package writer commits parsed rows to the table exactly once. It issues a
// single-use token for each file that needs ingestion, spools parser output to
// disk, and commits a file only if its token is valid in the current session.
//
// An event loop owns the session. Request handlers, the chunk consumer and the
// committer each run on their own goroutines, and change it only through the loop.
package writer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-io/millrace/internal/broker"
	"github.com/millrace-io/millrace/internal/commandqueue"
	"github.com/millrace-io/millrace/internal/policy"
	"github.com/millrace-io/millrace/internal/result"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/internal/writer/receiver"
)

const (
	// A stopping writer keeps receiving until no chunk has arrived for drainIdleTimeout.
	drainIdleTimeout = 100 * time.Millisecond
	// A lister publishes the task for a token well within tokenIdleTimeout.
	tokenIdleTimeout  = 5 * time.Second
	idleCheckInterval = time.Second
)

// Options configure a Writer.
type Options struct {
	Table  *table.Table
	Broker *broker.Broker
	Log    *slog.Logger
	// Fingerprint covers the settings that listers and parsers must share.
	Fingerprint string
	Desired     *policy.DesiredSettings
	// DeclaredFields are the table's fields, if the settings determine them.
	DeclaredFields []schema.Field

	Daemon, AutoCompact bool
	// LocateOnly has the ledger follow moved files, and ingests nothing.
	LocateOnly bool
	// DebouncePeriod is how long the lister delays a new file.
	DebouncePeriod time.Duration
	// DrainTimeout is how long the writer may keep receiving once it is told to stop.
	DrainTimeout time.Duration
}

// Writer serves one Table until it is stopped or fenced.
type Writer struct {
	Counters Counters

	options   Options
	format    *table.Format
	loop      *eventLoop
	receiver  *receiver.Receiver
	committer *committer
	serving   chan struct{}
	// sessionID lets the chunk consumer drop stale chunks without an event.
	sessionID atomic.Pointer[string]

	// The loop owns these.
	session    *session
	sources    sourceRegistry
	parsers    *parserRegistry
	collectors collectorSet
}

// New returns a Writer, or an error if the settings contradict the table. It converts
// the table if they require that.
func New(ctx context.Context, options Options) (*Writer, error) {
	state := options.Table.State
	format, err := table.NewFormat(options.Desired.Settings)
	if err != nil {
		return nil, err
	}
	action, err := options.Desired.Reconcile(state)
	if err != nil {
		return nil, err
	}
	w := &Writer{options: options, format: format, loop: newEventLoop(), serving: make(chan struct{})}
	w.sources = sourceRegistry{known: state.Sources, unsaved: action == policy.UpdateSettings}
	w.parsers = newParserRegistry(options.Broker.Clock, options.Log)
	w.collectors = collectorSet{&collector{}}
	w.committer = newCommitter(w)
	createSpool := options.Table.Staging.Create
	if format.Partitions != nil {
		createSpool = options.Table.Staging.CreateScratch // Its segments are copied to different parts.
	}
	w.receiver = receiver.New(receiver.Options{CreateSpool: createSpool, NewKeyExpander: format.Output.NewKeyExpander, OnInvalid: w.countMalformed})
	if action == policy.ConvertTable {
		if err := w.convertTable(ctx); err != nil {
			return nil, options.Table.WrapIfFenced(err)
		}
	}
	if action == policy.RebuildTable {
		w.startSession(&rebuild{})
	} else {
		w.startSession(nil)
	}
	return w, nil
}

// convertTable gives the table the writer's settings, in one commit.
func (w *Writer) convertTable(ctx context.Context) error {
	output := w.options.Table
	conversion, err := w.options.Desired.PlanConversion(output.State)
	if err != nil {
		return err
	}
	change, err := output.PlanConversion(ctx, conversion)
	if err != nil {
		return err
	}
	event, err := w.committer.commitChange(ctx, change)
	if err != nil {
		return err
	}
	w.collectors.emit(*event)
	for _, note := range conversion.ListNotes(output.State) {
		w.addNote(note)
	}
	return nil
}

// Run serves until ctx ends. After an error, the Table must be closed.
func (w *Writer) Run(ctx context.Context) error {
	stopLoop := make(chan struct{})
	go w.loop.run(stopLoop)
	server, err := w.serve(ctx)
	close(stopLoop)
	<-w.loop.stopped
	if server != nil {
		server.Close()
	}
	w.receiver.DiscardIdle(time.Now())
	return w.options.Table.WrapIfFenced(err)
}

func (w *Writer) serve(ctx context.Context) (*broker.RPCServer, error) {
	output, link := w.options.Table, w.options.Broker
	defer close(w.committer.stopped)
	if err := link.CheckSingleOutput(ctx, output.State.ID); err != nil {
		return nil, err
	}
	workCtx, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	group, workCtx := errgroup.WithContext(workCtx)
	server, err := w.startRPCServer(workCtx)
	if err != nil {
		return server, err
	}
	close(w.serving)
	group.Go(func() error {
		defer stop()
		return w.committer.run(workCtx)
	})
	group.Go(func() error {
		if err := link.ConsumeChunks(workCtx, w.handleChunk); workCtx.Err() == nil {
			return err
		}
		return nil
	})
	group.Go(func() error {
		w.expireLostWork(workCtx)
		return nil
	})
	if w.options.Daemon {
		group.Go(func() error {
			commandqueue.Serve(workCtx, output.Store, link.Clock, w.Execute)
			return nil
		})
	}
	group.Go(func() error {
		select {
		case <-output.Fenced():
			return ledger.ErrFenced
		case <-ctx.Done():
			w.waitForDrain(workCtx)
			w.loop.do(func() { w.committer.drained = true })
		case <-workCtx.Done():
		}
		return nil
	})
	return server, group.Wait()
}

// Serving is closed once Run answers requests.
func (w *Writer) Serving() <-chan struct{} { return w.serving }

// View calls read with the table, while no commit changes it.
func (w *Writer) View(read func(*table.Snapshot)) { w.options.Table.View(read) }

// GetSummary returns what the writer has done so far, and an error if a source
// could not be listed.
func (w *Writer) GetSummary() (summary *result.Summary, err error) {
	w.loop.do(func() { summary, err = w.collectors[0].finish(w.options.Table) })
	return summary, err
}

func (w *Writer) waitForDrain(ctx context.Context) {
	for deadline := time.Now().Add(w.options.DrainTimeout); time.Now().Before(deadline) && ctx.Err() == nil && w.GetStatus().PendingFiles > 0; {
		received := w.Counters.ChunkBytes.Load()
		time.Sleep(drainIdleTimeout)
		if w.Counters.ChunkBytes.Load() == received {
			return
		}
	}
}

// handleChunk fails only if the disk does.
func (w *Writer) handleChunk(chunk *broker.Chunk) error {
	w.Counters.ChunkBytes.Add(int64(len(chunk.Data)))
	if chunk.Attempt == "" {
		w.countMalformed(errors.New("chunk has missing or invalid headers"))
		return nil
	}
	if chunk.Session != *w.sessionID.Load() {
		return nil
	}
	output, err := w.receiver.Add(chunk)
	if err != nil {
		return fmt.Errorf("spool rows for %s: %w", w.options.Table.Store.Location(), err)
	}
	if output == nil {
		return nil
	}
	matched := false
	w.loop.do(func() { matched = chunk.Session == w.session.id && w.session.files.Match(output, time.Now()) })
	if !matched {
		output.Discard()
	}
	return nil
}

func (w *Writer) countMalformed(err error) {
	w.Counters.Malformed.Add(1)
	w.options.Log.Warn("dropped a malformed message", "err", err)
}

// expireLostWork revokes the tokens whose work was lost with a lister, the
// broker's store or a connection. Only the barrier tells lost work from slow work.
func (w *Writer) expireLostWork(ctx context.Context) {
	link := w.options.Broker
	ticker := time.NewTicker(link.Clock.Scale(idleCheckInterval))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		cutoff := time.Now().Add(-link.Clock.Scale(tokenIdleTimeout))
		idle := w.receiver.HasIdle(cutoff)
		w.loop.do(func() { idle = idle || w.session.files.HasIdle(cutoff) })
		if !idle || link.Barrier(ctx) != nil {
			continue
		}
		w.receiver.DiscardIdle(cutoff)
		w.loop.do(func() {
			if count := w.session.files.ExpireIdle(cutoff, time.Now()); count > 0 {
				w.options.Log.Warn("tasks or results were lost; retrying their files", "files", count)
			}
		})
	}
}
