package s3

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/httpclient"
)

type source struct {
	bucket        *bucket
	configuredKey string

	mutex            sync.Mutex
	resolved         bool
	prefix, fileName string

	ancestorsChecked atomic.Bool // no ancestor of prefix is a table
}

// NewSource returns a source for a prefix or a single object. It sends no request.
func NewSource(url string, settings config.S3) (storage.Source, error) {
	return newSource(url, settings, httpclient.DefaultClientPolicy)
}

func newSource(address string, settings config.S3, policy httpclient.ClientPolicy) (storage.Source, error) {
	opened, key, err := openBucket(address, settings, policy)
	if err != nil {
		return nil, err
	}
	return &source{bucket: opened, configuredKey: key}, nil
}

func (s *source) Capabilities() storage.Capabilities { return s.bucket.Capabilities() }

func (s *source) getRoot(ctx context.Context) (prefix, fileName string, err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if !s.resolved {
		isFile, err := s.isFile(ctx)
		if err != nil {
			return "", "", err
		}
		s.resolved = true
		s.prefix = toPrefix(s.configuredKey)
		if isFile {
			s.prefix, s.fileName = path.Split(s.configuredKey)
		}
	}
	return s.prefix, s.fileName, nil
}

func (s *source) isFile(ctx context.Context) (bool, error) {
	if s.configuredKey == toPrefix(s.configuredKey) {
		return false, nil
	}
	object, statErr := s.bucket.stat(ctx, s.configuredKey, "")
	if statErr == nil && object.Size > 0 {
		return true, nil
	}
	// Credentials that are limited to a prefix get a 403 for the key without its trailing slash.
	if statErr != nil && !errors.Is(statErr, fs.ErrNotExist) && !errors.Is(statErr, fs.ErrPermission) {
		return false, statErr
	}
	page, err := s.bucket.listPage(ctx, toPrefix(s.configuredKey), "", "", 1)
	switch {
	case err == nil && len(page.Contents) > 0:
		return false, nil
	case path.Ext(s.configuredKey) != "" && (err == nil || errors.Is(err, fs.ErrPermission)):
		return true, statErr
	}
	return false, err // The prefix is still empty.
}

func (s *source) resolveKey(ctx context.Context, name string) (string, error) {
	prefix, fileName, err := s.getRoot(ctx)
	if err != nil {
		return "", err
	}
	return prefix + name, storage.CheckSourcePath(name, fileName)
}

func (s *source) ResolveRoot(ctx context.Context) (location, fileName string, err error) {
	prefix, fileName, err := s.getRoot(ctx)
	if err != nil {
		return "", "", err
	}
	return strings.TrimSuffix(s.bucket.formatURL(prefix), "/"), fileName, nil
}

func (s *source) List(ctx context.Context, keep func(string, bool) bool, visit func(storage.Object) error) error {
	prefix, fileName, err := s.getRoot(ctx)
	if err != nil {
		return err
	}
	if fileName == "" {
		detector := newTableDetector(s.bucket, prefix, visit)
		return s.bucket.list(ctx, prefix, keep, detector.bufferObject, detector.processPage)
	}
	return storage.ListSingleFile(ctx, s, fileName, keep, visit)
}

func (s *source) Stat(ctx context.Context, name string) (storage.Object, error) {
	key, err := s.resolveKey(ctx, name)
	if err != nil {
		return storage.Object{}, err
	}
	return s.bucket.stat(ctx, key, name)
}

func (s *source) Open(ctx context.Context, version storage.Object) (storage.File, error) {
	key, err := s.resolveKey(ctx, version.Path)
	if err != nil {
		return nil, err
	}
	return s.bucket.open(ctx, key, version), nil
}
