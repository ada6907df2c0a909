package table

import (
	"context"
	"time"

	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/internal/tableformat"
)

const defaultRetention = 7 * 24 * time.Hour

// prepareLog decides whether the entry's removed parts are retained or deleted,
// and prepares the table log's next version.
func (t *Table) prepareLog(ctx context.Context, plan *partPlan, change *Change) error {
	entry, next := plan.entry, plan.format.TableFormat
	logState := t.State.LogState
	entry.Retain = logState.Open && next.Capabilities().Versioned && len(plan.fields) > 0
	entry.Release = len(t.State.Retained)
	if entry.Retain && !change.releaseRetained {
		entry.Release = t.countExpiredParts(entry.At)
	}
	if logState.Open && !entry.Retain {
		var err error
		if entry.Remove, err = t.Format.TableFormat.ListLog(ctx, t.getFormatTable()); err != nil {
			return err
		}
		entry.LogState = &ledger.TableLogState{Versions: logState.Versions}
	}
	for _, part := range t.State.Retained[:entry.Release] {
		entry.Remove = append(entry.Remove, part.Name)
	}
	if !entry.Retain {
		entry.Remove = append(entry.Remove, entry.RemoveParts...)
	}
	table := tableformat.Table{Store: t.Store, State: t.State, Fields: plan.fields, Partitions: plan.format.Partitions}
	return wrapExternalCommit(next.PrepareCommit(ctx, table, entry, change.forceCheckpoint))
}

// releaseBeforeLogCloses deletes the retained parts in a commit of their own, if
// change converts the table to a format that is read by a glob. That glob would
// otherwise match them, and show their rows twice until change is published.
func (t *Table) releaseBeforeLogCloses(ctx context.Context, change *Change) error {
	if change.Settings == nil || len(t.State.Retained) == 0 {
		return nil
	}
	next, err := NewFormat(*change.Settings)
	if err == nil && !next.TableFormat.Capabilities().Versioned {
		_, err = t.commit(ctx, &Change{Kind: ledger.Admin, releaseRetained: true})
	}
	return err
}

// countExpiredParts returns how many of the oldest retained parts have outlived the retention at now.
func (s *Snapshot) countExpiredParts(now time.Time) int {
	for i, part := range s.State.Retained {
		if now.Sub(time.UnixMilli(part.Since)) < s.State.Retention {
			return i
		}
	}
	return len(s.State.Retained)
}
