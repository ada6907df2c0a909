// Package httpclient is shared by the HTTP and S3 backends. It provides a transport with an idle
// timeout, retry classification, and resumable reads.
package httpclient

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/millrace-io/millrace/internal/retry"
)

// ClientPolicy sets the timeout and the retries of requests.
type ClientPolicy struct {
	// IdleTimeout is the maximum time that a request may transfer no data.
	IdleTimeout time.Duration
	Retry       retry.Policy
}

// DefaultClientPolicy retries a failing request for about six seconds.
var DefaultClientPolicy = ClientPolicy{
	IdleTimeout: 30 * time.Second,
	Retry:       retry.Policy{InitialInterval: 100 * time.Millisecond, MaxInterval: 5 * time.Second, MaxAttempts: 7},
}

// sharedTransport lets all sources on one server reuse connections. It uses only HTTP/1.1: HTTP/2
// would buffer megabytes for each open file, and multiplex all files on one connection.
var sharedTransport = &http.Transport{
	Proxy:               http.ProxyFromEnvironment,
	DialContext:         (&net.Dialer{}).DialContext,
	DisableCompression:  true,
	MaxIdleConns:        512,
	MaxIdleConnsPerHost: 256,
	IdleConnTimeout:     30 * time.Second,
}

// RoundTrip sends one request, and cancels it after IdleTimeout without progress. Time between
// reads of the body is not counted.
func (p ClientPolicy) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	idleWatchdog := &watchdog{ctx: ctx, cancel: cancel, timeout: p.IdleTimeout}
	idleWatchdog.timer = time.AfterFunc(p.IdleTimeout, func() { cancel(fmt.Errorf("the server stalled for %v", p.IdleTimeout)) })
	request = request.WithContext(ctx)
	if request.Body != nil && request.Body != http.NoBody {
		request.Body = &watchedUpload{request.Body, idleWatchdog}
	}
	response, err := sharedTransport.RoundTrip(request)
	idleWatchdog.timer.Stop()
	if err != nil {
		defer cancel(nil)
		return nil, idleWatchdog.translateError(err)
	}
	response.Body = &watchedBody{response.Body, idleWatchdog}
	return response, nil
}

type watchdog struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	timer   *time.Timer
	timeout time.Duration
}

// translateError returns the cancellation cause, and prevents a broken connection from being reported as io.EOF.
func (w *watchdog) translateError(err error) error {
	switch {
	case w.ctx.Err() != nil:
		return context.Cause(w.ctx)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errTruncated
	}
	return err
}

var errTruncated = errors.New("the server's response was truncated")

type watchedUpload struct {
	io.ReadCloser
	*watchdog
}

func (u *watchedUpload) Read(p []byte) (int, error) {
	u.timer.Reset(u.timeout)
	return u.ReadCloser.Read(p)
}

type watchedBody struct {
	io.ReadCloser
	*watchdog
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.timeout)
	n, err := b.ReadCloser.Read(p)
	b.timer.Stop()
	if err != nil && err != io.EOF { //nolint:errorlint // Only a bare io.EOF is a clean end.
		err = b.translateError(err)
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	b.timer.Stop()
	return b.ReadCloser.Close()
}

// Do retries attempt until it succeeds or returns a permanent error.
func (p ClientPolicy) Do(ctx context.Context, attempt func() error) error {
	return p.Retry.Do(ctx, func() error {
		err := attempt()
		if err != nil && isPermanent(err) {
			return retry.Permanent(err)
		}
		return err
	})
}

func isPermanent(err error) bool {
	if status, ok := errors.AsType[*StatusError](err); ok {
		return !status.Retryable
	}
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok {
		return dnsErr.IsNotFound
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	return untrusted || notTLS
}

// StatusError is an HTTP error response.
type StatusError struct {
	Status    int
	Detail    string
	Retryable bool  // a later attempt may succeed
	Sentinel  error // matched by errors.Is
}

// NewStatusError classifies an HTTP status code.
func NewStatusError(status int) *StatusError {
	e := &StatusError{Status: status}
	switch status {
	case http.StatusNotFound, http.StatusGone:
		e.Sentinel = fs.ErrNotExist
	case http.StatusUnauthorized, http.StatusForbidden:
		e.Sentinel = fs.ErrPermission
	case http.StatusRequestTimeout, http.StatusTooManyRequests:
		e.Retryable = true
	default:
		e.Retryable = status >= http.StatusInternalServerError && status != http.StatusNotImplemented
	}
	return e
}

func (e *StatusError) Error() string {
	text := fmt.Sprintf("the server returned %d %s", e.Status, http.StatusText(e.Status))
	if e.Detail != "" {
		text += ": " + e.Detail
	}
	return text
}

func (e *StatusError) Unwrap() error { return e.Sentinel }

// HasStatus reports whether err is a StatusError with status.
func HasStatus(err error, status int) bool {
	statusErr, ok := errors.AsType[*StatusError](err)
	return ok && statusErr.Status == status
}

// NewResponseError closes response, and returns an error with its status and Retry-After delay.
func NewResponseError(response *http.Response) error {
	DiscardResponse(response)
	err := NewStatusError(response.StatusCode)
	retryAfter := response.Header.Get("Retry-After")
	if seconds, parseErr := strconv.ParseUint(retryAfter, 10, 32); parseErr == nil {
		return retry.After(time.Duration(seconds)*time.Second, err)
	}
	if date, parseErr := http.ParseTime(retryAfter); parseErr == nil {
		return retry.After(time.Until(date), err)
	}
	return err
}

// DiscardResponse closes response. It drains a short body, so that the connection is reused.
func DiscardResponse(response *http.Response) {
	if response.ContentLength > 0 && response.ContentLength <= 4<<10 {
		_, _ = io.Copy(io.Discard, response.Body)
	}
	_ = response.Body.Close()
}
