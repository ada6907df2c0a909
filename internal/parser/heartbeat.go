package parser

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/millrace-io/millrace/internal/broker"
	"github.com/millrace-io/millrace/internal/retry"
	"github.com/millrace-io/millrace/pkg/messages"
)

const (
	heartbeatInterval = 2 * time.Second
	deregisterTimeout = 200 * time.Millisecond
)

var (
	errStaleSession   = errors.New("the task belongs to an earlier session")
	errConfigMismatch = errors.New("the writer has other settings")
	registerBackoff   = retry.Policy{InitialInterval: 5 * time.Millisecond, MaxInterval: time.Second}
)

// heartbeater registers this parser with the writer, and tracks the writer's session.
type heartbeater struct {
	parser    *Parser
	name      string
	requestMu sync.Mutex

	mu         sync.Mutex
	session    string
	endSession context.CancelCauseFunc
	sessionCtx context.Context
	lastErr    error // of the last heartbeat
}

func newHeartbeater(p *Parser) *heartbeater {
	host, _ := os.Hostname()
	return &heartbeater{parser: p, name: fmt.Sprintf("%s-%d-%.4s", host, os.Getpid(), rand.Text()), lastErr: broker.ErrNoWriter}
}

func (p *heartbeater) getLastError() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lastErr
}

func (p *heartbeater) newHeartbeat(deregister bool) *messages.ParserHeartbeat {
	parser := p.parser
	return &messages.ParserHeartbeat{Parser: p.name, Fingerprint: parser.Fingerprint, Workers: parser.Workers, Busy: int(parser.Counters.Busy.Load()), Deregister: deregister}
}

func (p *heartbeater) sendHeartbeat(ctx context.Context) error {
	p.requestMu.Lock()
	defer p.requestMu.Unlock()
	response, err := broker.Request[messages.SessionResponse](ctx, p.parser.Broker, messages.TopicHeartbeat, p.newHeartbeat(false))
	p.mu.Lock()
	defer p.mu.Unlock()
	if requestErr, rejected := errors.AsType[*messages.RequestError](err); rejected && (p.lastErr == nil || p.lastErr.Error() != requestErr.Reason) {
		p.parser.Log.Error("refused by the writer; this parser takes no tasks", "reason", requestErr.Reason)
	}
	if p.lastErr = err; err == nil && response.Session != p.session {
		if p.endSession != nil {
			p.endSession(errStaleSession)
		}
		p.session, p.sessionCtx, p.endSession = response.Session, nil, nil
	}
	return err
}

func (p *heartbeater) run(ctx context.Context) {
	ticker := time.NewTicker(p.parser.Broker.Clock.Scale(heartbeatInterval))
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			_ = p.sendHeartbeat(ctx) // Workers read lastErr.
		case <-ctx.Done():
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), deregisterTimeout)
			defer cancel()
			_, _ = broker.Request[messages.SessionResponse](ctx, p.parser.Broker, messages.TopicHeartbeat, p.newHeartbeat(true))
			return
		}
	}
}

// waitForWriter returns once a writer accepts this parser. Without one, work is wasted.
func (p *heartbeater) waitForWriter(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return registerBackoff.Do(ctx, func() error {
		if p.getLastError() == nil {
			return nil
		}
		return p.sendHeartbeat(ctx)
	})
}

// enterSession returns a context that ends with session, or errStaleSession if it has
// ended. parent must be the same in every call.
func (p *heartbeater) enterSession(parent context.Context, session string, onWait func()) (context.Context, error) {
	if ctx := p.getSessionContext(parent, session); ctx != nil {
		return ctx, nil
	}
	err := registerBackoff.Do(parent, func() error {
		onWait()
		err := p.sendHeartbeat(parent)
		if _, rejected := errors.AsType[*messages.RequestError](err); rejected {
			return retry.Permanent(errConfigMismatch)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if ctx := p.getSessionContext(parent, session); ctx != nil {
		return ctx, nil
	}
	return nil, errStaleSession
}

func (p *heartbeater) getSessionContext(parent context.Context, session string) context.Context {
	p.mu.Lock()
	defer p.mu.Unlock()
	if session != p.session {
		return nil
	}
	if p.sessionCtx == nil {
		p.sessionCtx, p.endSession = context.WithCancelCause(parent)
	}
	return p.sessionCtx
}
