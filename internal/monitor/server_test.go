package monitor

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/table"
)

type fakeProcess struct {
	readiness error
	metrics   Metrics
	snapshot  *table.Snapshot
}

func (p *fakeProcess) Ready() error         { return p.readiness }
func (p *fakeProcess) ReadMetrics() Metrics { return p.metrics }

func (*fakeProcess) StoredBytes(context.Context) (files, rows uint64, err error) {
	return 0, 0, errors.New("no broker")
}

func (p *fakeProcess) ViewTable(visit func(*table.Snapshot)) {
	if p.snapshot != nil {
		visit(p.snapshot)
	}
}

// serveRequest serves one request in memory, so the URL's host only sets the Host header.
func serveRequest(options Options, loopback bool, method, url string) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	withSecurityChecks(newRouter(options, &history{}), loopback).ServeHTTP(recorder, httptest.NewRequest(method, url, nil))
	return recorder
}

func TestParseListenAddress_DefaultsToLoopback(t *testing.T) {
	for flagValue, expected := range map[string]string{
		"8080": "127.0.0.1:8080", ":8080": "127.0.0.1:8080", "0.0.0.0:80": "0.0.0.0:80", "[::1]:9": "[::1]:9", "box:9": "box:9",
		"localhost": "", "http://localhost:8080": "", "70000": "", ":": "", "::1": "",
	} {
		actual, err := parseListenAddress(flagValue)
		if _, isConfigError := errors.AsType[*config.Error](err); actual != expected || isConfigError != (expected == "") {
			t.Errorf("parseListenAddress(%q) = %q, %v; expected %q", flagValue, actual, err, expected)
		}
	}
}

func TestServer_ListensUntilStopped(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	options := Options{Address: "0", Process: &fakeProcess{}, Log: slog.New(slog.DiscardHandler)}
	server, err := Start(options)
	if err != nil {
		t.Fatal(err)
	}
	defer server.Stop()
	for host, expected := range map[string]int{"localhost": http.StatusOK, "site.example": http.StatusForbidden} {
		request, _ := http.NewRequest(http.MethodGet, server.URL()+"healthz", nil)
		request.Host = host
		response, err := (&http.Client{Timeout: 10 * time.Second}).Do(request)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.Copy(io.Discard, response.Body)
		response.Body.Close()
		if response.StatusCode != expected {
			t.Errorf("Host %s: status is %s, expected %d", host, response.Status, expected)
		}
	}
	options.Address = server.address.String()
	if _, err := Start(options); err == nil || !strings.Contains(err.Error(), "--http") {
		t.Errorf("starting a second server on the port returned %v, expected an error that names --http", err)
	}
}

func TestRouter_ChecksHostAndMethod(t *testing.T) {
	for _, c := range []struct {
		loopback    bool
		method, url string
		expected    int
	}{
		{true, "GET", "http://localhost:8080/", 200},
		{true, "HEAD", "http://127.0.0.1/metrics", 200},
		{true, "GET", "http://[::1]:8080/style.css", 200},
		{true, "GET", "http://localhost/page.html", 404},
		{true, "POST", "http://localhost/", 405},
		{true, "DELETE", "http://localhost/healthz", 405},
		{true, "GET", "http://site.example/metrics", 403},
		{true, "GET", "http://localhost.site.example/", 403},
		{true, "GET", "http://127.0.0.1.site.example/", 403},
		{false, "GET", "http://site.example/metrics", 200},
		{false, "GET", "http://site.example/", 403},
		{false, "GET", "http://writer:8080/", 200},
		{false, "GET", "http://192.0.2.1:8080/", 200},
		{false, "GET", "http://Ingest.example:8080/", 200},
	} {
		actual := serveRequest(Options{Address: "ingest.example:8080", Process: &fakeProcess{}}, c.loopback, c.method, c.url)
		if actual.Code != c.expected || !strings.Contains(actual.Header().Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%+v: actual status %d, headers %v", c, actual.Code, actual.Header())
		}
	}
}

func TestEndpoints_ReportEveryProcessState(t *testing.T) {
	link := &Broker{Connected: true}
	for _, c := range []struct {
		process             fakeProcess
		status              int
		ready, page, metric string
	}{
		{fakeProcess{readiness: ErrStandby}, 200, "standing by", "standing by", "millrace_standby 1"},
		{fakeProcess{readiness: errors.New("cut <off>"), metrics: Metrics{Broker: &Broker{}}}, 503, "cut <off>", "cut &lt;off&gt;", "millrace_ready 0"},
		{fakeProcess{metrics: Metrics{Broker: link, Lister: &Lister{Errors: 2}}}, 200, "ready", "2 listing errors", "millrace_listing_errors_total 2"},
		{fakeProcess{metrics: Metrics{Broker: link, Parser: &Parser{Busy: 1, Workers: 3}}}, 200, "ready", "1 of 3 workers", "millrace_busy_workers 1"},
		{
			fakeProcess{metrics: Metrics{Broker: link, Writer: &Writer{Parsers: []Replica{{Workers: 2}, {Refused: true}}}}},
			200, "ready", "refused: settings mismatch", "millrace_parsers{state=\"live\"} 1\nmillrace_parsers{state=\"refused\"} 1",
		},
	} {
		for path, expected := range map[string]string{"readyz": c.ready, "": c.page, "metrics": c.metric, "healthz": "ok"} {
			actual := serveRequest(Options{Process: &c.process}, true, http.MethodGet, "http://localhost/"+path)
			status := http.StatusOK
			if path == "readyz" {
				status = c.status
			}
			if actual.Code != status || !strings.Contains(actual.Body.String(), expected) {
				t.Errorf("/%s: expected %d and %q, actual %d:\n%s", path, status, expected, actual.Code, actual.Body)
			}
		}
	}
}
