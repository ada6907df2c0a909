package transform

import (
	"fmt"
	"slices"

	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform/cast"
	"github.com/millrace-io/millrace/internal/transform/filter"
)

// binding is a plan applied to one list of fields.
type binding struct {
	*columnMapping
	inputFields     []schema.Field
	batchKind       formatKind
	outputFields    []schema.Field
	filter          *filter.Filter
	passThrough     bool // batches need no change
	keepsAllColumns bool // every column of the file is an output
	// isFileSpecific is true if it depends on the values of its file, and so cannot serve the next.
	isFileSpecific bool
}

// bind applies the plan to the source fields. The first batch with these fields must be
// loaded, because types are inferred from it.
func (s *Transformer) bind(source []schema.Field) (*binding, error) {
	m, err := s.mapColumns(source)
	if err != nil {
		return nil, err
	}
	s.loadNestedFields(m)
	b := &binding{columnMapping: m, inputFields: source, batchKind: s.batchKind, isFileSpecific: m.hasSimilarKeys || s.known != s.file.Known}
	b.passThrough = s.plan.where == nil && len(s.file.ReadOptions.NullValues) == 0
	for _, column := range slices.Concat(m.outputs, m.filterColumns) {
		if err := s.prepareColumn(b, column); err != nil {
			return nil, err
		}
	}
	for i, column := range m.outputs {
		b.outputFields = append(b.outputFields, column.field)
		b.passThrough = b.passThrough && i < m.fileColumnCount && slices.Equal(column.sources, []int{i}) &&
			column.defaultValue == nil && column.caster == nil && !column.dropLiterals
	}
	b.passThrough = b.passThrough && schema.EqualFields(b.outputFields, source)
	b.keepsAllColumns = m.outputsEveryFileColumn()
	if s.plan.where != nil {
		var types []schema.Type
		for _, column := range m.filterColumns {
			types = append(types, column.field.Type)
		}
		if b.filter, err = s.plan.where.Bind(types, s.syntax); err != nil {
			return nil, fmt.Errorf("where: %w", err)
		}
	}
	return b, nil
}

func (s *Transformer) prepareColumn(b *binding, column *outputColumn) (err error) {
	b.resolveSourceType(column)
	column.isText = s.isText(b.columnMapping, column)
	if column.hasDeclaredType() {
		column.dropLiterals = column.field.Type.Kind == schema.String
	} else if err := s.chooseType(b, column); err != nil {
		return err
	}
	syntax := s.getSyntax(b.columnMapping, column)
	from, to := column.sourceType, column.field.Type
	isPinned := column.known != nil && column.known.Pinned
	// A pinned table has each 32-bit float as the 64-bit one with the same digits.
	syntax.Widening = !column.hasDeclaredType() && from != to && from.WidensTo(to) && (!isPinned || from.Kind != schema.Float)
	column.mustFit = !column.hasDeclaredType() && !s.file.FixedTypes && (column.isText || syntax.Widening && schema.MayBeInexact(from, to))
	// Later values follow the rules of the sample, so that the type does not depend on their order.
	syntax.Inferring = s.plan.inferTypes && column.mustFit && column.isText && !isPinned && !to.IsNested()
	if !column.awaitsValues && (from != to || cast.NeedsValidation(to)) {
		column.caster = cast.New(from, to, syntax)
	}
	if column.rule != nil && column.rule.Default != nil {
		if column.defaultValue, err = parseDefault(*column.rule.Default, to, syntax); err != nil {
			return fmt.Errorf("column %q: %w", column.field.Name, err)
		}
	}
	return nil
}

