package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"

	"github.com/minio/minio-go/v7"

	"github.com/millrace-io/millrace/internal/retry"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/httpclient"
)

var _ storage.Cleaner = (*source)(nil)

// ifMatchKey is the context key of an If-Match header for transport to add, because
// minio.RemoveObjectOptions has no field for it. Signatures need not cover that header.
type ifMatchKey struct{}

func (s *source) Delete(ctx context.Context, version storage.Object) error {
	key, err := s.resolveKey(ctx, version.Path)
	if err != nil {
		return err
	}
	return s.bucket.deleteVersion(ctx, key, version)
}

func isSameVersion(actual, version storage.Object) bool {
	return actual.Size == version.Size && (version.ETag == "" || actual.ETag == version.ETag) &&
		(version.Modified.IsZero() || actual.Modified.Equal(version.Modified))
}

// statVersion returns the object at key, or storage.ErrChanged if it is not version.
func (b *bucket) statVersion(ctx context.Context, key string, version storage.Object) (storage.Object, error) {
	actual, err := b.stat(ctx, key, version.Path)
	if err == nil && !isSameVersion(actual, version) {
		err = fmt.Errorf("clean up %s: %w", b.formatURL(key), storage.ErrChanged)
	}
	return actual, err
}

// deleteVersion checks the version before each attempt, because some stores ignore If-Match.
func (b *bucket) deleteVersion(ctx context.Context, key string, version storage.Object) error {
	isSent := false
	err := b.doWithRetry(ctx, "delete", key, func() error {
		info, err := b.client.StatObject(ctx, b.name, key, minio.StatObjectOptions{})
		if err != nil {
			return err
		}
		actual := newObject("", info)
		if !isSameVersion(actual, version) {
			return retry.Permanent(storage.ErrChanged)
		}
		isSent = true
		if actual.ETag != "" {
			conditional := context.WithValue(ctx, ifMatchKey{}, `"`+actual.ETag+`"`)
			if err := b.client.RemoveObject(conditional, b.name, key, minio.RemoveObjectOptions{}); !isNotImplemented(err) {
				return err
			}
		}
		return b.client.RemoveObject(ctx, b.name, key, minio.RemoveObjectOptions{})
	})
	if httpclient.HasStatus(err, http.StatusPreconditionFailed) {
		// Some stores also return this status for a missing object.
		if _, statErr := b.statVersion(ctx, key, version); statErr != nil {
			err = statErr
		}
	}
	if isSent {
		return storage.IgnoreMissing(err) // The response to an earlier attempt may have been lost.
	}
	return err
}

func isNotImplemented(err error) bool {
	return httpclient.HasStatus(translateError(err), http.StatusNotImplemented)
}

// Archive leaves its copy in the archive if the original changes before it is deleted.
func (s *source) Archive(ctx context.Context, version storage.Object, archive storage.Source, path string) (storage.Object, error) {
	destination, ok := archive.(*source)
	if !ok || destination.bucket.client.EndpointURL().String() != s.bucket.client.EndpointURL().String() {
		return storage.Object{}, errors.New("the archive of an S3 source must be an s3:// prefix on the same endpoint")
	}
	key, err := s.resolveKey(ctx, version.Path)
	if err == nil {
		err = storage.CheckPath(path)
	}
	if err != nil {
		return storage.Object{}, err
	}
	c := &objectCopy{from: s.bucket, fromKey: key, to: destination.bucket, toKey: toPrefix(destination.configuredKey) + path}
	if c.from.name == c.to.name && c.fromKey == c.toKey {
		return storage.Object{}, fmt.Errorf("the archive path %s is the file itself: %w", c.to.formatURL(c.toKey), fs.ErrInvalid)
	}
	c.version, err = c.from.statVersion(ctx, key, version)
	if errors.Is(err, fs.ErrNotExist) {
		// An earlier call may have completed the move.
		if archived, statErr := c.to.stat(ctx, c.toKey, path); statErr == nil && hasSameETag(archived, version) {
			return archived, nil
		}
	}
	if err != nil {
		return storage.Object{}, err
	}
	archived, err := c.copyIfAbsent(ctx)
	if err == nil {
		err = storage.IgnoreMissing(c.from.deleteVersion(ctx, key, c.version))
	}
	if err != nil {
		return storage.Object{}, err
	}
	archived.Path = path
	return archived, nil
}
