package writer

import (
	"context"
	"errors"
	"time"

	"github.com/millrace-io/millrace/internal/policy"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/internal/writer/commit"
	"github.com/millrace-io/millrace/internal/writer/pending"
)

// While other files are open, a commit waits for this much work or for this long.
const (
	commitBytes = 256 << 20
	commitFiles = 50_000
	commitDelay = 5 * time.Second
	// A daemon does not delay ready files for open ones that send no chunks.
	stallDelay = 300 * time.Millisecond
	// In a daemon, a delayed file waits moveGracePeriod longer than a new one takes to be
	// listed, and at most maxMoveDelay for a busy pipeline.
	moveGracePeriod = time.Second
	maxMoveDelay    = 15 * time.Second
)

var errDrained = errors.New("the writer has drained")

// commitJob runs on the committer's goroutine.
type commitJob func(context.Context) error

// committer is the only goroutine that changes the table, so it reads the table
// without a lock. It runs one job at a time, which the loop selects.
type committer struct {
	writer  *Writer
	table   *table.Table
	stopped chan struct{}

	index    *policy.Index // set with each session
	fatalErr error         // of a commit; the table accepts none after it

	// The loop owns these.
	queue         []commitJob
	busy, drained bool
}

func newCommitter(w *Writer) *committer {
	return &committer{writer: w, table: w.options.Table, stopped: make(chan struct{})}
}

func (c *committer) run(ctx context.Context) error {
	loop := c.writer.loop
	for ctx.Err() == nil {
		var job commitJob
		if loop.waitUntil(ctx, func() bool { job = c.selectJob(); c.busy = job != nil; return c.busy }) != nil {
			break
		}
		err := job(ctx)
		loop.do(func() { c.busy = false })
		switch {
		case errors.Is(err, errDrained):
			return nil
		case err != nil:
			return err
		case c.fatalErr != nil:
			return c.fatalErr
		}
	}
	return nil
}

// submit runs job between commits, and returns its error.
func (c *committer) submit(ctx context.Context, job commitJob) error {
	done := make(chan error, 1)
	c.writer.loop.do(func() {
		c.queue = append(c.queue, func(jobCtx context.Context) error {
			if ctx.Err() == nil {
				done <- job(jobCtx)
			}
			return nil
		})
	})
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-c.stopped:
		return errStopped
	}
}

// selectJob returns the next job, or nil if none is due. It runs on the loop.
func (c *committer) selectJob() commitJob {
	s := c.writer.session
	c.releaseDelayed(s)
	switch {
	case c.drained && s.rebuild != nil:
		return func(context.Context) error { return errDrained }
	case c.drained:
		ready := s.files.TakeReady()
		return func(ctx context.Context) error {
			if err := c.commitFiles(ctx, ready); err != nil {
				return err
			}
			return errDrained
		}
	case c.isCommitDue():
		ready := s.files.TakeReady()
		if s.isRebuilding() || s.rebuild != nil && len(ready) == 0 {
			return func(ctx context.Context) error { return c.advanceRebuild(ctx, s, ready) }
		}
		// A queued job runs next, so that neither kind of job starves the other.
		queued := c.popQueued()
		return func(ctx context.Context) error {
			err := c.commitFiles(ctx, ready)
			if err == nil && queued != nil {
				return queued(ctx)
			}
			if err == nil {
				err = c.autoCompact(ctx)
			}
			return err
		}
	}
	return c.popQueued()
}

// releaseDelayed ends the wait of the delayed files, once no other file can take their content.
func (c *committer) releaseDelayed(s *session) {
	load, options := s.files.GetLoad(), &c.writer.options
	if load.DelayedFiles == 0 {
		return
	}
	idle := load.Files == load.DelayedFiles && s.queue.Len() == 0 && s.unlisted == nil
	if options.Daemon {
		delay := options.Broker.Clock.Scale(maxMoveDelay) - time.Since(load.FirstDelayed)
		if idle {
			delay = min(delay, options.DebouncePeriod+options.Broker.Clock.Scale(moveGracePeriod)-time.Since(load.LastDelayed))
		}
		if idle = delay <= 0; !idle {
			c.writer.loop.wakeAfter(delay)
		}
	}
	if idle {
		s.files.ReleaseDelayed(time.Now())
	}
}

func (c *committer) popQueued() (job commitJob) {
	if len(c.queue) > 0 {
		job, c.queue = c.queue[0], c.queue[1:]
	}
	return job
}

func (c *committer) isCommitDue() bool {
	w, s := c.writer, c.writer.session
	load := s.files.GetLoad()
	idle := load.OpenFiles == 0
	switch {
	case load.ReadyFiles == 0 && s.rebuild != nil:
		return idle && load.DelayedFiles == 0 && s.listingCount >= max(s.rebuild.minListingCount, 1) && s.queue.Len() == 0 && s.cleanups.IsIdle(time.Now())
	case load.ReadyFiles == 0:
		return idle && s.listingCount > 0 && w.sources.unsaved
	case idle || load.ReadyBytes >= commitBytes || load.ReadyFiles >= commitFiles:
		return true
	}
	delay := commitDelay - time.Since(load.ReadySince)
	if w.options.Daemon {
		delay = min(delay, stallDelay-time.Since(w.receiver.LastChunkAt()))
	}
	if delay > 0 {
		w.loop.wakeAfter(delay)
	}
	return delay <= 0
}

