package table

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/clock"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/policy"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/storage"
	storageregistry "github.com/millrace-io/millrace/internal/storage/registry"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
	"github.com/millrace-io/millrace/internal/table/lease"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
)

func newMemoryTable(t *testing.T, settings ledger.Settings) *testTable {
	r := newTestTable(t, storagetest.NewDisk(), settings).acquire()
	t.Cleanup(func() {
		if r.Table != nil {
			r.Close()
		}
	})
	return r
}

func TestCommit_S3(t *testing.T) {
	forEachSweepFormat(t, func(t *testing.T, settings ledger.Settings) {
		server := storagetest.StartS3(t, storagetest.S3Options{})
		storagetest.UseS3(t, server.URL)
		for i, change := range changes {
			store, err := storageregistry.OpenStore(config.Output{Path: "s3://lake/" + change.name})
			check(t, err)
			r := (&testTable{TB: t, store: store, settings: settings}).acquire().addInitialFiles()
			if settings.Content.Format == "delta" && i < 2 {
				record := []string{".entry", ".json"}[i]
				server.Inject(storagetest.Faults{DroppedResponses: 1, Filter: func(request *http.Request) bool {
					return request.Method == http.MethodPut && strings.HasSuffix(request.URL.Path, record)
				}})
			}
			r.commit(change.of(r))
			r.Close()
			r.acquire().assertRows(change.after)
			r.Close()
			if leftovers := server.Uploads(); len(leftovers) > 0 || server.RemainingFaults().DroppedResponses > 0 {
				t.Errorf("%s left uploads %v, or no fault was injected", change.name, leftovers)
			}
		}
	})
}

func TestCommit_FencedWriterChangesNothing(t *testing.T) {
	forEachFormat(t, func(t *testing.T, settings ledger.Settings) {
		for _, commits := range []int{0, 70} { // The second prunes the contested entry.
			disk := storagetest.NewDisk()
			old := newTestTable(t, disk, settings).acquire().addInitialFiles()
			old.commit(old.ingest("new", 3))
			old.pause()
			next := old.reopenOn(disk).acquire()
			next.commit(next.PlanCompaction(false))
			for range commits {
				next.commit(&Change{Kind: ledger.Admin})
			}
			// With its staging back, only the ledger stops it.
			_, err := old.store.Begin(t.Context(), old.State.Epoch)
			check(t, err)
			if err := old.publish(t.Context()); !errors.Is(err, storage.ErrStagedFileMissing) { // The compaction has removed the part.
				check(t, err)
			}
			old.fatalErr = nil
			storagetest.RequireErrorIs(t, old.tryCommit(old.ingest("stale", 9)), ledger.ErrFenced)
			old.Close()
			next.Close()
			next.acquire().assertRows(initialRows[:8], makeRows("new", 3))
			next.Close()
		}
	})
}

func TestAcquire_WaitsForLiveWriter(t *testing.T) {
	r := newMemoryTable(t, newSettings("csv"))
	monitor := lease.NewMonitor(r.store, clock.Clock{})
	first, err := monitor.Poll(t.Context())
	check(t, err)
	r.stopHeartbeat()
	r.heartbeatWG.Wait()
	check(t, r.lease.Renew(t.Context()))
	second, err := monitor.Poll(t.Context())
	check(t, err)
	r.pause()
	third, err := monitor.Poll(t.Context())
	if err != nil || first.Free || second.Alive == nil || !third.Free {
		t.Errorf("saw %+v, %+v and %+v: %v", first, second, third, err)
	}
}

func TestCommit_PreservesRowOrder(t *testing.T) {
	r := newMemoryTable(t, newSettings("csv"))
	rows := makeRows("old", 1)
	var size int64
	grow := func(drop int64, rows ...string) {
		size += 10
		file := &ledger.File{Path: "/in/1", ID: 1, Content: messages.Content{Size: size}, Detail: &ledger.Detail{PartialRecord: messages.Counts{Written: 1}}}
		removals := map[int64]Removal{1: {policy.Completed, map[string]int64{"": drop}}}
		r.commit(&Change{Kind: ledger.Ingest, Schema: schema.New(narrow, nil), Files: []*ledger.File{file}, Removals: removals, Segments: []Segment{r.newSegment(narrow, 1, "", rows)}})
	}
	grow(0, rows[0], "1.1 cut")
	r.commit(r.ingest("old", 2))
	grow(1, rows[1], rows[2], "1.3 cut")
	r.commit(r.PlanCompaction(false))
	grow(1, rows[3])
	r.commit(r.PlanCompaction(false))
	expected := slices.Concat(rows[:1], makeRows("old", 2), rows[1:])
	if actual := r.read(r.Snapshot, r.State.Parts[0]); !slices.Equal(actual, expected) {
		t.Errorf("actual %q, expected %q", actual, expected)
	}
}

