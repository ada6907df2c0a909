// Package registry selects the storage backend for a location by its URL scheme.
// To add a scheme, add one entry to backends.
package registry

import (
	"slices"
	"strings"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/http"
	"github.com/millrace-io/millrace/internal/storage/local"
	"github.com/millrace-io/millrace/internal/storage/s3"
)

type backend struct {
	// schemes are in lower case. The backend for local paths has none.
	schemes []string
	// description names the backend's locations in error messages.
	description string
	openSource  func(config.Source) (storage.Source, error)
	// openStore is nil for a read-only backend.
	openStore func(config.Output) (storage.Store, error)
}

var backends = []backend{
	{
		description: "a path",
		openSource: func(source config.Source) (storage.Source, error) {
			return local.NewSource(source.Path, source.FollowLinks), nil
		},
		openStore: func(output config.Output) (storage.Store, error) { return local.NewStore(output.Path, storage.OS) },
	},
	{
		schemes:     []string{"http", "https"},
		description: "an http(s):// URL",
		openSource:  func(source config.Source) (storage.Source, error) { return http.NewSource(source.Path, source.Access) },
	},
	{
		schemes:     []string{"s3"},
		description: "an s3:// prefix",
		openSource:  func(source config.Source) (storage.Source, error) { return s3.NewSource(source.Path, source.S3) },
		openStore:   func(output config.Output) (storage.Store, error) { return s3.NewStore(output.Path, output.S3) },
	},
}

// IsURL reports whether location has the syntax of a URL, with any scheme. It is for
// parsing user input. For the behavior of a Store or Source, use its Capabilities.
func IsURL(location string) bool { return strings.Contains(location, "://") }

// OpenStore returns the store at output.Path. It sends no request and changes nothing.
func OpenStore(output config.Output) (storage.Store, error) {
	if output.Path == "" {
		return nil, config.Errorf("no output is given: add -o OUTPUT, or output.path to the pipeline file")
	}
	selected, scheme := findBackend(output.Path)
	if selected.openStore == nil {
		supported := describeBackends(func(b backend) bool { return b.openStore != nil })
		return nil, config.Errorf("the output must be %s, not a %s:// location", supported, scheme)
	}
	return selected.openStore(output)
}

// OpenSource returns the source at source.Path, which must not contain a glob.
// It sends no request. Every error is a *config.Error.
func OpenSource(source config.Source) (storage.Source, error) {
	if err := CheckURLSyntax(source.Path); err != nil {
		return nil, err
	}
	selected, scheme := findBackend(source.Path)
	if selected.openSource == nil {
		supported := describeBackends(func(b backend) bool { return b.openSource != nil })
		return nil, config.Errorf("a source must be %s, not a %s:// location", supported, scheme)
	}
	opened, err := selected.openSource(source)
	if err != nil {
		return nil, &config.Error{Err: err}
	}
	return opened, nil
}

// findBackend returns the zero backend if the scheme of location is not supported.
func findBackend(location string) (selected backend, scheme string) {
	scheme, _, isURL := strings.Cut(location, "://")
	scheme = strings.ToLower(scheme)
	for _, candidate := range backends {
		if isURL && slices.Contains(candidate.schemes, scheme) || !isURL && len(candidate.schemes) == 0 {
			return candidate, scheme
		}
	}
	return backend{}, scheme
}

// CheckURLSyntax rejects mistyped source URLs, such as "s3:/bucket" and "https//host".
func CheckURLSyntax(location string) error {
	if IsURL(location) {
		return nil
	}
	location = strings.ToLower(location)
	for _, candidate := range backends {
		for _, scheme := range candidate.schemes {
			if strings.HasPrefix(location, scheme+":") || strings.HasPrefix(location, scheme+"//") {
				// The message omits location, which may contain a password.
				return config.Errorf("a source starts like a URL, but without ://")
			}
		}
	}
	return nil
}

// describeBackends lists the backends that match include, as "a, b or c".
func describeBackends(include func(backend) bool) string {
	var descriptions []string
	for _, candidate := range backends {
		if include(candidate) {
			descriptions = append(descriptions, candidate.description)
		}
	}
	last := len(descriptions) - 1
	return strings.Join(descriptions[:last], ", ") + " or " + descriptions[last]
}
