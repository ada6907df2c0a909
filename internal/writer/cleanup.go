package writer

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/millrace-io/millrace/internal/policy"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/internal/writer/pending"
	"github.com/millrace-io/millrace/pkg/messages"
)

// A lister moves or deletes a committed file first, and the ledger records that
// afterwards. After a crash in between, the file is still due, so the next session
// requests it again and the lister finds it in the archive. A deletion leaves no such
// evidence, so it is verified and recorded as ledger.File.Deleting beforehand.

// getCleanup returns when record's file is due for clean-up, and the source that says so, or nil.
func (w *Writer) getCleanup(record *ledger.File) (dueAt time.Time, source *messages.Source) {
	if len(w.sources.cleaned) == 0 || !policy.MayCleanUp(record) {
		return dueAt, nil
	}
	for i := range w.sources.cleaned {
		if source := &w.sources.cleaned[i]; policy.ContainsDir(source.Root, record.Path) && !policy.IsBelowAny(w.sources.archives, record.Path) {
			if dueAt, allowed := policy.GetCleanupTime(record, source.Cleanup.After, source.Cleanup.Archive != ""); allowed {
				return dueAt, source
			}
			break
		}
	}
	return dueAt, nil
}

// scheduleCleanup runs on the loop. record may be nil.
func (w *Writer) scheduleCleanup(record *ledger.File) {
	s := w.session
	if dueAt, source := w.getCleanup(record); source != nil && !s.isRebuilding() && !s.cleanupTried[record] {
		s.cleanups.Schedule(record.Path, dueAt)
	}
}

func (w *Writer) scheduleAllCleanups(state *ledger.State) {
	if len(w.sources.cleaned) == 0 {
		return
	}
	records := slices.DeleteFunc(slices.Collect(maps.Values(state.Files)), func(record *ledger.File) bool { return !policy.MayCleanUp(record) })
	slices.SortFunc(records, func(a, b *ledger.File) int { return cmp.Compare(a.At, b.At) })
	for _, record := range records {
		w.scheduleCleanup(record)
	}
}

// takeDueCleanups runs on the loop.
func (w *Writer) takeDueCleanups(now time.Time) (requests []messages.CleanupRequest) {
	s := w.session
	if s.cleanups.IsIdle(now) {
		return nil
	}
	w.View(func(snapshot *table.Snapshot) {
		var unblocked []string
		requests, unblocked = s.cleanups.TakeDue(now, func(path string) *messages.CleanupRequest {
			record := snapshot.State.Files[path]
			dueAt, source := w.getCleanup(record)
			if source == nil || dueAt.After(now) || s.files.Get(path) != nil {
				return nil
			}
			name, _ := ledger.RelativePath(source.Root, path)
			return &messages.CleanupRequest{
				Location: path, FileID: record.ID, Stat: record.Stat, Content: record.Content, FindOnly: s.locating,
				Verify:    source.Cleanup.Archive == "" && !record.Deleting,
				NameTaken: source.Cleanup.Archive != "" && snapshot.State.Files[source.Cleanup.Archive+"/"+name] != nil,
			}
		})
		s.requestAgain(unblocked)
	})
	return requests
}

// acceptCleanups has the committer record results. It runs on the loop.
func (w *Writer) acceptCleanups(s *session, results []messages.CleanupResult) {
	if s.cleanups.Accept(results) {
		w.committer.queue = append(w.committer.queue, func(ctx context.Context) error { return w.committer.commitCleanups(ctx, s, results) })
	}
}

func (c *committer) commitCleanups(ctx context.Context, s *session, results []messages.CleanupResult) error {
	w := c.writer
	change, current := &table.Change{Kind: ledger.Admin}, false
	w.loop.do(func() {
		if current = w.session == s; w.sources.unsaved {
			change.Sources = w.sources.known // They have the archive.
		}
	})
	if !current {
		return nil
	}
	var event cleanedUp
	for _, result := range results {
		record := c.table.State.Files[result.Location]
		switch {
		case result.State == messages.CleanupFailed:
			w.options.Log.Info("clean-up failed", "path", result.Location, "err", result.Error)
			event.failures = append(event.failures, result)
		case record == nil || record.ID != result.FileID || result.State == messages.CleanupSkipped:
		case result.State == messages.CleanupVerified:
			deleting := *record
			deleting.Deleting = true
			change.Files = append(change.Files, &deleting)
		case result.Archived == "":
			change.Files = append(change.Files, policy.NewDeletedRecord(record, result.State == messages.CleanupMissing))
		default:
			records := policy.ApplyArchive(record, c.table.State.Files[result.Archived], result.Archived, result.Stat)
			c.index.Add(records.Moved)
			if change.Files = append(change.Files, records.Moved); records.Vacated != nil {
				change.Files = append(change.Files, records.Vacated)
			} else {
				change.RemoveFiles = append(change.RemoveFiles, record.Path)
			}
		}
		if result.State == messages.CleanupDone {
			event.count++
		}
	}
	if len(change.Files) > 0 {
		if _, err := c.commitChange(ctx, change); err != nil {
			return err
		}
	}
	w.loop.do(func() {
		for _, result := range results {
			if result.State == messages.CleanupFailed || result.State == messages.CleanupSkipped {
				s.cleanupTried[c.table.State.Files[result.Location]] = true
			}
		}
		s.requestAgain(s.cleanups.Finish())
		for _, record := range change.Files {
			w.scheduleCleanup(record)
		}
		w.collectors.emit(event)
	})
	return nil
}

func (s *session) requestAgain(paths []string) {
	for _, path := range paths {
		s.queue.Add(pending.Request{Path: path, Reason: pending.Outdated})
	}
}
