package monitor

import (
	"slices"
	"testing"
	"time"

	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

func TestHistory_CountsOnlyRowsOfThisWriter(t *testing.T) {
	var samples history
	process := &fakeProcess{}
	now := time.Now()
	samples.recordSample(process, now) // standing by
	process.snapshot = &table.Snapshot{State: &ledger.State{}}
	for i, rows := range []int64{5000, 5020, 10, 16} {
		process.metrics.Writer = &Writer{PendingFiles: int64(i)}
		process.snapshot.State.Totals.Rows.Written = rows
		now = now.Add(2 * time.Second)
		samples.recordSample(process, now)
	}
	if rates, _, span := samples.getSeries(4); !slices.Equal(rates, []float64{0, 10, 0, 3}) || span != 8*time.Second {
		t.Errorf("rates are %v over %v, expected [0 10 0 3] over 8s", rates, span)
	}
	if rates, backlogs, _ := samples.getSeries(2); !slices.Equal(rates, []float64{5, 1.5}) || !slices.Equal(backlogs, []float64{1, 3}) {
		t.Errorf("two points have rates %v and backlogs %v, expected [5 1.5] and [1 3]", rates, backlogs)
	}
	for range 2 * maxSamples {
		now = now.Add(sampleInterval)
		samples.recordSample(process, now)
	}
	if rates, _, span := samples.getSeries(chartPoints); len(rates) != chartPoints || span != time.Hour {
		t.Errorf("%d points over %v, expected %d over 1h", len(rates), span, chartPoints)
	}
}

func TestNewChart_ScalesPoints(t *testing.T) {
	if c := newChart("", "", []float64{0, 340, 100}, 0); c.AxisMax != 400 || c.Latest != 100 || c.Points != "0.0,100.0 50.0,15.0 100.0,75.0" {
		t.Errorf("unexpected chart: %+v", c)
	}
	if c := newChart("", "", []float64{0, 0}, 0); c.Points != "0.0,100.0 100.0,100.0" {
		t.Errorf("unexpected chart for an all-zero series: %+v", c)
	}
}
