// Package readers reads Millrace's tables with third-party libraries. Its tests
// need a python with pyarrow, DuckDB, Polars, deltalake, fastavro and openpyxl.
package readers

import (
	"os"
	"os/exec"
	"testing"

	"github.com/millrace-io/millrace/test/harness"
)

// RunPythonTests runs the Python tests in the working directory, with env added to the environment.
func RunPythonTests(t *testing.T, env ...string) {
	t.Helper()
	command := exec.Command("python", "-B", "-m", "unittest")
	command.Env = append(append(os.Environ(), "MILLRACE="+harness.ProgramPath("millrace")), env...)
	harness.RunCommand(t, command, harness.ToolTimeout)
}
