package parser

import (
	"errors"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/filename"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/pkg/messages"
)

// decodeAppended emits only the records after prior's complete ones, so that the
// table's rows stay as they are even if the filter has changed since. If it
// cannot find that boundary, it emits all records and leaves Resumed unset.
func (p *fileParser) decodeAppended(prior *messages.Prior, emit format.Emit) (format.Extent, error) {
	deleted := p.deleted
	p.deleted = messages.DeletedRows{} // They are all among prior's records.
	if prior.Resume > 0 {
		extent, err := p.decode(format.Range{From: prior.Resume, Exact: true}, prior.Lines, emit)
		if !errors.Is(err, format.ErrNotSplittable) || p.result.Counts.Read > 0 {
			p.result.Resumed = messages.ResumedAtOffset
			if prior.Records > prior.PartialRecords {
				p.content.Head = prior.Head
			}
			return extent, err
		}
	}
	if prior.Records == 0 || filename.IsArchive(p.file.Path) || !p.matchesRecordCount(prior) {
		p.deleted = deleted
		return p.decodeObserved(format.Range{}, emit)
	}
	p.result.Resumed = messages.ResumedAtRecord
	skipper := &recordSkipper{remaining: prior.Records - prior.PartialRecords, emit: emit}
	extent, err := p.decodeObserved(format.Range{}, skipper.skip)
	if err == nil && skipper.remaining > 0 {
		err = errors.New("the file has grown, but has fewer records than were ingested from it")
	}
	return extent, err
}

// matchesRecordCount reports whether prior's bytes still decode to as many
// records as they did. A change of the read options can alter that number.
func (p *fileParser) matchesRecordCount(prior *messages.Prior) bool {
	var records, partialRecords int64
	err := p.content.DecodePrefix(prior.Content, func(rows *batch.Batch) error {
		count := int64(rows.Rows + len(rows.Rejects))
		records += count
		if rows.Unterminated {
			partialRecords = count
		}
		return p.worker.sender.getError()
	})
	p.result.PriorMismatch = err != nil || records != prior.Records
	return !p.result.PriorMismatch && partialRecords == prior.PartialRecords
}

// recordSkipper drops the first records of a file, whether they are rows or rejects.
type recordSkipper struct {
	remaining int64
	emit      format.Emit
	view      batch.Batch
}

func (s *recordSkipper) skip(in *batch.Batch) error {
	if s.remaining == 0 {
		return s.emit(in)
	}
	row, reject := countLeadingRecords(in, s.remaining)
	s.remaining -= int64(row + reject)
	// An empty batch is emitted too, because its columns satisfy required ones.
	s.view.Slice(in, row, in.Rows)
	s.view.Rejects = in.Rejects[reject:]
	s.view.Origin = offsetOrigin{in.Origin, row}
	return s.emit(&s.view)
}

// countLeadingRecords returns how many rows and rejects are among the first count records of in.
func countLeadingRecords(in *batch.Batch, count int64) (rows, rejects int) {
	if int64(in.Rows+len(in.Rejects)) <= count {
		return in.Rows, len(in.Rejects)
	}
	for range count {
		if rejects < len(in.Rejects) && (rows == in.Rows || in.Rejects[rejects].Line < in.Origin.Line(rows)) {
			rejects++
		} else {
			rows++
		}
	}
	return rows, rejects
}

// offsetOrigin is the Origin of a batch without its first rows.
type offsetOrigin struct {
	origin batch.Origin
	offset int
}

func (o offsetOrigin) Line(row int) int64 { return o.origin.Line(o.offset + row) }
func (o offsetOrigin) Raw(row int) string { return o.origin.Raw(o.offset + row) }
