// Package commit turns ready files into a table.Change. It validates each file's
// parse result, asks policy for the action, and reads rows only to check that a type can widen.
package commit

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	"github.com/millrace-io/millrace/internal/filename"
	"github.com/millrace-io/millrace/internal/partition"
	"github.com/millrace-io/millrace/internal/policy"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/internal/writer/pending"
	"github.com/millrace-io/millrace/pkg/messages"
)

// maxAttempts is how often a file is read in a row before it fails until the next listing.
const maxAttempts = 5

// Options configure a Builder.
type Options struct {
	// Snapshot is the table. Its files must not change while the Builder is in use.
	Snapshot *table.Snapshot
	Settings *ledger.Settings
	Format   *table.Format // of Settings
	// Rebuild builds a replacement for the whole table.
	Rebuild bool
	// DeclaredFields are the table's fields, if the settings determine them.
	DeclaredFields []schema.Field
	// AcceptedColumns is the result of policy.DesiredSettings.GetAcceptedColumns.
	AcceptedColumns *schema.Schema
	// Index gains the records that the Builder makes. Roots is policy.Finder.Roots.
	Index *policy.Index
	Roots []string
}

// Builder accumulates one commit. It is not safe for concurrent use.
type Builder struct {
	options    Options
	columns    columnSet
	partitions *partition.Set
	// wideningErrors has why a column cannot have a type.
	wideningErrors map[schema.Field]error
	outputs        outputSet
	removals       map[int64]table.Removal
	lastFileID     int64
	outcomes       []Outcome
	// records has each of changedPaths as the commit leaves it: nil if it is removed.
	records      map[string]*ledger.File
	changedPaths []string
	finder       policy.Finder
}

// Outcome is what the commit does for one file.
type Outcome struct {
	Path    string
	Record  *ledger.File // nil if the file has none afterwards
	Changed bool         // Record differs from the ledger's
	// Ingested counts the rows that were parsed, if the commit adds them.
	Ingested *messages.Counts
	Notes    []string
	// NewColumns are those that the file adds to a table that had some.
	NewColumns []string
	Missing    bool // see policy.Decision
	// Moved is true if the file has only changed its path, and Deleted if it has lost its rows.
	Moved, Deleted bool
}

// Unfinished lists the files for which Add has produced no Outcome.
type Unfinished struct {
	Retries []pending.Request
	// FailedAttempts counts the Retries that follow an error.
	FailedAttempts int
	// Delayed wait for other files; see policy.Decision.Wait.
	Delayed []*pending.File
	// Vacated are the old records of the paths that a file has left.
	Vacated []*ledger.File
	// RebuildTriggers are rewritten files under on_change: rebuild.
	RebuildTriggers []policy.Input
	// Unreadable has, in a rebuild, the transient errors of the old table's files, by path.
	Unreadable map[string]string
}

// NewBuilder returns an empty Builder.
func NewBuilder(options Options) *Builder {
	b := &Builder{options: options, removals: map[int64]table.Removal{}, lastFileID: options.Snapshot.State.LastFileID}
	b.records, b.wideningErrors = map[string]*ledger.File{}, map[schema.Field]error{}
	b.finder = policy.Finder{Index: options.Index, GetRecord: b.getRecord, Roots: options.Roots}
	var parts []*ledger.Part
	if b.columns.schema = (&schema.Schema{}); !options.Rebuild {
		b.columns.schema, parts = options.Snapshot.Schema, options.Snapshot.State.Parts
	}
	if b.options.Format.Partitions != nil {
		b.partitions = partition.NewSet(func(yield func(string) bool) {
			for _, part := range parts {
				if !yield(part.Partition()) {
					return
				}
			}
		}, options.Snapshot.Store.Capabilities().CaseInsensitive)
	}
	return b
}

// getRecord returns the record at path so far. In a rebuild that is the old table's until the file is ingested.
func (b *Builder) getRecord(path string) *ledger.File {
	if record, changed := b.records[path]; changed && (!b.options.Rebuild || record.IsIngested()) {
		return record
	}
	return b.options.Snapshot.State.Files[path]
}

