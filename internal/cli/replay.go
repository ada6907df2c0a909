package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/millrace-io/millrace/internal/app"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/result"
)

func (inv *invocation) newReplayCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "replay -c FILE",
		Short: "Backfill by replaying the files stream",
		Long: `Ingest the files in the broker's files stream again, with the current settings.
Their rows are replaced in the pipeline's table or, with -o, written to a new
one. Files that are missing or changed are reported, and keep their rows.
If selected files are no longer in their source, the summary counts them as
missing and the exit code is 3.`,
		Example: `  millrace replay -c pipeline.yaml --since 7d
  millrace replay -c pipeline.yaml --since 2024-05-01 --until 2024-06-01 -o may --format csv`,
	}
	settings := addConfigFlags(command, "dry-run", "workers", "memory")
	var choice app.Choice
	addTimeFlag(command, &choice.Since, "since", "only files published on the files stream (not modified) since this time")
	addTimeFlag(command, &choice.Until, "until", "only files published until this time")
	command.Flags().Uint64Var(&choice.FromSequence, "from-seq", 0, "start at this sequence `number` of the files stream")
	addGlobFlag(command, &choice.Glob)
	outputFlags := addSettingFlags(command, "output", "format", "compression", "partition-by")
	command.Flags().Lookup("output").Usage = "write to this new table instead of the pipeline's"
	command.Flags().Lookup("format").Usage = "the new table's format (default: the pipeline's)"
	job := inv.newJob(command)

	command.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) > 0 {
			return newUsageError(command, "replay requires a pipeline file with -c FILE, and no argument; without one, use: millrace retry OUTPUT --glob '**'")
		}
		cfg, err := settings.loadFile()
		if err != nil {
			return err
		}
		if !choice.Until.IsZero() && choice.Until.Before(choice.Since) {
			return newUsageError(command, "--until is before --since")
		}
		newOutput, err := buildReplayOutput(command, cfg, outputFlags)
		if err != nil {
			return err
		}
		return job.run(func(ctx context.Context, options app.Options) (*result.Summary, error) {
			return app.Replay(ctx, withoutDaemonOptions(cfg), choice, newOutput, options)
		})
	}
	return command
}

// buildReplayOutput returns the pipeline's output settings overridden by flags, or nil if
// -o is not set.
func buildReplayOutput(command *cobra.Command, cfg config.Config, flags config.Flags) (*config.Output, error) {
	isSet := command.Flags().Changed
	if !isSet("output") {
		if isSet("format") || isSet("compression") || isSet("partition-by") {
			return nil, newUsageError(command, "--format, --compression and --partition-by describe a new table: name it with -o")
		}
		return nil, nil
	}
	if isSet("format") { // The pipeline's format-specific settings may be invalid for this format.
		cfg.Output = config.Output{PartitionBy: cfg.Output.PartitionBy, S3: cfg.Output.S3}
	}
	flags.Apply(&cfg)
	return &cfg.Output, nil
}
