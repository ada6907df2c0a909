package cli

import (
	"cmp"
	"context"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace-io/millrace/internal/app"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/result"
	"github.com/millrace-io/millrace/internal/shell"
	storageregistry "github.com/millrace-io/millrace/internal/storage/registry"
)

func (inv *invocation) newRunCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "run {SOURCE... -o OUTPUT | -c FILE}",
		Short: "Ingest new files from the sources into the table",
		Long: `Ingest the sources' new files into the table, then exit; with --watch, keep
running. A SOURCE is a directory, a file, an http(s) URL or an s3:// prefix.
Flags and SOURCE arguments override the pipeline file.`,
		Example: `  millrace run examples/students -o out
  millrace run drop/ -o trips --columns medallion,tip_amount:float --where 'vendor_id == "CMT"'
  millrace run drop/ -o out --format csv --glob '**/*.csv' --watch
  millrace run -c pipeline.yaml --dry-run`,
	}
	var names []string
	for _, flag := range config.NewFlags() {
		names = append(names, flag.Flag)
	}
	settings := addConfigFlags(command, names...)
	job := inv.newJob(command)
	addSettingsChangeFlags(command, &job.options)
	addChoiceFlag(command, &job.options.SourceIs, "source-is", "whether an unknown source is a known one at a new location (default: decided for each file)", "moved", "new")

	command.RunE = func(_ *cobra.Command, sources []string) error {
		cfg, err := settings.load()
		if err != nil {
			return err
		}
		if len(sources) > 0 {
			cfg.Sources = newSources(sources)
		}
		if err := inv.validateRunArgs(command, cfg, job.options); err != nil {
			return err
		}
		if cfg.DryRun {
			cfg = withoutDaemonOptions(cfg)
		}
		job.longRunning = cfg.Watch
		return job.run(func(ctx context.Context, options app.Options) (*result.Summary, error) {
			return app.Run(ctx, cfg, options)
		})
	}
	return command
}

func (inv *invocation) validateRunArgs(command *cobra.Command, cfg config.Config, options app.Options) error {
	switch {
	case len(cfg.Sources) == 0:
		return newUsageError(command, "give a SOURCE to read, or a pipeline file that has sources with -c FILE")
	case cfg.Output.Path == "":
		return newUsageError(command, "give the table's directory with -o OUTPUT, or as output in the pipeline file")
	}
	return cmp.Or(checkSettingsChangeFlags(command, options), inv.rejectSingleFileOutput(cfg.Output.Path))
}

// addSettingsChangeFlags adds the flags that tell the writer how to apply changed settings.
func addSettingsChangeFlags(command *cobra.Command, options *app.Options) {
	flags := command.Flags()
	flags.BoolVar(&options.Rebuild, "rebuild", false, "build the table again from the sources, and replace the old one when that is complete")
	flags.BoolVar(&options.Force, "force", false, "drop columns, and rebuild even if that loses the rows of deleted, rewritten or failing files")
	flags.BoolVar(&options.FromNow, "from-now", false, "apply a changed filter, or a column that was left out, to new files only")
}

func checkSettingsChangeFlags(command *cobra.Command, options app.Options) error {
	if options.Rebuild && options.FromNow {
		return newUsageError(command, "--rebuild and --from-now are mutually exclusive: --rebuild rewrites the existing rows, and --from-now keeps them")
	}
	return nil
}

// rejectSingleFileOutput returns an error if output looks like a file name. The error
// lists the commands that produce a single file.
func (inv *invocation) rejectSingleFileOutput(output string) error {
	uncompressedName := strings.TrimSuffix(strings.ToLower(output), ".gz")
	extensions := []string{".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".avro", ".xlsx"}
	if output != "-" && !slices.Contains(extensions, path.Ext(uncompressedName)) {
		return nil
	}
	if info, err := os.Stat(output); err == nil && info.IsDir() {
		return nil
	}
	directory, file := "table", output
	if output != "-" {
		directory = strings.TrimSuffix(output, path.Ext(output))
		if strings.EqualFold(path.Ext(output), ".gz") {
			directory = strings.TrimSuffix(directory, path.Ext(directory))
		}
		directory += "-table"
	}
	if storageregistry.IsURL(file) {
		file = path.Base(file)
	}
	return config.Errorf("the output is a directory of parts, so that later runs can add to it. For one file, use:\n  %s\n  %s\n"+
		"For a directory of that name, end the name with a slash.",
		shell.Command(append([]string{"millrace"}, replaceOutputArg(inv.args, directory)...)...),
		shell.Command("millrace", "export", directory, "-o", file))
}

// replaceOutputArg returns args with -o set to output and credentials redacted.
func replaceOutputArg(args []string, output string) []string {
	var filtered []string
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "--":
			return slices.Concat(filtered, []string{"-o", output}, mapToStrings(args[i:], redactCredentials))
		case arg == "-o" || arg == "--output":
			i++
		case !strings.HasPrefix(arg, "-o") && !strings.HasPrefix(arg, "--output="):
			filtered = append(filtered, redactCredentials(arg))
		}
	}
	return append(filtered, "-o", output)
}

// redactCredentials returns a placeholder if arg is a URL that may contain a password or a
// signature.
func redactCredentials(arg string) string {
	if !storageregistry.IsURL(arg) {
		return arg
	}
	if location, err := url.Parse(arg); err != nil || location.User != nil || location.RawQuery != "" {
		return "URL"
	}
	return arg
}
