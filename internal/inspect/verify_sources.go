package inspect

import (
	"context"
	"errors"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format/registry"
	"github.com/millrace-io/millrace/internal/source"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

// checkSources adds a problem for each listed file whose current content is not in the
// table. It opens no source file.
func (v *verifier) checkSources(ctx context.Context, settings []config.Source, result *VerifyResult) error {
	if len(settings) == 0 {
		for i, known := range v.state().Sources {
			if i == 0 || hasFilesBelow(v.state(), known.Root) { // All files may have moved away, with their directory.
				settings = append(settings, known.ToConfig())
			}
		}
	}
	set, err := source.Open(settings, v.snapshot.Store.Location())
	if err != nil {
		return err
	}
	resolved, failures := set.Resolve(ctx)
	if len(failures) > 0 {
		return errors.Join(failures...)
	}
	listing := resolved.NewListing(registry.Inputs())
	result.Listed = new(0)
	for _, root := range resolved.All {
		err := listing.List(ctx, root, func(object storage.Object) error {
			*result.Listed++
			location := root.Location(object.Path)
			if description, repair := v.checkSourceFile(location, object); description != "" {
				result.Problems = append(result.Problems, Problem{NotIngested, location, description, repair})
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (v *verifier) checkSourceFile(location string, object storage.Object) (description, repair string) {
	const runAgain = "run the pipeline again"
	file := v.state().Files[location]
	switch {
	case object.Err != nil:
		return "its metadata cannot be read: " + object.Err.Error(), "fix that, and " + runAgain
	case object.SkipReason != "":
		return "", ""
	case file == nil || file.State == ledger.Skipped && file.Details().Duplicate == nil:
		return "it has not been ingested", runAgain
	case file.Stat != source.NewStat(&object) && !file.Matches(source.NewStat(&object)):
		return "its size, time, inode or ETag has changed since the last run", runAgain
	case file.State == ledger.Skipped:
		return "", ""
	case file.State == ledger.Pending:
		return getReason(file), runAgain
	case file.State == ledger.Held:
		return "its state is held", getReason(file)
	case file.State != ledger.Done:
		return "its state is " + file.State.String() + ": " + getReason(file), "fix the cause, then: " + v.retryCommand()
	}
	return "", ""
}

func hasFilesBelow(state *ledger.State, root string) bool {
	for path := range state.Files {
		if _, below := ledger.RelativePath(root, path); below {
			return true
		}
	}
	return false
}
