package partition

import (
	"errors"

	"github.com/millrace-io/millrace/internal/batch"
)

// SplitAndReject is Split for rows from a source file: it rejects each row that has no
// valid partition path, and keeps the others. Its only error is ErrTooManyValues.
func (s *Splitter) SplitAndReject(b *batch.Batch) (kept *batch.Batch, groups []int32, rejects []batch.Reject, err error) {
	if groups, err = s.Split(b); err == nil || errors.Is(err, ErrTooManyValues) {
		return b, groups, nil, err
	}
	var one batch.Batch
	var validRows []int32
	for row := range b.Rows {
		one.Slice(b, row, row+1)
		switch _, err := s.Split(&one); {
		case err == nil:
			validRows = append(validRows, int32(row))
		case errors.Is(err, ErrTooManyValues):
			return nil, nil, nil, err
		case b.Origin == nil:
			rejects = append(rejects, batch.Reject{Reason: err.Error()})
		default:
			rejects = append(rejects, batch.Reject{Line: b.Origin.Line(row), Reason: err.Error(), Raw: b.Origin.Raw(row)})
		}
	}
	kept = new(batch.Batch)
	kept.Take(b, validRows)
	groups, err = s.Split(kept)
	return kept, groups, rejects, err
}
