package pending

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/millrace-io/millrace/internal/policy"
)

const (
	// A backfill is admitted in portions of this size, so that new files wait little behind it.
	backfillBytes = 512 << 20
	backfillFiles = 10_000
	// maxSends is how often a request is sent before it is abandoned.
	maxSends = 3
	// maxBytesPerPathByte and pathOverhead bound the size of a path in JSON.
	maxBytesPerPathByte = 6
	pathOverhead        = 8
)

// Reason is why a file must be offered again. It also sets the request's priority.
type Reason int

// The reasons. Only Backfill has low priority.
const (
	Retry    Reason = iota // an attempt failed, or the record changed during it
	Outdated               // a newer version was offered while the file was pending
	Unlisted               // the file is unresolved or needed by a rebuild, and a listing omitted it
	Backfill               // a retry or replay command selected it
)

// RetryState is carried from one attempt at a file to the next.
type RetryState struct {
	Attempts                      int // that have failed
	NoSplit, Isolated, AllRejects bool
	// Growing asks for only the complete lines, because the file has kept growing from FirstSize.
	Growing   bool
	FirstSize int64
	// Omitted is policy.Input.Omitted, and Waited is true once the file has been delayed.
	Omitted, Waited bool
	Search          *policy.Search
}

// Request asks the lister to stat and offer one file.
type Request struct {
	Path   string
	Reason Reason
	Retry  RetryState
	Size   int64 // of a Backfill

	sends  int
	sentAt time.Time
}

// Queue holds each Request until its file is offered.
type Queue struct {
	resendInterval time.Duration
	admitted       map[string]*Request
	// deferred are the Backfill requests that wait for admission, in order.
	deferred      []*Request
	deferredPaths map[string]bool
	deferredBytes int64
}

// NewQueue returns a Queue that resends an unanswered request after resendInterval.
func NewQueue(resendInterval time.Duration) *Queue {
	return &Queue{resendInterval: resendInterval, admitted: map[string]*Request{}, deferredPaths: map[string]bool{}}
}

// Add enqueues request, unless its path is queued already. A Retry always
// replaces an admitted request, because it has state.
func (q *Queue) Add(request Request) {
	switch {
	case q.deferredPaths[request.Path]:
	case request.Reason != Retry && q.admitted[request.Path] != nil:
	case request.Reason == Backfill:
		q.deferred = append(q.deferred, &request)
		q.deferredPaths[request.Path] = true
		q.deferredBytes += request.Size
	default:
		q.admitted[request.Path] = &request
	}
}

// GetRetryState returns the state in the admitted request for path, if there is one.
func (q *Queue) GetRetryState(path string) RetryState {
	if request := q.admitted[path]; request != nil {
		return request.Retry
	}
	return RetryState{}
}

// Remove deletes the admitted request for path, if any.
func (q *Queue) Remove(path string) { delete(q.admitted, path) }

// IsAdmitted reports whether path has a request that is, or is about to be, sent.
func (q *Queue) IsAdmitted(path string) bool { return q.admitted[path] != nil }

// IsDeferred reports whether path waits for its turn in a backfill.
func (q *Queue) IsDeferred(path string) bool { return q.deferredPaths[path] }

// ListAdmitted iterates over the paths for which IsAdmitted is true.
func (q *Queue) ListAdmitted() iter.Seq[string] { return maps.Keys(q.admitted) }

// Len returns the number of requests.
func (q *Queue) Len() int { return len(q.admitted) + len(q.deferred) }

// GetDeferred returns the number and total size of the deferred files.
func (q *Queue) GetDeferred() (files int, bytes int64) { return len(q.deferred), q.deferredBytes }

// TakeDue returns the paths to send now, which fit in maxBytes of JSON. It also
// removes and returns the paths that the lister has not answered after maxSends,
// which happens if a file keeps changing or lacks its marker.
func (q *Queue) TakeDue(load Load, maxBytes int, now time.Time) (due, abandoned []string) {
	q.admitBackfill(load)
	for path, request := range q.admitted {
		switch {
		case now.Sub(request.sentAt) < q.resendInterval:
		case request.sends == maxSends:
			delete(q.admitted, path)
			abandoned = append(abandoned, path)
		case maxBytes >= 0:
			maxBytes -= maxBytesPerPathByte*len(path) + pathOverhead
			if maxBytes >= 0 || len(due) == 0 {
				request.sends++
				request.sentAt = now
				due = append(due, path)
			}
		}
	}
	slices.Sort(due)
	return due, abandoned
}

func (q *Queue) admitBackfill(load Load) {
	if load.OpenBytes > backfillBytes/2 || load.OpenFiles+len(q.admitted) > backfillFiles/2 {
		return
	}
	for bytes := load.OpenBytes; len(q.deferred) > 0 && bytes < backfillBytes && len(q.admitted) < backfillFiles; q.deferred = q.deferred[1:] {
		request := q.deferred[0]
		delete(q.deferredPaths, request.Path)
		q.deferredBytes -= request.Size
		q.admitted[request.Path] = request
		bytes += request.Size
	}
}
