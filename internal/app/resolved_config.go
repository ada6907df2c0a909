package app

import (
	"cmp"
	"log/slog"
	"math"
	"runtime"
	"slices"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format/registry"
	"github.com/millrace-io/millrace/internal/policy"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/source"
	"github.com/millrace-io/millrace/internal/storage"
	storageregistry "github.com/millrace-io/millrace/internal/storage/registry"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/internal/transform"
	"github.com/millrace-io/millrace/pkg/messages"
)

// The memory that a process needs at least, and that each worker adds for records
// near format.MaxRecordBytes, which its decoder and its encoder each hold several times.
const (
	baseMemory            = 96 << 20
	workerMemory          = 200 << 20
	partitionWorkerMemory = 300 << 20
)

// resolvedConfig is a validated Config and the objects that derive from it. It is immutable.
type resolvedConfig struct {
	cfg     config.Config
	options Options
	log     *slog.Logger
	store   storage.Store
	sources source.Set

	desired   policy.DesiredSettings
	format    *table.Format
	transform *transform.Plan
}

// configResolver completes a configuration from the table's state, and fails if they conflict.
type configResolver func(*ledger.State) (*resolvedConfig, error)

func resolveConfig(cfg config.Config, options Options) (_ *resolvedConfig, err error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	if is := options.SourceIs; is != "" && is != policy.SourceMoved && is != policy.SourceNew {
		return nil, config.Errorf("a source is %s or %s, not %q", policy.SourceMoved, policy.SourceNew, is)
	}
	c := resolvedConfig{cfg: cfg, options: options, log: cmp.Or(options.Logger, slog.New(slog.DiscardHandler)), store: options.Store}
	if c.store == nil {
		if c.store, err = storageregistry.OpenStore(cfg.Output); err != nil {
			return nil, err
		}
	}
	if c.sources, err = openSources(cfg.EffectiveSources(), c.store); err != nil {
		return nil, err
	}
	for _, source := range c.sources {
		if source.Settings.Cleanup.Mode == config.Delete && (cfg.OnDelete == config.Delete || cfg.OnChange == config.Rebuild) {
			return nil, config.Errorf("cleanup: mode delete cannot be combined with on_delete: delete or on_change: rebuild, which need the source files: use mode archive")
		}
	}
	c.desired = policy.DesiredSettings{
		TransformColumns: schema.FormatFields(options.Transform.Fields),
		Rebuild:          options.Rebuild, Force: options.Force, FromNow: options.FromNow, SourceIs: options.SourceIs,
	}
	for _, source := range c.sources {
		c.desired.ReadOptions = append(c.desired.ReadOptions, source.Settings.ReadOptions)
	}
	return c.withSettings(c.getSettings(ledger.Settings{}))
}

// resolveWithSources is resolveConfig for commands that list sources.
func resolveWithSources(cfg config.Config, options Options) (*resolvedConfig, error) {
	c, err := resolveConfig(cfg, options)
	if err == nil && len(cfg.Sources) == 0 {
		return nil, config.Errorf("no source is given: add sources to the pipeline file")
	}
	return c, err
}

func openSources(sources []config.Source, output storage.Store) (source.Set, error) {
	for i := range sources {
		readOptions := &sources[i].ReadOptions
		if err := cmp.Or(registry.Inputs().CheckOptions(readOptions), transform.CheckReadOptions(readOptions)); err != nil {
			return nil, &config.Error{Err: err}
		}
	}
	return source.Open(sources, output.Location())
}

// getSettings returns the Config's settings. The format and compression default to stored's.
func (c *resolvedConfig) getSettings(stored ledger.Settings) ledger.Settings {
	cfg := &c.cfg
	settings := ledger.Settings{
		Content: ledger.ContentSettings{
			Format: cmp.Or(cfg.Output.Format, stored.Content.Format, registry.Outputs()[0].Name), PartitionBy: cfg.Output.PartitionBy,
			Version: cfg.Version, Transform: c.options.Transform.Version,
		},
		Compression: cfg.Output.Compression, OnChange: cfg.OnChange, OnNewColumn: cfg.OnNewColumn, OnDuplicate: cfg.OnDuplicate, OnDelete: cfg.OnDelete,
		HivePartitioning: cfg.HivePartitioning,
	}
	settings.Content.SetTransformConfig(cfg.TransformConfig)
	if settings.Content.Format == stored.Content.Format {
		settings.Compression = cmp.Or(settings.Compression, stored.Compression)
	}
	return settings
}

