package app

import (
	"context"
	"time"

	"github.com/millrace-io/millrace/internal/identity"
	"github.com/millrace-io/millrace/internal/infer"
	"github.com/millrace-io/millrace/internal/lister"
	"github.com/millrace-io/millrace/internal/policy"
	"github.com/millrace-io/millrace/internal/result"
	"github.com/millrace-io/millrace/internal/source"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
)

var plannedReasons = map[policy.Action]string{
	policy.Ingest:  "new",
	policy.Extend:  "it has grown; its new rows would be added",
	policy.Append:  "its rows would be added to its earlier ones",
	policy.Replace: "its rows would be replaced",
}

// predictedFile is a file as the lister would offer it.
type predictedFile struct {
	source  *source.ResolvedSource
	object  storage.Object
	command *ledger.Reingest
	// omitted is policy.Input.Omitted, and waited is true once the file has been delayed.
	omitted, waited bool
	duplicate       bool // of another file, under on_delete: delete
}

// predictFile decides file, and applies the decision to the private ledger.
func (d *dryRun) predictFile(ctx context.Context, file predictedFile) {
	path := file.source.Location(file.object.Path)
	in := &policy.Input{
		Path: path, Record: d.state.Files[path], Listing: newOfferedFile(&file.object), Command: file.command, Omitted: file.omitted, Settings: d.getSettings(file.source),
	}
	decision := d.decide(ctx, &file, in)
	// The writer resolves moves first. Here a rewritten file waits for them.
	if waits := decision.Wait || in.Comparison == messages.Rewritten && !d.rebuild; waits && !file.waited {
		file.waited, file.duplicate = true, decision.Duplicate != nil && in.Settings.DeleteMissing
		d.delayed = append(d.delayed, file)
		return
	}
	var record *ledger.File
	switch {
	case decision.Action == policy.Move:
		d.predictMove(ctx, file, in, decision)
		return
	case d.locating:
		return
	case decision.Action == policy.StartRebuild:
		d.triggers = append(d.triggers, path)
		return
	case decision.Action == policy.Remove || decision.Action == policy.Prune:
		d.predictRemoval(in, decision.Action)
		return
	case d.rebuild && policy.IsUnreadable(in, decision):
		d.rebuilt.Unreadable[path] = decision.Reason
		return
	case decision.Action.AddsRows():
		if d.planFile(in, decision); policy.NeedsPruning(d.state.Files[path], in.Settings) {
			file.command = nil
			d.predictFile(ctx, file)
		}
		return
	case decision.Action == policy.Update:
		record = policy.NewUpdatedRecord(in, decision)
		if d.rebuilt.Records[path] = record; in.Listing.Missing && !decision.Missing && record.State == ledger.Done {
			d.goneCount++
		}
	case decision.Action == policy.Keep && !in.Listing.Missing:
		record = in.Record
	}
	d.summary.CountOutcome(path, record, decision.Missing)
}

// decide makes the attempts that the writer would ask of parsers, without their rows.
func (d *dryRun) decide(ctx context.Context, file *predictedFile, in *policy.Input) policy.Decision {
	decision := policy.Decide(in)
	var search *policy.Search
	for first := true; decision.Action == policy.Compare || first && decision.Action == policy.Ingest; first = false {
		var options messages.IngestOptions
		in.Comparison, in.Digest = "", nil
		search, options = policy.PlanAttempt(in, search, &d.finder)
		attempt, err := d.readFile(ctx, file, options)
		switch {
		case err != nil && decision.Action == policy.Ingest:
			return decision // Like any other error in its content, only the run reports it.
		case err != nil:
			return policy.FailUntilNextListing(err.Error())
		}
		search, decision = policy.DecideAttempt(in, search, &d.finder, &options, attempt)
	}
	return decision
}

