package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/millrace-io/millrace/internal/app"
	"github.com/millrace-io/millrace/internal/result"
)

func (inv *invocation) newCompactCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "compact OUTPUT",
		Short:   "Merge small parts into large ones",
		Long:    "Merge the table's small parts into large ones. The rows are unchanged.\nA pipeline file is optional; it supplies credentials and the broker settings.",
		Example: "  millrace compact out",
		Args:    cobra.MaximumNArgs(1),
	}
	settings := addConfigFlags(command, "memory")
	job := inv.newJob(command)
	job.formatHeadline = formatCompactHeadline

	command.RunE = func(_ *cobra.Command, args []string) error {
		cfg, _, err := settings.loadOutput(args)
		if err != nil {
			return err
		}
		return job.run(func(ctx context.Context, options app.Options) (*result.Summary, error) {
			return app.Compact(ctx, cfg, options)
		})
	}
	return command
}

func formatCompactHeadline(summary *result.Summary) string {
	if summary.PartsRetired == 0 {
		return "There was nothing to merge."
	}
	return fmt.Sprintf("Merged %s into %d in %.2fs.", formatCount(summary.PartsRetired, "part"), summary.PartsWritten, summary.Seconds)
}
