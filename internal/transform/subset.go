package transform

import "github.com/millrace-io/millrace/internal/batch"

// Subset holds some rows of a batch, with their Origin.
type Subset struct {
	out    batch.Batch
	origin subsetOrigin
}

// Take returns the rows of in at the ascending indices, with rejects. The result is
// valid as long as its arguments are, and until the next call.
func (s *Subset) Take(in *batch.Batch, indices []int32, rejects []batch.Reject) *batch.Batch {
	s.out.Take(in, indices)
	s.out.Rejects, s.out.Unterminated, s.out.Origin = rejects, in.Unterminated, nil
	if in.Origin != nil {
		s.origin = subsetOrigin{in.Origin, indices}
		s.out.Origin = &s.origin
	}
	return &s.out
}

// subsetOrigin is the batch.Origin of a subset of a batch's rows.
type subsetOrigin struct {
	all  batch.Origin
	rows []int32
}

func (s *subsetOrigin) Line(row int) int64 { return s.all.Line(int(s.rows[row])) }
func (s *subsetOrigin) Raw(row int) string { return s.all.Raw(int(s.rows[row])) }
func (s *subsetOrigin) Member() string     { return GetMember(s.all) }
