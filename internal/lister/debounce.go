package lister

import (
	"time"

	"github.com/millrace-io/millrace/internal/infer"
	"github.com/millrace-io/millrace/internal/source"
	"github.com/millrace-io/millrace/pkg/messages"
)

// debouncer delays files until they have stopped changing, or for at most maxDelay.
type debouncer struct {
	period, maxDelay time.Duration
	waiting          map[string]*debouncedFile
	// wakeAt is no later than the earliest of their wakeAt.
	wakeAt time.Time
}

type debouncedFile struct {
	stat     messages.Stat
	stableAt time.Time
	// The delay started at since, when the file had sinceStat.
	since     time.Time
	sinceStat messages.Stat
	// offered is how the file has been offered so far, and overdue is true once maxDelay has passed.
	offered messages.WriteState
	overdue bool
	wakeAt  time.Time
}

// check reports whether a file may be offered now, and as what. Otherwise listDue returns it later.
func (d *debouncer) check(file *infer.File, cause trigger) (state messages.WriteState, offer bool) {
	if d.period == 0 {
		return "", true
	}
	now, stat := time.Now(), source.NewStat(&file.Object)
	var last *debouncedFile
	if len(d.waiting) > 0 {
		last = d.waiting[file.Source.Location(file.Path)]
	}
	switch {
	case file.Err != nil || cause == triggerNotified || last != nil && last.stat == stat && !now.Before(last.stableAt):
		d.remove(file.Source.Location(file.Path))
		return "", true
	case last != nil:
		return d.checkWaiting(last, stat, cause, now)
	case cause == triggerModified || now.Sub(time.Unix(0, max(stat.Modified, stat.Changed))) < d.period:
		d.add(file)
		return "", false
	case stat.Changed == 0 && stat.HasValidator() && !file.Source.Storage.Capabilities().AtomicWrites:
		return messages.Unconfirmed, true // A copy in progress may have the time of its original.
	}
	return "", true
}

func (d *debouncer) checkWaiting(file *debouncedFile, stat messages.Stat, cause trigger, now time.Time) (state messages.WriteState, offer bool) {
	if file.stat != stat {
		file.stat, file.stableAt = stat, now.Add(d.period)
	}
	switch waited := now.Sub(file.since); {
	case stat != file.sinceStat && waited >= d.maxDelay:
		// A preallocated file changes without growing, and has no complete prefix.
		if file.offered = messages.Changing; stat.Size != file.sinceStat.Size {
			file.offered = messages.Growing
		}
		file.since, file.sinceStat, file.overdue = now, stat, true
		offer = true
	case stat != file.sinceStat && waited >= d.period && file.offered == "":
		file.offered = messages.Changing
		offer = true
	default:
		offer = cause == triggerRequested && file.overdue
	}
	d.schedule(file, now)
	return file.offered, offer
}

// add starts the delay of file.
func (d *debouncer) add(file *infer.File) {
	now, stat := time.Now(), source.NewStat(&file.Object)
	added := &debouncedFile{stat: stat, stableAt: now.Add(d.period), since: now, sinceStat: stat}
	d.waiting[file.Source.Location(file.Path)] = added
	d.schedule(added, now)
}

func (d *debouncer) schedule(file *debouncedFile, now time.Time) {
	file.wakeAt = file.stableAt
	if overdueAt := file.since.Add(d.maxDelay); overdueAt.After(now) && overdueAt.Before(file.wakeAt) {
		file.wakeAt = overdueAt
	}
	if len(d.waiting) == 1 || file.wakeAt.Before(d.wakeAt) {
		d.wakeAt = file.wakeAt
	}
}

func (d *debouncer) remove(location string) { delete(d.waiting, location) }

// isDelaying reports whether a file is waiting that has not been offered as overdue.
func (d *debouncer) isDelaying() bool {
	for _, file := range d.waiting {
		if !file.overdue {
			return true
		}
	}
	return false
}

// nextDeadline fires when a file may be due.
func (d *debouncer) nextDeadline() <-chan time.Time {
	if len(d.waiting) == 0 {
		return nil
	}
	return time.After(time.Until(d.wakeAt))
}

// listDue returns the locations to check again.
func (d *debouncer) listDue() []string {
	var locations []string
	now := time.Now()
	d.wakeAt = now.Add(d.period)
	for location, file := range d.waiting {
		if !now.Before(file.wakeAt) {
			locations = append(locations, location)
		} else if file.wakeAt.Before(d.wakeAt) {
			d.wakeAt = file.wakeAt
		}
	}
	// Waking for each file of a steady stream would cost one scan per file.
	if soonest := now.Add(min(d.period, d.maxDelay) / 20); d.wakeAt.Before(soonest) {
		d.wakeAt = soonest
	}
	return locations
}
