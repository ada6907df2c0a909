// Package http reads a file, or the files of a directory index, over HTTP(S).
package http

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/httpclient"
)

type source struct {
	*client
	configuredURL *url.URL // without credentials

	mutex      sync.Mutex
	cachedRoot *sourceRoot

	ancestorsChecked atomic.Bool // no ancestor of the root is a table
}

// sourceRoot is a source that has been resolved to a directory or a single file.
type sourceRoot struct {
	address  *url.URL // of the single file, or of the directory with a trailing slash
	fileName string
}

// NewSource returns a source for one URL or a directory index. It sends no request.
func NewSource(url string, access config.Access) (storage.Source, error) {
	return newSource(url, access, httpclient.DefaultClientPolicy)
}

func newSource(address string, access config.Access, policy httpclient.ClientPolicy) (storage.Source, error) {
	configuredURL, err := url.Parse(address)
	if err != nil || !isHTTPURL(configuredURL) {
		// The error of url.Parse would include the credentials.
		return nil, errors.New("a source is not a valid http:// or https:// URL; percent-encode any special character in it")
	}
	client, err := newClient(configuredURL.User, access, policy)
	if err != nil {
		return nil, err
	}
	configuredURL = configuredURL.ResolveReference(configuredURL) // Resolves "." and "..".
	configuredURL.User = nil
	configuredURL.Fragment = ""
	configuredURL.RawQuery = strings.ReplaceAll(configuredURL.RawQuery, " ", "%20")
	return &source{client: client, configuredURL: configuredURL}, nil
}

func (*source) Capabilities() storage.Capabilities { return storage.Capabilities{Remote: true} }

// isStoredRoot reports whether the source was opened from a ledger's root that has a query digest.
// Such a source sends no request. It still resolves, so that the error reaches each of its files.
func (s *source) isStoredRoot() bool { return IsDigestQuery(s.configuredURL.RawQuery) }

func (s *source) getRoot(ctx context.Context) (*sourceRoot, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.cachedRoot != nil {
		return s.cachedRoot, nil
	}
	if s.isStoredRoot() {
		return nil, config.Errorf("the source %s needs its URL's query, of which the table stores only a digest: give the pipeline file with -c FILE, or run the pipeline with the whole URL, which completes a retry",
			formatRedactedURL(s.configuredURL))
	}
	root := &sourceRoot{address: s.configuredURL}
	switch {
	case s.configuredURL.Path == "":
		root.address = appendPath(s.configuredURL, "/")
	case !strings.HasSuffix(s.configuredURL.Path, "/"):
		// Servers redirect a directory's URL to the same URL with a trailing slash.
		_, target, err := s.head(ctx, s.configuredURL)
		if err != nil {
			return nil, err
		}
		name := path.Base(s.configuredURL.Path)
		// A directory of another name is an alias or a login page, which fetchIndex distinguishes.
		isOtherDirectory := path.Ext(name) == "" && target.hasHTMLType && strings.HasSuffix(target.address.Path, "/")
		if isOtherDirectory || strings.HasSuffix(target.address.Path, "/"+name+"/") {
			root.address = appendPath(s.configuredURL, "/")
		} else {
			root.fileName = name
		}
	}
	s.cachedRoot = root
	return root, nil
}

// appendPath appends suffix to the path of address. It keeps the query, which may be a signature
// for the whole directory.
func appendPath(address *url.URL, suffix string) *url.URL {
	extended := *address
	// Some servers, such as S3, decode an unescaped "+" as a space.
	escaped := strings.ReplaceAll((&url.URL{Path: suffix}).EscapedPath(), "+", "%2B")
	extended.Path = address.Path + suffix
	extended.RawPath = address.EscapedPath() + escaped
	return &extended
}

func (s *source) resolveURL(ctx context.Context, name string) (*url.URL, error) {
	root, err := s.getRoot(ctx)
	if err != nil {
		return nil, err
	}
	if err := storage.CheckSourcePath(name, root.fileName); err != nil {
		return nil, err
	}
	if root.fileName != "" {
		return root.address, nil
	}
	if !isSafePath(name) {
		return nil, storage.NewOutsideRootError(name)
	}
	return appendPath(root.address, name), nil
}