// getOriginal returns the table whose files are being ingested again, or nil.
func (c *committer) getOriginal(rebuild bool) *ledger.TableMetadata {
	if rebuild && len(c.table.State.Columns) > 0 {
		return &c.table.State.TableMetadata
	}
	return c.writer.options.Desired.Original
}

func (c *committer) newBuilder(rebuild bool, roots []string) *commit.Builder {
	options := commit.Options{
		Snapshot: c.table.Snapshot, Settings: &c.writer.options.Desired.Settings, Format: c.writer.format, Rebuild: rebuild,
		DeclaredFields: c.writer.options.DeclaredFields, Index: c.index, Roots: roots,
		AcceptedColumns: c.writer.options.Desired.GetAcceptedColumns(c.getOriginal(rebuild)),
	}
	return commit.NewBuilder(options)
}

func (c *committer) commitFiles(ctx context.Context, ready []*pending.File) error {
	w := c.writer
	var roots []string
	w.loop.do(func() { roots = w.getSearchRoots() })
	builder := c.newBuilder(false, roots)
	unfinished := builder.Add(ctx, ready)
	return c.commitBuilder(ctx, builder, func() {
		w.Counters.Retries.Add(int64(unfinished.FailedAttempts))
		w.session.handleUnfinished(&unfinished)
		if len(unfinished.RebuildTriggers) > 0 {
			w.startSession(&rebuild{triggers: unfinished.RebuildTriggers})
		}
	})
}

// commitBuilder commits builder's change. It then reports the outcomes and calls
// onCommitted, in one event.
func (c *committer) commitBuilder(ctx context.Context, builder *commit.Builder, onCommitted func()) error {
	w := c.writer
	change, err := builder.Build(c.table.Staging)
	if err != nil {
		return err
	}
	w.loop.do(func() {
		if w.session.locating && w.session.rebuild != nil {
			change.Sources = w.sources.known // The settings change only with the rows.
		} else if w.sources.unsaved || change.Kind == ledger.Rebuild {
			change.Settings = &w.options.Desired.Settings
			change.Sources = w.sources.known
			w.sources.unsaved = false
		}
	})
	var event *committed
	if len(change.Files)+len(change.RemoveFiles) > 0 || change.Settings != nil {
		if event, err = c.commitChange(ctx, change); err != nil {
			return err
		}
	}
	w.loop.do(func() {
		w.session.setSchema(c.table.Schema)
		if event != nil {
			w.collectors.emit(*event)
		}
		outcomes := builder.Outcomes()
		for i := range outcomes {
			w.session.finishFile(outcomes[i].Path)
			w.addOutcome(&outcomes[i])
			c.logOutcome(&outcomes[i])
		}
		onCommitted()
		for i := range outcomes {
			w.scheduleCleanup(outcomes[i].Record)
		}
	})
	return nil
}

// commitChange is the writer's only call of Table.Commit.
func (c *committer) commitChange(ctx context.Context, change *table.Change) (*committed, error) {
	state, log := c.table.State, c.writer.options.Log
	start, oldRowCount := time.Now(), state.Totals.Rows.Written
	entry, err := c.table.Commit(ctx, change)
	if err != nil {
		c.fatalErr = err
		return nil, err
	}
	c.writer.Counters.Commits.Add(1)
	event := &committed{entry: entry}
	if len(entry.Files)+len(entry.Parts) == 0 {
		return event, nil
	}
	addedRows := state.Recent[len(state.Recent)-1].Rows
	event.removedRows = oldRowCount + addedRows - state.Totals.Rows.Written
	log.Info("committed", "commit", entry.Commit, "kind", entry.Kind, "files", len(entry.Files), "parts", len(entry.Parts),
		"rows", addedRows, "duration", time.Since(start).Round(time.Millisecond))
	return event, nil
}

func (c *committer) logOutcome(outcome *commit.Outcome) {
	options, record := &c.writer.options, outcome.Record
	if !options.Daemon || !outcome.Changed || record == nil {
		return
	}
	if record.State == ledger.Failed || record.State == ledger.Held {
		options.Log.Warn("file "+record.State.String(), "path", record.Path, "reason", record.Details().Reason)
	}
	if len(outcome.NewColumns) > 0 {
		options.Log.Info("new columns", "path", record.Path, "columns", outcome.NewColumns)
	}
	for _, note := range outcome.Notes {
		options.Log.Info("file note", "path", record.Path, "note", note)
	}
}

// autoCompact merges small parts, if that is enabled and no file is waiting.
func (c *committer) autoCompact(ctx context.Context) (err error) {
	w, idle := c.writer, false
	if w.options.AutoCompact {
		w.loop.do(func() { idle = w.session.files.GetLoad().ReadyFiles == 0 && w.session.rebuild == nil })
	}
	if !idle {
		return nil
	}
	if change := c.table.PlanCompaction(true); change != nil {
		_, err = c.commitChange(ctx, change)
	}
	return err
}
