package commit

import (
	"errors"
	"io"
	"slices"

	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/internal/writer/pending"
	"github.com/millrace-io/millrace/internal/writer/receiver"
	"github.com/millrace-io/millrace/pkg/messages"
)

// outputSet tracks which files of each task output are part of the commit.
type outputSet struct {
	ordered []*outputUsage
	usages  map[*receiver.TaskOutput]*outputUsage
}

// outputUsage has slices, other than segments, that are indexed like the output's Result.Files.
type outputUsage struct {
	output         *receiver.TaskOutput
	fileIDs        []int64 // 0 for a file that is not accepted
	rejectSpans    []*ledger.RejectSpan
	segmentsByFile [][]*sentSegment // computed on first use

	segments []sentSegment
}

func (s *outputSet) add(output *receiver.TaskOutput) {
	if s.usages[output] != nil {
		return
	}
	if s.usages == nil {
		s.usages = map[*receiver.TaskOutput]*outputUsage{}
	}
	count := len(output.Result.Files)
	usage := &outputUsage{output: output, fileIDs: make([]int64, count), rejectSpans: make([]*ledger.RejectSpan, count), segments: listSentSegments(output)}
	s.usages[output] = usage
	s.ordered = append(s.ordered, usage)
}

// accept assigns the rows of results to fileID, and returns spans with their
// rejects appended. moveInto completes the new spans through pointers.
func (s *outputSet) accept(results []pending.Result, fileID int64, lineBases []int64, spans []ledger.RejectSpan) []ledger.RejectSpan {
	if slices.ContainsFunc(results, func(result pending.Result) bool { return result.Get().Counts.Rejected > 0 }) {
		spans = slices.Grow(slices.Clone(spans), len(results))
	}
	for i, result := range results {
		usage := s.usages[result.Output]
		usage.fileIDs[result.Index] = fileID
		if rejected := result.Get().Counts.Rejected; rejected > 0 {
			spans = append(spans, ledger.RejectSpan{Count: rejected, LineBase: lineBases[i]})
			usage.rejectSpans[result.Index] = &spans[len(spans)-1]
		}
	}
	return spans
}

// listPartitions returns the partitions that results have rows in, with repeats.
func (s *outputSet) listPartitions(results []pending.Result) (partitions []string) {
	for _, result := range results {
		for _, segment := range s.usages[result.Output].listSegmentsOf(result.Index) {
			partitions = append(partitions, segment.Partition)
		}
	}
	return partitions
}

// moveInto gives change the accepted rows and rejects, and deletes all other spools.
func (s *outputSet) moveInto(change *table.Change, staging *storage.Staging) error {
	defer s.discard()
	change.Rejects = map[*ledger.RejectSpan]*storage.Spool{}
	for _, usage := range s.ordered {
		if segments := usage.listSegments(); len(segments) > 0 {
			change.Segments = append(change.Segments, segments...)
			usage.output.Rows = nil
		}
		if err := usage.moveRejectsInto(change, staging); err != nil {
			return err
		}
	}
	return nil
}

func (s *outputSet) discard() {
	for _, usage := range s.ordered {
		usage.output.Discard()
	}
}

// sentSegment is a segment of a task output, without its RowRanges.
type sentSegment struct {
	table.Segment
	rowRanges []messages.RowRange
	// checked are the last fields in which all its rows were found to have equals.
	checked []schema.Field
}

func listSentSegments(output *receiver.TaskOutput) []sentSegment {
	segments, offset := make([]sentSegment, len(output.Result.Segments)), int64(0)
	for i, sent := range output.Result.Segments {
		data := table.SpoolSection{Spool: output.Rows, Offset: offset, Length: sent.Size}
		segments[i] = sentSegment{Segment: table.Segment{Data: data, Fields: output.Schemas[sent.Schema], Partition: sent.Partition}, rowRanges: sent.RowRanges}
		offset += sent.Size
	}
	return segments
}

// selectRows returns the segment with the rows of the files whose index has an ID other than 0.
func (s *sentSegment) selectRows(getFileID func(index int) int64) table.Segment {
	segment := s.Segment
	for _, rowRange := range s.rowRanges {
		segment.RowRanges = append(segment.RowRanges, ledger.RowRange{FileID: getFileID(rowRange.File), Rows: rowRange.Rows})
	}
	return segment
}

// listSegmentsOf returns the segments with rows of the file at index.
func (u *outputUsage) listSegmentsOf(index int) []*sentSegment {
	if u.segmentsByFile == nil {
		u.segmentsByFile = make([][]*sentSegment, len(u.fileIDs))
		for i := range u.segments {
			for _, rowRange := range u.segments[i].rowRanges {
				u.segmentsByFile[rowRange.File] = append(u.segmentsByFile[rowRange.File], &u.segments[i])
			}
		}
	}
	return u.segmentsByFile[index]
}

// listSegments returns the segments that have rows of accepted files.
func (u *outputUsage) listSegments() (segments []table.Segment) {
	for i := range u.segments {
		if slices.ContainsFunc(u.segments[i].rowRanges, func(rowRange messages.RowRange) bool { return u.fileIDs[rowRange.File] != 0 }) {
			segments = append(segments, u.segments[i].selectRows(func(index int) int64 { return u.fileIDs[index] }))
		}
	}
	return segments
}

// moveRejectsInto stores only the rejects of accepted files: those of a failed or
// held file in the same task may have values that the table never holds.
func (u *outputUsage) moveRejectsInto(change *table.Change, staging *storage.Staging) (err error) {
	type section struct{ offset, length int64 }
	var sections []section
	var sentBytes, keptBytes int64
	for i, span := range u.rejectSpans {
		length := u.output.Result.Files[i].RejectBytes
		if span != nil {
			span.Offset = keptBytes
			sections = append(sections, section{sentBytes, length})
			keptBytes += length
		}
		sentBytes += length
	}
	if keptBytes == 0 {
		return nil
	}
	kept := u.output.Rejects
	if keptBytes == sentBytes {
		u.output.Rejects = nil
	} else {
		sent, err := u.output.Rejects.Open()
		if err != nil {
			return err
		}
		defer sent.Close()
		if kept, err = staging.Create(); err != nil {
			return err
		}
		for _, s := range sections {
			if _, err = io.Copy(kept, io.NewSectionReader(sent, s.offset, s.length)); err != nil {
				break
			}
		}
		if err := errors.Join(err, kept.Close()); err != nil {
			return err
		}
	}
	for _, span := range u.rejectSpans {
		if span != nil {
			change.Rejects[span] = kept
		}
	}
	return nil
}
