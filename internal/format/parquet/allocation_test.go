//go:build !race

// Under the race detector a sync.Pool drops a quarter of what it is given.

package parquet

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/test/long"
)

// measureMinAllocation returns the minimum of several runs, because garbage collection empties the
// pools.
func measureMinAllocation(work func()) int {
	minimum := measureAllocation(work)
	for range 12 {
		minimum = min(minimum, measureAllocation(work))
	}
	return minimum
}

func TestEncoder_AllocationLimit(t *testing.T) {
	long.SkipUnlessEnabled(t)
	large := newRandomBatch(rand.New(rand.NewPCG(4, 4)), append(newAllTypeFields(t), newNestedFields(t)[2:]...), 15_000)
	encoder := Output.NewEncoder(format.EncoderOptions{})
	write := func(encoder format.Encoder, b *batch.Batch) {
		requireNoError(t, errors.Join(encoder.Begin(io.Discard, b.Fields), encoder.Append(b), encoder.End()))
	}
	if n := measureMinAllocation(func() { write(encoder, large) }); n > 8<<10 {
		t.Errorf("a warm encoder allocated %d bytes", n)
	}
	tiny := newStringBatch(100, 3, func(row, _ int) string { return fmt.Sprint(row) })
	if n := measureMinAllocation(func() { write(Output.NewEncoder(format.EncoderOptions{}), tiny) }); n > 64<<10 {
		t.Errorf("a new encoder allocated %d bytes for a tiny file", n)
	}
}
