// Package table commits parts to an output through its ledger, and recovers and
// compacts it.
package table

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/millrace-io/millrace/internal/clock"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table/lease"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

const closeTimeout = 10 * time.Second

// Table is an output that this process may write. One goroutine commits, and
// may read the Snapshot directly; all others use View.
type Table struct {
	*Snapshot
	Staging *storage.Staging

	snapshotMu sync.RWMutex
	appendMu   sync.Mutex
	log        *ledger.Log
	lease      *lease.Lease
	clock      clock.Clock
	// commitInDoubt is true while an entry may reference files that are still in staging.
	commitInDoubt bool
	// nextEntryInDoubt is true after an append that failed but may have been written.
	nextEntryInDoubt bool
	fatalErr         error

	stopHeartbeat context.CancelFunc
	heartbeatWG   sync.WaitGroup
	fenced        chan struct{}
}

// AcquireOptions configure Acquire.
type AcquireOptions struct {
	Daemon bool
	Clock  clock.Clock
	// Accept returns the settings of a new table, and may reject an existing one.
	Accept func(*ledger.State) (ledger.Settings, error)
	// OnBusy is called repeatedly while another writer is alive. An error ends the wait.
	OnBusy            func(lease.Holder) error
	AllowMissingParts bool
	// Retention is how long a versioned table keeps removed parts. Zero
	// leaves it as it was last set, or at 7 days.
	Retention time.Duration
}

// Acquire waits until no other writer is alive, fences the previous one, and
// completes its last commit.
func Acquire(ctx context.Context, store storage.Store, options AcquireOptions) (*Table, error) {
	for monitor := lease.NewMonitor(store, options.Clock); ; {
		status, err := monitor.Wait(ctx)
		if err != nil {
			return nil, err
		}
		if status.Free {
			if table, err := acquireFree(ctx, store, options, status.Expired); !errors.Is(err, ledger.ErrFenced) {
				return table, err
			}
		} else if err := options.OnBusy(*status.Alive); err != nil {
			return nil, err
		}
	}
}

func acquireFree(ctx context.Context, store storage.Store, options AcquireOptions, expiredLeases []string) (*Table, error) {
	state, log, err := ledger.Load(ctx, store)
	if err != nil {
		return nil, err
	}
	metadata, err := buildNextMetadata(ctx, store, state, options, expiredLeases)
	if err != nil {
		// Another writer's first parts may be why the output does not look empty.
		if preempted, _ := log.HasCommit(ctx, state.Commit+1); preempted {
			return nil, ledger.ErrFenced
		}
		return nil, err
	}
	t := &Table{Snapshot: &Snapshot{Store: store, State: state}, log: log, clock: options.Clock, fenced: make(chan struct{})}
	if t.lease, err = lease.Start(ctx, store, options.Daemon); err != nil {
		return nil, err
	}
	metadata.Holder = t.lease.Name
	if err := t.fence(ctx, metadata); err != nil {
		t.Staging = nil // Another writer of this epoch may be using the same directory.
		t.Close()
		return nil, err
	}
	heartbeatCtx, stop := context.WithCancel(context.WithoutCancel(ctx))
	t.stopHeartbeat = stop
	t.heartbeatWG.Go(func() { t.runHeartbeat(heartbeatCtx) })
	if err := t.recover(ctx, options, expiredLeases); err != nil {
		err = t.wrapIfFenced(ctx, err)
		t.Close()
		return nil, err
	}
	return t, nil
}

func buildNextMetadata(ctx context.Context, store storage.Store, state *ledger.State, options AcquireOptions, expiredLeases []string) (*ledger.TableMetadata, error) {
	if state.Holder != "" && !slices.Contains(expiredLeases, state.Holder) {
		// It may have started between the poll of the heartbeats and the load.
		if held, err := lease.Exists(ctx, store, state.Holder); held {
			return nil, ledger.ErrFenced
		} else if err != nil {
			return nil, err
		}
	}
	settings, err := options.Accept(state)
	if err != nil {
		return nil, err
	}
	metadata := state.TableMetadata
	metadata.Epoch, metadata.Retention = state.Commit+1, cmp.Or(options.Retention, metadata.Retention, defaultRetention)
	if state.Commit == 0 {
		metadata.ID, metadata.Settings = rand.Text(), settings
		return &metadata, CheckEmpty(ctx, store)
	}
	return &metadata, nil
}

// fence carries the pending actions forward, so that they are completed even if
// this writer crashes too.
func (t *Table) fence(ctx context.Context, metadata *ledger.TableMetadata) (err error) {
	if t.Staging, err = t.Store.Begin(ctx, metadata.Epoch); err != nil {
		return err
	}
	err = t.appendEntry(ctx, &ledger.Entry{Commit: metadata.Epoch, Kind: ledger.Fence, At: time.Now().UTC(), Metadata: metadata, PublishActions: t.State.PendingPublish})
	if errors.Is(err, fs.ErrNotExist) {
		// The writer that won this epoch shares the staging directory, and may have cleared it.
		if preempted, _ := t.log.HasCommit(ctx, metadata.Epoch); preempted {
			return ledger.ErrFenced
		}
	}
	return err
}

func (t *Table) runHeartbeat(ctx context.Context) {
	ticker := time.NewTicker(t.clock.Scale(lease.HeartbeatInterval))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if t.isSuperseded(ctx) {
			close(t.fenced)
			return
		}
		_ = t.lease.Renew(ctx) // If it keeps failing, a standby takes over.
	}
}

func (t *Table) isSuperseded(ctx context.Context) bool {
	if !t.appendMu.TryLock() {
		return false // The append detects it.
	}
	defer t.appendMu.Unlock()
	if t.nextEntryInDoubt {
		return false
	}
	exists, err := t.log.HasCommit(ctx, t.State.Commit+1)
	return exists && err == nil
}

// wrapIfFenced returns ErrFenced instead of err if a successor exists, whose cleanup may have caused err.
func (t *Table) wrapIfFenced(ctx context.Context, err error) error {
	if t.isSuperseded(ctx) {
		return ledger.ErrFenced
	}
	return err
}

// WrapIfFenced returns ErrFenced instead of a non-nil err if a successor exists.
func (t *Table) WrapIfFenced(err error) error {
	if err == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	return t.wrapIfFenced(ctx, err)
}

// Fenced is closed when another writer is seen to have taken over.
func (t *Table) Fenced() <-chan struct{} { return t.fenced }

// View calls read while no commit changes the snapshot.
func (t *Table) View(read func(*Snapshot)) {
	t.snapshotMu.RLock()
	defer t.snapshotMu.RUnlock()
	read(t.Snapshot)
}

// Close releases the output. No commit may be in progress.
func (t *Table) Close() {
	if t.stopHeartbeat != nil {
		t.stopHeartbeat()
	}
	t.heartbeatWG.Wait()
	if t.Staging != nil && !t.commitInDoubt {
		_ = t.Staging.Clear() // The next writer deletes what is left.
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	t.lease.Release(ctx)
}
