package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/millrace-io/millrace/internal/app"
	"github.com/millrace-io/millrace/internal/config"
)

type roleFunc func(context.Context, config.Config, app.Options) error

// newDaemonCommands creates a command for each role. prefix precedes the role's name in
// examples.
func (inv *invocation) newDaemonCommands(prefix string) []*cobra.Command {
	return []*cobra.Command{
		inv.newDaemonCommand(prefix, "lister", app.RunLister, "Find new files and publish them as tasks",
			"Running a second lister is safe."),
		inv.newDaemonCommand(prefix, "parser", app.RunParser, "Parse the files in each task and publish their rows",
			"Any number of parsers can run, and each can be stopped at any time."),
		inv.newDaemonCommand(prefix, "writer", app.RunWriter, "Commit published rows to the table",
			"A second writer stands by, and takes over when the first one stops."),
	}
}

func (inv *invocation) newDaemonCommand(prefix, name string, runRole roleFunc, shortHelp, replicaHelp string) *cobra.Command {
	command := &cobra.Command{
		Use:   name + " -c FILE",
		Short: shortHelp,
		Long: shortHelp + ", through the NATS server set in the\npipeline file. " + replicaHelp +
			"\nOn SIGINT or SIGTERM it finishes its work and exits with 0.",
		Example: "  " + prefix + name + " -c pipeline.yaml --http :8080 --log-format json",
		Args:    cobra.NoArgs,
	}
	settings := addConfigFlags(command, "http", "workers", "memory")
	logs := addLogFlags(command)
	options := app.Options{Clock: inv.clock}
	addSettingsChangeFlags(command, &options)
	command.RunE = func(command *cobra.Command, _ []string) error {
		options.Logger = inv.newLogger(logs, inv.stderr, true)
		if err := checkSettingsChangeFlags(command, options); err != nil {
			return err
		}
		cfg, err := settings.loadFile()
		if err != nil {
			return err
		}
		return runRole(command.Context(), cfg, options)
	}
	return command
}
