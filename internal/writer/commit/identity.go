package commit

import (
	"slices"

	"github.com/millrace-io/millrace/internal/policy"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/internal/writer/pending"
)

// This file has the actions that change which path a version belongs to, or drop it.

// sortMovesFirst lets a moved file take its version before the file at the old path is decided.
func sortMovesFirst(files []*pending.File) {
	var moves, others []*pending.File
	if !slices.ContainsFunc(files, mayMove) {
		return
	}
	for _, file := range files {
		if mayMove(file) {
			moves = append(moves, file)
		} else {
			others = append(others, file)
		}
	}
	copy(files, append(moves, others...))
}

func mayMove(file *pending.File) bool { return file.Options.Probe != nil }

func (b *Builder) move(file *pending.File, decision policy.Decision, unfinished *Unfinished) {
	in, origin := &file.Input, b.getRecord(decision.Origin.Path)
	records := policy.ApplyMove(in, decision, origin)
	b.setRecord(origin.Path, records.Vacated)
	b.setRecord(in.Path, records.Moved)
	if origin.ID == decision.Origin.Version.ID && origin.Path != in.Path {
		unfinished.Vacated = append(unfinished.Vacated, origin)
	}
	if records.Moved.State == ledger.Done {
		b.outcomes = append(b.outcomes, Outcome{Path: in.Path, Record: records.Moved, Changed: true, Moved: true})
	}
	if records.NeedsDecision(in.Settings) {
		retry := pending.RetryState{Growing: file.Retry.Growing}
		unfinished.Retries = append(unfinished.Retries, pending.Request{Path: in.Path, Reason: pending.Retry, Retry: retry})
	}
}

// drop applies policy.Remove or policy.Prune.
func (b *Builder) drop(in *policy.Input, action policy.Action) {
	dropped, record := policy.ApplyRemoval(in, action)
	removal := table.Removal{Reason: policy.Dropped}
	if b.options.Rebuild {
		removal.Reason, record = policy.Forced, nil // FinishRebuild adds any tombstone.
	}
	for _, version := range dropped {
		b.removals[version.ID] = removal
	}
	b.setRecord(in.Path, record)
	b.outcomes = append(b.outcomes, Outcome{Path: in.Path, Record: record, Changed: true, Deleted: true})
}

// FinishRebuild keeps the tombstones of the files that the rebuild did not find, and
// authorizes the removal of the displaced versions that settings remove.
func (b *Builder) FinishRebuild(settings *policy.Settings) {
	for path, old := range b.options.Snapshot.State.Files {
		displaced, _ := policy.SplitDisplaced(old, settings)
		for _, version := range displaced {
			b.removals[version.ID] = table.Removal{Reason: policy.Forced}
		}
		if b.records[path] == nil {
			if tombstone := policy.NewTombstone(old); tombstone != nil {
				b.setRecord(path, tombstone)
			}
		}
	}
}
