package writer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-io/millrace/internal/broker"
	"github.com/millrace-io/millrace/internal/policy"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/source"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/internal/writer/pending"
	"github.com/millrace-io/millrace/pkg/messages"
)

// maxOpenFiles bounds the backlog that is held in memory.
const maxOpenFiles = 100_000

var (
	errStaleSession = &messages.RequestError{Kind: messages.StaleSession, Reason: "the writer has started a new session"}
	errBacklogFull  = errors.New("the backlog is full")
)

func newConfigMismatch(err error) error {
	return &messages.RequestError{Kind: messages.ConfigMismatch, Reason: err.Error()}
}

func (w *Writer) startRPCServer(ctx context.Context) (*broker.RPCServer, error) {
	server := w.options.Broker.NewRPCServer(w.countMalformed)
	return server, errors.Join(
		broker.Handle(server, messages.TopicRegisterSources, withContext(ctx, w.handleRegisterSources)),
		broker.Handle(server, messages.TopicOfferFiles, withContext(ctx, w.handleOfferFiles)),
		broker.Handle(server, messages.TopicPoll, withContext(ctx, w.handlePoll)),
		broker.Handle(server, messages.TopicPlan, w.handlePlan),
		broker.Handle(server, messages.TopicListingComplete, w.handleListingComplete),
		broker.Handle(server, messages.TopicHeartbeat, w.handleHeartbeat),
	)
}

func withContext[Request, Response any](ctx context.Context, handle func(context.Context, *Request) (*Response, error)) func(*Request) (*Response, error) {
	return func(request *Request) (*Response, error) { return handle(ctx, request) }
}

// doInSession runs handle on the loop, if id is the current session's.
func (w *Writer) doInSession(id string, handle func(*session) error) (err error) {
	w.loop.do(func() {
		if err = errStaleSession; id == w.session.id {
			err = handle(w.session)
		}
	})
	return err
}

func (w *Writer) checkFingerprint(role, fingerprint string) error {
	if fingerprint == w.options.Fingerprint {
		return nil
	}
	w.Counters.ConfigMismatches.Add(1)
	return newConfigMismatch(fmt.Errorf("this %s's settings (%s) are not the writer's (%s): give every role the same sources, columns, filter and format",
		role, fingerprint, w.options.Fingerprint))
}

func (w *Writer) handleRegisterSources(ctx context.Context, request *messages.RegisterSourcesRequest) (response *messages.SessionResponse, err error) {
	if err := w.checkFingerprint("lister", request.Fingerprint); err != nil {
		return nil, err
	}
	if err := w.applyNamedMoves(ctx, request.Sources); err != nil {
		return nil, err
	}
	w.loop.do(func() {
		response = &messages.SessionResponse{Session: w.session.id}
		w.View(func(snapshot *table.Snapshot) {
			response.CheckMove, err = w.sources.register(snapshot.State, w.options.Desired, request.Sources)
			if err == nil && len(response.CheckMove) == 0 {
				w.startListing(snapshot.State, request.Listing)
			}
		})
	})
	return response, err
}

func (w *Writer) startListing(state *ledger.State, listingFollows bool) {
	s := w.session
	first := !s.sourcesRegistered
	s.sourcesRegistered = true
	if !listingFollows {
		s.listingCount++ // There is none to wait for.
		w.sources.cleaned = nil
		return
	}
	s.relistRequested = false
	s.unlisted = policy.ListWatchedPaths(state, w.options.Desired.Settings.OnDelete, w.sources.roots)
	if s.cleanupTried = map[*ledger.File]bool{}; first {
		w.scheduleAllCleanups(state)
	}
	w.collectors.emit(listingStarted{})
}

func (w *Writer) handlePlan(request *messages.PlanRequest) (*messages.Plan, error) {
	plan := new(messages.Plan)
	return plan, w.doInSession(request.Session, func(s *session) error {
		proposed, err := schema.ParseFields(request.Proposed)
		if err != nil {
			return err
		}
		if !s.plan.Sampled && len(proposed)+len(request.Notes) > 0 {
			s.plan.Sampled = true
			s.addHints(slices.DeleteFunc(schema.ListColumns(proposed, &messages.Provenance{Traits: request.ProposedTraits}), func(column schema.Column) bool {
				return s.acceptedColumns != nil && !s.acceptedColumns.Contains(column.Name)
			}))
			for _, note := range request.Notes {
				w.addNote(note)
			}
		}
		*plan = s.plan
		return nil
	})
}

