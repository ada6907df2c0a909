package commit

import (
	"context"
	"fmt"
	"slices"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/policy"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/internal/writer/pending"
	"github.com/millrace-io/millrace/pkg/messages"
)

// ingest adds the file's rows and returns decision. If a check fails, it leaves
// the Builder unchanged and returns an Update or an error instead.
func (b *Builder) ingest(ctx context.Context, file *pending.File, parsed *parseResult, decision policy.Decision) (policy.Decision, *messages.FileError) {
	in := &file.Input
	columns, err := b.columns.match(parsed.schemas)
	if err != nil {
		return decision, newColumnError(err)
	}
	record, removal := b.newRecord(in, &file.Options, parsed, decision)
	if record.Counts.ExceedsRejectLimit() {
		return policy.Fail(fmt.Sprintf("%d of its %d rows were rejected%s", record.Counts.Rejected, record.Counts.Read, parsed.firstReject)), nil
	}
	if parsed.rejectsTruncated {
		file.Retry.AllRejects = true
		return decision, &messages.FileError{Kind: messages.FileChanged, Reason: "the parser did not send all rejected rows"}
	}
	if removal.Reason == policy.Reread && (parsed.priorMismatch || !policy.PreservesRows(in.Record, record, b.options.Snapshot.State.HasMixedFilters(b.options.Settings))) {
		return policy.DecideNotReproducible(in), nil
	}
	if decision, restores := policy.CheckDeletedRows(in, record); restores {
		return decision, nil
	}
	if reason := b.checkNewColumns(in, decision, columns, record.Counts.Read); reason != "" {
		return policy.Hold(reason), nil
	}
	notes := parsed.notes
	if b.options.Settings.OnNewColumn == config.Ignore {
		if ignored := b.ignoreNewColumns(columns); len(ignored) > 0 {
			notes = append(notes, "left out its new columns: "+formatNames(ignored))
		}
	}
	if err := b.columns.schema.CheckLimits(columns.Added, format.MaxColumns); err != nil {
		return policy.Fail(err.Error()), nil
	}
	if err := b.checkTypes(ctx, file, columns); err != nil {
		return decision, newColumnError(err)
	}
	if b.partitions != nil {
		partitionNotes, err := b.partitions.Add(b.outputs.listPartitions(file.Results))
		if err != nil {
			return policy.Fail(err.Error()), nil
		}
		notes = append(notes, partitionNotes...)
	}
	columnNotes, newColumns := b.describeColumns(columns)
	b.columns.apply(columns)
	b.acceptFile(file, parsed, record, removal, append(notes, columnNotes...))
	b.outcomes[len(b.outcomes)-1].NewColumns = newColumns
	return decision, nil
}

// newRecord returns the file's record after decision, without its new rejects
// and notes. Its ID is 0 if it needs a new one. removal is zero if no rows are removed.
func (b *Builder) newRecord(in *policy.Input, options *messages.IngestOptions, parsed *parseResult, decision policy.Decision) (record *ledger.File, removal table.Removal) {
	old, oldDetail := in.Record, in.Record.Details()
	record = &ledger.File{Path: in.Path, Stat: in.Listing.Stat}
	detail := ledger.Detail{Previous: oldDetail.Previous}
	version := ledger.FileVersion{
		Content: parsed.Content, Counts: parsed.counts, PartialRecord: parsed.partialRecord, PartialRecordRows: parsed.partialRecordRows,
		Members: parsed.Members, Deleted: options.Deleted.Get(in.Comparison),
	}
	if old.IsIngested() && in.Comparison != messages.Rewritten {
		version.FirstPath = old.FirstPath
		record.CleanedUp = old.CleanedUp && in.IsStatUnchanged()
	}
	if parsed.Tail != 0 {
		record.State = ledger.Pending
		detail.Reason, detail.Tail = policy.PendingReason, parsed.Tail
		detail.IngestedStat.Inode = in.Listing.Inode
	}
	switch {
	case b.options.Rebuild:
		detail.Previous = policy.DropVersions(oldDetail.Previous)
		removal.Reason = decision.Removal
	case decision.Action == policy.Ingest:
	case decision.Action == policy.Append:
		detail.Previous = policy.KeepVersions(old, decision.Displaces)
	case decision.Action == policy.Extend && parsed.resumed:
		version.ID = old.ID
		version.Counts = old.Counts.Minus(oldDetail.PartialRecord).Plus(parsed.counts)
		version.Rejects = dropLastRejects(oldDetail.Rejects, oldDetail.PartialRecord.Rejected)
		if rows := oldDetail.PartialRecord.Written; rows > 0 {
			removal = table.Removal{Reason: policy.Completed, LastRows: oldDetail.PartialRecordRows}
			if removal.LastRows == nil {
				removal.LastRows = map[string]int64{"": rows}
			}
		}
	default:
		version.ID = old.ID
		if old.Counts.Written > 0 {
			removal.Reason = decision.Removal
		}
	}
	if decision.Removal == policy.Replaced {
		var kept bool
		if detail.Previous, kept = policy.KeepReplacedVersion(detail.Previous, old); kept {
			version.ID = 0
		}
	}
	version.Deleted = policy.LimitFilters(version.Deleted, version.Counts.Read)
	record.SetDetails(detail)
	record.SetVersion(version)
	return record, removal
}

func dropLastRejects(spans []ledger.RejectSpan, count int64) []ledger.RejectSpan {
	if count == 0 || len(spans) == 0 {
		return spans
	}
	spans = slices.Clone(spans)
	last := &spans[len(spans)-1]
	if last.Count -= count; last.Count <= 0 {
		return spans[:len(spans)-1]
	}
	return spans
}

func (b *Builder) acceptFile(file *pending.File, parsed *parseResult, record *ledger.File, removal table.Removal, notes []string) {
	if removal.Reason != "" {
		b.removals[file.Input.Record.ID] = removal
	}
	if record.ID == 0 {
		b.lastFileID++
		record.ID = b.lastFileID
	}
	detail := record.Details()
	detail.Notes = notes
	detail.Rejects = b.outputs.accept(file.Results, record.ID, parsed.lineBases, detail.Rejects)
	record.SetDetails(detail)
	policy.ResolveLostRows(&file.Input, record)
	b.setRecord(record.Path, record)
	b.outcomes = append(b.outcomes, Outcome{Path: record.Path, Record: record, Changed: true, Ingested: new(parsed.counts), Notes: notes})
}
