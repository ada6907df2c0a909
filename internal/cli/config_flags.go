package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/storage"
	storageregistry "github.com/millrace-io/millrace/internal/storage/registry"
	"github.com/millrace-io/millrace/internal/table"
)

// configFlags holds a command's -c flag and the flags that override the pipeline file.
type configFlags struct {
	command *cobra.Command
	file    string
	flags   config.Flags
}

// addConfigFlags adds -c and a flag for each named setting to command.
func addConfigFlags(command *cobra.Command, names ...string) *configFlags {
	s := &configFlags{command: command}
	command.Flags().SortFlags = false
	command.Flags().StringVarP(&s.file, "config", "c", "", "the pipeline `file`")
	_ = command.MarkFlagFilename("config", "yaml", "yml") // It fails only for an unknown flag.
	s.flags = addSettingFlags(command, names...)
	return s
}

func addSettingFlags(command *cobra.Command, names ...string) config.Flags {
	flags := slices.DeleteFunc(config.NewFlags(), func(flag *config.Flag) bool { return !slices.Contains(names, flag.Flag) })
	for _, flag := range flags {
		added := command.Flags().VarPF(flag, flag.Flag, flag.Short, flag.Help)
		if flag.ValueKind() == "bool" {
			added.NoOptDefVal = "true"
		}
		registerChoices(command, flag.Flag, flag.Choices)
	}
	return flags
}

// load reads the pipeline file, if there is one, and applies the flags.
func (s *configFlags) load() (config.Config, error) {
	var cfg config.Config
	if s.command.Flags().Changed("config") {
		loaded, err := config.Load(s.file)
		if err != nil {
			return cfg, err
		}
		cfg = *loaded
	}
	s.flags.Apply(&cfg)
	limitMemory(cfg.Memory, s.command.Name() != "lister")
	return cfg, nil
}

// loadFile is like load, but requires a pipeline file.
func (s *configFlags) loadFile() (config.Config, error) {
	if s.file == "" {
		return config.Config{}, newUsageError(s.command, "give the pipeline file with -c FILE")
	}
	return s.load()
}

// loadOutput is like load, for commands whose first argument is OUTPUT, which a pipeline
// file may supply instead. It returns the remaining arguments.
func (s *configFlags) loadOutput(args []string) (config.Config, []string, error) {
	cfg, err := s.load()
	if err != nil {
		return cfg, nil, err
	}
	if len(args) > 0 {
		cfg.Output.Path, args = args[0], args[1:]
	}
	if cfg.Output.Path == "" {
		return cfg, nil, newUsageError(s.command, "give the table's directory as OUTPUT, or a pipeline file that names it with -c FILE")
	}
	return withoutDaemonOptions(cfg), args, nil
}

// readSnapshot is like loadOutput, and also reads the table's newest snapshot.
func (s *configFlags) readSnapshot(args []string) (*table.Snapshot, config.Config, []string, error) {
	return s.readSnapshotWith(table.ReadSnapshot, args)
}

func (s *configFlags) readSnapshotWith(read func(context.Context, storage.Store) (*table.Snapshot, error), args []string) (*table.Snapshot, config.Config, []string, error) {
	cfg, args, err := s.loadOutput(args)
	if err != nil {
		return nil, cfg, nil, err
	}
	store, err := storageregistry.OpenStore(cfg.Output)
	if err != nil {
		return nil, cfg, nil, err
	}
	snapshot, err := read(s.command.Context(), store)
	return snapshot, cfg, args, err
}

// withoutDaemonOptions clears the settings that apply only to the pipeline's long-running
// process.
func withoutDaemonOptions(cfg config.Config) config.Config {
	cfg.Watch = false
	cfg.HTTP = ""
	return cfg
}

func newSources(paths []string) []config.Source {
	sources := make([]config.Source, len(paths))
	for i, path := range paths {
		sources[i].Path = path
	}
	return sources
}
