package local

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/httpclient"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
)

func TestSource(t *testing.T) {
	storagetest.TestSource(t, func(t *testing.T) storagetest.SourceFixture {
		root := t.TempDir()
		return storagetest.SourceFixture{
			Put:    func(name string, data []byte) { storagetest.WriteFile(t, root, name, data) },
			Source: func(path string, _ httpclient.ClientPolicy) storage.Source { return NewSource(root+"/"+path, false) },
		}
	})
}

func newSourceWithFiles(t testing.TB, count int) storage.Source {
	root := t.TempDir()
	for i := range count {
		check(t, os.WriteFile(filepath.Join(root, fmt.Sprint(i, ".csv")), []byte("a,b\n1,2\n"), 0o600))
	}
	return NewSource(root, false)
}

func TestList_MultipleBatches(t *testing.T) {
	const count = 2*entriesPerBatch + 1
	source := newSourceWithFiles(t, count)
	if actual := len(storagetest.List(t, source, storagetest.KeepAll)); actual != count {
		t.Errorf("listed %d files of %d", actual, count)
	}
	// The log may be in any batch.
	root, _, err := source.ResolveRoot(t.Context())
	check(t, err)
	check(t, os.Mkdir(filepath.Join(root, storage.DeltaLogDir), 0o700))
	for path, object := range storagetest.List(t, NewSource(filepath.Dir(root), false), storagetest.KeepAll) {
		if object.Table == nil {
			t.Fatalf("%s: Table is nil, expected a Delta Lake table", path)
		}
	}
}

func BenchmarkList20000(b *testing.B) {
	source := newSourceWithFiles(b, 20_000)
	for b.Loop() {
		check(b, source.List(b.Context(), storagetest.KeepAll, func(storage.Object) error { return nil }))
	}
}

func BenchmarkReadTinyFile(b *testing.B) {
	source := newSourceWithFiles(b, 1)
	version := storagetest.Stat(b, source, "0.csv")
	for b.Loop() {
		if _, err := storagetest.Read(b, source, version); err != nil {
			b.Fatal(err)
		}
	}
}
