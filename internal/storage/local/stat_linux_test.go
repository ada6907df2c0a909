package local

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/millrace-io/millrace/internal/storage/storagetest"
)

func TestStat_InodeSignShowsBirthTime(t *testing.T) {
	root := t.TempDir()
	storagetest.WriteFile(t, root, "a", []byte("a"))
	var raw unix.Statx_t
	check(t, unix.Statx(unix.AT_FDCWD, root+"/a", 0, unix.STATX_BTIME|unix.STATX_INO, &raw))
	source := NewSource(root, false)
	expected := storagetest.Stat(t, source, "a")
	if hasBirthTime := raw.Mask&unix.STATX_BTIME != 0; (expected.Inode > 0) != hasBirthTime {
		t.Errorf("Inode is %d, and hasBirthTime is %v", expected.Inode, hasBirthTime)
	}

	isStatxUnavailable.Store(true)
	defer isStatxUnavailable.Store(false)
	expected.Inode = -int64(raw.Ino)
	if actual := storagetest.List(t, source, storagetest.KeepAll)["a"]; actual != expected {
		t.Errorf("without statx, listed %+v, expected %+v", actual, expected)
	}
	_, err := storagetest.Read(t, source, expected)
	check(t, err)
}
