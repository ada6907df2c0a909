//go:build unix

package scan

import "syscall"

// maxPinnedParts bounds the parts that one Scan keeps open, however high RLIMIT_NOFILE is.
const maxPinnedParts = 900

// getPinLimit returns the number of parts that a Scan may keep open. It leaves half of
// RLIMIT_NOFILE to the rest of the process.
func getPinLimit() int {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return 0
	}
	return int(min(limit.Cur/2, maxPinnedParts))
}
