package writer

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/millrace-io/millrace/internal/policy"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/internal/writer/commit"
	"github.com/millrace-io/millrace/internal/writer/pending"
	"github.com/millrace-io/millrace/pkg/messages"
)

// requestResendInterval is how long the lister has to answer a request for a path.
const requestResendInterval = 5 * time.Second

// session is the state that is dropped when the writer starts over. Tokens are
// valid only within one, which invalidates all work that was begun under another.
type session struct {
	id    string
	files *pending.Set
	queue *pending.Queue
	plan  messages.Plan
	hints *schema.Schema // the plan's Inferred
	// acceptedColumns, if not nil, are the only columns that the table may gain.
	acceptedColumns *schema.Schema
	// rebuild is set while a replacement for the table is being built.
	rebuild *rebuild
	// locating is true if the session only follows moved files.
	locating bool

	cleanups *pending.Cleanups
	// cleanupTried has the records whose clean-up waits for the next listing.
	cleanupTried map[*ledger.File]bool

	sourcesRegistered bool
	relistRequested   bool
	// unlisted has the files that the listing in progress has not offered, among those
	// whose deletion matters. It is nil between listings.
	unlisted        map[string]bool
	listingCount    int
	listingErrors   []string // of the last listing
	unreliableRoots []string // likewise
}

// startSession replaces the session. Only the committer calls it, on the loop.
func (w *Writer) startSession(next *rebuild) {
	if w.session != nil {
		w.session.files.DiscardAll()
	}
	state := w.options.Table.State
	s := &session{
		id:    fmt.Sprintf("%s.%d.%.8s", state.ID, state.Epoch, rand.Text()),
		files: pending.NewSet(), queue: pending.NewQueue(w.options.Broker.Clock.Scale(requestResendInterval)), rebuild: next, hints: &schema.Schema{},
	}
	s.cleanups = pending.NewCleanups(w.options.Broker.Clock.Scale(requestResendInterval))
	s.locating = w.options.LocateOnly || next != nil && !next.located && state.Totals.Ingested > 0
	original := w.committer.getOriginal(next != nil)
	s.acceptedColumns = w.options.Desired.GetAcceptedColumns(original)
	s.plan.Incomplete = s.acceptedColumns != nil
	s.plan.NoHivePartitioning = !*cmp.Or(w.options.Desired.Settings.HivePartitioning, new(true))
	if s.addHints(w.options.Desired.GetRetainedColumns(original)); s.plan.Incomplete || s.plan.NoHivePartitioning {
		s.plan.Version++
	}
	s.setDeleteFilters(state.DeleteFilters)
	w.session = s
	w.sessionID.Store(&s.id)
	w.committer.index = policy.NewIndex(state)
	if s.locating {
		return
	}
	paths := w.collectors.listAwaitedPaths()
	if next != nil {
		next.start(w.committer.newBuilder(true, w.getSearchRoots()))
	} else {
		s.setSchema(w.options.Table.Schema)
		for path, record := range state.Unresolved {
			if record.Details().Reingest != nil {
				paths = append(paths, path)
			}
		}
	}
	s.enqueueBackfill(state, paths)
}

// isRebuilding reports whether files go into the new table, and not into the current one.
func (s *session) isRebuilding() bool { return s.rebuild != nil && !s.locating }

func (s *session) setSchema(table *schema.Schema) {
	columns, provenance := schema.FormatFields(table.Fields()), table.Provenance()
	if len(columns) > 0 && (!slices.Equal(columns, s.plan.Columns) || !reflect.DeepEqual(provenance, s.plan.Provenance)) {
		s.plan.Columns, s.plan.Provenance = columns, provenance
		s.plan.Sampled = s.plan.Sampled || slices.ContainsFunc(table.Columns(), func(column schema.Column) bool { return !column.Empty })
		s.plan.Version++
	}
}

// addHints adds columns to the plan's Inferred.
func (s *session) addHints(columns []schema.Column) {
	if len(columns) == 0 {
		return
	}
	s.hints = s.hints.Overlay(columns, nil, false)
	s.plan.Inferred, s.plan.InferredTraits = schema.FormatFields(s.hints.Fields()), s.hints.Provenance().Traits
	s.plan.Version++
}

func (s *session) setDeleteFilters(filters []messages.DeleteFilter) {
	if len(filters) != len(s.plan.DeleteFilters) {
		s.plan.DeleteFilters = filters
		s.plan.Version++
	}
}

// enqueueBackfill requests paths in the order of their rows, so that few parts
// are rewritten twice. A pending file is retried anyway once its record has changed.
func (s *session) enqueueBackfill(state *ledger.State, paths []string) {
	getRecord := func(path string) *ledger.File { return cmp.Or(state.Files[path], &ledger.File{}) }
	slices.SortFunc(paths, func(a, b string) int { return cmp.Or(cmp.Compare(getRecord(a).ID, getRecord(b).ID), cmp.Compare(a, b)) })
	for _, path := range paths {
		if s.files.Get(path) == nil {
			s.queue.Add(pending.Request{Path: path, Reason: pending.Backfill, Size: max(getRecord(path).Size, 0)})
		}
	}
}

// retry revokes the files of requests, and has them offered again.
func (s *session) retry(requests []pending.Request) {
	for _, request := range requests {
		s.files.Remove(request.Path)
		s.queue.Add(request)
	}
}

// handleUnfinished queues the files that a commit left without an outcome.
func (s *session) handleUnfinished(unfinished *commit.Unfinished) {
	s.retry(unfinished.Retries)
	for _, file := range unfinished.Delayed {
		s.files.Delay(file, time.Now())
	}
	// A file that has taken a vacated path is new. Unless it was already held for the old one, the lister will offer it.
	for _, origin := range unfinished.Vacated {
		if s.files.IsDelayed(origin.Path) {
			s.retry([]pending.Request{{Path: origin.Path, Reason: pending.Retry}})
		} else if origin.State != ledger.Done && s.files.Get(origin.Path) == nil {
			s.queue.Add(pending.Request{Path: origin.Path, Reason: pending.Outdated})
		}
	}
}

// finishFile removes a file whose outcome is committed.
func (s *session) finishFile(path string) {
	if file := s.files.Get(path); file != nil && file.Outdated {
		s.queue.Add(pending.Request{Path: path, Reason: pending.Outdated})
	}
	s.files.Remove(path)
}
