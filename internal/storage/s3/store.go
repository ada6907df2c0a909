package s3

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/httpclient"
)

const (
	maxConcurrentRequests = 16
	// conditionalPutProbeName stays in the output, so that later writers need only one request.
	conditionalPutProbeName = storage.MetadataDir + "/conditional-put"
)

type store struct {
	*bucket
	prefix   string
	stateDir string
}

// NewStore returns a store below a prefix. It sends no request.
func NewStore(url string, settings config.S3) (storage.Store, error) {
	return newStore(url, settings, httpclient.DefaultClientPolicy)
}

func newStore(address string, settings config.S3, policy httpclient.ClientPolicy) (storage.Store, error) {
	opened, key, err := openBucket(address, settings, policy)
	if err != nil {
		return nil, err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, fmt.Errorf("an output on S3 needs a local cache directory: %w", err)
	}
	s := &store{bucket: opened, prefix: toPrefix(key)}
	identity := sha256.Sum256([]byte(opened.client.EndpointURL().Host + " " + s.Location()))
	s.stateDir = filepath.Join(cache, "millrace", hex.EncodeToString(identity[:8]))
	return s, nil
}

func (s *store) Location() string      { return strings.TrimSuffix(s.formatURL(s.prefix), "/") }
func (s *store) LocalStateDir() string { return s.stateDir }

func (s *store) resolveKey(name string) (string, error) {
	return s.prefix + name, storage.CheckPath(name)
}

func (s *store) List(ctx context.Context, directory string) ([]storage.Object, error) {
	directory = toPrefix(directory)
	if directory != "" {
		if err := storage.CheckPath(strings.TrimSuffix(directory, "/")); err != nil {
			return nil, err
		}
	}
	var objects []storage.Object
	keep := func(path string, _ bool) bool { return directory+path != storage.MetadataDir }
	err := s.list(ctx, s.prefix+directory, keep, func(object storage.Object) error {
		object.Path = directory + object.Path
		objects = append(objects, object)
		return nil
	}, nil)
	storage.SortByPath(objects)
	return objects, err
}

// Open reads a small file, such as a ledger entry, with the request that returns its size.
func (s *store) Open(ctx context.Context, name string) (*storage.Blob, error) {
	key, err := s.resolveKey(name)
	if err != nil {
		return nil, err
	}
	var blob *storage.Blob
	err = s.doWithRetry(ctx, "read", key, func() error {
		body, info, _, err := s.client.GetObject(ctx, s.name, key, minio.GetObjectOptions{})
		if err != nil {
			return err
		}
		defer body.Close()
		if info.Size > httpclient.MaxCachedFileSize {
			file := s.open(ctx, key, newObject(name, info))
			blob = &storage.Blob{SectionReader: io.NewSectionReader(file, 0, info.Size), Closer: file}
			return nil
		}
		data, err := io.ReadAll(body)
		blob = &storage.Blob{SectionReader: newSectionReader(data), Closer: http.NoBody}
		return err
	})
	if err != nil {
		return nil, err
	}
	return blob, nil
}

func newSectionReader(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

// cloneReader gives each attempt its own offset, because a failed attempt may still be reading.
func cloneReader(content *io.SectionReader) io.Reader {
	return io.NewSectionReader(content, 0, content.Size())
}

// computeSHA256 returns the digest that is signed with a request, so that the store rejects a corrupt body.
func computeSHA256(content *io.SectionReader) (string, error) {
	hash := sha256.New()
	_, err := io.Copy(hash, cloneReader(content))
	return hex.EncodeToString(hash.Sum(nil)), err
}

// put never uses a multipart upload, because only a single PUT carries the If-None-Match condition.
func (s *store) put(ctx context.Context, name string, content *io.SectionReader, ifNotExists bool) error {
	key, err := s.resolveKey(name)
	if err != nil {
		return err
	}
	digest, err := computeSHA256(content)
	if err != nil {
		return err
	}
	options := minio.PutObjectOptions{DisableContentSha256: true}
	if ifNotExists {
		options.SetMatchETagExcept("*")
	}
	err = s.doWithRetry(ctx, "write", key, func() error {
		_, err := s.client.PutObject(ctx, s.name, key, cloneReader(content), content.Size(), "", digest, options)
		return err
	})
	if httpclient.HasStatus(err, http.StatusPreconditionFailed) {
		return &fs.PathError{Op: "write", Path: s.formatURL(key), Err: fs.ErrExist}
	}
	return err
}

func (s *store) Put(ctx context.Context, name string, data []byte) error {
	return s.put(ctx, name, newSectionReader(data), false)
}

func (s *store) PutNew(ctx context.Context, name string, content *storage.Spool) error {
	blob, err := content.Open()
	if err != nil {
		return err
	}
	defer blob.Close()
	return s.put(ctx, name, blob.SectionReader, true)
}

// forEachParallel calls do for 0 to count-1 on up to concurrency goroutines. The first error cancels ctx.
func forEachParallel(ctx context.Context, count, concurrency int, do func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	for i := range count {
		group.Go(func() error { return do(ctx, i) })
	}
	return group.Wait()
}

func (s *store) Remove(ctx context.Context, names ...string) error {
	return forEachParallel(ctx, len(names), maxConcurrentRequests, func(ctx context.Context, i int) error {
		key, err := s.resolveKey(names[i])
		if err != nil {
			return err
		}
		return storage.IgnoreMissing(s.doWithRetry(ctx, "delete", key, func() error {
			return s.client.RemoveObject(ctx, s.name, key, minio.RemoveObjectOptions{})
		}))
	})
}

func (s *store) Begin(ctx context.Context, epoch int64) (*storage.Staging, error) {
	if err := s.checkConditionalPut(ctx); err != nil {
		return nil, err
	}
	directory := storage.StagingDir(s.stateDir, epoch)
	if err := os.MkdirAll(directory, 0o700); err != nil {
		return nil, err
	}
	return &storage.Staging{Disk: storage.OS, Dir: directory}, nil
}

// checkConditionalPut verifies that the store rejects a second conditional write of the same key.
func (s *store) checkConditionalPut(ctx context.Context) error {
	for range 2 {
		err := s.put(ctx, conditionalPutProbeName, newSectionReader([]byte("Shows that this store honours If-None-Match.\n")), true)
		if errors.Is(err, fs.ErrExist) {
			return nil
		} else if err != nil && !httpclient.HasStatus(err, http.StatusNotImplemented) {
			return err
		}
	}
	unsupportedErr := fmt.Errorf("%s cannot be an output: the store does not support conditional writes (If-None-Match), "+
		"so two writers could overwrite each other's commits; upgrade it or write to a directory", s.Location())
	return errors.Join(unsupportedErr, s.Remove(ctx, conditionalPutProbeName))
}
