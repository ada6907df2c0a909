package writer

import (
	"context"
	"maps"

	"github.com/millrace-io/millrace/internal/policy"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/internal/writer/commit"
	"github.com/millrace-io/millrace/internal/writer/pending"
)

// rebuild accumulates a new table. It replaces the old one in a single commit,
// once a full listing has ended and no file is open.
type rebuild struct {
	// triggers are the rewritten files that started it, if the user did not.
	triggers []policy.Input
	// located is true once a session has followed the moved files, which the old table's records must show.
	located bool

	// The committer owns these.
	builder *commit.Builder
	// requestedUnlisted is true once the old files that the listing omitted have been requested.
	requestedUnlisted bool

	// The loop owns these.
	unreadable      map[string]string // see policy.RebuildResult
	minListingCount int
}

func (r *rebuild) start(builder *commit.Builder) {
	r.builder = builder
	r.unreadable = map[string]string{}
	r.minListingCount = 1
}

// advanceRebuild adds ready to the session's rebuild or, if there are none, tries to finish it.
func (c *committer) advanceRebuild(ctx context.Context, s *session, ready []*pending.File) error {
	if s.locating {
		c.writer.loop.do(func() { c.writer.startSession(&rebuild{triggers: s.rebuild.triggers, located: true}) })
		return nil
	}
	if len(ready) == 0 {
		return c.finishRebuild(ctx, s)
	}
	unfinished := s.rebuild.builder.Add(ctx, ready)
	c.writer.Counters.Retries.Add(int64(unfinished.FailedAttempts))
	c.writer.loop.do(func() {
		s.setSchema(s.rebuild.builder.Schema())
		s.handleUnfinished(&unfinished)
		for path, reason := range unfinished.Unreadable {
			s.files.Remove(path)
			s.rebuild.unreadable[path] = reason
		}
	})
	return nil
}

func (c *committer) finishRebuild(ctx context.Context, s *session) error {
	w, r, state := c.writer, s.rebuild, c.table.State
	rebuilt := policy.RebuildResult{Records: map[string]*ledger.File{}}
	for _, outcome := range r.builder.Outcomes() {
		rebuilt.Records[outcome.Path] = outcome.Record
	}
	if !r.requestedUnlisted {
		r.requestedUnlisted = true
		w.loop.do(func() {
			for path, record := range state.Files {
				if _, decided := rebuilt.Records[path]; !decided && policy.HasRowsToRebuild(record) {
					w.requestUnlisted(path)
				}
			}
		})
		return nil
	}
	active := false
	w.loop.do(func() {
		rebuilt.Unreadable = maps.Clone(r.unreadable)
		rebuilt.ListingErrors = s.listingErrors
		load := s.files.GetLoad()
		active = load.OpenFiles+load.ReadyFiles > 0
	})
	if active {
		return nil // A file was offered after this job was selected.
	}
	settings := w.options.Desired.NewSettings("", "", true)
	if refusal := policy.CheckRebuild(state, rebuilt, settings); refusal != nil {
		return c.handleRefusedRebuild(ctx, s, refusal)
	}
	if settings.Force {
		r.builder.ForceRemovals()
	}
	r.builder.FinishRebuild(settings)
	return c.commitBuilder(ctx, r.builder, func() {
		s.rebuild = nil
		// A file granted during the commit has the old table's record and the rebuild's settings.
		for file := range s.files.All() {
			file.Input.Record = &ledger.File{}
		}
		s.enqueueBackfill(state, w.collectors.listAwaitedPaths())
	})
}

// handleRefusedRebuild holds the files that triggered the rebuild. If the user
// requested it, a daemon waits for unreadable files, and otherwise the writer stops.
func (c *committer) handleRefusedRebuild(ctx context.Context, s *session, refusal *policy.RebuildRefusedError) error {
	w, r := c.writer, s.rebuild
	switch {
	case len(r.triggers) > 0:
		r.builder.Discard()
		builder := c.newBuilder(false, nil)
		for i := range r.triggers {
			trigger := &r.triggers[i]
			if trigger.Record != c.table.State.Files[trigger.Path] {
				continue // Its content has moved since.
			}
			builder.Update(trigger, policy.Hold("rewritten after ingestion, but "+refusal.Error()+"; to replace only this file's rows: "+trigger.FormatRetry()))
		}
		return c.commitBuilder(ctx, builder, func() {
			w.collectors.emit(rebuildAbandoned{})
			w.startSession(nil)
		})
	case refusal.Temporary && w.options.Daemon:
		w.options.Log.Warn("the rebuild waits for the next listing", "reason", refusal.Error())
		r.requestedUnlisted = false
		w.loop.do(func() { r.minListingCount = s.listingCount + 1 })
		return nil
	}
	return refusal
}