func (d *dryRun) readFile(ctx context.Context, file *predictedFile, options messages.IngestOptions) (attempt *messages.FileResult, err error) {
	attempt = &messages.FileResult{}
	options.DigestOnly = true
	options.Skip = []messages.Comparison{messages.Same, messages.Appended, messages.Rewritten}
	if options.Probe == nil || !options.Probe.Compared {
		file.object.Growing = true
		err = d.inspector.Inspect(ctx, file.source.Source, file.object, func(content *identity.File) error {
			_, err := content.Evaluate(&options, attempt)
			return err
		})
	}
	attempt.Content.PathValues = file.source.HashPathValues(file.object.Path, d.hive)
	if err == nil && options.Probe != nil {
		attempt.Origin, err = d.inspector.ProbeOrigin(ctx, d.sources, options.Probe)
	}
	return attempt, err
}

func (d *dryRun) predictMove(ctx context.Context, file predictedFile, in *policy.Input, decision policy.Decision) {
	records := policy.ApplyMove(in, decision, d.state.Files[decision.Origin.Path])
	d.setRecord(decision.Origin.Path, records.Vacated)
	d.setRecord(in.Path, records.Moved)
	d.summary.AddNote(in.Path, "moved from "+decision.Origin.Path)
	if records.Moved.State == ledger.Done {
		d.summary.Files.Moved++
	}
	if !d.locating && records.NeedsDecision(in.Settings) {
		d.predictFile(ctx, file)
	}
}

func (d *dryRun) predictRemoval(in *policy.Input, action policy.Action) {
	dropped, record := policy.ApplyRemoval(in, action)
	d.summary.Files.Deleted++
	for _, version := range dropped {
		d.summary.Removed += version.Counts.Written
	}
	d.summary.AddNote(in.Path, "deleted or overwritten; its earlier rows would be removed")
	if d.rebuilt.Records[in.Path] = nil; !d.rebuild {
		d.setRecord(in.Path, record)
	}
}

func (d *dryRun) setRecord(path string, record *ledger.File) {
	if record == nil {
		d.state.Apply(&ledger.Entry{Commit: d.state.Commit, RemoveFiles: []string{path}})
		return
	}
	d.finder.Index.Add(record)
	d.state.Apply(&ledger.Entry{Commit: d.state.Commit, Files: []*ledger.File{record}})
}

func (d *dryRun) planFile(in *policy.Input, decision policy.Decision) {
	d.summary.Files.Done++
	d.summary.Bytes += max(in.Listing.Size, 0)
	note := result.FileNote{Path: in.Path, Reason: plannedReasons[decision.Action]}
	if decision.Action == policy.Ingest && in.Record != nil && in.Record.State == ledger.Failed {
		note.Reason = "it would be tried again"
	}
	result.AppendNote(&d.summary.Planned, note)

	// The record has what later files are compared with. Its row count only shows that there are rows.
	d.state.LastFileID++
	record := &ledger.File{Path: in.Path, Stat: in.Listing.Stat, ID: d.state.LastFileID, At: time.Now().Unix()}
	detail := ledger.Detail{Previous: in.Record.Details().Previous}
	if decision.Action == policy.Append {
		detail.Previous = policy.KeepVersions(in.Record, decision.Displaces)
	}
	if in.Digest != nil {
		record.Content, detail.Members = in.Digest.Content, in.Digest.Members
	} else if in.Record != nil {
		record.Content = in.Record.Content
	}
	if record.Content.Head != 0 {
		record.Counts = messages.Counts{Read: 1, Written: 1}
	}
	record.SetDetails(detail)
	if d.rebuild {
		d.finder.Index.Add(record)
		d.rebuilt.Records[in.Path] = record
		return
	}
	if policy.ResolveLostRows(in, record); record.State != ledger.Done {
		d.summary.CountFile(record)
	}
	d.setRecord(in.Path, record)
}

func newOfferedFile(object *storage.Object) messages.OfferedFile {
	return lister.NewOfferedFile(&infer.File{Object: *object})
}
