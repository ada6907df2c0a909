package local

import (
	"errors"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// isStatxUnavailable is set on kernels before 4.11, and under seccomp filters that deny statx.
var isStatxUnavailable atomic.Bool

func callStat(descriptor int) (fileStat, error) {
	return callStatAt(descriptor, "", unix.AT_EMPTY_PATH)
}

func callStatAt(directory int, name string, flags int) (fileStat, error) {
	if isStatxUnavailable.Load() {
		return callFstatat(directory, name, flags)
	}
	var raw unix.Statx_t
	err := unix.Statx(directory, name, flags|unix.AT_NO_AUTOMOUNT, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &raw)
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) {
		stat, err := callFstatat(directory, name, flags)
		if err == nil { // Otherwise EPERM may be specific to this file.
			isStatxUnavailable.Store(true)
		}
		return stat, err
	}
	kind := raw.Mode & unix.S_IFMT
	stat := fileStat{
		size: int64(raw.Size), modified: toNanoseconds(raw.Mtime), changed: toNanoseconds(raw.Ctime),
		isRegular: kind == unix.S_IFREG, isDir: kind == unix.S_IFDIR,
		device: unix.Mkdev(raw.Dev_major, raw.Dev_minor), inode: raw.Ino,
	}
	if raw.Mask&unix.STATX_BTIME != 0 {
		stat.birthTime = toNanoseconds(raw.Btime)
	}
	return stat, err
}

func toNanoseconds(timestamp unix.StatxTimestamp) int64 {
	return timestamp.Sec*1e9 + int64(timestamp.Nsec)
}
