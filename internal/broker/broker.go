// Package broker transports messages between the roles. It is the only package that uses NATS.
//
// Delivery is not assumed to be reliable: the writer's single-use tokens make duplicates harmless,
// and the writer requeues lost work.
package broker

import (
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/millrace-io/millrace/internal/clock"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/retry"
	"github.com/millrace-io/millrace/pkg/messages"
)

// headerOverhead is the part of max_payload that is reserved for message headers.
const headerOverhead = 1 << 10

var reconnectBackoff = retry.Policy{InitialInterval: 50 * time.Millisecond, MaxInterval: time.Second}

// Options configures a Broker for one pipeline.
type Options struct {
	Pipeline string
	Settings config.Broker
	Log      *slog.Logger
	// Clock scales the timeouts of all roles that use this Broker.
	Clock clock.Clock
}

// Broker is one process's connection to NATS. It is safe for concurrent use.
type Broker struct {
	Options
	// Chunks use the bulk connection, so that they never delay heartbeats.
	control, bulk     *nats.Conn
	controlJS, bulkJS jetstream.JetStream
	embedded          *embeddedServer

	consumerMutex sync.Mutex
	consumers     map[messages.Topic]jetstream.Consumer
	retries       atomic.Int64
}

func dial(options Options, url string, natsOptions []nats.Option) (_ *Broker, err error) {
	b := &Broker{Options: options, consumers: map[messages.Topic]jetstream.Consumer{}}
	defer func() {
		if err != nil {
			b.Close()
		}
	}()
	if b.control, err = nats.Connect(url, append(slices.Clip(natsOptions), nats.SyncQueueLen(maxQueuedFragments))...); err != nil {
		return nil, err
	}
	if b.bulk, err = nats.Connect(url, natsOptions...); err != nil {
		return nil, err
	}
	if b.controlJS, err = jetstream.New(b.control); err != nil {
		return nil, err
	}
	b.bulkJS, err = jetstream.New(b.bulk)
	return b, err
}

// Connected reports whether both connections are up.
func (b *Broker) Connected() bool { return b.control.IsConnected() && b.bulk.IsConnected() }

// RetryCount returns the number of retried publishes, excluding those caused by back-pressure.
func (b *Broker) RetryCount() int64 { return b.retries.Load() }

// MaxPayload returns the maximum size of a message body, in bytes.
func (b *Broker) MaxPayload() int { return int(b.control.MaxPayload()) - headerOverhead }

func (b *Broker) getSubject(topic messages.Topic) string { return messages.Subject(b.Pipeline, topic) }

func (b *Broker) newMessage(topic messages.Topic, body []byte) *nats.Msg {
	return &nats.Msg{Subject: b.getSubject(topic), Data: body, Header: nats.Header{messages.HeaderVersion: {messages.Version}}}
}

func checkMessageVersion(header nats.Header) error {
	if version := header.Get(messages.HeaderVersion); version != "" && version != messages.Version {
		return fmt.Errorf("message version is %q, expected %s: run the same Millrace version in every process", version, messages.Version)
	}
	return nil
}

// Close flushes and closes the connections, and stops an embedded server.
func (b *Broker) Close() {
	for _, connection := range []*nats.Conn{b.control, b.bulk} {
		if connection != nil {
			connection.Close()
		}
	}
	if b.embedded != nil {
		b.embedded.stop()
	}
}
