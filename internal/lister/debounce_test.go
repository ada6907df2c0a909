package lister

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-io/millrace/internal/infer"
	"github.com/millrace-io/millrace/internal/source"
	"github.com/millrace-io/millrace/internal/storage/local"
	"github.com/millrace-io/millrace/pkg/messages"
)

func newFileWithAge(name string, age time.Duration) *infer.File {
	return &infer.File{Source: &source.ResolvedSource{Root: "in"}, Path: name, Modified: time.Now().Add(-age), Changed: time.Now().Add(-age).UnixNano()}
}

func newDebouncer(maxDelay time.Duration) *debouncer {
	return &debouncer{period: time.Minute, maxDelay: maxDelay, waiting: map[string]*debouncedFile{}}
}

func isStable(d *debouncer, file *infer.File, modified bool) bool {
	cause := triggerListed
	if modified {
		cause = triggerModified
	}
	state, offer := d.check(file, cause)
	return offer && state == ""
}

func TestDebouncer_OldTimeIsNotSettled(t *testing.T) {
	file := newFileWithAge("a", time.Hour)
	file.Changed = time.Now().UnixNano()
	if _, offer := newDebouncer(time.Hour).check(file, triggerListed); offer {
		t.Error("a copy in progress with an old modification time is offered")
	}
	file.Changed = 0
	file.Source.Source = &source.Source{Storage: local.NewSource("in", false)}
	if state, _ := newDebouncer(time.Hour).check(file, triggerListed); state != messages.Unconfirmed {
		t.Errorf("a file without a ctime has the state %q, expected %q", state, messages.Unconfirmed)
	}
}

func TestDebouncer_OffersChangingFileEveryMaxDelay(t *testing.T) {
	for growth, overdueState := range []string{"changing", "growing"} {
		synctest.Test(t, func(t *testing.T) {
			d, file, start := newDebouncer(150*time.Second), newFileWithAge("a", 0), time.Now()
			var offers []string
			for range 12 {
				file.Size += int64(growth)
				file.Modified = time.Now()
				if state, offer := d.check(file, triggerModified); offer {
					offers = append(offers, fmt.Sprint(time.Since(start), " ", state))
				}
				time.Sleep(30 * time.Second)
			}
			if expected := []string{"1m0s changing", "2m30s " + overdueState, "5m0s " + overdueState}; !slices.Equal(offers, expected) {
				t.Errorf("offers = %q, expected %q", offers, expected)
			}
		})
	}
}

func TestDebouncer_WaitsOnePeriodAfterLastChange(t *testing.T) {
	for name, test := range map[string]struct {
		age      time.Duration
		changing bool
		growth   int // how many stats find it larger
		expected time.Duration
	}{
		"old":                        {age: time.Hour},
		"new":                        {expected: time.Minute},
		"dated in the future":        {age: -time.Hour, expected: time.Minute},
		"old, but seen to change":    {age: time.Hour, changing: true, expected: time.Minute},
		"growing with a fixed mtime": {age: time.Hour, changing: true, growth: 2, expected: 3 * time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			s, start := newDebouncer(time.Hour), time.Now()
			file := newFileWithAge("a", test.age)
			for changing := test.changing; !isStable(s, file, changing); changing = false {
				if isStable(s, file, false) {
					t.Fatalf("%s: stable at the second stat", name)
				}
				<-s.nextDeadline()
				s.listDue()
				file.Size = min(file.Size+1, int64(test.growth))
			}
			if elapsed := time.Since(start); elapsed != test.expected || s.nextDeadline() != nil {
				t.Errorf("%s: stable after %v, expected %v; %d still waiting", name, elapsed, test.expected, len(s.waiting))
			}
		})
	}
}

func TestDebouncer_DeadlinesInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, start := newDebouncer(time.Hour), time.Now()
		for _, name := range []string{"a", "b", "c"} {
			isStable(s, newFileWithAge(name, 0), false)
			time.Sleep(10 * time.Second)
		}
		for i, location := range []string{"in/a", "in/b", "in/c"} {
			<-s.nextDeadline()
			if due, at := s.listDue(), time.Since(start); !slices.Equal(due, []string{location}) || at != time.Minute+time.Duration(i)*10*time.Second {
				t.Errorf("%q are due after %v", due, at)
			}
			s.remove(location)
		}
	})
}
