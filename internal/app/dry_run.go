package app

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/millrace-io/millrace/internal/commandqueue"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format/registry"
	"github.com/millrace-io/millrace/internal/identity"
	"github.com/millrace-io/millrace/internal/policy"
	"github.com/millrace-io/millrace/internal/result"
	"github.com/millrace-io/millrace/internal/source"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
)

// dryRun asks policy what the writer would, on a private copy of the ledger. It
// hashes new and changed files but parses only their first row, so it cannot predict
// a file that fails on its content or is held for its columns.
type dryRun struct {
	config  *resolvedConfig
	state   *ledger.State
	sources *source.ResolvedSources
	listing *source.Listing
	summary *result.Summary
	// rebuild and locating are those of the writer's session.
	rebuild, locating bool
	hive              bool // see config.Config.HivePartitioning

	finder    policy.Finder
	inspector identity.Inspector
	settings  map[*source.ResolvedSource]*policy.Settings
	delayed   []predictedFile
	// rebuilt is the result of a rebuild, and triggers the files that would start one.
	rebuilt  policy.RebuildResult
	triggers []string
	// goneCount is how many unresolved files are no longer in their source.
	goneCount int
}

func predict(ctx context.Context, j *job) (*result.Summary, error) {
	state, _, err := ledger.Load(ctx, j.base.store)
	if err != nil {
		return nil, err
	}
	c, command, err := j.prepare(state)
	if err != nil {
		return nil, err
	}
	if state.Commit == 0 {
		if err := table.CheckEmpty(ctx, c.store); err != nil {
			return nil, err
		}
	}
	action, _ := c.desired.Reconcile(state) // prepare has checked it.
	base := result.Summary{DryRun: true}
	(&table.Snapshot{Store: c.store, State: state, Format: c.format}).Describe(&base)
	base.Format = c.desired.Settings.Content.Format
	ingested := state.Totals.Ingested > 0
	if action == policy.ConvertTable {
		if err := predictConversion(ctx, c, state, &base); err != nil {
			return nil, err
		}
	}
	if err := moveSourcesInMemory(ctx, c, state); err != nil {
		return nil, err
	}
	if action == policy.RebuildTable && ingested || mayHaveMoved(ctx, c, state, command) {
		locateInMemory(ctx, c, state, &base)
		if _, command, err = j.prepare(state); err != nil {
			return nil, err
		}
	}
	commands := command.GetCommandsByPath()
	if err := repairInMemory(ctx, c, state, commands, command.Repair); err != nil {
		return nil, err
	}
	run := func(rebuild bool) (*dryRun, error) {
		d := &dryRun{config: c, state: state, rebuild: rebuild, summary: new(base)}
		d.summary.Rebuilt = rebuild && ingested
		defer d.summary.SortLists()
		return d, d.run(ctx, command.Kind == commandqueue.List, commands)
	}
	d, err := run(action == policy.RebuildTable)
	if err != nil || len(d.triggers) == 0 {
		return d.summary, err
	}
	base.Files.Moved, base.Files.Deleted = d.summary.Files.Moved, d.summary.Files.Deleted
	triggered, refusal := run(true)
	if refusal == nil {
		return triggered.summary, nil
	}
	d.summary.Files.Unchanged -= d.goneCount // The writer lists again after the refusal.
	for _, path := range d.triggers {
		d.summary.CountFile(&ledger.File{Path: path, State: ledger.Held, Detail: &ledger.Detail{Reason: "rewritten after ingestion, but " + refusal.Error()}})
	}
	return d.summary, nil
}

// predictConversion reads the table's rows to find one that cannot be converted.
func predictConversion(ctx context.Context, c *resolvedConfig, state *ledger.State, summary *result.Summary) error {
	snapshot, err := table.NewSnapshot(c.store, state)
	if err != nil {
		return err
	}
	conversion, err := c.desired.PlanConversion(state)
	if err != nil {
		return err
	}
	for _, note := range conversion.ListNotes(state) {
		summary.AddNote("", note)
	}
	return snapshot.CheckConversion(ctx, conversion)
}

