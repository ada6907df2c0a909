package lister

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/segmentio/encoding/json"
	"pgregory.net/rapid"

	"github.com/millrace-io/millrace/pkg/messages"
)

func newGrantedFiles(sizes ...int64) []grantedFile {
	files := make([]grantedFile, len(sizes))
	for i, size := range sizes {
		files[i].Path, files[i].Size, files[i].cost = fmt.Sprintf("%05d.csv", i), size, size+localOpenCost
	}
	return files
}

func TestPackTasks_CoversEachFileOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		files := newGrantedFiles(rapid.SliceOfN(rapid.Int64Range(0, 3<<20), 0, 60).Draw(t, "sizes")...)
		for i := range files {
			files[i].splittable, files[i].Isolated = rapid.Bool().Draw(t, "splittable"), rapid.IntRange(0, 9).Draw(t, "isolated") == 9
		}
		size, payload := rapid.Int64Range(10<<10, 8<<20).Draw(t, "size"), rapid.IntRange(0, 10_000).Draw(t, "payload")
		specs := packTasks(files, size, payload)
		if !slices.IsSortedFunc(specs, func(a, b *taskSpec) int { return cmp.Compare(b.cost, a.cost) }) {
			t.Fatal("the costliest tasks do not come first")
		}
		ranges := map[*grantedFile][]messages.Range{}
		for _, spec := range specs {
			checkTaskSpec(t, spec, size, payload)
			for _, file := range spec.files {
				ranges[file] = append(ranges[file], *cmp.Or(spec.byteRange, &messages.Range{To: file.Size}))
			}
		}
		for i := range files {
			parts, end := ranges[&files[i]], int64(0)
			slices.SortFunc(parts, func(a, b messages.Range) int { return cmp.Compare(a.From, b.From) })
			for _, part := range parts {
				if part.From != end || part.From == part.To && len(parts) > 1 {
					t.Fatalf("the ranges %v are not contiguous", parts)
				}
				end = part.To
			}
			if len(parts) == 0 || end != files[i].Size {
				t.Fatalf("the ranges %v do not cover %d bytes", parts, files[i].Size)
			}
		}
	})
}

func checkTaskSpec(t *rapid.T, d *taskSpec, size int64, payload int) {
	used := 0
	for _, file := range d.files {
		used += maxEncodedSize(file.Path)
		if len(d.files) > 1 && (file.Isolated || d.byteRange != nil || used > payload || d.cost > 2*size) {
			t.Fatalf("a pack of %d files, %d bytes and a cost of %d holds %+v", len(d.files), used, d.cost, file)
		}
	}
	if len(d.files) == 0 || d.byteRange != nil && (!d.files[0].splittable || d.cost > size+messages.HashBlockSize) {
		t.Fatalf("invalid task: %+v", d)
	}
}

func TestPackTasks_BalancesWorkers(t *testing.T) {
	large := newGrantedFiles(1000 << 20)
	large[0].splittable = true
	for _, test := range []struct {
		files             []grantedFile
		workers, expected int
	}{
		{large, 3, 18},
		{newGrantedFiles(slices.Repeat([]int64{1000}, 1000)...), 4, 4},
		{newGrantedFiles(10, 20, 30), 8, 1},
	} {
		specs := packTasks(test.files, chooseTaskSize(test.files, test.workers), math.MaxInt)
		if maxCost, minCost := specs[0].cost, specs[len(specs)-1].cost; len(specs) != test.expected || minCost < maxCost*9/10 {
			t.Errorf("%d tasks that cost from %d to %d, expected %d of equal cost", len(specs), minCost, maxCost, test.expected)
		}
	}
}

func TestMaxEncodedSize_BoundsAnyFile(t *testing.T) {
	const maxValue = math.MaxInt64
	rapid.Check(t, func(t *rapid.T) {
		text := string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")) + rapid.String().Draw(t, "text")
		status := messages.FileStatus{Source: text, Path: text, ETag: text, Size: maxValue, SequentialOnly: true, Modified: time.Unix(0, maxValue).In(time.FixedZone("", 3600))}
		encoded, err := json.Marshal(messages.TaskFile{FileStatus: status, IngestOptions: messages.IngestOptions{
			Token: maxValue, NoSplit: true, Isolated: true, AllRejects: true,
			Prior: &messages.Prior{Content: messages.Content{Size: maxValue, Resume: maxValue, Lines: maxValue}, Resumable: true, Records: maxValue, PartialRecords: maxValue},
			Skip:  []messages.Comparison{messages.Same, messages.Appended, messages.Rewritten},
		}})
		if allowed := maxEncodedSize(text, text, text); err != nil || len(encoded) >= allowed {
			t.Fatalf("%d bytes are allowed for %d; %v", allowed, len(encoded), err)
		}
	})
}
