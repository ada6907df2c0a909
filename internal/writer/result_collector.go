package writer

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/millrace-io/millrace/internal/result"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/internal/writer/commit"
	"github.com/millrace-io/millrace/pkg/messages"
)

// The events that collectors receive, apart from a file's commit.Outcome.
type (
	listingStarted   struct{}
	rebuildAbandoned struct{}
	listingEnded     struct{ errors []string }
	noteAdded        struct{ text string }
	requestAbandoned struct{ path, reason string }
	cleanedUp        struct {
		count    int
		failures []messages.CleanupResult
	}
	committed struct {
		entry       *ledger.Entry
		removedRows int64
	}
)

// collector builds the summary of a run or of a command from events.
type collector struct {
	summary result.Summary
	// awaited, unless nil, has the only paths that count, each until its outcome.
	// The values are the commands in effect for them, and may be nil.
	awaited map[string]*ledger.Reingest
	// singleListing is true for a list command, which is paused until the next
	// listing starts and ignores any later one.
	singleListing, paused bool
	listed                bool
	countsPending         bool // true once a listing has started
	// recounted is how many of the files counted as done or moved a repeated listing reports as unchanged.
	recounted     int
	listingErrors []string
}

// collectorSet has the writer's own collector first, and one for each running command.
type collectorSet []*collector

func (set collectorSet) emit(event any) {
	for _, c := range set {
		c.handle(event)
	}
}

// addFile is separate from emit, which would allocate for each of millions of files.
func (set collectorSet) addFile(outcome *commit.Outcome) {
	for _, c := range set {
		c.addFile(outcome)
	}
}

// getCommand returns the newest running command for path, or nil.
func (set collectorSet) getCommand(path string) *ledger.Reingest {
	for _, c := range slices.Backward(set) {
		if command := c.awaited[path]; command != nil {
			return command
		}
	}
	return nil
}

func (set collectorSet) listAwaitedPaths() (paths []string) {
	for _, c := range set {
		paths = slices.AppendSeq(paths, maps.Keys(c.awaited))
	}
	return paths
}

func (c *collector) handle(event any) {
	summary := &c.summary
	switch event := event.(type) {
	case listingStarted:
		if c.awaited == nil && (!c.listed || !c.singleListing) {
			// Each listing reports every unchanged, failed, held and skipped file again.
			files := summary.Files
			summary.Files = result.FileCounts{Done: files.Done, Moved: files.Moved, Deleted: files.Deleted, CleanedUp: files.CleanedUp}
			summary.Problems, summary.Skipped = nil, nil
			c.paused, c.listed, c.countsPending = false, false, true
		}
	case listingEnded:
		if !c.paused {
			c.listed = true
			c.listingErrors = event.errors
		}
	case rebuildAbandoned:
		if c.awaited == nil {
			c.recounted = summary.Files.Done + summary.Files.Moved
		}
	case noteAdded:
		summary.AddNote("", event.text)
	case requestAbandoned:
		if c.awaited != nil && c.claim(event.path) {
			summary.CountFile(&ledger.File{Path: event.path, State: ledger.Failed, Detail: &ledger.Detail{Reason: event.reason}})
		}
	case cleanedUp:
		if c.awaited == nil && !c.paused {
			summary.Files.CleanedUp += event.count
			for _, failure := range event.failures {
				summary.CountFile(&ledger.File{Path: failure.Location, State: ledger.Failed, Detail: &ledger.Detail{Reason: "its rows are in the table, but its clean-up failed: " + failure.Error}})
			}
		}
	case committed:
		if !c.paused {
			c.addCommit(event)
		}
	}
}

// claim reports whether the outcome for path counts, and stops awaiting it.
func (c *collector) claim(path string) bool {
	if c.awaited == nil {
		return !c.paused
	}
	_, awaited := c.awaited[path]
	delete(c.awaited, path)
	return awaited
}

func (c *collector) addFile(outcome *commit.Outcome) {
	if !c.claim(outcome.Path) {
		return
	}
	summary := &c.summary
	for _, note := range outcome.Notes {
		summary.AddNote(outcome.Path, note)
	}
	summary.NewColumns = append(summary.NewColumns, outcome.NewColumns...)
	switch {
	case outcome.Moved:
		summary.Files.Moved++
		return
	case outcome.Deleted:
		summary.Files.Deleted++
		return
	case outcome.Ingested != nil:
		summary.Files.Done++
		summary.Bytes += cmp.Or(max(outcome.Record.Size, 0), outcome.Record.Content.Size)
		summary.Rows = summary.Rows.Plus(*outcome.Ingested)
	}
	// A pending file has many outcomes, so finish counts those.
	if pending := c.awaited == nil && outcome.Record != nil && outcome.Record.State == ledger.Pending; !pending && (outcome.Ingested == nil || outcome.Record.State != ledger.Done) {
		summary.CountOutcome(outcome.Path, outcome.Record, outcome.Missing)
	}
}

func (c *collector) addCommit(event committed) {
	summary, entry := &c.summary, event.entry
	if entry.Kind == ledger.Rebuild && c.awaited == nil {
		// The rebuild has read again the files that were counted so far.
		summary.Removed -= summary.Rows.Written
		summary.Files.Done, summary.Bytes = 0, 0
		summary.Rows = summary.Rows.Minus(summary.Rows)
	}
	summary.PartsWritten += len(entry.Parts)
	summary.PartsRetired += len(entry.RemoveParts)
	summary.Removed += event.removedRows
	summary.Rebuilt = summary.Rebuilt || entry.Kind == ledger.Rebuild && entry.Replaces
}

// finish returns a copy of the summary, and an error if a source could not be listed.
func (c *collector) finish(output *table.Table) (*result.Summary, error) {
	summary := c.summary
	summary.Files.Unchanged = max(summary.Files.Unchanged-c.recounted, 0)
	summary.Notes = slices.Clip(summary.Notes)
	output.View(func(snapshot *table.Snapshot) {
		snapshot.Describe(&summary)
		for _, record := range snapshot.State.Unresolved {
			if record.State == ledger.Pending && c.countsPending {
				summary.CountFile(record)
			}
		}
	})
	summary.SortLists()
	if len(c.listingErrors) > 0 {
		return &summary, errors.New(strings.Join(c.listingErrors, "; "))
	}
	return &summary, nil
}
