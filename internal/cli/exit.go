package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace-io/millrace/internal/config"
)

const (
	exitSuccess  = 0
	exitFailure  = 1
	exitUsage    = 2
	exitProblems = 3
)

const exitCodesHelp = `
Exit codes:
  0  success
  1  failed, or was interrupted
  2  usage or configuration error
  3  finished, but rows were rejected or a file is failed, held or missing
`

// errProblems is returned by a command that finished and has already reported its
// problems. It is not printed.
var errProblems = errors.New("finished with problems")

var errInterrupted = errors.New("interrupted; committed data is kept, and the command can be run again")

func getExitCode(err error) int {
	_, isConfigError := errors.AsType[*config.Error](err)
	switch {
	case err == nil:
		return exitSuccess
	case errors.Is(err, errProblems):
		return exitProblems
	case isConfigError:
		return exitUsage
	default:
		return exitFailure
	}
}

// mapInterruptError maps the result of a command that a signal stopped: nil and
// context.Canceled become errInterrupted.
func mapInterruptError(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return errInterrupted
	}
	return err
}

// newUsageError returns a command-line error that refers to the command's help.
func newUsageError(command *cobra.Command, format string, args ...any) error {
	message := strings.TrimSpace(fmt.Errorf(format, args...).Error())
	return config.Errorf("%s\nSee '%s --help'.", message, command.CommandPath())
}
