package writer

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

var errStopped = errors.New("the writer has stopped")

// eventLoop runs functions one at a time on its own goroutine, so the state that
// only they touch needs no lock. They must not block, or call do or waitUntil.
type eventLoop struct {
	events  chan func()
	stopped chan struct{}
	// stoppedMu serializes the calls of do after the loop has stopped.
	stoppedMu sync.Mutex

	waiters []*waiter
	timer   *time.Timer
	wakeAt  time.Time
}

type waiter struct {
	condition func() bool
	done      chan struct{}
}

func newEventLoop() *eventLoop {
	return &eventLoop{events: make(chan func()), stopped: make(chan struct{}), timer: time.NewTimer(time.Hour)}
}

// run handles events until stop is closed, and evaluates the waiters after each.
func (l *eventLoop) run(stop <-chan struct{}) {
	defer close(l.stopped)
	defer l.timer.Stop()
	for {
		select {
		case <-stop:
			return
		case event := <-l.events:
			event()
		case <-l.timer.C:
		}
		l.releaseWaiters()
	}
}

// releaseWaiters repeats while any is released, because a condition may change state.
func (l *eventLoop) releaseWaiters() {
	for count := -1; count != len(l.waiters); {
		count = len(l.waiters)
		l.waiters = slices.DeleteFunc(l.waiters, func(w *waiter) bool {
			met := w.condition()
			if met {
				close(w.done)
			}
			return met
		})
	}
}

// do runs event on the loop, and returns when it has run.
func (l *eventLoop) do(event func()) {
	done := make(chan struct{})
	select {
	case l.events <- func() { event(); close(done) }:
		<-done
	case <-l.stopped:
		l.stoppedMu.Lock()
		defer l.stoppedMu.Unlock()
		event()
	}
}

// waitUntil returns nil once condition, which runs on the loop, has returned true.
func (l *eventLoop) waitUntil(ctx context.Context, condition func() bool) error {
	w := &waiter{condition, make(chan struct{})}
	l.do(func() { l.waiters = append(l.waiters, w) })
	var err error
	select {
	case <-w.done:
		return nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-l.stopped:
		err = errStopped
	}
	l.do(func() {
		if index := slices.Index(l.waiters, w); index >= 0 {
			l.waiters = slices.Delete(l.waiters, index, index+1)
		} else {
			err = nil // The condition was met concurrently.
		}
	})
	return err
}

// wakeAfter has the waiters evaluated within delay. A waiter must call it again
// each time, because only the earliest request is kept. Call it on the loop.
func (l *eventLoop) wakeAfter(delay time.Duration) {
	if now := time.Now(); !l.wakeAt.After(now) || now.Add(delay).Before(l.wakeAt) {
		l.wakeAt = now.Add(delay)
		l.timer.Reset(delay)
	}
}
