package table

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/storage/storagetest"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
	"github.com/millrace-io/millrace/test/long"
)

// checkView checks invariants 3 to 6 of Commit on a partly published table.
func (r *testTable) checkView(before *Snapshot) {
	after, err := ReadSnapshot(r.Context(), r.store)
	check(r.TB, err)
	seen := r.listVisibleParts(after.Format)
	for _, snapshot := range []*Snapshot{before, after} {
		parts := slices.DeleteFunc(slices.Clone(snapshot.State.Parts), func(part *ledger.Part) bool { return !slices.Contains(seen, part.Name) })
		// Parts of one snapshot share no row and, without a table log, one schema.
		if len(parts) == len(seen) && (!after.Format.TableFormat.Capabilities().Versioned || len(parts) == len(snapshot.State.Parts)) {
			for _, part := range parts {
				r.read(snapshot, part)
			}
			return
		}
	}
	r.Fatalf("a reader finds %v, which matches no snapshot", seen)
}

// checkRecovery acquires the output as a kill leaves it, and after power losses.
func (r *testTable) checkRecovery(disk *storagetest.Disk, before *Snapshot, step int, outcomes ...[]string) {
	disk.ClearFaults()
	for _, recovered := range []*storagetest.Disk{disk.Crash(0), disk.Crash(uint64(2 * step)), disk.Crash(uint64(2*step + 1)), disk} {
		next := r.reopenOn(recovered)
		next.checkView(before)
		rows := next.acquire().readRows()
		if !slices.ContainsFunc(outcomes, func(expected []string) bool { return slices.Equal(rows, expected) }) {
			r.Fatalf("after step %d the table has %q\n%s", step, rows, strings.Join(disk.Trace(), "\n"))
		}
		next.Close()
		if leftovers, err := next.store.List(r.Context(), "_millrace/staging"); err != nil || len(leftovers) > 0 {
			r.Fatalf("after step %d, %v is left: %v", step, leftovers, err)
		}
	}
}

func newFilledDisk(t *testing.T, settings ledger.Settings) (*testTable, *storagetest.Disk) {
	disk := storagetest.NewDisk()
	base := newTestTable(t, disk, settings).acquire().addInitialFiles()
	base.Close()
	return base, disk
}

// listFailureModes returns for each sweep whether the disk keeps failing. If it does not,
// the writer cleans up, which differs only with a table log.
func listFailureModes(settings ledger.Settings) []bool {
	if name := settings.Content.Format; len(settings.Content.PartitionBy) == 0 && (name == "csv" || name == "delta") {
		return []bool{true, false}
	}
	return []bool{true}
}

func TestCommit_FailureAtEachStep(t *testing.T) {
	forEachSweepFormat(t, func(t *testing.T, settings ledger.Settings) {
		t.Parallel()
		base, baseDisk := newFilledDisk(t, settings)
		for _, change := range changes {
			for _, persistent := range listFailureModes(settings) {
				for step, reached := 1, true; reached; step++ {
					disk := baseDisk.Crash(0)
					r := base.reopenOn(disk).acquire()
					planned := change.of(r)
					disk.FailAt(step, persistent)
					outcomes := [][]string{change.after}
					if r.tryCommit(planned) != nil {
						outcomes = append(outcomes, initialRows)
					}
					reached = disk.Failed()
					r.Close()
					r.checkRecovery(disk, base.Snapshot, step, outcomes...)
				}
			}
		}
	})
}

func TestAcquire_FailureAtEachStep(t *testing.T) {
	long.SkipUnlessEnabled(t)
	forEachSweepFormat(t, func(t *testing.T, settings ledger.Settings) {
		t.Parallel()
		base, baseDisk := newFilledDisk(t, settings)
		replace := changes[1]
		// crashAfterAppend fails once its entry is visible, but before that is durable.
		step := 1
		crashAfterAppend := func() *storagetest.Disk {
			for ; ; step++ {
				disk := baseDisk.Crash(0)
				r := base.reopenOn(disk).acquire()
				planned, next := replace.of(r), r.State.Commit+1
				disk.FailAt(step, true)
				_ = r.tryCommit(planned)
				r.Close()
				if written, _ := r.log.HasCommit(t.Context(), next); written {
					return disk
				}
			}
		}
		for acquireStep, reached := 1, true; reached; acquireStep++ {
			disk := crashAfterAppend()
			disk.FailAt(acquireStep, true)
			r, outcomes := base.reopenOn(disk), [][]string{replace.after}
			if r.tryAcquire() == nil {
				r.pause()
			} else {
				outcomes = append(outcomes, initialRows)
			}
			reached = disk.Failed()
			r.checkRecovery(disk, base.Snapshot, acquireStep, outcomes...)
		}
	})
}

