package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/millrace-io/millrace/internal/config"
)

// Most garbage is the broker's copies of chunks. By default Go lets garbage grow to the
// size of the live heap, which collects too often when the heap is small and uses too much
// memory when it is large.
const (
	targetGarbageBytes = 48 << 20
	minHeapBytes       = 96 << 20
	minGCPercent       = 15
	maxGCPercent       = 1600
	// The GC percentage takes effect one or two cycles after it is computed. This limit
	// bounds the heap's growth if the live heap has grown in between.
	maxHeapGrowthBytes = 144 << 20
)

// GC settings are process-wide, so they are configured once.
var configureGCOnce sync.Once

// limitMemory sets the soft memory limit from budget or, if budget is 0, from the
// container's limit. If processesRows is true and GOGC is unset, it also tunes the GC.
func limitMemory(budget config.Size, processesRows bool) {
	configureGCOnce.Do(func() {
		if budget > 0 {
			debug.SetMemoryLimit(int64(budget) / 10 * 9)
		} else {
			_, _ = memlimit.Set() // Outside a container there is no limit.
		}
		if processesRows && os.Getenv("GOGC") == "" {
			tuneGC(debug.SetMemoryLimit(-1))
		}
	})
}

// tuneGC sets the GC percentage and the soft memory limit (at most limit) from the live
// heap size, and schedules itself to run after the next collection.
func tuneGC(limit int64) {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	liveBytes := max(int64(sample[0].Value.Uint64()), 1)
	debug.SetGCPercent(int(min(max(max(targetGarbageBytes, minHeapBytes-liveBytes)*100/liveBytes, minGCPercent), maxGCPercent)))
	debug.SetMemoryLimit(min(limit, liveBytes+max(liveBytes, maxHeapGrowthBytes)))
	runtime.AddCleanup(new([32]byte), tuneGC, limit)
}
