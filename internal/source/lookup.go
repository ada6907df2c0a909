package source

import (
	"cmp"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/millrace-io/millrace/internal/storage/http"
	"github.com/millrace-io/millrace/internal/storage/registry"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

// FindFilesByPath returns the ledger's files that path identifies. path names a file or a
// directory, and is absolute, relative to the working directory, or relative to a source.
func FindFilesByPath(state *ledger.State, path string) []*ledger.File {
	files, _ := FindFileOrDirectory(state, path)
	return files
}

// FindFileOrDirectory is FindFilesByPath, and also reports whether path names a file.
func FindFileOrDirectory(state *ledger.State, path string) (files []*ledger.File, isFile bool) {
	candidates := getCandidateLocations(state, path)
	for _, location := range candidates {
		if file := state.Files[location]; file != nil && !slices.Contains(files, file) {
			files = append(files, file)
		}
	}
	if len(files) > 0 {
		return files, true
	}
	for _, file := range state.Files {
		if slices.ContainsFunc(candidates, func(directory string) bool { _, below := ledger.RelativePath(directory, file.Path); return below }) {
			files = append(files, file)
		}
	}
	if isFile = len(files) == 0; isFile {
		files = findMovedFiles(state, candidates)
	}
	slices.SortFunc(files, func(a, b *ledger.File) int { return strings.Compare(a.Path, b.Path) })
	return files, isFile && len(files) > 0
}

// findMovedFiles returns the files that were ingested at one of locations, and have moved since.
func findMovedFiles(state *ledger.State, locations []string) (files []*ledger.File) {
	var hashes []int64
	for _, location := range locations {
		hashes = append(hashes, ledger.HashPath(location))
	}
	for _, file := range state.Files {
		if slices.Contains(hashes, file.FirstPath) {
			files = append(files, file)
		}
	}
	return files
}

// RedactURL removes a URL's user, password and query. It keeps the query digest of a location.
func RedactURL(path string) string {
	scheme, rest, isURL := strings.Cut(path, "://")
	if !isURL {
		return path
	}
	rest, query, _ := strings.Cut(rest, "?")
	host, _, _ := strings.Cut(rest, "/")
	redacted := scheme + "://" + rest[strings.LastIndexByte(host, '@')+1:]
	if http.IsDigestQuery(query) {
		digestAndName, _, _ := strings.Cut(query, "?")
		redacted += "?" + digestAndName
	}
	return redacted
}

// getURLLocations returns the locations that the file or directory at address may have in a ledger.
func getURLLocations(address string) []string {
	locations := []string{strings.TrimSuffix(address, "/")}
	redacted := strings.TrimSuffix(RedactURL(address), "/")
	unescaped, _ := url.PathUnescape(redacted)
	_, query, _ := strings.Cut(address, "?")
	query, _, _ = strings.Cut(query, "#")
	suffix := http.FormatRootSuffix(query)
	if suffix == "" || http.IsDigestQuery(query) {
		return append(locations, redacted, cmp.Or(unescaped, redacted))
	}
	// The suffix follows the source's root, which can end at any segment.
	for _, location := range []string{redacted, unescaped} {
		for end := strings.Index(location, "://") + len("://"); end <= len(location); end++ {
			if end == len(location) || location[end] == '/' {
				locations = append(locations, location[:end]+suffix+location[end:])
			}
		}
	}
	return locations
}

func getCandidateLocations(state *ledger.State, path string) []string {
	if registry.IsURL(path) {
		return getURLLocations(path)
	}
	var locations []string
	if absolute, err := filepath.Abs(path); err == nil {
		locations = append(locations, filepath.ToSlash(absolute))
		// The file may have been deleted, or be a symbolic link that is recorded under its own name.
		if directory, err := filepath.EvalSymlinks(filepath.Dir(absolute)); err == nil {
			locations = append(locations, filepath.ToSlash(filepath.Join(directory, filepath.Base(absolute))))
		}
		if resolved, err := filepath.EvalSymlinks(absolute); err == nil {
			locations = append(locations, filepath.ToSlash(resolved))
		}
	}
	for _, known := range state.Sources {
		locations = append(locations, known.Root+"/"+filepath.ToSlash(filepath.Clean(path)))
	}
	return locations
}

// MatchesPatterns reports whether location, relative to one of sources, matches one of patterns.
// If patterns is empty, every location matches.
func MatchesPatterns(sources []ledger.Source, patterns []Pattern, location string) bool {
	return len(patterns) == 0 || slices.ContainsFunc(sources, func(known ledger.Source) bool {
		name, below := ledger.RelativePath(known.Root, location)
		for i := 0; !below && i < len(known.Archives); i++ {
			name, below = ledger.RelativePath(known.Archives[i], location)
			name = trimCollisionSuffix(name)
		}
		return below && FirstMatch(patterns, name) != nil
	})
}
