// Package export writes one snapshot of a table as one file, or as a numbered
// series. It does not modify the table.
//
// Rows pass through three order-preserving stages: a selection decodes parts and collects
// the selected rows into chunks, a fileEncoder encodes the chunks, and a stagingDir
// publishes the complete files.
package export

import (
	"context"
	"fmt"
	"io"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/scan"
	"github.com/millrace-io/millrace/internal/shell"
	"github.com/millrace-io/millrace/internal/table"
)

// StreamPath is the Options.Path that selects Options.Stream as the destination.
const StreamPath = "-"

// largeCSVBytes is the size above which many programs and upload forms reject a CSV file.
const largeCSVBytes = 128_000_000

// Options selects the rows to export and the destination.
type Options struct {
	Path   string
	Stream io.Writer
	// Format is one of ListFormats, with or without ".gz". Empty selects it by the
	// Path's extension, or CSV for a stream.
	Format string
	// Raw disables the escaping of CSV cells that look like formulas.
	Raw bool
	// MaxSize, unless 0, splits the export into numbered files of at most this size.
	MaxSize int64

	scan.Options
	Where string
	// Limit keeps the first rows and Sample random ones. Nil means all.
	Limit, Sample *int64
	Seed          uint64
}

// Result describes a completed export.
type Result struct {
	Output string `json:"output"`
	Format string `json:"format"`
	// Commit is the snapshot's commit number: the SinceCommit of the next incremental
	// export.
	Commit int64 `json:"commit"`
	// Replaced is true if rows from before SinceCommit may have been removed from the table.
	Replaced bool   `json:"replaced,omitempty"`
	Files    []File `json:"files"`
	Rows     int64  `json:"rows"`
	Bytes    int64  `json:"bytes"`
	// EscapedCells counts the cells that were escaped with a leading apostrophe.
	EscapedCells int64 `json:"inert_cells,omitempty"`
	// FilterErrorRows counts the rows that were omitted because Where could not be evaluated
	// on them.
	FilterErrorRows int64    `json:"undecided_rows,omitempty"`
	Notes           []string `json:"notes,omitempty"`
}

// File is one file of an export.
type File struct {
	Path  string `json:"path"`
	Rows  int64  `json:"rows"`
	Bytes int64  `json:"bytes"`

	escapedCount int64
	stagedPath   string
}

// Run exports the snapshot. If a writer retires its parts first, it overwrites
// *snapshot with a newer one and exports that. After an error no file has changed,
// but Options.Stream may have received partial output.
func Run(ctx context.Context, snapshot *table.Snapshot, options Options) (result *Result, err error) {
	if err := options.validate(); err != nil {
		return nil, err
	}
	outputFormat, err := resolveFormat(options.Path, options.Format)
	if err != nil {
		return nil, err
	}
	err = scan.RetryOnMissingPart(ctx, snapshot, func() error {
		result, err = exportSnapshot(ctx, snapshot, &options, outputFormat)
		return err
	})
	return result, err
}

func (o *Options) validate() error {
	switch {
	case o.Limit != nil && o.Sample != nil:
		return config.Errorf("--limit selects the first rows and --sample random ones: give only one")
	case o.Limit != nil && *o.Limit < 0 || o.Sample != nil && *o.Sample < 0 || o.MaxSize < 0:
		return config.Errorf("--limit, --sample and --max-size cannot be negative")
	case o.Path == StreamPath && o.MaxSize > 0:
		return config.Errorf("--max-size writes several files, so it needs -o FILE")
	}
	return nil
}

func exportSnapshot(ctx context.Context, snapshot *table.Snapshot, options *Options, outputFormat fileFormat) (*Result, error) {
	rows, err := newSelection(ctx, snapshot, options)
	if err != nil {
		return nil, err
	}
	defer rows.scan.Close()
	result := &Result{Output: snapshot.Store.Location(), Format: outputFormat.String(), Commit: snapshot.State.Commit}
	encoder := newFileEncoder(outputFormat, rows.fields, options.Path != StreamPath && !options.Raw)
	if options.Path == StreamPath {
		err = exportToStream(ctx, options.Stream, encoder, rows, result)
	} else {
		err = exportToFiles(ctx, options, encoder, rows, result)
	}
	if err != nil {
		return nil, err
	}
	result.summarize(options, outputFormat, rows)
	return result, nil
}

func exportToStream(ctx context.Context, stream io.Writer, encoder *fileEncoder, rows *selection, result *Result) error {
	file, err := encoder.writeFile(stream, encoder.newUnsplitContent(ctx, rows))
	if err != nil && file.Bytes > 0 {
		return scan.MarkFinal(err)
	}
	file.Path = StreamPath
	result.Files = []File{file}
	return err
}

func exportToFiles(ctx context.Context, options *Options, encoder *fileEncoder, rows *selection, result *Result) error {
	staging, err := newStagingDir(options.Path, rows.scan.Snapshot.State, options.MaxSize > 0)
	if err != nil {
		return err
	}
	defer staging.remove()
	if options.MaxSize > 0 {
		result.Files, err = writeSplitFiles(ctx, staging, encoder, rows, options.MaxSize)
	} else {
		result.Files = make([]File, 1)
		result.Files[0], err = staging.writeFile(0, encoder, encoder.newUnsplitContent(ctx, rows))
	}
	if err != nil {
		return err
	}
	result.Notes = staging.collectWarnings(len(result.Files))
	return staging.publish(ctx, result.Files)
}

func (r *Result) summarize(options *Options, outputFormat fileFormat, rows *selection) {
	for _, file := range r.Files {
		r.Rows += file.Rows
		r.Bytes += file.Bytes
		r.EscapedCells += file.escapedCount
	}
	addNote := func(format string, args ...any) { r.Notes = append(r.Notes, fmt.Sprintf(format, args...)) }
	if last := rows.scan.Snapshot.State.LastReplaced; options.SinceCommit > 0 && last > options.SinceCommit {
		r.Replaced = true
		addNote("commit %d replaced rows, so a copy made at commit %d may contain rows that are no longer in the table: export the whole table again",
			last, options.SinceCommit)
	}
	r.FilterErrorRows = rows.filterErrorRows
	if r.FilterErrorRows > 0 {
		addNote("--where could not be evaluated on %d of the rows, which were omitted; first error: %s", r.FilterErrorRows, rows.firstFilterError)
	}
	if r.EscapedCells > 0 {
		addNote("a spreadsheet would have run %d of the cells as formulas, so they were escaped with a leading apostrophe; --raw keeps them unchanged", r.EscapedCells)
	}
	if outputFormat.isCSV() && !outputFormat.gzip && options.Path != StreamPath && options.MaxSize == 0 && r.Bytes > largeCSVBytes {
		addNote("the file is over 128 MB, which many programs reject: %s splits it", shell.Command("--max-size", "128MB"))
	}
}
