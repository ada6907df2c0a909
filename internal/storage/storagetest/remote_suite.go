package storagetest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/millrace-io/millrace/internal/storage"
)

const faultOffset = 300_000

// TestRemoteSource runs TestSource, and then the tests that inject server faults.
func TestRemoteSource(t *testing.T, newFixture func(*testing.T) SourceFixture) {
	TestSource(t, newFixture)
	for _, testCase := range []sourceCase{
		{"resume", testResume}, {"stall recovery", testStallRecovery}, {"change during read", testChangeDuringRead},
		{"truncated body", testTruncatedBody}, {"error responses", testErrorResponses}, {"Retry-After", testRetryAfter},
		{"request count", testRequestCount},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			fixture := newFixture(t)
			defer fixture.Server.Inject(Faults{})
			testCase.run(t, fixture)
		})
	}
}

func assertContent(t *testing.T, source storage.Source, version storage.Object, expected []byte) {
	t.Helper()
	if actual, err := Read(t, source, version); err != nil || !bytes.Equal(actual, expected) {
		t.Fatalf("read %d bytes and %v, expected the %d that were put", len(actual), err, len(expected))
	}
}

func testResume(t *testing.T, fixture SourceFixture) {
	data := RandomBytes(1, 1_000_000)
	source, version := fixture.putAndStat(t, data)
	// There are more disconnects than attempts, so progress must reset the attempt count.
	faults := Faults{FaultOffset: 50_000, Disconnects: 15}
	if version.SequentialOnly {
		faults.Disconnects = 3
	}
	fixture.Server.Inject(faults)
	before := fixture.Server.SentBytes()
	assertContent(t, source, version, data)
	if remaining, sent := fixture.Server.RemainingFaults().Disconnects, fixture.Server.SentBytes()-before; remaining > 0 || (!version.SequentialOnly && sent > 1_100_000) {
		t.Errorf("%d disconnects were not used, and %d bytes were sent", remaining, sent)
	}
}

func testStallRecovery(t *testing.T, fixture SourceFixture) {
	data := RandomBytes(1, 2*faultOffset)
	_, version := fixture.putAndStat(t, data)
	policy := FastRetryPolicy
	policy.IdleTimeout = 200 * time.Millisecond
	fixture.Server.Inject(Faults{FaultOffset: faultOffset, Stalls: 1})
	assertContent(t, fixture.Source("in/", policy), version, data)
	if fixture.Server.RemainingFaults().Stalls > 0 {
		t.Error("the server did not stall")
	}
}

func testChangeDuringRead(t *testing.T, fixture SourceFixture) {
	source, version := fixture.putAndStat(t, RandomBytes(1, 2*faultOffset))
	fixture.Server.Inject(Faults{FaultOffset: faultOffset, Disconnects: 1, OnFaultOffset: func() { fixture.Put("in/a.csv", RandomBytes(2, 2*faultOffset)) }})
	_, err := Read(t, source, version)
	RequireErrorIs(t, err, storage.ErrChanged)
}

func testTruncatedBody(t *testing.T, fixture SourceFixture) {
	source, version := fixture.putAndStat(t, RandomBytes(1, 2*faultOffset))
	fixture.Server.Inject(Faults{Disconnects: 1000})
	_, err := Read(t, source, version)
	if err == nil || !strings.Contains(err.Error(), "truncated") || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("error is %v, expected a truncation error that matches no EOF error", err)
	}
}

func testErrorResponses(t *testing.T, fixture SourceFixture) {
	data := RandomBytes(1, 100)
	source, version := fixture.putAndStat(t, data)
	fixture.Server.Inject(Faults{ErrorResponses: 2, Status: http.StatusTooManyRequests, RetryAfter: "0"})
	if listed := List(t, source, KeepAll); listed["a.csv"] != version {
		t.Errorf("listed %v", listed)
	}
	fixture.Server.Inject(Faults{ErrorResponses: 2})
	assertContent(t, source, version, data)

	fixture.Server.Inject(Faults{ErrorResponses: 2, Status: http.StatusForbidden})
	_, err := Read(t, source, version)
	RequireErrorIs(t, err, fs.ErrPermission)
	if !strings.Contains(err.Error(), "403") || fixture.Server.RemainingFaults().ErrorResponses != 1 {
		t.Errorf("%v: a 403 must be named, and not retried", err)
	}
}

func testRetryAfter(t *testing.T, fixture SourceFixture) {
	source, version := fixture.putAndStat(t, RandomBytes(1, 100))
	for _, wait := range []string{"60", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)} {
		fixture.Server.Inject(Faults{ErrorResponses: 1, RetryAfter: wait})
		ctx, cancel := context.WithTimeout(newContext(t), 100*time.Millisecond)
		file, err := source.Open(ctx, version)
		RequireNoError(t, err)
		_, err = file.ReadAt(make([]byte, 1), 0)
		cancel()
		RequireNoError(t, file.Close())
		RequireErrorIs(t, err, context.DeadlineExceeded)
	}
}

func testRequestCount(t *testing.T, fixture SourceFixture) {
	for _, size := range []int{100, 1_000_000} {
		data := RandomBytes(1, size)
		source, version := fixture.putAndStat(t, data)
		requests := fixture.Server.RequestCount()
		connections := fixture.Server.ConnectionCount()
		for range 5 {
			assertContent(t, source, version, data)
		}
		if requests, connections = fixture.Server.RequestCount()-requests, fixture.Server.ConnectionCount()-connections; requests != 5 || connections > 2 {
			t.Errorf("5 reads of %d bytes needed %d requests and %d new connections", size, requests, connections)
		}
	}
}
