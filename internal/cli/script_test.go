package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/millrace-io/millrace/internal/clock"
)

const (
	// scriptTimeout applies to all scripts together. Subprocesses are killed when it expires.
	scriptTimeout = time.Minute
	// commandTimeout applies to each "call" and "waitfile".
	commandTimeout = 20 * time.Second
)

func TestMain(m *testing.M) {
	programs := map[string]func(){}
	for _, name := range []string{"millrace", "lister", "parser", "writer"} {
		programs[name] = func() { os.Exit(Main(name, clock.Clock{})) }
	}
	testscript.Main(m, programs)
}

func TestScripts(t *testing.T) {
	repository, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir:                 filepath.Join(repository, "internal/cli/testdata"), // Absolute, because "call" changes the working directory.
		Deadline:            time.Now().Add(scriptTimeout),
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("REPOSITORY", repository)
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"call":     callInProcess,
			"exits":    assertExitCode,
			"onejson":  assertSingleJSON,
			"waitfile": waitForFile,
		},
	})
}

// assertExitCode implements "exits CODE PROGRAM ARG...", which runs PROGRAM and requires
// exit code CODE.
func assertExitCode(ts *testscript.TestScript, _ bool, args []string) {
	code, err := 0, ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, expected %s", code, args[0])
	}
}

// workingDirMutex serializes "call", because scripts run in parallel and the working
// directory is process-wide.
var workingDirMutex sync.Mutex

// callInProcess implements "call CODE PROGRAM ARG...". It is like "exits", but calls Execute
// in the test process, which saves about 25 ms of startup per command. The program does not
// see the script's environment variables.
func callInProcess(ts *testscript.TestScript, _ bool, args []string) {
	workingDirMutex.Lock()
	defer workingDirMutex.Unlock()
	previousDir, err := os.Getwd()
	ts.Check(err)
	ts.Check(os.Chdir(ts.MkAbs(".")))
	defer func() { ts.Check(os.Chdir(previousDir)) }()

	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var stdout, stderr strings.Builder
	exitCodes := make(chan int, 1)
	go func() { exitCodes <- Execute(ctx, clock.Clock{}, args[1], args[2:], &stdout, &stderr) }()
	select {
	case code := <-exitCodes:
		fmt.Fprint(ts.Stdout(), stdout.String())
		fmt.Fprint(ts.Stderr(), stderr.String())
		if strconv.Itoa(code) != args[0] {
			ts.Fatalf("exit code %d, expected %s", code, args[0])
		}
	case <-time.After(commandTimeout):
		ts.Fatalf("%s did not return within %v", args[1], commandTimeout)
	}
}

// assertSingleJSON implements "onejson", which requires the last program's standard output
// to be exactly one JSON value.
func assertSingleJSON(ts *testscript.TestScript, _ bool, _ []string) {
	if !json.Valid([]byte(ts.ReadFile("stdout"))) {
		ts.Fatalf("standard output is not one JSON value")
	}
}

// waitForFile implements "waitfile PATTERN", which waits until a file matches PATTERN.
func waitForFile(ts *testscript.TestScript, _ bool, args []string) {
	for deadline := time.Now().Add(commandTimeout); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if found, _ := filepath.Glob(ts.MkAbs(args[0])); len(found) > 0 {
			return
		}
	}
	ts.Fatalf("timed out waiting for a file that matches %s", args[0])
}
