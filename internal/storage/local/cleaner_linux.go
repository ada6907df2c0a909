package local

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

const zfsSuperMagic = 0x2fc12fc1

func callRenameNoReplace(directory *os.Root, from, to string) error {
	opened, err := directory.Open(".")
	if err != nil {
		return err
	}
	defer opened.Close()
	err = unix.Renameat2(int(opened.Fd()), from, int(opened.Fd()), to, unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EPERM) { // From NFS, and from seccomp filters.
		return errors.ErrUnsupported
	}
	return err
}

// isOpenForWriting reports whether a process could still append to the file after its unlink. The
// kernel refuses a read lease on such a file. The result is false if the lease is not permitted.
func isOpenForWriting(path string) bool {
	descriptor, err := openAt(unix.AT_FDCWD, path, 0)
	if err != nil {
		return false
	}
	defer unix.Close(descriptor)
	var fileSystem unix.Statfs_t
	if unix.Fstatfs(descriptor, &fileSystem) != nil {
		return false
	}
	switch uint32(fileSystem.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, zfsSuperMagic:
		_, err = unix.FcntlInt(uintptr(descriptor), unix.F_SETLEASE, unix.F_RDLCK)
		if err == nil {
			_, _ = unix.FcntlInt(uintptr(descriptor), unix.F_SETLEASE, unix.F_UNLCK)
		}
		return errors.Is(err, unix.EAGAIN)
	}
	return false // NFS and SMB also refuse a lease if the server has granted none.
}
