package table

import (
	"fmt"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format/csv"
	"github.com/millrace-io/millrace/internal/partition"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform/cast"
)

// InexactValueError reports a stored value that has no equal in a wider type.
type InexactValueError struct {
	Column   string
	From, To schema.Type
}

func (e *InexactValueError) Error() string {
	return fmt.Sprintf("column %q has a value of type %s that %s cannot hold exactly", e.Column, e.From, e.To)
}

// Projector converts the batches of Output.ReadPart to the requested fields, which may be wider.
type Projector struct {
	// Projection is the argument of ReadPart.
	Projection []bool

	inputAligner  *batch.Aligner
	columns       []projectedColumn // per field of typed
	typed         batch.Batch
	restorer      *partition.Restorer
	outputAligner *batch.Aligner
}

type projectedColumn struct {
	storedType schema.Type
	// parser is set if the format stores the type as text, and widener if the requested type is wider.
	parser, widener *cast.Caster
}

// NewProjector returns the Projector for a part with the fields stored. Unless partitionPath is
// empty, it restores the partition keys. A column whose type does not widen to the requested one
// is null: it is empty, or has values only in rows that are not committed.
func (f *Format) NewProjector(partitionPath string, stored, fields []schema.Field) (p *Projector, err error) {
	p = &Projector{Projection: make([]bool, len(stored)), outputAligner: batch.NewAligner(fields)}
	indexByKey := schema.IndexByKey(fields)
	var inputFields []schema.Field
	for i, field := range stored {
		index, requested := indexByKey[schema.NormalizeName(field.Name)]
		if p.Projection[i] = requested && field.Type.WidensTo(fields[index].Type); !p.Projection[i] {
			continue
		}
		column := projectedColumn{storedType: field.Type}
		if to := fields[index].Type; to != field.Type {
			column.widener = cast.New(field.Type, to, cast.Syntax{Widening: true})
		}
		if f.Output.Untyped && field.Type.Kind != schema.String {
			column.parser = cast.New(schema.Type{}, field.Type, cast.Syntax{FromJSON: f.Output.Name != csv.Output.Name, IsOwnText: true})
			field.Type = schema.Type{}
		}
		inputFields, p.typed.Fields, p.columns = append(inputFields, field), append(p.typed.Fields, fields[index]), append(p.columns, column)
	}
	p.inputAligner = batch.NewAligner(inputFields)
	p.typed.Columns = make([]batch.Column, len(inputFields))
	if partitionPath != "" {
		p.restorer, err = f.Partitions.NewRestorer(fields, partitionPath)
	}
	return p, err
}

// Project returns a batch that is valid as long as rows is, and until the next call.
func (p *Projector) Project(rows *batch.Batch) (*batch.Batch, error) {
	rows = p.inputAligner.Align(rows)
	p.typed.Rows = rows.Rows
	for i, column := range p.columns {
		values, field := rows.Columns[i], p.typed.Fields[i]
		var invalidRows []int32
		if column.parser != nil {
			if values, invalidRows = column.parser.Convert(&rows.Columns[i]); len(invalidRows) > 0 {
				return nil, fmt.Errorf("column %q: %s is not of type %s", field.Name, cast.Quote(column.parser.Text(int(invalidRows[0]))), column.storedType)
			}
		}
		if column.widener != nil {
			if values, invalidRows = column.widener.Convert(new(values)); len(invalidRows) > 0 {
				return nil, &InexactValueError{field.Name, column.storedType, field.Type}
			}
		}
		p.typed.Columns[i] = values
	}
	if p.restorer != nil {
		return p.outputAligner.Align(p.restorer.Restore(&p.typed)), nil
	}
	return p.outputAligner.Align(&p.typed), nil
}
