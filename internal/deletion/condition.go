package deletion

import (
	"crypto/rand"
	"encoding/json"
	mathrand "math/rand/v2"
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/policy"
	"github.com/millrace-io/millrace/internal/scan"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/internal/transform"
	"github.com/millrace-io/millrace/internal/transform/cast"
	"github.com/millrace-io/millrace/internal/transform/filter"
	"github.com/millrace-io/millrace/pkg/messages"
)

// condition is the filter of a delete command, and the DeleteFilter that is being built from it.
type condition struct {
	*scan.Predicate
	stored messages.DeleteFilter
	// keyIndices locate stored.Keys in Fields.
	keyIndices []int
	digests    digestSet
}

func newCondition(where string, snapshot *table.Snapshot) (*condition, error) {
	predicate, err := scan.NewPredicate(where, snapshot.Fields)
	if err != nil {
		return nil, err
	}
	c := &condition{Predicate: predicate, digests: digestSet{limit: maxDigests}}
	stored := &c.stored
	stored.ID = 1 + mathrand.Int64N(1<<53-1) // Every JSON reader keeps 53 bits.
	stored.Columns = schema.FormatFields(predicate.Fields)
	_, stored.Traits = schema.SplitColumns(schema.ListColumns(predicate.Fields, snapshot.Schema.Provenance()))
	stored.Bounds, c.keyIndices = predicate.Expression.SplitBounds()
	for _, index := range c.keyIndices {
		stored.Keys = append(stored.Keys, predicate.Fields[index].Name)
	}
	if len(stored.Keys) > 0 {
		stored.Salt = []byte(rand.Text())
	}
	settings := &snapshot.State.Settings.Content
	if stored.AfterTransform = settings.Transform != ""; !stored.AfterTransform {
		stored.ColumnRules, stored.TypeRules, stored.Lineage = settings.Columns, settings.Types, settings.Lineage
		for _, source := range snapshot.State.Sources {
			options, err := json.Marshal(source.ToConfig().ReadOptions)
			if err != nil {
				return nil, err
			}
			stored.ReadOptions = append(stored.ReadOptions, options)
		}
	}
	return c, nil
}

// addLiteralDigests covers the values that a filter on one column names, although no row of the table has them.
func (c *condition) addLiteralDigests() error {
	if len(c.Fields) != 1 || len(c.keyIndices) != 1 {
		return nil
	}
	caster, evaluator, digester := cast.New(schema.Type{}, c.Fields[0].Type, cast.Syntax{}), c.NewEvaluator(), c.newDigester()
	var digests []uint64
	for _, literal := range c.Expression.ListLiterals() {
		value, _ := caster.Convert(cast.NewTextColumn(literal))
		if row := (&batch.Batch{Rows: 1, Fields: c.Fields, Columns: []batch.Column{value}}); !value.IsNull(0) && evaluator.Evaluate(row)[0] == filter.True {
			digest, _ := digester.computeDigest(row, 0)
			digests = append(digests, digest)
		}
	}
	return c.digests.add(digests...)
}

// findSource returns the index of the first source that has location, or -1.
func findSource(sources []ledger.Source, location string) int {
	return slices.IndexFunc(sources, func(source ledger.Source) bool {
		_, isBelow := ledger.RelativePath(source.Root, location)
		return isBelow || policy.IsBelowAny(source.Archives, location)
	})
}

func (c *condition) newDigester() *digester { return newDigester(c.stored.Salt, c.keyIndices) }

// compileRules returns the plan that computed the columns of stored.
func compileRules(stored *messages.DeleteFilter) (*transform.Plan, error) {
	settings := ledger.ContentSettings{Columns: stored.ColumnRules, Types: stored.TypeRules, Lineage: stored.Lineage}
	return transform.Compile(settings.GetTransformConfig())
}
