package export

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/scan"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

const (
	// maxDecoders bounds memory use, because each decoder buffers part of a row group.
	maxDecoders     = 3
	readAheadChunks = 8
	unlimited       = math.MaxInt64
)

var errLimitReached = errors.New("row limit reached")

// selection reads the rows and columns that an export includes.
type selection struct {
	scan    *scan.Scan
	options *Options
	fields  []schema.Field
	// readFields is fields, followed by the fields that only the predicate needs.
	readFields []schema.Field
	predicate  *scan.Predicate // nil if there is none

	filterErrorRows  int64
	firstFilterError string
}

// partRead specifies the rows to read from one part.
type partRead struct {
	part    *ledger.Part
	maxRows int64
	sampler *sampler // nil selects every row
}

func newSelection(ctx context.Context, snapshot *table.Snapshot, options *Options) (s *selection, err error) {
	if len(snapshot.Fields) == 0 {
		return nil, fmt.Errorf("%s has no columns yet, so there is nothing to export", snapshot.Store.Location())
	}
	s = &selection{options: options}
	if s.fields, err = scan.SelectFields(snapshot.Fields, options.Columns); err != nil {
		return nil, err
	}
	s.readFields = slices.Clone(s.fields)
	if options.Where != "" {
		if s.predicate, err = scan.NewPredicate(options.Where, snapshot.Fields); err != nil {
			return nil, config.Errorf("--where: %w", err)
		}
		for _, field := range s.predicate.Fields {
			if !slices.Contains(s.fields, field) {
				s.readFields = append(s.readFields, field)
			}
		}
	}
	s.scan, err = scan.Open(ctx, snapshot, options.SinceCommit)
	return s, err
}

func getDecoderCount() int { return min(runtime.GOMAXPROCS(0), maxDecoders) }

// readChunks passes the selected rows to consume, in table order.
func (s *selection) readChunks(ctx context.Context, consume func(*chunk) error) error {
	remaining := int64(unlimited)
	if s.options.Limit != nil {
		remaining = *s.options.Limit
	}
	reads, err := s.planReads(ctx, remaining)
	if err != nil {
		return err
	}
	err = runOrdered(ctx, getDecoderCount(), readAheadChunks, func(_ context.Context, start func(producer[*chunk]) error) error {
		for _, read := range reads {
			if err := start(func(ctx context.Context, send func(*chunk) error) error { return s.readPart(ctx, read, send) }); err != nil {
				return err
			}
		}
		return nil
	}, func(c *chunk) error {
		if beforeLimit, _ := slices.BinarySearch(c.filterErrorOffsets, int32(min(remaining, math.MaxInt32))); beforeLimit > 0 {
			s.recordFilterErrors(int64(beforeLimit), c.firstFilterError)
		}
		if int64(c.Rows) > remaining {
			c.Slice(&c.Batch, 0, int(remaining))
		}
		remaining -= int64(c.Rows)
		if err := consume(c); err != nil || remaining > 0 {
			return err
		}
		return errLimitReached
	})
	return ignoreLimitReached(err)
}

func ignoreLimitReached(err error) error {
	if errors.Is(err, errLimitReached) {
		return nil
	}
	return err
}

func (s *selection) recordFilterErrors(rows int64, message string) {
	s.filterErrorRows += rows
	s.firstFilterError = cmp.Or(s.firstFilterError, message)
}

func (s *selection) planReads(ctx context.Context, limit int64) (reads []partRead, err error) {
	if s.options.Sample != nil {
		return s.planSampleReads(ctx)
	}
	for _, part := range s.scan.Parts {
		if limit <= 0 {
			break
		}
		reads = append(reads, partRead{part: part, maxRows: limit})
		if s.predicate == nil {
			limit -= s.scan.CountRows(part)
		}
	}
	return reads, nil
}

