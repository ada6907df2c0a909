package ledger

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/millrace-io/millrace/internal/storage/storagetest"
	"github.com/millrace-io/millrace/pkg/messages"
)

func newTypicalFile(id int64) *File {
	return &File{
		Path: fmt.Sprintf("/data/incoming/2024/%03d/orders-%07d.csv", id/1000, id), ID: id, Commit: id / 1000, At: 1_700_000_000,
		Size: 12_345, Modified: 1_700_000_000_123_456_789,
		Content: messages.Content{Size: 12_345, Hash: messages.Hash{Hi: 1<<63 + uint64(id), Lo: 1 << 62}, Resume: 12_345, Lines: 101},
		Counts:  messages.Counts{Read: 100, Written: 100},
	}
}

func writeHistory(b *testing.B, commits, filesEach int64) *testWriter {
	w := open(b, newStore(b, storagetest.NewDisk()))
	for commit := range commits {
		entry := &Entry{Parts: []*Part{{Name: fmt.Sprintf("part-%010d", commit)}}}
		for i := range filesEach {
			id := commit*filesEach + i + 1
			entry.Files, entry.Parts[0].RowRanges = append(entry.Files, newTypicalFile(id)), append(entry.Parts[0].RowRanges, RowRange{id, 100, commit + 1})
		}
		check(b, w.tryAppend(entry))
	}
	return w
}

func measureLiveMiB() float64 {
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	return float64(memory.HeapAlloc) / (1 << 20)
}

func BenchmarkLoadAMillionFiles(b *testing.B) {
	store := writeHistory(b, 20, 50_000).store
	before := measureLiveMiB()
	var state *State
	b.ReportAllocs()
	for b.Loop() {
		state = open(b, store).state
	}
	b.ReportMetric(measureLiveMiB()-before, "MiB-live")
	runtime.KeepAlive([]any{state, store})
}

// BenchmarkAge has the same 1,000 files and parts behind histories of two
// lengths. Opening is measured at every distance from a checkpoint.
func BenchmarkAge(b *testing.B) {
	for _, commits := range []int64{1000, 100_000} {
		w := writeHistory(b, 1000, 1)
		touch := func() {
			check(b, w.tryAppend(&Entry{Files: []*File{newTypicalFile(w.state.Commit%1000 + 1)}}))
			// The test disk slows down with each change that is not synced.
			check(b, w.staging.Disk.Sync(w.staging.Dir, true))
		}
		for w.state.Commit < commits {
			touch()
		}
		b.Run(fmt.Sprint("open/", commits), func(b *testing.B) {
			for b.Loop() {
				_, _, err := Load(b.Context(), w.store)
				check(b, err)
				touch()
			}
		})
		b.Run(fmt.Sprint("commit/", commits), func(b *testing.B) {
			for b.Loop() {
				touch()
			}
		})
	}
}