// chooseType sets the type of a column that has no declared one.
func (s *Transformer) chooseType(b *binding, column *outputColumn) error {
	known := column.known
	if known != nil && (s.file.FixedTypes || len(column.sources) == 0 || column.isText && !known.Empty) {
		column.field.Type = known.Type
		return nil
	}
	file := schema.Column{Field: schema.Field{Type: column.sourceType}}
	file.Empty = !s.hasValues(b.columnMapping, column)
	infers := s.plan.inferTypes && column.isText && slices.Contains(b.outputs, column)
	if infers && !file.Empty {
		var inferred cast.InferredType
		s.addToInference(&inferred, b.columnMapping, column)
		file.Type, b.isFileSpecific = inferred.Type(), true
	}
	if s.file.Masked && file.Type.Kind == schema.Null {
		file.Type = schema.Type{} // The transform may set a value.
	}
	column.field.Type = file.Type
	if known != nil {
		var ok bool
		if column.field.Type, ok = known.MergeType(&file, false); !ok {
			return schema.NewTypeConflict(column.getSourceName(), known.Type, file.Type, file.Type.String())
		}
	}
	column.awaitsValues = file.Empty && len(column.sources) > 0 && (infers || column.field.Type != column.sourceType)
	return nil
}

// isBindingCurrent reports whether the binding can transform the loaded batch, which has fields.
func (s *Transformer) isBindingCurrent(fields []schema.Field) bool {
	b := s.binding
	if b == nil || b.batchKind != s.batchKind || !schema.EqualFields(b.inputFields, fields) || b.hasOverlappingKeys(s.columns) {
		return false
	}
	b.inputFields = fields // EqualFields is fast for an identical slice.
	s.loadNestedFields(b.columnMapping)
	isOutdated := func(column *outputColumn) bool { return column.awaitsValues && s.hasValues(b.columnMapping, column) }
	return !slices.ContainsFunc(b.outputs, isOutdated) && !slices.ContainsFunc(b.filterColumns, isOutdated)
}

// rebind replaces the binding. The names and types that earlier batches of the file got stay valid.
func (s *Transformer) rebind(fields []schema.Field) (err error) {
	if s.bindingUsed {
		columns, omitted := s.binding.listColumns()
		s.seen.add(columns, omitted)
		s.known = s.known.Overlay(columns, omitted, true)
	}
	s.columns = s.columns[:len(fields)+len(s.synthetic)]
	s.binding, err = s.bind(fields)
	s.bindingUsed = false
	return err
}

// listColumns returns the outputs as the current file has had them so far, and the omitted names.
func (b *binding) listColumns() (columns []schema.Column, omitted []string) {
	columns = make([]schema.Column, len(b.outputs))
	for i, s := range b.outputs {
		if columns[i].Field, columns[i].Empty = s.field, !s.hadValues; s.known != nil {
			columns[i].Pinned, columns[i].Reserved = s.known.Pinned, s.known.Reserved
		}
		if len(s.spellings) > 1 || s.spellings[0] != s.field.Name {
			columns[i].Spellings = s.spellings
		}
	}
	for _, group := range b.omitted {
		if !b.namesMayBeValues {
			omitted = append(omitted, group.spellings[0])
		}
	}
	return columns, omitted
}

// widenToFit widens the type of s.mismatch's column, or returns the conflict.
func (s *Transformer) widenToFit() error {
	column := s.mismatch.column
	if column.isText && !column.filterOnly {
		if wider, ok := column.caster.FindWiderType(&column.castInput); ok && wider != column.field.Type {
			column.field.Type, column.hadValues = wider, true
			return nil
		}
	}
	name, columnType := column.getSourceName(), column.field.Type
	conflict := schema.NewTypeConflict(name, columnType, column.sourceType, "a value that does not fit ("+s.mismatch.reason+")")
	conflict.Reason += "; to reject such rows, add " + schema.FormatTypesFlag(name, columnType)
	if origin := s.input.Origin; origin != nil {
		if conflict.Line = origin.Line(int(s.mismatch.row)); GetMember(origin) != "" {
			conflict.Reason = GetMember(origin) + ": " + conflict.Reason
		}
	}
	return conflict
}
