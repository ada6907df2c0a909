package storagetest

import (
	"bytes"
	"crypto/md5"
	"crypto/sha256"
	"encoding/hex"
	"encoding/xml"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// The bucket and the static credentials of the test S3 servers.
const (
	Bucket    = "lake"
	AccessKey = "millrace-test"
	SecretKey = "millrace-test-secret"
)

// S3Env returns the variables, as NAME=value, that restrict a process to the S3 server at endpoint.
func S3Env(endpoint string) []string {
	return []string{
		"AWS_ENDPOINT_URL=" + endpoint, "AWS_ENDPOINT_URL_S3=", "AWS_REGION=us-east-1", "AWS_DEFAULT_REGION=",
		"AWS_ACCESS_KEY_ID=" + AccessKey, "AWS_SECRET_ACCESS_KEY=" + SecretKey, "AWS_SESSION_TOKEN=",
		"AWS_PROFILE=", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AWS_WEB_IDENTITY_TOKEN_FILE=", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=", "AWS_CONTAINER_CREDENTIALS_FULL_URI=",
		"AWS_EC2_METADATA_DISABLED=true",
	}
}

// UseS3 sets S3Env and a new cache directory for the rest of the test.
func UseS3(t testing.TB, endpoint string) {
	for _, variable := range S3Env(endpoint) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	cache := t.TempDir()
	for _, name := range []string{"XDG_CACHE_HOME", "LocalAppData"} {
		t.Setenv(name, cache)
	}
	if runtime.GOOS == "darwin" {
		t.Setenv("HOME", cache)
	}
}

// S3Options configures how an S3Server differs from Amazon S3.
type S3Options struct {
	PageSize        int // of listings; 0 means 1,000
	IgnoreCondition bool
	// RejectCondition makes a write with If-Match or If-None-Match fail with 501.
	RejectCondition bool
}

// S3Server stores Bucket in memory. It verifies the access key ID and the body digests, but not signatures.
type S3Server struct {
	*Server
	options S3Options

	stateMutex  sync.Mutex
	objects     map[string]s3Object
	uploads     map[string]*s3Upload
	uploadCount int
}

type s3Object struct {
	data     []byte
	etag     string
	modified time.Time
}

func newS3Object(data []byte) s3Object {
	sum := md5.Sum(data)
	return s3Object{data, `"` + hex.EncodeToString(sum[:]) + `"`, time.Now().UTC()}
}

// StartS3 starts a server with an empty Bucket.
func StartS3(t testing.TB, options S3Options) *S3Server {
	if options.PageSize == 0 {
		options.PageSize = 1000
	}
	s := &S3Server{options: options, objects: map[string]s3Object{}, uploads: map[string]*s3Upload{}}
	s.Server = StartServer(t, http.HandlerFunc(s.serveHTTP))
	return s
}

// Put stores an object without a request. It retains data.
func (s *S3Server) Put(key string, data []byte) {
	object := newS3Object(data)
	s.stateMutex.Lock()
	defer s.stateMutex.Unlock()
	s.objects[key] = object
}

// Objects returns the content of each key. The caller must not modify it.
func (s *S3Server) Objects() map[string][]byte {
	s.stateMutex.Lock()
	defer s.stateMutex.Unlock()
	objects := map[string][]byte{}
	for key, object := range s.objects {
		objects[key] = object.data
	}
	return objects
}

// s3Error is an XML error response.
type s3Error struct {
	XMLName xml.Name `xml:"Error"`
	Code    string
	status  int
}

func newS3Error(status int, code string) any { return s3Error{Code: code, status: status} }

func (s *S3Server) serveHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	switch response := s.handleRequest(r, body).(type) {
	case nil:
		w.WriteHeader(http.StatusNoContent)
	case s3Object:
		w.Header().Set("ETag", response.etag)
		if r.Method != http.MethodPut {
			w.Header().Set("Content-Type", "application/octet-stream")
			http.ServeContent(w, r, "", response.modified, bytes.NewReader(response.data))
		}
	default:
		if errorResponse, ok := response.(s3Error); ok {
			w.WriteHeader(errorResponse.status)
		}
		_ = xml.NewEncoder(w).Encode(response)
	}
}

func (s *S3Server) handleRequest(r *http.Request, body []byte) any {
	bucket, key, _ := strings.Cut(r.URL.Path[1:], "/")
	isCopy := r.Header.Get(copySourceHeader) != ""
	digest := sha256.Sum256(body)
	switch {
	case !strings.Contains(r.Header.Get("Authorization"), "Credential="+AccessKey+"/"):
		return newS3Error(http.StatusForbidden, "InvalidAccessKeyId")
	case bucket != Bucket:
		return newS3Error(http.StatusNotFound, "NoSuchBucket")
	case r.Method == http.MethodPut && !isCopy && r.Header.Get("X-Amz-Content-Sha256") != hex.EncodeToString(digest[:]):
		return newS3Error(http.StatusBadRequest, "XAmzContentSHA256Mismatch")
	}
	s.stateMutex.Lock()
	defer s.stateMutex.Unlock()
	if isCopy {
		return s.handleCopy(r, key)
	}
	return s.handleOperation(r, key, body)
}

// handleOperation requires stateMutex.
func (s *S3Server) handleOperation(r *http.Request, key string, body []byte) any {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		if errorResponse := s.checkConditions(r.Header, key); errorResponse != nil {
			return errorResponse
		}
	}
	query := r.URL.Query()
	object, exists := s.objects[key]
	switch {
	case query.Has("location"):
		return struct {
			XMLName xml.Name `xml:"LocationConstraint"`
		}{}
	case query.Has("uploads"), query.Has("uploadId"):
		return s.handleMultipart(r.Method, key, query, body)
	case key == "":
		return s.listObjects(query)
	case r.Method == http.MethodDelete:
		delete(s.objects, key)
		return nil
	case r.Method == http.MethodPut:
		s.objects[key] = newS3Object(body)
		return s.objects[key]
	case !exists:
		return newS3Error(http.StatusNotFound, "NoSuchKey")
	}
	return object
}

func (s *S3Server) listObjects(query url.Values) any {
	type content struct {
		Key, ETag    string
		Size         int
		LastModified time.Time
	}
	page := struct {
		XMLName                             xml.Name `xml:"ListBucketResult"`
		EncodingType, NextContinuationToken string
		IsTruncated                         bool
		Contents                            []content
	}{EncodingType: "url"}
	token, _ := hex.DecodeString(query.Get("continuation-token"))
	after := max(string(token), query.Get("start-after"))
	maxKeys := s.options.PageSize
	if requested, err := strconv.Atoi(query.Get("max-keys")); err == nil {
		maxKeys = min(maxKeys, requested)
	}
	for _, key := range slices.Sorted(maps.Keys(s.objects)) {
		if key <= after || !strings.HasPrefix(key, query.Get("prefix")) {
			continue
		}
		page.IsTruncated = len(page.Contents) == maxKeys
		if page.IsTruncated {
			break
		}
		object := s.objects[key]
		page.Contents = append(page.Contents, content{url.QueryEscape(key), object.etag, len(object.data), object.modified})
		page.NextContinuationToken = hex.EncodeToString([]byte(key))
	}
	return page
}