// planSampleReads samples across the whole table, so that compaction does not change the
// sample. It omits parts that contain no sampled row.
func (s *selection) planSampleReads(ctx context.Context) (reads []partRead, err error) {
	counts, err := s.countMatchingRows(ctx)
	if err != nil {
		return nil, err
	}
	var total int64
	for _, count := range counts {
		total += count
	}
	tableSampler := newSampler(*s.options.Sample, total, s.options.Seed)
	for i, part := range s.scan.Parts {
		read := partRead{part: part, sampler: new(tableSampler)}
		tableSampler.advance(counts[i], func(int64) { read.maxRows++ })
		if read.maxRows > 0 {
			reads = append(reads, read)
		}
	}
	return reads, nil
}

// countMatchingRows returns, for each part, the number of rows that match the predicate.
func (s *selection) countMatchingRows(ctx context.Context) (counts []int64, err error) {
	type matchCounts struct {
		matchedRows, errorRows int64
		firstError             string
	}
	countPart := func(ctx context.Context, part *ledger.Part) (sum matchCounts, err error) {
		if s.predicate == nil {
			return matchCounts{matchedRows: s.scan.CountRows(part)}, nil
		}
		evaluator := &filterEvaluator{filter: s.predicate.NewEvaluator()}
		err = s.scan.ReadPart(ctx, part, s.predicate.Fields, func(rows *batch.Batch) error {
			evaluator.evaluate(rows)
			sum.matchedRows += int64(len(evaluator.matchedRows))
			sum.errorRows += int64(len(evaluator.errorOffsets))
			sum.firstError = cmp.Or(sum.firstError, evaluator.firstError)
			return nil
		})
		return sum, err
	}
	err = runOrdered(ctx, getDecoderCount(), 1, func(_ context.Context, start func(producer[matchCounts]) error) error {
		for _, part := range s.scan.Parts {
			err := start(func(ctx context.Context, send func(matchCounts) error) error {
				sum, err := countPart(ctx, part)
				return cmp.Or(err, send(sum))
			})
			if err != nil {
				return err
			}
		}
		return nil
	}, func(sum matchCounts) error {
		counts = append(counts, sum.matchedRows)
		s.recordFilterErrors(sum.errorRows, sum.firstError)
		return nil
	})
	return counts, err
}

// readPart sends the selected rows of one part.
func (s *selection) readPart(ctx context.Context, read partRead, send func(*chunk) error) error {
	var (
		evaluator     *filterEvaluator
		selectedRows  []int32
		selectedBatch batch.Batch
		current       = newChunk(s.fields)
	)
	if s.predicate != nil {
		evaluator = &filterEvaluator{filter: s.predicate.NewEvaluator()}
	}
	err := s.scan.ReadPart(ctx, read.part, s.readFields, func(rows *batch.Batch) error {
		if evaluator != nil {
			evaluator.evaluate(rows)
			if read.sampler == nil { // Otherwise countMatchingRows has recorded the filter errors.
				for _, offset := range evaluator.errorOffsets {
					current.filterErrorOffsets = append(current.filterErrorOffsets, int32(current.Rows)+offset)
				}
				current.firstFilterError = cmp.Or(current.firstFilterError, evaluator.firstError)
			}
		}
		switch {
		case read.sampler != nil && evaluator != nil:
			selectedRows = selectedRows[:0]
			read.sampler.advance(int64(len(evaluator.matchedRows)), func(index int64) { selectedRows = append(selectedRows, evaluator.matchedRows[index]) })
		case read.sampler != nil:
			selectedRows = selectedRows[:0]
			read.sampler.advance(int64(rows.Rows), func(index int64) { selectedRows = append(selectedRows, int32(index)) })
		case evaluator != nil:
			selectedRows = evaluator.matchedRows
		}
		if (read.sampler != nil || evaluator != nil) && len(selectedRows) < rows.Rows {
			selectedBatch.Take(rows, selectedRows)
			rows = &selectedBatch
		}
		current.appendRows(rows)
		read.maxRows -= int64(rows.Rows)
		if read.maxRows <= 0 {
			return errLimitReached
		}
		if !current.isFull() {
			return nil
		}
		complete := current
		current = newChunk(s.fields)
		return send(complete)
	})
	if err := ignoreLimitReached(err); err != nil {
		return err
	}
	return send(current)
}