// moveSourcesInMemory does to state what the writer does when sources register.
func moveSourcesInMemory(ctx context.Context, c *resolvedConfig, state *ledger.State) error {
	sources, _ := c.sources.Resolve(ctx) // The listing reports errors.
	inspector := identity.Inspector{Decoders: registry.Inputs().NewReader()}
	for _, resolved := range sources.All {
		described := resolved.Describe()
		named := policy.FindNamedMove(state.Sources, &described)
		var files []messages.OfferedFile
		if c.desired.NeedsMoveCheck(state, state.Sources, sources.ListRoots(), &described) {
			err := sources.NewListing(registry.Inputs()).List(ctx, resolved, func(object storage.Object) error {
				if object.Err != nil || object.SkipReason != "" {
					return nil
				}
				described.HasFiles = true
				if named == nil {
					files = append(files, newOfferedFile(&object))
				} else if record := policy.GetMovedRecord(state, named, object.Path); record != nil {
					return inspector.CountMatch(ctx, resolved.Source, object, record.Content, &described)
				}
				return nil
			})
			if err != nil {
				return err
			}
		}
		move, err := c.desired.ConfirmNamedMove(state, state.Sources, &described)
		if err != nil {
			return &config.Error{Err: err}
		}
		if move = cmp.Or(move, policy.DetectMove(state, sources.ListRoots(), resolved.Root, files)); move != nil {
			state.Apply(&ledger.Entry{Commit: state.Commit, Moves: []ledger.Move{*move}})
			state.Sources = policy.MoveSources(state.Sources, *move)
		}
	}
	return nil
}

// repairInMemory checks the output as a writer does when it starts, and applies the repair if allowed.
func repairInMemory(ctx context.Context, c *resolvedConfig, state *ledger.State, commands map[string]*ledger.Reingest, allowRepair bool) error {
	if state.Commit == 0 {
		return nil
	}
	snapshot, err := table.NewSnapshot(c.store, state)
	if err != nil {
		return err
	}
	report, err := snapshot.CheckSettledConsistency(ctx)
	if err == nil {
		err = report.Err(c.store.Location(), allowRepair)
	}
	if err != nil || len(report.Missing) == 0 {
		return err
	}
	records := snapshot.PlanRepair(report.Missing).Files
	state.Apply(&ledger.Entry{Commit: state.Commit, Files: records})
	commandqueue.AddRepairedFiles(commands, records)
	return nil
}

// run predicts a full listing if list is true, and then each file that the writer would request.
func (d *dryRun) run(ctx context.Context, list bool, commands map[string]*ledger.Reingest) error {
	d.hive = d.config.desired.ResolveHivePartitioning(d.state)
	errs := d.start(ctx)
	d.followArchivedFiles(ctx)
	unlisted := map[string]bool{}
	var unreliableRoots []string
	if list {
		unlisted = policy.ListWatchedPaths(d.state, d.config.desired.Settings.OnDelete, d.sources.ListRoots())
		for path, record := range d.state.Files {
			if d.rebuild && policy.HasRowsToRebuild(record) {
				unlisted[path] = true
			}
		}
		for _, resolved := range d.sources.All {
			reliable, err := d.predictListing(ctx, resolved, unlisted)
			if err != nil {
				errs = append(errs, err)
			}
			if !reliable {
				unreliableRoots = append(unreliableRoots, resolved.Root)
			}
		}
	} else {
		errs = nil
	}
	if d.locating || len(errs) > 0 && !d.rebuild {
		clear(unlisted)
	}
	for path := range commands {
		unlisted[path] = true
	}
	for _, path := range slices.Sorted(maps.Keys(unlisted)) {
		d.predictRequested(ctx, path, commands, list && len(errs) == 0 && policy.IsOmissionReliable(path, d.sources.ListRoots(), unreliableRoots))
	}
	d.predictDelayed(ctx)
	if d.rebuild {
		for _, err := range errs {
			d.rebuilt.ListingErrors = append(d.rebuilt.ListingErrors, err.Error())
		}
		if refusal := policy.CheckRebuild(d.state, d.rebuilt, d.config.desired.NewSettings("", "", true)); refusal != nil {
			return refusal
		}
	}
	if list && !d.locating {
		d.countCleanups()
	}
	return errors.Join(errs...)
}

