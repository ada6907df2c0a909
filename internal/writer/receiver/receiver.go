// Package receiver assembles the chunks of task attempts into spools, and
// verifies them against their TaskResult.
package receiver

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/millrace-io/millrace/internal/broker"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/pkg/messages"
)

// Options configure a Receiver.
type Options struct {
	CreateSpool func() (*storage.Spool, error)
	// NewKeyExpander is set if rows arrive with their keys elided.
	NewKeyExpander func(io.Writer) io.WriteCloser
	// OnInvalid is called for each attempt that fails verification.
	OnInvalid func(error)
}

// Receiver holds the incomplete attempts. It is safe for concurrent use.
type Receiver struct {
	options     Options
	lastChunkAt atomic.Pointer[time.Time]

	mu       sync.Mutex
	attempts map[string]*attempt
}

// TaskOutput is a complete, verified attempt.
type TaskOutput struct {
	Rows, Rejects *storage.Spool // nil if empty
	Result        messages.TaskResult
	Schemas       [][]schema.Field
}

type attempt struct {
	output     TaskOutput
	nextIndex  int
	activeAt   time.Time
	resultJSON []byte
	// keyExpander writes to output.Rows. sentRowsHash covers its input, because
	// the result's checksum is of the bytes as sent.
	keyExpander  io.WriteCloser
	sentRowsHash *xxh3.Hasher
}

// New returns an empty Receiver.
func New(options Options) *Receiver {
	r := &Receiver{options: options, attempts: map[string]*attempt{}}
	r.lastChunkAt.Store(&time.Time{})
	return r
}

// Size returns the bytes in the output's spools.
func (o *TaskOutput) Size() int64 { return getSize(o.Rows) + getSize(o.Rejects) }

// Discard deletes the spools that the output still owns.
func (o *TaskOutput) Discard() {
	for _, spool := range []*storage.Spool{o.Rows, o.Rejects} {
		if spool != nil {
			spool.Discard()
		}
	}
	o.Rows, o.Rejects = nil, nil
}

// LastChunkAt returns when Add was last called.
func (r *Receiver) LastChunkAt() time.Time { return *r.lastChunkAt.Load() }

// Add stores chunk, and returns the output that it completes, or nil. A duplicate
// chunk is ignored, and a gap discards the attempt. An error is one of the disk.
func (r *Receiver) Add(chunk *broker.Chunk) (*TaskOutput, error) {
	now := time.Now()
	r.lastChunkAt.Store(&now)
	r.mu.Lock()
	defer r.mu.Unlock()
	a := r.attempts[chunk.Attempt]
	if a == nil {
		a = &attempt{}
		r.attempts[chunk.Attempt] = a
	}
	if chunk.Index < a.nextIndex {
		return nil, nil
	}
	if chunk.Index > a.nextIndex {
		a.output.Discard()
		delete(r.attempts, chunk.Attempt)
		return nil, nil
	}
	a.nextIndex++
	a.activeAt = now
	switch chunk.Kind {
	case messages.RowsChunk:
		return nil, r.appendRows(a, chunk.Data)
	case messages.RejectsChunk:
		return nil, r.appendRejects(a, chunk.Data)
	}
	a.resultJSON = append(a.resultJSON, chunk.Data...)
	if chunk.Kind != messages.FinalChunk {
		return nil, nil
	}
	delete(r.attempts, chunk.Attempt)
	if err := a.closeSpools(); err != nil {
		return nil, err
	}
	output, err := a.verify(chunk.Attempt)
	if err != nil {
		r.options.OnInvalid(err)
	}
	return output, nil
}

func (r *Receiver) appendRows(a *attempt, data []byte) (err error) {
	if a.output.Rows == nil {
		if a.output.Rows, err = r.options.CreateSpool(); err != nil {
			return err
		}
		if r.options.NewKeyExpander != nil {
			a.keyExpander = r.options.NewKeyExpander(a.output.Rows)
			a.sentRowsHash = xxh3.New()
		}
	}
	if a.keyExpander == nil {
		_, err = a.output.Rows.Write(data)
		return err
	}
	_, _ = a.sentRowsHash.Write(data)
	_, err = a.keyExpander.Write(data)
	return err
}

func (r *Receiver) appendRejects(a *attempt, data []byte) (err error) {
	if a.output.Rejects == nil {
		if a.output.Rejects, err = r.options.CreateSpool(); err != nil {
			return err
		}
	}
	_, err = a.output.Rejects.Write(data)
	return err
}

func (a *attempt) closeSpools() (err error) {
	if a.keyExpander != nil {
		err = a.keyExpander.Close()
	}
	for _, spool := range []*storage.Spool{a.output.Rows, a.output.Rejects} {
		if spool != nil {
			err = errors.Join(err, spool.Close())
		}
	}
	return err
}

// HasIdle reports whether an attempt has had no chunk since cutoff.
func (r *Receiver) HasIdle(cutoff time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, a := range r.attempts {
		if a.activeAt.Before(cutoff) {
			return true
		}
	}
	return false
}

// DiscardIdle discards the attempts that have had no chunk since cutoff.
func (r *Receiver) DiscardIdle(cutoff time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, a := range r.attempts {
		if !a.activeAt.After(cutoff) {
			a.output.Discard()
			delete(r.attempts, id)
		}
	}
}
