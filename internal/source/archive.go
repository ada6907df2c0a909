package source

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/local"
	"github.com/millrace-io/millrace/internal/storage/registry"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

// collisionSuffix is what an archived file's name gains, before its extensions, if
// the archive has another file at its path.
var collisionSuffix = regexp.MustCompile(`~\d+((?:\.[^/]*)?)$`)

// GetArchiveNames returns the paths that the file name with this ID may get in an archive, in order.
func GetArchiveNames(name string, fileID int64) []string {
	directory, base := path.Split(name)
	stem, _, _ := strings.Cut(base, ".")
	return []string{name, fmt.Sprintf("%s%s~%d%s", directory, stem, fileID, base[len(stem):])}
}

// getDeliveredName returns the path that the file name had before it was archived.
func (r *ResolvedSource) getDeliveredName(name string) string {
	if !r.IsArchive {
		return name
	}
	return trimCollisionSuffix(name)
}

func trimCollisionSuffix(name string) string { return collisionSuffix.ReplaceAllString(name, "$1") }

// openArchive returns the source that reads the files that were moved from settings to location.
func openArchive(settings config.Source, location, output string) (*Source, error) {
	settings.Path = strings.TrimSuffix(location, "/") + "/"
	settings.Marker, settings.Cleanup = "", config.Cleanup{}
	if settings.Name != "" {
		settings.Name += "/archive"
	}
	archive, err := newSource(settings, output)
	if err == nil {
		archive.IsArchive = true
	}
	return archive, err
}

// withConfiguredArchives validates the clean-up settings, and appends the archives to set.
func (set Set) withConfiguredArchives(output string) (_ Set, err error) {
	for _, source := range set {
		cleanup := source.Settings.Cleanup
		_, cleanable := source.Storage.(storage.Cleaner)
		switch {
		case (cleanup.Mode == config.Archive) != (cleanup.Path != "") && cleanup.Mode != "off":
			return nil, config.Errorf("cleanup: mode archive needs a path, and a path needs mode archive")
		case !cleanup.IsEnabled():
			continue
		case !cleanable:
			return nil, config.Errorf("cleanup: the files of %s cannot be moved or deleted: give that source cleanup: {mode: off}", RedactURL(source.Settings.Path))
		case cleanup.Mode == config.Delete:
			continue
		case registry.IsURL(cleanup.Path) != source.Remote:
			return nil, config.Errorf("cleanup: the archive %s and the source %s must both be local, or both in S3", RedactURL(cleanup.Path), RedactURL(source.Settings.Path))
		}
		for _, other := range set {
			if other.Archive != nil && other.Settings.Cleanup.Path == cleanup.Path && other.Settings.Path != source.Settings.Path && !other.readsLike(source) {
				return nil, config.Errorf("cleanup: %s and %s are read with different options or path columns, so they cannot share the archive %s: give each source its own cleanup",
					other.Settings.Path, source.Settings.Path, cleanup.Path)
			}
		}
		if source.Archive, err = openArchive(source.Settings, cleanup.Path, output); err != nil {
			return nil, err
		}
		set = append(set, source.Archive)
	}
	return set, nil
}

func (s *Source) readsLike(other *Source) bool {
	hasCaptures := slices.ContainsFunc(slices.Concat(s.Settings.Glob, other.Settings.Glob), capturePattern.MatchString)
	return s.ReadFingerprint == other.ReadFingerprint && (!hasCaptures || slices.Equal(s.Settings.Glob, other.Settings.Glob))
}

// WithArchives returns set and the archives that the ledger's sources have had, so that
// archived files are found even without the clean-up settings.
func (set Set) WithArchives(known []ledger.Source, output string) (Set, error) {
	set = slices.Clip(set)
	for _, stored := range known {
		for _, location := range stored.Archives {
			archive, err := openArchive(stored.ToConfig(), location, output)
			if err != nil {
				return nil, err
			}
			archive.Settings.Name, archive.archivedRoot = "", stored.Root
			set = append(set, archive)
		}
	}
	return set, nil
}

// resolveArchive sets r.archiveRoot, and excludes it from r's listings.
func (r *ResolvedSource) resolveArchive(ctx context.Context) (err error) {
	if r.Archive == nil {
		return nil
	}
	if r.Remote {
		r.archiveRoot, _, err = r.Archive.Storage.ResolveRoot(ctx)
	} else {
		r.archiveRoot, err = local.CanonicalizePath(r.Archive.Settings.Path) // It may not exist yet.
	}
	if r.archiveRoot = filepath.ToSlash(r.archiveRoot); err != nil {
		return err
	}
	for _, pair := range [][2]string{{r.archiveRoot, r.Root}, {r.outputs[0], r.archiveRoot}} {
		if _, inside := ledger.RelativePath(pair[0], pair[1]+"/"); inside {
			return config.Errorf("cleanup: the archive %s contains the source, or is inside the output: choose another path", r.archiveRoot)
		}
	}
	r.ExcludeOutput(r.archiveRoot)
	return nil
}

// GetArchiveLocation returns the location of the file name in r's archive.
func (r *ResolvedSource) GetArchiveLocation(name string) string { return r.archiveRoot + "/" + name }

// addArchive adds archive, unless it does not exist. One from the ledger is read with
// the current options and credentials of its source.
func (r *ResolvedSources) addArchive(ctx context.Context, archive *Source) {
	if indices := r.indicesByRoot[archive.archivedRoot]; len(indices) == 1 {
		settings := r.owners[indices[0]].Settings
		settings.Name = ""
		if current, err := openArchive(settings, archive.Settings.Path, archive.outputs[0]); err == nil {
			archive = current
		}
	}
	if resolved, err := archive.Resolve(ctx); err == nil {
		r.addOwner(resolved)
	}
}
