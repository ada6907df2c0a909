// Package parser is the role that turns tasks into encoded rows. It keeps no
// state between tasks, apart from buffers and the table's schema.
package parser

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/broker"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/partition"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/source"
	"github.com/millrace-io/millrace/internal/transform"
)

// A task that makes no progress for stallTimeout is left to another parser.
const stallTimeout = 10 * time.Minute

// Step is a user-defined transform. Its result is valid until its next call.
type Step func(*batch.Batch) (*batch.Batch, error)

// Options configure a Parser.
type Options struct {
	Broker *broker.Broker
	Log    *slog.Logger
	// Fingerprint must equal the writer's.
	Fingerprint string
	Workers     int
	// DrainTimeout is how long tasks in progress may continue once the parser is told to stop.
	DrainTimeout time.Duration

	Sources   source.Set
	Inputs    format.Inputs
	Transform *transform.Plan
	// NewStep, if set, gives each worker a Step that runs after Transform.
	// StepFields are the fields of its output, if it declares them.
	NewStep    func() Step
	StepFields []schema.Field

	Output           format.Output
	Compression      string
	Partitions       *partition.Scheme // nil if there are none
	IgnoreNewColumns bool
}

// Parser runs a fixed number of workers.
type Parser struct {
	Options
	Counters    Counters
	heartbeater *heartbeater
	// isolationMu is held exclusively by a task that may have crashed a parser.
	isolationMu sync.RWMutex
	plans       planCache
}

// Counters are totals since the Parser was created, except Busy.
type Counters struct {
	Bytes, Rows, Tasks, Malformed, Busy atomic.Int64
}

// New returns a Parser.
func New(options Options) *Parser {
	p := &Parser{Options: options}
	p.heartbeater = newHeartbeater(p)
	return p
}

// Ready returns why the parser cannot work, or nil.
func (p *Parser) Ready() error { return p.heartbeater.getLastError() }

// Run processes tasks until ctx ends.
func (p *Parser) Run(ctx context.Context) error {
	workCtx, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(p.DrainTimeout, abort) })()
	var heartbeatWG sync.WaitGroup
	heartbeatWG.Go(func() { p.heartbeater.run(workCtx) })

	workers, ctx := errgroup.WithContext(ctx)
	for range p.Workers {
		workers.Go(func() error { return p.runWorker(ctx, workCtx) })
	}
	err := workers.Wait()
	abort()
	heartbeatWG.Wait()
	return err
}

func (p *Parser) runWorker(ctx, workCtx context.Context) error {
	var w *worker
	for p.heartbeater.waitForWriter(ctx) == nil {
		delivery, err := p.Broker.NextTask(ctx)
		if err != nil {
			break
		}
		if delivery.Malformed != nil {
			p.Counters.Malformed.Add(1)
			p.Log.Warn("dropped a malformed task", "err", delivery.Malformed)
			delivery.Ack()
			continue
		}
		if w == nil {
			w = newWorker(&p.Options, &p.Counters)
		}
		switch err := p.handleTask(workCtx, w, delivery); {
		case err == nil || errors.Is(err, errStaleSession):
			delivery.Ack()
		case workCtx.Err() != nil || errors.Is(err, errConfigMismatch):
			delivery.Nak()
		default:
			delivery.Nak()
			return err
		}
	}
	return nil
}

func (p *Parser) handleTask(ctx context.Context, w *worker, delivery *broker.Delivery) error {
	p.Counters.Busy.Add(1)
	defer p.Counters.Busy.Add(-1)
	defer extendAckDeadline(delivery, p.Broker.Clock.Scale(broker.TaskAckTimeout/5), &w.progress)()
	sessionCtx, err := p.heartbeater.enterSession(ctx, delivery.Task.Session, w.progress.advance)
	if err != nil {
		return err
	}
	w.progress.queued.Store(true)
	if delivery.Count > 1 {
		p.isolationMu.Lock()
		defer p.isolationMu.Unlock()
	} else {
		p.isolationMu.RLock()
		defer p.isolationMu.RUnlock()
	}
	w.progress.queued.Store(false)
	plan, err := p.plans.get(sessionCtx, p.Broker, &delivery.Task, w.progress.advance)
	if err == nil {
		err = w.run(sessionCtx, &delivery.Task, plan, delivery.Count)
	}
	if err != nil && sessionCtx.Err() != nil {
		return context.Cause(sessionCtx)
	}
	p.Counters.Tasks.Add(1)
	return err
}

// progress shows whether a worker is still active.
type progress struct {
	steps  atomic.Int64
	queued atomic.Bool
}

func (p *progress) advance() { p.steps.Add(1) }

// extendAckDeadline keeps a task assigned while its worker makes progress or waits for isolationMu.
func extendAckDeadline(delivery *broker.Delivery, interval time.Duration, worker *progress) (stop func()) {
	done := make(chan struct{})
	var renewWG sync.WaitGroup
	renewWG.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		seen, since := worker.steps.Load(), time.Now()
		for {
			select {
			case <-done:
				return
			case <-ticker.C:
			}
			if steps := worker.steps.Load(); steps != seen || worker.queued.Load() {
				seen, since = steps, time.Now()
			}
			if time.Since(since) < stallTimeout {
				delivery.InProgress()
			}
		}
	})
	return func() {
		close(done)
		renewWG.Wait()
	}
}
