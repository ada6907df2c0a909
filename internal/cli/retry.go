package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/millrace-io/millrace/internal/app"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/result"
)

func (inv *invocation) newRetryCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "retry OUTPUT [PATH...]",
		Short: "Ingest failed or selected files again",
		Long: `Ingest known files again: by default, the failed files and the files of missing
parts; otherwise, those that PATH, --glob and --since select. A file's new rows
replace its old ones. A held file is changed only if a PATH names it, or
--on-change or --on-duplicate is given.
A pipeline file is optional; it supplies credentials and the current settings.`,
		Example: `  millrace retry out
  millrace retry out 2024/march.csv --on-change append
  millrace retry out --glob '2024/**' --since 7d --dry-run`,
	}
	settings := addConfigFlags(command, "dry-run", "workers", "memory")
	var choice app.Choice
	addGlobFlag(command, &choice.Glob)
	addTimeFlag(command, &choice.Since, "since", "only files last ingested, failed or held (not modified) since this time")
	addChoiceFlag(command, &choice.OnChange, "on-change", "what to do with a rewritten file (default: replace if a PATH names it, else the table's on_change)",
		config.Replace, config.Append, config.Ignore, config.Hold)
	addChoiceFlag(command, &choice.OnDuplicate, "on-duplicate", "what to do with a file that is held as a duplicate (default: append if a PATH names it)", config.Append, config.Skip)
	job := inv.newJob(command)

	command.RunE = func(_ *cobra.Command, args []string) error {
		cfg, paths, err := settings.loadOutput(args)
		if err != nil {
			return err
		}
		choice.Paths = paths
		return job.run(func(ctx context.Context, options app.Options) (*result.Summary, error) {
			return app.Retry(ctx, cfg, choice, options)
		})
	}
	return command
}

func addGlobFlag(command *cobra.Command, globs *[]string) {
	command.Flags().StringArrayVar(globs, "glob", nil, "only files whose path matches this `pattern`; may be repeated")
}
