package parser

import (
	"errors"
	"reflect"
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/partition"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform"
	"github.com/millrace-io/millrace/pkg/messages"
)

// partitionBufferSize is how many bytes of rows are grouped by partition at a time.
const partitionBufferSize = 80 << 20

// Once a task has added maxPadding null columns to segments, a batch of fewer than
// minPaddedRows rows gets none, so that files with a column each take linear time.
const maxPadding, minPaddedRows = 4000, 256

// encodeError is an error in state that the files of a task share, so the
// current file need not be its cause.
type encodeError struct{ error }

func (e *encodeError) Unwrap() error { return e.error }

// segmenter encodes a task's rows into segments. A new one starts when the
// columns change, and for each partition.
//
// To keep segments large, one may have columns of earlier files. That never
// affects a file's result: its types come only from known and from itself.
type segmenter struct {
	options *Options
	sender  *sender
	encoder format.Encoder
	result  *messages.TaskResult
	schemas [][]schema.Field // parallel to result.Schemas

	// tableFields are the columns of plan. known adds the inferred ones.
	plan        *messages.Plan
	tableFields []schema.Field
	known       *schema.Schema
	frozen      bool // columns beyond tableFields are dropped

	file fileSchema
	// padding counts the null columns that the task's segments have had for the sake of other files.
	padding int
	// fields are the segment's. coveredFields is the last batch schema that they were
	// found to cover. stale is true if they have columns of a failed file.
	fields, coveredFields []schema.Field
	stale                 bool
	aligner               *batch.Aligner

	open        bool
	startOffset int64 // of the open segment, in the rows stream

	splitter   *partition.Splitter
	buffer     *partition.Buffer
	lastGroups []int32
}

func newSegmenter(options *Options, sender *sender) *segmenter {
	encoder := options.Output.NewEncoder(format.EncoderOptions{Compression: options.Compression, ElideKeys: true})
	return &segmenter{options: options, sender: sender, encoder: encoder}
}

func (s *segmenter) beginTask(plan *messages.Plan, result *messages.TaskResult) error {
	s.result = result
	s.schemas = nil
	s.open = false
	s.internSchema(nil)
	if s.buffer != nil {
		s.buffer.Reset()
	}
	if plan != s.plan {
		if err := s.setPlan(plan); err != nil {
			return err
		}
	}
	s.padding = 0
	s.setFields(s.tableFields)
	return nil
}

func (s *segmenter) setPlan(plan *messages.Plan) error {
	fields, err := schema.ParseFields(plan.Columns)
	inferred, inferredErr := schema.ParseFields(plan.Inferred)
	if err := errors.Join(err, inferredErr); err != nil {
		return err
	}
	if len(fields) == 0 {
		fields = s.options.StepFields
	}
	s.plan, s.tableFields, s.known = plan, fields, schema.New(fields, plan.Provenance)
	s.frozen = s.options.IgnoreNewColumns && len(fields) > 0 && !plan.Incomplete
	hints := schema.ListColumns(inferred, &messages.Provenance{Traits: plan.InferredTraits})
	for i := range hints {
		hints[i].Reserved = true
	}
	if s.frozen {
		hints = slices.DeleteFunc(hints, func(column schema.Column) bool { return !s.known.Contains(column.Name) })
	}
	s.known = s.known.Overlay(hints, nil, false)
	return nil
}

func (s *segmenter) setFields(fields []schema.Field) {
	if !schema.EqualFields(fields, s.fields) {
		s.buffer = nil
	}
	s.fields = fields
	s.coveredFields = nil
	s.aligner = batch.NewAligner(fields)
	s.splitter = nil
	s.stale = false
}

// internSchema returns the index of fields in the result's Schemas.
func (s *segmenter) internSchema(fields []schema.Field) int {
	index := slices.IndexFunc(s.schemas, func(other []schema.Field) bool { return schema.EqualFields(other, fields) })
	if index < 0 {
		index = len(s.schemas)
		s.schemas = append(s.schemas, fields)
		s.result.Schemas = append(s.result.Schemas, schema.FormatFields(fields))
	}
	return index
}

