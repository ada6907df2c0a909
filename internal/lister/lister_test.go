package lister

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/millrace-io/millrace/internal/broker"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format/registry"
	"github.com/millrace-io/millrace/internal/source"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
	"github.com/millrace-io/millrace/pkg/messages"
)

// testLister is a Lister on a real broker, with a stub writer that grants every file.
type testLister struct {
	*Lister
	// checkOffer may reject an offer.
	checkOffer func(*messages.OfferFilesRequest) error

	mu      sync.Mutex
	session int
}

func newTestLister(t *testing.T, dirs ...string) *testLister {
	log := slog.New(slog.DiscardHandler)
	connection, err := broker.Embed(t.Context(), broker.Options{Pipeline: "p", Log: log}, t.TempDir())
	storagetest.RequireNoError(t, err)
	t.Cleanup(connection.Close)
	var settings []config.Source
	for _, dir := range dirs {
		settings = append(settings, config.Source{Path: dir})
	}
	sources, err := source.Open(settings, t.TempDir())
	storagetest.RequireNoError(t, err)
	b := &testLister{Lister: New(Options{Broker: connection, Log: log, Mode: Once, Sources: sources, Inputs: registry.Inputs()})}
	server := connection.NewRPCServer(func(err error) { t.Error(err) })
	t.Cleanup(server.Close)
	storagetest.RequireNoError(t, errors.Join(
		broker.Handle(server, messages.TopicRegisterSources, b.registerSources),
		broker.Handle(server, messages.TopicOfferFiles, b.offer),
		broker.Handle(server, messages.TopicPlan, func(*messages.PlanRequest) (*messages.Plan, error) { return &messages.Plan{}, nil }),
		broker.Handle(server, messages.TopicListingComplete, func(*messages.ListingComplete) (*struct{}, error) { return &struct{}{}, nil }),
		broker.Handle(server, messages.TopicPoll, func(*messages.PollRequest) (*messages.PollResponse, error) {
			return &messages.PollResponse{Idle: true}, nil
		}),
	))
	return b
}

func (b *testLister) registerSources(*messages.RegisterSourcesRequest) (*messages.SessionResponse, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return &messages.SessionResponse{Session: fmt.Sprint(b.session)}, nil
}

func (b *testLister) offer(offer *messages.OfferFilesRequest) (*messages.OfferFilesResponse, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	response := &messages.OfferFilesResponse{}
	for i := range offer.Files {
		response.Files = append(response.Files, messages.GrantedFile{Index: i})
	}
	for i := range offer.Paths {
		response.Unknown = append(response.Unknown, i)
	}
	return response, b.checkOffer(offer)
}

// runAndListPublished runs the lister, and returns the session in which each file was published.
func (b *testLister) runAndListPublished(t *testing.T) map[string]string {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	storagetest.RequireNoError(t, errors.Join(b.Run(ctx), ctx.Err()))
	sessions := map[string]string{}
	_, err := b.Broker.ReadHistory(ctx, 0, time.Time{}, func(_ time.Time, task *messages.Task) {
		for _, file := range task.Files {
			if _, twice := sessions[file.Path]; twice {
				t.Errorf("%s was published twice", file.Path)
			}
			sessions[file.Path] = task.Session
		}
	})
	storagetest.RequireNoError(t, err)
	return sessions
}

func createSourceDir(t *testing.T, name string) string {
	dir := t.TempDir()
	storagetest.RequireNoError(t, os.WriteFile(filepath.Join(dir, name), []byte("a\n1\n"), 0o600))
	return dir
}

func TestRun_PublishesWhileBacklogIsFull(t *testing.T) {
	b, offers := newTestLister(t, createSourceDir(t, "a.csv"), createSourceDir(t, "b.csv")), 0
	b.checkOffer = func(*messages.OfferFilesRequest) error {
		if offers++; offers > 1 && b.Counters.Tasks.Load() == 0 {
			return errors.New("the backlog is full")
		}
		return nil
	}
	if actual := b.runAndListPublished(t); len(actual) != 2 {
		t.Errorf("published %v", actual)
	}
}

func TestRun_RestartsListingInNewSession(t *testing.T) {
	b := newTestLister(t, createSourceDir(t, "a.csv"))
	b.checkOffer = func(offer *messages.OfferFilesRequest) error {
		if b.session = 1; offer.Session != "1" {
			return &messages.RequestError{Kind: messages.StaleSession}
		}
		return nil
	}
	if actual := b.runAndListPublished(t); actual["a.csv"] != "1" {
		t.Errorf("published %v", actual)
	}
}

func TestRun_ConfigMismatchEndsSingleRun(t *testing.T) {
	b := newTestLister(t, createSourceDir(t, "a.csv"))
	b.checkOffer = func(*messages.OfferFilesRequest) error {
		return &messages.RequestError{Kind: messages.ConfigMismatch, Reason: "no"}
	}
	err := b.Run(t.Context())
	if _, isConfigError := errors.AsType[*config.Error](err); !isConfigError || b.Counters.Tasks.Load() != 0 {
		t.Errorf("err = %v after %d tasks", err, b.Counters.Tasks.Load())
	}
}
