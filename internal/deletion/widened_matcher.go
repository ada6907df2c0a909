package deletion

import (
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform"
	"github.com/millrace-io/millrace/pkg/messages"
)

// widenedMatcher evaluates a filter on the rows that do not fit its types. The table may have
// widened since, so a corrected file can bring 2.5 to a filter n > 1 whose n was an int.
type widenedMatcher struct {
	// matchers must all match. The first tests the bounds in wider types. The second, if
	// there are keys, tests them in the types that their digests were computed from.
	matchers []*Matcher
	marks    []bool
}

// newWidenedMatcher is for a filter whose bounds reference boundFields. It returns nil if the
// wider types do not suit the filter, as when a default exceeds timestamp_ns.
func newWidenedMatcher(stored *messages.DeleteFilter, boundFields []schema.Field) *widenedMatcher {
	bounds := *stored
	bounds.Keys, bounds.Columns = nil, schema.FormatFields(boundFields)
	for i := range bounds.Columns {
		bounds.Columns[i].Type = widenTypeName(bounds.Columns[i].Type)
	}
	bounds.ColumnRules, bounds.TypeRules = widenRules(stored.ColumnRules), widenRules(stored.TypeRules)
	filters := []*messages.DeleteFilter{&bounds}
	if len(stored.Keys) > 0 {
		keys := *stored
		keys.Bounds = ""
		keys.Columns = slices.DeleteFunc(slices.Clone(stored.Columns), func(column messages.Column) bool { return !slices.Contains(stored.Keys, column.Name) })
		filters = append(filters, &keys)
	}
	w := &widenedMatcher{}
	for _, part := range filters {
		matcher, err := newExactMatcher(part)
		if err != nil {
			return nil
		}
		w.matchers = append(w.matchers, matcher)
	}
	return w
}

func widenRules(rules []messages.ColumnRule) []messages.ColumnRule {
	rules = slices.Clone(rules)
	for i := range rules {
		rules[i].Type = widenTypeName(rules[i].Type)
	}
	return rules
}

// widenTypeName keeps a duration's unit, because a filter may compare its count.
func widenTypeName(name string) string {
	narrow, err := schema.ParseType(name)
	if err != nil {
		return name // A rule need not have a type.
	}
	wider := narrow
	switch narrow.Kind {
	case schema.Int, schema.Float, schema.Decimal:
		wider = schema.Type{Kind: schema.Float}
	case schema.Date:
		wider = schema.Type{Kind: schema.Timestamp}
	case schema.Timestamp, schema.Time:
		wider.Unit = schema.Nanos
	case schema.Null:
		wider = schema.Type{Kind: schema.String}
	}
	return wider.String()
}

func (w *widenedMatcher) begin(file transform.File) {
	for _, matcher := range w.matchers {
		matcher.projector.Begin(file)
	}
}

// selectMatches returns those of candidates, which are indices of rows, that match.
func (w *widenedMatcher) selectMatches(rows *batch.Batch, candidates []int32) ([]int32, error) {
	candidates = slices.Compact(slices.Sorted(slices.Values(candidates)))
	w.marks = batch.Resize(w.marks, rows.Rows)
	for _, matcher := range w.matchers {
		clear(w.marks)
		if _, err := matcher.MarkMatches(rows, w.marks); err != nil {
			return nil, err
		}
		candidates = slices.DeleteFunc(candidates, func(row int32) bool { return !w.marks[row] })
	}
	return candidates, nil
}
