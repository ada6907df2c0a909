package commit

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/filename"
	"github.com/millrace-io/millrace/internal/policy"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/shell"
)

// columnSet is the table's columns, as the commit leaves them.
type columnSet struct {
	schema *schema.Schema
	// changed is true once schema is a copy of the table's.
	changed bool
	// unchanging is the last file that changed nothing, which saves work for files like it.
	unchanging *fileColumns
}

// fileColumns is how the columns of one file relate to the table's.
type fileColumns struct {
	*schema.Update
	schemas []fileSchema
	columns []schema.Column
	// targets are the file's columns with the types that the table will have.
	targets []schema.Field
	// isDisjoint is true if the table has none of the file's own columns.
	isDisjoint bool
}

// match compares the schemas of a file's ranges with the table's. Its errors are those of schema.Schema.PlanUpdate.
func (c *columnSet) match(schemas []fileSchema) (*fileColumns, error) {
	if last := c.unchanging; last != nil && slices.EqualFunc(schemas, last.schemas, fileSchema.isSame) {
		return last, nil
	}
	file, omitted, err := mergeSchemas(schemas)
	if err != nil {
		return nil, err
	}
	if file.Update, err = c.schema.PlanUpdate(file.columns, omitted, len(schemas) > 0 && !schemas[0].typed); err != nil {
		return nil, err
	}
	fields := c.schema.GetFieldsAfter(&schema.Update{Changed: file.Changed})
	for i, index := range file.Matches {
		if file.targets = append(file.targets, file.columns[i].Field); index >= 0 {
			file.targets[i] = fields[index]
		}
	}
	file.isDisjoint = len(schemas) > 0 && !slices.ContainsFunc(schemas, func(s fileSchema) bool {
		return slices.ContainsFunc(s.fields[:s.ownCount], func(field schema.Field) bool { return c.schema.Contains(field.Name) })
	})
	if file.IsEmpty() {
		c.unchanging = file
	}
	return file, nil
}

func mergeSchemas(schemas []fileSchema) (file *fileColumns, omitted []string, err error) {
	if len(schemas) == 1 {
		return &fileColumns{schemas: schemas, columns: schemas[0].listColumns()}, schemas[0].listOmitted(), nil
	}
	var merged schema.Schema
	for _, next := range schemas {
		update, err := merged.PlanUpdate(next.listColumns(), next.listOmitted(), false)
		if err != nil {
			return nil, nil, fmt.Errorf("%w: %s", errRangesDiffer, err.Error())
		}
		merged.Apply(update)
	}
	return &fileColumns{schemas: schemas, columns: merged.Columns()}, merged.Provenance().Omitted, nil
}

func (c *columnSet) apply(file *fileColumns) {
	if file.IsEmpty() && (c.schema.HasBaseline() || len(file.columns) == 0) {
		return
	}
	if !c.changed {
		c.schema, c.changed = schema.New(c.schema.Fields(), c.schema.Provenance()), true
	}
	for i := range file.Added {
		file.Added[i].Reserved = false
	}
	c.schema.Apply(file.Update)
	c.unchanging = nil
}

// isDefined reports whether a file has given the table columns.
func (b *Builder) isDefined() bool {
	return b.columns.schema.HasBaseline() || !b.options.Rebuild && b.options.Snapshot.State.Provenance == nil && len(b.Fields()) > 0
}

// ignoreNewColumns applies on_new_column: ignore to file, and returns the names that it leaves out.
func (b *Builder) ignoreNewColumns(file *fileColumns) (ignored []string) {
	accepted := b.options.AcceptedColumns
	if len(file.Added) == 0 || accepted == nil && len(b.Fields()) == 0 {
		return nil // The first file defines the table.
	}
	synthetic := file.schemas[0].fields[file.schemas[0].ownCount:]
	file.Added = slices.DeleteFunc(file.Added, func(column schema.Column) bool {
		if accepted != nil && (accepted.Contains(column.Name) || slices.Contains(synthetic, column.Field)) {
			return false
		}
		if ignored = append(ignored, column.Name); !b.columns.schema.Omits(column.ListSpellings()[0]) {
			file.Omitted = append(file.Omitted, column.ListSpellings()[0])
		}
		return true
	})
	return ignored
}

