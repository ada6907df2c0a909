package pipeline

import (
	"github.com/millrace-io/millrace/internal/app"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/result"
)

// This file converts between the public and the internal types. The compiler
// checks the struct conversions, and convert_test.go the struct literals.

func convertSlice[From, To any](values []From, convert func(From) To) (converted []To) {
	for _, value := range values {
		converted = append(converted, convert(value))
	}
	return converted
}

func (c Config) toInternal() config.Config {
	toColumn := func(rule ColumnRule) config.Column { return config.Column(rule) }
	b := c.Broker
	return config.Config{
		Name: c.Name, Version: c.Version, Sources: convertSlice(c.Sources, Source.toInternal), Output: c.Output.toInternal(),
		Broker: config.Broker{
			URL: b.URL, Credentials: b.Credentials, NKey: b.NKey, Token: b.Token, Username: b.Username, Password: b.Password,
			TLS: config.TLS(b.TLS), Replicas: b.Replicas, History: b.History, HistorySize: b.HistorySize,
		},
		Selection: config.Selection(c.Selection), ReadOptions: config.ReadOptions(c.Reading),
		TransformConfig: config.TransformConfig{
			Columns: convertSlice(c.Columns, toColumn), Types: convertSlice(c.Types, toColumn), InferTypes: c.InferTypes, Where: c.Where, Lineage: c.Lineage,
		},
		OnChange: c.OnChange, OnNewColumn: c.OnNewColumn, RuntimeOptions: config.RuntimeOptions(c.Operation),
		OnDuplicate: c.OnDuplicate, OnDelete: c.OnDelete, HivePartitioning: c.HivePartitioning, Cleanup: config.Cleanup(c.Cleanup),
	}
}

func newConfig(c *config.Config) Config {
	toRule := func(column config.Column) ColumnRule { return ColumnRule(column) }
	b, o := c.Broker, c.Output
	return Config{
		Name: c.Name, Version: c.Version, Sources: convertSlice(c.Sources, newSource),
		Output: Output{
			Path: o.Path, Format: o.Format, Compression: o.Compression, PartitionBy: o.PartitionBy, AutoCompact: o.AutoCompact, Retention: o.Retention, S3: S3(o.S3),
		},
		Broker: Broker{
			URL: b.URL, Credentials: b.Credentials, NKey: b.NKey, Token: b.Token, Username: b.Username, Password: b.Password,
			TLS: TLS(b.TLS), Replicas: b.Replicas, History: b.History, HistorySize: b.HistorySize,
		},
		Selection: Selection(c.Selection), Reading: Reading(c.ReadOptions),
		Shape: Shape{
			Columns: convertSlice(c.Columns, toRule), Types: convertSlice(c.Types, toRule), InferTypes: c.InferTypes, Where: c.Where, Lineage: c.Lineage,
		},
		OnChange: c.OnChange, OnNewColumn: c.OnNewColumn, Operation: Operation(c.RuntimeOptions),
		OnDuplicate: c.OnDuplicate, OnDelete: c.OnDelete, HivePartitioning: c.HivePartitioning, Cleanup: Cleanup(c.Cleanup),
	}
}

func (s Source) toInternal() config.Source {
	return config.Source{
		Name: s.Name, Path: s.Path, Selection: config.Selection(s.Selection), ReadOptions: config.ReadOptions(s.Reading), Cleanup: config.Cleanup(s.Cleanup),
		Access: config.Access{Headers: s.Headers, Username: s.Username, Password: s.Password, BearerToken: s.BearerToken, S3: config.S3(s.S3)},
	}
}

func newSource(s config.Source) Source {
	return Source{
		Name: s.Name, Path: s.Path, Selection: Selection(s.Selection), Reading: Reading(s.ReadOptions), Cleanup: Cleanup(s.Cleanup),
		Access: Access{Headers: s.Headers, Username: s.Username, Password: s.Password, BearerToken: s.BearerToken, S3: S3(s.S3)},
	}
}

func (o Output) toInternal() config.Output {
	return config.Output{
		Path: o.Path, Format: o.Format, Compression: o.Compression, PartitionBy: o.PartitionBy, AutoCompact: o.AutoCompact, Retention: o.Retention, S3: config.S3(o.S3),
	}
}

func (o Options) toInternal() (app.Options, error) {
	options := app.Options{Logger: o.Logger, Rebuild: o.Rebuild, Force: o.Force, FromNow: o.FromNow, SourceIs: o.SourceIs, Clock: o.clock, Store: o.store}
	if o.Progress != nil {
		options.Progress = func(progress result.Progress) { o.Progress(Progress(progress)) }
	}
	if o.Transform == nil {
		return options, nil
	}
	fields, err := o.Transform.parseFields()
	options.Transform = app.Transform{Version: o.Transform.Version, Fields: fields, NewStep: o.Transform.newStepFactory(fields)}
	return options, err
}

func newResult(s *result.Summary) *Result {
	if s == nil {
		return nil
	}
	convert := func(notes []result.FileNote) []FileNote {
		return convertSlice(notes, func(note result.FileNote) FileNote { return FileNote(note) })
	}
	return &Result{
		Output: s.Output, Format: s.Format, Glob: s.Glob, DryRun: s.DryRun, Commit: s.Commit, Files: FileCounts(s.Files), Bytes: s.Bytes, Rows: s.Rows,
		Removed: s.Removed, PartsWritten: s.PartsWritten, PartsRetired: s.PartsRetired, NewColumns: s.NewColumns, Rebuilt: s.Rebuilt,
		Problems: convert(s.Problems), Skipped: convert(s.Skipped), Notes: convert(s.Notes), Planned: convert(s.Planned),
		Table: TableTotals(s.Table), Seconds: s.Seconds,
	}
}
