package broker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/millrace-io/millrace/internal/clock"
	"github.com/millrace-io/millrace/pkg/messages"
)

var testOptions = Options{Pipeline: "p", Log: slog.New(slog.DiscardHandler), Clock: clock.Clock{Speedup: 8}}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startEmbedded(t *testing.T, directory string) *Broker {
	t.Helper()
	b, err := Embed(newContext(t), testOptions, directory)
	check(t, err)
	t.Cleanup(b.Close)
	return b
}

func newContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func publishTasks(t *testing.T, b *Broker, sessions ...string) {
	t.Helper()
	for _, session := range sessions {
		check(t, b.PublishTask(newContext(t), &messages.Task{Session: session}))
	}
}

func requireNextTask(t *testing.T, b *Broker, session string) *Delivery {
	t.Helper()
	delivery, err := b.NextTask(newContext(t))
	check(t, err)
	if delivery.Task.Session != session {
		t.Fatalf("task session is %q, expected %q", delivery.Task.Session, session)
	}
	return delivery
}

func receiveChunks(t *testing.T, b *Broker, count int) (chunks []Chunk) {
	t.Helper()
	ctx, cancel := context.WithCancel(newContext(t))
	defer cancel()
	err := b.ConsumeChunks(ctx, func(chunk *Chunk) error {
		chunks = append(chunks, *chunk)
		if len(chunks) == count {
			cancel()
		}
		return nil
	})
	if len(chunks) != count {
		t.Fatalf("received %d of %d chunks: %v", len(chunks), count, err)
	}
	return chunks
}

func assertHistory(t *testing.T, b *Broker, from uint64, since time.Time, expected ...string) {
	t.Helper()
	var actual []string
	_, err := b.ReadHistory(newContext(t), from, since, func(_ time.Time, task *messages.Task) { actual = append(actual, task.Session) })
	if err != nil || !slices.Equal(actual, expected) {
		t.Errorf("the history from %d and %v is %q, expected %q; %v", from, since, actual, expected, err)
	}
}

func TestBarrier_WaitsForEarlierTasksAndChunks(t *testing.T) {
	t.Parallel()
	b := startEmbedded(t, t.TempDir())
	check(t, b.Barrier(newContext(t)))
	publishTasks(t, b, "earlier")
	barrierResult := make(chan error, 1)
	go func() { barrierResult <- b.Barrier(newContext(t)) }()
	assertBlocked := func(state string) {
		select {
		case err := <-barrierResult:
			t.Fatalf("Barrier returned while %s: %v", state, err)
		case <-time.After(2 * b.Clock.Scale(barrierPollInterval)):
		}
	}
	assertBlocked("a task was queued")
	delivery := requireNextTask(t, b, "earlier")
	assertBlocked("a task was unacknowledged")
	publishTasks(t, b, "later")
	check(t, b.PublishChunk(newContext(t), &Chunk{Attempt: "a"}, func() {}))
	delivery.Ack()
	assertBlocked("a chunk was queued")
	receiveChunks(t, b, 1)
	check(t, <-barrierResult)
}

func TestBroker_RecreatesDeletedStreams(t *testing.T) {
	t.Parallel()
	b := startEmbedded(t, t.TempDir())
	publishTasks(t, b, "lost")
	for topic := range consumerNames {
		check(t, b.controlJS.DeleteStream(newContext(t), b.getStreamName(topic)))
	}
	check(t, b.Barrier(newContext(t)))
	publishTasks(t, b, "new")
	requireNextTask(t, b, "new")
}

func TestNak_DoesNotAccumulateDeliveryCount(t *testing.T) {
	t.Parallel()
	b := startEmbedded(t, t.TempDir())
	publishTasks(t, b, "long")
	for range 6 {
		delivery := requireNextTask(t, b, "long")
		if delivery.Count > 2 {
			t.Fatalf("delivery count is %d, expected at most 2", delivery.Count)
		}
		delivery.Nak()
	}
	requireNextTask(t, b, "long").Ack()
	check(t, b.Barrier(newContext(t)))
}

func TestPublishChunk_BlocksWhenStreamIsFull(t *testing.T) {
	t.Parallel()
	// This test waits for no timeout, and a short chunkAckTimeout would redeliver chunks on a busy machine.
	options := testOptions
	options.Clock = clock.Clock{}
	b, err := Embed(newContext(t), options, t.TempDir())
	check(t, err)
	t.Cleanup(b.Close)
	ctx, cancel := context.WithCancel(newContext(t))
	defer cancel()
	chunk := Chunk{Attempt: "a", Data: make([]byte, b.ChunkSize())}
	for ; b.PublishChunk(ctx, &chunk, cancel) == nil; chunk.Index++ {
		if chunk.Index*len(chunk.Data) > maxChunkStreamBytes {
			t.Fatal("the stream accepted more than maxChunkStreamBytes")
		}
	}
	published := make(chan error, 1)
	go func() { published <- b.PublishChunk(newContext(t), &chunk, func() {}) }()
	for i, actual := range receiveChunks(t, b, chunk.Index+1) {
		if actual.Index != i {
			t.Fatalf("chunk index is %d, expected %d", actual.Index, i)
		}
	}
	if err := <-published; err != nil || b.RetryCount() != 0 {
		t.Errorf("back-pressure caused error %v and %d retries, expected neither", err, b.RetryCount())
	}
}

