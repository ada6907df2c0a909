package retry

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestPolicyDo_TerminationAndDelays(t *testing.T) {
	errFailed := errors.New("failed")
	for name, test := range map[string]struct {
		attempts               uint
		attemptErr, expected   error
		minElapsed, maxElapsed time.Duration
	}{
		"success":              {},
		"permanent error":      {attemptErr: Permanent(errFailed), expected: errFailed},
		"MaxAttempts reached":  {attempts: 3, attemptErr: errFailed, expected: errFailed, minElapsed: 1500 * time.Millisecond, maxElapsed: 4501 * time.Millisecond},
		"requested delay":      {attempts: 2, attemptErr: After(time.Minute, errFailed), expected: errFailed, minElapsed: time.Minute, maxElapsed: time.Minute},
		"capped delay":         {attempts: 2, attemptErr: After(time.Hour, errFailed), expected: errFailed, minElapsed: maxRetryAfter, maxElapsed: maxRetryAfter},
		"zero requested delay": {attempts: 2, attemptErr: After(0, errFailed), expected: errFailed, minElapsed: 500 * time.Millisecond, maxElapsed: 1501 * time.Millisecond},
		"context deadline":     {attemptErr: errFailed, expected: context.DeadlineExceeded, minElapsed: time.Hour, maxElapsed: time.Hour},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeoutCause(t.Context(), time.Hour, errors.New("a cause"))
			defer cancel()
			start := time.Now()
			err := Policy{InitialInterval: time.Second, MaxInterval: 4 * time.Second, MaxAttempts: test.attempts}.Do(ctx, func() error { return test.attemptErr })
			if !errors.Is(err, test.expected) || err != nil && err.Error() != test.expected.Error() {
				t.Errorf("%s: actual %v, expected %v", name, err, test.expected)
			}
			if elapsed := time.Since(start); elapsed < test.minElapsed || elapsed > test.maxElapsed {
				t.Errorf("%s: elapsed time is %v, expected %v to %v", name, elapsed, test.minElapsed, test.maxElapsed)
			}
		})
	}
}
