package table

import (
	"context"
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
)

// CheckWidening fails with an *InexactValueError if a row of the table has no equal in fields.
func (s *Snapshot) CheckWidening(ctx context.Context, fields []schema.Field) error {
	for _, part := range s.State.Parts {
		if err := s.Format.checkWidening(ctx, s.newPartInput(part, part.RowRanges), fields); err != nil {
			return err
		}
	}
	return nil
}

// CheckSegmentWidening is Snapshot.CheckWidening for the rows of segment that have a FileID.
func (f *Format) CheckSegmentWidening(ctx context.Context, segment Segment, fields []schema.Field) error {
	return f.checkWidening(ctx, f.newSegmentInput(segment), fields)
}

// checkWidening reads only the columns whose conversion may be inexact.
func (f *Format) checkWidening(ctx context.Context, in partInput, fields []schema.Field) error {
	indexByKey := schema.IndexByKey(in.fields)
	fields = slices.DeleteFunc(slices.Clone(fields), func(field schema.Field) bool {
		index, found := indexByKey[schema.NormalizeName(field.Name)]
		return !found || !in.fields[index].Type.WidensTo(field.Type) || !schema.MayBeInexact(in.fields[index].Type, field.Type)
	})
	if len(fields) == 0 {
		return nil
	}
	return f.readTypedRows(ctx, &in, "", fields, func(*batch.Batch) error { return nil })
}

// hasOtherTypes reports whether a column of stored is in fields with another type.
func hasOtherTypes(stored, fields []schema.Field, indexByKey map[string]int) bool {
	return slices.ContainsFunc(stored, func(field schema.Field) bool {
		index, found := indexByKey[schema.NormalizeName(field.Name)]
		return found && fields[index].Type != field.Type
	})
}
