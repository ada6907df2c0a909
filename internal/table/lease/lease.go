// Package lease keeps writers of one output from preempting each other. Safety
// does not depend on it: the ledger fences a writer whose lease was misjudged.
package lease

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/storage"
)

const (
	// Dir holds one heartbeat file per writer.
	Dir = storage.MetadataDir + "/writers"
	// HeartbeatInterval is how often a holder must call Renew.
	HeartbeatInterval = 2 * time.Second
)

// Holder is the content of a heartbeat file.
type Holder struct {
	Daemon   bool   `json:"daemon"`
	Host     string `json:"host"`
	PID      int    `json:"pid"`
	Sequence int64  `json:"beat"`
}

// Lease is a heartbeat file in the output, and a file lock that lets processes
// on the same host detect the holder's exit without a timeout.
type Lease struct {
	Name   string
	store  storage.Store
	holder Holder
	lock   *flock.Flock
}

// Start takes the local lock and writes the first heartbeat.
func Start(ctx context.Context, store storage.Store, daemon bool) (*Lease, error) {
	host, _ := os.Hostname()
	lease := &Lease{Name: getHostPrefix() + rand.Text(), store: store, holder: Holder{Daemon: daemon, Host: host, PID: os.Getpid()}}
	lease.lock = flock.New(getLockPath(store, lease.Name))
	if err := os.MkdirAll(filepath.Dir(lease.lock.Path()), 0o777); err != nil {
		return nil, err
	}
	if err := lease.lock.Lock(); err != nil {
		return nil, err
	}
	if err := lease.Renew(ctx); err != nil {
		lease.Release(ctx)
		return nil, err
	}
	return lease, nil
}

// Renew writes the next heartbeat.
func (l *Lease) Renew(ctx context.Context) error {
	l.holder.Sequence++
	data, _ := json.Marshal(l.holder)
	return l.store.Put(ctx, path.Join(Dir, l.Name), data)
}

// Release is best effort: a heartbeat that it cannot remove expires.
func (l *Lease) Release(ctx context.Context) {
	_ = l.lock.Unlock()
	Remove(ctx, l.store, l.Name)
}

// Remove deletes the heartbeat and lock files of the lease name, best effort.
func Remove(ctx context.Context, store storage.Store, name string) {
	if store.Remove(ctx, path.Join(Dir, name)) == nil {
		_ = os.Remove(getLockPath(store, name))
	}
}

// Exists reports whether the lease name has a heartbeat file.
func Exists(ctx context.Context, store storage.Store, name string) (bool, error) {
	_, err := storage.ReadAll(ctx, store, path.Join(Dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func getHostPrefix() string {
	host, _ := os.Hostname()
	return config.Fingerprint(host) + "-"
}

func getLockPath(store storage.Store, name string) string {
	return filepath.Join(store.LocalStateDir(), "locks", name)
}

func isLocalHolderDead(store storage.Store, name string) bool {
	if !strings.HasPrefix(name, getHostPrefix()) {
		return false
	}
	lock := flock.New(getLockPath(store, name), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	return free && err == nil
}
