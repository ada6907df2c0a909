// Package s3 implements sources and stores on S3 and compatible services.
package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/httpclient"
)

// bucket is the client that source and store share.
type bucket struct {
	name   string
	client *minio.Core
	policy httpclient.ClientPolicy
}

// openBucket also returns the key in address, verbatim: s3:// URLs are not percent-encoded.
func openBucket(address string, settings config.S3, policy httpclient.ClientPolicy) (*bucket, string, error) {
	scheme, rest, _ := strings.Cut(address, "://")
	name, key, _ := strings.Cut(rest, "/")
	if !strings.EqualFold(scheme, "s3") || strings.Contains(name, ":") || s3utils.CheckValidBucketName(name) != nil {
		// The message omits address, which may contain credentials.
		return nil, "", errors.New("an S3 location must have the form s3://bucket/prefix, with a valid bucket name and no credentials")
	}
	if key != "" {
		if err := storage.CheckPath(strings.TrimSuffix(key, "/")); err != nil {
			return nil, "", fmt.Errorf(`s3://%s has "//", "." or ".." in its path`, rest)
		}
	}
	service, err := resolveServiceConfig(settings)
	if err != nil {
		return nil, "", err
	}
	client, err := minio.NewCore(service.endpoint.Host, &minio.Options{
		Creds: credentials.New(service.provider), Secure: service.endpoint.Scheme == "https", Region: service.region,
		Transport: transport{policy}, MaxRetries: 1,
	})
	if err != nil {
		return nil, "", fmt.Errorf("create the S3 client: %w", err)
	}
	return &bucket{name, client, policy}, key, nil
}

// transport preserves what minio-go would discard: the Retry-After header, and the raw keys in a list of uploads.
type transport struct{ httpclient.ClientPolicy }

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if etag, ok := request.Context().Value(ifMatchKey{}).(string); ok && request.Method == http.MethodDelete {
		request = request.Clone(request.Context())
		request.Header.Set("If-Match", etag)
	}
	response, err := t.ClientPolicy.RoundTrip(request)
	if err == nil && response.Header.Get("Retry-After") != "" && httpclient.NewStatusError(response.StatusCode).Retryable {
		return nil, httpclient.NewResponseError(response)
	}
	if err == nil && request.Method == http.MethodGet && strings.Contains(request.URL.RawQuery, "uploads=") {
		return disableKeyDecoding(response)
	}
	return response, err
}

func (*bucket) Capabilities() storage.Capabilities {
	return storage.Capabilities{Remote: true, AtomicWrites: true}
}

func (b *bucket) formatURL(key string) string { return "s3://" + b.name + "/" + key }

// toPrefix returns key with one trailing slash, or "" if key is empty.
func toPrefix(key string) string { return strings.TrimPrefix(strings.TrimSuffix(key, "/")+"/", "/") }

// doWithRetry retries call on transient errors, and adds action and key to the final error.
func (b *bucket) doWithRetry(ctx context.Context, action, key string, call func() error) error {
	if err := b.policy.Do(ctx, func() error { return translateError(call()) }); err != nil {
		return fmt.Errorf("%s %s: %w", action, b.formatURL(key), err)
	}
	return nil
}

func translateError(err error) error {
	errorResponse, ok := errors.AsType[minio.ErrorResponse](err)
	if !ok {
		if urlErr, ok := err.(*url.Error); ok { //nolint:errorlint // Only the outermost, which repeats the address.
			return urlErr.Err
		}
		return err
	}
	statusErr := httpclient.NewStatusError(errorResponse.StatusCode)
	// The server's message is omitted, because it may include the request's credentials.
	statusErr.Detail = errorResponse.Code
	switch errorResponse.Code {
	case minio.NoSuchBucket:
		statusErr.Detail = "the bucket does not exist"
		statusErr.Sentinel = nil
	case minio.AccessDenied, "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken":
		statusErr.Detail += "; check the AWS credentials and what they allow"
	case minio.AuthorizationHeaderMalformed, minio.InvalidRegion, "PermanentRedirect", "301 Moved Permanently":
		statusErr.Detail += strings.TrimSpace("; set s3.region to the bucket's region " + errorResponse.Region)
	case "RequestTimeout", "InternalError", "SlowDown", "ConditionalRequestConflict", "OperationAborted":
		statusErr.Retryable = true
	}
	return statusErr
}

// newObject truncates the time to seconds, because listings are more precise than headers.
func newObject(path string, info minio.ObjectInfo) storage.Object {
	return storage.Object{Path: path, Size: info.Size, ETag: strings.Trim(info.ETag, `"`), Modified: info.LastModified.UTC().Truncate(time.Second)}
}

func (b *bucket) stat(ctx context.Context, key, path string) (object storage.Object, err error) {
	err = b.doWithRetry(ctx, "stat", key, func() error {
		info, err := b.client.StatObject(ctx, b.name, key, minio.StatObjectOptions{})
		object = newObject(path, info)
		return err
	})
	return object, err
}

func (b *bucket) open(ctx context.Context, key string, version storage.Object) *httpclient.File {
	return b.policy.Open(ctx, b.formatURL(key), version, func(ctx context.Context, byteRange httpclient.Range) (httpclient.Response, error) {
		var options minio.GetObjectOptions
		if version.ETag != "" {
			options.Set("If-Match", `"`+version.ETag+`"`)
		}
		if header := byteRange.FormatHeader(); header != "" {
			options.Set("Range", header)
		}
		body, info, header, err := b.client.GetObject(ctx, b.name, key, options)
		switch err = translateError(err); {
		case httpclient.HasStatus(err, http.StatusPreconditionFailed), httpclient.HasStatus(err, http.StatusRequestedRangeNotSatisfiable):
			// Some stores also return these statuses for a missing object.
			if _, err := b.stat(ctx, key, ""); errors.Is(err, fs.ErrNotExist) {
				return httpclient.Response{}, errors.Unwrap(err)
			}
			return httpclient.Response{}, storage.ErrChanged
		case err != nil:
			return httpclient.Response{}, err
		}
		// Not every store supports If-Match, or lists ETags.
		if actual := newObject("", info); (version.ETag != "" && actual.ETag != version.ETag) ||
			(version.ETag == "" && !version.Modified.IsZero() && !actual.Modified.Equal(version.Modified)) {
			_ = body.Close()
			return httpclient.Response{}, storage.ErrChanged
		}
		return httpclient.NewResponse(body, header), nil
	})
}
