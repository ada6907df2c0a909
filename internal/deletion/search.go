package deletion

import (
	"context"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/scan"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/internal/transform/filter"
)

// maxPartReaders bounds the memory that decoding takes.
const maxPartReaders = 4

// searchParts returns table.Change.Deletions for the rows that match c and that are
// from fileIDs or, if that is nil, from any file. It adds their digests to c.
func searchParts(ctx context.Context, snapshot *table.Snapshot, c *condition, fileIDs map[int64]bool) (map[*ledger.Part]table.RowSet, error) {
	var mu sync.Mutex
	deletions := map[*ledger.Part]table.RowSet{}
	reader := &scan.Scan{Snapshot: snapshot} // scan.Open would open every part.
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), maxPartReaders))
	for _, part := range snapshot.State.Parts {
		candidates, count := selectCandidates(part, fileIDs)
		if count == 0 {
			continue
		}
		group.Go(func() error {
			search := &partSearch{reader: reader, condition: c, part: part, candidates: candidates, digester: c.newDigester()}
			rows, found, err := search.findRows(ctx)
			mu.Lock()
			defer mu.Unlock()
			if found {
				deletions[part] = rows
			}
			return err
		})
	}
	return deletions, group.Wait()
}

// selectCandidates returns the rows of part that are from fileIDs, which are nil if all are.
func selectCandidates(part *ledger.Part, fileIDs map[int64]bool) (rows table.RowSet, count int64) {
	for _, rowRange := range part.RowRanges {
		if fileIDs == nil || fileIDs[rowRange.FileID] {
			count += rowRange.Rows
		}
	}
	if count == 0 || count == part.RowCount() {
		return nil, count
	}
	rows = table.NewRowSet(part)
	var start int64
	for _, rowRange := range part.RowRanges {
		if fileIDs[rowRange.FileID] {
			for offset := range rowRange.Rows {
				rows.Add(start + offset)
			}
		}
		start += rowRange.Rows
	}
	return rows, count
}

// partSearch finds the matching rows of one part.
type partSearch struct {
	reader     *scan.Scan
	condition  *condition
	part       *ledger.Part
	candidates table.RowSet // nil for all rows
	digester   *digester
}

// findRows tries the cheapest evidence first. rows is nil if all of the part's rows match.
func (s *partSearch) findRows(ctx context.Context) (rows table.RowSet, found bool, err error) {
	c := s.condition
	statistics := make([]filter.Statistics, len(c.Fields))
	for _, addStatistics := range []func(context.Context, []filter.Statistics) error{s.addPartitionStatistics, s.addFooterStatistics} {
		if err := addStatistics(ctx, statistics); err != nil {
			return nil, false, err
		}
		results := c.Expression.PredictResults(c.Types, statistics)
		if !results.Contains(filter.True) && !results.Contains(filter.Invalid) {
			return nil, false, nil
		}
		if results.IsOnly(filter.True) && !slices.ContainsFunc(c.keyIndices, func(index int) bool { return !statistics[index].Constant }) {
			return s.candidates, true, s.addConstantDigest(statistics)
		}
	}
	return s.readRows(ctx)
}

func (s *partSearch) addConstantDigest(statistics []filter.Statistics) error {
	if len(s.condition.keyIndices) == 0 {
		return nil
	}
	constants := &batch.Batch{Fields: s.condition.Fields}
	for i := range statistics {
		constants.Columns = append(constants.Columns, statistics[i].Bounds)
	}
	digest, _ := s.digester.computeDigest(constants, 0)
	return s.condition.digests.add(digest)
}

func (s *partSearch) readRows(ctx context.Context) (matches table.RowSet, found bool, err error) {
	c := s.condition
	evaluator := c.NewEvaluator()
	matches = table.NewRowSet(s.part)
	var position, matchCount int64
	var digests []uint64
	err = s.reader.ReadPart(ctx, s.part, c.Fields, func(rows *batch.Batch) error {
		digests = digests[:0]
		for row, result := range evaluator.Evaluate(rows) {
			if result == filter.False || result == filter.Null || s.candidates != nil && !s.candidates.Contains(position+int64(row)) {
				continue
			}
			if result == filter.Invalid {
				return config.Errorf("--where cannot be evaluated for a row of %s, so nothing was deleted: %s; "+
					"exclude such rows with another condition, joined by and", s.part.Name, evaluator.Explain(row))
			}
			matches.Add(position + int64(row))
			matchCount++
			if len(c.keyIndices) == 0 {
				continue
			}
			if digest, repeated := s.digester.computeDigest(rows, row); !repeated {
				digests = append(digests, digest)
			}
		}
		position += int64(rows.Rows)
		return c.digests.add(digests...)
	})
	if matchCount == s.part.RowCount() {
		matches = nil
	}
	return matches, matchCount > 0, err
}
