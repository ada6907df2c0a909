package broker

import (
	"context"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/millrace-io/millrace/internal/retry"
	"github.com/millrace-io/millrace/pkg/messages"
)

const (
	maxChunkSize = 256 << 10
	// prefetchCount is in messages. Their total size stays far below a connection's max_pending.
	prefetchCount = 16
)

// Chunk is a slice of the output of one task attempt.
type Chunk struct {
	Session, Attempt string
	Index            int
	Kind             messages.ChunkKind
	Data             []byte
}

// ChunkSize returns the maximum length of Chunk.Data.
func (b *Broker) ChunkSize() int { return min(maxChunkSize, b.MaxPayload()) }

// PublishChunk queues chunk for the writer. While the stream is full or the broker is unreachable,
// it calls onRetry before each retry.
func (b *Broker) PublishChunk(ctx context.Context, chunk *Chunk, onRetry func()) error {
	message := b.newMessage(messages.Chunks, chunk.Data)
	message.Header.Set(messages.HeaderSession, chunk.Session)
	message.Header.Set(messages.HeaderAttempt, chunk.Attempt)
	message.Header.Set(messages.HeaderIndex, strconv.Itoa(chunk.Index))
	message.Header.Set(messages.HeaderKind, string(chunk.Kind))
	return b.publish(ctx, messages.Chunks, message, onRetry)
}

// ConsumeChunks calls handle for each chunk, serially, until ctx ends or handle fails. Chunks may
// be duplicated, delayed or lost. A malformed chunk has an empty Attempt.
func (b *Broker) ConsumeChunks(ctx context.Context, handle func(*Chunk) error) error {
	return reconnectBackoff.Do(ctx, func() error {
		err := b.consumeChunks(ctx, handle)
		if ctx.Err() == nil {
			b.invalidateConsumer(messages.Chunks)
		}
		return err
	})
}

func (b *Broker) consumeChunks(ctx context.Context, handle func(*Chunk) error) error {
	consumer, err := b.getConsumer(ctx, messages.Chunks)
	if err != nil {
		return err
	}
	chunks, err := consumer.Messages(jetstream.PullMaxMessages(prefetchCount), jetstream.PullExpiry(pullTimeout+time.Second), jetstream.PullHeartbeat(pullTimeout/2))
	if err != nil {
		return err
	}
	defer chunks.Stop()
	for {
		message, err := chunks.Next(jetstream.NextContext(ctx))
		if err != nil {
			return err
		}
		header := message.Headers()
		chunk := Chunk{Session: header.Get(messages.HeaderSession), Kind: messages.ChunkKind(header.Get(messages.HeaderKind)), Data: message.Data()}
		if chunk.Index, err = strconv.Atoi(header.Get(messages.HeaderIndex)); err == nil && checkMessageVersion(header) == nil {
			chunk.Attempt = header.Get(messages.HeaderAttempt)
		}
		if err := handle(&chunk); err != nil {
			return retry.Permanent(err)
		}
		// Acknowledge before the commit, because a file may be larger than the stream's limit.
		_ = message.Ack()
	}
}
