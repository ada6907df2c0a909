package cli

import (
	"encoding/json"

	"github.com/spf13/cobra"
)

// exitStatus is a command's exit code and error. Embed it in every --json result.
type exitStatus struct {
	Error    string `json:"error,omitempty"`
	ExitCode int    `json:"exit_code"`
}

func newExitStatus(err error) exitStatus {
	code := getExitCode(err)
	if code == exitSuccess || code == exitProblems {
		return exitStatus{ExitCode: code}
	}
	return exitStatus{err.Error(), code}
}

// addJSONFlag adds --json to command. If the command fails before it calls printJSON, only
// its exitStatus is printed.
func (inv *invocation) addJSONFlag(command *cobra.Command) {
	command.Flags().BoolVar(&inv.json, "json", false, "print one JSON result on standard output, also after an error")
}

// printJSON writes a value on one line of standard output.
func (inv *invocation) printJSON(value any) error {
	inv.printedJSON = true
	encoder := json.NewEncoder(inv.stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
