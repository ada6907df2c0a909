package table

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace-io/millrace/internal/policy"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

// Commit makes change durable and then visible. After an error, close the table:
// the next writer determines whether the commit happened.
//
// The order of its steps follows from these invariants:
//  1. An entry references only durable bytes.
//  2. An entry passes policy.CheckCommit, so it deletes no row unrequested.
//  3. Nothing becomes visible or is removed before its entry is durable.
//  4. Old parts are removed only while all their replacements exist.
//  5. Old parts are removed before new ones are published, so no row is visible twice.
//  6. A version of the table log is published after the parts that it references.
func (t *Table) Commit(ctx context.Context, change *Change) (*ledger.Entry, error) {
	if t.fatalErr != nil {
		return nil, t.fatalErr
	}
	entry, err := t.commit(ctx, change)
	if err != nil {
		return nil, t.wrapIfFenced(ctx, err)
	}
	if change.Kind == ledger.Delete {
		return entry, t.WrapIfFenced(t.pruneHistory(ctx, change.Purge))
	}
	return entry, t.log.CheckpointIfDue(ctx, t.Staging, t.State)
}

func (t *Table) commit(ctx context.Context, change *Change) (*ledger.Entry, error) {
	if err := t.releaseBeforeLogCloses(ctx, change); err != nil {
		return nil, err
	}
	entry, err := t.prepareEntry(ctx, change)
	if err != nil {
		return nil, err
	}
	if err := t.appendEntry(ctx, entry); err != nil {
		return nil, err
	}
	if len(entry.Remove) > 0 && len(entry.Staged) > 0 {
		if err := t.checkStaged(ctx); err != nil {
			return nil, err
		}
	}
	return entry, t.publish(ctx)
}

func (t *Table) prepareEntry(ctx context.Context, change *Change) (*ledger.Entry, error) {
	entry := &ledger.Entry{
		Commit: t.State.Commit + 1, Kind: change.Kind, At: time.Now().UTC(),
		Moves: change.Moves, RemoveFiles: change.RemoveFiles, Files: change.Files, DeleteFilters: change.DeleteFilters,
	}
	metadata, fields, changed := t.updateMetadata(change)
	if changed {
		entry.Metadata = &metadata
	}
	nextFormat, err := NewFormat(metadata.Settings)
	if err != nil {
		return nil, err
	}
	plan := &partPlan{before: t.Snapshot, format: nextFormat, fields: fields, entry: entry}
	plan.planChange(change)
	builder := &partBuilder{staging: t.Staging, format: nextFormat}
	var staged []*storage.Spool
	defer func() { change.discardExcept(builder.created, staged) }()
	names, spools, err := builder.buildParts(ctx, plan)
	if err != nil {
		return nil, err
	}
	if err := policy.CheckCommit(t.State, entry, change.getAuthorization()); err != nil {
		return nil, err
	}
	if err := t.prepareLog(ctx, plan, change); err != nil {
		return nil, err
	}
	names, spools = t.planRejects(change, entry, names, spools)
	for _, file := range entry.Files {
		file.Commit = entry.Commit
		file.At = entry.At.Unix()
	}
	if len(names) > 0 {
		staged = spools
		entry.Staged, err = t.Store.Stage(ctx, names, spools)
	}
	return entry, err
}

// updateMetadata returns the table's metadata and fields after change.
func (t *Table) updateMetadata(change *Change) (metadata ledger.TableMetadata, fields []schema.Field, changed bool) {
	metadata, fields = t.State.TableMetadata, t.Fields
	rebuild := change.Kind == ledger.Rebuild
	if change.Settings != nil {
		metadata.MixedFilters = metadata.HasMixedFilters(change.Settings)
		metadata.Settings = *change.Settings
	}
	metadata.MixedFilters = metadata.MixedFilters && !rebuild
	if change.Sources != nil {
		metadata.Sources = change.Sources
	}
	if change.Schema != nil {
		oldFields := t.Fields
		if change.renamedFields != nil {
			oldFields = change.renamedFields
		}
		fields = change.Schema.Fields()
		metadata.Columns, metadata.Provenance = schema.FormatFields(fields), change.Schema.Provenance()
		metadata.FieldIDs, metadata.LastFieldID = schema.AssignFieldIDs(fields, oldFields, metadata.FieldIDs, metadata.LastFieldID)
	}
	return metadata, fields, change.Schema != nil || change.Settings != nil || change.Sources != nil
}

func (t *Table) appendEntry(ctx context.Context, entry *ledger.Entry) error {
	t.appendMu.Lock()
	defer t.appendMu.Unlock()
	t.commitInDoubt = true
	if t.fatalErr = t.log.Append(ctx, t.Staging, t.State, entry); t.fatalErr != nil {
		if !errors.Is(t.fatalErr, ledger.ErrFenced) {
			// If the entry is known to be absent, Close can free the space of a full disk.
			written, err := t.log.HasCommit(ctx, entry.Commit)
			t.commitInDoubt = written || err != nil
			t.nextEntryInDoubt = t.commitInDoubt
		}
		return t.fatalErr
	}
	t.snapshotMu.Lock()
	defer t.snapshotMu.Unlock()
	t.State.Apply(entry)
	if entry.Metadata != nil {
		snapshot, err := NewSnapshot(t.Store, t.State)
		if t.fatalErr = err; err != nil {
			return err
		}
		t.Format = snapshot.Format
		t.Schema, t.Fields = snapshot.Schema, snapshot.Fields
	}
	return nil
}

// checkStaged fails the table if a staged file of the newest entry is missing.
func (t *Table) checkStaged(ctx context.Context) error {
	missing, err := t.Store.FindMissingStaged(ctx, t.State.PendingPublish.Staged)
	if err == nil && len(missing) == 0 {
		return nil
	}
	if err == nil {
		err = fmt.Errorf("publish %s: %w", missing[0].Name, storage.ErrStagedFileMissing)
	}
	return t.finishPublish(err)
}

// publish performs the pending actions.
func (t *Table) publish(ctx context.Context) error {
	err := t.publishFiles(ctx)
	if err == nil {
		err = t.publishLog(ctx)
	}
	return t.finishPublish(err)
}

func (t *Table) publishFiles(ctx context.Context) error {
	actions := &t.State.PendingPublish
	if len(actions.Remove) > 0 {
		if err := t.Store.Remove(ctx, actions.Remove...); err != nil {
			return err
		}
	}
	if len(actions.Staged) == 0 {
		return nil
	}
	return t.Store.Publish(ctx, actions.Staged)
}

func (t *Table) publishLog(ctx context.Context) error {
	if t.State.PendingPublish.LogRecord == "" {
		return nil
	}
	return wrapExternalCommit(t.Format.TableFormat.Publish(ctx, t.getFormatTable(), t.Staging))
}

func (t *Table) finishPublish(err error) error {
	t.appendMu.Lock()
	defer t.appendMu.Unlock()
	t.fatalErr = err
	t.commitInDoubt = err != nil
	return err
}
