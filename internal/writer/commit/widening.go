package commit

import (
	"context"
	"errors"
	"slices"

	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/writer/pending"
	"github.com/millrace-io/millrace/pkg/messages"
)

var errRangesDiffer = errors.New("its byte ranges have different columns")

// newColumnError classifies an error of matching or widening columns.
func newColumnError(err error) *messages.FileError {
	kind := messages.TransientError
	if inexact, ok := errors.AsType[*table.InexactValueError](err); ok {
		err = &schema.ConflictError{Reason: "the types of the table and of this file conflict: " + inexact.Error() + "; " + schema.FormatConflictAdvice(inexact.Column, inexact.From, inexact.To)}
	}
	switch _, isConflict := errors.AsType[*schema.ConflictError](err); {
	case isConflict:
		kind = messages.SchemaConflict
	case errors.Is(err, errRangesDiffer):
		kind = messages.NotSplittable
	case errors.Is(err, schema.ErrOutdated):
		kind = messages.FileChanged // With the table's current columns in its plan, the parser converts to them.
	}
	return &messages.FileError{Kind: kind, Reason: err.Error()}
}

// checkTypes fails unless the rows of the table, of the commit and of file all have equals in the new types.
func (b *Builder) checkTypes(ctx context.Context, file *pending.File, columns *fileColumns) error {
	var widened []schema.Field
	for i, index := range columns.Matches {
		if index < 0 {
			continue
		}
		old, own, target := b.columns.schema.Column(index), &columns.columns[i], columns.targets[i]
		// Text takes the table's type if it can, and a partition path depends on the type.
		mayDiffer := !columns.schemas[0].typed && file.Retry.Attempts == 0 && !old.Empty && own.Type != old.Type
		if !own.Empty && (mayDiffer || b.changesPartitionPath(own.Field, target)) {
			return schema.ErrOutdated
		}
		if old.Empty || old.Type == target.Type {
			continue
		}
		if b.changesPartitionPath(old.Field, target) {
			return newKeyConflict(old.Field, target)
		}
		if schema.MayBeInexact(old.Type, target.Type) {
			widened = append(widened, target)
		}
	}
	for _, field := range widened {
		if err := b.checkAcceptedRows(ctx, field); err != nil {
			return err
		}
	}
	return b.checkOwnRows(ctx, file, columns.targets)
}

func (b *Builder) changesPartitionPath(from, to schema.Field) bool {
	if from.Type == to.Type || b.options.Format.Partitions == nil || len(b.options.Format.Partitions.StoredFields([]schema.Field{to})) > 0 {
		return false
	}
	return from.Type.Kind != schema.Null && from.Type.WidensTo(to.Type) && (from.Type.Kind != to.Type.Kind || to.Type.Kind == schema.Float || to.Type.Kind == schema.Decimal)
}

func newKeyConflict(from, to schema.Field) error {
	return &schema.ConflictError{Reason: "it needs the type " + to.Type.String() + " for a partition key that is " + from.Type.String() +
		" so far; to convert the table, add " + schema.FormatTypesFlag(to.Name, to.Type)}
}

// checkAcceptedRows checks the rows of the table and of the files that the commit has so far.
func (b *Builder) checkAcceptedRows(ctx context.Context, field schema.Field) (err error) {
	if err := b.wideningErrors[field]; err != nil {
		return err
	}
	fields := []schema.Field{field}
	if !b.options.Rebuild {
		err = b.options.Snapshot.CheckWidening(ctx, fields)
	}
	for _, usage := range b.outputs.ordered {
		for _, segment := range usage.listSegments() {
			if err == nil {
				err = b.options.Format.CheckSegmentWidening(ctx, segment, fields)
			}
		}
	}
	b.wideningErrors[field] = err
	return err
}

// checkOwnRows checks the segments with rows of file. It reads one that many files share only once.
func (b *Builder) checkOwnRows(ctx context.Context, file *pending.File, targets []schema.Field) error {
	for _, result := range file.Results {
		usage := b.outputs.usages[result.Output]
		for _, sent := range usage.listSegmentsOf(result.Index) {
			if schema.EqualFields(sent.Fields, targets) || schema.EqualFields(sent.checked, targets) {
				continue
			}
			if err := b.checkKeys(sent.Fields, targets); err != nil {
				return err
			}
			if b.options.Format.CheckSegmentWidening(ctx, sent.selectRows(func(int) int64 { return 1 }), targets) == nil {
				sent.checked = targets
				continue
			}
			own := sent.selectRows(func(index int) int64 {
				if index == result.Index {
					return 1
				}
				return 0
			})
			if err := b.options.Format.CheckSegmentWidening(ctx, own, targets); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkKeys fails if a partition key has widened within a file.
func (b *Builder) checkKeys(stored, targets []schema.Field) error {
	for i := 0; i < len(targets) && b.options.Format.Partitions != nil; i++ {
		index := slices.IndexFunc(stored, func(field schema.Field) bool { return field.Name == targets[i].Name })
		if index >= 0 && b.changesPartitionPath(stored[index], targets[i]) {
			return newKeyConflict(stored[index], targets[i])
		}
	}
	return nil
}
