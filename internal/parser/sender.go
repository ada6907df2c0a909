package parser

import (
	"context"
	"crypto/rand"
	"sync"

	"github.com/segmentio/encoding/json"
	"github.com/zeebo/xxh3"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/broker"
	"github.com/millrace-io/millrace/pkg/messages"
)

// chunkQueueLength lets the worker continue while a chunk is being published.
const chunkQueueLength = 4

// sender publishes one attempt's chunks, one at a time and thus in order.
type sender struct {
	broker        *broker.Broker
	onWait        func()
	rows, rejects chunkStream

	session, attempt string
	sent             int
	queue            chan broker.Chunk
	free             chan []byte
	publishWG        sync.WaitGroup
	ctx              context.Context
	fail             context.CancelCauseFunc
}

// chunkStream splits the bytes of one ChunkKind into chunks.
type chunkStream struct {
	sender *sender
	kind   messages.ChunkKind
	buffer []byte
	hash   xxh3.Hasher
	size   int64
}

func newSender(b *broker.Broker, onWait func()) *sender {
	s := &sender{broker: b, onWait: onWait, free: make(chan []byte, chunkQueueLength+3)}
	s.rows.sender, s.rows.kind = s, messages.RowsChunk
	s.rejects.sender, s.rejects.kind = s, messages.RejectsChunk
	return s
}

func (s *sender) begin(ctx context.Context, session string) {
	s.session, s.attempt, s.sent = session, rand.Text(), 0
	for _, stream := range []*chunkStream{&s.rows, &s.rejects} {
		stream.buffer, stream.size = stream.buffer[:0], 0
		stream.hash.Reset()
	}
	s.ctx, s.fail = context.WithCancelCause(ctx)
	queue := make(chan broker.Chunk, chunkQueueLength)
	s.queue = queue
	s.publishWG.Go(func() {
		for chunk := range queue {
			if s.ctx.Err() == nil {
				if err := s.broker.PublishChunk(s.ctx, &chunk, s.onWait); err != nil {
					s.fail(err)
				}
			}
			select {
			case s.free <- chunk.Data[:0]:
			default:
			}
		}
	})
}

// getError returns why the attempt cannot continue, or nil.
func (s *sender) getError() error {
	if s.ctx.Err() == nil {
		return nil
	}
	return context.Cause(s.ctx)
}

func (s *chunkStream) Write(data []byte) (int, error) {
	written := len(data)
	s.size += int64(written)
	for len(data) > 0 {
		if cap(s.buffer) == 0 {
			select {
			case s.buffer = <-s.sender.free:
			default:
				s.buffer = make([]byte, 0, s.sender.broker.ChunkSize())
			}
		}
		copied := min(len(data), cap(s.buffer)-len(s.buffer))
		s.buffer, data = append(s.buffer, data[:copied]...), data[copied:]
		if len(s.buffer) == cap(s.buffer) {
			s.flush(s.kind)
		}
	}
	return written, s.sender.getError()
}

func (s *chunkStream) flush(kind messages.ChunkKind) {
	if len(s.buffer) == 0 && kind != messages.FinalChunk {
		return
	}
	_, _ = s.hash.Write(s.buffer)
	owner := s.sender
	owner.queue <- broker.Chunk{Session: owner.session, Attempt: owner.attempt, Index: owner.sent, Kind: kind, Data: s.buffer}
	owner.sent++
	s.buffer = nil
}

// sendReject sends one rejected row, and returns its encoded size.
func (s *sender) sendReject(reject *batch.Reject) (size int64, err error) {
	line, err := json.Marshal(reject)
	if err != nil {
		return 0, err
	}
	written, err := s.rejects.Write(append(line, '\n'))
	return int64(written), err
}

// finish sends the task result, and returns once the broker has every chunk.
func (s *sender) finish(taskResult *messages.TaskResult) error {
	s.rows.flush(s.rows.kind)
	s.rejects.flush(s.rejects.kind)
	taskResult.RowsChecksum, taskResult.RejectsChecksum = s.rows.hash.Sum64(), s.rejects.hash.Sum64()
	last := &chunkStream{sender: s, kind: messages.ResultChunk}
	if err := json.NewEncoder(last).Encode(taskResult); err != nil {
		return err
	}
	last.flush(messages.FinalChunk)
	s.drain()
	return s.getError()
}

func (s *sender) drain() {
	if s.queue != nil {
		close(s.queue)
		s.queue = nil
		s.publishWG.Wait()
	}
}

// abort ends the attempt. It does nothing after finish.
func (s *sender) abort() {
	s.fail(context.Canceled)
	s.drain()
}
