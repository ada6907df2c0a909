package app

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/millrace-io/millrace/internal/commandqueue"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format/registry"
	"github.com/millrace-io/millrace/internal/identity"
	"github.com/millrace-io/millrace/internal/policy"
	"github.com/millrace-io/millrace/internal/result"
	"github.com/millrace-io/millrace/internal/shell"
	"github.com/millrace-io/millrace/internal/source"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/lease"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
)

// Replay implements pipeline.Replay.
func Replay(ctx context.Context, cfg config.Config, choice Choice, into *config.Output, options Options) (summary *result.Summary, err error) {
	defer setDuration(&summary, time.Now())
	options.FromNow = true // Applying a new filter to old files is a purpose of replay.
	origin, err := resolveWithSources(cfg, options)
	if err != nil {
		return nil, err
	}
	patterns, err := source.ParsePatterns("glob", choice.Glob, false)
	if err != nil {
		return nil, err
	}
	snapshot, err := table.ReadLedgerSnapshot(ctx, origin.store)
	if err != nil {
		return nil, err
	}
	state := snapshot.State
	if required := state.Settings.Content.Transform; required != "" && options.Transform.Version == "" {
		return nil, policy.NewTransformRequiredError(required)
	}
	history, err := readHistory(ctx, origin, commandqueue.Window{FromSequence: choice.FromSequence, Since: choice.Since, Until: choice.Until})
	if err != nil {
		return nil, err
	}
	if err := moveSourcesInMemory(ctx, origin, state); err != nil {
		return nil, err
	}
	published := findPublishedFiles(state, history, patterns)
	target, err := resolveTarget(origin, into)
	if err != nil {
		return nil, err
	}
	var changed map[string]bool
	if into != nil {
		if mayHaveMoved(ctx, origin, state, newReplayCommand(published)) {
			locateInMemory(ctx, origin, state, &result.Summary{})
			published = findPublishedFiles(state, history, patterns)
		}
		if target, err = target.withOriginal(state); err != nil {
			return nil, err
		}
		changed = findRewrittenFiles(ctx, target, state, published)
	}
	summary, err = execute(ctx, &process{}, &job{base: target, resolve: target.withStoredDefaults, newCommand: func(_ *resolvedConfig, current *ledger.State) (*commandqueue.Command, error) {
		if into == nil && current.Commit > 0 && slices.EqualFunc(current.Sources, state.Sources, hasSameRoot) {
			state, published = current, findPublishedFiles(current, history, patterns) // Files may have moved since.
		}
		command := newReplayCommand(published)
		if into != nil {
			command.DeleteFilters, command.Tombstones = state.DeleteFilters, listTombstones(state, current, published, changed)
		}
		return command, nil
	}})
	if summary == nil {
		return nil, err
	}
	choice.countExpiredFiles(summary, origin.store.Location(), state, history, patterns, published)
	if err == nil && into != nil {
		countChangedFiles(state, published, changed, summary)
	}
	summary.SortLists()
	return summary, err
}

func newReplayCommand(published map[string]bool) *commandqueue.Command {
	selection := commandqueue.Selection{Paths: slices.Collect(maps.Keys(published)), Reingest: ledger.Reingest{Reprocess: true, OnChange: config.Hold}}
	return &commandqueue.Command{Kind: commandqueue.Reingest, Selections: []commandqueue.Selection{selection}}
}

// resolveTarget returns origin with the output into and an embedded broker, or origin if into is nil.
func resolveTarget(origin *resolvedConfig, into *config.Output) (*resolvedConfig, error) {
	if into == nil {
		return origin, nil
	}
	cfg, options := origin.cfg, origin.options
	cfg.Output = *into
	cfg.Broker = config.Broker{}
	options.Store = nil
	cfg.OnDuplicate = config.Append // The original table has decided which files count.
	target, err := resolveConfig(cfg, options)
	if err != nil {
		return nil, err
	}
	if target.store.Location() == origin.store.Location() {
		return nil, config.Errorf("%s is the pipeline's own output: leave out -o to replay into it", into.Path)
	}
	// The original table may be below a source, and must not become input.
	for _, source := range target.sources {
		source.ExcludeOutput(origin.store.Location())
	}
	return target, nil
}

// readHistory reads the files stream. An embedded one belongs to the lease's holder.
func readHistory(ctx context.Context, c *resolvedConfig, window commandqueue.Window) (*commandqueue.History, error) {
	for monitor := lease.NewMonitor(c.store, c.options.Clock); c.cfg.Broker.URL == ""; {
		status, err := monitor.Wait(ctx)
		if err != nil {
			return nil, err
		}
		if status.Free {
			break
		}
		if !status.Alive.Daemon {
			continue
		}
		reply, err := commandqueue.Send(ctx, c.store, c.options.Clock, &commandqueue.Command{Kind: commandqueue.ReadHistory, Window: window})
		if err == nil {
			return reply.History, nil
		} else if !errors.Is(err, commandqueue.ErrNoWriter) {
			return nil, err
		}
	}
	link, err := new(process).openBroker(ctx, c)
	if err != nil {
		return nil, err
	}
	defer link.Close()
	return commandqueue.CollectHistory(ctx, link, window)
}

