package scan

import (
	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform/cast"
	"github.com/millrace-io/millrace/internal/transform/filter"
)

// Predicate is a filter expression that has been checked against the table's columns.
type Predicate struct {
	Expression *filter.Expression
	// Fields and Types have an element for each of Expression.Columns.
	Fields []schema.Field
	Types  []schema.Type
}

// NewPredicate parses text, and checks it against tableFields.
func NewPredicate(text string, tableFields []schema.Field) (p *Predicate, err error) {
	p = &Predicate{}
	if p.Expression, err = filter.Parse(text); err != nil {
		return nil, err
	}
	if p.Fields, err = SelectFields(tableFields, p.Expression.Columns); err != nil {
		return nil, err
	}
	for _, field := range p.Fields {
		p.Types = append(p.Types, field.Type)
	}
	_, err = p.Expression.Bind(p.Types, cast.Syntax{})
	return p, err
}

// Evaluator applies a Predicate to successive batches. It is not safe for concurrent
// use.
type Evaluator struct {
	*filter.Filter
	aligner *batch.Aligner
}

// NewEvaluator returns an Evaluator for p.
func (p *Predicate) NewEvaluator() *Evaluator {
	bound, _ := p.Expression.Bind(p.Types, cast.Syntax{}) // NewPredicate has checked that this succeeds.
	return &Evaluator{bound, batch.NewAligner(p.Fields)}
}

// Evaluate returns the result for each of rows. It is valid until the next call.
func (e *Evaluator) Evaluate(rows *batch.Batch) []filter.Result {
	return e.Run(e.aligner.Align(rows).Columns, rows.Rows)
}
