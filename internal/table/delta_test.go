package table

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

func formatVersionName(number int) string { return fmt.Sprintf("_delta_log/%020d.json", number) }

func formatCheckpointName(number int) string {
	return fmt.Sprintf("_delta_log/%020d.checkpoint.parquet", number)
}

func TestDelta_OneVersionPerChange(t *testing.T) {
	for i, expected := range []string{"WRITE 1 0 0", "MERGE 2 1 0", "WRITE 1 0 1", "OPTIMIZE 1 2 0", "WRITE 1 2 1"} {
		r := newMemoryTable(t, newSettings("delta")).addInitialFiles()
		r.commit(&Change{Kind: ledger.Admin})
		r.commit(changes[i].of(r))
		content, err := storage.ReadAll(t.Context(), r.store, formatVersionName(2))
		check(t, err)
		data := string(content)
		operation, _, _ := strings.Cut(expected, " ")
		actual := fmt.Sprint(operation, " ", strings.Count(data, `{"add"`), strings.Count(data, `{"remove"`), strings.Count(data, `{"metaData"`))
		if actual != expected || r.exists(formatVersionName(3)) || !strings.Contains(data, operation) || strings.Contains(data, `"dataChange":true`) == (operation == "OPTIMIZE") {
			t.Errorf("%s: expected %s, actual %s", changes[i].name, expected, data)
		}
	}
}

func TestDelta_RetainsRemovedParts(t *testing.T) {
	r := newMemoryTable(t, newSettings("delta")).addInitialFiles()
	retired := r.State.Parts[0].Name
	r.commit(r.PlanCompaction(false))
	for _, step := range []struct{ requested, expected time.Duration }{{0, defaultRetention}, {time.Hour, time.Hour}, {0, time.Hour}, {1, 1}} {
		r.Close()
		r.options.Retention = step.requested
		r.acquire().assertRows(initialRows)
		if r.State.Retention != step.expected || r.exists(retired) != (step.expected > 1) {
			t.Errorf("%+v: retention %v, part kept: %v", step, r.State.Retention, r.exists(retired))
		}
	}
}

func TestDelta_RetainsLog(t *testing.T) {
	for _, retention := range []time.Duration{time.Hour, 1} {
		r := newTestTable(t, storage.OS, newSettings("delta"))
		r.options.Retention = retention
		r.acquire()
		for file := range int64(21) {
			r.commit(r.ingest("old", file+1))
		}
		r.Close()
		r.acquire().Close()
		if r.exists(formatVersionName(9)) != (retention > 1) || !r.exists(formatCheckpointName(20)) || !r.exists(formatVersionName(20)) || r.exists(formatVersionName(21)) {
			t.Errorf("with a retention of %v the log is wrong", retention)
		}
	}
}

func TestDelta_ExternalCommitStopsWriter(t *testing.T) {
	r, ctx := newMemoryTable(t, newSettings("delta")).addInitialFiles(), t.Context()
	commitExternally := func() { check(t, r.store.Put(ctx, formatVersionName(2), []byte("{}\n"))) }
	commitExternally()
	r.expectMismatch(r.tryCommit(r.ingest("refused", 9)), formatVersionName(2))
	r.Close()
	r.expectMismatch(r.tryAcquire(), formatVersionName(2))
	check(t, r.store.Remove(ctx, formatVersionName(2)))
	r.acquire().assertRows(initialRows)

	// It may also come between an entry and its publication.
	entry, err := r.prepareEntry(ctx, changes[0].of(r))
	check(t, err)
	check(t, r.appendEntry(ctx, entry))
	commitExternally()
	r.expectMismatch(r.publish(ctx), formatVersionName(2))
	r.Close()
	r.expectMismatch(r.tryAcquire(), formatVersionName(2))
	check(t, r.store.Remove(ctx, formatVersionName(2)))
	r.acquire().assertRows(changes[0].after)
}

func TestDelta_CheckpointReplacesMissingVersion(t *testing.T) {
	r := newMemoryTable(t, newSettings("delta")).addInitialFiles()
	r.Close()
	check(t, r.store.Remove(t.Context(), formatVersionName(0)))
	consistency, err := r.acquire().CheckConsistency(t.Context())
	if err != nil || consistency.LogBehind || !r.exists(formatCheckpointName(2)) {
		t.Errorf("found %+v, %v", consistency, err)
	}
}

func TestDelta_RebuildFromAndTo(t *testing.T) {
	r := newMemoryTable(t, newSettings("parquet")).addInitialFiles()
	for i, settings := range []ledger.Settings{newSettings("delta"), newSettings("delta", "city"), newSettings("parquet"), newSettings("delta"), newSettings("json")} {
		label := fmt.Sprint(i)
		r.commit(r.rebuild(settings, label, 1))
		r.Close()
		r.acquire().assertRows(makeRows(label, 1))
		if reopened := r.exists(formatCheckpointName(2)) && r.exists(formatVersionName(2)); reopened != (i == 3) || slices.Contains([]int{0, 1}, i) != r.exists(formatVersionName(0)) {
			t.Errorf("step %d left the wrong log", i)
		}
	}
}
