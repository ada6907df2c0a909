//go:build unix

package harness

import "syscall"

// Suspend sends SIGSTOP.
func (p *Process) Suspend() { p.Signal(syscall.SIGSTOP) }

// Resume sends SIGCONT.
func (p *Process) Resume() { p.Signal(syscall.SIGCONT) }
