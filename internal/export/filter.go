package export

import (
	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/scan"
	"github.com/millrace-io/millrace/internal/transform/filter"
)

// filterEvaluator lists the matching rows of successive batches. It is not safe for
// concurrent use.
type filterEvaluator struct {
	filter *scan.Evaluator

	matchedRows []int32
	// errorOffsets holds, for each row on which the filter failed, the number of matched
	// rows that precede it. firstError describes the first failure.
	errorOffsets []int32
	firstError   string
}

func (e *filterEvaluator) evaluate(rows *batch.Batch) {
	e.matchedRows = e.matchedRows[:0]
	e.errorOffsets = e.errorOffsets[:0]
	e.firstError = ""
	for row, result := range e.filter.Evaluate(rows) {
		switch result {
		case filter.True:
			e.matchedRows = append(e.matchedRows, int32(row))
		case filter.Invalid:
			e.errorOffsets = append(e.errorOffsets, int32(len(e.matchedRows)))
			if len(e.errorOffsets) == 1 {
				e.firstError = e.filter.Explain(row)
			}
		}
	}
}
