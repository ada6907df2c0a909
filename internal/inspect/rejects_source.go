package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/filename"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/format/registry"
	"github.com/millrace-io/millrace/internal/identity"
	"github.com/millrace-io/millrace/internal/source"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
)

// maxSourceFailures is the number of consecutive failures after which a remote source
// is no longer tried. Otherwise an unreachable server costs its retries for every file.
const maxSourceFailures = 3

var (
	errSourceMissing   = errors.New("the file no longer exists")
	errSourceChanged   = errors.New("the file has changed since it was ingested")
	errPreviousVersion = errors.New("some rejected rows are from a previous version of the file")
	errNoSource        = errors.New("no source in the ledger contains the file")
)

// RawTextOptions configure ReadRejectsWithRawText.
type RawTextOptions struct {
	// Sources supply credentials. A file that none of them covers is opened through
	// the ledger's source, which has none.
	Sources []config.Source
	// OnUnavailable is called at most once per file, with the reason why raw text is
	// missing from some of its rejects. It must not be nil.
	OnUnavailable func(path string, cause error)
}

// ReadRejectsWithRawText is ReadRejects, but reads withheld raw text from the source
// file if that still starts with the ingested content. A file with withheld text is
// hashed once, and then decoded once up to its last reject. A source that cannot be
// read is not an error: it is reported to options.OnUnavailable.
func ReadRejectsWithRawText(ctx context.Context, snapshot *table.Snapshot, files []*ledger.File, options RawTextOptions, visit func(Reject) error) error {
	reader := rawTextReader{
		snapshot: snapshot,
		options:  options,
		rejects:  rejectReader{store: snapshot.Store},
		decoders: registry.Inputs().NewReader(),
		recorded: map[int]*source.ResolvedSource{},
		failures: map[string][]error{},
	}
	defer reader.rejects.close()
	for _, file := range files {
		if err := reader.readFile(ctx, file, visit); err != nil {
			return err
		}
	}
	return nil
}

// rawTextReader joins stored rejects with the records of their source files.
type rawTextReader struct {
	snapshot *table.Snapshot
	options  RawTextOptions
	rejects  rejectReader
	decoders *format.Reader

	// Sources are opened on first use, because most rejects need none.
	configured    *source.ResolvedSources
	configuredErr error                          // why some of options.Sources are not in configured
	recorded      map[int]*source.ResolvedSource // by index in the ledger's sources
	failures      map[string][]error             // consecutive, by the root of a remote source
}

func (r *rawTextReader) readFile(ctx context.Context, file *ledger.File, visit func(Reject) error) error {
	var (
		cursor         *recordCursor
		openErr, cause error
	)
	findRaw := func(reject Reject) (string, error) {
		if cursor == nil && openErr == nil {
			cursor, openErr = r.openCursor(ctx, file)
		}
		if openErr != nil {
			return "", openErr
		}
		return cursor.findRaw(reject.Member, reject.Line)
	}
	defer func() {
		if cursor != nil {
			cursor.close()
		}
	}()
	for _, version := range file.Versions() {
		err := r.rejects.readVersion(ctx, file.Path, version, func(reject Reject) error {
			var err error
			switch {
			case reject.Raw != "" || reject.Line == 0:
			case version.ID != file.ID:
				err = errPreviousVersion // The ledger has no hash for it.
			default:
				reject.Raw, err = findRaw(reject)
			}
			cause = cmp.Or(cause, err)
			if ctx.Err() != nil {
				return ctx.Err()
			}
			return visit(reject)
		})
		if err != nil {
			return err
		}
	}
	if cause != nil {
		r.options.OnUnavailable(file.Path, cause)
	}
	return nil
}

// openCursor opens the ingested content of file, after verifying its hash.
func (r *rawTextReader) openCursor(ctx context.Context, file *ledger.File) (*recordCursor, error) {
	recorded, name, err := r.findRecordedSource(file.Path)
	if err != nil {
		return nil, err
	}
	owner, ownerName := r.findConfiguredSource(ctx, file.Path)
	isConfigured := owner != nil
	if !isConfigured {
		owner, ownerName = recorded, name
	}
	failures := r.failures[owner.Root]
	if len(failures) == maxSourceFailures {
		return nil, fmt.Errorf("not tried, because %d files in a row failed in %s: %w", len(failures), owner.Root, failures[0])
	}
	delete(r.failures, owner.Root)
	content, size, err := r.openVerified(ctx, owner.Source, ownerName, file)
	switch {
	case err == nil:
		// The ledger's options include any flags that overrode the pipeline file.
		return newRecordCursor(ctx, r.decoders, name, content, size, &recorded.Settings.ReadOptions), nil
	case errors.Is(err, errSourceChanged), errors.Is(err, storage.ErrChanged):
		return nil, errSourceChanged
	case errors.Is(err, fs.ErrNotExist):
		return nil, errSourceMissing
	case !owner.Remote:
		return nil, err
	case !isConfigured:
		err = cmp.Or(r.configuredErr, fmt.Errorf("%w; if the source needs credentials, give the pipeline file with -c FILE", err))
	}
	r.failures[owner.Root] = append(failures, err)
	return nil, err
}

// openVerified opens the file name, and returns how many of its bytes have the ingested content.
func (r *rawTextReader) openVerified(ctx context.Context, from *source.Source, name string, file *ledger.File) (storage.File, int64, error) {
	object, err := from.Storage.Stat(ctx, name)
	if err == nil && object.SkipReason != "" {
		err = errors.New(object.SkipReason)
	}
	if err != nil {
		return nil, 0, err
	}
	object.Growing = true
	inspector := identity.Inspector{Decoders: r.decoders}
	if comparison, err := inspector.Compare(ctx, from, object, file.Content); err != nil || comparison == messages.Rewritten {
		return nil, 0, cmp.Or(err, errSourceChanged)
	}
	size := file.Content.Size
	if filename.IsPacked(name) && !file.Content.Packed {
		size = object.Size
	}
	content, err := from.Storage.Open(ctx, object)
	return content, size, err
}

// findRecordedSource returns the first source in the ledger that selects location, or
// else the last whose root contains it, and the file's path in it. It performs no I/O
// on the source.
func (r *rawTextReader) findRecordedSource(location string) (owner *source.ResolvedSource, name string, err error) {
	for i, known := range r.snapshot.State.Sources {
		relativePath, isBelow := ledger.RelativePath(known.Root, location)
		if !isBelow {
			continue
		}
		if r.recorded[i] == nil {
			set, err := source.Open([]config.Source{known.ToConfig()}, r.snapshot.Store.Location())
			if err != nil {
				return nil, "", err
			}
			r.recorded[i] = &source.ResolvedSource{Source: set[0], Root: known.Root}
		}
		owner, name = r.recorded[i], relativePath
		if owner.Covers(name, false) {
			break
		}
	}
	if owner == nil {
		return nil, "", errNoSource
	}
	return owner, name, nil
}

// findConfiguredSource returns the owner of location among options.Sources, or nil.
func (r *rawTextReader) findConfiguredSource(ctx context.Context, location string) (owner *source.ResolvedSource, name string) {
	if r.configured == nil {
		set, err := source.Open(r.options.Sources, r.snapshot.Store.Location())
		var failures []error
		r.configured, failures = set.Resolve(ctx)
		r.configuredErr = errors.Join(append(failures, err)...)
	}
	return r.configured.FindOwner(location)
}
