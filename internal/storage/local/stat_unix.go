//go:build unix && !linux

package local

import "golang.org/x/sys/unix"

func callStat(descriptor int) (fileStat, error) {
	var raw unix.Stat_t
	return newFileStat(&raw, unix.Fstat(descriptor, &raw))
}

func callStatAt(directory int, name string, flags int) (fileStat, error) {
	return callFstatat(directory, name, flags)
}
