package deletion

import (
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/format/registry"
	"github.com/millrace-io/millrace/internal/scan"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/internal/transform"
	"github.com/millrace-io/millrace/internal/transform/cast"
	"github.com/millrace-io/millrace/internal/transform/filter"
	"github.com/millrace-io/millrace/pkg/messages"
)

// classification is whether a stored reject matches a condition.
type classification int

const (
	undecided classification = iota
	matching
	notMatching
)

// rejectClassifier evaluates a condition on stored rejects, without their source files.
type rejectClassifier struct {
	condition *condition
	sources   []ledger.Source
	plan      *transform.Plan
	projector *transform.Projector
	evaluator *scan.Evaluator
	digester  *digester
	reader    *format.Reader
	// requiredTexts, unless nil, has a substring of the raw text or the location of each matching reject.
	requiredTexts []string
}

func newRejectClassifier(c *condition, sources []ledger.Source) (*rejectClassifier, error) {
	plan, err := compileRules(&c.stored)
	if err != nil {
		return nil, err
	}
	texts := c.Expression.ListRequiredTexts(c.Types)
	// A file may escape a quote, and lacks a default.
	mayBeAbsent := func(text string) bool {
		isDefault := func(rule messages.ColumnRule) bool { return rule.Default != nil && *rule.Default == text }
		return strings.ContainsAny(text, "\"'\\\r\n") || slices.ContainsFunc(slices.Concat(c.stored.ColumnRules, c.stored.TypeRules), isDefault)
	}
	if slices.ContainsFunc(texts, mayBeAbsent) {
		texts = nil
	}
	return &rejectClassifier{
		condition: c, sources: sources, plan: plan, projector: plan.NewProjector(c.Fields, c.stored.Traits), evaluator: c.NewEvaluator(),
		digester: c.newDigester(), reader: registry.Inputs().NewReader(), requiredTexts: texts,
	}, nil
}

// classify adds the digest of a matching reject to the condition.
func (r *rejectClassifier) classify(reject *batch.Reject, location string) (outcome classification, err error) {
	index := findSource(r.sources, location)
	if r.condition.stored.AfterTransform || index < 0 {
		return undecided, nil
	}
	options := new(r.sources[index].ToConfig().ReadOptions)
	switch {
	case len(reject.Values) > 0:
		return r.classifyRow(r.newValuesRow(reject.Values), transform.File{ReadOptions: options, Format: "csv"})
	case strings.HasPrefix(reject.Raw, "{") && json.Valid([]byte(reject.Raw)):
		// A record that cannot be decoded stays undecided.
		_, _ = r.reader.Read("reject.jsonl", strings.NewReader(reject.Raw), int64(len(reject.Raw)), &config.ReadOptions{}, format.Range{}, func(row *batch.Batch) error {
			if row.Rows == 1 {
				outcome, err = r.classifyRow(row, transform.File{ReadOptions: options, Format: "jsonl"})
			}
			return nil
		})
	}
	// Delimited text has no header to match columns by, and JSON may lack a column.
	if outcome == undecided && r.lacksRequiredTexts(reject.Raw, location, options) {
		return notMatching, nil
	}
	return outcome, err
}

func (r *rejectClassifier) newValuesRow(values map[string]string) *batch.Batch {
	row := &batch.Batch{Rows: 1}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		row.Fields = append(row.Fields, schema.Field{Name: r.plan.GetSourceName(name)})
		row.Columns = append(row.Columns, *cast.NewTextColumn(values[name]))
	}
	return row
}

func (r *rejectClassifier) classifyRow(row *batch.Batch, file transform.File) (classification, error) {
	r.projector.Begin(file)
	columns, invalidRows, err := r.projector.Project(row)
	if err != nil || len(invalidRows) > 0 || !r.projector.UsesOnlyFileColumns() {
		return undecided, nil
	}
	switch r.evaluator.Evaluate(columns)[0] {
	case filter.Invalid:
		return undecided, nil
	case filter.True:
		if len(r.condition.keyIndices) == 0 {
			return matching, nil
		}
		digest, _ := r.digester.computeDigest(columns, 0)
		return matching, r.condition.digests.add(digest)
	}
	return notMatching, nil
}

func (r *rejectClassifier) lacksRequiredTexts(raw, location string, options *config.ReadOptions) bool {
	if r.requiredTexts == nil || raw == "" || strings.Contains(raw, `\`) || options.Quote != 0 || options.Escape != 0 {
		return false
	}
	unescaped, _ := url.PathUnescape(location)
	return !slices.ContainsFunc(r.requiredTexts, func(text string) bool {
		return strings.Contains(raw, text) || strings.Contains(location, text) || strings.Contains(unescaped, text)
	})
}
