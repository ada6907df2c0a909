package pipeline

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/parser"
	"github.com/millrace-io/millrace/internal/schema"
)

// Transform is your own logic. It runs in the parsers, after the Config's
// columns, types and filter, and sees only the rows that are being added. Every
// role of the pipeline must be given the same one.
type Transform struct {
	// Version must change whenever Apply's results do. The table then refuses the
	// transform as it would a changed filter: see Options.Rebuild and FromNow.
	Version string
	// Columns are the table's columns; a Type left empty is "string". An input
	// column of the same name comes converted to that type, unless the Config
	// gives it another. Without Columns, the table has the input's.
	Columns []Column
	// Apply adds the rows for one batch, all of one file, to out. It is called
	// on several goroutines at once, and may see a row again after a failure. An
	// error or a panic fails the file.
	Apply func(in *Batch, out *Builder) error
}

// parseFields validates the transform, and returns its declared columns.
func (t *Transform) parseFields() ([]schema.Field, error) {
	if t.Version == "" || t.Apply == nil {
		return nil, config.Errorf("a Transform needs a Version and an Apply function")
	}
	var fields []schema.Field
	for _, column := range t.Columns {
		parsed, err := schema.ParseType(cmp.Or(column.Type, "string"))
		if err != nil {
			return nil, config.Errorf("the transform's column %q: %w", column.Name, err)
		}
		fields = append(fields, schema.Field{Name: column.Name, Type: parsed})
		if strings.TrimSpace(column.Name) == "" || len(schema.IndexByKey(fields)) < len(fields) {
			return nil, config.Errorf("the transform's column %q has an empty or duplicate name", column.Name)
		}
	}
	return fields, nil
}

// newStepFactory gives each worker its own Batch and Builder.
func (t *Transform) newStepFactory(declared []schema.Field) func() parser.Step {
	return func() parser.Step {
		in, out := &Batch{}, &Builder{}
		return func(rows *batch.Batch) (*batch.Batch, error) {
			fields := declared
			if fields == nil {
				fields = rows.Fields
			}
			in.setRows(rows)
			out.begin(in, fields)
			var err error
			if rows.Rows > 0 {
				err = t.Apply(in, out)
			}
			if err = cmp.Or(in.err, err); err == nil {
				rows, err = out.finish()
			}
			if err != nil {
				return nil, fmt.Errorf("the transform: %w", err)
			}
			return rows, nil
		}
	}
}
