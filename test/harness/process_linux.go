package harness

import (
	"os/exec"
	"syscall"
)

// killOnParentExit leaves no daemon running when a test binary times out.
func killOnParentExit(command *exec.Cmd) {
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
