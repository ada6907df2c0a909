package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/retry"
	"github.com/millrace-io/millrace/pkg/messages"
)

const (
	defaultHistory     = 30 * 24 * time.Hour
	defaultHistorySize = 256 << 20
	// maxChunkStreamBytes applies back-pressure: parsers block while this many bytes are queued.
	maxChunkStreamBytes = 32 << 20

	// TaskAckTimeout is the time without Ack or InProgress after which a task is redelivered.
	TaskAckTimeout  = 10 * time.Second
	chunkAckTimeout = 5 * time.Second
	pullTimeout     = 3 * time.Second
	apiTimeout      = 5 * time.Second

	maxEmbeddedAttempts = 3
	warnFailureCount    = 4 // more failures than a lost response or a deleted stream causes
)

// The server's error codes for limits that a retry does not resolve.
const (
	noMemoryCode    jetstream.ErrorCode = 10028
	noStorageCode   jetstream.ErrorCode = 10047
	noReplicasCode  jetstream.ErrorCode = 10074
	storeFailedCode jetstream.ErrorCode = 10077
)

var consumerNames = map[messages.Topic]string{messages.Tasks: "parsers", messages.Chunks: "writer"}

func (b *Broker) getStreamName(topic messages.Topic) string {
	return "millrace-" + b.Pipeline + "-" + string(topic)
}

func (b *Broker) buildStreamConfig(topic messages.Topic, inMemory bool) (jetstream.StreamConfig, jetstream.ConsumerConfig) {
	stream := jetstream.StreamConfig{Name: b.getStreamName(topic), Subjects: []string{b.getSubject(topic)}, Replicas: max(b.Settings.Replicas, 1)}
	consumer := jetstream.ConsumerConfig{Durable: consumerNames[topic], AckPolicy: jetstream.AckExplicitPolicy}
	if topic == messages.Tasks {
		stream.MaxAge = b.Settings.History.Or(defaultHistory)
		stream.MaxBytes = int64(cmp.Or(b.Settings.HistorySize, defaultHistorySize))
		// Tasks that predate the consumer, or this embedded server, are kept only for replay.
		consumer.DeliverPolicy = jetstream.DeliverNewPolicy
		consumer.AckWait = b.Clock.Scale(TaskAckTimeout)
		consumer.MemoryStorage = inMemory
		consumer.MaxAckPending = -1
	} else {
		stream.Retention = jetstream.WorkQueuePolicy
		stream.Storage = jetstream.MemoryStorage
		stream.MaxBytes = maxChunkStreamBytes
		stream.Discard = jetstream.DiscardNew
		consumer.AckWait = b.Clock.Scale(chunkAckTimeout)
	}
	return stream, consumer
}

// CreateStreams creates the streams and their consumers. If retryForever is true, it retries until
// JetStream responds.
func (b *Broker) CreateStreams(ctx context.Context, retryForever bool) error {
	policy := reconnectBackoff
	if !retryForever {
		policy.MaxAttempts = maxEmbeddedAttempts
	}
	return policy.Do(ctx, func() error {
		err := b.ensureStreams(ctx, false)
		if _, permanent := errors.AsType[*config.Error](err); permanent {
			return retry.Permanent(err)
		}
		if err != nil && retryForever && ctx.Err() == nil {
			b.Log.Warn("waiting for JetStream", "err", err)
		}
		return err
	})
}

func (b *Broker) ensureStreams(ctx context.Context, inMemory bool) error {
	for topic := range consumerNames {
		if _, err := b.ensureConsumer(ctx, topic, inMemory); err != nil {
			return err
		}
	}
	return nil
}

// getConsumer returns the cached consumer for topic. On a cache miss it creates the stream and the
// consumer if they do not exist.
func (b *Broker) getConsumer(ctx context.Context, topic messages.Topic) (jetstream.Consumer, error) {
	return b.ensureConsumer(ctx, topic, b.embedded != nil)
}

