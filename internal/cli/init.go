package cli

import (
	"io"
	"reflect"
	"slices"

	"github.com/spf13/cobra"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/infer"
)

func (inv *invocation) newInitCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "init SOURCE...",
		Short: "Print a pipeline file for the sources",
		Long: `Sample the sources and print a commented pipeline file, with the inferred columns
and types and the flags that you give. No file is written.`,
		Example: `  millrace init examples/students > pipeline.yaml
  millrace init drop/ --encoding windows-1252 --null-values NA -o trips > pipeline.yaml`,
	}
	command.Flags().SortFlags = false
	names := []string{"output", "format"}
	for _, setting := range slices.Concat(config.ListSettings(reflect.TypeFor[config.Selection]()), config.ListSettings(reflect.TypeFor[config.ReadOptions]())) {
		names = append(names, setting.Flag)
	}
	flags := addSettingFlags(command, names...)

	command.RunE = func(_ *cobra.Command, sources []string) error {
		if len(sources) == 0 {
			return newUsageError(command, "give a SOURCE to sample")
		}
		cfg := config.Config{Sources: newSources(sources), Output: config.Output{Path: "out", Format: "parquet"}}
		flags.Apply(&cfg)
		if err := cfg.Validate(); err != nil {
			return err
		}
		inferred, err := infer.SampleSources(command.Context(), &cfg)
		if err != nil {
			return err
		}
		_, err = io.WriteString(inv.stdout, renderInitTemplate(&cfg, inferred))
		return err
	}
	return command
}
