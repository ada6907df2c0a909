package table

import (
	"context"

	"github.com/millrace-io/millrace/internal/table/ledger"
)

// CountPartChanges returns how many parts a ledger.Delete would write and retire.
func (s *Snapshot) CountPartChanges(change *Change) (written, retired int) {
	plan := &partPlan{before: s, format: s.Format, fields: s.Fields, entry: &ledger.Entry{Commit: s.State.Commit + 1}}
	plan.planChange(change)
	return len(plan.parts), len(plan.entry.RemoveParts)
}

// pruneHistory follows a published ledger.Delete. It replaces the ledger's entries,
// whose statistics and part names have deleted values, with a checkpoint. After a
// crash, the next ledger.Delete completes it.
func (t *Table) pruneHistory(ctx context.Context, purge bool) error {
	if purge && t.State.LogState.Open {
		// The version that removed the parts has their names, so it cannot be the one that stays.
		if _, err := t.commit(ctx, &Change{Kind: ledger.Delete, releaseRetained: true, forceCheckpoint: true}); err != nil {
			return err
		}
		if err := t.Format.TableFormat.PurgeLog(ctx, t.getFormatTable()); err != nil {
			return err
		}
	}
	t.snapshotMu.Lock()
	t.State.PendingPublish = ledger.PublishActions{} // They are complete and durable.
	t.snapshotMu.Unlock()
	return t.log.WriteCheckpoint(ctx, t.Staging, t.State)
}
