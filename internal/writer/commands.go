package writer

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace-io/millrace/internal/commandqueue"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/policy"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

// Execute runs command, and returns when it is complete.
func (w *Writer) Execute(ctx context.Context, command *commandqueue.Command) (reply *commandqueue.Reply, err error) {
	if err := w.checkCommand(command); err != nil {
		return nil, err
	}
	if command.Kind == commandqueue.ReadHistory {
		history, err := commandqueue.CollectHistory(ctx, w.options.Broker, command.Window)
		return &commandqueue.Reply{History: history}, err
	}
	if command.Kind == commandqueue.Delete {
		return w.deleteRows(ctx, command.Delete)
	}
	own := &collector{awaited: map[string]*ledger.Reingest{}}
	defer w.loop.do(func() {
		w.collectors = slices.DeleteFunc(w.collectors, func(other *collector) bool { return other == own })
		own.paused = true
	})
	switch command.Kind {
	case commandqueue.List:
		err = w.runListing(ctx, own, command.Roots)
	case commandqueue.Reingest:
		err = w.reingest(ctx, own, command)
	case commandqueue.Compact:
		err = w.compact(ctx, own)
	default:
		err = fmt.Errorf("the daemon does not support the command %q: upgrade it", command.Kind)
	}
	if err != nil {
		return nil, err
	}
	reply = &commandqueue.Reply{}
	w.loop.do(func() { reply.Summary, err = own.finish(w.options.Table) })
	return reply, err
}

func (w *Writer) checkCommand(command *commandqueue.Command) error {
	const message = "a daemon is writing this output with other settings (%s): use its settings, or change them and restart it"
	if command.Content != nil {
		if differences := config.Diff(w.options.Desired.Settings.Content, *command.Content); len(differences) > 0 {
			return config.Errorf(message, differences[0])
		}
	}
	if command.Fingerprint != "" && command.Fingerprint != w.options.Fingerprint {
		return config.Errorf(message, "its sources have another selection or other read options")
	}
	return nil
}

func (w *Writer) runListing(ctx context.Context, own *collector, roots []string) error {
	w.loop.do(func() {
		*own = collector{singleListing: true, paused: true}
		w.collectors = append(w.collectors, own)
		w.session.relistRequested = true
	})
	// Files may keep arriving, so it waits only for those that are known when the listing ends.
	var paths, listedRoots []string
	err := w.loop.waitUntil(ctx, func() bool {
		if own.listed {
			listedRoots = w.sources.roots
			paths = slices.Collect(w.session.queue.ListAdmitted())
			for file := range w.session.files.All() {
				paths = append(paths, file.Input.Path)
			}
		}
		return own.listed
	})
	if err != nil {
		return err
	}
	for _, root := range roots {
		if !slices.ContainsFunc(listedRoots, func(listed string) bool { return policy.ContainsDir(listed, root) }) {
			return config.Errorf("a daemon is writing this output, and %s is not among its sources: add it there, or stop the daemon", root)
		}
	}
	return w.loop.waitUntil(ctx, func() bool {
		s := w.session
		for len(paths) > 0 && s.files.Get(paths[0]) == nil && !s.queue.IsAdmitted(paths[0]) {
			paths = paths[1:]
		}
		return len(paths) == 0 && s.rebuild == nil
	})
}

// submitOutsideRebuild runs job on the committer once isReady is true and no rebuild is in
// progress, because records must not change during one.
func (w *Writer) submitOutsideRebuild(ctx context.Context, isReady func() bool, job commitJob) error {
	for started := false; !started; {
		if err := w.loop.waitUntil(ctx, func() bool { return isReady() && w.session.rebuild == nil }); err != nil {
			return err
		}
		err := w.committer.submit(ctx, func(ctx context.Context) error {
			// A rebuild may have begun while the job was queued.
			if w.loop.do(func() { started = w.session.rebuild == nil }); !started {
				return nil
			}
			return job(ctx)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// reingest stores the command in its files' records, so that it survives a crash.
func (w *Writer) reingest(ctx context.Context, own *collector, command *commandqueue.Command) error {
	isReady := func() bool { return w.session.sourcesRegistered }
	if err := w.submitOutsideRebuild(ctx, isReady, func(ctx context.Context) error { return w.startReingest(ctx, own, command) }); err != nil {
		return err
	}
	return w.loop.waitUntil(ctx, func() bool { return len(own.awaited) == 0 })
}

func (w *Writer) startReingest(ctx context.Context, own *collector, command *commandqueue.Command) error {
	output := w.options.Table
	commands := command.GetCommandsByPath()
	if command.Repair {
		report, err := output.CheckConsistency(ctx)
		if err == nil && len(report.Missing) > 0 {
			repair := output.PlanRepair(report.Missing)
			commandqueue.AddRepairedFiles(commands, repair.Files)
			_, err = w.committer.commitChange(ctx, repair)
		}
		if err != nil {
			return err
		}
	}
	records, filters := seedDeletedRows(output.State, command)
	for path, reingest := range commands {
		old := cmp.Or(records[path], output.State.Files[path])
		if commands[path] = policy.MergeCommand(old, reingest); old != nil && commands[path] != nil {
			record, detail := *old, old.Details()
			detail.Reingest = reingest
			record.SetDetails(detail)
			records[path] = &record
		}
	}
	change := &table.Change{Kind: ledger.Admin, Settings: &w.options.Desired.Settings, Files: slices.Collect(maps.Values(records)), DeleteFilters: filters}
	if _, err := w.committer.commitChange(ctx, change); err != nil {
		return err
	}
	w.loop.do(func() {
		w.session.setDeleteFilters(output.State.DeleteFilters)
		w.session.enqueueBackfill(output.State, slices.Collect(maps.Keys(commands)))
		if !own.paused { // Otherwise Execute has returned.
			own.awaited = commands
			w.collectors = append(w.collectors, own)
		}
	})
	return nil
}

// compact lets new files commit between its steps.
func (w *Writer) compact(ctx context.Context, own *collector) error {
	for more := true; more; {
		err := w.committer.submit(ctx, func(ctx context.Context) error {
			change := w.options.Table.PlanCompaction(false)
			if more = change != nil && change.Partial; change == nil {
				return nil
			}
			event, err := w.committer.commitChange(ctx, change)
			if err == nil {
				w.loop.do(func() { own.handle(*event) })
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
