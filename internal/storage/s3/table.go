package s3

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/millrace-io/millrace/internal/storage"
)

const (
	// defaultProbeThreshold is the number of buffered objects at which a listing probes their directories.
	defaultProbeThreshold = 10 * keysPerPage
	// maxProbedDirectories bounds the requests that table detection adds to a listing.
	maxProbedDirectories = 32
)

func (s *source) FindTable(ctx context.Context, directory string) (*storage.Table, error) {
	prefix, _, err := s.getRoot(ctx)
	if err != nil {
		return nil, err
	}
	if directory != "." {
		if err := storage.CheckPath(directory); err != nil {
			return nil, err
		}
		return s.bucket.probeTable(ctx, prefix+directory+"/", directory)
	}
	table, err := s.bucket.probeTable(ctx, prefix, directory)
	if table != nil || err != nil || s.ancestorsChecked.Load() {
		return table, err
	}
	for prefix != "" {
		prefix, _ = path.Split(strings.TrimSuffix(prefix, "/"))
		if table, err := s.bucket.probeTable(ctx, prefix, directory); table != nil || err != nil {
			return table, err
		}
	}
	s.ancestorsChecked.Store(true)
	return nil, nil
}

// probeTable returns the table whose root is prefix, or nil. It sends three concurrent requests.
func (b *bucket) probeTable(ctx context.Context, prefix, directory string) (*storage.Table, error) {
	logs := []struct {
		directory string
		maxKeys   int
	}{{storage.DeltaLogDir, 1}, {storage.HudiLogDir, 1}, {storage.IcebergLogDir, keysPerPage}}
	pages := make([]minio.ListBucketV2Result, len(logs))
	err := forEachParallel(ctx, len(logs), len(logs), func(ctx context.Context, i int) (err error) {
		pages[i], err = b.listPage(ctx, prefix+logs[i].directory+"/", "", "", logs[i].maxKeys)
		if errors.Is(err, fs.ErrPermission) {
			return nil // Credentials may be limited to the source's prefix, or to reading objects.
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, page := range pages {
		for _, info := range page.Contents {
			if format := detectLogFormat(strings.TrimPrefix(info.Key, prefix)); format != "" {
				return b.newTable(format, prefix, directory), nil
			}
		}
	}
	return nil, nil
}

func (b *bucket) newTable(format storage.TableFormat, prefix, directory string) *storage.Table {
	return &storage.Table{Format: format, Location: strings.TrimSuffix(b.formatURL(prefix), "/"), Directory: directory}
}

// detectLogFormat returns the format whose log contains relativeKey, which is relative
// to a possible table root. It returns "" for any other key.
func detectLogFormat(relativeKey string) storage.TableFormat {
	switch subdirectory, name, found := strings.Cut(relativeKey, "/"); {
	case found && subdirectory == storage.DeltaLogDir:
		return storage.Delta
	case found && subdirectory == storage.HudiLogDir:
		return storage.Hudi
	case found && subdirectory == storage.IcebergLogDir && storage.IsIcebergMetadataFile(name):
		return storage.Iceberg
	}
	return ""
}

// tableDetector sets Object.Table during a flat listing. A table's log may sort after
// its data files, so each object is buffered until the listing has left its directories
// or they have been probed. Map keys are relative to prefix, and empty or end in a slash.
type tableDetector struct {
	bucket         *bucket
	prefix         string
	visit          func(storage.Object) error
	probeThreshold int

	tables map[string]*storage.Table
	probed map[string]bool
	buffer []storage.Object
}

func newTableDetector(bucket *bucket, prefix string, visit func(storage.Object) error) *tableDetector {
	return &tableDetector{
		bucket: bucket, prefix: prefix, visit: visit, probeThreshold: defaultProbeThreshold,
		tables: map[string]*storage.Table{}, probed: map[string]bool{},
	}
}

func (d *tableDetector) bufferObject(object storage.Object) error {
	d.buffer = append(d.buffer, object)
	return nil
}

// processPage records the logs in page, including filtered keys, and visits the objects whose Table is now known.
func (d *tableDetector) processPage(ctx context.Context, page *minio.ListBucketV2Result) error {
	var relativeKey string
	for _, info := range page.Contents {
		relativeKey = strings.TrimPrefix(info.Key, d.prefix)
		for parent := range iterateParents(relativeKey) {
			if format := detectLogFormat(relativeKey[len(parent):]); format != "" && d.tables[parent] == nil {
				d.tables[parent] = d.bucket.newTable(format, d.prefix+parent, path.Clean(parent))
			}
		}
	}
	if !page.IsTruncated {
		return d.flush(len(d.buffer))
	}
	// Directory buckets list in no order, so any directory may continue on a later page.
	if len(page.Contents) == 0 || s3utils.IsS3ExpressBucket(d.bucket.name) {
		return nil
	}
	// Only the parents of the page's last key can continue on the next page.
	for parent := range iterateParents(relativeKey) {
		if !d.probed[parent] && d.tables[parent] == nil {
			if err := d.flush(d.findFirstBelow(parent)); err != nil {
				return err
			}
			if len(d.buffer) < d.probeThreshold || len(d.probed) == maxProbedDirectories {
				return nil
			}
			table, err := d.bucket.probeTable(ctx, d.prefix+parent, path.Clean(parent))
			if err != nil {
				return err
			}
			d.probed[parent] = true
			d.tables[parent] = table
		}
		if d.tables[parent] != nil {
			break
		}
	}
	return d.flush(len(d.buffer))
}

// findFirstBelow returns the index of the first buffered object below parent, or len(d.buffer).
func (d *tableDetector) findFirstBelow(parent string) int {
	if index := slices.IndexFunc(d.buffer, func(object storage.Object) bool { return strings.HasPrefix(object.Path, parent) }); index >= 0 {
		return index
	}
	return len(d.buffer)
}

// flush visits the first count buffered objects.
func (d *tableDetector) flush(count int) error {
	for _, object := range d.buffer[:count] {
		for parent := range iterateParents(object.Path) {
			object.Table = d.tables[parent]
			if object.Table != nil {
				break
			}
		}
		if err := d.visit(object); err != nil {
			return err
		}
	}
	d.buffer = d.buffer[count:]
	return nil
}

// iterateParents yields "", "a/" and "a/b/" for the key "a/b/c".
func iterateParents(key string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for end := 0; yield(key[:end]); {
			slash := strings.IndexByte(key[end:], '/')
			if slash < 0 {
				return
			}
			end += slash + 1
		}
	}
}
