// Package lister is the role that finds files, offers them to the writer, and
// publishes those that it grants as tasks. It has no durable state.
package lister

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/millrace-io/millrace/internal/broker"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/retry"
	"github.com/millrace-io/millrace/internal/source"
	"github.com/millrace-io/millrace/internal/transform"
	"github.com/millrace-io/millrace/pkg/messages"
)

var requestBackoff = retry.Policy{InitialInterval: 5 * time.Millisecond, MaxInterval: time.Second}

// Mode selects when a Lister lists.
type Mode int

// The modes.
const (
	Once     Mode = iota // one full listing; Run returns when the writer is idle
	Watch                // notifications, and a full listing every Interval
	OnDemand             // only the files that the writer requests
)

// Options configure a Lister.
type Options struct {
	Broker *broker.Broker
	Log    *slog.Logger
	// Fingerprint must equal the writer's.
	Fingerprint string
	Mode        Mode

	Sources source.Set
	Inputs  format.Inputs
	// Infer is set if types are to be inferred.
	Infer *transform.Plan

	DebouncePeriod, MaxDelay, Interval time.Duration
	TaskSize                           int64 // 0 to derive it from the work
	Workers                            int   // a lower bound on the parsers' workers
}

// Lister feeds one pipeline.
type Lister struct {
	Options
	Counters  Counters
	lastErr   atomic.Pointer[error]
	debouncer debouncer
	events    chan fileEvent
	// overflow is signalled when events were lost, which only a full listing makes up for.
	overflow chan struct{}
	watcher  *watcher
}

// Counters are totals since the Lister was created.
type Counters struct {
	Listings, Tasks, Notifications, Malformed, ListingErrors atomic.Int64
}

// New makes a Lister.
func New(options Options) *Lister {
	l := &Lister{Options: options, events: make(chan fileEvent, maxQueuedEvents), overflow: make(chan struct{}, 1)}
	l.debouncer = debouncer{period: options.DebouncePeriod, maxDelay: options.MaxDelay, waiting: map[string]*debouncedFile{}}
	l.lastErr.Store(&broker.ErrNoWriter)
	return l
}

// Ready returns why the lister cannot work, or nil.
func (l *Lister) Ready() error { return *l.lastErr.Load() }

// Run lists until its Mode is complete or ctx ends.
func (l *Lister) Run(ctx context.Context) error {
	if l.Mode == Watch {
		stop, err := l.startEvents()
		if err != nil {
			return err
		}
		defer stop()
	}
	err := requestBackoff.Do(ctx, func() error {
		err := (&session{Lister: l}).run(ctx)
		requestErr, rejected := errors.AsType[*messages.RequestError](err)
		switch {
		case err == nil:
			return nil
		case !rejected:
			return retry.Permanent(err)
		case requestErr.Kind == messages.StaleSession:
		case l.Mode != Watch:
			return retry.Permanent(&config.Error{Err: err})
		default:
			if last := l.Ready(); last == nil || last.Error() != err.Error() {
				l.Log.Error("refused by the writer; this lister publishes nothing", "reason", requestErr.Reason)
			}
			l.lastErr.Store(&err)
			return retry.After(5*time.Second, err)
		}
		return err
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// requestWriter retries until a writer responds.
func requestWriter[Reply any](ctx context.Context, l *Lister, topic messages.Topic, request any) (*Reply, error) {
	return requestWithRetryHook[Reply](ctx, l, topic, request, func() error { return nil })
}

// requestWithRetryHook is requestWriter, and calls onRetry whenever the writer is unavailable.
func requestWithRetryHook[Reply any](ctx context.Context, l *Lister, topic messages.Topic, request any, onRetry func() error) (reply *Reply, err error) {
	err = requestBackoff.Do(ctx, func() error {
		reply, err = broker.Request[Reply](ctx, l.Broker, topic, request)
		switch requestErr, rejected := errors.AsType[*messages.RequestError](err); {
		case !rejected:
			l.lastErr.Store(new(err))
		case requestErr.Kind != messages.Unavailable:
			return retry.Permanent(err)
		default:
			if err := onRetry(); err != nil {
				return retry.Permanent(err)
			}
		}
		return err
	})
	if err != nil && ctx.Err() != nil {
		return nil, fmt.Errorf("send a request to the writer: %w", ctx.Err())
	}
	return reply, err
}
