// Package commandqueue passes commands to a live daemon's writer through files in
// the output, the only resource that sender and daemon are sure to share.
//
// A sender writes a heartbeat while it waits. The daemon starts a command only
// after it has seen that heartbeat change, so a command whose sender was killed
// never runs later, against files or settings that the user has not seen.
package commandqueue

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"path"
	"slices"
	"time"

	"github.com/millrace-io/millrace/internal/clock"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table/lease"
)

const (
	queueDir        = storage.MetadataDir + "/commands"
	commandSuffix   = ".command"
	heartbeatSuffix = ".heartbeat"
	replySuffix     = ".reply"

	// The sender writes its heartbeat and looks for the reply every sendPollInterval.
	sendPollInterval = 250 * time.Millisecond
	heartbeatTimeout = 20 * time.Second
)

// ErrNoWriter means that the daemon stopped before it replied.
var ErrNoWriter = errors.New("the output has no live writer")

var errExpired = errors.New("the daemon dropped the command because this process stopped responding: run it again")

type replyFile struct {
	Reply
	Error       string `json:"error,omitempty"`
	ConfigError bool   `json:"config_error,omitempty"`
}

// Send submits command, and waits for its reply.
func Send(ctx context.Context, store storage.Store, clock clock.Clock, command *Command) (*Reply, error) {
	name := path.Join(queueDir, rand.Text())
	data, err := json.Marshal(command)
	if err != nil {
		return nil, err
	}
	defer removeFiles(context.WithoutCancel(ctx), store, name)
	if err := store.Put(ctx, name+commandSuffix, data); err != nil {
		return nil, err
	}
	monitor := lease.NewMonitor(store, clock)
	ticker := time.NewTicker(clock.Scale(sendPollInterval))
	defer ticker.Stop()
	for {
		_ = store.Put(ctx, name+heartbeatSuffix, []byte(rand.Text())) // A full disk may recover within heartbeatTimeout.
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-ticker.C:
		}
		if reply, err := pollReply(ctx, store, monitor, name); reply != nil || err != nil {
			return reply, err
		}
	}
}

// pollReply returns nil and no error while the command is pending.
func pollReply(ctx context.Context, store storage.Store, monitor *lease.Monitor, name string) (*Reply, error) {
	data, err := storage.ReadAll(ctx, store, name+replySuffix)
	if err == nil {
		return decodeReply(data)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	status, err := monitor.Poll(ctx)
	if err != nil {
		return nil, err
	}
	if status.Free || status.Alive != nil && !status.Alive.Daemon {
		return nil, ErrNoWriter
	}
	objects, err := store.List(ctx, queueDir)
	if err == nil && !containsPath(objects, name+commandSuffix) {
		err = errExpired
	}
	return nil, err
}

func decodeReply(data []byte) (*Reply, error) {
	var file replyFile
	switch err := json.Unmarshal(data, &file); {
	case err != nil:
		return nil, err
	case file.ConfigError:
		return nil, config.Errorf("%s", file.Error)
	case file.Error != "":
		return &file.Reply, errors.New(file.Error)
	}
	return &file.Reply, nil
}

func containsPath(objects []storage.Object, name string) bool {
	return slices.ContainsFunc(objects, func(object storage.Object) bool { return object.Path == name })
}

// removeFiles is best effort: the daemon removes what is left after heartbeatTimeout.
func removeFiles(ctx context.Context, store storage.Store, name string) {
	_ = store.Remove(ctx, name+commandSuffix, name+heartbeatSuffix, name+replySuffix)
}
