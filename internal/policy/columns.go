package policy

import (
	"cmp"
	"slices"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
)

// The first file that commits names a new table's columns. A rebuild, or
// a replay into another table, reads the files in another order than the original
// did, so these functions carry the original's result over. original may be nil.

// GetAcceptedColumns returns the columns that on_new_column: ignore lets the new
// table have, or nil if that setting does not apply.
func (d *DesiredSettings) GetAcceptedColumns(original *ledger.TableMetadata) *schema.Schema {
	if d.Settings.OnNewColumn != config.Ignore || original == nil || len(original.Columns) == 0 {
		return nil
	}
	var fields []schema.Field
	for _, column := range slices.Concat(original.Columns, d.TransformColumns) {
		fields = append(fields, schema.Field{Name: column.Name})
	}
	for _, rule := range slices.Concat(d.Settings.Content.Columns, d.Settings.Content.Types) {
		if rule.Rename != "" || len(d.Settings.Content.Columns) > 0 {
			fields = append(fields, schema.Field{Name: cmp.Or(rule.Rename, rule.Name)})
		}
	}
	return schema.New(fields, nil)
}

// GetRetainedColumns returns the columns of original, which keep their names. Those that a
// setting declares, renames or infers are Empty, and the others keep their types too. Under on_change:
// rebuild a rewritten file may bring a new type, so only text types are kept, which hold any value.
func (d *DesiredSettings) GetRetainedColumns(original *ledger.TableMetadata) []schema.Column {
	if original == nil || d.Force {
		return nil
	}
	stored, desired := &original.Settings.Content, &d.Settings.Content
	old, err := original.ParseSchema()
	if err != nil || stored.Transform != "" || desired.Transform != "" {
		return nil
	}
	configured := map[int]bool{}
	for _, rule := range slices.Concat(stored.Columns, stored.Types, desired.Columns, desired.Types) {
		index := old.Names().Find(getTableName(&rule))
		configured[index] = configured[index] || rule.Type != "" || rule.Rename != ""
	}
	var columns []schema.Column
	for i, column := range old.Columns() {
		isText := column.Type.Kind == schema.String || column.Pinned && column.Type.Kind == schema.JSON
		if configured[i] || stored.InferTypes || desired.InferTypes || d.Settings.OnChange == config.Rebuild && !isText {
			column.Type, column.Empty, column.Pinned = schema.Type{}, true, false
		}
		// A setting that lists a name replaces the stored one.
		if !slices.ContainsFunc(slices.Concat(desired.Columns, desired.Types), func(rule messages.ColumnRule) bool {
			return (rule.Rename != "" || len(desired.Columns) > 0) && getTableName(&rule) != column.Name && containsSimilar(append([]string{column.Name}, column.Spellings...), getTableName(&rule))
		}) {
			columns = append(columns, column)
		}
	}
	return columns
}
