package parser

import (
	"cmp"
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/transform"
	"github.com/millrace-io/millrace/pkg/messages"
)

const (
	// Past maxSpeculativeRejectBytes, the rejects of a file that is over the reject
	// limit so far are only counted. If it ends under the limit, it is parsed again.
	maxSpeculativeRejectBytes = 256 << 10
)

func (p *fileParser) decode(byteRange format.Range, lineBase int64, emit format.Emit) (format.Extent, error) {
	w, readOptions := p.worker, &p.source.Settings.ReadOptions
	file := &transform.File{
		Path: p.file.Path, Modified: p.file.Modified, ReadOptions: readOptions,
		Constants: p.source.Constants(p.file.Path, !w.segments.plan.NoHivePartitioning), Known: w.segments.known, LineBase: lineBase,
		Masked: w.step != nil, IgnoreNewColumns: w.options.IgnoreNewColumns, FixedTypes: w.options.StepFields != nil,
	}
	w.transformer.Begin(file)
	w.segments.file.reset()
	if w.dropper = nil; !p.deleted.IsZero() {
		var err error
		if w.dropper, err = newDeletedRowDropper(p.deleted, &w.matchers, file); err != nil {
			return format.Extent{}, err
		}
		emit = w.dropper.splitAtScopes(emit)
	}
	extent, err := w.reader.Read(p.file.Path, &w.hasher, p.file.Size, readOptions, byteRange, emit)
	if err == nil {
		err = w.dropper.checkColumns()
	}
	if err != nil {
		return extent, err
	}
	columns, err := w.transformer.End()
	if err != nil {
		if byteRange != (format.Range{}) {
			err = format.ErrNotSplittable // The required column may be in the rest of the file.
		}
		return extent, err
	}
	return extent, w.segments.endFile(p.result, &columns)
}

func (p *fileParser) emit(in *batch.Batch) (err error) {
	w := p.worker
	w.progress.advance()
	counts := messages.Counts{Read: int64(in.Rows + len(in.Rejects))}
	var rejects []batch.Reject
	if w.dropper.dropsBatch() {
		counts.Deleted = counts.Read // Its columns are left out too: they may be those of a wrong delivery.
	} else if rejects, err = p.writeRows(in, &counts); err != nil {
		return err
	}
	p.result.Counts = p.result.Counts.Plus(counts)
	if in.Unterminated {
		p.result.PartialRecord = counts
		if counts.Written > 0 {
			p.result.PartialRecordRows = w.segments.countLastRowsByPartition()
		}
	}
	w.counters.Rows.Add(counts.Read)
	return cmp.Or(p.sendRejects(rejects), w.sender.getError())
}

// writeRows transforms and encodes in, adds the outcomes to counts, and returns the rejects.
func (p *fileParser) writeRows(in *batch.Batch, counts *messages.Counts) (rejects []batch.Reject, err error) {
	w := p.worker
	if in, counts.Deleted, err = w.dropper.dropRows(in, false); err != nil {
		return nil, err
	}
	out, filtered, err := w.transformer.Apply(in)
	if err != nil {
		return nil, err
	}
	counts.Filtered = int64(filtered)
	rejects = slices.Clone(out.Rejects)
	if w.step != nil && len(out.Fields) > 0 {
		rowsBefore := out.Rows
		if out, err = w.step(out); err != nil {
			return nil, err
		}
		counts.Filtered += int64(max(rowsBefore-out.Rows, 0))
		counts.Added = int64(max(out.Rows-rowsBefore, 0))
		var dropped int64
		if out, dropped, err = w.dropper.dropRows(out, true); err != nil {
			return nil, err
		}
		counts.Deleted += dropped
	}
	if len(out.Fields) == 0 {
		counts.Filtered += int64(out.Rows) // Such as {}: no format can store a row without columns.
	} else {
		partitionRejects, err := w.segments.add(out, p.index)
		if err != nil {
			return nil, err
		}
		w.transformer.RedactRejects(partitionRejects)
		counts.Written = int64(out.Rows - len(partitionRejects))
		rejects = append(rejects, partitionRejects...)
	}
	counts.Rejected = int64(len(rejects))
	w.dropper.redactRejects(rejects)
	return rejects, nil
}

func (p *fileParser) sendRejects(rejects []batch.Reject) error {
	result := p.result
	if len(rejects) == 0 || result.RejectsTruncated {
		return nil
	}
	slices.SortStableFunc(rejects, func(a, b batch.Reject) int { return cmp.Compare(a.Line, b.Line) })
	if result.FirstReject == nil {
		result.FirstReject = &messages.FileError{Kind: messages.InvalidContent, Line: rejects[0].Line, Reason: rejects[0].Reason}
	}
	speculative := !p.file.AllRejects && result.Counts.ExceedsRejectLimit()
	for i := range rejects {
		if result.RejectsTruncated = speculative && result.RejectBytes > maxSpeculativeRejectBytes; result.RejectsTruncated {
			break
		}
		size, err := p.worker.sender.sendReject(&rejects[i])
		result.RejectBytes += size
		if err != nil {
			return err
		}
	}
	return nil
}
