//go:build unix

package export_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/millrace-io/millrace/internal/export"
	"github.com/millrace-io/millrace/internal/scan/scantest"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/test/long"
)

// setDescriptorLimit lowers RLIMIT_NOFILE until the test ends. The limit is process-wide,
// so the test must not be parallel.
func setDescriptorLimit(t *testing.T, limit uint64) {
	t.Helper()
	var original syscall.Rlimit
	requireNoError(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &original))
	lowered := original
	lowered.Cur = min(lowered.Cur, limit)
	requireNoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &lowered))
	t.Cleanup(func() { requireNoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &original)) })
}

func TestRun_ManyPartsWithinDescriptorLimit(t *testing.T) {
	long.SkipUnlessEnabled(t)
	fixture := scantest.New(t, "parquet", "")
	fixture.Ingest("a.csv", "id\n7\n")
	// Hard links stand in for 2,100 commits, which would take seconds.
	snapshot := fixture.Snapshot()
	original := snapshot.State.Parts[0]
	parts := make([]*ledger.Part, 2100)
	for i := range parts {
		parts[i] = new(*original)
		parts[i].Name = fmt.Sprintf("link-%04d.parquet", i)
		requireNoError(t, os.Link(fixture.Path(original.Name), fixture.Path(parts[i].Name)))
	}

	// Under this limit, a scan pins up to 128 parts.
	setDescriptorLimit(t, 256)
	for _, partCount := range []int{128, 300, 2100} {
		t.Run(fmt.Sprintf("parts=%d", partCount), func(t *testing.T) {
			snapshot.State.Parts = parts[:partCount]
			for name, options := range map[string]export.Options{
				"concatenated.parquet": {},
				"decoded.csv":          {MaxSize: 3000},
			} {
				options.Path = filepath.Join(t.TempDir(), name)
				result, err := export.Run(t.Context(), snapshot, options)
				requireNoError(t, err)
				var rows [][]string
				for _, file := range result.Files {
					content, err := os.ReadFile(file.Path)
					requireNoError(t, err)
					rows = append(rows, parseRows(t, result.Format, content)...)
				}
				scantest.RequireEqualRows(t, rows, slices.Repeat([][]string{{"7"}}, partCount))
			}
		})
	}
}
