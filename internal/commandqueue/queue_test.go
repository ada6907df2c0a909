package commandqueue

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-io/millrace/internal/clock"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/local"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

var testClock = clock.Clock{Speedup: 4}

// acquireOutput returns the store of a table that a daemon holds until release is called.
func acquireOutput(t *testing.T) (store storage.Store, release func()) {
	t.Parallel()
	store, err := local.NewStore(filepath.Join(t.TempDir(), "out"), storage.OS)
	storagetest.RequireNoError(t, err)
	output, err := table.Acquire(t.Context(), store, table.AcquireOptions{Daemon: true, Clock: testClock, Accept: func(*ledger.State) (ledger.Settings, error) {
		return ledger.Settings{Content: ledger.ContentSettings{Format: "csv"}}, nil
	}})
	storagetest.RequireNoError(t, err)
	release = sync.OnceFunc(output.Close)
	t.Cleanup(release)
	return store, release
}

func serve(t *testing.T, store storage.Store, handle Handler) {
	var serving sync.WaitGroup
	serving.Go(func() { Serve(t.Context(), store, testClock, handle) })
	t.Cleanup(serving.Wait)
}

func send(t *testing.T, store storage.Store, command *Command) (*Reply, error) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	return Send(ctx, store, testClock, command)
}

func echo(_ context.Context, command *Command) (*Reply, error) {
	return &Reply{History: &History{FirstSequence: command.Window.FromSequence}}, map[Kind]error{Reingest: errors.New("broken"), Compact: config.Errorf("refused")}[command.Kind]
}

func expectEcho(t *testing.T, store storage.Store) {
	t.Helper()
	if reply, err := send(t, store, &Command{Window: Window{FromSequence: 7}}); err != nil || reply.History.FirstSequence != 7 {
		t.Errorf("reply = %+v, err = %v", reply, err)
	}
}

func TestSend_ReceivesOwnReplyOrError(t *testing.T) {
	store, _ := acquireOutput(t)
	serve(t, store, echo)
	var sending sync.WaitGroup
	sending.Go(func() { expectEcho(t, store) })
	for kind, expected := range map[Kind]string{Reingest: "broken", Compact: "refused"} {
		sending.Go(func() {
			_, err := send(t, store, &Command{Kind: kind})
			if _, refused := errors.AsType[*config.Error](err); err == nil || err.Error() != expected || refused != (kind == Compact) {
				t.Errorf("%s: err = %#v, expected %s", kind, err, expected)
			}
		})
	}
	sending.Wait()
	if leftovers, err := store.List(t.Context(), queueDir); len(leftovers) > 0 || err != nil {
		t.Errorf("leftover files: %v, %v", leftovers, err)
	}
}

func TestServe_RunsSlowCommandOnce(t *testing.T) {
	store, _ := acquireOutput(t)
	var calls atomic.Int64
	serve(t, store, func(ctx context.Context, command *Command) (*Reply, error) {
		calls.Add(1)
		time.Sleep(testClock.Scale(idlePollInterval * 3 / 2))
		return echo(ctx, command)
	})
	if expectEcho(t, store); calls.Load() != 1 {
		t.Errorf("the command ran %d times", calls.Load())
	}
}

func TestSend_DaemonStops(t *testing.T) {
	store, release := acquireOutput(t)
	serve(t, store, func(context.Context, *Command) (*Reply, error) {
		release()
		return nil, ledger.ErrFenced
	})
	if _, err := send(t, store, &Command{}); !errors.Is(err, ErrNoWriter) {
		t.Errorf("err = %v", err)
	}
}

func TestSend_SuccessorRunsCommand(t *testing.T) {
	store, _ := acquireOutput(t)
	serve(t, store, func(context.Context, *Command) (*Reply, error) {
		serve(t, store, echo)
		return nil, ledger.ErrFenced
	})
	expectEcho(t, store)
}

func TestServe_CancelsWithdrawnCommand(t *testing.T) {
	store, _ := acquireOutput(t)
	ctx, withdraw := context.WithCancel(t.Context())
	defer withdraw()
	stopped := make(chan struct{})
	serve(t, store, func(ctx context.Context, _ *Command) (*Reply, error) {
		withdraw()
		<-ctx.Done()
		close(stopped)
		return nil, ctx.Err()
	})
	_, err := Send(ctx, store, testClock, &Command{})
	storagetest.RequireErrorIs(t, err, context.Canceled)
	select {
	case <-stopped:
	case <-time.After(time.Minute):
		t.Error("the command was not cancelled")
	}
}

// failOnceStore fails its first Put.
type failOnceStore struct {
	storage.Store
	failed atomic.Bool
}

func (s *failOnceStore) Put(ctx context.Context, name string, data []byte) error {
	if !s.failed.Swap(true) {
		return storagetest.ErrInjected
	}
	return s.Store.Put(ctx, name, data)
}

func TestServe_RetriesReply(t *testing.T) {
	store, _ := acquireOutput(t)
	serve(t, &failOnceStore{Store: store}, echo)
	expectEcho(t, store)
}

func TestServe_NeverRunsAbandonedCommand(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, err := local.NewStore(t.TempDir(), storage.OS)
		storagetest.RequireNoError(t, err)
		put := func(suffix, data string) {
			storagetest.RequireNoError(t, store.Put(t.Context(), queueDir+"/killed"+suffix, []byte(data)))
		}
		put(commandSuffix, `{"kind":"reingest"}`)
		put(heartbeatSuffix, "1")
		s := &server{store: store, timeout: heartbeatTimeout, handle: func(context.Context, *Command) (*Reply, error) {
			t.Error("the abandoned command ran")
			return nil, nil
		}}
		s.poll(t.Context())
		// The sender's last heartbeat is written while the daemon is suspended.
		put(heartbeatSuffix, "2")
		time.Sleep(time.Hour)
		for range 2 * heartbeatTimeout / idlePollInterval {
			s.poll(t.Context())
			time.Sleep(idlePollInterval)
		}
		s.running.Wait()
		if remaining, err := store.List(t.Context(), queueDir); len(remaining) > 0 || err != nil {
			t.Errorf("remaining files = %v, err = %v", remaining, err)
		}
	})
}