// checkNewColumns returns why the file must be held for its columns, or "".
func (b *Builder) checkNewColumns(in *policy.Input, decision policy.Decision, file *fileColumns, recordCount int64) string {
	isDefined, hasNew := b.isDefined(), len(file.Added)+len(file.Omitted) > 0
	resemblesTable := isDefined && !hasNew && !file.isDisjoint
	if len(file.columns) == 0 || resemblesTable && 2*len(file.columns) > len(b.Fields()) {
		return ""
	}
	command, onNewColumn := in.GetCommand(), b.options.Settings.OnNewColumn
	// A rebuild does not ask again about a file that the old table has accepted.
	accepted := command != nil && command.Named || b.options.Rebuild && in.Record.IsIngested()
	isStray := file.isDisjoint && isDefined || file.schemas[0].ownCount == 0 && recordCount > 0 && len(b.options.Settings.Content.Columns) > 0
	added, _ := schema.SplitColumns(file.Added)
	switch retry := formatAcceptingRetry(in, decision); {
	case !accepted && !in.Record.IsIngested() && filename.IsSidecar(in.Path, recordCount):
		return fmt.Sprintf("its name suggests a manifest or notes, and the table does not have its columns; %s; to add it as data: %s", formatExcludeAdvice(in.Path), retry)
	case isStray && (onNewColumn == config.Ignore || !accepted && len(b.options.Settings.Content.Columns) > 0):
		// Its column names may be a row of values, which must stay out of the ledger.
		return "it shares no column with the table, which ignores new columns; " + formatExcludeAdvice(in.Path) + "; if it has no header, use --no-header"
	case accepted || !isDefined:
	case isStray:
		return fmt.Sprintf("it shares no column with the table (it has %s); %s; if it has no header, use --no-header; to add it as it is: %s",
			formatNames(schema.ListNames(added)), formatExcludeAdvice(in.Path), retry)
	case onNewColumn == config.Hold && len(added) > 0:
		return fmt.Sprintf("it has new columns (%s); to add them: %s", formatNames(schema.ListNames(added)), retry)
	case onNewColumn == config.Hold && hasNew && b.columns.schema.HasBaseline():
		return fmt.Sprintf("it has new columns (%s); add them to columns or, to leave them out: %s", formatNames(file.Omitted), retry)
	}
	return ""
}

// formatAcceptingRetry keeps decision. Without --on-change, retry replaces the old rows of a rewritten file.
func formatAcceptingRetry(in *policy.Input, decision policy.Decision) string {
	switch decision.Action {
	case policy.Append:
		return in.FormatRetry("--on-change", config.Append)
	case policy.Extend:
		return in.FormatRetry("--on-change", config.Hold)
	}
	return in.FormatRetry()
}

func formatExcludeAdvice(location string) string {
	return "if it is not data, leave it out with " + shell.Command("--exclude", filename.EscapeGlob(path.Base(location)))
}

// describeColumns returns the notes about file, before it is applied.
func (b *Builder) describeColumns(file *fileColumns) (notes, newColumns []string) {
	notes = b.columns.schema.DescribeUpdate(file.Update)
	if !b.isDefined() {
		return notes, nil
	}
	if settings := b.options.Settings; len(file.Omitted) > 0 && settings.OnNewColumn != config.Ignore {
		notes = append(notes, "it has new columns, which the columns setting leaves out: "+formatNames(file.Omitted))
	}
	for _, column := range file.Added {
		if !b.options.Rebuild || !b.options.Snapshot.Schema.Contains(column.Name) {
			newColumns = append(newColumns, column.Name)
		}
	}
	return notes, newColumns
}

func formatNames(names []string) string {
	const maxNames = 20
	var quoted []string
	for _, name := range names[:min(len(names), maxNames)] {
		quoted = append(quoted, fmt.Sprintf("%.200q", name))
	}
	if len(names) > maxNames {
		quoted = append(quoted, fmt.Sprintf("and %d more", len(names)-maxNames))
	}
	return strings.Join(quoted, ", ")
}
