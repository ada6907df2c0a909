package app

import (
	"cmp"
	"context"
	"time"

	"github.com/millrace-io/millrace/internal/commandqueue"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/deletion"
	"github.com/millrace-io/millrace/internal/result"
	"github.com/millrace-io/millrace/internal/scan"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

// Deletion selects the rows for Delete. pipeline.Deletion documents its fields.
type Deletion struct {
	Paths []string
	Where string
	Purge bool
}

// Delete implements pipeline.Delete.
func Delete(ctx context.Context, cfg config.Config, selection Deletion, options Options) (summary *result.Summary, err error) {
	defer setDuration(&summary, time.Now())
	if err := (&commandqueue.DeleteRequest{Paths: selection.Paths, Where: selection.Where}).Validate(); err != nil {
		return nil, err
	}
	// No file is parsed, so the sources, the broker and the transform need not be available.
	c, err := resolveConfig(config.Config{Output: cfg.Output}, Options{Logger: options.Logger, Clock: options.Clock, Store: options.Store})
	if err != nil {
		return nil, err
	}
	if cfg.DryRun {
		return predictDelete(ctx, c, selection)
	}
	j := &job{base: c, resolve: c.withStoredSettings, newCommand: func(_ *resolvedConfig, state *ledger.State) (*commandqueue.Command, error) {
		request, err := selection.newRequest(state)
		return &commandqueue.Command{Kind: commandqueue.Delete, Delete: request}, err
	}}
	return j.run(ctx, &process{})
}

// newRequest resolves d.Paths to locations.
func (d Deletion) newRequest(state *ledger.State) (*commandqueue.DeleteRequest, error) {
	request := &commandqueue.DeleteRequest{Where: d.Where, Purge: d.Purge}
	for _, path := range d.Paths {
		records, isFile, err := findRecords(state, path)
		if err != nil {
			return nil, err
		}
		for _, record := range records {
			if request.Paths = append(request.Paths, record.Path); isFile {
				request.Named = append(request.Named, record.Path)
			}
		}
	}
	return request, nil
}

func predictDelete(ctx context.Context, c *resolvedConfig, selection Deletion) (summary *result.Summary, err error) {
	snapshot, err := table.ReadSnapshot(ctx, c.store)
	if err != nil {
		return nil, err
	}
	report, err := snapshot.CheckSettledConsistency(ctx)
	if err = cmp.Or(err, report.Err(c.store.Location(), false)); err != nil {
		return nil, err
	}
	err = scan.RetryOnMissingPart(ctx, snapshot, func() error {
		request, err := selection.newRequest(snapshot.State)
		if err == nil {
			_, summary, err = deletion.Plan(ctx, snapshot, request, nil)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	summary.DryRun = true
	snapshot.Describe(summary)
	return summary, nil
}

// deleteRows carries out request on an output that no daemon writes.
func deleteRows(ctx context.Context, output *table.Table, request *commandqueue.DeleteRequest) (*result.Summary, error) {
	change, summary, err := deletion.Plan(ctx, output.Snapshot, request, output.Staging)
	if err != nil {
		return nil, output.WrapIfFenced(err)
	}
	if _, err := output.Commit(ctx, change); err != nil {
		return nil, err
	}
	output.Describe(summary)
	// A sender that was killed, together with its daemon, has left its filter there.
	return summary, commandqueue.RemoveAll(ctx, output.Store)
}
