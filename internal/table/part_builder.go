package table

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

// maxBuilders bounds the encoders, and thus the memory, of one commit.
const maxBuilders = 4

const spoolBufferSize = 256 << 10

// partBuilder writes the parts of one commit to spools.
type partBuilder struct {
	staging *storage.Staging
	format  *Format

	mu      sync.Mutex
	created []*storage.Spool
	idle    []*encoderState
}

// encoderState is what one goroutine reuses from part to part.
type encoderState struct {
	encoder format.Encoder
	buffer  *bufio.Writer
}

// buildParts builds the planned parts, and lists them in the plan's entry.
func (b *partBuilder) buildParts(ctx context.Context, plan *partPlan) ([]string, []*storage.Spool, error) {
	names := make([]string, len(plan.parts))
	spools := make([]*storage.Spool, len(plan.parts))
	plan.entry.Parts = make([]*ledger.Part, len(plan.parts))
	builders, ctx := errgroup.WithContext(ctx)
	builders.SetLimit(min(runtime.GOMAXPROCS(0), maxBuilders))
	for i, spec := range plan.parts {
		names[i] = spec.name
		builders.Go(func() (err error) {
			if spools[i], err = b.buildPart(ctx, spec); err == nil {
				plan.entry.Parts[i], err = plan.describePart(spec, spools[i])
			}
			if err != nil {
				return fmt.Errorf("write %s: %w", spec.name, err)
			}
			return nil
		})
	}
	err := builders.Wait()
	return names, spools, err
}

func (p *partPlan) describePart(spec *partSpec, content *storage.Spool) (part *ledger.Part, err error) {
	part = &ledger.Part{Name: spec.name, Sequence: spec.sequence, Size: content.Size, Checksum: content.Checksum(), ColumnCount: len(p.fields)}
	for _, in := range spec.inputs {
		part.RowRanges = appendRowRanges(part.RowRanges, filterKeptRanges(in.rowRanges))
	}
	if p.format.TableFormat.Capabilities().Versioned {
		part.At = p.entry.At.UnixMilli()
	}
	part.Statistics, err = p.format.TableFormat.ComputeStatistics(content)
	return part, err
}

func appendRowRanges(rowRanges, more []ledger.RowRange) []ledger.RowRange {
	for _, rowRange := range more {
		if last := len(rowRanges) - 1; last >= 0 && rowRanges[last].FileID == rowRange.FileID && rowRanges[last].Commit == rowRange.Commit {
			rowRanges[last].Rows += rowRange.Rows
		} else {
			rowRanges = append(rowRanges, rowRange)
		}
	}
	return rowRanges
}

func (b *partBuilder) buildPart(ctx context.Context, spec *partSpec) (*storage.Spool, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if len(spec.inputs) == 1 {
		if in := &spec.inputs[0]; in.spool != nil && !in.dropsRows() && schema.EqualFields(in.fields, spec.fields) {
			return in.spool, nil
		}
	}
	if spec.reencode || !slices.ContainsFunc(spec.inputs, func(in partInput) bool { return b.canConcatenate(&in, spec.fields) }) {
		return b.reencode(ctx, spec.fields, spec.inputs)
	}
	var opener lazyOpener
	defer opener.close()
	files := make([]*io.SectionReader, len(spec.inputs))
	for i, in := range spec.inputs {
		if !b.canConcatenate(&in, spec.fields) {
			spool, err := b.reencode(ctx, spec.fields, []partInput{in})
			if err != nil {
				return nil, err
			}
			in = partInput{open: SpoolSection{Spool: spool, Length: spool.Size}.Open, size: spool.Size}
		}
		files[i] = opener.newReader(ctx, &in)
	}
	return b.writeSpool(func(state *encoderState) error { return b.format.Output.Concatenate(state.buffer, spec.fields, files) })
}

func (b *partBuilder) canConcatenate(in *partInput, fields []schema.Field) bool {
	if in.dropsRows() {
		return false
	}
	return schema.EqualFields(in.fields, fields) ||
		b.format.Output.ConcatenateFillsNulls && !slices.ContainsFunc(in.fields, func(field schema.Field) bool { return !slices.Contains(fields, field) })
}

func (b *partBuilder) writeSpool(write func(*encoderState) error) (*storage.Spool, error) {
	spool, err := b.staging.Create()
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	b.created = append(b.created, spool)
	state := &encoderState{}
	if last := len(b.idle) - 1; last >= 0 {
		state, b.idle = b.idle[last], b.idle[:last]
	}
	b.mu.Unlock()
	if state.buffer == nil {
		state.buffer = bufio.NewWriterSize(nil, spoolBufferSize)
	}
	state.buffer.Reset(spool)
	err = errors.Join(write(state), state.buffer.Flush(), spool.Close())
	b.mu.Lock()
	defer b.mu.Unlock()
	b.idle = append(b.idle, state)
	return spool, err
}
