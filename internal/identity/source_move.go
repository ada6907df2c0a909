package identity

import (
	"context"

	"github.com/millrace-io/millrace/internal/source"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/pkg/messages"
)

// MaxSampledFiles is how many files are compared to confirm that a named source has moved.
const MaxSampledFiles = 32

// CountMatch compares object with the content that the source had at its path, and
// counts the result in described, unless enough files have been compared.
func (i *Inspector) CountMatch(ctx context.Context, from *source.Source, object storage.Object, prior messages.Content, described *messages.Source) error {
	if described.SameFiles+described.OtherFiles >= MaxSampledFiles {
		return nil
	}
	object.Growing = true
	comparison, err := i.Compare(ctx, from, object, prior)
	switch {
	case err != nil && i.stored.Err() != nil:
		return err
	case err != nil || comparison == messages.Rewritten:
		described.OtherFiles++
	default:
		described.SameFiles++
	}
	return nil
}
