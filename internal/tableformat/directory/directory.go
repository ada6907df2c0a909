// Package directory is the table format without a log: readers list the parts.
package directory

import (
	"context"

	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/internal/tableformat"
)

// Format implements tableformat.Format.
type Format struct{}

// Capabilities implements tableformat.Format.
func (Format) Capabilities() tableformat.Capabilities { return tableformat.Capabilities{} }

// GetReaderPath returns a glob that matches the parts.
func (Format) GetReaderPath(location, extension string, partitioned bool) string {
	if partitioned {
		location += "/**"
	}
	return location + "/*" + extension
}

// ComputeStatistics returns none, because there is nowhere to publish them.
func (Format) ComputeStatistics(*storage.Spool) (string, error) { return "", nil }

// PrepareCommit has nothing to prepare.
func (Format) PrepareCommit(context.Context, tableformat.Table, *ledger.Entry, bool) error {
	return nil
}

// Publish has nothing to publish beyond the parts.
func (Format) Publish(context.Context, tableformat.Table, *storage.Staging) error { return nil }

// PurgeLog has nothing to delete.
func (Format) PurgeLog(context.Context, tableformat.Table) error { return nil }

// ListLog returns no files.
func (Format) ListLog(context.Context, tableformat.Table) ([]string, error) { return nil, nil }

// CheckLog always succeeds.
func (Format) CheckLog(tableformat.Table, []string) (bool, error) { return true, nil }
