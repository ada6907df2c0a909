package s3

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"

	"github.com/millrace-io/millrace/internal/storage"
)

func (s *store) CleanStaging(ctx context.Context, epoch int64, abandoned func(name string) bool) error {
	if err := storage.CleanStagingDirs(storage.OS, s.stateDir, epoch); err != nil {
		return err
	}
	uploads, err := s.listUploads(ctx)
	if err != nil {
		return err
	}
	uploadsToAbort := slices.DeleteFunc(uploads, func(upload minio.ObjectMultipartInfo) bool {
		name, inOutput := strings.CutPrefix(upload.Key, s.prefix)
		return !inOutput || !abandoned(name)
	})
	return forEachParallel(ctx, len(uploadsToAbort), maxConcurrentRequests, func(ctx context.Context, i int) error {
		return s.abortUpload(ctx, uploadsToAbort[i].Key, uploadsToAbort[i].UploadID)
	})
}

// listUploads returns the incomplete multipart uploads below the store's prefix, with decoded keys.
func (s *store) listUploads(ctx context.Context) ([]minio.ObjectMultipartInfo, error) {
	var uploads []minio.ObjectMultipartInfo
	for page := (minio.ListMultipartUploadsResult{IsTruncated: true}); page.IsTruncated; {
		afterKey, afterID := s.decodeUploadKey(page.NextKeyMarker), page.NextUploadIDMarker
		err := s.doWithRetry(ctx, "list the uploads in", s.prefix, func() (err error) {
			page, err = s.client.ListMultipartUploads(ctx, s.name, s.prefix, afterKey, afterID, "", keysPerPage)
			return err
		})
		if err != nil {
			return nil, err
		}
		for _, upload := range page.Uploads {
			upload.Key = s.decodeUploadKey(upload.Key)
			uploads = append(uploads, upload)
		}
	}
	return uploads, nil
}

// disableKeyDecoding prevents minio-go from decoding the keys in a list of uploads. SeaweedFS
// declares them as percent-encoded, but does not encode them.
func disableKeyDecoding(response *http.Response) (*http.Response, error) {
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(bytes.Replace(page, []byte("<EncodingType>url</EncodingType>"), nil, 1)))
	return response, nil
}

// decodeUploadKey decodes a listed key if it is encoded. Below the prefix, only a partition
// directory has special characters, and encoding would escape its "=".
func (s *store) decodeUploadKey(listed string) string {
	decoded, err := url.QueryUnescape(listed)
	if err != nil || strings.ContainsAny(listed, "= ") || !strings.HasPrefix(decoded, s.prefix) {
		return listed
	}
	return decoded
}