// endFile sets the schema of result.
func (s *segmenter) endFile(result *messages.FileResult, columns *transform.FileColumns) error {
	if len(s.file.fields) == 0 {
		return nil
	}
	if s.options.StepFields != nil {
		columns.Traits, columns.SyntheticCount = nil, 0
	}
	fields := s.file.listFields(columns.SyntheticCount)
	if s.options.Partitions != nil {
		// The error lists these names, which are values if the file has no header.
		if _, err := s.options.Partitions.KeyFields(s.filterStored(fields)); err != nil {
			return err
		}
	}
	result.Schema, result.SyntheticColumnCount, result.Typed = s.internSchema(fields), columns.SyntheticCount, columns.Typed
	if provenance := s.file.getProvenance(columns); len(provenance.Traits)+len(provenance.Omitted) > 0 {
		if last := len(s.result.Provenances) - 1; last < 0 || !reflect.DeepEqual(&s.result.Provenances[last], &provenance) {
			s.result.Provenances = append(s.result.Provenances, provenance)
		}
		result.Provenance = len(s.result.Provenances)
	}
	return nil
}

// filterStored returns those of fields that the table may store.
func (s *segmenter) filterStored(fields []schema.Field) []schema.Field {
	if !s.frozen {
		return fields
	}
	return slices.DeleteFunc(slices.Clone(fields), func(field schema.Field) bool { return !s.known.Contains(field.Name) })
}

// dropFileColumns keeps a failed file's columns out of later segments, which the
// writer would otherwise have to encode again.
func (s *segmenter) dropFileColumns() {
	s.stale = len(s.fields) > len(s.tableFields)
	s.coveredFields = nil
}

// add encodes rows of the task's file fileIndex, and returns those that have no valid partition.
func (s *segmenter) add(rows *batch.Batch, fileIndex int) (rejects []batch.Reject, err error) {
	if err := s.file.add(rows); err != nil || rows.Rows == 0 {
		return nil, err
	}
	if !schema.EqualFields(rows.Fields, s.coveredFields) {
		if err := s.coverFields(rows); err != nil {
			return nil, err
		}
	}
	if !schema.EqualFields(rows.Fields, s.fields) {
		origin := rows.Origin
		rows = s.aligner.Align(rows)
		rows.Origin = origin
	}
	if s.options.Partitions != nil {
		return s.addPartitioned(rows, fileIndex)
	}
	if err := s.encode("", rows, partition.RowRange{Source: fileIndex, Rows: rows.Rows}); err != nil {
		return nil, &encodeError{err}
	}
	return nil, nil
}

// coverFields makes the segment's fields a superset of those of rows.
func (s *segmenter) coverFields(rows *batch.Batch) error {
	needed := s.filterStored(s.file.fields)
	base := s.fields
	if s.stale || len(base) < len(s.tableFields) && rows.Rows >= minPaddedRows {
		base = s.tableFields
	}
	next, _ := mergeFields(base, needed, nil)
	if !schema.EqualFields(next, s.fields) {
		if s.padding += len(next) - len(needed); len(next) > format.MaxColumns || s.padding > maxPadding && rows.Rows < minPaddedRows && s.hasKeys(needed) {
			next = needed
		}
		if err := s.flush(); err != nil {
			return &encodeError{err}
		}
		s.setFields(next)
	}
	s.stale = false
	s.coveredFields = rows.Fields
	return nil
}

// hasKeys reports whether a segment can consist of fields.
func (s *segmenter) hasKeys(fields []schema.Field) bool {
	if s.options.Partitions == nil {
		return len(fields) > 0
	}
	_, err := s.options.Partitions.KeyFields(fields)
	return err == nil
}

