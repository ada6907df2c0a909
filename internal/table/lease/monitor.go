package lease

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/millrace-io/millrace/internal/clock"
	"github.com/millrace-io/millrace/internal/storage"
)

const (
	heartbeatTimeout = 8 * time.Second
	maxPollInterval  = 500 * time.Millisecond
	minPollInterval  = maxPollInterval / 20
)

// Monitor polls the heartbeats of an output. It measures their age on the local
// clock, so clock skew between hosts has no effect.
type Monitor struct {
	store        storage.Store
	clock        clock.Clock
	observations map[string]observation
	pollInterval time.Duration
}

type observation struct {
	data      []byte
	changedAt time.Time
}

// Status is the result of one poll.
type Status struct {
	// Alive is a holder whose heartbeat has changed since the previous poll.
	Alive *Holder
	// Free is true if no lease is held.
	Free bool
	// Expired names the leases whose holders have exited or timed out.
	Expired []string
}

// NewMonitor returns a Monitor that has observed no heartbeat yet.
func NewMonitor(store storage.Store, clock clock.Clock) *Monitor {
	return &Monitor{store: store, clock: clock}
}

// Wait polls until Status.Free or Status.Alive is set.
func (m *Monitor) Wait(ctx context.Context) (Status, error) {
	for {
		if m.pollInterval > 0 {
			select {
			case <-ctx.Done():
				return Status{}, ctx.Err()
			case <-time.After(m.clock.Scale(m.pollInterval)):
			}
		}
		m.pollInterval = min(max(2*m.pollInterval, minPollInterval), maxPollInterval)
		if status, err := m.Poll(ctx); err != nil || status.Free || status.Alive != nil {
			return status, err
		}
	}
}

// Poll reads the heartbeats once.
func (m *Monitor) Poll(ctx context.Context) (Status, error) {
	objects, err := m.store.List(ctx, Dir)
	if err != nil {
		return Status{}, err
	}
	status := Status{Free: true}
	observations := map[string]observation{}
	for _, object := range objects {
		name := path.Base(object.Path)
		if strings.Contains(name, ".") {
			continue // A temporary file.
		}
		data, err := storage.ReadAll(ctx, m.store, object.Path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return Status{}, err
		}
		last, known := m.observations[name]
		changed := !bytes.Equal(last.data, data)
		if !known || changed {
			last = observation{data, time.Now()}
		}
		observations[name] = last
		if time.Since(last.changedAt) > m.clock.Scale(heartbeatTimeout) || isLocalHolderDead(m.store, name) {
			status.Expired = append(status.Expired, name)
			continue
		}
		status.Free = false
		if holder := new(Holder); known && changed && json.Unmarshal(data, holder) == nil {
			status.Alive = holder
		}
	}
	m.observations = observations
	return status, nil
}
