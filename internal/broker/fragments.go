package broker

import (
	"crypto/rand"
	"fmt"
	"maps"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/millrace-io/millrace/pkg/messages"
)

const (
	fragmentHeaderFormat = "%s %d %d"
	// maxQueuedFragments is the capacity of a request's inbox, which each request allocates.
	maxQueuedFragments = 8192
	// fragmentTimeout is how long an incomplete message is kept.
	fragmentTimeout = time.Minute
)

// publishFragmented publishes message, in several fragments if its body exceeds
// MaxPayload. Requests and responses thus have no size limit of their own.
func (b *Broker) publishFragmented(message *nats.Msg) error {
	size := b.MaxPayload()
	if len(message.Data) <= size || size <= 0 {
		return b.control.PublishMsg(message)
	}
	id, count := rand.Text(), (len(message.Data)+size-1)/size
	for index := range count {
		fragment := &nats.Msg{Subject: message.Subject, Reply: message.Reply, Header: maps.Clone(message.Header)}
		fragment.Data = message.Data[index*size : min((index+1)*size, len(message.Data))]
		fragment.Header.Set(messages.HeaderFragment, fmt.Sprintf(fragmentHeaderFormat, id, index, count))
		if err := b.control.PublishMsg(fragment); err != nil {
			return err
		}
	}
	return nil
}

// fragmentAssembler has the incomplete messages of one subscription, by ID.
type fragmentAssembler map[string]*partialMessage

type partialMessage struct {
	data      []byte
	nextIndex int
	startedAt time.Time
}

// add reports whether message is complete. It then has the whole body.
func (a fragmentAssembler) add(message *nats.Msg) bool {
	header := message.Header.Get(messages.HeaderFragment)
	if header == "" {
		return true
	}
	var id string
	var index, count int
	if _, err := fmt.Sscanf(header, fragmentHeaderFormat, &id, &index, &count); err != nil {
		return false
	}
	if index == 0 {
		maps.DeleteFunc(a, func(_ string, old *partialMessage) bool { return time.Since(old.startedAt) > fragmentTimeout })
		a[id] = &partialMessage{startedAt: time.Now()}
	}
	partial := a[id]
	if partial == nil || partial.nextIndex != index {
		delete(a, id) // A fragment was lost, so the client times out and retries.
		return false
	}
	partial.data = append(partial.data, message.Data...)
	if partial.nextIndex++; partial.nextIndex < count {
		return false
	}
	delete(a, id)
	message.Data = partial.data
	return true
}