func TestCommit_EmptyTableKeepsSchema(t *testing.T) {
	forEachFormat(t, func(t *testing.T, settings ledger.Settings) {
		r := newMemoryTable(t, settings)
		for _, change := range []*Change{{Schema: schema.New(narrow, nil)}, {Schema: schema.New(wide, nil)}, {Removals: map[int64]Removal{1: {Reason: policy.Forced}}}} {
			if change.Removals != nil {
				r.commit(r.ingest("wide", 1))
				r.assertRows(makeRows("wide", 1))
			}
			r.commit(change)
			r.assertRows()
			if hasLog := r.exists("_delta_log/00000000000000000000.json"); hasLog == (len(r.State.Parts) == 1) {
				t.Fatalf("%d parts; a log: %v", len(r.State.Parts), hasLog)
			}
		}
	})
}

func TestAcquire_MissingAndUnknownParts(t *testing.T) {
	forEachFormat(t, func(t *testing.T, settings ledger.Settings) {
		r, ctx := newMemoryTable(t, settings).addInitialFiles(), t.Context()
		missing, unknown := r.State.Parts[0].Name, "unknown"+r.Format.Output.Extension
		r.Close()
		check(t, r.store.Put(ctx, ".git/"+unknown, nil))
		check(t, r.store.Put(ctx, unknown, nil))
		r.expectMismatch(r.tryAcquire(), "contains "+unknown+",")
		check(t, r.store.Remove(ctx, unknown, ".git/"+unknown, missing))
		r.expectMismatch(r.tryAcquire(), missing)
		r.options.AllowMissingParts = true
		consistency, err := r.acquire().CheckConsistency(ctx)
		check(t, err)
		r.commit(r.PlanRepair(consistency.Missing))
		expected := makeRows("old", 3)
		if settings.Content.PartitionBy != nil { // The other partition's rows are intact.
			expected = slices.Concat(initialRows[2:4], initialRows[6:])
		}
		r.assertRows(expected)
		if totals := r.State.Totals; len(r.State.Unresolved) != 2 || totals.Rows.Written != int64(len(expected)) || totals.Rows.Written+totals.LostRows != 12 {
			t.Errorf("unresolved = %v, totals = %+v", r.State.Unresolved, totals)
		}
	})
}

func TestCommit_DoesNotRewriteCorruptPart(t *testing.T) {
	r := newMemoryTable(t, newSettings("csv")).addInitialFiles()
	name := r.State.Parts[0].Name
	content, err := storage.ReadAll(t.Context(), r.store, name)
	check(t, err)
	check(t, r.store.Put(t.Context(), name, []byte(strings.ReplaceAll(string(content), "old", "odd"))))
	if err := r.tryCommit(r.PlanCompaction(false)); err == nil || !strings.Contains(err.Error(), "checksum") {
		t.Errorf("actual %v", err)
	}
}

func TestCommit_RemovesUnreferencedRejects(t *testing.T) {
	r := newMemoryTable(t, newSettings("csv"))
	change := r.ingest("old", 1, 2)
	spool, err := storagetest.CreateSpool(r.Staging, []byte("rejected\n"))
	check(t, err)
	change.Rejects = map[*ledger.RejectSpan]*storage.Spool{}
	for _, file := range change.Files {
		file.Detail = &ledger.Detail{Rejects: []ledger.RejectSpan{{Count: 1}}}
		change.Rejects[&file.Detail.Rejects[0]] = spool
	}
	r.commit(change)
	name := r.State.Files["/in/2"].Detail.Rejects[0].Name
	r.commit(r.ingest("new", 1))
	shared := r.exists(name)
	r.commit(r.ingest("new", 2))
	if !shared || r.exists(name) {
		t.Errorf("kept for the second file: %v; kept after it: %v", shared, r.exists(name))
	}
}

func TestPlanCompaction_Incremental(t *testing.T) {
	const mib = 1 << 20
	for _, test := range []struct {
		sizes  []int64
		merged int
	}{
		{slices.Repeat([]int64{mib}, MinPartsToCompact-1), 0},
		{append([]int64{30 * mib}, slices.Repeat([]int64{mib}, MinPartsToCompact)...), MinPartsToCompact},
		{slices.Repeat([]int64{20 * mib}, 7), 6},
		{slices.Repeat([]int64{mib, smallPartSize}, MinPartsToCompact), 0},
	} {
		snapshot, merged := &Snapshot{State: &ledger.State{}}, 0
		for _, size := range test.sizes {
			snapshot.State.Parts = append(snapshot.State.Parts, &ledger.Part{Size: size})
		}
		if change := snapshot.PlanCompaction(true); change != nil {
			merged = len(slices.Concat(change.mergeGroups...))
		}
		if merged != test.merged {
			t.Errorf("%v: merged %d, expected %d", test.sizes, merged, test.merged)
		}
	}
}

func BenchmarkCommitAThousandPartitions(b *testing.B) {
	for _, name := range []string{"parquet", "delta"} {
		b.Run(name, func(b *testing.B) {
			r := newTestTable(b, storage.OS, newSettings(name, "city")).acquire()
			defer r.Close()
			for b.Loop() {
				b.StopTimer()
				change := &Change{Kind: ledger.Ingest, Schema: schema.New(narrow, nil)}
				for city := range 1000 {
					change.Segments = append(change.Segments, r.newSegment(narrow, 1, fmt.Sprint(city), initialRows))
				}
				b.StartTimer()
				r.commit(change)
			}
		})
	}
}
