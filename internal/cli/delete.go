package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/millrace-io/millrace/internal/app"
	"github.com/millrace-io/millrace/internal/result"
)

func (inv *invocation) newDeleteCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "delete OUTPUT [PATH...]",
		Short: "Remove the rows of files, or matching rows",
		Long: `Remove the rows of the files that PATH names, the rows that match --where or,
given both, the matching rows of those files. The rows do not return on run,
retry, replay or a rebuild. The source files are not touched.
A pipeline file is optional; it supplies credentials.`,
		Example: `  millrace delete out 2024/march.csv
  millrace delete out --where 'day < "2020-01-01"' --dry-run
  millrace delete out --where 'email == "ann@example.com"' --purge`,
	}
	settings := addConfigFlags(command, "dry-run", "memory")
	var selection app.Deletion
	command.Flags().StringVar(&selection.Where, "where", "", "only rows for which this `filter` is true")
	command.Flags().BoolVar(&selection.Purge, "purge", false, "also remove the rows from rejects, and delete a Delta table's earlier versions")
	job := inv.newJob(command)
	job.formatHeadline = formatDeleteHeadline

	command.RunE = func(_ *cobra.Command, args []string) error {
		cfg, paths, err := settings.loadOutput(args)
		if err != nil {
			return err
		}
		if command.Flags().Changed("where") && selection.Where == "" {
			// An unset shell variable must not select every row of PATH.
			return newUsageError(command, "--where is blank: give a filter, or leave it out")
		}
		selection.Paths = paths
		return job.run(func(ctx context.Context, options app.Options) (*result.Summary, error) {
			return app.Delete(ctx, cfg, selection, options)
		})
	}
	return command
}

func formatDeleteHeadline(summary *result.Summary) string {
	rows := fmt.Sprintf("%s%s of %s", formatCount(summary.Removed, "row"),
		formatIfPositive(summary.Rows.Deleted-summary.Removed, " and %s rejected"), formatCount(summary.Files.Deleted, "file"))
	switch {
	case summary.DryRun:
		return "Dry run: would delete " + rows + "."
	case summary.Rows.Deleted == 0:
		return "There was no row to delete."
	}
	return fmt.Sprintf("Deleted %s in %.2fs.", rows, summary.Seconds)
}
