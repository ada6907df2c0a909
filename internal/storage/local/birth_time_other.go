//go:build unix && !darwin && !freebsd

package local

import "golang.org/x/sys/unix"

// getBirthTime returns 0, because unix.Stat_t has no birth time on these systems.
func getBirthTime(*unix.Stat_t) int64 { return 0 }
