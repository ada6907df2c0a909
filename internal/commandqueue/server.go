package commandqueue

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/millrace-io/millrace/internal/clock"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/retry"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

const idlePollInterval = time.Second

var replyBackoff = retry.Policy{InitialInterval: 50 * time.Millisecond, MaxInterval: 250 * time.Millisecond}

// Handler runs one command.
type Handler func(context.Context, *Command) (*Reply, error)

type server struct {
	store    storage.Store
	timeout  time.Duration
	handle   Handler
	commands map[string]*trackedCommand
	running  sync.WaitGroup
}

type trackedCommand struct {
	heartbeat         []byte
	changedAt, readAt time.Time
	cancel            context.CancelFunc // nil until the command has started
}

// Serve runs each live command on its own goroutine, until ctx ends. A command
// that is interrupted stays for the next writer. One that its sender withdraws
// or abandons is cancelled.
func Serve(ctx context.Context, store storage.Store, clock clock.Clock, handle Handler) {
	s := &server{store: store, timeout: clock.Scale(heartbeatTimeout), handle: handle}
	defer s.running.Wait()
	for interval := idlePollInterval; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(clock.Scale(interval)):
		}
		if interval = idlePollInterval; s.poll(ctx) {
			interval = sendPollInterval
		}
	}
}

// poll reports whether a command is waiting to be started.
func (s *server) poll(ctx context.Context) (waiting bool) {
	objects, err := s.store.List(ctx, queueDir)
	if err != nil {
		return false
	}
	present := map[string]*trackedCommand{}
	for _, object := range objects {
		name := strings.TrimSuffix(object.Path, path.Ext(object.Path))
		if present[name] != nil {
			continue
		}
		command := s.commands[name]
		if command == nil {
			command = &trackedCommand{changedAt: time.Now()}
		}
		alive := s.readHeartbeat(ctx, name, command)
		hasCommand := containsPath(objects, name+commandSuffix)
		if time.Since(command.changedAt) > s.timeout || command.cancel != nil && !hasCommand {
			removeFiles(ctx, s.store, name)
			continue
		}
		present[name] = command
		delete(s.commands, name)
		if command.cancel != nil || !hasCommand || containsPath(objects, name+replySuffix) {
			continue
		}
		if waiting = waiting || !alive; alive {
			commandCtx, cancel := context.WithCancel(ctx)
			command.cancel = cancel
			s.running.Go(func() { s.run(commandCtx, name) })
		}
	}
	for _, removed := range s.commands {
		if removed.cancel != nil {
			removed.cancel()
		}
	}
	s.commands = present
	return waiting
}

// readHeartbeat reports whether the sender has been alive since a recent earlier
// read. An old read proves nothing: this process may have been suspended since.
func (s *server) readHeartbeat(ctx context.Context, name string, command *trackedCommand) (alive bool) {
	heartbeat, err := storage.ReadAll(ctx, s.store, name+heartbeatSuffix)
	if err != nil {
		return false
	}
	now := time.Now()
	if !bytes.Equal(heartbeat, command.heartbeat) {
		alive = now.Sub(command.readAt) < s.timeout
		command.heartbeat = heartbeat
		command.changedAt = now
	}
	command.readAt = now
	return alive
}

func (s *server) run(ctx context.Context, name string) {
	var file replyFile
	command := new(Command)
	data, err := storage.ReadAll(ctx, s.store, name+commandSuffix)
	if err == nil {
		err = json.Unmarshal(data, command)
	}
	if err == nil {
		var reply *Reply
		if reply, err = s.handle(ctx, command); reply != nil {
			file.Reply = *reply
		}
	}
	if ctx.Err() != nil || errors.Is(err, ledger.ErrFenced) {
		return
	}
	if err != nil {
		_, file.ConfigError = errors.AsType[*config.Error](err)
		file.Error = err.Error()
	}
	data, _ = json.Marshal(file)
	_ = replyBackoff.Do(ctx, func() error { return s.store.Put(ctx, name+replySuffix, data) })
}
