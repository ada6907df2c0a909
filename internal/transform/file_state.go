package transform

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform/cast"
)

// fileState is the state that Transformer and Sampler both need: the current file and
// the input columns of the current batch.
type fileState struct {
	plan       *Plan
	file       File
	formatKind formatKind
	batchKind  formatKind // differs from formatKind for an archive's member
	// known is file.Known and what earlier batches of the file have added.
	known *schema.Schema
	// foundFields has, for each nested field whose parent had a value in the file, whether a record had the field.
	foundFields map[string]bool
	syntax      cast.Syntax
	err         error // set if the file's ReadOptions are invalid
	inferrer    cast.TypeInferrer

	columns   []batch.Column
	synthetic []batch.Column // constants and lineage
}

var (
	defaultReadOptions = &config.ReadOptions{}
	emptySchema        = &schema.Schema{}
)

// begin makes file the current file, and reports whether its settings equal those of the
// previous file, so that the column mapping can be reused.
func (r *fileState) begin(file *File) (unchanged bool) {
	before := r.file
	previousKind := r.formatKind
	if r.file = *file; file.ReadOptions == nil {
		r.file.ReadOptions = defaultReadOptions
	}
	r.file.Known = cmp.Or(file.Known, emptySchema)
	r.formatKind, r.known = r.file.detectFormatKind(file.Path), r.file.Known
	clear(r.foundFields)
	if before.ReadOptions != r.file.ReadOptions && !reflect.DeepEqual(before.ReadOptions, r.file.ReadOptions) {
		r.syntax, r.err = newSyntax(r.file.ReadOptions)
		return false
	}
	return r.formatKind == previousKind && before.Known == r.known &&
		slices.EqualFunc(before.Constants, file.Constants, func(a, b Constant) bool { return a.Name == b.Name && a.IsHive == b.IsHive })
}

// load sets r.columns to the columns of in and the synthetic columns, in the order of
// inputSchema.
func (r *fileState) load(in *batch.Batch) {
	if r.batchKind = r.formatKind; r.formatKind == archiveFormat {
		r.batchKind = r.file.detectFormatKind(GetMember(in.Origin))
	}
	count := len(r.file.Constants)
	if r.plan.lineage {
		count += len(lineageFields)
	}
	r.synthetic = batch.Resize(r.synthetic, count)
	for i, constant := range r.file.Constants {
		if constant.IsNull {
			r.synthetic[i].FillNulls(schema.Type{}, in.Rows)
		} else {
			repeatText(&r.synthetic[i], constant.Value, in.Rows)
		}
	}
	if r.plan.lineage {
		r.loadLineage(r.synthetic[len(r.file.Constants):], in)
	}
	r.columns = append(append(r.columns[:0], in.Columns...), r.synthetic...)
}

// loadNestedFields completes r.columns for m.
func (r *fileState) loadNestedFields(m *columnMapping) {
	for _, field := range m.nestedFields {
		column, found := field.Extract(&r.columns[field.parent])
		if r.columns = append(r.columns, column); found || r.columns[field.parent].HasValues() {
			if r.foundFields == nil {
				r.foundFields = map[string]bool{}
			}
			r.foundFields[field.name] = r.foundFields[field.name] || found
		}
	}
}

func (r *fileState) loadLineage(columns []batch.Column, in *batch.Batch) {
	repeatText(&columns[0], r.file.Path, in.Rows)
	modified, line := &columns[1], &columns[2]
	modified.Reset()
	line.Reset()
	if r.file.Modified.IsZero() {
		modified.FillNulls(lineageFields[1].Type, in.Rows)
	} else {
		modified.Ints = repeat(modified.Ints, r.file.Modified.UnixMicro(), in.Rows)
	}
	if in.Origin == nil {
		line.FillNulls(lineageFields[2].Type, in.Rows)
		return
	}
	for row := range in.Rows {
		line.Ints = append(line.Ints, r.file.LineBase+in.Origin.Line(row))
	}
}

func repeatText(column *batch.Column, text string, rows int) {
	column.Reset()
	column.AppendBytes([]byte(text))
	column.Spans = repeat(column.Spans, column.Spans[0], rows)
}

