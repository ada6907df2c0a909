package s3

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
)

func openTestSource(t *testing.T, server *storagetest.S3Server, path string) storage.Source {
	return newFixture(t, server.Server, "", server.Put).Source(path, storagetest.FastRetryPolicy)
}

func TestList_TableDetectionAddsNoRequests(t *testing.T) {
	server := startServer(t, storagetest.S3Options{PageSize: 10})
	for i := range 50 {
		server.Put(fmt.Sprintf("in/%d/data/a.parquet", i), nil)
		server.Put(fmt.Sprintf("in/%d/metadata/a.json", i), nil)
	}
	if listed := storagetest.List(t, openTestSource(t, server, "in/"), storagetest.KeepAll); len(listed) != 100 || server.RequestCount() != 10 {
		t.Errorf("listed %d files in %d requests, expected 100 in 10", len(listed), server.RequestCount())
	}
}

func TestFindTable_IgnoresForbiddenPrefixes(t *testing.T) {
	server := startServer(t, storagetest.S3Options{})
	server.Inject(storagetest.Faults{ErrorResponses: 100, Status: http.StatusForbidden})
	if table, err := openTestSource(t, server, "a/in/").FindTable(t.Context(), "."); table != nil || err != nil {
		t.Errorf("FindTable returned %v and error %v, expected neither", table, err)
	}
}

func TestTableDetector_LargeDirectories(t *testing.T) {
	const directoryCount, pagesPerDirectory, pageSize = maxProbedDirectories + 2, 3, 10
	const logKey = "in/00/metadata/v1.metadata.json"
	server := startServer(t, storagetest.S3Options{})
	server.Put(logKey, nil)
	visitCount := 0
	detector := newTableDetector(openTestSource(t, server, "in/").(*source).bucket, "in/", func(object storage.Object) error {
		visitCount++
		if (object.Table != nil) != strings.HasPrefix(object.Path, "00/") {
			t.Fatalf("%s: Table is %v", object.Path, object.Table)
		}
		return nil
	})
	detector.probeThreshold = 2 * pageSize
	for directory := range directoryCount {
		path := fmt.Sprintf("%02d/a.parquet", directory)
		for range pagesPerDirectory {
			for range pageSize {
				check(t, detector.bufferObject(storage.Object{Path: path}))
			}
			check(t, detector.processPage(t.Context(), &minio.ListBucketV2Result{IsTruncated: true, Contents: []minio.ObjectInfo{{Key: "in/" + path}}}))
		}
		if directory < maxProbedDirectories-1 && len(detector.buffer) > 0 {
			t.Fatalf("%d objects of directory %d are buffered after its probe", len(detector.buffer), directory)
		}
	}
	check(t, detector.processPage(t.Context(), &minio.ListBucketV2Result{}))
	if expected := directoryCount * pagesPerDirectory * pageSize; visitCount != expected || server.RequestCount() != 3*maxProbedDirectories {
		t.Errorf("visited %d objects with %d requests, expected %d with %d", visitCount, server.RequestCount(), expected, 3*maxProbedDirectories)
	}
}
