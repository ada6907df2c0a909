package harness

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// maxPrintedLogBytes is how much of each process's log a failed test prints.
const maxPrintedLogBytes = 4 << 10

// Process is a child process. It is killed when its test ends.
type Process struct {
	Name           string
	t              testing.TB
	command        *exec.Cmd
	stdout, stderr outputBuffer
	done           chan struct{}
}

type outputBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *outputBuffer) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(data)
}

func (t *outputBuffer) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

// Command returns the command for a program, so that a test can set Dir or extend Env.
func Command(program string, args ...string) *exec.Cmd {
	command := exec.Command(ProgramPath(program), args...)
	command.Env = os.Environ()
	return command
}

// Start starts a program that ProgramPath knows.
func Start(t testing.TB, program string, args ...string) *Process {
	t.Helper()
	return StartCommand(t, Command(program, args...))
}

// StartCommand starts any command, and captures its output.
func StartCommand(t testing.TB, command *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, command: command, done: make(chan struct{})}
	command.Stdout, command.Stderr = &p.stdout, &p.stderr
	command.WaitDelay = 10 * time.Second // A surviving grandchild may keep the output pipes open.
	killOnParentExit(command)
	RequireNoError(t, command.Start())
	p.Name = fmt.Sprintf("%s[%d]", filepath.Base(command.Path), p.PID())
	go func() {
		_ = command.Wait() // Process.Wait returns the exit code.
		close(p.done)
	}()
	t.Cleanup(func() {
		p.Kill()
		if _, race, found := strings.Cut(p.Log(), "WARNING: DATA RACE"); found { // Reported by programs built with -race.
			t.Errorf("%s has a data race:%.4000s", p.Name, race)
		}
		if log := p.Log(); t.Failed() && log != "" {
			t.Logf("%s %s:\n%s", p.Name, strings.Join(command.Args[1:], " "), log[max(len(log)-maxPrintedLogBytes, 0):])
		}
	})
	return p
}

// Run runs millrace to completion, and requires the exit code.
func Run(t testing.TB, code int, args ...string) *Process {
	t.Helper()
	p := Start(t, "millrace", args...)
	p.RequireExitCode(code)
	return p
}

// RunCommand runs any command to completion, and requires exit code 0 within timeout.
func RunCommand(t testing.TB, command *exec.Cmd, timeout time.Duration) *Process {
	t.Helper()
	p := StartCommand(t, command)
	if exitCode := p.waitWithTimeout(timeout); exitCode != 0 {
		t.Fatalf("%s exited with %d, expected 0:\n%s%s", p.Name, exitCode, p.Stdout(), p.Log())
	}
	return p
}

// PID returns the process ID.
func (p *Process) PID() int { return p.command.Process.Pid }

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Log returns the standard error so far.
func (p *Process) Log() string { return p.stderr.String() }

// WaitForLog waits until Log contains text.
func (p *Process) WaitForLog(text string) {
	p.t.Helper()
	WaitUntil(p.t, func() error {
		running := p.Running()
		if strings.Contains(p.Log(), text) {
			return nil
		}
		if !running {
			p.t.Fatalf("%s exited without logging %q", p.Name, text)
		}
		return fmt.Errorf("%s has not logged %q", p.Name, text)
	})
}

// Done returns a channel that is closed when the process exits.
func (p *Process) Done() <-chan struct{} { return p.done }

// Running reports whether the process has not exited yet.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Wait waits up to DefaultTimeout and returns the exit code, which is -1 after a kill.
func (p *Process) Wait() int {
	p.t.Helper()
	return p.waitWithTimeout(DefaultTimeout)
}

func (p *Process) waitWithTimeout(timeout time.Duration) int {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(timeout):
		p.t.Fatalf("%s has not exited after %v", p.Name, timeout)
	}
	return p.command.ProcessState.ExitCode()
}

// RequireExitCode waits for the process to exit, and fails the test on another code.
func (p *Process) RequireExitCode(code int) {
	p.t.Helper()
	if actual := p.Wait(); actual != code {
		p.t.Fatalf("%s exited with %d, expected %d", p.Name, actual, code)
	}
}

// Kill sends SIGKILL, and waits for the process to exit.
func (p *Process) Kill() {
	_ = p.command.Process.Kill() // The process may have exited already.
	p.Wait()
}

// Stop sends SIGTERM, after which the process must exit with 0.
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	p.RequireExitCode(0)
}

// Signal sends a signal to a process that must still be running.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.command.Process.Signal(signal); err != nil {
		p.Wait()
		p.t.Fatalf("signal %s: %v (%v)", p.Name, err, p.command.ProcessState)
	}
}