func repeat[T any](dst []T, value T, count int) []T {
	dst = batch.Resize(dst, count)
	for i := range dst {
		dst[i] = value
	}
	return dst
}

// resolveSourceType sets s.sourceType. Sources of different types are merged in one that
// holds all their values, which may be text.
func (m *columnMapping) resolveSourceType(s *outputColumn) {
	if len(s.sources) == 0 {
		return
	}
	s.sourceType, s.formatters = m.fields[s.sources[0]].Type, nil
	hasOtherType := func(index int) bool { return m.fields[index].Type != s.sourceType }
	if !slices.ContainsFunc(s.sources, hasOtherType) {
		return
	}
	for _, index := range s.sources {
		s.sourceType, _ = schema.Widen(s.sourceType, m.fields[index].Type) // Without a wider type, it is String.
	}
	if slices.ContainsFunc(s.sources, func(index int) bool {
		from := m.fields[index].Type
		return !from.WidensTo(s.sourceType) || schema.MayBeInexact(from, s.sourceType) || cast.NeedsValidation(from)
	}) {
		s.sourceType = schema.Type{}
	}
	s.formatters = make([]*cast.Caster, len(s.sources))
	for i, index := range s.sources {
		if hasOtherType(index) {
			s.formatters[i] = cast.New(m.fields[index].Type, s.sourceType, cast.Syntax{Widening: s.sourceType.Kind != schema.String})
		}
	}
}

// isText reports whether the source of s is untyped text, which takes the table's type.
func (r *fileState) isText(m *columnMapping, s *outputColumn) bool {
	switch {
	case len(s.sources) == 0:
		return true
	case m.isFromFile(s):
		return s.sourceType.Kind == schema.String && (r.batchKind != typedFormat || s.formatters != nil || m.isInsideText(s.sources[0]))
	}
	return m.kinds[s.sources[0]] == constantInput
}

// getNullValues returns the null_values that apply to column. Lineage columns have none.
func (r *fileState) getNullValues(m *columnMapping, column *outputColumn) []string {
	if len(column.sources) > 0 && m.kinds[column.sources[0]] == lineageInput || r.file.Stored && column.caster == nil {
		return nil
	}
	return r.file.ReadOptions.NullValues
}

// hasValues reports whether s has a default, or a value in the loaded batch.
func (r *fileState) hasValues(m *columnMapping, s *outputColumn) bool {
	if s.rule != nil && s.rule.Default != nil {
		return true
	}
	nullValues := r.getNullValues(m, s)
	return slices.ContainsFunc(s.sources, func(index int) bool {
		column := r.columns[index]
		if len(nullValues) > 0 && m.fields[index].Type.Kind == schema.String {
			column = s.replaceNullValues(column, nullValues, false)
		}
		return column.HasValues()
	})
}

// getSyntax returns the syntax in which the source values of s are parsed.
func (r *fileState) getSyntax(m *columnMapping, s *outputColumn) cast.Syntax {
	syntax := r.syntax
	syntax.Strict = !s.hasDeclaredType() || r.file.Exact
	if m.isFromFile(s) {
		syntax.FromJSON = r.batchKind == jsonFormat || m.isInsideText(s.sources[0])
	}
	if s.field.Type.Kind == schema.Date {
		syntax.Layout = ""
	}
	if s.rule != nil && s.rule.Layout != "" {
		syntax.Layout = s.rule.Layout
	}
	if s.rule != nil && s.rule.Timezone != "" {
		syntax.Zone = s.rule.zone
	}
	return syntax
}

// addToInference adds the loaded values of s, and its default, to inferred.
func (r *fileState) addToInference(inferred *cast.InferredType, m *columnMapping, s *outputColumn) {
	if len(s.sources) > 0 {
		column := s.replaceNullValues(s.mergeSources(r.columns), r.file.ReadOptions.NullValues, true)
		r.inferrer.Add(inferred, &column, r.getSyntax(m, s))
	}
	if s.rule != nil && s.rule.Default != nil {
		r.inferrer.Add(inferred, cast.NewTextColumn(*s.rule.Default), cast.Syntax{})
	}
}
