package broker

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/millrace-io/millrace/pkg/messages"
)

const (
	barrierPollInterval  = 500 * time.Millisecond
	consumerStallTimeout = 10 * time.Second
)

// Barrier blocks until every task now in the files stream, and every chunk of those tasks, is
// acknowledged. A result that has not arrived by then is lost.
func (b *Broker) Barrier(ctx context.Context) error {
	if err := b.waitForAcks(ctx, messages.Tasks); err != nil {
		return err
	}
	return b.waitForAcks(ctx, messages.Chunks)
}

func (b *Broker) waitForAcks(ctx context.Context, topic messages.Topic) error {
	var initialStream *jetstream.StreamInfo
	var delivered uint64
	var wasIdle bool
	lastProgressTime := time.Now()
	for {
		stream, consumer, err := b.fetchStreamInfo(ctx, topic)
		if err != nil {
			b.invalidateConsumer(topic)
			lastProgressTime = time.Now()
		} else {
			if initialStream == nil {
				initialStream = stream
			}
			if consumer.Delivered.Consumer != delivered || consumer.NumWaiting == 0 || consumer.NumPending == 0 {
				delivered = consumer.Delivered.Consumer
				lastProgressTime = time.Now()
			}
			// A consumer sees a message only after the stream has acknowledged it, so the consumer
			// must be idle in two consecutive polls.
			idle := consumer.NumPending == 0 && consumer.NumAckPending == 0
			// A server can stop delivering, or lose messages that a consumer has already passed.
			// Recreating the consumer fixes both.
			if consumer.Delivered.Stream > stream.State.LastSeq || time.Since(lastProgressTime) > b.Clock.Scale(consumerStallTimeout) {
				b.Log.Warn("recreating a stalled consumer", "stream", stream.Config.Name)
				_ = b.controlJS.DeleteConsumer(ctx, stream.Config.Name, consumer.Name)
				b.invalidateConsumer(topic)
				lastProgressTime = time.Now()
			} else if !stream.Created.Equal(initialStream.Created) || consumer.AckFloor.Stream >= initialStream.State.LastSeq || idle && wasIdle {
				return nil
			}
			wasIdle = idle
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(b.Clock.Scale(barrierPollInterval)):
		}
	}
}

// fetchStreamInfo queries the consumer before the stream, so that a concurrent publish cannot put
// the consumer's sequence ahead of the stream's.
func (b *Broker) fetchStreamInfo(ctx context.Context, topic messages.Topic) (*jetstream.StreamInfo, *jetstream.ConsumerInfo, error) {
	if _, err := b.getConsumer(ctx, topic); err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	consumer, err := b.controlJS.Consumer(ctx, b.getStreamName(topic), consumerNames[topic])
	if err != nil {
		return nil, nil, err
	}
	stream, err := b.controlJS.Stream(ctx, b.getStreamName(topic))
	if err != nil {
		return nil, nil, err
	}
	return stream.CachedInfo(), consumer.CachedInfo(), nil
}

// StoredBytes returns the sizes of the files and rows streams.
func (b *Broker) StoredBytes(ctx context.Context) (files, rows uint64, err error) {
	tasks, _, err := b.fetchStreamInfo(ctx, messages.Tasks)
	if err != nil {
		return 0, 0, err
	}
	chunks, _, err := b.fetchStreamInfo(ctx, messages.Chunks)
	if err != nil {
		return 0, 0, err
	}
	return tasks.State.Bytes, chunks.State.Bytes, nil
}
