package broker

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

const startTimeout = 30 * time.Second

// ErrStorageFailed means that the embedded server must be restarted: after a failed disk write, a
// stream rejects all messages.
var ErrStorageFailed = errors.New("the embedded broker cannot store messages; is its disk full?")

type embeddedServer struct {
	server  *server.Server
	lock    *flock.Flock
	tempDir string // deleted by stop, unless empty
}

// Embed starts an in-process server that stores its data in directory and listens on no port.
func Embed(ctx context.Context, options Options, directory string) (*Broker, error) {
	if err := os.MkdirAll(directory, 0o777); err != nil {
		return nil, err
	}
	// The server does not lock its files against other processes.
	embedded := &embeddedServer{lock: flock.New(filepath.Join(directory, "lock"))}
	locked, err := embedded.lock.TryLock()
	if err != nil {
		return nil, err
	}
	if !locked {
		options.Log.Warn("a suspended process has locked the broker's directory; this run will be missing from replays", "directory", directory)
		if directory, err = os.MkdirTemp("", "millrace-broker-"); err != nil {
			return nil, err
		}
		embedded.tempDir = directory
	}
	b, err := embedded.start(ctx, options, directory)
	if err != nil && ctx.Err() == nil {
		options.Log.Warn("the broker's files are unusable; starting without the history for replay", "err", err)
		if err = os.RemoveAll(filepath.Join(directory, server.JetStreamStoreDir)); err == nil {
			b, err = embedded.start(ctx, options, directory)
		}
	}
	if err != nil {
		embedded.stop()
		return nil, fmt.Errorf("start the embedded broker in %s: %w", directory, err)
	}
	b.embedded = embedded
	return b, nil
}

func (e *embeddedServer) start(ctx context.Context, options Options, directory string) (b *Broker, err error) {
	e.server, err = server.NewServer(&server.Options{
		DontListen: true, NoSigs: true, JetStream: true, StoreDir: directory,
		// Each stream has its own limit. Server-wide limits would only reject a small disk.
		JetStreamMaxStore: math.MaxInt64 / 2, JetStreamMaxMemory: math.MaxInt64 / 2,
	})
	if err != nil {
		return nil, err
	}
	logger := &fatalErrorLogger{}
	e.server.SetLogger(logger, false, false)
	e.server.Start()
	switch {
	case logger.lastMessage.Load() != nil:
		err = errors.New(*logger.lastMessage.Load())
	case !e.server.ReadyForConnections(startTimeout):
		err = fmt.Errorf("the server was not ready within %v", startTimeout)
	default:
		b, err = dial(options, "", []nats.Option{
			nats.InProcessServer(e.server), nats.MaxReconnects(-1), nats.ReconnectWait(10 * time.Millisecond),
			nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { options.Log.Debug("broker error", "err", err) }),
		})
	}
	if err == nil {
		if err = b.ensureStreams(ctx, true); err != nil {
			b.Close()
		}
	}
	if err != nil {
		e.shutDown()
	}
	return b, err
}

func (e *embeddedServer) shutDown() {
	if e.server != nil {
		// Shutdown alone waits 50 ms to notify consumers, which have already disconnected.
		_ = e.server.ShutdownJetStream()
		e.server.Shutdown()
		e.server.WaitForShutdown()
		e.server = nil
	}
}

func (e *embeddedServer) stop() {
	e.shutDown()
	_ = e.lock.Unlock()
	if e.tempDir != "" {
		_ = os.RemoveAll(e.tempDir)
	}
}

// fatalErrorLogger records fatal log messages, which are the server's only report of a failed start.
type fatalErrorLogger struct{ lastMessage atomic.Pointer[string] }

func (l *fatalErrorLogger) Fatalf(format string, args ...any) {
	l.lastMessage.Store(new(fmt.Sprintf(format, args...)))
}
func (*fatalErrorLogger) Noticef(string, ...any) {}
func (*fatalErrorLogger) Warnf(string, ...any)   {}
func (*fatalErrorLogger) Errorf(string, ...any)  {}
func (*fatalErrorLogger) Debugf(string, ...any)  {}
func (*fatalErrorLogger) Tracef(string, ...any)  {}
