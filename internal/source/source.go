// Package source selects the files of each configured source. It opens no other path.
package source

import (
	"cmp"
	"context"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/filename"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/http"
	"github.com/millrace-io/millrace/internal/storage/registry"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
)

// Source is one configured source. It is safe for concurrent use.
type Source struct {
	Settings config.Source
	Storage  storage.Source
	Remote   bool
	// ReadFingerprint is the fingerprint of Settings.ReadOptions.
	ReadFingerprint string
	// Archive is where clean-up moves its files, or nil.
	Archive *Source
	// IsArchive is true for a source that is never listed, and whose files are read on request.
	IsArchive bool
	// archivedRoot is the root of the source that an archive from the ledger belongs to.
	archivedRoot string
	selection    selection
	outputs      []string // excluded from listings

	resolveMutex sync.Mutex
	resolved     *ResolvedSource
	tableChecked atomic.Bool // checkNotInTable has succeeded
}

// ResolvedSource is a Source with its canonical root.
type ResolvedSource struct {
	*Source
	Root        string
	fileName    string // empty unless the source is a single file
	archiveRoot string // the canonical location of Archive
}

func openSource(settings config.Source, output string) (*Source, error) {
	// Check before splitGlob, which may move the mistyped scheme into the glob.
	if err := registry.CheckURLSyntax(settings.Path); err != nil {
		return nil, err
	}
	if registry.IsURL(settings.Path) {
		settings = splitRemoteGlob(settings)
	} else {
		settings = splitGlob(settings)
	}
	return newSource(settings, output)
}

func newSource(settings config.Source, output string) (*Source, error) {
	backend, err := registry.OpenSource(settings)
	if err != nil {
		return nil, err
	}
	selection, err := newSelection(settings.Selection)
	if err != nil {
		return nil, err
	}
	return &Source{
		Settings:        settings,
		Storage:         backend,
		Remote:          backend.Capabilities().Remote,
		ReadFingerprint: config.Fingerprint(settings.ReadOptions),
		selection:       selection,
		outputs:         []string{filepath.ToSlash(output)},
	}, nil
}

// splitGlob splits a path such as 'in/**/*.csv' into a directory and a glob, as other tools do.
func splitGlob(settings config.Source) config.Source {
	if _, err := os.Lstat(settings.Path); err == nil || len(settings.Glob) > 0 || !strings.ContainsAny(settings.Path, "*?[{") {
		return settings
	}
	directory, glob := doublestar.SplitPattern(filepath.ToSlash(settings.Path))
	settings.Path = directory
	settings.Glob = []string{glob}
	return settings
}

// A URL's glob starts at the first segment that contains "*". A URL with a query has no glob.
var remoteGlob = regexp.MustCompile(`^(\w+://[^/?#]+/(?:[^*?#]*/)?)([^/?#]*\*[^?#]*)$`)

func splitRemoteGlob(settings config.Source) config.Source {
	if match := remoteGlob.FindStringSubmatch(settings.Path); match != nil && len(settings.Glob) == 0 {
		settings.Path = match[1]
		settings.Glob = []string{match[2]}
	}
	return settings
}

// ExcludeOutput excludes another output from listings. Call it before the first listing.
func (s *Source) ExcludeOutput(output string) {
	s.outputs = append(s.outputs, filepath.ToSlash(output))
}

// Resolve determines the source's canonical root. A successful result is cached.
func (s *Source) Resolve(ctx context.Context) (*ResolvedSource, error) {
	s.resolveMutex.Lock()
	defer s.resolveMutex.Unlock()
	if s.resolved == nil {
		directory, fileName, err := s.Storage.ResolveRoot(ctx)
		if err != nil {
			return nil, err
		}
		resolved := &ResolvedSource{Source: s, Root: filepath.ToSlash(directory), fileName: fileName}
		if err := resolved.resolveArchive(ctx); err != nil {
			return nil, err
		}
		s.resolved = resolved
	}
	return s.resolved, nil
}

// ID returns the source's identifier in messages.
func (r *ResolvedSource) ID() string { return cmp.Or(r.Settings.Name, r.Root) }

// Location returns the absolute location of the relative path name.
func (r *ResolvedSource) Location(name string) string { return r.Root + "/" + name }

// Describe returns the source as it is registered with the writer. A single file becomes a directory and a glob.
func (r *ResolvedSource) Describe() messages.Source {
	selection := r.Settings.Selection
	if r.fileName != "" && !slices.ContainsFunc(selection.Glob, capturePattern.MatchString) {
		selection = config.Selection{Glob: []string{filename.EscapeGlob(r.fileName)}, FollowLinks: selection.FollowLinks}
	}
	settings, _ := json.Marshal(config.Source{Selection: selection, ReadOptions: r.Settings.ReadOptions})
	described := messages.Source{Name: r.Settings.Name, Root: r.Root, Settings: settings}
	if cleanup := r.Settings.Cleanup; cleanup.IsEnabled() {
		described.Cleanup = &messages.Cleanup{Archive: r.archiveRoot, After: time.Duration(cleanup.After)}
	}
	return described
}

