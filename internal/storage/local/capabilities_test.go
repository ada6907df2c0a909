package local

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
)

// caseFoldingDisk looks up directories as a case-insensitive mount does, if their names are in lower case.
type caseFoldingDisk struct{ storage.Disk }

func (d caseFoldingDisk) ReadDir(path string) ([]fs.DirEntry, error) {
	return d.Disk.ReadDir(strings.ToLower(path))
}

func TestCapabilities_ProbesCaseFoldingOfMount(t *testing.T) {
	for _, expected := range []bool{false, true} {
		memory := storagetest.NewDisk()
		var disk storage.Disk = memory
		if expected {
			disk = caseFoldingDisk{memory}
		}
		store := openStore(t, "/out", disk)
		if actual := store.Capabilities(); actual != defaultCapabilities || len(memory.Trace()) > 0 {
			t.Errorf("a missing output has %+v, after the writes %q", actual, memory.Trace())
		}
		_, err := store.Begin(t.Context(), 1)
		check(t, err)
		if actual := store.Capabilities().CaseInsensitive; actual != expected {
			t.Errorf("CaseInsensitive is %v, expected %v", actual, expected)
		}
	}
}
