package s3

import (
	"context"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/millrace-io/millrace/internal/storage"
)

const keysPerPage = 1000

// listPage fetches one page of a listing. minio-go's ListObjectsV2 accepts no context, so a
// cancelled call finishes in the background.
func (b *bucket) listPage(ctx context.Context, prefix, startAfter, token string, maxKeys int) (page minio.ListBucketV2Result, err error) {
	err = b.doWithRetry(ctx, "list", prefix, func() error {
		if err := ctx.Err(); err != nil {
			return err
		}
		var result minio.ListBucketV2Result
		done := make(chan error, 1)
		go func() {
			var err error
			result, err = b.client.ListObjectsV2(b.name, prefix, startAfter, token, "", maxKeys)
			done <- err
		}()
		select {
		case err := <-done:
			page = result
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	return page, err
}

// list iterates over the keys below prefix without a delimiter, which needs far fewer requests
// than a listing of each directory. It calls afterPage, unless nil, after the visits of each page.
func (b *bucket) list(ctx context.Context, prefix string, keep func(string, bool) bool, visit func(storage.Object) error,
	afterPage func(context.Context, *minio.ListBucketV2Result) error,
) error {
	directories := directoryFilter{keep: keep, kept: map[string]bool{}}
	var startAfter, token, skipped string
	for {
		page, err := b.listPage(ctx, prefix, startAfter, token, keysPerPage)
		if err != nil {
			return err
		}
		excluded := ""
		for _, info := range page.Contents {
			path, below := strings.CutPrefix(info.Key, prefix)
			// A key that ends in a slash is a directory marker.
			excluded = directories.findExcludedParent(path)
			if !below || excluded != "" || strings.HasSuffix(info.Key, "/") || !keep(path, false) {
				continue
			}
			object := newObject(path, info)
			if storage.CheckPath(path) != nil {
				object.SkipReason = `the key has "//", "." or ".." in it`
			}
			if err := visit(object); err != nil {
				return err
			}
		}
		if afterPage != nil {
			if err := afterPage(ctx, &page); err != nil {
				return err
			}
		}
		if !page.IsTruncated {
			return nil
		}
		startAfter = ""
		token = page.NextContinuationToken
		// Table detection needs a full page of a possible Iceberg log.
		if path.Base(excluded) == storage.IcebergLogDir && !strings.HasPrefix(page.Contents[0].Key, prefix+excluded+"/") {
			continue
		}
		// Skip the remaining keys of an excluded directory, if the bucket lists in key order.
		if excluded != "" && excluded != skipped && !s3utils.IsS3ExpressBucket(b.name) {
			startAfter = prefix + excluded + "/" + string(utf8.MaxRune)
			token = ""
			skipped = excluded
		}
	}
}

// directoryFilter calls keep once for each directory.
type directoryFilter struct {
	keep func(string, bool) bool
	kept map[string]bool
}

// findExcludedParent returns the outermost parent of path that keep rejects, or "".
func (f directoryFilter) findExcludedParent(path string) string {
	for end := 1; end < len(path); end++ {
		if path[end] != '/' {
			continue
		}
		directory := path[:end]
		kept, known := f.kept[directory]
		if !known {
			kept = f.keep(directory, true)
			f.kept[directory] = kept
		}
		if !kept {
			return directory
		}
	}
	return ""
}
