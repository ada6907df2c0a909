//go:build unix && servers

package e2e

import (
	"io"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/millrace-io/millrace/internal/storage/storagetest"
	"github.com/millrace-io/millrace/test/harness"
)

func TestKilledRuns_NginxSource(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	newLocalScenario(t, storagetest.StartNginx(t, dir).URL+"/", newFileWriter(t, dir)).run(t)
}

func TestKilledRuns_SeaweedFS(t *testing.T) {
	t.Parallel()
	seaweed := storagetest.StartSeaweed(t)
	newS3Scenario(seaweed.URL, func(key string, data []byte) { seaweed.Put(t, key, data) }, func() map[string][]byte {
		objects := map[string][]byte{}
		for listed := range seaweed.Client.ListObjects(harness.NewContext(t), storagetest.Bucket, minio.ListObjectsOptions{Prefix: "out/part-", Recursive: true}) {
			harness.RequireNoError(t, listed.Err)
			object, err := seaweed.Client.GetObject(harness.NewContext(t), storagetest.Bucket, listed.Key, minio.GetObjectOptions{})
			harness.RequireNoError(t, err)
			objects[listed.Key], err = io.ReadAll(object)
			harness.RequireNoError(t, err)
			harness.RequireNoError(t, object.Close())
		}
		return objects
	}).run(t)
	for upload := range seaweed.Client.ListIncompleteUploads(harness.NewContext(t), storagetest.Bucket, "out/", true) {
		t.Errorf("an incomplete upload remains: %q, %v", upload.Key, upload.Err)
	}
}
