package app

import (
	"context"
	"io/fs"
	"maps"
	"slices"

	"github.com/millrace-io/millrace/internal/commandqueue"
	"github.com/millrace-io/millrace/internal/format/registry"
	"github.com/millrace-io/millrace/internal/policy"
	"github.com/millrace-io/millrace/internal/result"
	"github.com/millrace-io/millrace/internal/source"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

// mayHaveMoved reports whether command selects an ingested file that is not at its path as
// the ledger has it. A retry or replay then has the ledger follow moved files first.
func mayHaveMoved(ctx context.Context, c *resolvedConfig, state *ledger.State, command *commandqueue.Command) bool {
	if action, _ := c.desired.Reconcile(state); command.Kind != commandqueue.Reingest || action == policy.RebuildTable {
		return false
	}
	sources, _ := c.sources.Resolve(ctx) // The command reports the files that it cannot read.
	listing := sources.NewListing(registry.Inputs())
	for path := range command.GetCommandsByPath() {
		record := state.Files[path]
		if !record.IsIngested() {
			continue
		}
		resolved, name := sources.FindOwner(path)
		if resolved == nil {
			return true
		}
		if object, _ := listing.Stat(ctx, resolved, name); !record.Matches(source.NewStat(&object)) {
			return true
		}
	}
	return false
}

// locateInMemory has state follow the moved files, and counts them in summary.
func locateInMemory(ctx context.Context, c *resolvedConfig, state *ledger.State, summary *result.Summary) {
	locator := &dryRun{config: c, state: state, locating: true, summary: summary}
	_ = locator.run(ctx, true, nil) // The command reports a source that cannot be listed.
}

// followArchivedFiles records the files that a clean-up moved just before a crash.
func (d *dryRun) followArchivedFiles(ctx context.Context) {
	if !slices.ContainsFunc(d.sources.All, func(resolved *source.ResolvedSource) bool { return resolved.Archive != nil }) {
		return
	}
	for _, record := range slices.Collect(maps.Values(d.state.Files)) {
		owner, name := d.sources.FindOwner(record.Path)
		if owner == nil || owner.Archive == nil || !policy.MayCleanUp(record) {
			continue
		}
		if object, _ := d.listing.Stat(ctx, owner, name); record.Matches(source.NewStat(&object)) {
			continue
		}
		object, err := d.inspector.FindArchived(ctx, owner.Archive, source.GetArchiveNames(name, record.ID), record.Content, fs.ErrNotExist)
		if location := owner.GetArchiveLocation(object.Path); err == nil && d.state.Files[location] == nil {
			records := policy.ApplyArchive(record, nil, location, source.NewStat(&object))
			d.setRecord(record.Path, records.Vacated)
			d.setRecord(location, records.Moved)
		}
	}
}
