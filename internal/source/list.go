package source

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/millrace-io/millrace/internal/filename"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/local"
	"github.com/millrace-io/millrace/internal/storage/registry"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

// Listing is one scan of the sources, which caches markers and tables by directory. It is safe for concurrent use.
type Listing struct {
	sources *ResolvedSources
	formats format.Inputs
	markers directoryCache[bool]
	tables  directoryCache[*storage.Table]
}

// NewListing starts a scan. A file that matches none of formats gets a SkipReason.
func (r *ResolvedSources) NewListing(formats format.Inputs) *Listing {
	return &Listing{sources: r, formats: formats}
}

// List calls visit for each file that resolved owns.
func (l *Listing) List(ctx context.Context, resolved *ResolvedSource, visit func(storage.Object) error) error {
	overlaps := slices.ContainsFunc(l.sources.All, func(other *ResolvedSource) bool {
		return other != resolved && (strings.HasPrefix(other.Root, resolved.Root) || strings.HasPrefix(resolved.Root, other.Root))
	})
	return resolved.Storage.List(ctx, resolved.includes, func(object storage.Object) error {
		if overlaps && object.Err == nil {
			if owner, _ := l.sources.FindOwner(resolved.Location(object.Path)); owner != resolved {
				return nil
			}
		}
		if object.Err == nil && !l.hasMarker(ctx, resolved, path.Dir(object.Path)) {
			return nil
		}
		return visit(l.classify(resolved, object))
	})
}

// ErrMissing is the Err of a file that Stat did not find.
var ErrMissing = errors.New("the file no longer exists")

// Stat returns the current version of one file. It returns false if the file's directory has no marker yet.
func (l *Listing) Stat(ctx context.Context, resolved *ResolvedSource, name string) (storage.Object, bool) {
	object, err := resolved.Storage.Stat(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		err = ErrMissing
	}
	if err == nil {
		object.Table, err = l.findTable(ctx, resolved, path.Dir(name))
	}
	if err != nil {
		return storage.Object{Path: name, Err: err}, true
	}
	return l.classify(resolved, object), l.hasMarker(ctx, resolved, path.Dir(name))
}

// ErrNotCovered means that no source gives access to a location.
var ErrNotCovered = errors.New("no source covers its path")

// StatAnywhere returns the file at location, even if no source selects it. The source
// is nil if only its metadata is accessible, which is so for any local path.
func (r *ResolvedSources) StatAnywhere(ctx context.Context, location string) (*ResolvedSource, storage.Object, error) {
	resolved, name := r.FindOwner(location)
	for i := 0; resolved == nil && i < len(r.owners); i++ {
		if relative, below := ledger.RelativePath(r.owners[i].Root, location); below && r.owners[i].fileName == "" {
			resolved, name = r.owners[i], relative
		}
	}
	switch {
	case resolved != nil:
		object, err := resolved.Storage.Stat(ctx, name)
		if err == nil && object.SkipReason != "" {
			err = fs.ErrNotExist
		}
		return resolved, object, err
	case registry.IsURL(location):
		return nil, storage.Object{}, ErrNotCovered
	}
	object, err := local.StatLocation(filepath.FromSlash(location))
	return nil, object, err
}

func (l *Listing) classify(resolved *ResolvedSource, object storage.Object) storage.Object {
	switch {
	case object.Err != nil || object.SkipReason != "":
	case object.Table != nil:
		object = storage.Object{Path: object.Path, Err: newTableFileError(object.Table)}
	case object.LinkTo != "" && resolved.fileName == "" && resolved.Covers(object.LinkTo, false) && l.formats.Recognizes(object.LinkTo, &resolved.Settings.ReadOptions):
		object.SkipReason = "it is a link to " + object.LinkTo + ", which is listed too"
	case !l.formats.Recognizes(object.Path, &resolved.Settings.ReadOptions):
		object.SkipReason = "its extension is not known; --input-format says how to read it"
	case resolved.IsArchive:
	case strings.EqualFold(path.Ext(trimRotation(object.Path)), ".txt") && !resolved.requestsTextFiles():
		object.SkipReason = "a .txt file may be notes; if it is data, name it with --glob, or give --input-format csv"
	case isMillracePart(object.Path) && !resolved.requestsExplicitly("part-"):
		object.SkipReason = "it is a part of another Millrace table, and would duplicate rows if that table is built from these files or rewrites its parts; " +
			"millrace export copies a table, and --glob '**/part-*' ingests its parts anyway"
	}
	if !utf8.ValidString(object.Path) {
		object.Path = strings.ToValidUTF8(object.Path, "\uFFFD")
		if object.SkipReason == "" {
			object.Err = errors.New("its name is not UTF-8: rename it")
		}
	}
	return object
}

// trimRotation removes the suffixes of a rotated file.
func trimRotation(name string) string {
	if filename.IsRotated(name) {
		return filename.GetOriginal(name)
	}
	return name
}

func (r *ResolvedSource) requestsTextFiles() bool {
	readOptions := &r.Settings.ReadOptions
	return readOptions.InputFormat != "" || readOptions.Delimiter != 0 || r.requestsExplicitly("txt")
}

// requestsExplicitly reports whether the source is a single file, or one of its globs contains word.
func (r *ResolvedSource) requestsExplicitly(word string) bool {
	return r.fileName != "" || slices.ContainsFunc(r.Settings.Glob, func(glob string) bool { return strings.Contains(strings.ToLower(glob), word) })
}

var partNamePattern = regexp.MustCompile(`^part-\d{10}-\d{6}(-r\d+)?\.`)

func isMillracePart(name string) bool {
	base := path.Base(name)
	return strings.HasPrefix(base, "part-") && partNamePattern.MatchString(base)
}

// hasMarker reports whether directory or one of its ancestors contains the marker file.
func (l *Listing) hasMarker(ctx context.Context, resolved *ResolvedSource, directory string) bool {
	if resolved.Settings.Marker == "" {
		return true
	}
	marked, _ := l.markers.get(resolved, directory, func() (bool, error) {
		_, err := resolved.Storage.Stat(ctx, path.Join(directory, resolved.Settings.Marker))
		return err == nil || errors.Is(err, fs.ErrNotExist) && directory != "." && l.hasMarker(ctx, resolved, path.Dir(directory)), nil
	})
	return marked
}

// DeletionEvidence tells whether a source's listing shows which files were deleted. An
// empty one does not, because a missing mount looks the same.
type DeletionEvidence struct{ hasData, hasError bool }

// Add accounts for a listed object.
func (e *DeletionEvidence) Add(object *storage.Object) {
	e.hasError = e.hasError || object.Err != nil
	e.hasData = e.hasData || object.SkipReason == ""
}

// IsReliable reports whether the listing had a data file and no error.
func (e *DeletionEvidence) IsReliable() bool { return e.hasData && !e.hasError }