func (b *Builder) setRecord(path string, record *ledger.File) {
	if _, changed := b.records[path]; !changed {
		b.changedPaths = append(b.changedPaths, path)
	}
	if b.records[path] = record; record.IsIngested() {
		b.options.Index.Add(record)
	}
}

// Fields returns the table's fields after the commit.
func (b *Builder) Fields() []schema.Field { return b.columns.schema.Fields() }

// Schema returns the table's columns so far. It is valid until the next call of Add.
func (b *Builder) Schema() *schema.Schema { return b.columns.schema }

// Outcomes returns those of all files so far.
func (b *Builder) Outcomes() []Outcome { return b.outcomes }

// Add resolves files, and takes ownership of their results. It goes in path
// order, so that the same files produce the same columns.
func (b *Builder) Add(ctx context.Context, files []*pending.File) Unfinished {
	slices.SortFunc(files, func(a, b *pending.File) int { return cmp.Compare(a.Input.Path, b.Input.Path) })
	sortInformativeSchemasFirst(files)
	if !b.isDefined() {
		sortDisjointSchemasLast(files)
	}
	sortMovesFirst(files)
	b.outcomes = slices.Grow(b.outcomes, len(files))
	unfinished := Unfinished{Unreadable: map[string]string{}}
	for _, file := range files {
		slices.SortFunc(file.Results, func(a, b pending.Result) int {
			return cmp.Compare(a.Output.Result.Range.From, b.Output.Result.Range.From)
		})
		for _, result := range file.Results {
			b.outputs.add(result.Output)
		}
		b.resolveFile(ctx, file, &unfinished)
	}
	return unfinished
}

func (b *Builder) resolveFile(ctx context.Context, file *pending.File, unfinished *Unfinished) {
	in := &file.Input
	retry := func() {
		unfinished.Retries = append(unfinished.Retries, pending.Request{Path: in.Path, Reason: pending.Retry, Retry: file.Retry})
	}
	if in.Record != b.getRecord(in.Path) {
		retry() // A command, a repair or a move has changed the record since the file was granted.
		return
	}
	decision, fileErr := b.decide(ctx, file)
	if fileErr != nil {
		decision = decideError(in, &file.Retry, fileErr)
	}
	switch {
	case decision.Action == policy.Compare:
		if retry(); fileErr != nil {
			unfinished.FailedAttempts++
		}
	case mustWait(file, decision):
		file.Delayed, file.Results = new(decision), nil
		unfinished.Delayed = append(unfinished.Delayed, file)
	case decision.Action == policy.Move:
		b.move(file, decision, unfinished)
	case in.Settings.LocateOnly:
		b.Update(in, policy.Decision{Action: policy.Keep})
	case decision.Action == policy.Remove || decision.Action == policy.Prune:
		b.drop(in, decision.Action)
	case decision.Action == policy.StartRebuild:
		unfinished.RebuildTriggers = append(unfinished.RebuildTriggers, *in)
	case b.options.Rebuild && policy.IsUnreadable(in, decision):
		unfinished.Unreadable[in.Path] = decision.Reason
	case !decision.Action.AddsRows():
		b.Update(in, decision)
	case policy.NeedsPruning(b.getRecord(in.Path), in.Settings):
		unfinished.Retries = append(unfinished.Retries, pending.Request{Path: in.Path, Reason: pending.Retry})
	}
}

func mustWait(file *pending.File, decision policy.Decision) bool {
	return decision.Wait && !file.Retry.Waited
}

// decide returns the decision for file, or Compare if it needs another attempt. If the
// decision adds rows and need not wait, they have been added.
func (b *Builder) decide(ctx context.Context, file *pending.File) (policy.Decision, *messages.FileError) {
	again := policy.Decision{Action: policy.Compare}
	switch delayed := file.Delayed; {
	case delayed != nil && (delayed.Action.AddsRows() || delayed.Duplicate != nil || delayed.Action == policy.Move && !b.finder.IsCurrent(delayed.Origin)):
		file.Retry.Search = nil
		return again, nil
	case delayed != nil:
		return *delayed, nil
	case len(file.Results) == 0:
		return policy.Decide(&file.Input), file.Err
	}
	parsed, fileErr := mergeResults(file)
	if fileErr != nil {
		return policy.Decision{}, fileErr
	}
	var decision policy.Decision
	file.Retry.Search, decision = policy.DecideAttempt(&file.Input, file.Retry.Search, &b.finder, &file.Options, &parsed.FileResult)
	switch {
	case !decision.Action.AddsRows() || mustWait(file, decision):
		return decision, nil
	case slices.Contains(file.Options.Skip, file.Input.Comparison):
		return again, &messages.FileError{Kind: messages.FileChanged, Reason: "the parser did not send its rows"}
	}
	return b.ingest(ctx, file, parsed, decision)
}

