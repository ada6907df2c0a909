package storagetest

import (
	"cmp"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace-io/millrace/internal/retry"
	"github.com/millrace-io/millrace/internal/storage/httpclient"
)

// FastRetryPolicy has the attempt count of the default policy, with minimal delays.
var FastRetryPolicy = httpclient.ClientPolicy{
	IdleTimeout: time.Minute,
	Retry:       retry.Policy{InitialInterval: time.Millisecond, MaxInterval: 2 * time.Millisecond, MaxAttempts: httpclient.DefaultClientPolicy.Retry.MaxAttempts},
}

// Faults configures a Server's fault injection. Each count is decremented when its fault occurs.
type Faults struct {
	// Only, if set, selects the requests that the faults apply to.
	Filter func(*http.Request) bool

	Delay          time.Duration // before each response
	BytesPerSecond int           // of each body

	// ErrorResponses is the number of requests that get Status (default 503), with RetryAfter if it is set.
	ErrorResponses int
	Status         int
	RetryAfter     string
	// DroppedResponses is the number of requests that are executed, but whose connection breaks before the response.
	DroppedResponses int

	// Disconnects and Stalls apply to response bodies after FaultOffset bytes.
	FaultOffset         int64
	Disconnects, Stalls int
	// OnFaultOffset is called once, when the first body reaches FaultOffset.
	OnFaultOffset func()
}

// Server is an HTTP server on loopback that stops with its test.
type Server struct {
	URL string // without a trailing slash

	handler                          http.Handler
	requests, connections, sentBytes atomic.Int64
	mutex                            sync.Mutex
	faults                           *Faults // a request keeps the value from its start
}

// StartServer serves handler, with the faults that Inject sets.
func StartServer(t testing.TB, handler http.Handler) *Server {
	s := &Server{handler: handler, faults: &Faults{}}
	server := httptest.NewUnstartedServer(http.HandlerFunc(s.serve))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			s.connections.Add(1)
		}
	}
	server.Start()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.URL = server.URL
	return s
}

// StartProxy adds a Server's fault injection and counters to the server at address.
func StartProxy(t testing.TB, address string) *Server {
	target, err := url.Parse(address)
	if err != nil {
		t.Fatal(err)
	}
	transport := &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 128, ResponseHeaderTimeout: operationTimeout}
	t.Cleanup(transport.CloseIdleConnections)
	return StartServer(t, &httputil.ReverseProxy{
		Transport: transport, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Host = r.In.Host // S3 signatures include the host.
		},
	})
}

// Inject replaces the server's faults.
func (s *Server) Inject(faults Faults) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.faults = &faults
}

// RemainingFaults returns the faults that have not occurred yet.
func (s *Server) RemainingFaults() Faults {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return *s.faults
}

// RequestCount returns the number of requests received.
func (s *Server) RequestCount() int { return int(s.requests.Load()) }

// ConnectionCount returns the number of connections accepted.
func (s *Server) ConnectionCount() int { return int(s.connections.Load()) }

// SentBytes returns the total size of the response bodies.
func (s *Server) SentBytes() int64 { return s.sentBytes.Load() }

// consumeFault decrements count, and returns false if it was already 0.
func (s *Server) consumeFault(count *int) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if *count == 0 {
		return false
	}
	*count--
	return true
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	s.requests.Add(1)
	s.mutex.Lock()
	faults := s.faults
	s.mutex.Unlock()
	if faults.Filter != nil && !faults.Filter(r) {
		s.handler.ServeHTTP(&faultInjectingWriter{ResponseWriter: w, server: s, faultPassed: true}, r)
		return
	}
	sleepUnlessCancelled(r, faults.Delay)
	switch {
	case s.consumeFault(&faults.ErrorResponses):
		if faults.RetryAfter != "" {
			w.Header().Set("Retry-After", faults.RetryAfter)
		}
		w.WriteHeader(cmp.Or(faults.Status, http.StatusServiceUnavailable))
	case s.consumeFault(&faults.DroppedResponses):
		s.handler.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	default:
		s.handler.ServeHTTP(&faultInjectingWriter{ResponseWriter: w, server: s, request: r, faults: faults, bytesUntilFault: faults.FaultOffset, bytesPerSecond: faults.BytesPerSecond}, r)
	}
}

// sleepUnlessCancelled returns early if the client disconnects, so that a delay cannot block the server's shutdown.
func sleepUnlessCancelled(request *http.Request, duration time.Duration) {
	if duration <= 0 {
		return
	}
	select {
	case <-time.After(duration):
	case <-request.Context().Done():
	}
}

type faultInjectingWriter struct {
	http.ResponseWriter
	server          *Server
	request         *http.Request
	faults          *Faults
	bytesPerSecond  int
	bytesUntilFault int64 // counts down from Faults.FaultOffset
	faultPassed     bool
}

func (b *faultInjectingWriter) Unwrap() http.ResponseWriter { return b.ResponseWriter }

func (b *faultInjectingWriter) Write(data []byte) (int, error) {
	if b.faultPassed || int64(len(data)) <= b.bytesUntilFault {
		b.bytesUntilFault -= int64(len(data))
		return b.send(data)
	}
	before, err := b.send(data[:b.bytesUntilFault])
	if err != nil {
		return before, err
	}
	b.faultPassed = true
	b.injectFault()
	after, err := b.send(data[before:])
	return before + after, err
}

func (b *faultInjectingWriter) send(data []byte) (int, error) {
	if b.bytesPerSecond > 0 {
		sleepUnlessCancelled(b.request, time.Duration(len(data))*time.Second/time.Duration(b.bytesPerSecond))
	}
	b.server.sentBytes.Add(int64(len(data)))
	return b.ResponseWriter.Write(data)
}

func (b *faultInjectingWriter) injectFault() {
	s := b.server
	s.mutex.Lock()
	midway := b.faults.OnFaultOffset
	b.faults.OnFaultOffset = nil
	s.mutex.Unlock()
	if midway != nil {
		midway()
	}
	stall := s.consumeFault(&b.faults.Stalls)
	if !stall && !s.consumeFault(&b.faults.Disconnects) {
		return
	}
	_ = http.NewResponseController(b.ResponseWriter).Flush()
	if stall {
		sleepUnlessCancelled(b.request, operationTimeout)
	}
	panic(http.ErrAbortHandler)
}
