//go:build servers

package s3

import (
	"crypto/rand"
	"fmt"
	"testing"

	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
)

func TestSeaweed(t *testing.T) {
	seaweed := storagetest.StartSeaweed(t)
	t.Run("source", func(t *testing.T) {
		storagetest.TestRemoteSource(t, func(t *testing.T) storagetest.SourceFixture {
			proxy := storagetest.StartProxy(t, seaweed.URL)
			storagetest.UseS3(t, proxy.URL)
			return newFixture(t, proxy, rand.Text()+"/", func(key string, data []byte) { seaweed.Put(t, key, data) })
		})
	})
	t.Run("cleaner", func(t *testing.T) {
		newSeaweedFixture := func(t *testing.T) storagetest.SourceFixture {
			storagetest.UseS3(t, seaweed.URL)
			return newFixture(t, nil, rand.Text()+"/", func(key string, data []byte) { seaweed.Put(t, key, data) })
		}
		storagetest.TestCleaner(t, newSeaweedFixture)
		fixture, data := newSeaweedFixture(t), useMultipartCopy(t)
		check(t, prepareArchive(t, fixture, data)())
		storagetest.AssertFiles(t, fixture.Source("", storagetest.FastRetryPolicy), map[string][]byte{"archive/a.csv": data})
	})
	t.Run("store", func(t *testing.T) {
		storagetest.TestStore(t, func(t *testing.T) func() storage.Store {
			storagetest.UseS3(t, seaweed.URL)
			prefix := rand.Text() + "+1"
			return func() storage.Store { return openStore(t, prefix) }
		})
	})
	t.Run("pages", func(t *testing.T) {
		storagetest.UseS3(t, seaweed.URL)
		const entries = keysPerPage + 5
		for i := range entries {
			seaweed.Put(t, fmt.Sprint("pages/_millrace/ledger/", i), nil)
		}
		for _, name := range []string{"A", "_millrace.csv", "_millrace2/a", "part"} {
			seaweed.Put(t, "pages/"+name, []byte("x"))
		}
		for directory, expected := range map[string]int{"": 4, storage.MetadataDir: entries} {
			if objects, err := openStore(t, "pages").List(t.Context(), directory); len(objects) != expected {
				t.Errorf("%q contains %d files, expected %d; %v", directory, len(objects), expected, err)
			}
		}
	})
}
