package lister

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-io/millrace/internal/infer"
	"github.com/millrace-io/millrace/internal/source"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/pkg/messages"
)

const (
	// A daemon spends at most 1/listingDutyCycle of its time on full listings.
	listingDutyCycle  = 20
	concurrentStats   = 32
	listingBufferSize = 32 << 10
)

var listedFiles = sync.Pool{New: func() any { return new(infer.File) }}

// session is a lister's state within one session of one writer.
type session struct {
	*Lister
	id      string
	sources *source.ResolvedSources
	workers int
	// unmatchedPaths are locations that the writer requested and no source covers.
	unmatchedPaths []string
	// cleanups are the results that the next poll reports.
	cleanups []messages.CleanupResult
	// listed lets a walk continue while the writer handles an offer; nil ends it. It
	// holds pointers because each GC cycle scans its whole buffer, even when empty.
	listed chan *infer.File
}

func (s *session) run(ctx context.Context) error {
	if s.Mode == Watch {
		return s.watch(ctx)
	}
	if err := s.runFullListing(ctx, true); err != nil {
		return err
	}
	for {
		if err := s.waitForDebounce(ctx); err != nil {
			return err
		}
		response, err := requestWriter[messages.PollResponse](ctx, s.Lister, messages.TopicPoll, s.newPollRequest())
		if err != nil || response.Idle {
			return err
		}
		if err := s.handlePollResponse(ctx, response); err != nil {
			return err
		}
	}
}

func (s *session) newPollRequest() *messages.PollRequest {
	return &messages.PollRequest{Session: s.id, UntilIdle: s.Mode == Once, UnmatchedPaths: s.unmatchedPaths, Cleanups: s.cleanups}
}

func (s *session) handlePollResponse(ctx context.Context, response *messages.PollResponse) error {
	s.cleanups = s.runCleanups(ctx, response.Cleanups)
	if len(response.RelistPaths) > 0 && slices.ContainsFunc(s.Sources, func(source *source.Source) bool { return source.IsArchive }) {
		s.sources, _ = s.Sources.Resolve(ctx) // An archive may have been created since the listing.
	}
	s.unmatchedPaths = nil
	var covered []string
	for _, location := range response.RelistPaths {
		if owner, _ := s.sources.FindOwner(location); owner == nil {
			s.unmatchedPaths = append(s.unmatchedPaths, location)
		} else {
			covered = append(covered, location)
		}
	}
	if err := s.statAndOffer(ctx, covered, triggerRequested); err != nil || !response.Relist {
		return err
	}
	return s.runFullListing(ctx, true)
}

// waitForDebounce offers the debounced files once they are stable. A daemon has other
// work, so it does not wait for those that keep changing.
func (s *session) waitForDebounce(ctx context.Context) error {
	allDue := time.Now().Add(s.DebouncePeriod)
	for last := false; s.debouncer.isDelaying() && !last; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.debouncer.nextDeadline():
		}
		last = s.Mode == Watch && time.Now().After(allDue)
		if err := s.statAndOffer(ctx, s.debouncer.listDue(), triggerListed); err != nil {
			return err
		}
	}
	return nil
}

// registerSources registers the sources, and offers the files of those that need a move check.
func (s *session) registerSources(ctx context.Context) error {
	request := &messages.RegisterSourcesRequest{Fingerprint: s.Fingerprint, Listing: s.Mode != OnDemand}
	for _, resolved := range s.sources.All {
		request.Sources = append(request.Sources, resolved.Describe())
	}
	for {
		response, err := requestWriter[messages.SessionResponse](ctx, s.Lister, messages.TopicRegisterSources, request)
		if err != nil {
			return err
		}
		if s.id != "" && s.id != response.Session {
			return &messages.RequestError{Kind: messages.StaleSession, Reason: "the writer has started a new session"}
		}
		if s.id = response.Session; len(response.CheckMove) == 0 {
			return nil
		}
		for _, index := range response.CheckMove {
			moveCheck := &offerBatch{session: s, checked: &request.Sources[index]}
			listErr, err := s.list(ctx, s.sources.NewListing(s.Inputs), s.sources.All[index], func(file infer.File) error {
				if file.Err != nil || file.SkipReason != "" {
					return nil
				}
				moveCheck.checked.HasFiles = true
				return moveCheck.add(ctx, file, "")
			})
			if err = errors.Join(err, listErr); err == nil {
				err = moveCheck.flush(ctx)
			}
			if listErr != nil && s.Mode == Watch {
				err = &messages.RequestError{Kind: messages.ConfigMismatch, Reason: listErr.Error()}
			}
			if err != nil {
				return err
			}
			request.Sources[index].MoveChecked = true
		}
	}
}

