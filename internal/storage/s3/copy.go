package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"

	"github.com/minio/minio-go/v7"

	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/httpclient"
)

// These are variables so that tests can lower them.
var (
	maxSingleCopySize int64 = 5 << 30
	copyPartSize      int64 = 256 << 20
)

// minio-go returns an empty ETag for an error in the body of a 200 response.
var errCopyFailed = errors.New("the server reported an error after it had accepted the copy")

// objectCopy is a server-side copy of one version of an object.
type objectCopy struct {
	from, to       *bucket
	fromKey, toKey string
	version        storage.Object
}

func hasSameETag(object, other storage.Object) bool {
	return object.ETag != "" && object.ETag == other.ETag && object.Size == other.Size
}

// copyIfAbsent returns the object at toKey once it has the version's bytes, and fails with fs.ErrExist if it has others.
func (c *objectCopy) copyIfAbsent(ctx context.Context) (storage.Object, error) {
	// Stat first, because some stores ignore If-None-Match.
	target, err := c.to.stat(ctx, c.toKey, "")
	if errors.Is(err, fs.ErrNotExist) {
		copyObject := c.copyWhole
		if c.version.Size > maxSingleCopySize {
			copyObject = c.copyInParts
		}
		etag, copyErr := copyObject(ctx)
		// A 412 may be for either condition, and some stores ignore that on the source.
		if _, err := c.from.statVersion(ctx, c.fromKey, c.version); err != nil {
			return storage.Object{}, err
		}
		target, err = c.to.stat(ctx, c.toKey, "")
		if err != nil && copyErr != nil {
			err = copyErr
		}
		if errors.Is(err, fs.ErrNotExist) { // To the caller, this would mean that the original is missing.
			err = errors.New(err.Error())
		}
		if err == nil && copyErr == nil && hasSameETag(target, newObject("", minio.ObjectInfo{ETag: etag, Size: c.version.Size})) {
			return target, nil
		}
	}
	if err != nil || hasSameETag(target, c.version) {
		return target, err
	}
	return target, c.compareContent(ctx, target)
}

// compareContent reads both objects, because multipart uploads and encryption give equal bytes different ETags.
func (c *objectCopy) compareContent(ctx context.Context, target storage.Object) error {
	if target.Size == c.version.Size {
		original, existing := c.from.open(ctx, c.fromKey, c.version), c.to.open(ctx, c.toKey, target)
		defer original.Close()
		defer existing.Close()
		if isEqual, err := storage.HasEqualContent(ctx, original, existing); isEqual || err != nil {
			return err
		}
	}
	return fmt.Errorf("%s is another file: %w", c.to.formatURL(c.toKey), fs.ErrExist)
}

func (c *objectCopy) newSourceCondition() map[string]string {
	if c.version.ETag == "" {
		return map[string]string{}
	}
	return map[string]string{"X-Amz-Copy-Source-If-Match": `"` + c.version.ETag + `"`}
}

// writeIfAbsent calls write with isConditional true, and again with false if the store does not implement If-None-Match.
func (c *objectCopy) writeIfAbsent(ctx context.Context, write func(isConditional bool) (etag string, err error)) (etag string, err error) {
	for _, isConditional := range []bool{true, false} {
		err = c.to.doWithRetry(ctx, "copy to", c.toKey, func() (err error) {
			if etag, err = write(isConditional); err == nil && etag == "" {
				return errCopyFailed
			}
			return err
		})
		if !httpclient.HasStatus(err, http.StatusNotImplemented) {
			break
		}
	}
	return etag, err
}

func (c *objectCopy) copyWhole(ctx context.Context) (etag string, err error) {
	return c.writeIfAbsent(ctx, func(isConditional bool) (string, error) {
		headers := c.newSourceCondition()
		if isConditional {
			headers["If-None-Match"] = "*"
		}
		info, err := c.to.client.CopyObject(ctx, c.from.name, c.fromKey, c.to.name, c.toKey, headers, minio.CopySrcOptions{}, minio.PutObjectOptions{})
		return info.ETag, err
	})
}

func (c *objectCopy) copyInParts(ctx context.Context) (etag string, err error) {
	// The upload of a call that crashed would be billed until it is aborted. A failure here loses no data.
	uploader := &store{bucket: c.to, prefix: c.toKey}
	uploads, _ := uploader.listUploads(ctx)
	for _, upload := range uploads {
		if upload.Key == c.toKey {
			_ = uploader.abortUpload(ctx, c.toKey, upload.UploadID)
		}
	}
	uploadID, err := c.startUpload(ctx)
	if err != nil {
		return "", err
	}
	parts, err := c.copyParts(ctx, uploadID)
	if err == nil {
		etag, err = c.writeIfAbsent(ctx, func(isConditional bool) (string, error) {
			var options minio.PutObjectOptions
			if isConditional {
				options.SetMatchETagExcept("*")
			}
			info, err := c.to.client.CompleteMultipartUpload(ctx, c.to.name, c.toKey, uploadID, parts, options)
			return info.ETag, err
		})
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
		defer cancel()
		_ = uploader.abortUpload(ctx, c.toKey, uploadID)
	}
	return etag, err
}

// startUpload sets the metadata that a single copy would keep.
func (c *objectCopy) startUpload(ctx context.Context) (uploadID string, err error) {
	err = c.to.doWithRetry(ctx, "copy to", c.toKey, func() error {
		info, err := c.from.client.StatObject(ctx, c.from.name, c.fromKey, minio.StatObjectOptions{})
		if err == nil {
			uploadID, err = c.to.client.NewMultipartUpload(ctx, c.to.name, c.toKey, minio.PutObjectOptions{
				ContentType: info.ContentType, ContentEncoding: info.Metadata.Get("Content-Encoding"), UserMetadata: info.UserMetadata,
			})
		}
		return err
	})
	return uploadID, err
}

func (c *objectCopy) copyParts(ctx context.Context, uploadID string) ([]minio.CompletePart, error) {
	partSize := max(copyPartSize, c.version.Size/maxUploadParts+1)
	parts := make([]minio.CompletePart, (c.version.Size+partSize-1)/partSize)
	err := forEachParallel(ctx, len(parts), maxConcurrentParts, func(ctx context.Context, i int) error {
		start := int64(i) * partSize
		return c.to.doWithRetry(ctx, "copy to", c.toKey, func() (err error) {
			parts[i], err = c.to.client.CopyObjectPart(ctx, c.from.name, c.fromKey, c.to.name, c.toKey, uploadID,
				i+1, start, min(partSize, c.version.Size-start), c.newSourceCondition())
			if err == nil && parts[i].ETag == "" {
				return errCopyFailed
			}
			return err
		})
	})
	return parts, err
}
