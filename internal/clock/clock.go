// Package clock supplies the time base of the protocol's timeouts: heartbeats,
// leases, acknowledgement deadlines and polls.
package clock

import "time"

// Clock measures timeouts. The zero value is real time. Tests that span several
// processes, where testing/synctest cannot be used, give every process the same
// Speedup. Timestamps and user-configured durations never go through a Clock.
type Clock struct {
	Speedup int // divides every timeout; 0 means 1
}

// Scale returns the real duration of timeout.
func (c Clock) Scale(timeout time.Duration) time.Duration {
	return timeout / time.Duration(max(c.Speedup, 1))
}
