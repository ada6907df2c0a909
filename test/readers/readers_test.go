//go:build readers

package readers

import (
	"testing"

	"github.com/millrace-io/millrace/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestOutputs_ReadableByThirdPartyReaders(t *testing.T) {
	RunPythonTests(t)
}
