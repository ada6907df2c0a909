package table

import (
	"context"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/format/parquet"
	"github.com/millrace-io/millrace/internal/partition"
	"github.com/millrace-io/millrace/internal/policy"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/internal/transform"
)

// maxConverters bounds the memory of a conversion.
const maxConverters = 2

// PlanConversion returns the change that applies conversion. It encodes the table's rows
// again if they change, and fails with a *config.Error if one cannot be converted.
func (t *Table) PlanConversion(ctx context.Context, conversion *policy.Conversion) (*Change, error) {
	change := &Change{Kind: ledger.Admin, Settings: &conversion.Settings, Schema: conversion.Schema, renamedFields: conversion.RenamedFields}
	if !conversion.RewritesRows {
		return change, nil
	}
	segments, err := t.convertParts(ctx, conversion, t.Staging)
	if err != nil {
		return nil, err
	}
	change.Kind, change.Segments = ledger.Convert, segments
	if err := t.convertRecords(ctx, conversion, change); err != nil {
		change.discardExcept(nil, nil)
		return nil, err
	}
	return change, nil
}

// CheckConversion returns the error of PlanConversion, and writes nothing.
func (s *Snapshot) CheckConversion(ctx context.Context, conversion *policy.Conversion) (err error) {
	if conversion.RewritesRows {
		_, err = s.convertParts(ctx, conversion, nil)
	}
	return err
}

// convertParts returns the segments of all parts in order, or none if staging is nil.
func (s *Snapshot) convertParts(ctx context.Context, conversion *policy.Conversion, staging *storage.Staging) ([]Segment, error) {
	plan, err := transform.Compile(conversion.Transform)
	if err != nil {
		return nil, err
	}
	next, err := NewFormat(conversion.Settings)
	if err != nil {
		return nil, err
	}
	count := min(runtime.GOMAXPROCS(0), maxConverters)
	var converters []*converter
	group, groupCtx := errgroup.WithContext(ctx)
	for parts := range slices.Chunk(s.State.Parts, len(s.State.Parts)/count+1) {
		c := &converter{before: s, format: next, fields: conversion.Schema.Fields(), staging: staging, transformer: plan.NewTransformer()}
		c.encoder = next.Output.NewEncoder(format.EncoderOptions{Compression: next.Compression})
		c.transformer.Begin(&transform.File{Format: parquet.Input.Name, ReadOptions: conversion.ReadOptions, Stored: true, Exact: conversion.Exact})
		converters = append(converters, c)
		group.Go(func() error { return c.convertParts(groupCtx, parts) })
	}
	err = group.Wait()
	var segments []Segment
	var paths []string
	for _, c := range converters {
		segments = append(segments, c.segments...)
		for _, segment := range c.segments {
			paths = append(paths, segment.Partition)
		}
	}
	if _, pathErr := partition.NewSet(slices.Values(paths[:0]), s.Store.Capabilities().CaseInsensitive).Add(paths); err == nil && pathErr != nil {
		err = newConversionError(pathErr)
	}
	if err != nil {
		(&Change{Segments: segments}).discardExcept(nil, nil)
		return nil, err
	}
	return segments, nil
}

func newConversionError(cause error) error {
	return config.Errorf("the stored rows cannot be converted to the new settings, so the table is unchanged: %w", cause)
}