func (r *ResolvedSource) includes(name string, isDir bool) bool {
	if r.fileName != "" {
		return name == r.fileName // An explicitly named file is included even if it is hidden.
	}
	if isDir && slices.Contains(r.outputs, r.Location(name)) {
		return false
	}
	return r.selection.includes(r.getDeliveredName(name), isDir)
}

// Covers reports whether a listing would include the file or directory name.
func (r *ResolvedSource) Covers(name string, isDir bool) bool {
	if name == "." || !isValidPath(name) {
		return false
	}
	for i := range len(name) {
		if name[i] == '/' && !r.includes(name[:i], true) {
			return false
		}
	}
	return r.includes(name, isDir)
}

func isValidPath(name string) bool { return fs.ValidPath(strings.ToValidUTF8(name, "?")) }

// NewStat returns object's stat, in its form in offers and the ledger.
func NewStat(object *storage.Object) messages.Stat {
	stat := messages.Stat{Size: object.Size, ETag: object.ETag, Inode: object.Inode, Changed: object.Changed}
	if !object.Modified.IsZero() {
		stat.Modified = object.Modified.UnixNano()
	}
	return stat
}

// NewObject returns the file version that status describes.
func NewObject(status *messages.FileStatus) storage.Object {
	return storage.Object{Path: status.Path, Size: status.Size, Modified: status.Modified, ETag: status.ETag, SequentialOnly: status.SequentialOnly}
}

// Set is a pipeline's sources. The first source that covers a file owns it.
type Set []*Source

// Open validates the sources' settings. It does not read the sources.
func Open(sources []config.Source, output string) (Set, error) {
	set := make(Set, len(sources))
	for i, settings := range sources {
		var err error
		if set[i], err = openSource(settings, output); err != nil {
			return nil, err
		}
	}
	return set.withConfiguredArchives(output)
}

// ResolvedSources are the sources of a Set that were resolved, in order.
type ResolvedSources struct {
	// All are the sources to list. owners has those, and then the archives.
	All, owners   []*ResolvedSource
	indicesByRoot map[string][]int // in owners
}

// Resolve returns the sources that can be resolved, and an error for each of the others.
func (set Set) Resolve(ctx context.Context) (*ResolvedSources, []error) {
	sources := &ResolvedSources{indicesByRoot: map[string][]int{}}
	var errs []error
	for _, source := range set {
		if source.IsArchive {
			sources.addArchive(ctx, source)
			continue
		}
		resolved, err := source.Resolve(ctx)
		if err == nil && resolved.fileName == "" {
			if _, inside := ledger.RelativePath(source.outputs[0], resolved.Root+"/"); inside {
				err = config.Errorf("the source %s is the output, or is inside it: choose another output", resolved.Root)
			}
		}
		if err == nil && slices.ContainsFunc(sources.indicesByRoot[resolved.Root], func(i int) bool { return resolved.differsOnlyInQuery(sources.All[i]) }) {
			err = config.Errorf("two sources are %s and differ only in signature or credential parameters, which do not distinguish files: "+
				"if they return different data, add a parameter such as feed=2 to one URL, and otherwise give both the same query", resolved.Location(resolved.fileName))
		}
		if err == nil {
			err = resolved.checkNotInTable(ctx)
		}
		if err != nil {
			errs = append(errs, err)
			continue
		}
		sources.addOwner(resolved)
		sources.All = append(sources.All, resolved)
	}
	return sources, errs
}

// ListRoots returns the roots of r.All.
func (r *ResolvedSources) ListRoots() (roots []string) {
	for _, resolved := range r.All {
		roots = append(roots, resolved.Root)
	}
	return roots
}

func (r *ResolvedSources) addOwner(resolved *ResolvedSource) {
	r.indicesByRoot[resolved.Root] = append(r.indicesByRoot[resolved.Root], len(r.owners))
	r.owners = append(r.owners, resolved)
}

// differsOnlyInQuery compares two sources with one root, whose queries can differ only in signature
// parameters. A parameter such as key or token may select the data, and other would own both files.
func (r *ResolvedSource) differsOnlyInQuery(other *ResolvedSource) bool {
	_, query, _ := strings.Cut(r.Settings.Path, "?")
	_, otherQuery, _ := strings.Cut(other.Settings.Path, "?")
	return r.Remote && r.fileName == other.fileName && !http.IsSameQuery(query, otherQuery)
}

// FindOwner returns the source that owns location, and the path relative to it.
func (r *ResolvedSources) FindOwner(location string) (owner *ResolvedSource, name string) {
	first := len(r.owners)
	for end := range len(location) {
		if location[end] != '/' {
			continue
		}
		for _, i := range r.indicesByRoot[location[:end]] {
			if i < first && r.owners[i].Covers(location[end+1:], false) {
				first, owner, name = i, r.owners[i], location[end+1:]
			}
		}
	}
	return owner, name
}

// Find returns the source that status names, or nil if it does not cover status.Path.
func (r *ResolvedSources) Find(status *messages.FileStatus) *ResolvedSource {
	for _, resolved := range r.owners {
		if resolved.ID() == status.Source && resolved.Covers(status.Path, false) {
			return resolved
		}
	}
	return nil
}
