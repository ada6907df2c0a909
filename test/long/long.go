// Package long separates the tests that take much time or memory from go test ./...
// The build tag "long" enables them, and .ci/run sets it.
package long

import "testing"

// SkipUnlessEnabled skips the test without the build tag.
func SkipUnlessEnabled(t *testing.T) {
	t.Helper()
	if !Enabled {
		t.Skip("run with -tags long")
	}
}

// SkipSecondaryFormat leaves one columnar, one text and one versioned format to the short tests.
func SkipSecondaryFormat(t *testing.T, format string) {
	t.Helper()
	if format != "parquet" && format != "csv" && format != "delta" {
		SkipUnlessEnabled(t)
	}
}

// Select returns full with the build tag, and short without it.
func Select[T any](short, full T) T {
	if Enabled {
		return full
	}
	return short
}
