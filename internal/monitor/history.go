package monitor

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/millrace-io/millrace/internal/table"
)

const (
	sampleInterval = 2 * time.Second
	maxSamples     = int(time.Hour / sampleInterval)
)

// sample covers the interval since the previous sample.
type sample struct {
	seconds float64
	// rows counts committed rows or, in a parser-only process, parsed rows.
	rows         int64
	pendingFiles int64
}

// history holds the samples of the last hour.
type history struct {
	mu             sync.Mutex
	samples        []sample
	lastSampleTime time.Time
	// lastRowTotal is the cumulative row count at lastSampleTime, if hasRowTotal is true.
	lastRowTotal int64
	hasRowTotal  bool
}

func (h *history) sampleUntilDone(ctx context.Context, process Process) {
	ticker := time.NewTicker(sampleInterval)
	defer ticker.Stop()
	for {
		h.recordSample(process, time.Now())
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

func (h *history) recordSample(process Process, now time.Time) {
	var next sample
	var total int64
	var hasRowTotal bool
	metrics := process.ReadMetrics()
	if metrics.Writer != nil {
		next.pendingFiles = metrics.Writer.PendingFiles
		process.ViewTable(func(snapshot *table.Snapshot) { total, hasRowTotal = snapshot.State.Totals.Rows.Written, true })
	} else if metrics.Parser != nil {
		total, hasRowTotal = metrics.Parser.Rows, true
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	// Rows that existed when the writer acquired the table do not count as throughput.
	if hasRowTotal && h.hasRowTotal {
		next.rows = max(total-h.lastRowTotal, 0)
	}
	if !h.lastSampleTime.IsZero() {
		next.seconds = now.Sub(h.lastSampleTime).Seconds()
		h.samples = append(h.samples[max(len(h.samples)-maxSamples+1, 0):], next)
	}
	h.lastSampleTime = now
	h.lastRowTotal, h.hasRowTotal = total, hasRowTotal
}

// getSeries returns at most the given number of points, oldest first, and their time span.
// Each point has the mean rate and the maximum backlog of its samples.
func (h *history) getSeries(points int) (rates, backlogs []float64, span time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for group := range slices.Chunk(h.samples, max((len(h.samples)+points-1)/points, 1)) {
		var sum sample
		for _, item := range group {
			sum.seconds += item.seconds
			sum.rows += item.rows
			sum.pendingFiles = max(sum.pendingFiles, item.pendingFiles)
		}
		rates = append(rates, float64(sum.rows)/sum.seconds)
		backlogs = append(backlogs, float64(sum.pendingFiles))
		span += time.Duration(sum.seconds * float64(time.Second))
	}
	return rates, backlogs, span
}
