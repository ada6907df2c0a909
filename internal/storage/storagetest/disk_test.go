package storagetest

import (
	"io"
	"maps"
	"slices"
	"testing"
)

func writeDiskFile(t *testing.T, disk *Disk, path, text string) {
	file, err := disk.Create(path)
	RequireNoError(t, err)
	_, err = io.WriteString(file, text)
	RequireNoError(t, err)
}

// collectCrashOutcomes returns the distinct concatenated contents of paths after a power loss. "-" is a missing file.
func collectCrashOutcomes(disk *Disk, paths ...string) []string {
	seen := map[string]bool{}
	for seed := range uint64(300) {
		recoveredDisk := disk.Crash(seed)
		outcome := ""
		for _, path := range paths {
			data := []byte("-")
			if blob, err := recoveredDisk.Open(path); err == nil {
				data, _ = io.ReadAll(blob)
			}
			outcome += string(data)
		}
		seen[outcome] = true
	}
	return slices.Sorted(maps.Keys(seen))
}

func TestCrash_GuaranteesOnlySyncedData(t *testing.T) {
	disk := NewDisk()
	expect := func(expected ...string) {
		t.Helper()
		if actual := collectCrashOutcomes(disk, "/d/a", "/b"); !slices.Equal(actual, expected) {
			t.Fatalf("actual %q, expected %q", actual, expected)
		}
	}
	RequireNoError(t, disk.Mkdir("/d"))
	writeDiskFile(t, disk, "/d/a", "x")
	expect("\x00-", "-", "--", "x-")
	RequireNoError(t, disk.Sync("/d/a", false))
	RequireNoError(t, disk.Sync("/d", true))
	expect("--", "x-")
	RequireNoError(t, disk.Sync("/", true))
	expect("x-")
	RequireNoError(t, disk.Rename("/d/a", "/b"))
	expect("-x", "x-", "xx")
	RequireNoError(t, disk.Sync("/d", true))
	expect("-x")
	RequireNoError(t, disk.Remove("/b"))
	expect("--", "-x")
}

func TestFailAt(t *testing.T) {
	for _, persistent := range []bool{false, true} {
		disk := NewDisk()
		disk.FailAt(2, persistent)
		if err := disk.Mkdir("/a"); err != nil || disk.Failed() {
			t.Fatalf("the first operation failed: %v", err)
		}
		RequireErrorIs(t, disk.Mkdir("/b"), ErrInjected)
		if err := disk.Mkdir("/b"); (err != nil) != persistent || !disk.Failed() {
			t.Errorf("persistent is %v, and the third operation returned %v", persistent, err)
		}
		disk.ClearFaults()
		RequireNoError(t, disk.Mkdir("/c"))
	}
}