// isSafePath also rejects ".." between backslashes, which a Windows server would resolve.
func isSafePath(name string) bool {
	return storage.CheckPath(strings.ReplaceAll(name, `\`, "/")) == nil
}

func (s *source) ResolveRoot(ctx context.Context) (location, fileName string, err error) {
	if s.isStoredRoot() {
		digest, _, _ := strings.Cut(s.configuredURL.RawQuery, "/")
		return formatRedactedURL(s.configuredURL) + "?" + digest, "", nil
	}
	root, err := s.getRoot(ctx)
	if err != nil {
		return "", "", err
	}
	directory := *root.address
	directory.Path = strings.TrimSuffix(path.Dir(directory.Path), "/")
	return formatRedactedURL(&directory) + FormatRootSuffix(directory.RawQuery), root.fileName, nil
}

func (s *source) List(ctx context.Context, keep func(string, bool) bool, visit func(storage.Object) error) error {
	root, err := s.getRoot(ctx)
	if err != nil {
		return err
	}
	if root.fileName == "" {
		return walk(ctx, s.client, root.address, keep, visit)
	}
	return storage.ListSingleFile(ctx, s, root.fileName, keep, visit)
}

func (s *source) Stat(ctx context.Context, name string) (storage.Object, error) {
	address, err := s.resolveURL(ctx, name)
	if err != nil {
		return storage.Object{}, err
	}
	object, _, err := s.head(ctx, address)
	object.Path = name
	return object, err
}

// redirectTarget is the resource that a request reached after any redirects.
type redirectTarget struct {
	address     *url.URL
	hasHTMLType bool
}

// head returns the metadata of address, without Path.
func (c *client) head(ctx context.Context, address *url.URL) (object storage.Object, target redirectTarget, err error) {
	sendRequest := func(method string, byteRange httpclient.Range) error {
		response, err := c.send(ctx, method, address, byteRange)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		object = parseObjectHeaders(response)
		target = redirectTarget{response.Request.URL, hasHTMLType(response)}
		return nil
	}
	err = c.Do(ctx, func() error {
		err := sendRequest(http.MethodHead, httpclient.Range{})
		// Some servers do not support HEAD, and a signed URL may be valid only for GET.
		// Others report a length of 0 for HEAD, whatever the file's size.
		if statusErr, ok := errors.AsType[*httpclient.StatusError](err); (ok && !statusErr.Retryable) || (err == nil && object.Size == 0) {
			err = sendRequest(http.MethodGet, httpclient.Range{End: 1})
		}
		if httpclient.HasStatus(err, http.StatusRequestedRangeNotSatisfiable) {
			err = sendRequest(http.MethodGet, httpclient.Range{}) // An empty file has no first byte.
		}
		return err
	})
	if err != nil {
		return storage.Object{}, redirectTarget{}, fmt.Errorf("stat %s: %w", formatRedactedURL(address), err)
	}
	return object, target, nil
}

func (s *source) Open(ctx context.Context, version storage.Object) (storage.File, error) {
	address, err := s.resolveURL(ctx, version.Path)
	if err != nil {
		return nil, err
	}
	if version.Growing && version.Size != storage.UnknownSize {
		return s.openGrowing(ctx, address, version), nil
	}
	return s.ClientPolicy.Open(ctx, formatRedactedURL(address), version, func(ctx context.Context, byteRange httpclient.Range) (httpclient.Response, error) {
		response, err := s.fetchFile(ctx, address, version.Path, byteRange)
		if err == nil && (!isSameVersion(response.version, version) || (response.hasWeakETag && byteRange.Start > 0)) {
			_ = response.Body.Close()
			err = storage.ErrChanged
		}
		return response.Response, err
	}), nil
}

// fetchFile sends one GET for the file name. The caller checks the response's version.
func (c *client) fetchFile(ctx context.Context, address *url.URL, name string, byteRange httpclient.Range) (fileResponse, error) {
	response, err := c.send(ctx, http.MethodGet, address, byteRange)
	if httpclient.HasStatus(err, http.StatusRequestedRangeNotSatisfiable) {
		err = storage.ErrChanged
	}
	if err != nil {
		return fileResponse{}, err
	}
	decoded, err := decodeFileResponse(response, name)
	if err != nil {
		_ = response.Body.Close()
	}
	return decoded, err
}