func (d *dryRun) predictDelayed(ctx context.Context) {
	slices.Reverse(d.delayed)                        // A rotated copy sorts after its original, and must go first.
	for _, duplicates := range []bool{false, true} { // A duplicate waits for its original's removal.
		for _, file := range d.delayed {
			if file.duplicate == duplicates {
				d.predictFile(ctx, file)
			}
		}
	}
}

func (d *dryRun) countCleanups() {
	if !slices.ContainsFunc(d.sources.All, func(resolved *source.ResolvedSource) bool { return resolved.Settings.Cleanup.IsEnabled() }) {
		return
	}
	records := d.state.Files
	if d.rebuild {
		records = d.rebuilt.Records
	}
	for path, record := range records {
		owner, _ := d.sources.FindOwner(path)
		if owner == nil || !owner.Settings.Cleanup.IsEnabled() {
			continue
		}
		if dueAt, allowed := policy.GetCleanupTime(record, time.Duration(owner.Settings.Cleanup.After), owner.Archive != nil); allowed && !dueAt.After(time.Now()) {
			d.summary.Files.CleanedUp++
		}
	}
}

// start returns the errors of the sources that cannot be resolved.
func (d *dryRun) start(ctx context.Context) (errs []error) {
	d.sources, errs = d.config.sources.Resolve(ctx)
	d.listing = d.sources.NewListing(registry.Inputs())
	d.inspector.Decoders = registry.Inputs().NewReader()
	d.settings = map[*source.ResolvedSource]*policy.Settings{}
	d.rebuilt = policy.RebuildResult{Records: map[string]*ledger.File{}, Unreadable: map[string]string{}}
	d.finder = policy.Finder{Index: policy.NewIndex(d.state), GetRecord: func(path string) *ledger.File {
		if record := d.rebuilt.Records[path]; d.rebuild && record.IsIngested() {
			return record
		}
		return d.state.Files[path]
	}}
	if d.config.desired.SourceIs == policy.SourceNew {
		d.finder.Roots = d.sources.ListRoots()
	}
	return errs
}

// predictListing removes the listed files from unlisted, and reports whether the listing shows deletions.
func (d *dryRun) predictListing(ctx context.Context, resolved *source.ResolvedSource, unlisted map[string]bool) (reliable bool, err error) {
	var objects []storage.Object
	var evidence source.DeletionEvidence
	err = d.listing.List(ctx, resolved, func(object storage.Object) error {
		objects = append(objects, object)
		evidence.Add(&object)
		return nil
	})
	storage.SortByPath(objects)
	for _, object := range objects {
		delete(unlisted, resolved.Location(object.Path))
		d.predictFile(ctx, predictedFile{source: resolved, object: object})
	}
	return evidence.IsReliable(), err
}

func (d *dryRun) predictRequested(ctx context.Context, path string, commands map[string]*ledger.Reingest, omitted bool) {
	command, selected := commands[path]
	reason := source.ErrNotCovered.Error()
	if resolved, name := d.sources.FindOwner(path); resolved != nil {
		object, released := d.listing.Stat(ctx, resolved, name)
		if selected {
			command = policy.MergeCommand(d.state.Files[path], command)
		}
		if released {
			d.predictFile(ctx, predictedFile{source: resolved, object: object, command: command, omitted: omitted})
			return
		}
		reason = "its directory lacks the marker"
		d.rebuilt.Unreadable[path] = reason
	}
	if selected {
		d.summary.CountFile(&ledger.File{Path: path, State: ledger.Failed, Detail: &ledger.Detail{Reason: reason}})
	}
}

func (d *dryRun) getSettings(resolved *source.ResolvedSource) *policy.Settings {
	if d.settings[resolved] == nil {
		d.settings[resolved] = d.config.desired.NewSettings(d.config.store.Location(), resolved.ReadFingerprint, d.rebuild)
		d.settings[resolved].LocateOnly = d.locating
	}
	return d.settings[resolved]
}