// findPublishedFiles returns the current locations of history's files that have
// a record and match patterns. A file without a record has no rows to replay.
func findPublishedFiles(state *ledger.State, history *commandqueue.History, patterns []source.Pattern) map[string]bool {
	locations, moved := map[string]bool{}, map[int64]bool{}
	for id, paths := range history.Paths {
		root := id
		for _, known := range slices.Backward(state.Sources) {
			if known.Name == id || known.Root == id || slices.Contains(known.PreviousRoots, id) {
				root = known.Root
			}
		}
		for _, path := range paths {
			if location := root + "/" + path; source.MatchesPatterns(state.Sources, patterns, location) {
				locations[location], moved[ledger.HashPath(location)], moved[ledger.HashPath(id+"/"+path)] = true, true, true
			}
		}
	}
	// A duplicate has no rows to replay either, and another table would not know what it repeats.
	maps.DeleteFunc(locations, func(location string, _ bool) bool {
		record := state.Files[location]
		if record.IsIngested() && !record.Details().Dropped {
			return false
		}
		return record == nil || record.Details().Duplicate != nil || record.State == ledger.Done && !policy.HasPreviousRows(record)
	})
	for location, record := range state.Files {
		if moved[record.FirstPath] && (record.State != ledger.Done || !record.Details().Dropped) {
			locations[location] = true
		}
	}
	return locations
}

// countExpiredFiles counts as missing the table's files that the choice selects
// but that the stream no longer has.
func (c *Choice) countExpiredFiles(summary *result.Summary, output string, state *ledger.State, history *commandqueue.History, patterns []source.Pattern, published map[string]bool) {
	start := history.Since.UTC().Format(time.RFC3339)
	complete := !c.Since.Before(history.Since)
	if c.FromSequence > 0 {
		start = fmt.Sprint("sequence ", history.FirstSequence)
		complete = c.FromSequence >= history.FirstSequence
	}
	if complete {
		return
	}
	expired := 0
	for path, record := range state.Files {
		if record.IsIngested() && policy.HasRowsToRebuild(record) && !published[path] && c.includesTime(time.Unix(record.At, 0)) && source.MatchesPatterns(state.Sources, patterns, path) {
			summary.CountMissing(path, "no longer in the files stream")
			expired++
		}
	}
	if expired > 0 || history.FirstSequence > 1 {
		summary.AddNote("", fmt.Sprintf("the files stream reaches back only to %s, and lacks %d of the table's files; this selects them from the ledger: %s",
			start, expired, shell.Command("millrace", "retry", output, "--glob", "**")))
	}
}

func hasSameRoot(a, b ledger.Source) bool { return a.Root == b.Root }

// findRewrittenFiles returns the published files whose ingested content the source no longer has.
func findRewrittenFiles(ctx context.Context, target *resolvedConfig, origin *ledger.State, published map[string]bool) map[string]bool {
	resolvedSources, _ := target.sources.Resolve(ctx) // The replay reports each file that it cannot read.
	listing, inspector := resolvedSources.NewListing(registry.Inputs()), identity.Inspector{Decoders: registry.Inputs().NewReader()}
	rewritten := map[string]bool{}
	for path := range published {
		record := origin.Files[path]
		resolved, name := resolvedSources.FindOwner(path)
		if resolved == nil || !record.IsIngested() {
			continue
		}
		if object, _ := listing.Stat(ctx, resolved, name); object.Err == nil && (record.State != ledger.Done || !record.Matches(source.NewStat(&object))) {
			object.Growing = true
			comparison, err := inspector.Compare(ctx, resolved.Source, object, record.Content)
			rewritten[path] = err == nil && comparison == messages.Rewritten
		}
	}
	return rewritten
}

// listTombstones returns the rows that target must leave out, wherever their files are now.
func listTombstones(origin, target *ledger.State, published, rewritten map[string]bool) (tombstones []commandqueue.Tombstone) {
	for path, record := range origin.Files {
		known := target.Files[path].IsIngested()
		if record = policy.NewTombstone(record); record == nil || known && !published[path] {
			continue
		}
		tombstone := commandqueue.Tombstone{Path: path, Previous: record.Details().Previous}
		if record.IsIngested() {
			tombstone.Current = record.GetVersion()
		}
		if known && rewritten[path] {
			tombstone.Current.Deleted = policy.ExtendFilters(tombstone.Current.Deleted)
		}
		tombstones = append(tombstones, tombstone)
	}
	return tombstones
}

// countChangedFiles counts as missing each file from which the original table has
// rows that its source no longer has, and so the new table cannot have.
func countChangedFiles(origin *ledger.State, published, rewritten map[string]bool, summary *result.Summary) {
	for path := range published {
		switch record := origin.Files[path]; {
		case record.IsIngested() && policy.HasPreviousRows(record):
			summary.CountMissing(path, "the original table also has rows from an earlier content, which the source no longer has")
		case rewritten[path]:
			summary.CountMissing(path, "rewritten since the original table ingested it; the new table has only its current rows")
		}
	}
}

func (c *resolvedConfig) withOriginal(original *ledger.State) (_ *resolvedConfig, err error) {
	next := *c
	next.desired.Original = new(original.TableMetadata)
	next.cfg.HivePartitioning = new(c.desired.ResolveHivePartitioning(original))
	next.sources, err = next.sources.WithArchives(original.Sources, c.store.Location())
	return &next, err
}
