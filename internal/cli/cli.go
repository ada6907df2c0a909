// Package cli implements the command lines of millrace and the three daemons.
package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"

	"github.com/millrace-io/millrace/internal/clock"
)

// invocation holds the arguments, output streams and output state of one execution.
type invocation struct {
	clock          clock.Clock
	args           []string
	stdout, stderr io.Writer

	json        bool // --json was given
	printedJSON bool
	argsParsed  bool         // the command line was parsed without error
	errorLogger *slog.Logger // logs the final error if --log-format is json; otherwise nil
}

// Main runs a program (millrace, lister, parser or writer) with the process's
// arguments and signals, and returns its exit code.
func Main(program string, clock clock.Clock) int {
	runtime.MemProfileRate = 0 // NATS links the profiler in, which would sample every second chunk allocation.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		cancel()
		<-signals
		os.Exit(exitFailure)
	}()
	return Execute(ctx, clock, program, os.Args[1:], os.Stdout, os.Stderr)
}

// Execute runs a program until it finishes or ctx is canceled, and returns its exit code.
func Execute(ctx context.Context, clock clock.Clock, program string, args []string, stdout, stderr io.Writer) int {
	inv := &invocation{clock: clock, args: args, stdout: stdout, stderr: stderr}
	root := inv.newProgramCommand(program)
	root.SetArgs(append([]string{}, args...)) // Given nil, cobra reads os.Args.
	command, err := root.ExecuteContextC(ctx)
	if err != nil && !inv.argsParsed {
		inv.json = inv.json || slices.Contains(args, "--json") // Parsing may have failed before reaching the flag.
		err = newUsageError(command, "%w", err)
	}
	if err != nil && ctx.Err() != nil {
		err = mapInterruptError(err)
	}
	if err != nil && inv.json && !inv.printedJSON {
		_ = inv.printJSON(newExitStatus(err)) // The error is also printed below.
	}
	switch code := getExitCode(err); {
	case code == exitSuccess || code == exitProblems: // The command has already reported its result.
	case inv.errorLogger != nil:
		inv.errorLogger.Error("stopped", "err", err)
	default:
		fmt.Fprintf(stderr, "%s: %s\n", program, escapeLines(newPathShortener()(err.Error())))
	}
	return getExitCode(err)
}