func (s *segmenter) addPartitioned(rows *batch.Batch, fileIndex int) (rejects []batch.Reject, err error) {
	scheme := s.options.Partitions
	if s.splitter == nil {
		if s.splitter, err = scheme.NewSplitter(s.fields); err != nil {
			return nil, err
		}
	}
	if s.buffer == nil {
		s.buffer = partition.NewBuffer(scheme.StoredFields(s.fields), partitionBufferSize)
	}
	rows, s.lastGroups, rejects, err = s.splitter.SplitAndReject(rows)
	if err != nil {
		// The next file gets a new splitter, which does not count this one's partitions.
		err = errors.Join(err, s.flush())
		s.splitter = nil
		return nil, &encodeError{err}
	}
	if rows.Rows > 0 {
		s.buffer.Add(rows, s.lastGroups, fileIndex)
	}
	if s.buffer.IsFull() {
		if err := s.flush(); err != nil {
			return nil, &encodeError{err}
		}
	}
	return rejects, nil
}

// countLastRowsByPartition counts the rows of the last call of add, or returns nil without partitions.
func (s *segmenter) countLastRowsByPartition() map[string]int64 {
	if s.options.Partitions == nil {
		return nil
	}
	counts := map[string]int64{}
	for _, group := range s.lastGroups {
		counts[s.splitter.Path(group)]++
	}
	return counts
}

func (s *segmenter) encode(partitionPath string, rows *batch.Batch, rowRanges ...partition.RowRange) error {
	if !s.open || s.getLastSegment().Partition != partitionPath {
		if err := s.endSegment(); err != nil {
			return err
		}
		s.open = true
		s.startOffset = s.sender.rows.size
		s.result.Segments = append(s.result.Segments, messages.Segment{Schema: s.internSchema(s.fields), Partition: partitionPath})
		if err := s.encoder.Begin(&s.sender.rows, rows.Fields); err != nil {
			return s.abortSegment(err)
		}
	}
	segment := s.getLastSegment()
	for _, rowRange := range rowRanges {
		if last := len(segment.RowRanges) - 1; last >= 0 && segment.RowRanges[last].File == rowRange.Source {
			segment.RowRanges[last].Rows += int64(rowRange.Rows)
		} else {
			segment.RowRanges = append(segment.RowRanges, messages.RowRange{File: rowRange.Source, Rows: int64(rowRange.Rows)})
		}
	}
	if err := s.encoder.Append(rows); err != nil {
		return s.abortSegment(err)
	}
	return nil
}

func (s *segmenter) getLastSegment() *messages.Segment {
	return &s.result.Segments[len(s.result.Segments)-1]
}

// abortSegment discards the open segment, and has its files retried in isolation.
func (s *segmenter) abortSegment(cause error) error {
	segment := s.getLastSegment()
	for _, rowRange := range segment.RowRanges {
		s.result.Files[rowRange.File].Error = &messages.FileError{Kind: messages.NeedsIsolation, Reason: cause.Error()}
	}
	segment.Size = s.sender.rows.size - s.startOffset
	segment.RowRanges = nil
	s.open = false
	return cause
}

func (s *segmenter) endSegment() error {
	if !s.open {
		return nil
	}
	if err := s.encoder.End(); err != nil {
		return s.abortSegment(err)
	}
	segment := s.getLastSegment()
	segment.Size = s.sender.rows.size - s.startOffset
	if elider, ok := s.encoder.(format.KeyElider); ok {
		segment.Size += elider.ElidedBytes()
	}
	s.open = false
	return nil
}

// flush completes every segment.
func (s *segmenter) flush() error {
	if s.buffer != nil && s.buffer.Size() > 0 {
		err := s.buffer.Drain(func(group int32, rows *batch.Batch, rowRanges []partition.RowRange) error {
			return s.encode(s.splitter.Path(group), rows, rowRanges...)
		})
		if err != nil {
			return err
		}
	}
	return s.endSegment()
}