func (b *Broker) ensureConsumer(ctx context.Context, topic messages.Topic, inMemory bool) (jetstream.Consumer, error) {
	b.consumerMutex.Lock()
	defer b.consumerMutex.Unlock()
	if consumer := b.consumers[topic]; consumer != nil {
		return consumer, nil
	}
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	js := b.getJetStream(topic)
	stream, consumerConfig := b.buildStreamConfig(topic, inMemory)
	if _, err := js.CreateOrUpdateStream(ctx, stream); err != nil {
		return nil, wrapStreamError(stream.Name, err)
	}
	consumer, err := js.CreateOrUpdateConsumer(ctx, stream.Name, consumerConfig)
	if err != nil {
		return nil, wrapStreamError(stream.Name, err)
	}
	b.consumers[topic] = consumer
	return consumer, nil
}

func (b *Broker) getJetStream(topic messages.Topic) jetstream.JetStream {
	if topic == messages.Chunks {
		return b.bulkJS
	}
	return b.controlJS
}

func wrapStreamError(stream string, err error) error {
	apiErr, _ := errors.AsType[*jetstream.APIError](err)
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return fmt.Errorf("create the stream %s: no response; is JetStream enabled? (%w)", stream, err)
	case apiErr == nil:
	case apiErr.ErrorCode == noStorageCode:
		return config.Errorf("the broker has insufficient storage for the stream %s: lower broker.history_size, or raise its max_file_store", stream)
	case apiErr.ErrorCode == noMemoryCode:
		return config.Errorf("the broker has insufficient memory for the stream %s: raise its max_memory_store by %d MiB", stream, maxChunkStreamBytes>>20)
	case apiErr.ErrorCode == noReplicasCode:
		return config.Errorf("broker.replicas needs a NATS cluster, and this is a single server")
	}
	return fmt.Errorf("create the stream %s: %w", stream, err)
}

// invalidateConsumer drops the cached consumer for topic. The next getConsumer recreates the
// stream and the consumer if they do not exist.
func (b *Broker) invalidateConsumer(topic messages.Topic) {
	b.consumerMutex.Lock()
	defer b.consumerMutex.Unlock()
	delete(b.consumers, topic)
}

var publishBackoff = retry.Policy{InitialInterval: time.Millisecond, MaxInterval: 250 * time.Millisecond}

// publish stores message at least once. It calls onRetry before each retry.
func (b *Broker) publish(ctx context.Context, topic messages.Topic, message *nats.Msg, onRetry func()) error {
	failureCount := 0
	return publishBackoff.Do(ctx, func() error {
		_, err := b.getConsumer(ctx, topic)
		if err == nil {
			attemptCtx, cancel := context.WithTimeout(ctx, apiTimeout)
			defer cancel()
			if _, err = b.getJetStream(topic).PublishMsg(attemptCtx, message, jetstream.WithRetryAttempts(0)); err == nil {
				return nil
			}
		}
		onRetry()
		if apiErr, _ := errors.AsType[*jetstream.APIError](err); apiErr != nil && apiErr.ErrorCode == storeFailedCode && strings.Contains(apiErr.Description, "maximum bytes") {
			return err
		}
		if errors.Is(err, nats.ErrMaxPayload) {
			return retry.Permanent(config.Errorf("a message of %d bytes is too large for the broker: raise its max_payload", len(message.Data)))
		}
		failureCount++
		if b.embedded != nil && failureCount == maxEmbeddedAttempts && ctx.Err() == nil {
			return retry.Permanent(fmt.Errorf("%w (%w)", ErrStorageFailed, err))
		}
		if failureCount == warnFailureCount && b.Connected() {
			b.Log.Warn("the broker does not store messages; check its log and its disk", "stream", b.getStreamName(topic), "err", err)
		}
		b.retries.Add(1)
		b.invalidateConsumer(topic)
		return err
	})
}
