package monitor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/millrace-io/millrace/internal/config"
)

const (
	readTimeout    = 5 * time.Second
	writeTimeout   = 30 * time.Second
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 32 << 10
)

// Options configure a Server.
type Options struct {
	// Address is PORT, :PORT or HOST:PORT. Without a host it is on loopback.
	Address string
	Process Process
	Log     *slog.Logger
	// Name and Roles identify the process on the status page.
	Name  string
	Roles []string
}

// Server serves one Process until it is stopped.
type Server struct {
	http       *http.Server
	address    net.Addr
	cancel     context.CancelFunc
	goroutines sync.WaitGroup
}

// Start listens, and serves in the background.
func Start(options Options) (*Server, error) {
	address, err := parseListenAddress(options.Address)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("serve --http: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	s := &Server{address: listener.Addr(), cancel: cancel}
	samples := &history{}
	s.http = &http.Server{
		Handler:     withSecurityChecks(newRouter(options, samples), listener.Addr().(*net.TCPAddr).IP.IsLoopback()),
		ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: slog.NewLogLogger(options.Log.Handler(), slog.LevelWarn),
	}
	s.goroutines.Go(func() { samples.sampleUntilDone(ctx, options.Process) })
	s.goroutines.Go(func() {
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			options.Log.Error("HTTP server failed", "err", err)
		}
	})
	options.Log.Info("serving status", "url", s.URL())
	return s, nil
}

// URL returns the status page's URL.
func (s *Server) URL() string { return "http://" + s.address.String() + "/" }

// Stop closes the listener and every connection.
func (s *Server) Stop() {
	s.cancel()
	_ = s.http.Close()
	s.goroutines.Wait()
}

func parseListenAddress(flagValue string) (string, error) {
	address := flagValue
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	host, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return "", config.Errorf("--http must be a port, or a host and a port, such as 8080 or 0.0.0.0:8080, not %q", flagValue)
	}
	if host == "" {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, port), nil
}

// newRouter registers only GET patterns, so the mux rejects all methods but GET and HEAD.
func newRouter(options Options, samples *history) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { writeTextResponse(w, http.StatusOK, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		switch err := options.Process.Ready(); {
		case err == nil:
			writeTextResponse(w, http.StatusOK, "ready")
		case isReady(err):
			writeTextResponse(w, http.StatusOK, err.Error())
		default:
			writeTextResponse(w, http.StatusServiceUnavailable, "not ready: "+err.Error())
		}
	})
	mux.Handle("GET /metrics", newMetricsHandler(options.Process))
	mux.Handle("GET /{$}", requireKnownHost(newPageHandler(options, samples), options.Address))
	for _, name := range []string{"style.css", "icon.svg"} {
		mux.HandleFunc("GET /"+name, func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, assets, "assets/"+name) })
	}
	return mux
}

func writeTextResponse(w http.ResponseWriter, status int, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(status)
	fmt.Fprintln(w, text)
}