func (w *Writer) addNote(text string) {
	w.options.Log.Info(text)
	w.collectors.emit(noteAdded{text})
}

func (w *Writer) handleListingComplete(request *messages.ListingComplete) (*struct{}, error) {
	return &struct{}{}, w.doInSession(request.Session, func(s *session) error {
		s.listingErrors, s.unreliableRoots = request.Errors, request.UnreliableRoots
		// A stat of each omitted path shows whether it was deleted, which resolves it.
		if s.rebuild == nil && !s.locating && len(request.Errors) == 0 {
			for path := range s.unlisted {
				w.requestUnlisted(path)
			}
		}
		s.unlisted = nil
		s.listingCount++
		if !s.locating || s.rebuild == nil {
			w.collectors.emit(listingEnded{request.Errors})
		}
		if w.options.Daemon {
			for _, message := range request.Errors {
				w.options.Log.Error("a source could not be listed", "err", message)
			}
		}
		return nil
	})
}

func (w *Writer) handlePoll(ctx context.Context, request *messages.PollRequest) (*messages.PollResponse, error) {
	link := w.options.Broker
	ctx, cancel := context.WithTimeout(ctx, link.Clock.Scale(broker.LongPollTimeout))
	defer cancel()
	err := w.doInSession(request.Session, func(s *session) error {
		for _, path := range request.UnmatchedPaths {
			s.queue.Remove(path)
			w.collectors.emit(requestAbandoned{path, source.ErrNotCovered.Error()})
			w.forgetIfExcluded(path)
		}
		w.acceptCleanups(s, request.Cleanups)
		return nil
	})
	if err != nil {
		return nil, err
	}
	response, stale := &messages.PollResponse{}, false
	err = w.loop.waitUntil(ctx, func() bool {
		s := w.session
		if stale = request.Session != s.id; stale {
			return true
		}
		var abandoned []string
		response.Cleanups = w.takeDueCleanups(time.Now())
		response.RelistPaths, abandoned = s.queue.TakeDue(s.files.GetLoad(), link.MaxPayload(), time.Now())
		w.abandonRequests(abandoned)
		response.Relist = s.relistRequested
		response.Idle = request.UntilIdle && w.isIdle()
		return len(response.RelistPaths)+len(abandoned)+len(response.Cleanups) > 0 || response.Relist || response.Idle
	})
	switch {
	case stale:
		return nil, errStaleSession
	case err != nil && !errors.Is(err, context.DeadlineExceeded):
		return nil, errStopped
	}
	return response, nil
}

// forgetIfExcluded drops the record of a file without rows that a source's selection no longer lists.
func (w *Writer) forgetIfExcluded(path string) {
	s := w.session
	if s.rebuild != nil || s.files.Get(path) != nil || !slices.ContainsFunc(w.sources.roots, func(root string) bool { return policy.ContainsDir(root, path) }) {
		return
	}
	w.View(func(snapshot *table.Snapshot) {
		in := policy.Input{Path: path, Record: snapshot.State.Files[path], Listing: messages.OfferedFile{Missing: true}, Settings: &policy.Settings{}}
		if policy.Decide(&in).Action == policy.Forget {
			s.files.AddReady(&pending.File{Input: in}, time.Now())
		}
	})
}

func (w *Writer) abandonRequests(paths []string) {
	const reason = "it is still changing, or its directory lacks the marker"
	for _, path := range paths {
		if w.session.isRebuilding() {
			w.session.rebuild.unreadable[path] = reason
		}
		w.collectors.emit(requestAbandoned{path, reason})
	}
}

func (w *Writer) isIdle() bool {
	s := w.session
	return s.files.GetLoad().Files+s.queue.Len() == 0 && s.rebuild == nil && !w.sources.unsaved && !w.committer.busy && s.cleanups.IsIdle(time.Now())
}

func (w *Writer) handleHeartbeat(heartbeat *messages.ParserHeartbeat) (response *messages.SessionResponse, err error) {
	if !heartbeat.Deregister {
		err = w.checkFingerprint("parser", heartbeat.Fingerprint)
	}
	w.loop.do(func() {
		w.parsers.update(heartbeat, err != nil)
		response = &messages.SessionResponse{Session: w.session.id}
	})
	return response, err
}