// list returns the source's error and visit's separately.
func (s *session) list(ctx context.Context, listing *source.Listing, resolved *source.ResolvedSource, visit func(infer.File) error) (listErr, err error) {
	if s.listed == nil {
		s.listed = make(chan *infer.File, listingBufferSize)
	}
	walking, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		listErr = listing.List(walking, resolved, func(object storage.Object) error {
			file := listedFiles.Get().(*infer.File)
			*file = infer.File{Source: resolved, Object: object}
			s.listed <- file
			return walking.Err()
		})
		s.listed <- nil
	}()
	for file := <-s.listed; file != nil; file = <-s.listed {
		if err == nil {
			if err = visit(*file); err != nil {
				stop()
			}
		}
		listedFiles.Put(file)
	}
	if err != nil || listErr == nil {
		return nil, err
	}
	return fmt.Errorf("list %s: %w", resolved.Root, listErr), ctx.Err()
}

// runFullListing offers every file. If a command awaits the listing, it also waits
// for the debounced files.
func (s *session) runFullListing(ctx context.Context, awaited bool) error {
	var failures []error
	s.sources, failures = s.Sources.Resolve(ctx)
	if err := s.registerSources(ctx); err != nil || s.Mode == OnDemand {
		return err
	}
	if s.watcher != nil {
		s.watcher.watchSources(s.sources)
	}
	listing, files := s.sources.NewListing(s.Inputs), &offerBatch{session: s}
	end := &messages.ListingComplete{Session: s.id}
	for _, resolved := range s.sources.All {
		var evidence source.DeletionEvidence
		listErr, err := s.list(ctx, listing, resolved, func(file infer.File) error {
			evidence.Add(&file.Object)
			if state, offer := s.debouncer.check(&file, triggerListed); offer {
				return files.add(ctx, file, state)
			}
			return nil
		})
		if !evidence.IsReliable() {
			end.UnreliableRoots = append(end.UnreliableRoots, resolved.Root)
		}
		if err != nil {
			return err
		}
		if listErr != nil {
			failures = append(failures, listErr)
		}
	}
	if err := files.flush(ctx); err != nil {
		return err
	}
	if awaited {
		if err := s.waitForDebounce(ctx); err != nil {
			return err
		}
	}
	for _, failure := range failures {
		s.Counters.ListingErrors.Add(1)
		end.Errors = append(end.Errors, failure.Error())
	}
	s.Counters.Listings.Add(1)
	_, err := requestWriter[struct{}](ctx, s.Lister, messages.TopicListingComplete, end)
	return err
}

// trigger is why individual files are offered.
type trigger int

const (
	triggerListed    trigger = iota // by a listing, or at the end of a debounce period
	triggerRequested                // by the writer
	triggerModified                 // the operating system has reported a change
	triggerNotified                 // a notification says that they are complete
)

// statAndOffer offers individual files.
func (s *session) statAndOffer(ctx context.Context, locations []string, cause trigger) error {
	slices.Sort(locations) // An offer holds the files of one source.
	files := make([]infer.File, len(locations))
	var stats errgroup.Group
	stats.SetLimit(concurrentStats)
	listing := s.sources.NewListing(s.Inputs)
	for i, location := range locations {
		resolved, name := s.sources.FindOwner(location)
		if resolved == nil {
			s.debouncer.remove(location)
			continue
		}
		stats.Go(func() error {
			if object, released := listing.Stat(ctx, resolved, name); released {
				files[i] = infer.File{Source: resolved, Object: object}
			}
			return nil
		})
	}
	_ = stats.Wait()
	offers := &offerBatch{session: s}
	for i := range files {
		if files[i].Source == nil {
			s.debouncer.remove(locations[i])
		} else if state, offer := s.debouncer.check(&files[i], cause); offer {
			if err := offers.add(ctx, files[i], state); err != nil {
				return err
			}
		}
	}
	return offers.flush(ctx)
}

// watch runs a daemon's session.
func (s *session) watch(ctx context.Context) error {
	nextListing, err := s.runScheduledListing(ctx)
	if err != nil {
		return err
	}
	var waiting sync.WaitGroup
	defer waiting.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	responses := make(chan *messages.PollResponse, 1)
	wait := func() {
		request := s.newPollRequest()
		waiting.Go(func() {
			if response, err := requestWriter[messages.PollResponse](ctx, s.Lister, messages.TopicPoll, request); err != nil {
				cancel(err)
			} else {
				responses <- response
			}
		})
	}
	for wait(); err == nil; {
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case response := <-responses:
			err = s.handlePollResponse(ctx, response)
			wait()
		case first := <-s.events:
			err = s.handleEvents(ctx, first)
		case <-s.debouncer.nextDeadline():
			err = s.statAndOffer(ctx, s.debouncer.listDue(), triggerListed)
		case <-s.overflow:
			nextListing, err = s.runScheduledListing(ctx)
		case <-nextListing:
			nextListing, err = s.runScheduledListing(ctx)
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (s *session) runScheduledListing(ctx context.Context) (next <-chan time.Time, err error) {
	start := time.Now()
	err = s.runFullListing(ctx, false)
	// The duration may include waiting for the writer, so its effect is capped.
	return time.After(max(s.Interval, min(listingDutyCycle*time.Since(start), listingDutyCycle*s.Interval))), err
}