// decideError returns the failure for fileErr or, after updating state, Compare
// if the file is to be read again.
func decideError(in *policy.Input, state *pending.RetryState, fileErr *messages.FileError) policy.Decision {
	state.Attempts++
	reason := fileErr.Reason
	if filename.IsSidecar(in.Path, 0) && !in.Record.IsIngested() {
		reason += "; " + formatExcludeAdvice(in.Path)
	}
	switch {
	case fileErr.Kind == messages.SchemaConflict:
		return policy.Hold(reason)
	case fileErr.Kind == messages.StillWritten:
		return policy.DecideStillWritten(in)
	case fileErr.Kind == messages.InvalidContent && in.Listing.Writing != messages.Growing:
		return policy.Fail(reason)
	case fileErr.Kind == messages.InvalidContent || fileErr.Kind == messages.TransientError || state.Attempts >= maxAttempts:
		return policy.FailUntilNextListing(fileErr.Reason)
	}
	if state.Attempts == 1 {
		state.FirstSize = in.Listing.Size
	}
	state.Growing = state.Growing || fileErr.Kind == messages.FileChanged && state.Attempts == maxAttempts-1 && in.Listing.Size > state.FirstSize
	state.NoSplit = state.NoSplit || fileErr.Kind == messages.NotSplittable
	state.Isolated = state.Isolated || fileErr.Kind == messages.NeedsIsolation
	return policy.Decision{Action: policy.Compare}
}

// Update applies decision, which is a policy.Update, policy.Forget or policy.Keep.
func (b *Builder) Update(in *policy.Input, decision policy.Decision) {
	outcome := Outcome{Path: in.Path, Missing: decision.Missing}
	switch decision.Action {
	case policy.Keep:
		outcome.Record = in.Record
	case policy.Update:
		outcome.Record = policy.NewUpdatedRecord(in, decision)
		if decision.Note != "" && outcome.Record.State == decision.State && !decision.Missing {
			outcome.Notes = []string{decision.Note}
		}
	}
	if outcome.Changed = b.options.Rebuild || !reflect.DeepEqual(in.Record, outcome.Record); outcome.Changed {
		b.setRecord(in.Path, outcome.Record)
	}
	b.outcomes = append(b.outcomes, outcome)
}

// Build returns the change, which then owns the spools of the accepted files.
func (b *Builder) Build(staging *storage.Staging) (*table.Change, error) {
	change := &table.Change{Kind: ledger.Ingest, Removals: b.removals}
	if b.columns.changed || b.options.Rebuild {
		change.Schema = b.columns.schema
	}
	if b.options.Rebuild {
		change.Kind = ledger.Rebuild
	}
	for _, path := range b.changedPaths {
		if record := b.records[path]; record != nil {
			change.Files = append(change.Files, record)
		} else {
			change.RemoveFiles = append(change.RemoveFiles, path)
		}
	}
	if len(b.Fields()) == 0 && len(b.options.DeclaredFields) > 0 {
		change.Schema = schema.NewEmptyTable(b.options.DeclaredFields)
	}
	return change, b.outputs.moveInto(change, staging)
}

// ForceRemovals authorizes the removal of all rows that have no other authorization.
func (b *Builder) ForceRemovals() {
	for _, part := range b.options.Snapshot.State.Parts {
		for _, rowRange := range part.RowRanges {
			if _, authorized := b.removals[rowRange.FileID]; !authorized {
				b.removals[rowRange.FileID] = table.Removal{Reason: policy.Forced}
			}
		}
	}
}

// Discard deletes the spools of a Builder that will not be built.
func (b *Builder) Discard() { b.outputs.discard() }
