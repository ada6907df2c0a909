package table

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table/lease"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

// recover completes or rolls back the previous writer's last commit, deletes what
// that writer left in staging, and checks the output against the ledger.
func (t *Table) recover(ctx context.Context, options AcquireOptions, expiredLeases []string) error {
	if err := t.finishLastCommit(ctx); err != nil {
		return err
	}
	epoch := t.State.Epoch
	err := t.Store.CleanStaging(ctx, epoch, func(name string) bool {
		commit, valid := parseCommitNumber(name)
		return valid && commit <= epoch
	})
	if err != nil {
		return err
	}
	for _, name := range expiredLeases {
		lease.Remove(ctx, t.Store, name)
	}
	report, err := t.CheckConsistency(ctx)
	if err != nil {
		return err
	}
	if err := report.Err(t.Store.Location(), options.AllowMissingParts); err != nil {
		return err
	}
	if report.LogBehind || t.countExpiredParts(time.Now()) > 0 {
		_, err := t.Commit(ctx, &Change{Kind: ledger.Admin, forceCheckpoint: report.LogBehind})
		return err
	}
	return t.log.CheckpointIfDue(ctx, t.Staging, t.State)
}

func (t *Table) finishLastCommit(ctx context.Context) error {
	previous, err := t.findRollbackState(ctx)
	if err == nil && previous != nil {
		err = t.appendEntry(ctx, t.newRollbackEntry(previous))
	}
	if err != nil {
		return err
	}
	// A staged file that is still missing is reported by the consistency check.
	if err = t.publishFiles(ctx); err == nil || errors.Is(err, storage.ErrStagedFileMissing) {
		err = t.publishLog(ctx)
	}
	return t.finishPublish(err)
}

// findRollbackState returns the state before the last commit, if that commit
// cannot be published and no reader has seen any of it. Otherwise it returns nil.
// Only then was it never reported to the user, and are its predecessor's parts intact.
func (t *Table) findRollbackState(ctx context.Context) (*ledger.State, error) {
	actions := &t.State.PendingPublish
	if len(actions.Staged) == 0 || len(actions.Remove) == 0 && actions.LogRecord == "" {
		return nil, nil
	}
	missing, err := t.Store.FindMissingStaged(ctx, actions.Staged)
	if err != nil || len(missing) == 0 {
		return nil, err
	}
	previous, err := ledger.LoadBefore(ctx, t.Store, t.State.PendingCommit)
	if err != nil || previous == nil {
		return nil, err
	}
	snapshot, err := NewSnapshot(t.Store, previous)
	if err != nil {
		return nil, err
	}
	report, err := snapshot.CheckConsistency(ctx)
	if err != nil {
		return nil, err
	}
	removed := make(map[string]bool, len(actions.Remove))
	for _, name := range actions.Remove {
		removed[name] = true
	}
	isRemoved := func(part *ledger.Part) bool { return removed[part.Name] }
	unpublished := slices.ContainsFunc(previous.Parts, isRemoved) && !slices.ContainsFunc(report.Missing, isRemoved)
	if actions.LogRecord != "" && snapshot.Format.TableFormat.Capabilities().Versioned {
		// To the previous state, the commit's own version looks like an external one.
		unpublished = report.ExternalCommitErr == nil && !report.LogBehind
	}
	if !unpublished {
		return nil, nil
	}
	return previous, nil
}

func (t *Table) newRollbackEntry(previous *ledger.State) *ledger.Entry {
	metadata := previous.TableMetadata
	metadata.Epoch = t.State.Epoch
	metadata.Holder = t.State.Holder
	metadata.Retention = t.State.Retention
	entry := &ledger.Entry{
		Commit: t.State.Commit + 1, Kind: ledger.Rollback, At: time.Now().UTC(), Replaces: true,
		Metadata: &metadata, LogState: &previous.LogState, Retained: previous.Retained, DeleteFilters: previous.DeleteFilters,
		Parts: previous.Parts, Files: slices.Collect(maps.Values(previous.Files)),
	}
	for _, staged := range t.State.PendingPublish.Staged {
		entry.Remove = append(entry.Remove, staged.Name)
	}
	return entry
}
