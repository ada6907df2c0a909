package ledger

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/millrace-io/millrace/internal/storage"
)

const (
	entriesDir     = storage.MetadataDir + "/ledger"
	checkpointsDir = storage.MetadataDir + "/checkpoints"

	// entryCost is the fixed cost of opening an entry, in bytes that could be
	// decoded in that time. minBacklog is the cost that justifies a checkpoint.
	entryCost  = 4 << 10
	minBacklog = 64 * entryCost
)

// ErrFenced means that another writer has taken the output over.
var ErrFenced = errors.New("another writer has taken the output over")

// Log appends to one output's ledger. It is not safe for concurrent use.
type Log struct {
	store          storage.Store
	checkpointSize int64
	backlog        int64 // the cost of reading the entries since the checkpoint
}

func formatEntryName(commit int64) string { return fmt.Sprintf("%s/%020d.entry", entriesDir, commit) }

func formatCheckpointName(commit int64) string {
	return fmt.Sprintf("%s/%020d.checkpoint", checkpointsDir, commit)
}

// listCommits returns the commits that have a file in dir, in ascending order.
func (l *Log) listCommits(ctx context.Context, dir string, name func(int64) string) ([]int64, error) {
	objects, err := l.store.List(ctx, dir)
	var commits []int64
	for _, object := range objects {
		digits, _, _ := strings.Cut(path.Base(object.Path), ".")
		if commit, err := strconv.ParseInt(digits, 10, 64); err == nil && name(commit) == object.Path {
			commits = append(commits, commit)
		}
	}
	return commits, err
}

// Append durably writes the entry that follows state, or fails with ErrFenced.
// After any other error, HasCommit tells whether the entry was written.
func (l *Log) Append(ctx context.Context, staging *storage.Staging, state *State, entry *Entry) error {
	if entry.Kind == Fence && entry.Commit > 1 && staging.Durable {
		// The last writer may have died before it synced its entry, and a power loss
		// could then preserve only this one. Removing any name syncs the directory.
		if err := l.store.Remove(ctx, formatEntryName(0)); err != nil {
			return err
		}
	}
	documentHeader := header{Entry: entry, Parts: len(entry.Parts), Files: len(entry.Files)}
	size, err := l.put(ctx, staging, formatEntryName(entry.Commit), func(dst io.Writer) error {
		return encode(dst, documentHeader, entry.Parts, slices.Values(entry.Files), state.Files)
	})
	if err != nil {
		return err
	}
	l.backlog += size + entryCost
	// The name is also free if this writer was suspended until that entry was pruned.
	return l.checkNotPruned(ctx, entry.Commit)
}

func (l *Log) checkNotPruned(ctx context.Context, commit int64) error {
	checkpoints, err := l.listCommits(ctx, checkpointsDir, formatCheckpointName)
	if err == nil && len(checkpoints) > 0 && slices.Max(checkpoints) >= commit {
		return ErrFenced
	}
	return err
}

// HasCommit reports whether a commit exists.
func (l *Log) HasCommit(ctx context.Context, commit int64) (bool, error) {
	blob, err := l.store.Open(ctx, formatEntryName(commit))
	if err == nil {
		return true, blob.Close()
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = l.checkNotPruned(ctx, commit)
	}
	if errors.Is(err, ErrFenced) {
		return true, nil
	}
	return false, err
}

func (l *Log) put(ctx context.Context, staging *storage.Staging, name string, write func(io.Writer) error) (int64, error) {
	spool, err := staging.Create()
	if err != nil {
		return 0, err
	}
	defer spool.Discard()
	if err := errors.Join(write(spool), spool.Close()); err != nil {
		return 0, err
	}
	err = l.store.PutNew(ctx, name, spool)
	if errors.Is(err, fs.ErrExist) {
		// A retry after a lost response finds its own first attempt.
		var stored []byte
		if stored, err = storage.ReadAll(ctx, l.store, name); err == nil && xxh3.Hash(stored) != spool.Checksum() || errors.Is(err, fs.ErrNotExist) {
			err = ErrFenced
		}
	}
	return spool.Size, err
}

// CheckpointIfDue writes a checkpoint once reading the newer entries costs half
// as much as reading one, which bounds the amortized cost of both loading and
// committing.
func (l *Log) CheckpointIfDue(ctx context.Context, staging *storage.Staging, state *State) error {
	if l.backlog < max(l.checkpointSize/2, minBacklog) {
		return nil
	}
	return l.WriteCheckpoint(ctx, staging, state)
}

// WriteCheckpoint writes a checkpoint of state, whose commit must have none yet,
// and then deletes the entries and checkpoints that it replaces.
func (l *Log) WriteCheckpoint(ctx context.Context, staging *storage.Staging, state *State) error {
	documentHeader := header{Metadata: &state.TableMetadata, Summary: &state.Summary, Parts: len(state.Parts), Files: len(state.Files)}
	size, err := l.put(ctx, staging, formatCheckpointName(state.Commit), func(dst io.Writer) error {
		return encode(dst, documentHeader, state.Parts, maps.Values(state.Files), nil)
	})
	if err != nil {
		return err
	}
	l.checkpointSize, l.backlog = size, 0
	if err := l.prune(ctx, checkpointsDir, formatCheckpointName, state.Commit-1); err != nil {
		return err
	}
	return l.prune(ctx, entriesDir, formatEntryName, state.Commit)
}

func (l *Log) prune(ctx context.Context, dir string, name func(int64) string, through int64) error {
	commits, err := l.listCommits(ctx, dir, name)
	if err != nil {
		return err
	}
	var names []string
	for _, commit := range commits {
		if commit <= through {
			names = append(names, name(commit))
		}
	}
	return l.store.Remove(ctx, names...)
}
