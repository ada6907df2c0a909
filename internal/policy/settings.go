package policy

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/filename"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
)

// DesiredSettings are the settings that a writer starts with.
type DesiredSettings struct {
	Settings ledger.Settings
	// TransformColumns are the columns that a Go transform declares.
	TransformColumns []messages.Column
	// Original is the table that is being replayed into this one, or nil.
	Original *ledger.TableMetadata
	// ReadOptions are those of each source.
	ReadOptions []config.ReadOptions
	// DefaultCompression is the codec that the format uses if Settings names none.
	DefaultCompression string
	// Rebuild, Force, FromNow and SourceIs are the flags of those names.
	Rebuild, Force, FromNow bool
	SourceIs                string
}

// StartupAction is how a writer gets from the ledger's settings to its own.
type StartupAction int

// The startup actions.
const (
	Continue       StartupAction = iota
	UpdateSettings               // the settings change, and the rows stay
	RebuildTable
	ConvertTable // see PlanConversion
)

// Reconcile compares the settings with state's, and fails if the table's rows contradict them.
func (d *DesiredSettings) Reconcile(state *ledger.State) (StartupAction, error) {
	stored, desired := state.Settings.Content, d.Settings.Content
	differences := d.listDifferences(state)
	switch {
	case state.Commit == 0:
		return Continue, nil
	case stored.Transform != "" && desired.Transform == "" && state.Totals.Ingested > 0 && (!d.Rebuild || !d.Force):
		return Continue, fmt.Errorf("%w; --rebuild --force rebuilds the table without it, unmasked", NewTransformRequiredError(stored.Transform))
	case d.Rebuild || desired.Version > stored.Version || len(differences) > 0 && state.Totals.Ingested == 0:
		return RebuildTable, nil
	case len(differences) == 0 && len(config.Diff(state.Settings, d.Settings)) == 0:
		return Continue, nil
	case len(differences) == 0:
		return UpdateSettings, nil
	}
	_, err := d.PlanConversion(state)
	return ConvertTable, err
}

func (d *DesiredSettings) listDifferences(state *ledger.State) []config.Difference {
	differences := config.Diff(state.Settings.Content, d.Settings.Content)
	if len(d.TransformColumns) > 0 && len(state.Columns) > 0 && !slices.Equal(d.TransformColumns, state.Columns) {
		differences = append(differences, config.Difference{Key: "the list of columns", Old: fmt.Sprint(state.Columns), New: fmt.Sprint(d.TransformColumns)})
	}
	if old := cmp.Or(state.Settings.Compression, d.DefaultCompression); cmp.Or(d.Settings.Compression, old) != old && state.Settings.Content.Format == d.Settings.Content.Format {
		differences = append(differences, config.Difference{Key: "compression", Old: old, New: d.Settings.Compression})
	}
	if desired := d.Settings.HivePartitioning; desired != nil && *desired != usesHivePartitioning(state) && hasHivePaths(state) {
		differences = append(differences, config.Difference{Key: "hive_partitioning", Old: strconv.FormatBool(!*desired), New: strconv.FormatBool(*desired)})
	}
	return differences
}

// ResolveHivePartitioning returns the desired hive_partitioning, which defaults to the table's.
func (d *DesiredSettings) ResolveHivePartitioning(state *ledger.State) bool {
	if desired := d.Settings.HivePartitioning; desired != nil {
		return *desired
	}
	return usesHivePartitioning(state)
}

// usesHivePartitioning returns the table's hive_partitioning. One that was stored without
// the setting has left out the key=value directories of its files, if there were any.
func usesHivePartitioning(state *ledger.State) bool {
	if stored := state.Settings.HivePartitioning; stored != nil {
		return *stored
	}
	return !hasHivePaths(state)
}

func hasHivePaths(state *ledger.State) bool {
	for path, record := range state.Files {
		if !strings.Contains(path, "=") || !record.IsIngested() {
			continue
		}
		for _, source := range state.Sources {
			if name, below := ledger.RelativePath(source.Root, path); below && filename.HasHiveDirectory(name) {
				return true
			}
		}
	}
	return false
}

