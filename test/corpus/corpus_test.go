//go:build corpus

// Package corpus runs public files, from the directory $MILLRACE_CORPUS, through
// the whole pipeline. It needs a python with pyarrow and openpyxl.
package corpus

import (
	"testing"

	"github.com/millrace-io/millrace/test/harness"
	"github.com/millrace-io/millrace/test/readers"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestCorpus_EachFileMatchesReferenceOrIsRejected(t *testing.T) {
	readers.RunPythonTests(t, "PYTHONPATH=../readers")
}
