package ledger

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-io/millrace/internal/retry"
	"github.com/millrace-io/millrace/internal/storage"
)

const concurrentReads = 16

// A live writer may prune the files that a reader is about to open.
var loadBackoff = retry.Policy{InitialInterval: 5 * time.Millisecond, MaxInterval: 50 * time.Millisecond, MaxAttempts: 8}

var errConcurrentCheckpoint = errors.New("the ledger kept changing while it was read: try again")

// CorruptionError reports a ledger file that is invalid or missing.
type CorruptionError struct{ Output, Name, Cause string }

func (e *CorruptionError) Error() string {
	return fmt.Sprintf("the ledger of %s is corrupt: %s: %s; restore that file from a backup, or ingest the sources into a new, empty output",
		e.Output, e.Name, e.Cause)
}

// Load reads the ledger. An output without one has a State at commit 0.
func Load(ctx context.Context, store storage.Store) (state *State, log *Log, err error) {
	err = loadBackoff.Do(ctx, func() (err error) {
		log = &Log{store: store}
		state, err = log.load(ctx, math.MaxInt64)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errConcurrentCheckpoint) {
			return retry.Permanent(err)
		}
		return err
	})
	if missing, ok := errors.AsType[*missingError](err); ok {
		err = &CorruptionError{store.Location(), missing.name, "the file is missing"}
	}
	return state, log, err
}

// LoadBefore returns the state that preceded commit, or nil if a checkpoint has replaced it.
func LoadBefore(ctx context.Context, store storage.Store, commit int64) (*State, error) {
	state, err := (&Log{store: store}).load(ctx, commit-1)
	if err != nil || state.Commit >= commit {
		return nil, err
	}
	return state, nil
}

type missingError struct{ name string }

func (e *missingError) Error() string { return e.name + " is missing" }
func (e *missingError) Unwrap() error { return fs.ErrNotExist }

// load reads the newest checkpoint, and the later entries up to lastCommit.
func (l *Log) load(ctx context.Context, lastCommit int64) (*State, error) {
	checkpoints, err := l.listCommits(ctx, checkpointsDir, formatCheckpointName)
	if err != nil {
		return nil, err
	}
	base := slices.Max(append(checkpoints, 0))
	state, err := l.loadRange(ctx, base, lastCommit)
	// After a newer checkpoint, entries may have been pruned during the listing,
	// and a fenced writer may have reused their names.
	if pruned := l.checkNotPruned(ctx, base+1); errors.Is(pruned, ErrFenced) {
		return nil, errConcurrentCheckpoint
	} else if err == nil {
		err = pruned
	}
	return state, err
}

func (l *Log) loadRange(ctx context.Context, base, lastCommit int64) (state *State, err error) {
	state = newState(0)
	if base > 0 {
		if state, err = l.readCheckpoint(ctx, base); err != nil {
			return nil, err
		}
	}
	commits, err := l.listCommits(ctx, entriesDir, formatEntryName)
	if err != nil {
		return nil, err
	}
	commits = slices.DeleteFunc(commits, func(commit int64) bool { return commit <= base || commit > lastCommit })
	for group := range slices.Chunk(commits, concurrentReads) {
		if err := l.applyEntries(ctx, state, len(group)); err != nil {
			return nil, err
		}
	}
	return state, nil
}

func (l *Log) applyEntries(ctx context.Context, state *State, count int) error {
	docs := make([]*document, count)
	var reads errgroup.Group
	for i := range docs {
		commit := state.Commit + 1 + int64(i)
		reads.Go(func() (err error) {
			docs[i], err = l.readEntry(ctx, commit)
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return err
	}
	for _, doc := range docs {
		consistent := doc.Entry.Release <= len(state.Retained)
		for file, inherited := range doc.inherited {
			consistent = consistent && inherited.restore(file.Detail, state.Files[file.Path].Details())
		}
		if !consistent {
			return &CorruptionError{l.store.Location(), formatEntryName(doc.Entry.Commit), "the entry is inconsistent with the preceding entries"}
		}
		state.Apply(doc.Entry)
		l.backlog += doc.size + entryCost
	}
	return nil
}

func (l *Log) readDocument(ctx context.Context, name string) (*document, error) {
	blob, err := l.store.Open(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, &missingError{name}
	}
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	doc, err := decode(blob.SectionReader)
	if _, corrupt := errors.AsType[contentError](err); corrupt {
		return nil, &CorruptionError{l.store.Location(), name, err.Error()}
	}
	if err != nil {
		return nil, fmt.Errorf("read %s/%s: %w", l.store.Location(), name, err)
	}
	return doc, nil
}

func (l *Log) readEntry(ctx context.Context, commit int64) (*document, error) {
	doc, err := l.readDocument(ctx, formatEntryName(commit))
	if err != nil {
		return nil, err
	}
	if doc.Entry == nil || doc.Entry.Commit != commit {
		return nil, &CorruptionError{l.store.Location(), formatEntryName(commit), fmt.Sprintf("the file is not the entry of commit %d", commit)}
	}
	doc.Entry.Parts = doc.parts
	doc.Entry.Files = doc.files
	return doc, nil
}

func (l *Log) readCheckpoint(ctx context.Context, commit int64) (*State, error) {
	doc, err := l.readDocument(ctx, formatCheckpointName(commit))
	if err != nil {
		return nil, err
	}
	if doc.Metadata == nil || doc.Summary == nil || doc.Summary.Commit != commit {
		return nil, &CorruptionError{l.store.Location(), formatCheckpointName(commit), fmt.Sprintf("the file is not the checkpoint of commit %d", commit)}
	}
	l.checkpointSize = doc.size
	state := newState(len(doc.files) / 4 * 5) // Spare capacity keeps later entries from growing the map.
	state.TableMetadata = *doc.Metadata
	state.Summary = *doc.Summary
	for _, file := range doc.files {
		state.Files[file.Path] = file
		state.addToTotals(file)
	}
	state.addParts(doc.parts)
	return state, nil
}
