// Package retry implements retries with exponential backoff.
package retry

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v7"
)

// maxRetryAfter caps the delay that a server may request.
const maxRetryAfter = 2 * time.Minute

// Policy doubles the delay between attempts from InitialInterval up to MaxInterval, with jitter.
type Policy struct {
	InitialInterval, MaxInterval time.Duration
	MaxAttempts                  uint // 0 means until the context ends
}

// Permanent marks err as not retryable. If such errors are nested, Do returns the innermost err.
func Permanent(err error) error { return backoff.Permanent(err) }

// After marks err as retryable after a delay of at least wait.
func After(wait time.Duration, err error) error {
	return &retryAfterError{err, min(wait, maxRetryAfter)}
}

type retryAfterError struct {
	error
	delay time.Duration
}

func (p *retryAfterError) Unwrap() error { return p.error }

// Do calls attempt until it succeeds, returns a Permanent error, or reaches MaxAttempts. It
// returns the last error, or the error of ctx.
func (p Policy) Do(ctx context.Context, attempt func() error) error {
	backOff := &retryAfterBackOff{BackOff: &backoff.ExponentialBackOff{
		InitialInterval: p.InitialInterval, MaxInterval: p.MaxInterval, Multiplier: 2, RandomizationFactor: backoff.DefaultRandomizationFactor,
	}}
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := attempt()
		backOff.minDelay = 0
		if asked, ok := errors.AsType[*retryAfterError](err); ok {
			backOff.minDelay = asked.delay
		}
		return struct{}{}, err
	}, backoff.WithBackOff(backOff), backoff.WithMaxTries(p.MaxAttempts), backoff.WithMaxElapsedTime(0))
	if err != nil && ctx.Err() != nil && !errors.Is(err, backoff.ErrPermanent) {
		return ctx.Err()
	}
	return backoff.LastError(err)
}

// retryAfterBackOff keeps increasing the delay when a server requests a shorter one.
// backoff.RetryAfter would reset it.
type retryAfterBackOff struct {
	backoff.BackOff
	minDelay time.Duration
}

func (w *retryAfterBackOff) NextBackOff() time.Duration {
	return max(w.BackOff.NextBackOff(), w.minDelay)
}
