package s3

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/millrace-io/millrace/internal/storage"
)

// A staged file is an incomplete multipart upload. Its Handle is the upload ID and the ETags of
// its parts, separated by spaces.

const (
	uploadPartSize     = 16 << 20
	maxUploadParts     = 10_000
	maxConcurrentParts = 4
	abortTimeout       = 5 * time.Second
)

func (s *store) Stage(ctx context.Context, names []string, contents []*storage.Spool) ([]storage.Staged, error) {
	staged := make([]storage.Staged, len(names))
	err := forEachParallel(ctx, len(names), maxConcurrentRequests, func(_ context.Context, i int) (err error) {
		defer contents[i].Discard()
		// Use the outer ctx: cancellation by another upload's error would lose the ID that aborts this one.
		staged[i].Name = names[i]
		staged[i].Handle, err = s.uploadSpool(ctx, names[i], contents[i])
		return err
	})
	if err == nil {
		return staged, nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
	defer cancel()
	for _, file := range staged {
		if uploadID, _, _ := strings.Cut(file.Handle, " "); uploadID != "" {
			_ = s.abortUpload(ctx, s.prefix+file.Name, uploadID) // The next writer's CleanStaging retries this.
		}
	}
	return nil, err
}

// uploadSpool returns a handle even with an error, once there is an upload to abort.
func (s *store) uploadSpool(ctx context.Context, name string, content *storage.Spool) (string, error) {
	key, err := s.resolveKey(name)
	if err != nil {
		return "", err
	}
	blob, err := content.Open()
	if err != nil {
		return "", err
	}
	defer blob.Close()
	var uploadID string
	err = s.doWithRetry(ctx, "upload", key, func() (err error) {
		uploadID, err = s.client.NewMultipartUpload(ctx, s.name, key, minio.PutObjectOptions{})
		return err
	})
	if err != nil {
		return "", err
	}
	size := max(uploadPartSize, blob.Size()/maxUploadParts+1)
	etags := make([]string, max(1, (blob.Size()+size-1)/size))
	err = forEachParallel(ctx, len(etags), maxConcurrentParts, func(ctx context.Context, i int) error {
		start := int64(i) * size
		part := io.NewSectionReader(blob, start, min(size, blob.Size()-start))
		digest, err := computeSHA256(part)
		if err != nil {
			return err
		}
		return s.doWithRetry(ctx, "upload", key, func() error {
			stored, err := s.client.PutObjectPart(ctx, s.name, key, uploadID, i+1, cloneReader(part), part.Size(),
				minio.PutObjectPartOptions{Sha256Hex: digest, DisableContentSha256: true})
			etags[i] = stored.ETag
			return err
		})
	})
	return uploadID + " " + strings.Join(etags, " "), err
}

func (s *store) Publish(ctx context.Context, files []storage.Staged) error {
	missing, err := s.findMissing(ctx, files, "publish", func(ctx context.Context, key, uploadID string, parts []minio.CompletePart) (bool, error) {
		_, err := s.client.CompleteMultipartUpload(ctx, s.name, key, uploadID, parts, minio.PutObjectOptions{})
		return err == nil, err
	})
	if err != nil {
		return err
	}
	return storage.NewMissingStagedError(s.Location(), missing)
}

func (s *store) FindMissingStaged(ctx context.Context, files []storage.Staged) ([]storage.Staged, error) {
	missing, err := s.findMissing(ctx, files, "list the uploaded parts of", func(ctx context.Context, key, uploadID string, _ []minio.CompletePart) (bool, error) {
		page, err := s.client.ListObjectParts(ctx, s.name, key, uploadID, 0, 1)
		// A staged upload has at least one part. Some stores return an empty page for an unknown uploadID.
		return len(page.ObjectParts) > 0, err
	})
	if !errors.Is(err, fs.ErrPermission) {
		return missing, err
	}
	// A writer needs no s3:ListMultipartUploadParts. This is only the fallback,
	// because some stores, such as MinIO, do not list uploads by prefix.
	uploads, err := s.listUploads(ctx)
	if err != nil {
		return nil, err
	}
	uploadIDs := make(map[string]bool, len(uploads))
	for _, upload := range uploads {
		uploadIDs[upload.UploadID] = true
	}
	return s.findMissing(ctx, files, "find the upload of", func(_ context.Context, _, uploadID string, _ []minio.CompletePart) (bool, error) {
		return uploadIDs[uploadID], nil
	})
}

// uploadRequest sends one request about a multipart upload, and reports whether the upload existed.
type uploadRequest func(ctx context.Context, key, uploadID string, parts []minio.CompletePart) (bool, error)

// findMissing sends request for each file, and returns the files that have neither an upload nor an object.
// It checks the upload first: in the other order, a concurrent Publish could evade both checks.
func (s *store) findMissing(ctx context.Context, files []storage.Staged, action string, request uploadRequest) ([]storage.Staged, error) {
	exists := make([]bool, len(files))
	err := forEachParallel(ctx, len(files), maxConcurrentRequests, func(ctx context.Context, i int) error {
		key, err := s.resolveKey(files[i].Name)
		if err != nil {
			return err
		}
		uploadID, parts, err := parseHandle(files[i].Handle)
		if err != nil {
			return fmt.Errorf("%s %s: %w", action, s.formatURL(key), err)
		}
		err = s.doWithRetry(ctx, action, key, func() (err error) {
			exists[i], err = request(ctx, key, uploadID, parts)
			if minio.ToErrorResponse(err).Code == minio.NoSuchUpload {
				return nil
			}
			return err
		})
		if err != nil || exists[i] {
			return err
		}
		_, err = s.stat(ctx, key, files[i].Name)
		exists[i] = err == nil
		return storage.IgnoreMissing(err)
	})
	if err != nil {
		return nil, err
	}
	var missing []storage.Staged
	for i, file := range files {
		if !exists[i] {
			missing = append(missing, file)
		}
	}
	return missing, nil
}

func parseHandle(handle string) (uploadID string, parts []minio.CompletePart, err error) {
	fields := strings.Fields(handle)
	if len(fields) < 2 {
		return "", nil, fmt.Errorf("invalid upload handle %q: expected an upload ID and at least one ETag", handle)
	}
	for i, etag := range fields[1:] {
		parts = append(parts, minio.CompletePart{PartNumber: i + 1, ETag: etag})
	}
	return fields[0], parts, nil
}

func (s *store) abortUpload(ctx context.Context, key, uploadID string) error {
	return storage.IgnoreMissing(s.doWithRetry(ctx, "abort the upload of", key, func() error {
		return s.client.AbortMultipartUpload(ctx, s.name, key, uploadID)
	}))
}
