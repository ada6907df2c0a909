//go:build servers

package http

import (
	"io"
	"testing"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/local"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
)

func TestSource_Nginx(t *testing.T) {
	for _, index := range []string{"html", "json"} {
		t.Run(index, func(t *testing.T) {
			storagetest.TestRemoteSource(t, func(t *testing.T) storagetest.SourceFixture {
				root := t.TempDir()
				nginx := storagetest.StartNginx(t, root)
				return newFixture(t, root, storagetest.StartProxy(t, map[string]string{"html": nginx.URL, "json": nginx.JSONURL}[index]))
			})
		})
	}
}

func BenchmarkRead(b *testing.B) {
	root := b.TempDir()
	storagetest.WriteFile(b, root, "a.csv", storagetest.RandomBytes(1, 64<<20))
	for name, source := range map[string]storage.Source{
		"nginx": openSource(b, storagetest.StartNginx(b, root).URL, config.Access{}), "local": local.NewSource(root, false),
	} {
		b.Run(name, func(b *testing.B) {
			version := storagetest.Stat(b, source, "a.csv")
			buffer := make([]byte, 256<<10)
			b.SetBytes(version.Size)
			for b.Loop() {
				file, err := source.Open(b.Context(), version)
				check(b, err)
				_, err = io.CopyBuffer(struct{ io.Writer }{io.Discard}, io.NewSectionReader(file, 0, version.Size), buffer)
				check(b, err)
				check(b, file.Close())
			}
		})
	}
}