func (c *resolvedConfig) withSettings(settings ledger.Settings) (_ *resolvedConfig, err error) {
	next := *c
	next.desired.Settings = settings
	if next.format, err = table.NewFormat(settings); err != nil {
		return nil, err
	}
	next.desired.DefaultCompression = append(slices.Clip(next.format.Output.Compressions), "none")[0]
	if next.transform, err = transform.Compile(settings.Content.GetTransformConfig()); err != nil {
		return nil, &config.Error{Err: err}
	}
	return &next, nil
}

// checkAgainst is the configResolver of a writer daemon, whose parsers cannot read the ledger.
func (c *resolvedConfig) checkAgainst(state *ledger.State) (*resolvedConfig, error) {
	next := *c
	settings := &next.desired.Settings
	settings.HivePartitioning = new(c.desired.ResolveHivePartitioning(state))
	action, err := next.desired.Reconcile(state)
	if stored := state.Settings.Content.Format; action == policy.ConvertTable && c.cfg.Output.Format == "" && settings.Content.Format != stored {
		err = config.Errorf("format was '%s' and is not set: daemons need output.format in the pipeline file", stored)
	}
	return &next, err
}

// withStoredDefaults is the configResolver that takes defaults from the table.
func (c *resolvedConfig) withStoredDefaults(state *ledger.State) (*resolvedConfig, error) {
	next, err := c.withSettings(c.getSettings(state.Settings))
	if err != nil {
		return nil, err
	}
	if next.sources, err = next.sources.WithArchives(state.Sources, c.store.Location()); err != nil {
		return nil, err
	}
	return next.checkAgainst(state)
}

// withStoredSettings is the configResolver that takes all settings from the table, and has no sources.
func (c *resolvedConfig) withStoredSettings(state *ledger.State) (*resolvedConfig, error) {
	if state.Commit == 0 {
		return nil, table.NewNotATableError(c.store)
	}
	next, err := c.withSettings(state.Settings)
	if err != nil {
		return nil, err
	}
	next.sources = nil
	return next.checkAgainst(state)
}

// withStoredSources is withStoredSettings with the table's sources, which have no credentials.
func (c *resolvedConfig) withStoredSources(state *ledger.State) (*resolvedConfig, error) {
	next, err := c.withStoredSettings(state)
	if err != nil {
		return nil, err
	}
	var sources []config.Source
	for _, stored := range state.Sources {
		sources = append(sources, stored.ToConfig())
	}
	if next.sources, err = openSources(sources, c.store); err == nil {
		next.sources, err = next.sources.WithArchives(state.Sources, c.store.Location())
	}
	return next, err
}

// getFingerprint covers what all roles must agree on. Sources may be mounted at different paths.
func (c *resolvedConfig) getFingerprint() string {
	settings := &c.desired.Settings
	shared := []any{messages.Revision, settings.Content, settings.Compression, settings.OnNewColumn, c.desired.TransformColumns}
	for _, source := range c.sources {
		if !source.IsArchive {
			shared = append(shared, source.Settings.Name, source.Settings.Selection, source.ReadFingerprint)
		}
	}
	return config.Fingerprint(shared...)
}

// getWorkerCount returns the configured number, or else one per core, as far as
// the memory budget allows.
func (c *resolvedConfig) getWorkerCount() int {
	budget := int64(c.cfg.Memory)
	if budget == 0 {
		budget = math.MaxInt64
		if limit, err := memlimit.FromCgroup(); err == nil && limit > 0 && limit < uint64(budget) {
			budget = int64(limit)
		}
	}
	perWorker := int64(workerMemory)
	if c.format.Partitions != nil {
		perWorker = partitionWorkerMemory
	}
	workers := int(max(min(int64(cmp.Or(c.cfg.Workers, runtime.GOMAXPROCS(0))), (budget-baseMemory)/perWorker), 1))
	if workers < c.cfg.Workers {
		c.log.Warn("running fewer workers to stay within the memory budget", "configured", c.cfg.Workers, "workers", workers, "budget", budget)
	}
	return workers
}
