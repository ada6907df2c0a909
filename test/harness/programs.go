package harness

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/millrace-io/millrace/internal/cli"
	"github.com/millrace-io/millrace/internal/clock"
)

const (
	natsProgram = "nats-server"
	// speedupVariable passes Clock.Speedup to a child. Only the test binary reads it.
	speedupVariable = "MILLRACE_TEST_SPEEDUP"
)

var programNames = []string{"millrace", "lister", "parser", "writer", natsProgram}

// programDir holds a link to the executable of each of programNames.
var programDir string

// Main runs the tests and exits. If the test binary was started under the name
// of a program, Main runs that program instead.
func Main(m *testing.M) {
	name := strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe")
	run := func() (int, error) { return runTests(m) }
	if slices.Contains(programNames, name) {
		run = func() (int, error) { return runProgram(name) }
	}
	exitCode, err := run()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(exitCode)
}

func runTests(m *testing.M) (exitCode int, err error) {
	// The tests mostly wait, but instrumented children are CPU-bound. The command line overrides this.
	parallelism := "12"
	if raceEnabled {
		parallelism = "4"
		// By default each instrumented child sleeps for a second before it exits.
		if err := os.Setenv("GORACE", "atexit_sleep_ms=0 "+os.Getenv("GORACE")); err != nil {
			return 1, err
		}
	}
	if err := flag.Set("test.parallel", parallelism); err != nil {
		return 1, err
	}
	if programDir, err = os.MkdirTemp("", "millrace-programs-"); err != nil {
		return 1, err
	}
	defer os.RemoveAll(programDir)
	for _, name := range programNames {
		if err := linkProgram(name); err != nil {
			return 1, fmt.Errorf("link program %s: %w", name, err)
		}
	}
	return m.Run(), nil
}

func linkProgram(name string) error {
	executable, err := findExecutable(name)
	if err != nil {
		return err
	}
	if executable, err = filepath.Abs(executable); err != nil {
		return err
	}
	if runtime.GOOS == "windows" { // Symbolic links require a privilege there.
		return os.Link(executable, ProgramPath(name))
	}
	return os.Symlink(executable, ProgramPath(name))
}

func findExecutable(name string) (string, error) {
	if path := os.Getenv("MILLRACE_NATS_SERVER"); path != "" && name == natsProgram {
		return exec.LookPath(path)
	}
	if dir := os.Getenv("MILLRACE_BIN"); dir != "" {
		path, err := exec.LookPath(dir + string(filepath.Separator) + name)
		if err == nil || name != natsProgram { // nats-server is optional in MILLRACE_BIN.
			return path, err
		}
	}
	return os.Executable()
}

func runProgram(name string) (exitCode int, err error) {
	if name == natsProgram {
		if err := runNATSServer(); err != nil {
			return 1, fmt.Errorf("%s: %w", name, err)
		}
		return 0, nil
	}
	speedup, _ := strconv.Atoi(os.Getenv(speedupVariable)) // Unset means 0, which is real time.
	return cli.Main(name, clock.Clock{Speedup: speedup}), nil
}

// runNATSServer is equivalent to the main function of nats-server.
func runNATSServer() error {
	flags := flag.NewFlagSet(natsProgram, flag.ExitOnError)
	options, err := server.ConfigureOptions(flags, os.Args[1:], server.PrintServerAndExit, flags.PrintDefaults, server.PrintTLSHelpAndDie)
	if err != nil {
		return err
	}
	natsServer, err := server.NewServer(options)
	if err != nil {
		return err
	}
	natsServer.ConfigureLogger()
	if err := server.Run(natsServer); err != nil {
		return err
	}
	natsServer.WaitForShutdown()
	return nil
}

// ProgramPath returns the path of millrace, lister, parser, writer or nats-server.
func ProgramPath(name string) string {
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	return filepath.Join(programDir, name)
}

// BuildProgram builds a program from cmd/, without the race detector, and returns
// its path. If MILLRACE_BIN is set, it returns the program there instead.
func BuildProgram(t testing.TB, name string) string {
	t.Helper()
	if os.Getenv("MILLRACE_BIN") != "" {
		return ProgramPath(name)
	}
	dir := t.TempDir()
	command := exec.Command("go", "build", "-race=false", "-buildvcs=false", "-ldflags=-s", "-o", dir, "github.com/millrace-io/millrace/cmd/"+name)
	RunCommand(t, command, ToolTimeout)
	return filepath.Join(dir, name)
}

// NewClock returns the clock for all processes of a test that waits for a
// protocol timeout. It is real time for the programs in MILLRACE_BIN, which have
// no other clock, and under the race detector, where short timeouts would expire
// in healthy processes.
func NewClock(speedup int) clock.Clock {
	if raceEnabled || os.Getenv("MILLRACE_BIN") != "" {
		return clock.Clock{}
	}
	return clock.Clock{Speedup: speedup}
}

// StartWithClock is Start for a program whose timeouts follow a clock from NewClock.
func StartWithClock(t testing.TB, clock clock.Clock, program string, args ...string) *Process {
	t.Helper()
	command := Command(program, args...)
	command.Env = append(command.Env, fmt.Sprintf("%s=%d", speedupVariable, clock.Speedup))
	return StartCommand(t, command)
}
