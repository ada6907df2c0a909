package cli

import (
	"errors"
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/millrace-io/millrace/internal/suggest"
)

func (inv *invocation) newTableCommands() []*cobra.Command {
	return []*cobra.Command{
		inv.newRunCommand(),
		inv.newInitCommand(),
		inv.newStatusCommand(),
		inv.newRejectsCommand(),
		inv.newExportCommand(),
		inv.newRetryCommand(),
		inv.newReplayCommand(),
		inv.newDeleteCommand(),
		inv.newVerifyCommand(),
		inv.newCompactCommand(),
	}
}

func (inv *invocation) newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "millrace",
		Short: "Turn files that keep arriving into one table",
		Long: `Millrace turns files that keep arriving in a directory, on a web server or in a
bucket into one table: each file exactly once and atomically, despite any crash.`,
		Example: `  millrace run drop/ -o out
  millrace run drop/ -o out --watch
  millrace init drop/ > pipeline.yaml`,
	}
	addGroup := func(group *cobra.Group, commands []*cobra.Command) {
		root.AddGroup(group)
		for _, command := range commands {
			command.GroupID = group.ID
			root.AddCommand(command)
		}
	}
	addGroup(&cobra.Group{ID: "table", Title: "Commands:"}, inv.newTableCommands())
	addGroup(&cobra.Group{ID: "daemon", Title: "Daemons, for an external NATS server:"}, inv.newDaemonCommands("millrace "))

	root.SetOut(inv.stdout) // The completion command captures its writer when it is created.
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	completion.Example = `  source <(millrace completion bash)
  millrace completion fish > ~/.config/fish/completions/millrace.fish`
	return root
}

// newProgramCommand returns the root command of the binary with the given name.
func (inv *invocation) newProgramCommand(name string) *cobra.Command {
	root := inv.newRootCommand()
	for _, daemon := range inv.newDaemonCommands("") {
		if daemon.Name() == name {
			root = daemon
			root.CompletionOptions.DisableDefaultCmd = true
		}
	}
	root.Version = getVersion()
	root.SilenceErrors, root.SilenceUsage = true, true
	root.PersistentPreRun = func(*cobra.Command, []string) { inv.argsParsed = true }
	root.SetOut(inv.stdout)
	root.SetErr(inv.stderr)
	root.SetFlagErrorFunc(suggestFlag)
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages ", " | flagHelp ") + exitCodesHelp)
	return root
}

func init() { cobra.AddTemplateFunc("flagHelp", formatFlagHelp) }

// formatFlagHelp formats the flag usages, without the [=true|false] suffix that pflag adds
// to custom boolean flags.
func formatFlagHelp(flags *pflag.FlagSet) string {
	var displayed pflag.FlagSet
	displayed.SortFlags = flags.SortFlags
	flags.VisitAll(func(flag *pflag.Flag) {
		flagCopy := *flag
		if flagCopy.Value.Type() == "bool" {
			flagCopy.Value = struct{ pflag.Value }{flag.Value}
		}
		displayed.AddFlag(&flagCopy)
	})
	return displayed.FlagUsagesWrapped(110)
}

// getVersion returns the module version, which the Go toolchain derives from the Git tag
// or commit.
func getVersion() string {
	if info, found := debug.ReadBuildInfo(); found && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func suggestFlag(command *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	if shorthands := unknown.GetSpecifiedShortnames(); shorthands != "" {
		return err
	}
	var names []string
	command.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	if nearest := suggest.FindNearest(unknown.GetSpecifiedName(), names); nearest != "" {
		return fmt.Errorf("%w; did you mean --%s?", err, nearest)
	}
	return err
}
