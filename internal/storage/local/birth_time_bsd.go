//go:build darwin || freebsd

package local

import "golang.org/x/sys/unix"

func getBirthTime(raw *unix.Stat_t) int64 { return raw.Btim.Nano() }
