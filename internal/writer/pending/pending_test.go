package pending

import (
	"slices"
	"testing"
	"time"

	"github.com/millrace-io/millrace/internal/policy"
	"github.com/millrace-io/millrace/internal/writer/receiver"
	"github.com/millrace-io/millrace/pkg/messages"
)

var start = time.Unix(1_000_000, 0)

func issue(set *Set, path string, size int64) uint64 {
	file := &File{Input: policy.Input{Path: path, Listing: messages.OfferedFile{Size: size}}}
	set.Issue(file, start)
	return file.Options.Token
}

func newOutput(token uint64, byteRange *messages.Range) *receiver.TaskOutput {
	return &receiver.TaskOutput{Result: messages.TaskResult{Range: byteRange, Files: []messages.FileResult{{Token: token}}}}
}

func TestSetMatch_AcceptsEachTokenOnce(t *testing.T) {
	set := NewSet()
	whole, split := issue(set, "whole", 0), issue(set, "split", 20)
	for i, step := range []struct {
		token      uint64
		byteRange  *messages.Range
		matched    bool
		readyCount int
	}{
		{whole, nil, true, 1},
		{whole, nil, false, 1},
		{99, nil, false, 1},
		{split, &messages.Range{From: 10, To: 20}, true, 1},
		{split, &messages.Range{From: 10, To: 20}, false, 1},
		{split, &messages.Range{From: 0, To: 10}, true, 2},
	} {
		if matched := set.Match(newOutput(step.token, step.byteRange), start); matched != step.matched || set.GetLoad().ReadyFiles != step.readyCount {
			t.Fatalf("step %d: matched = %v, load = %+v", i, matched, set.GetLoad())
		}
	}
}

func TestSetExpireIdle_RevokesToken(t *testing.T) {
	set := NewSet()
	idle, active := issue(set, "idle", 10), issue(set, "active", 20)
	set.Match(newOutput(active, &messages.Range{To: 10}), start.Add(2*time.Second))
	if count := set.ExpireIdle(start.Add(time.Second), start); count != 1 || set.Match(newOutput(idle, nil), start) {
		t.Fatalf("%d files expired, or the revoked token was accepted", count)
	}
	if ready := set.TakeReady(); len(ready) != 1 || ready[0].Err == nil || set.GetLoad().OpenBytes != 20 {
		t.Errorf("ready = %+v, load = %+v", ready, set.GetLoad())
	}
}

func TestQueue_ResendsThenAbandons(t *testing.T) {
	queue := NewQueue(time.Second)
	queue.Add(Request{Path: "a", Reason: Unlisted})
	var sends int
	for now := start; queue.Len() > 0 && now.Sub(start) < time.Minute; now = now.Add(time.Second / 2) {
		due, abandoned := queue.TakeDue(Load{}, 1000, now)
		if sends += len(due); len(abandoned) > 0 && now.Sub(start) != maxSends*time.Second {
			t.Errorf("abandoned after %v", now.Sub(start))
		}
	}
	if sends != maxSends || queue.Len() > 0 {
		t.Errorf("%d sends, %d requests remain", sends, queue.Len())
	}
}

func TestQueue_BackfillHasLowPriority(t *testing.T) {
	queue := NewQueue(time.Second)
	for _, path := range []string{"old1", "old2"} {
		queue.Add(Request{Path: path, Reason: Backfill, Size: backfillBytes})
	}
	queue.Add(Request{Path: "new", Reason: Retry, Retry: RetryState{Attempts: 2}})
	queue.Add(Request{Path: "new", Reason: Outdated})
	for _, step := range []struct {
		openBytes int64
		expected  []string
	}{{backfillBytes, []string{"new"}}, {0, []string{"old1"}}} {
		if due, _ := queue.TakeDue(Load{OpenBytes: step.openBytes}, 1000, start); !slices.Equal(due, step.expected) {
			t.Errorf("due = %v, expected %v", due, step.expected)
		}
	}
	if state := queue.GetRetryState("new"); state.Attempts != 2 || !queue.IsDeferred("old2") {
		t.Errorf("state = %+v, old2 deferred = %v", state, queue.IsDeferred("old2"))
	}
}