func TestBroker_MarksMalformedMessages(t *testing.T) {
	t.Parallel()
	b := startEmbedded(t, t.TempDir())
	future := nats.Header{messages.HeaderVersion: {"99"}, messages.HeaderAttempt: {"a"}, messages.HeaderIndex: {"0"}}
	for topic := range consumerNames {
		check(t, b.control.Publish(b.getSubject(topic), []byte("junk")))
		check(t, b.control.PublishMsg(&nats.Msg{Subject: b.getSubject(topic), Header: future, Data: []byte("{}")}))
	}
	for _, chunk := range receiveChunks(t, b, 2) {
		if chunk.Attempt != "" || requireNextTask(t, b, "").Malformed == nil {
			t.Errorf("%q was accepted as a valid message", chunk.Data)
		}
	}
}

func TestEmbed_DoesNotRedeliverEarlierTasks(t *testing.T) {
	t.Parallel()
	directory := t.TempDir()
	first := startEmbedded(t, directory)
	publishTasks(t, first, "a", "b")
	assertHistory(t, startEmbedded(t, directory), 0, time.Time{}) // The directory is locked, so Embed uses a temporary one.
	first.Close()

	second := startEmbedded(t, directory)
	restarted := time.Now()
	publishTasks(t, second, "c")
	requireNextTask(t, second, "c")
	assertHistory(t, second, 0, time.Time{}, "a", "b", "c")
	assertHistory(t, second, 2, time.Time{}, "b", "c")
	assertHistory(t, second, 4, time.Time{})
	assertHistory(t, second, 0, restarted, "c")
	assertHistory(t, second, 0, time.Now().Add(time.Hour))
}

func TestEmbed_RecoversFromCorruptFiles(t *testing.T) {
	t.Parallel()
	directory := t.TempDir()
	first := startEmbedded(t, directory)
	publishTasks(t, first, "a")
	first.Close()
	check(t, filepath.WalkDir(directory, func(path string, entry os.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		return os.WriteFile(path, bytes.Repeat([]byte("junk"), 30), 0o600)
	}))
	second := startEmbedded(t, directory)
	publishTasks(t, second, "b")
	requireNextTask(t, second, "b")
}

func TestRequest_ClassifiesErrors(t *testing.T) {
	t.Parallel()
	b := startEmbedded(t, t.TempDir())
	sendRequest := func(request any) (*string, error) {
		return Request[string](newContext(t), b, messages.TopicPlan, request)
	}
	if _, err := sendRequest("anyone"); !errors.Is(err, ErrNoWriter) {
		t.Errorf("without an RPC server: error is %v, expected ErrNoWriter", err)
	}
	oversized := strings.Repeat("x", 2<<20)
	malformed := make(chan error, 1)
	rpcServer := b.NewRPCServer(func(err error) { malformed <- err })
	defer rpcServer.Close()
	check(t, Handle(rpcServer, messages.TopicPlan, func(request *string) (*string, error) {
		return map[string]*string{"greet": new("hello"), "oversized": &oversized, oversized: new("received")}[*request], map[string]error{
			"reject": fmt.Errorf("wrapped: %w", &messages.RequestError{Kind: messages.StaleSession}), "fail": errors.New(oversized),
		}[*request]
	}))
	for request, expected := range map[string]string{"greet": "hello", "oversized": oversized, oversized: "received"} {
		if reply, err := sendRequest(request); err != nil || *reply != expected {
			t.Errorf("%.10s: wrong reply, or error %v", request, err)
		}
	}
	for request, expected := range map[any]messages.RequestErrorKind{
		"reject": messages.StaleSession, "fail": messages.Unavailable, 7: messages.ConfigMismatch,
	} {
		_, err := sendRequest(request)
		if requestErr, _ := errors.AsType[*messages.RequestError](err); requestErr == nil || requestErr.Kind != expected {
			t.Errorf("%.10v: error is %.80v, expected a RequestError of kind %s", request, err, expected)
		}
	}
	if len(malformed) != 1 {
		t.Error("the request of the wrong type was not reported")
	}
}
