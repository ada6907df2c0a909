package lister

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/millrace-io/millrace/pkg/messages"
)

const (
	maxQueuedEvents = 10_000
	// One write causes several events, which are coalesced for this long.
	eventCoalesceDelay = 3 * time.Millisecond
)

// fileEvent reports a file between two listings. Losing one only delays the file.
type fileEvent struct {
	location     string               // from the operating system
	notification *messages.FileStatus // from the broker
}

func (l *Lister) enqueueEvent(event fileEvent) {
	select {
	case l.events <- event:
	default:
		l.requestListing()
	}
}

func (l *Lister) requestListing() {
	select {
	case l.overflow <- struct{}{}:
	default:
	}
}

func (l *Lister) dropMalformed(err error) {
	l.Counters.Malformed.Add(1)
	l.Log.Warn("dropped a file notice", "err", err)
}

func (l *Lister) startEvents() (stop func(), err error) {
	server := l.Broker.NewRPCServer(l.dropMalformed)
	if err := server.SubscribeNotifications(func(status *messages.FileStatus) { l.enqueueEvent(fileEvent{notification: status}) }); err != nil {
		return nil, err
	}
	if l.watcher, err = startWatcher(l); err != nil {
		l.Log.Warn("no file notifications; new files wait for the next listing", "err", err)
		return server.Close, nil
	}
	return func() {
		server.Close()
		l.watcher.stop()
	}, nil
}

func (s *session) handleEvents(ctx context.Context, first fileEvent) error {
	time.Sleep(eventCoalesceDelay)
	changed, announced := map[string]bool{}, map[string]bool{}
	for event, left := first, len(s.events); ; event, left = <-s.events, left-1 {
		if event.notification != nil {
			if location, ok := s.resolveNotification(event.notification); ok {
				announced[location] = true
			}
		} else if changed[event.location] = true; s.isMarker(path.Base(event.location)) {
			s.requestListing()
		}
		if left == 0 {
			break
		}
	}
	if err := s.statAndOffer(ctx, slices.Collect(maps.Keys(announced)), triggerNotified); err != nil {
		return err
	}
	return s.statAndOffer(ctx, slices.Collect(maps.Keys(changed)), triggerModified)
}

func (s *session) isMarker(name string) bool {
	for _, resolved := range s.sources.All {
		if resolved.Settings.Marker == name {
			return true
		}
	}
	return false
}

// resolveNotification trusts only the path of a notification, and only within a source.
func (s *session) resolveNotification(notification *messages.FileStatus) (string, bool) {
	s.Counters.Notifications.Add(1)
	if notification.Source == "" && len(s.sources.All) > 0 {
		if owner, _ := s.sources.FindOwner(notification.Path); owner != nil {
			return notification.Path, true
		}
		notification.Source = s.sources.All[0].ID()
	}
	if resolved := s.sources.Find(notification); resolved != nil {
		return resolved.Location(notification.Path), true
	}
	s.dropMalformed(errors.New("its path is not listed by any source"))
	return "", false
}
