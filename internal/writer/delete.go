package writer

import (
	"cmp"
	"context"

	"github.com/millrace-io/millrace/internal/commandqueue"
	"github.com/millrace-io/millrace/internal/deletion"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
)

// deleteRows plans and commits in one job, so no other commit comes between the two.
func (w *Writer) deleteRows(ctx context.Context, request *commandqueue.DeleteRequest) (*commandqueue.Reply, error) {
	output, reply := w.options.Table, &commandqueue.Reply{}
	isReady := func() bool { return true } // It needs no lister.
	err := w.submitOutsideRebuild(ctx, isReady, func(jobCtx context.Context) error {
		// The sender may cancel the search, but a cancelled commit would stop the writer.
		change, summary, err := deletion.Plan(ctx, output.Snapshot, request, output.Staging)
		if err != nil {
			return err
		}
		if _, err := w.committer.commitChange(jobCtx, change); err != nil {
			return err
		}
		w.loop.do(func() { w.session.setDeleteFilters(output.State.DeleteFilters) })
		output.Describe(summary)
		reply.Summary = summary
		return nil
	})
	if err != nil {
		return nil, err
	}
	return reply, nil
}

// seedDeletedRows returns the records that gain command.Tombstones, by location, and
// those of command.DeleteFilters that state lacks.
func seedDeletedRows(state *ledger.State, command *commandqueue.Command) (records map[string]*ledger.File, filters []messages.DeleteFilter) {
	known := map[int64]bool{}
	for _, filter := range state.DeleteFilters {
		known[filter.ID] = true
	}
	for _, filter := range command.DeleteFilters {
		if !known[filter.ID] {
			known[filter.ID] = true
			filters = append(filters, filter)
		}
	}
	records = map[string]*ledger.File{}
	lastFileID := state.LastFileID
	adopt := func(version ledger.FileVersion) ledger.FileVersion {
		lastFileID++
		version.ID = lastFileID
		return version
	}
	for _, tombstone := range command.Tombstones {
		record := *cmp.Or(state.Files[tombstone.Path], &ledger.File{Path: tombstone.Path})
		detail := record.Details()
		if record.IsIngested() {
			detail.Deleted = record.GetDeletedRows().Union(tombstone.Current.Deleted)
		} else if len(detail.Previous) == 0 {
			for _, version := range tombstone.Previous {
				detail.Previous = append(detail.Previous, adopt(version))
			}
		}
		if record.SetDetails(detail); !record.IsIngested() && tombstone.Current.ID != 0 {
			record.Stat = messages.Stat{Inode: tombstone.Current.Stat.Inode}
			record.SetVersion(adopt(tombstone.Current))
		}
		records[tombstone.Path] = &record
	}
	return records, filters
}
