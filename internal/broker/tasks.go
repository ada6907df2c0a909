package broker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/segmentio/encoding/json"

	"github.com/millrace-io/millrace/pkg/messages"
)

const nakTimeout = time.Second

// PublishTask adds a task to the files stream.
func (b *Broker) PublishTask(ctx context.Context, task *messages.Task) error {
	body, err := json.Marshal(task)
	if err != nil {
		return err
	}
	return b.publish(ctx, messages.Tasks, b.newMessage(messages.Tasks, body), func() {})
}

// Delivery is a task that is leased to one parser, for TaskAckTimeout at a time.
type Delivery struct {
	Task messages.Task
	// Count is the number of deliveries of the task, including this one.
	Count int
	// Malformed is the decoding error, if the message is not a valid task.
	Malformed error
	message   jetstream.Msg
	broker    *Broker
}

// NextTask blocks until a task is available. It does not prefetch, so that idle parsers receive the other tasks.
func (b *Broker) NextTask(ctx context.Context) (*Delivery, error) {
	for ctx.Err() == nil {
		var message jetstream.Msg
		err := reconnectBackoff.Do(ctx, func() (err error) {
			if message, err = b.pullTask(ctx); err != nil && ctx.Err() == nil {
				b.invalidateConsumer(messages.Tasks)
			}
			return err
		})
		if err != nil || message == nil {
			continue
		}
		delivery := &Delivery{message: message, broker: b}
		delivery.Malformed = decodeBody(message.Headers(), message.Data(), &delivery.Task)
		if metadata, err := message.Metadata(); err == nil {
			delivery.Count = int(metadata.NumDelivered)
		}
		return delivery, nil
	}
	return nil, ctx.Err()
}

// pullTask returns nil if no task arrives within pullTimeout.
func (b *Broker) pullTask(ctx context.Context) (jetstream.Msg, error) {
	consumer, err := b.getConsumer(ctx, messages.Tasks)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, pullTimeout)
	defer cancel()
	message, err := consumer.Next(jetstream.FetchContext(ctx))
	if errors.Is(err, nats.ErrTimeout) {
		return nil, nil
	}
	return message, err
}

func decodeBody(header nats.Header, body []byte, target any) error {
	if err := checkMessageVersion(header); err != nil {
		return err
	}
	return DecodeJSON(body, target)
}

// decodeFileStatuses is decodeBody for a notification or a stored task, of which
// only FileStatus.Source and FileStatus.Path are used. Version 1 has the same keys for those.
func decodeFileStatuses(header nats.Header, body []byte, target any) error {
	if header.Get(messages.HeaderVersion) == "1" {
		return json.Unmarshal(body, target)
	}
	return decodeBody(header, body, target)
}

// InProgress renews the lease. If this message or an Ack is lost, the task is redelivered.
func (d *Delivery) InProgress() { _ = d.message.InProgress() }

// Ack marks the task as complete.
func (d *Delivery) Ack() { _ = d.message.Ack() }

// Nak redelivers the task immediately. Parsers interpret a rising Count as crashes, so a task
// whose Count exceeds 1 is republished instead.
func (d *Delivery) Nak() {
	ctx, cancel := context.WithTimeout(context.Background(), nakTimeout)
	defer cancel()
	if d.Count > 1 {
		if _, err := d.broker.controlJS.PublishMsg(ctx, d.broker.newMessage(messages.Tasks, d.message.Data())); err == nil {
			d.Ack()
			return
		}
	}
	_ = d.message.Nak()
}

// StreamRange is the history that the files stream retains.
type StreamRange struct {
	FirstSequence, LastSequence uint64
	// Since is the time from which the history is complete.
	Since time.Time
}

// ReadHistory replays the files stream from the sequence number from or, if that is 0, from the time since.
func (b *Broker) ReadHistory(ctx context.Context, from uint64, since time.Time, visit func(timestamp time.Time, task *messages.Task)) (StreamRange, error) {
	stream, err := b.controlJS.Stream(ctx, b.getStreamName(messages.Tasks))
	if err != nil {
		return StreamRange{}, fmt.Errorf("open the files stream: %w", err)
	}
	info := stream.CachedInfo()
	streamRange := StreamRange{max(info.State.FirstSeq, 1), info.State.LastSeq, info.Created}
	switch {
	case streamRange.FirstSequence > 1 && info.State.Msgs == 0:
		streamRange.Since = time.Now()
	case streamRange.FirstSequence > 1:
		streamRange.Since = info.State.FirstTime
	}
	if info.State.Msgs == 0 || from > streamRange.LastSequence || since.After(info.State.LastTime) {
		return streamRange, nil
	}
	var start jetstream.OrderedConsumerConfig
	if from > 0 {
		start.DeliverPolicy = jetstream.DeliverByStartSequencePolicy
		start.OptStartSeq = from
	} else if !since.IsZero() {
		start.DeliverPolicy = jetstream.DeliverByStartTimePolicy
		start.OptStartTime = &since
	}
	return streamRange, readStream(ctx, stream, start, streamRange.LastSequence, visit)
}

func readStream(ctx context.Context, stream jetstream.Stream, start jetstream.OrderedConsumerConfig, last uint64, visit func(time.Time, *messages.Task)) error {
	consumer, err := stream.OrderedConsumer(ctx, start)
	if err != nil {
		return err
	}
	history, err := consumer.Messages(jetstream.PullMaxMessages(prefetchCount))
	if err != nil {
		return err
	}
	defer history.Stop()
	for {
		nextCtx, cancel := context.WithTimeout(ctx, 6*apiTimeout)
		message, err := history.Next(jetstream.NextContext(nextCtx))
		cancel()
		if err != nil {
			return fmt.Errorf("read the files stream: %w", err)
		}
		metadata, err := message.Metadata()
		if err != nil {
			return err
		}
		if task := new(messages.Task); decodeFileStatuses(message.Headers(), message.Data(), task) == nil {
			visit(metadata.Timestamp, task)
		}
		if metadata.Sequence.Stream >= last || metadata.NumPending == 0 {
			return nil
		}
	}
}