func TestCheckpoint_FailureAtEachStep(t *testing.T) {
	long.SkipUnlessEnabled(t)
	baseDisk := storagetest.NewDisk()
	base := newTestTable(t, baseDisk, newSettings("delta")).acquire()
	for i := range 10 {
		base.commit(base.ingest(fmt.Sprint(i), 1))
	}
	// Up to the commit before the one that is due for the ledger's checkpoint too.
	for {
		base.Close()
		probe := base.reopenOn(baseDisk.Crash(0)).acquire()
		probe.commit(probe.ingest("new", 1))
		probe.Close()
		if !probe.exists("_millrace/ledger/00000000000000000001.entry") {
			break
		}
		base.acquire()
	}
	for step, reached := 1, true; reached; step++ {
		disk := baseDisk.Crash(0)
		r := base.reopenOn(disk).acquire()
		planned := r.ingest("new", 1)
		disk.FailAt(step, true)
		_ = r.tryCommit(planned)
		reached = disk.Failed()
		r.Close()
		next := r.reopenOn(disk.Crash(uint64(step))).acquire()
		expected, committed := makeRows("9", 1), next.State.LogState.Versions == 11
		if committed {
			expected = makeRows("new", 1)
		}
		if rows := next.read(next.Snapshot, next.State.Parts[0]); !slices.Equal(rows, expected) ||
			committed != next.exists("_delta_log/00000000000000000010.checkpoint.parquet") || committed != next.exists("_delta_log/_last_checkpoint") {
			t.Fatalf("after step %d: rows %q, log state %+v", step, rows, next.State.LogState)
		}
		next.Close()
	}
}

func TestCommit_FileOperationTrace(t *testing.T) {
	const entry = `
sync /_millrace/staging/4/part
sync /_millrace/staging/4
create /_millrace/staging/4/entry
write /_millrace/staging/4/entry
write /_millrace/staging/4/entry
sync /_millrace/staging/4/entry
link /_millrace/staging/4/entry /_millrace/ledger/00000000000000000005.entry
sync /_millrace/ledger
remove /_millrace/staging/4/entry`
	for name, expected := range map[string]string{"parquet": entry + `
remove /part-0000000002-000000.parquet
sync
rename /_millrace/staging/4/part /part-0000000005-000000.parquet
sync`, "delta": entry + `
rename /_millrace/staging/4/part /part-0000000005-000000.parquet
sync
create /_millrace/staging/4/version
write /_millrace/staging/4/version
sync /_millrace/staging/4/version
link /_millrace/staging/4/version /_delta_log/00000000000000000002.json
sync /_delta_log
remove /_millrace/staging/4/version`} {
		disk := storagetest.NewDisk()
		r := newTestTable(t, disk, newSettings(name)).acquire()
		r.commit(r.ingest("old", 1))
		r.commit(r.ingest("old", 2))
		r.Close()
		r.acquire().pause()
		change := r.ingest("new", 1)
		change.Segments = change.Segments[:1]
		change.Files[0].Counts = messages.Counts{Read: 2, Written: 2}
		start := len(disk.Trace())
		r.commit(change)
		actual := normalizeTrace(disk.Trace()[start:], r.store.Location())
		if actual != expected {
			t.Errorf("%s:%s\nexpected:%s", name, actual, expected)
		}
	}
}

// normalizeTrace names the spools, and leaves out the creation of directories that exist.
func normalizeTrace(lines []string, root string) string {
	var trace string
	names, roles := []string{"part", "entry", "version"}, map[string]string{}
	// A part and its directory are synced at the same time.
	slices.SortFunc(lines[:2], func(a, b string) int { return len(b) - len(a) })
	for i, line := range lines {
		if strings.HasPrefix(line, "mkdir") || i > 0 && strings.HasPrefix(lines[i-1], "mkdir") {
			continue
		}
		line = strings.TrimSpace(strings.ReplaceAll(line, filepath.ToSlash(root), ""))
		if before, rest, found := strings.Cut(line, "#"); found {
			number, after, _ := strings.Cut(rest, ".spool")
			if roles[number] == "" {
				roles[number] = names[len(roles)%len(names)]
			}
			line = before + roles[number] + after
		}
		trace += "\n" + line
	}
	return trace
}
