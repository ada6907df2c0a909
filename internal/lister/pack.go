package lister

import (
	"cmp"
	"container/heap"
	"slices"

	"github.com/millrace-io/millrace/pkg/messages"
)

const (
	maxTaskSize = 64 << 20
	minTaskSize = 4 << 20
	// The cost of opening a file, in bytes that could be parsed in that time.
	localOpenCost  = 32 << 10
	remoteOpenCost = 1 << 20
	// A compressed byte costs about this many times as much as a plain one.
	compressedCostFactor = 4
	// statusOverhead bounds what a file adds to a message, apart from its strings.
	statusOverhead = 800
	filterOverhead = 96
)

// grantedFile is a file that has a token.
type grantedFile struct {
	messages.TaskFile
	cost       int64
	splittable bool
}

// maxEncodedSize bounds the JSON size of a file with values as its strings.
func maxEncodedSize(values ...string) int {
	size := statusOverhead
	for _, text := range values {
		for i := range len(text) {
			if size++; text[i] < ' ' || text[i] > '~' || text[i] == '"' || text[i] == '\\' || text[i] == '<' || text[i] == '>' || text[i] == '&' {
				size += len("u0000")
			}
		}
	}
	return size
}

// chooseTaskSize divides the work evenly into a multiple of workers tasks.
func chooseTaskSize(files []grantedFile, workers int) int64 {
	var total int64
	for i := range files {
		total += files[i].cost
	}
	rounds := ceilDiv(total, int64(workers)*maxTaskSize)
	return max(ceilDiv(total, max(rounds, 1)*int64(workers)), minTaskSize)
}

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }

// taskSpec is a task without its session and plan version.
type taskSpec struct {
	files     []*grantedFile
	byteRange *messages.Range
	cost      int64
}

// packTasks splits large files into ranges and packs the others. The costliest
// tasks come first, so that the last to finish are short.
func packTasks(files []grantedFile, size int64, payload int) []*taskSpec {
	var specs []*taskSpec
	var small []*grantedFile
	for i := range files {
		switch file := &files[i]; {
		case file.splittable && file.Size > size:
			specs = append(specs, splitIntoRanges(file, size)...)
		case file.Isolated || file.cost >= size:
			specs = append(specs, &taskSpec{files: wrapFile(file), cost: file.cost})
		default:
			small = append(small, file)
		}
	}
	for _, packed := range packWorstFit(small, size) {
		specs = append(specs, splitByPayload(packed, payload)...)
	}
	slices.SortStableFunc(specs, func(a, b *taskSpec) int { return cmp.Compare(b.cost, a.cost) })
	return specs
}

func wrapFile(one *grantedFile) []*grantedFile { return []*grantedFile{one} }

func splitIntoRanges(file *grantedFile, size int64) []*taskSpec {
	step := ceilDiv(file.Size, ceilDiv(file.Size, size))
	if step > messages.HashBlockSize {
		step = ceilDiv(step, messages.HashBlockSize) * messages.HashBlockSize // So that no block is read twice.
	}
	var ranges []*taskSpec
	for from := int64(0); from < file.Size; from += step {
		to := min(from+step, file.Size)
		ranges = append(ranges, &taskSpec{files: wrapFile(file), byteRange: &messages.Range{From: from, To: to}, cost: to - from})
	}
	return ranges
}

// packWorstFit gives each file, largest first, to the pack with the lowest cost.
func packWorstFit(files []*grantedFile, size int64) []*taskSpec {
	var total int64
	for _, file := range files {
		total += file.cost
	}
	packs := make(minCostHeap, min(ceilDiv(total, size), int64(len(files))))
	for i := range packs {
		packs[i] = &taskSpec{}
	}
	slices.SortFunc(files, func(a, b *grantedFile) int { return cmp.Compare(b.cost, a.cost) })
	for _, file := range files {
		packs[0].files, packs[0].cost = append(packs[0].files, file), packs[0].cost+file.cost
		heap.Fix(&packs, 0)
	}
	for _, packed := range packs {
		slices.SortFunc(packed.files, func(a, b *grantedFile) int { return cmp.Compare(a.Path, b.Path) })
	}
	return packs
}

// splitByPayload keeps each task within payload bytes.
func splitByPayload(packed *taskSpec, payload int) []*taskSpec {
	specs, used := []*taskSpec{{}}, 0
	for _, file := range packed.files {
		need := maxEncodedSize(file.Source, file.Path, file.ETag) + filterOverhead*(len(file.Deleted.Get(messages.Same).Filters)+len(file.Deleted.Get(messages.Rewritten).Filters))
		if file.Probe != nil {
			need += maxEncodedSize(file.Probe.Location, file.Probe.Stat.ETag)
		}
		if used += need; used > payload && used > need {
			specs, used = append(specs, &taskSpec{}), need
		}
		last := specs[len(specs)-1]
		last.files, last.cost = append(last.files, file), last.cost+file.cost
	}
	return specs
}

type minCostHeap []*taskSpec

func (h minCostHeap) Len() int           { return len(h) }
func (h minCostHeap) Less(i, j int) bool { return h[i].cost < h[j].cost }
func (h minCostHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *minCostHeap) Push(pack any)     { *h = append(*h, pack.(*taskSpec)) }

func (h *minCostHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
