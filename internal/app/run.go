package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/millrace-io/millrace/internal/commandqueue"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/result"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
)

// Run implements pipeline.Run.
func Run(ctx context.Context, cfg config.Config, options Options) (summary *result.Summary, err error) {
	defer setDuration(&summary, time.Now())
	c, err := resolveWithSources(cfg, options)
	if err != nil {
		return nil, err
	}
	p := &process{daemon: cfg.Watch && !cfg.DryRun}
	stop, err := p.startMonitor(c, "lister", "parser", "writer")
	if err != nil {
		return nil, err
	}
	defer stop()
	if p.daemon {
		return p.watch(ctx, c)
	}
	// Sources are resolved first, so that a mistyped one creates no output.
	sources, resolveErrs := c.sources.Resolve(ctx)
	err = errors.Join(resolveErrs...)
	if _, permanent := errors.AsType[*config.Error](err); permanent || len(sources.All) == 0 {
		return nil, fmt.Errorf("cannot read the source: %w", err)
	}
	summary, err = execute(ctx, p, &job{base: c, resolve: c.withStoredDefaults, newCommand: func(c *resolvedConfig, _ *ledger.State) (*commandqueue.Command, error) {
		command := &commandqueue.Command{Kind: commandqueue.List, Fingerprint: c.getFingerprint()}
		for _, source := range sources.All {
			command.Roots = append(command.Roots, source.Root)
		}
		return command, nil
	}})
	if err != nil {
		return summary, err
	}
	noteUnusedTypes(c, summary)
	return summary, checkFilesFound(c, summary)
}

// execute runs j, or predicts its result in a dry run.
func execute(ctx context.Context, p *process, j *job) (*result.Summary, error) {
	if j.base.cfg.DryRun {
		return predict(ctx, j)
	}
	return j.run(ctx, p)
}

// Compact implements pipeline.Compact.
func Compact(ctx context.Context, cfg config.Config, options Options) (summary *result.Summary, err error) {
	defer setDuration(&summary, time.Now())
	cfg.Broker = config.Broker{} // No file is parsed, so no external broker is needed.
	c, err := resolveConfig(cfg, options)
	if err != nil {
		return nil, err
	}
	if !cfg.DryRun {
		compaction := &job{base: c, resolve: c.withStoredSettings, newCommand: func(*resolvedConfig, *ledger.State) (*commandqueue.Command, error) {
			return &commandqueue.Command{Kind: commandqueue.Compact}, nil
		}}
		return compaction.run(ctx, &process{})
	}
	snapshot, err := table.ReadSnapshot(ctx, c.store)
	if err != nil {
		return nil, err
	}
	summary = &result.Summary{DryRun: true}
	summary.AddNote("", fmt.Sprintf("the table would have %d fewer parts", snapshot.CountRemovableParts()))
	snapshot.Describe(summary)
	return summary, nil
}

func noteUnusedTypes(c *resolvedConfig, summary *result.Summary) {
	if summary.Files.Done == 0 || summary.DryRun || len(c.cfg.Columns)+len(c.options.Transform.Fields) > 0 {
		return
	}
	for _, rule := range c.cfg.Types {
		if !slices.ContainsFunc(summary.Table.Columns, func(column messages.Column) bool {
			return schema.AreSimilar(column.Name, cmp.Or(rule.Rename, rule.Name))
		}) {
			summary.AddNote("", fmt.Sprintf("types names the column %q, which no file has had so far", rule.Name))
		}
	}
}

// checkFilesFound fails a first run that finds nothing to read, unless the source is empty and the columns are declared.
func checkFilesFound(c *resolvedConfig, summary *result.Summary) error {
	files := summary.Files
	isDeclared := len(c.cfg.Columns)+len(c.options.Transform.Fields) > 0
	if files.Done+files.Unchanged+files.Failed+files.Held+files.Missing+files.Moved+files.Pending+files.Deleted+files.CleanedUp > 0 ||
		summary.Table.Rows > 0 || summary.Table.Parts > 0 && !isDeclared {
		return nil
	}
	advice := "check the path"
	for _, source := range c.sources {
		if selection := source.Settings.Selection; len(selection.Glob) > 0 {
			advice = fmt.Sprintf("check the glob %s; only ** matches subdirectories", strings.Join(selection.Glob, ", "))
		} else if len(selection.Exclude) > 0 || selection.Regex != "" || selection.Marker != "" {
			advice = "check exclude, regex and marker"
		}
	}
	if files.Skipped > 0 {
		advice = "every file was skipped"
	} else if isDeclared {
		summary.AddNote("", "no file was found, so the table is empty; if that is unexpected, "+advice)
		return nil
	}
	return errors.New("no file to read was found in the source: " + advice)
}
