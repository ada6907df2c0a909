package broker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/segmentio/encoding/json" // With encoding/json/v2, 20,000 small files take 1.10 times as long.

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/pkg/messages"
)

const (
	// LongPollTimeout is the maximum time that the writer delays a response.
	LongPollTimeout = 2 * time.Second
	requestTimeout  = LongPollTimeout + 2*time.Second
	// In-process responses are far more often late than lost. A timeout is still needed, because
	// the server drops its connections if the process is suspended during a write.
	embeddedRequestTimeout = time.Minute
	// probeTimeout is short because a suspended writer never replies and the probe delays failover.
	probeTimeout = 500 * time.Millisecond
	// maxConcurrentRequests bounds the running handlers of an RPCServer.
	maxConcurrentRequests = 256
)

// ErrNoWriter means that a request received no response.
var ErrNoWriter = errors.New("no response from a writer")

// Request sends one request to the writer. It fails with ErrNoWriter, a *messages.RequestError, or the error of ctx.
func Request[Reply any](ctx context.Context, b *Broker, topic messages.Topic, request any) (*Reply, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	timeout := b.Clock.Scale(requestTimeout)
	if b.embedded != nil {
		timeout = embeddedRequestTimeout
	}
	requestCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	response, err := b.roundTrip(requestCtx, b.newMessage(topic, body))
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, fmt.Errorf("%w: %s", ErrNoWriter, err.Error())
	}
	if kind := response.Header.Get(messages.HeaderError); kind != "" {
		return nil, &messages.RequestError{Kind: messages.RequestErrorKind(kind), Reason: string(response.Data)}
	}
	reply := new(Reply)
	if err := decodeBody(response.Header, response.Data, reply); err != nil {
		return nil, &messages.RequestError{Kind: messages.ConfigMismatch, Reason: "decode the writer's response: " + err.Error()}
	}
	return reply, nil
}

// roundTrip has its own inbox, because a response may come in several fragments.
func (b *Broker) roundTrip(ctx context.Context, request *nats.Msg) (*nats.Msg, error) {
	request.Reply = b.control.NewInbox()
	inbox, err := b.control.SubscribeSync(request.Reply)
	if err != nil {
		return nil, err
	}
	defer inbox.Unsubscribe() //nolint:errcheck // It fails only on a closed connection.
	if err := b.publishFragmented(request); err != nil {
		return nil, err
	}
	for assembler := (fragmentAssembler{}); ; {
		response, err := inbox.NextMsgWithContext(ctx)
		if err != nil || assembler.add(response) {
			return response, err
		}
	}
}

// CheckSingleOutput fails if a writer of another table responds under the pipeline's name, because
// each writer would receive half of the other's rows. A writer calls it before it starts serving.
// A session ID begins with its tableID and a dot.
func (b *Broker) CheckSingleOutput(ctx context.Context, tableID string) error {
	if b.embedded != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	otherWriter, err := Request[messages.SessionResponse](ctx, b, messages.TopicHeartbeat, &messages.ParserHeartbeat{Deregister: true})
	if err == nil && !strings.HasPrefix(otherWriter.Session, tableID+".") {
		return config.Errorf("the pipeline %q on this broker is writing another output: give this one its own name", b.Pipeline)
	}
	return nil
}

// RPCServer receives requests and notifications, which are not stored in a stream.
type RPCServer struct {
	broker *Broker
	// onMalformed is called for each message that cannot be decoded.
	onMalformed   func(error)
	subscriptions []*nats.Subscription
	semaphore     chan struct{}

	mu           sync.Mutex
	closed       bool
	handlerGroup sync.WaitGroup
}

// NewRPCServer returns an RPCServer without subscriptions.
func (b *Broker) NewRPCServer(malformed func(error)) *RPCServer {
	return &RPCServer{broker: b, onMalformed: malformed, semaphore: make(chan struct{}, maxConcurrentRequests)}
}

// Handle serves the requests on topic, each on its own goroutine.
func Handle[Request, Reply any](s *RPCServer, topic messages.Topic, handler func(*Request) (*Reply, error)) error {
	assembler := fragmentAssembler{}
	return s.subscribe(topic, "", func(message *nats.Msg) {
		if !assembler.add(message) {
			return
		}
		s.semaphore <- struct{}{}
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.closed {
			<-s.semaphore
			return
		}
		s.handlerGroup.Go(func() {
			defer func() { <-s.semaphore }()
			request := new(Request)
			if err := decodeBody(message.Header, message.Data, request); err != nil {
				s.onMalformed(err)
				s.sendReply(message, nil, &messages.RequestError{Kind: messages.ConfigMismatch, Reason: "the writer cannot decode the request: " + err.Error()})
				return
			}
			reply, err := handler(request)
			s.sendReply(message, reply, err)
		})
	})
}

func (s *RPCServer) sendReply(request *nats.Msg, reply any, err error) {
	message := s.broker.newMessage("", nil)
	if err == nil {
		message.Data, err = json.Marshal(reply)
	}
	if err != nil {
		kind := messages.Unavailable
		if requestErr, ok := errors.AsType[*messages.RequestError](err); ok {
			kind = requestErr.Kind
		}
		message.Header.Set(messages.HeaderError, string(kind))
		message.Data = []byte(err.Error())
	}
	message.Subject = request.Reply
	_ = s.broker.publishFragmented(message) // The client retries.
}

// SubscribeNotifications calls handle for each published FileStatus. Listers share a queue group,
// so only one of them receives each notification.
func (s *RPCServer) SubscribeNotifications(handle func(*messages.FileStatus)) error {
	return s.subscribe(messages.Notices, "listers", func(message *nats.Msg) {
		status := new(messages.FileStatus)
		if err := decodeFileStatuses(message.Header, message.Data, status); err != nil {
			s.onMalformed(err)
			return
		}
		handle(status)
	})
}

func (s *RPCServer) subscribe(topic messages.Topic, queue string, handle nats.MsgHandler) error {
	subscription, err := s.broker.control.QueueSubscribe(s.broker.getSubject(topic), queue, handle)
	if err == nil {
		s.subscriptions = append(s.subscriptions, subscription)
	}
	return err
}

// Close unsubscribes, and waits for the running handlers.
func (s *RPCServer) Close() {
	for _, subscription := range s.subscriptions {
		_ = subscription.Unsubscribe()
	}
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.handlerGroup.Wait()
}
