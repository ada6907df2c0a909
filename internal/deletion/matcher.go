package deletion

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/scan"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform"
	"github.com/millrace-io/millrace/internal/transform/cast"
	"github.com/millrace-io/millrace/internal/transform/filter"
	"github.com/millrace-io/millrace/pkg/messages"
)

// Matcher applies a DeleteFilter to one file after another. It is not safe for concurrent use.
type Matcher struct {
	Filter *messages.DeleteFilter

	projector *transform.Projector
	// bounds and evaluator are nil if Filter has no Bounds.
	bounds    *scan.Predicate
	evaluator *scan.Evaluator
	digester  *digester
	results   []filter.Result
	widened   *widenedMatcher // may be nil
}

// NewMatcher compiles stored. Call Begin before MarkMatches.
func NewMatcher(stored *messages.DeleteFilter) (*Matcher, error) {
	m, err := newExactMatcher(stored)
	if err == nil && m.bounds != nil {
		m.widened = newWidenedMatcher(stored, m.bounds.Fields)
	}
	return m, err
}

// newExactMatcher returns a Matcher for the rows that fit the types of stored.
func newExactMatcher(stored *messages.DeleteFilter) (*Matcher, error) {
	fields, err := schema.ParseFields(stored.Columns)
	if err != nil {
		return nil, err
	}
	plan, err := compileRules(stored)
	if err != nil {
		return nil, err
	}
	m := &Matcher{Filter: stored, projector: plan.NewProjector(fields, stored.Traits)}
	if stored.Bounds != "" {
		if m.bounds, err = scan.NewPredicate(stored.Bounds, fields); err != nil {
			return nil, err
		}
		m.evaluator = m.bounds.NewEvaluator()
	}
	var keyIndices []int
	indexByKey := schema.IndexByKey(fields)
	for _, name := range stored.Keys {
		index, found := indexByKey[schema.NormalizeName(name)]
		if !found {
			return nil, fmt.Errorf("key %q is not among its columns", name)
		}
		keyIndices = append(keyIndices, index)
	}
	m.digester = newDigester(stored.Salt, keyIndices)
	return m, nil
}

// Begin starts a file.
func (m *Matcher) Begin(file transform.File, scope messages.FilterScope) error {
	if m.Filter.AfterTransform {
		file = transform.File{} // Read options and path columns do not apply to a transform's output.
	} else if scope.ReadOptions > 0 && scope.ReadOptions <= int64(len(m.Filter.ReadOptions)) {
		// Another date order or time zone would make the filter match other rows.
		current := cmp.Or(file.ReadOptions, &config.ReadOptions{})
		file.ReadOptions = &config.ReadOptions{}
		if err := json.Unmarshal(m.Filter.ReadOptions[scope.ReadOptions-1], file.ReadOptions); err != nil {
			return err
		}
		file.ReadOptions.InputFormat, file.ReadOptions.NoHeader = current.InputFormat, current.NoHeader
	}
	m.projector.Begin(file)
	if m.widened != nil {
		m.widened.begin(file)
	}
	return nil
}

// MarkMatches sets the element of marks for each row that matches, and returns their number.
// rows come from a decoder or, if Filter.AfterTransform is true, from the transform.
func (m *Matcher) MarkMatches(rows *batch.Batch, marks []bool) (count int, err error) {
	columns, invalidRows, err := m.projector.Project(rows)
	if err != nil {
		return 0, err
	}
	if m.bounds != nil {
		m.results = m.evaluator.Evaluate(columns)
	} else {
		m.results = batch.Resize(m.results, rows.Rows)
		for row := range m.results {
			m.results[row] = filter.True
		}
	}
	for _, row := range invalidRows {
		m.results[row] = filter.False
	}
	for row, result := range m.results {
		if result != filter.True && (result != filter.Invalid || !m.matchesAsTimestamps(columns, row)) {
			continue
		}
		if len(m.Filter.Keys) > 0 {
			if digest, _ := m.digester.computeDigest(columns, row); !containsDigest(m.Filter.Digests, digest) {
				continue
			}
		}
		marks[row] = true
		count++
	}
	if m.widened == nil || len(invalidRows) == 0 {
		return count, nil
	}
	matches, err := m.widened.selectMatches(rows, invalidRows)
	for _, row := range matches {
		marks[row] = true
	}
	return count + len(matches), err
}

// matchesAsTimestamps evaluates the bounds on a row whose text has nanoseconds. A filter
// cannot compare such text with a date, but a delete has selected it by its partition.
func (m *Matcher) matchesAsTimestamps(columns *batch.Batch, row int) bool {
	statistics := make([]filter.Statistics, len(m.bounds.Fields))
	for i, field := range m.bounds.Fields {
		var value batch.Column
		value.Take(&columns.Columns[slices.Index(columns.Fields, field)], []int32{int32(row)})
		if statistics[i] = newConstantStatistics(&value, field.Type); field.Type.Kind != schema.String {
			continue
		}
		nanosType := schema.Type{Kind: schema.Timestamp, Unit: schema.Nanos}
		if nanos, _ := cast.New(field.Type, nanosType, cast.Syntax{}).Convert(&value); !nanos.IsNull(0) {
			start := nanosType.Time(nanos.Ints[0]).Truncate(time.Microsecond)
			statistics[i] = newPeriodStatistics(field.Type, start, start.Add(time.Microsecond))
		}
	}
	return m.bounds.Expression.PredictResults(m.bounds.Types, statistics).IsOnly(filter.True)
}

// FindAbsentColumn returns a column of the filter that the last batch lacked, or "".
func (m *Matcher) FindAbsentColumn() string { return m.projector.FindAbsentColumn() }
