// Package infer infers column types from the first rows of a sample of files.
package infer

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/format/registry"
	"github.com/millrace-io/millrace/internal/result"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/source"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/transform"
	"github.com/millrace-io/millrace/pkg/messages"
)

// The sample is spread evenly over at most maxSampledFiles files.
const (
	maxSampledFiles = 32
	maxSampledCells = 1_000_000
)

var errSampleComplete = errors.New("the sample is large enough")

// File is a listed file.
type File struct {
	Source *source.ResolvedSource
	storage.Object
}

// Result describes the listed files and their inferred columns.
type Result struct {
	Files, Sampled int
	Bytes          int64
	Extensions     map[string]int
	Columns        []messages.Column
	// Inferred are those of Columns whose type the text of the files has shown.
	Inferred []schema.Column
	Notes    []result.FileNote
	// Warnings are the Notes that name a setting that would give a column a type.
	Warnings []string
}

// SampleSources lists a pipeline's sources, and samples their files.
func SampleSources(ctx context.Context, cfg *config.Config) (*Result, error) {
	plan, err := transform.Compile(cfg.TransformConfig)
	if err != nil {
		return nil, &config.Error{Err: err}
	}
	set, err := source.Open(cfg.EffectiveSources(), "\x00")
	if err != nil {
		return nil, err
	}
	resolved, failures := set.Resolve(ctx)
	if len(failures) > 0 {
		return nil, errors.Join(failures...)
	}
	var files []File
	var notes []result.FileNote
	inputs := registry.Inputs()
	listing := resolved.NewListing(inputs)
	for _, root := range resolved.All {
		err := listing.List(ctx, root, func(object storage.Object) error {
			switch {
			case object.Err != nil:
				result.AppendNote(&notes, result.FileNote{Path: root.Location(object.Path), State: "failed", Reason: object.Err.Error()})
			case object.SkipReason != "":
				result.AppendNote(&notes, result.FileNote{Path: root.Location(object.Path), State: "skipped", Reason: object.SkipReason})
			default:
				files = append(files, File{root, object})
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	inferred := SampleFiles(ctx, inputs, plan, files, cfg.HivePartitioning == nil || *cfg.HivePartitioning)
	inferred.Notes = append(inferred.Notes, notes...)
	inferred.Files = len(files)
	inferred.Extensions = map[string]int{}
	for _, file := range files {
		inferred.Bytes += max(file.Size, 0)
		inferred.Extensions[strings.ToLower(path.Ext(file.Path))]++
	}
	return inferred, ctx.Err()
}

// SampleFiles infers column types. It sorts files in place. A file that cannot be read
// only produces a note: the parsers report the error.
func SampleFiles(ctx context.Context, inputs format.Inputs, plan *transform.Plan, files []File, hive bool) *Result {
	slices.SortFunc(files, func(a, b File) int { return strings.Compare(a.Path, b.Path) })
	inferred := &Result{}
	reader := inputs.NewReader()
	sampler := plan.NewSampler()
	inferred.Sampled = min(len(files), maxSampledFiles)
	for i := range inferred.Sampled {
		file := files[i*(len(files)-1)/max(inferred.Sampled-1, 1)]
		notes, err := sampleFile(ctx, reader, sampler, file, hive, maxSampledCells/inferred.Sampled)
		for _, note := range notes {
			result.AppendNote(&inferred.Notes, result.FileNote{Path: file.Source.Location(file.Path), Reason: note})
		}
		if err != nil && !errors.Is(err, errSampleComplete) {
			result.AppendNote(&inferred.Notes, result.FileNote{Path: file.Source.Location(file.Path), State: "failed", Reason: err.Error()})
		}
	}
	inferred.Warnings = sampler.Warnings()
	for _, warning := range inferred.Warnings {
		result.AppendNote(&inferred.Notes, result.FileNote{Reason: warning})
	}
	inferred.Columns, inferred.Inferred = schema.FormatFields(sampler.Fields()), sampler.ListInferred()
	return inferred
}

func sampleFile(ctx context.Context, reader *format.Reader, sampler *transform.Sampler, file File, hive bool, remainingCells int) ([]string, error) {
	content, err := file.Source.Storage.Open(ctx, file.Object)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	options := &file.Source.Settings.ReadOptions
	sampler.Begin(transform.File{Path: file.Path, Modified: file.Modified, ReadOptions: options, Constants: file.Source.Constants(file.Path, hive)})
	extent, err := reader.Read(file.Path, content, file.Size, options, format.Range{}, func(rows *batch.Batch) error {
		sampler.Add(rows)
		if remainingCells -= (rows.Rows + len(rows.Rejects)) * max(len(rows.Fields), 1); remainingCells <= 0 {
			return errSampleComplete
		}
		return nil
	})
	return extent.Notes, err
}
