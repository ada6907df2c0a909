package pending

import (
	"slices"
	"time"

	"github.com/millrace-io/millrace/pkg/messages"
)

// maxCleanupBatch bounds how long clean-up keeps a lister from its other work.
const maxCleanupBatch = 2000

// Cleanups schedules the committed files that a lister is to archive or delete. One
// batch is in progress at a time.
type Cleanups struct {
	resendInterval time.Duration
	// dueAt has each path from Schedule until Finish. queue has those that are not in batch, by time.
	dueAt map[string]time.Time
	queue []string

	batch  []messages.CleanupRequest
	sentAt time.Time
	// answered is true while the batch's results are being committed.
	answered bool
	// blocked has the paths whose offers were ignored.
	blocked map[string]bool
}

// NewCleanups returns a schedule that resends an unanswered batch after resendInterval.
func NewCleanups(resendInterval time.Duration) *Cleanups {
	return &Cleanups{resendInterval: resendInterval, dueAt: map[string]time.Time{}, blocked: map[string]bool{}}
}

// Schedule adds path, unless it is scheduled already. It is fastest in the order of dueAt.
func (c *Cleanups) Schedule(path string, dueAt time.Time) {
	if _, scheduled := c.dueAt[path]; scheduled {
		return
	}
	c.dueAt[path] = dueAt
	index, _ := slices.BinarySearchFunc(c.queue, dueAt.Add(1), func(queued string, at time.Time) int { return c.dueAt[queued].Compare(at) })
	c.queue = slices.Insert(c.queue, index, path)
}

// Block reports whether path's clean-up is due. The file may then have been moved
// already, so a new file at path cannot be decided until Finish returns that path.
func (c *Cleanups) Block(path string, now time.Time) bool {
	dueAt, scheduled := c.dueAt[path]
	if scheduled && !dueAt.After(now) {
		c.blocked[path] = true
	}
	return c.blocked[path]
}

// IsIdle reports whether no clean-up is due or in progress.
func (c *Cleanups) IsIdle(now time.Time) bool {
	return len(c.batch) == 0 && (len(c.queue) == 0 || c.dueAt[c.queue[0]].After(now))
}

// TakeDue returns the requests to send now, and the blocked paths that need none.
// newRequest returns nil for a file that is not to be cleaned up now.
func (c *Cleanups) TakeDue(now time.Time, newRequest func(path string) *messages.CleanupRequest) (requests []messages.CleanupRequest, unblocked []string) {
	if len(c.batch) > 0 && (c.answered || now.Sub(c.sentAt) < c.resendInterval) {
		return nil, nil
	}
	for ; len(c.queue) > 0 && len(c.batch) < maxCleanupBatch && !c.dueAt[c.queue[0]].After(now); c.queue = c.queue[1:] {
		if request := newRequest(c.queue[0]); request != nil {
			c.batch = append(c.batch, *request)
		} else {
			unblocked = c.remove(c.queue[0], unblocked)
		}
	}
	c.sentAt = now
	return c.batch, unblocked
}

// Accept reports whether results answer the batch in progress, for the first time.
func (c *Cleanups) Accept(results []messages.CleanupResult) bool {
	matches := func(request messages.CleanupRequest, result messages.CleanupResult) bool {
		return request.Location == result.Location && request.FileID == result.FileID
	}
	if c.answered || len(results) == 0 || !slices.EqualFunc(c.batch, results, matches) {
		return false
	}
	c.answered = true
	return true
}

// Finish ends the accepted batch, and returns its blocked paths.
func (c *Cleanups) Finish() (unblocked []string) {
	for i := range c.batch {
		unblocked = c.remove(c.batch[i].Location, unblocked)
	}
	c.batch, c.answered = nil, false
	return unblocked
}

func (c *Cleanups) remove(path string, unblocked []string) []string {
	if c.blocked[path] {
		unblocked = append(unblocked, path)
	}
	delete(c.blocked, path)
	delete(c.dueAt, path)
	return unblocked
}