// PlanConversion returns how the table gets the settings without its sources. Its error
// names the differences that need a flag.
func (d *DesiredSettings) PlanConversion(state *ledger.State) (*Conversion, error) {
	stored, err := state.ParseSchema()
	if err != nil {
		return nil, err
	}
	conversion := &Conversion{Settings: d.Settings, Schema: stored, RenamedFields: stored.Fields(), ReadOptions: d.getValueOptions(), Exact: !d.Force}
	changes, old := &changeSet{}, &state.Settings.Content
	changesColumns := false
	for _, difference := range d.listDifferences(state) {
		switch key, text := difference.Key, difference.String(); {
		case key == "format" || key == "compression" || key == "partition_by":
			changes.applied, conversion.RewritesRows = append(changes.applied, text), true
		case key == "version" || key == "the list of columns" || key == "transform" && old.Transform == "":
			changes.needRebuild = append(changes.needRebuild, text)
		case (key == "columns" || key == "types" || key == "lineage" && old.Lineage) && old.Transform == "":
			changesColumns = true
		default:
			changes.needSources = append(changes.needSources, text)
			changesColumns = changesColumns || len(d.TransformColumns) == 0 && (key == "columns" || key == "types" || key == "lineage")
		}
	}
	if changesColumns && len(stored.Fields()) > 0 {
		d.planColumns(state, stored, conversion, changes)
	}
	conversion.changes = slices.Concat(changes.applied, changes.needForce)
	conversion.MovesRows = !slices.Equal(old.PartitionBy, d.Settings.Content.PartitionBy) || conversion.changesKeys()
	return conversion, d.checkFlags(changes)
}

// getValueOptions returns the options by which all sources parse values, or nil if they differ.
func (d *DesiredSettings) getValueOptions() *config.ReadOptions {
	shared := &config.ReadOptions{}
	for i, o := range d.ReadOptions {
		options := &config.ReadOptions{
			NullValues: o.NullValues, DecimalComma: o.DecimalComma, Thousands: o.Thousands, DateOrder: o.DateOrder, Timezone: o.Timezone, TimestampLayout: o.TimestampLayout,
		}
		if i > 0 && !reflect.DeepEqual(options, shared) {
			return nil
		}
		shared = options
	}
	return shared
}

func (d *DesiredSettings) checkFlags(changes *changeSet) error {
	const rebuildAdvice = "use the table's settings, or --rebuild to ingest every file again under the new ones"
	newError := func(differences []string, advice string) error {
		return config.Errorf("the table was written with other settings: %s; %s", strings.Join(differences, ", "), advice)
	}
	switch {
	case len(changes.needRebuild) > 0:
		return newError(changes.needRebuild, rebuildAdvice)
	case len(changes.needSources) > 0 && !d.FromNow:
		return newError(changes.needSources, rebuildAdvice+", or --from-now to apply them to new files only")
	case len(changes.needForce) > 0 && !d.Force:
		return newError(changes.needForce, "use the table's settings, or --force to delete the stored values")
	}
	return nil
}

// NewTransformRequiredError refuses to parse a table's sources without its Go
// transform, which may mask values.
func NewTransformRequiredError(version string) error {
	return config.Errorf("the table's rows go through version %q of a Go transform, which this program lacks: use the program that has it", version)
}

// NewSettings returns the Settings for a source whose read options have readFingerprint.
func (d *DesiredSettings) NewSettings(output, readFingerprint string, rebuild bool) *Settings {
	settings := &d.Settings
	fingerprinted := []any{readFingerprint, settings.Content, settings.OnChange, settings.OnNewColumn}
	if settings.OnDuplicate != "" || settings.OnDelete != "" { // The defaults keep the fingerprints that ledger version 1 stores.
		fingerprinted = append(fingerprinted, settings.OnDuplicate, settings.OnDelete)
	}
	return &Settings{
		Output: output, OnChange: settings.OnChange, Partitioned: len(settings.Content.PartitionBy) > 0, Rebuild: rebuild, Force: d.Force,
		Fingerprint: config.Fingerprint(fingerprinted...), OnDuplicate: settings.OnDuplicate, DeleteMissing: settings.OnDelete == config.Delete,
	}
}
