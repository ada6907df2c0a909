//go:build linux

// Stopwatch runs a command and writes its resource usage to a file, as JSON:
//
//	stopwatch FILE COMMAND [ARG...]
//
// Linux starts a child's peak memory at its parent's, so the parent has to be
// small, which the harness is not.
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"syscall"
	"time"
)

func main() {
	command := exec.Command(os.Args[2], os.Args[3:]...)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	start := time.Now()
	err := command.Run()
	elapsed := time.Since(start)
	if err != nil {
		log.Fatal(err)
	}
	state := command.ProcessState
	usage := fmt.Appendf(nil, `{"seconds": %f, "cpu": %f, "peak_mib": %f}`, elapsed.Seconds(),
		(state.UserTime() + state.SystemTime()).Seconds(), float64(state.SysUsage().(*syscall.Rusage).Maxrss)/1024)
	if err := os.WriteFile(os.Args[1], usage, 0o600); err != nil {
		log.Fatal(err)
	}
}
